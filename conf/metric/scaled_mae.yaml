about: MAE with each series on its own scale
title: Scaled MAE
_target_: outsample.metrics.MAE
scaled: true
