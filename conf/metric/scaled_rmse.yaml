about: RMSE with each series on its own scale, the default for a panel
title: Scaled RMSE
_target_: outsample.metrics.RMSE
scaled: true
