about: One fit, tested on the last stretch of time
_target_: outsample.schemes.Holdout
gap: 0
