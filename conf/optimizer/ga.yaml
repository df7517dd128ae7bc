about: Genetic algorithm with tournaments, uniform crossover and one elite
_target_: outsample.optimizers.ga.ga
population: null  # 30, or fewer on a budget below 300
crossover: 0.9
mutation: null  # 1 / dimensions
