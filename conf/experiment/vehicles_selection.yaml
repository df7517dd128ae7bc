about: The vehicle study's feature selection in full, with ridge; ten optimizers and random search
dataset: vehicles_2023
model: ridge
validation: random_holdout
optimizer: [fboa, hho, gwo, sca, firefly, ga, woa, tsa, sao, jaya, random]
seed: range(30)
search: {over: features, budget: 15000}  # 30 agents × 500 iterations
settings:
  validation:
    random_holdout: {stratify: [vehicle_class, fuel], seed: 0}  # one split for all runs
