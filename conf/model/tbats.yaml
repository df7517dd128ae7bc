about: TBATS, exponential smoothing with a trigonometric season (optional extra)
_target_: outsample.models.adapters.tbats.Tbats
use_box_cox: false  # null chooses by AIC, here and in the next two
use_trend: null
use_damped_trend: true
use_arma_errors: false
space:
  use_box_cox: [false, true]
  use_damped_trend: [false, true]
  use_arma_errors: [false, true]
