about: Grey wolf optimizer
_target_: outsample.optimizers.gwo.gwo
population: null  # 30, or fewer on a budget below 300
