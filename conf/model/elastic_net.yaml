about: Linear regression with lasso and ridge penalties
_target_: sklearn.linear_model.ElasticNet
alpha: 0.01
l1_ratio: 0.5
max_iter: 5000
prepare: {scale_target: true}  # so that the settings suit a target in any unit
bounded: true
space:
  alpha: {low: 0.0001, high: 1, log: true}
  l1_ratio: {low: 0.05, high: 1}
