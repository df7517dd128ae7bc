about: Whale optimization algorithm
_target_: outsample.optimizers.woa.woa
population: null  # 30, or fewer on a budget below 300
spiral: 1.0
