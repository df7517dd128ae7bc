"""XGBoost through its native interface, which costs less for a small fit."""

from collections.abc import Mapping
from typing import Any

import xgboost

from outsample.data_contracts.arrays import Floats

SETTINGS_WITHOUT_SAMPLING = {
    *("n_estimators", "max_depth", "learning_rate", "min_child_weight", "reg_lambda"),
    *("reg_alpha", "gamma", "patience", "random_state"),
}


class XGBoost:
    """Gradient-boosted trees, with the settings and the predictions of `xgboost.XGBRegressor`."""

    stages = "n_estimators"
    """The name of the setting that gives the number of trees.

    A model with more trees contains every smaller one. So a search trains only its largest
    candidate, and passes `stage` to `predict` for the others.
    """

    def __init__(
        self, n_estimators: int = 100, patience: int = 20, random_state: int = 0, **settings: Any
    ) -> None:
        self.n_estimators, self.patience = n_estimators, patience
        self.settings = {"nthread": 1, "seed": random_state, **settings}
        self.stopped: dict[str, int] = {}

    @staticmethod
    def other_settings() -> list[str]:
        """List the XGBoost parameters that the constructor accepts as extra keyword arguments.

        The harness uses this list to reject a misspelt setting in a config.
        """
        return list(xgboost.XGBRegressor().get_xgb_params())

    @staticmethod
    def ignores_seed(settings: Mapping[str, Any]) -> bool:
        """Tell whether these settings rule out row and column sampling, so the seed is unused."""
        return all(
            name in SETTINGS_WITHOUT_SAMPLING
            or (name.startswith(("subsample", "colsample_")) and value == 1)
            for name, value in settings.items()
        )

    @staticmethod
    def shared(inputs: Floats, target: Floats) -> xgboost.DMatrix:
        """Wrap training data in a `DMatrix`, so that several fits compute histogram bins once."""
        return xgboost.DMatrix(inputs, target, nthread=1)

    def fit(
        self,
        inputs: Floats | xgboost.DMatrix,
        target: Floats,
        eval_set: list[tuple[Floats, Floats]] | None = None,
    ) -> None:
        matrix = inputs if isinstance(inputs, xgboost.DMatrix) else self.shared(inputs, target)
        if not eval_set:  # `train` adds callbacks to every round, and copies the result.
            self.booster = xgboost.Booster(self.settings, [matrix])
            for tree in range(self.n_estimators):
                self.booster.update(matrix, tree)
            return
        self.booster = xgboost.train(
            self.settings,
            matrix,
            self.n_estimators,
            evals=[(xgboost.DMatrix(*pair, nthread=1), "inner") for pair in eval_set],
            early_stopping_rounds=self.patience,
            verbose_eval=False,
        )
        self.stopped = {"n_estimators": self.booster.best_iteration + 1}

    def predict(self, inputs: Floats, stage: int | None = None) -> Floats:
        trees = stage or self.stopped.get("n_estimators", self.n_estimators)
        return self.booster.inplace_predict(inputs, iteration_range=(0, trees))
