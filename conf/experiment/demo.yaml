about: "What `outsample run` does by itself: CO2 at Mauna Loa, a year ahead"
dataset: mauna_loa
model: [ols, ridge, svr, xgboost]
