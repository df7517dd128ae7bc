about: The mean of the latest values
_target_: outsample.models.baselines.RecentMean
window: null  # periods; null is the fewest whole seasons that cover twelve
