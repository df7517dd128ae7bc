about: Zero, for intermittent demand
_target_: outsample.models.baselines.Zero
