about: Random search, the control that the others must beat
_target_: outsample.optimizers.random.random
