about: Smell agent optimization, with a kept population and steps scaled to the box
_target_: outsample.optimizers.sao.sao
population: null  # 30, or fewer on a budget below 300
olfaction: 0.75
thermal: 0.1
step: 0.25
