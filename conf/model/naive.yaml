about: The last known value
_target_: outsample.models.baselines.Naive
