about: Mean absolute error
title: MAE
_target_: outsample.metrics.MAE
