about: Total absolute error as a share of the total actual
title: WAPE
_target_: outsample.metrics.WAPE
