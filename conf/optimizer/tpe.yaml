about: Optuna's tree-structured Parzen estimator
_target_: outsample.optimizers.tpe.tpe
startup: 10
