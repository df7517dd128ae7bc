about: The value one season earlier
_target_: outsample.models.baselines.SeasonalNaive
