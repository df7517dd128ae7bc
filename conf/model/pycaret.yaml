about: The best of PyCaret's forecasters on the end of the training data (optional extra)
_target_: outsample.models.adapters.pycaret.PyCaret
models: [naive, snaive, grand_means, exp_smooth, theta, ridge_cds_dt]
folds: 5
random_state: null  # null takes it from the seed and the fold
