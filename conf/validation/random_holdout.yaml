about: Shuffled training, validation and test shares
_target_: outsample.schemes.RandomHoldout
validation: 0.15
test: 0.15
stratify: []  # columns
shuffles: 1
