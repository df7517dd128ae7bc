# The top-level keys. An experiment file holds only those that differ, and a list is a sweep.
dataset: mauna_loa
model: [ridge, xgboost]  # the baselines always run
validation: auto  # the honest scheme beside random
optimizer: none
horizon: null  # the dataset's; or else 1, and 0 for separate rows
steps: null  # instead of horizon: score the whole path from 1 to this, or a range such as 13-36
seed: 0
metric: auto  # rmse; for a panel mase, or rmsse if it is intermittent
baselines: auto  # all that suit the data, or a list of those to keep
interval: null  # a level such as 0.9 adds prediction intervals
quantiles: []  # levels such as [0.1, 0.5, 0.9]

about: ""
settings: {}  # by group and option, as in {model: {svr: {C: 10}}}
overrides: []  # as on the command line
stages: {}  # several grids in one run, each with the keys that differ
