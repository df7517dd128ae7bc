about: Ridge regression
_target_: outsample.models.linear.Linear
alpha: 1.0
space:
  alpha: {low: 0.001, high: 1000, log: true}
