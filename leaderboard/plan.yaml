# What `outsample leaderboard fill` runs: every model on each dataset, with the built-in settings
# except for these choices, which are to keep it under an hour on two cores. The board shows each one.
claims: [china_paper, vehicles_paper]

datasets:
  china_transport:
    choices:
      - {models: [random_forest, lstm, nbeats, nbeats_interpretable, tft],
         overrides: ["seed=0,1,2", validation.shuffles=1]}
      - {models: [tbats, autots, pycaret], overrides: validation.refit=5}

  us_macro:
    choices:
      - {models: random_forest, overrides: validation.shuffles=2}
      - {models: &networks [lstm, nbeats, nbeats_interpretable, tft],
         overrides: [validation.refit=8, validation.shuffles=1]}
      - {models: &searchers [tbats, autots, pycaret], overrides: validation.refit=32}

  mauna_loa: &monthly
    choices:
      - {models: random_forest, overrides: validation.shuffles=2}
      - {models: [ets, arima], overrides: validation.refit=12}
      - {models: *networks, overrides: [validation.refit=24, validation.shuffles=1]}
      - {models: *searchers, overrides: validation.refit=60}

  us_transport: *monthly

  vehicle_fleet:
    overrides: metric=scaled_rmse
    choices:
      - {models: random_forest, overrides: validation.shuffles=2}
      - {models: *networks, overrides: validation.shuffles=1}
      - {models: *searchers, overrides: validation.refit=10}

  vehicles_2023:
    caution: >-
      The fuel consumption columns restate the target, so these scores say nothing about
      prediction. vehicles_2023_specs is the same table without them.
    choices: &one_year
      - {models: [random_forest, lstm, tft], overrides: validation.shuffles=1}

  vehicles_2023_specs:
    choices: *one_year

  # MASE takes its scale from each fit's training data, so models that refit less often could not
  # share a ranking by it.
  carbon_daily:
    overrides: metric=scaled_rmse
    choices:
      - {models: random_forest, overrides: validation.refit=30}
      - {models: *networks, overrides: validation.refit=120}
      - {models: [ets, arima, tbats, autots, pycaret], overrides: validation.refit=365}

  world_transport:
    overrides: metric=scaled_rmse
    choices:
      - {models: *networks, overrides: validation.refit=5}
      - {models: ets, overrides: validation.refit=5}
      - {models: [arima, tbats, autots, pycaret], overrides: validation.refit=15}

  vehicles:
    choices:
      - {models: [random_forest, lstm, tft], overrides: validation.refit=10}
      - {models: [lstm, tft], overrides: [model.batch_size=256, model.epochs=10]}
      - {models: svr, overrides: validation.refit=10}
