about: Exponential smoothing
_target_: outsample.models.statistical.Ets
trend: damped
seasonal: auto
space:
  trend: [damped, linear, none]
  seasonal: [auto, none]
