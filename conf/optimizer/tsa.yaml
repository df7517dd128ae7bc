about: Tunicate swarm algorithm
_target_: outsample.optimizers.tsa.tsa
population: null  # 30, or fewer on a budget below 300
