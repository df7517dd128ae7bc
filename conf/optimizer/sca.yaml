about: Sine cosine algorithm
_target_: outsample.optimizers.sca.sca
population: null  # 30, or fewer on a budget below 300
amplitude: 2.0
