about: Random forest
_target_: sklearn.ensemble.RandomForestRegressor
n_estimators: 100
max_depth: null
min_samples_leaf: 1
max_features: 1.0
random_state: null  # null takes it from the seed and the fold
prepare: {scale: none}
bounded: true
space:
  min_samples_leaf: {low: 1, high: 20, log: true, integer: true}
  max_features: {low: 0.2, high: 1}
