# A claim: what a source prints and states. Check it with `outsample audit FILE`.
# Anything may be left empty. A check that lacks something says what would enable it.
# Copy each figure exactly as printed: 0.50 allows less rounding than 0.5.
format: 1
source:  # the title, or a link
generalises_to:  # new_rows, new_groups or new_periods

samples:
  total:
  train:
  validation:
  test:
  test_share:  # such as 15%

target:
  scale:  # of the printed errors: original, minmax, zscore or log
  sd:  # these three in the target's original units
  min:
  max:

tables:
  # Table 2:
  #   horizon: 1  # periods ahead; 0 if a row's target is estimated from the same row
  #   n: 40  # samples scored; without it or samples.test, the replay must guess
  #   rows:  # any of mse, rmse, mae, mbe, r, r2 and nse; write a percentage as 91.6%
  #     Ridge: {rmse: 4.10, mae: 3.25, r2: 0.830}
  #     SVR: {rmse: 3.80, mae: 2.96, r2: 0.854}
  #   tests:  # Diebold-Mariano, under squared or absolute loss
  #     Ridge vs SVR: {squared: {statistic: 1.35, p: 0.185}}
  #   shap:  # mean |SHAP| of the scored predictions
  #     Ridge: {price: 2.31, rain: 0.40}
  # Table 3:
  #   n_runs: 30
  #   runs:
  #     GWO: {best: 0.41, mean: 0.45, worst: 0.52, sd: 0.03}

# Assumptions that do not hold, here for all tables or inside one:
#   one_test_set     the rows of a table are scored on the same samples
#   shared_test_set  so are tables with the same horizon and n
#   one_scale        all errors are in the same units
#   r2_from_sse      R2 is 1 - SSE/SST
#   pooled           no figure is a mean over folds or runs
lift: []

data:
  file:  # relative to this file; or else `dataset:` and a name from `outsample list`
  target:
  time:
  group:
  features:  # default: all other columns; for a few of many, state leaks.selection too
  measured_with_target:  # inputs that come from the same measurement as the target
  settings:  # other keys of a dataset, such as {lags: [1, 2], learn: level, start: 2010}

protocol:
  validation:  # rolling, sliding, holdout, random, random_holdout or grouped
  settings:  # the scheme's, such as {folds: 10}; a seed is treated as unknown
  leaks:  # true or false, only where the source says
    future_targets:  # training used targets from after the origin
    preprocessing:  # scaling, imputing or encoding was fitted on all rows
    selection:  # features or settings were chosen with the test rows in view
    no_test_set:  # the scores are from training rows
  models:  # the rows to replay, each with a name from `outsample list`
    # Ridge: ridge
    # SVR: {model: svr, settings: {C: 10, prepare: {scale_target: false}}}
  sequence_models:  # the models that read rows as a sequence in time
