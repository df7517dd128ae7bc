about: Root mean squared error, the default for one series or separate rows
title: RMSE
_target_: outsample.metrics.RMSE
