about: Mean absolute error as a share of each actual value
title: MAPE
_target_: outsample.metrics.MAPE
