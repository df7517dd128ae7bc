about: Pinball loss of the quantiles
title: Pinball loss
_target_: outsample.metrics.Pinball
