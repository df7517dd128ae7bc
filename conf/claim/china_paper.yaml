format: 1
about: The China transport CO2 study, its Tables 6 to 8
source: >-
  Forecasting Transportation CO₂ Emissions in China: A Rolling-Origin Comparison of Econometric,
  Machine-Learning, and Deep-Learning Models
generalises_to: new_periods
target: {scale: original}

data:
  dataset: china_transport
  settings: {lags: [], learn: change, start: 2010}  # sections 3.3 and 3.4

protocol:
  validation: rolling
  leaks: {preprocessing: false, selection: false, no_test_set: false}  # sections 3.4 and 3.5
  models:  # Table 4
    Naive: naive
    Dynamic OLS: ols
    SVR: {model: svr, settings: {kernel: rbf, C: 1, epsilon: 0.10, gamma: 1.0}}
    XGBoost:
      model: xgboost
      settings: {n_estimators: 50, max_depth: 2, learning_rate: 0.03, subsample: 0.8,
                 colsample_bytree: 1.0, min_child_weight: 1, reg_lambda: 1, random_state: 42}
    LSTM:
      model: lstm
      settings: {lookback: 2, layers: 1, hidden: 16, dropout: 0.20, learning_rate: 0.005,
                 batch_size: 4, epochs: 4, stop_early: false}

tables:
  Table 6:
    horizon: 1
    n: 15
    rows:
      Naive: {rmse: 51.705, mae: 46.660, mse: 2673.383, r2: 0.821}
      Dynamic OLS: {rmse: 45.645, mae: 39.336, mse: 2083.466, r2: 0.860}
      SVR: {rmse: 51.310, mae: 43.889, mse: 2632.680, r2: 0.823}
      XGBoost: {rmse: 47.914, mae: 37.694, mse: 2295.783, r2: 0.846}
      LSTM: {rmse: 45.254, mae: 35.956, mse: 2047.882, r2: 0.863}
    shap:  # section 4.4, which gives urb as approximately 0
      XGBoost: {gdp: 11.939, trnsp: 2.512, ec: 0.338, urb: 0}
    tests:  # Table 7
      Naive vs LSTM:
        squared: {statistic: 0.813, p: 0.430}
        absolute: {statistic: 1.359, p: 0.196}
      Dynamic OLS vs LSTM:
        squared: {statistic: 0.048, p: 0.962}
        absolute: {statistic: 0.528, p: 0.606}
      SVR vs LSTM:
        squared: {statistic: 1.499, p: 0.156}
        absolute: {statistic: 2.348, p: 0.034}
      XGBoost vs LSTM:
        squared: {statistic: 0.512, p: 0.617}
        absolute: {statistic: 0.358, p: 0.725}
      SVR vs XGBoost:
        squared: {statistic: 1.349, p: 0.199}
        absolute: {statistic: 1.788, p: 0.095}
      Dynamic OLS vs XGBoost:
        squared: {statistic: -0.300, p: 0.769}
        absolute: {statistic: 0.260, p: 0.799}
  Table 8:  # its two-year columns; the others repeat Table 6
    horizon: 2
    rows:
      Naive: {rmse: 76.243, mae: 68.978, r2: 0.610}
      Dynamic OLS: {rmse: 56.168, mae: 49.151, r2: 0.788}
      SVR: {rmse: 47.119, mae: 37.289, r2: 0.851}
      XGBoost: {rmse: 45.537, mae: 34.426, r2: 0.861}
      LSTM: {rmse: 51.892, mae: 38.972, r2: 0.819}
