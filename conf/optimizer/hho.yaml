about: Harris hawks optimization
_target_: outsample.optimizers.hho.hho
population: null  # 30, or fewer on a budget below 300
