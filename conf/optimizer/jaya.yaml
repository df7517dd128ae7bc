about: Jaya, which moves towards the best agent and away from the worst
_target_: outsample.optimizers.jaya.jaya
population: null  # 30, or fewer on a budget below 300
