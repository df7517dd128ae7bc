about: Scaled quantile loss
title: SQL
_target_: outsample.metrics.SQL
