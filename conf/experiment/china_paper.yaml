about: The China transport CO2 study with its published settings, rolling beside random
dataset: china_transport
model: [naive, drift, ols, svr, xgboost, lstm]
validation: [rolling, random]
horizon: [1, 2]
seed: [0, 1, 2, 3, 4]
settings:
  dataset:
    china_transport: {lags: []}  # the study's models see the four predictors alone
  model:  # its Table 4
    svr: {C: 1.0, epsilon: 0.1, gamma: 1.0}
    xgboost: {n_estimators: 50, max_depth: 2, learning_rate: 0.03, subsample: 0.8, random_state: 42}
    lstm:
      lookback: 2
      hidden: 16
      dropout: 0.2
      learning_rate: 0.005
      batch_size: 4
      epochs: 4
      stop_early: false
