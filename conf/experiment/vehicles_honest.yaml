about: The vehicle study's stages on specifications alone, tested on unseen makes and later years
dataset: vehicles_2023_specs
validation: grouped
settings:
  validation:
    grouped: {folds: 3, seed: 0}
    random: {folds: 3, shuffles: 1, seed: 0}
  dataset:
    vehicles: {filter: {year: {min: 2021}}, start: 2024}  # five years, to fit two cores
search:
  select: {model: ridge, budget: 300}
  folds: 1
  budget: 10
stages:
  makes:
    about: Unseen makes of 2023, untuned. Series models have no meaning here.
    model: [tft, pycaret, nbeats, prophet, autots, tbats, svr, ridge]
    validation: [grouped, random]
  makes_selected:
    about: Unseen makes, on the features that FbOA selects.
    model: [tft, svr]
    optimizer: fboa
    search: {over: features}
  makes_tuned:
    about: Unseen makes, on those features, tuned by each optimizer.
    model: [tft, svr]
    optimizer: [fboa, hho, gwo, sca, firefly, ga, woa, tsa, sao, jaya, random]
    search: {over: both, select: {optimizer: fboa}}
  years:
    about: Model years 2024 and 2025, trained on 2021 to 2023, untuned.
    dataset: vehicles
    model: [tft, pycaret, nbeats, prophet, autots, tbats, svr, ridge]
    validation: [holdout, random]
    settings: &larger {model: {tft: {batch_size: 128}}}
  years_selected:
    about: Later model years, on the features that FbOA selects.
    dataset: vehicles
    model: [tft, svr]
    validation: holdout
    optimizer: fboa
    search: {over: features}
    settings: *larger
  years_tuned:
    about: Later model years, on those features, tuned by each optimizer.
    dataset: vehicles
    model: [tft, svr]
    validation: holdout
    optimizer: [fboa, hho, gwo, sca, firefly, ga, woa, tsa, sao, jaya, random]
    search: {over: both, select: {optimizer: fboa}}
    settings: *larger
  fleet:
    about: Mean CO2 per class, one model year ahead. These are real series.
    dataset: vehicle_fleet
    model: [tft, pycaret, nbeats, prophet, autots, tbats]
    validation: [holdout, random]
