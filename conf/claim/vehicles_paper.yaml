format: 1
about: The vehicle CO2 study, its Tables 8 to 11
source: >-
  Enhanced CO₂ Emissions Prediction Using Temporal Fusion Transformer Optimized by Football
  Optimization Algorithm
generalises_to: new_rows
samples: {total: 856, train: 600, validation: 128, test: 128, test_share: 15%}  # section 3.1

data:
  dataset: vehicles_2023  # the columns of Table 2
  file: Fuel Consumption Ratings 2023.csv
  # Section 3.1 and Table 2: consumption and emissions are results of the laboratory tests.
  measured_with_target: [city, highway, combined, combined_mpg, co2_rating, smog_rating]

protocol:
  validation: random_holdout
  settings: {validation: 0.15, test: 0.15, stratify: [vehicle_class, fuel]}
  # Table 3. Their settings are not printed, so none is listed for replay.
  sequence_models: [TFT, PyCaret, N-BEATS, Prophet, AutoTS, TBATS]

tables:
  Table 8:
    rows:
      TFT: {rmse: 0.082723421, mae: 0.007456181, r2: 0.843090751}
      PyCaret: {rmse: 0.150045043, mae: 0.027989203, r2: 0.815114896}
      N-BEATS: {rmse: 0.188115082, mae: 0.041558127, r2: 0.776270896}
      Prophet: {rmse: 0.228620513, mae: 0.055927251, r2: 0.758057408}
      AutoTS: {rmse: 0.256809193, mae: 0.076505334, r2: 0.741364278}
      TBATS: {rmse: 0.392334055, mae: 0.094331513, r2: 0.700646682}
  Table 9:  # fitness
    n_runs: 30  # Table 7
    runs:
      bFbOA: {best: 0.39419, mean: 0.49239, worst: 0.49269, sd: 0.31469}
      bHHO: {best: 0.43649, mean: 0.51619, worst: 0.50339, sd: 0.32699}
      bGWO: {best: 0.47799, mean: 0.52449, worst: 0.58799, sd: 0.34519}
      bSCA: {best: 0.50039, mean: 0.52259, worst: 0.57659, sd: 0.32789}
      bFA: {best: 0.58419, mean: 0.66549, worst: 0.68179, sd: 0.46219}
      bGA: {best: 0.52989, mean: 0.62659, worst: 0.64499, sd: 0.42759}
      bWAO: {best: 0.58549, mean: 0.62139, worst: 0.66159, sd: 0.42759}
      bTSH: {best: 0.49729, mean: 0.51699, worst: 0.56499, sd: 0.32879}
      bSAO: {best: 0.42959, mean: 0.53989, worst: 0.53119, sd: 0.33869}
      bJAYA: {best: 0.48889, mean: 0.52479, worst: 0.56499, sd: 0.33099}
  Table 10:  # r is from section 5.3
    rows:
      TFT: {rmse: 0.018798774, mae: 0.000587997, r2: 0.916329567, r: 0.903729567}
      PyCaret: {rmse: 0.034097513, mae: 0.00220724, r2: 0.878353712}
      N-BEATS: {rmse: 0.042748873, mae: 0.00327729, r2: 0.882783972}
      Prophet: {rmse: 0.051953672, mae: 0.004410445, r2: 0.864570484}
      AutoTS: {rmse: 0.058359508, mae: 0.006033241, r2: 0.847877354}
      TBATS: {rmse: 0.089157331, mae: 0.00743902, r2: 0.81581461}
  Table 11:  # r is from section 5.4
    rows:
      FbOA + TFT: {rmse: 9.23e-4, mae: 3.13e-5, r2: 0.974686541, r: 0.968497295}
      HHO + TFT: {rmse: 0.004449512, mae: 5.46e-5, r2: 0.957888898}
      GWO + TFT: {rmse: 0.006527169, mae: 5.79e-5, r2: 0.955996565}
      SCA + TFT: {rmse: 0.008742628, mae: 6.39e-5, r2: 0.954374967}
      FA + TFT: {rmse: 0.009166496, mae: 6.47e-5, r2: 0.953517736}
      GA + TFT: {rmse: 0.009571611, mae: 7.14e-5, r2: 0.951331735}
      WAO + TFT: {rmse: 0.009814038, mae: 0.000165713, r2: 0.947188962}
      TSH + TFT: {rmse: 0.010200574, mae: 0.000279505, r2: 0.943046189}
      SAO + TFT: {rmse: 0.010645741, mae: 0.00031956, r2: 0.941931524}
      JAYA + TFT: {rmse: 0.011081624, mae: 0.000335119, r2: 0.94071669}
