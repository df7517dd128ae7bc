about: Root mean squared scaled error, the default for a panel of intermittent series
title: RMSSE
_target_: outsample.metrics.RMSSE
