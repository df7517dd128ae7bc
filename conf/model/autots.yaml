about: AutoTS, a genetic search over forecasters and transforms (optional extra)
_target_: outsample.models.adapters.autots.AutoTs
models: [LastValueNaive, AverageValueNaive, SeasonalNaive, ETS, BasicLinearModel]
generations: 1
transformers: superfast
transformer_depth: 2
folds: 5
random_state: null  # null takes it from the seed and the fold
