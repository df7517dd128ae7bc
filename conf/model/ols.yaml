about: Dynamic least squares, with a constant and always the first lag
_target_: outsample.models.linear.Linear
add_lags: [1]
