defaults: [china_paper, _self_]
about: The China study's grids, searched once on the years before 2010. Untuned is the paper's choice
model: [svr, xgboost, lstm]
validation: rolling
optimizer: [none, grid]
horizon: 1
seed: 0
search: {every: once, budget: 64, folds: 5}
settings:
  model:  # its section 3.5
    svr:
      space:
        C: [0.1, 1, 10, 100]
        epsilon: [0.01, 0.05, 0.1, 0.2]
        gamma: [scale, 0.01, 0.1, 1]
    xgboost:
      space:
        n_estimators: [50, 100, 200]
        max_depth: [1, 2, 3]
        learning_rate: [0.01, 0.03, 0.1]
        subsample: [0.8, 1.0]
    lstm:
      space:
        hidden: [4, 8, 16]
        dropout: [0.0, 0.1, 0.2]
        learning_rate: [0.001, 0.005]
        # Each candidate stops early, and its best epoch is then fixed.
        stop_early: [true]
        epochs: [200]
        patience: [25]
