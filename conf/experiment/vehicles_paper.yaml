about: The vehicle study as published, on one stratified 70/15/15 split, with reduced tuning
dataset: vehicles_2023
validation: random_holdout
settings:
  validation:
    random_holdout: {stratify: [vehicle_class, fuel], seed: 0}
  model:  # The study does not say how its series models read a cross-section.
    pycaret: {row_order: true}
    nbeats: {row_order: true}
    prophet: {row_order: true}
    autots: {row_order: true}
    tbats: {row_order: true}
search:
  # The study does not name the model that scores subsets. Its budget is 30 agents × 500 iterations.
  select: {model: ridge, budget: 15000}
  # For tuning, reduced to fit two cores. The study's is search.budget=15000.
  budget: 20
stages:
  baseline:
    about: All features, untuned (the study's Table 8). Errors are in g/km.
    model: [tft, pycaret, nbeats, prophet, autots, tbats, svr]
  selectors:
    about: Each optimizer selects features 30 times (Table 9). Fitness is the validation RMSE.
    model: ridge
    optimizer: [fboa, hho, gwo, sca, firefly, ga, woa, tsa, sao, jaya, random]
    seed: range(30)
    search: {over: features}
  selected:
    about: On the features that FbOA selects (Table 10).
    model: [tft, pycaret, nbeats, prophet, autots, tbats, svr]
    optimizer: fboa
    search: {over: features}
  tuned_tft:
    about: TFT on those features, tuned by each optimizer (Table 11).
    model: tft
    optimizer: [fboa, hho, gwo, sca, firefly, ga, woa, tsa, sao, jaya, random]
    seed: range(5)
    search: {over: both, select: {optimizer: fboa}}
  tuned_svr:
    about: SVR on those features, tuned by each optimizer (Table 11).
    model: svr
    optimizer: [fboa, hho, gwo, sca, firefly, ga, woa, tsa, sao, jaya, random]
    seed: range(30)
    search: {over: both, select: {optimizer: fboa}}
