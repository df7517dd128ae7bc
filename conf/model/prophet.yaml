about: Prophet, a piecewise trend with seasons and covariates (optional extra)
_target_: outsample.models.adapters.prophet.Prophet
growth: linear
seasonality_mode: additive
changepoint_prior_scale: 0.05
seasonality_prior_scale: 10.0
changepoint_range: 0.8
space:
  seasonality_mode: [additive, multiplicative]
  changepoint_prior_scale: {low: 0.001, high: 0.5, log: true}
  seasonality_prior_scale: {low: 0.01, high: 10, log: true}
  changepoint_range: {low: 0.8, high: 0.95}
