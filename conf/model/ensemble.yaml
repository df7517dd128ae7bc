about: The mean or median of other models
_target_: outsample.models.ensemble.Ensemble
members: [ridge, xgboost]
method: mean
