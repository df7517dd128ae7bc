about: Football optimization algorithm (an interpretation of an incomplete description)
_target_: outsample.optimizers.fboa.fboa
population: null  # 30, or fewer on a budget below 300
long_pass: 2.0
short_pass: 0.3
inertia: 0.5
own_pull: 1.0
team_pull: 0.5
mutation: 0.3
exploring: 0.5
patience: 5
