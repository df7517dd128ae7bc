about: The mean of the training targets
_target_: outsample.models.baselines.Mean
