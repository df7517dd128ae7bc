about: Symmetric mean absolute percentage error, from 0 to 2
title: sMAPE
_target_: outsample.metrics.SMAPE
