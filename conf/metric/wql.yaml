about: Weighted quantile loss
title: WQL
_target_: outsample.metrics.WQL
