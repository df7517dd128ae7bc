about: Gradient-boosted trees, with the library's defaults
_target_: outsample.models.trees.XGBoost
n_estimators: 100
max_depth: 6
learning_rate: 0.3
subsample: 1.0
colsample_bytree: 1.0
min_child_weight: 1
reg_lambda: 1
random_state: null  # null takes it from the seed and the fold
patience: 20  # with stop_early
aim: auto  # mean or median; auto follows the metric
quantile_source: calibrated
prepare: {impute: none, scale: none}
space:
  n_estimators: [25, 50, 100, 200, 400]
  max_depth: {low: 1, high: 8, integer: true}
  learning_rate: {low: 0.01, high: 0.3, log: true}
  subsample: {low: 0.5, high: 1}
  min_child_weight: {low: 1, high: 20, log: true}
