about: K-fold on whole groups, so that every tested group is unseen
_target_: outsample.schemes.Grouped
folds: 5  # or loo, to leave one group out
shuffles: 1
