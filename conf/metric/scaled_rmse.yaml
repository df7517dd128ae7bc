about: RMSE with each series on its own scale
title: Scaled RMSE
_target_: outsample.metrics.RMSE
scaled: true
