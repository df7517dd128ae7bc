about: Every candidate, or an even grid that fits the budget
_target_: outsample.optimizers.grid.grid
