about: Firefly algorithm
_target_: outsample.optimizers.firefly.firefly
population: null  # 30, or fewer on a budget below 300
attraction: 1.0
absorption: 1.0
randomness: 0.5
cooling: 0.01
