about: The last known value plus the mean change
_target_: outsample.models.baselines.Drift
