about: Mean absolute scaled error, the default for a panel
title: MASE
_target_: outsample.metrics.MASE
