about: Mean absolute error, over the training data's mean change in a season
title: MASE
_target_: outsample.metrics.MASE
