about: Shuffled k-fold, blind to time and groups
_target_: outsample.schemes.Random
folds: 5  # or loo, to leave one out
shuffles: auto  # ten below 1,000 samples, else one
