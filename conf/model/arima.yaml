about: Seasonal ARIMA; with covariates, ARIMAX
_target_: outsample.models.statistical.Arima
order: [1, 1, 1]
seasonal_order: auto
trend: auto
space:
  order: [[0, 1, 0], [0, 1, 1], [1, 1, 0], [1, 1, 1], [2, 1, 2], [1, 0, 0], [2, 0, 1], [0, 2, 2]]
  trend: [auto, none]
