"""XGBoost through its native interface, which halves the cost of a small fit."""

from collections.abc import Mapping
from typing import Any

import xgboost

from outsample.data_contracts.arrays import Floats
from outsample.models.stopping import stop_if_abandoned

SETTINGS_WITHOUT_SAMPLING = {
    *("n_estimators", "max_depth", "learning_rate", "min_child_weight", "reg_lambda"),
    *("reg_alpha", "gamma", "patience", "random_state"),
}


class _Booster(xgboost.Booster):
    def _assign_dmatrix_features(self, data: xgboost.DMatrix) -> None:
        """Arrays have no names to compare, and looking takes a fifth of a small tree's time."""


class _Abandoning(xgboost.callback.TrainingCallback):
    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        stop_if_abandoned()
        return False


class XGBoost:
    """Takes the settings of `xgboost.XGBRegressor`, and gives the same predictions."""

    stages = "n_estimators"
    """A fit with more of these holds every shorter fit, so a search trains only the longest."""

    def __init__(
        self, n_estimators: int = 100, patience: int = 20, random_state: int = 0, **settings: Any
    ) -> None:
        self.n_estimators, self.patience = n_estimators, patience
        self.settings = {"nthread": 1, "seed": random_state, **settings}
        self.stopped: dict[str, int] = {}

    @staticmethod
    def other_settings() -> list[str]:
        """The names that `**settings` accepts."""
        return list(xgboost.XGBRegressor().get_xgb_params())

    @staticmethod
    def ignores_seed(settings: Mapping[str, Any]) -> bool:
        """Tell whether trees with these settings are sure to sample no rows and no columns."""
        return all(
            name in SETTINGS_WITHOUT_SAMPLING
            or (name.startswith(("subsample", "colsample_")) and value == 1)
            for name, value in settings.items()
        )

    @staticmethod
    def shared(inputs: Floats, target: Floats) -> xgboost.DMatrix:
        """Inputs for several fits on one thread, which then find their bins only once."""
        return xgboost.DMatrix(inputs, target, nthread=1)

    def fit(
        self,
        inputs: Floats | xgboost.DMatrix,
        target: Floats,
        eval_set: list[tuple[Floats, Floats]] | None = None,
    ) -> None:
        matrix = inputs if isinstance(inputs, xgboost.DMatrix) else self.shared(inputs, target)
        if not eval_set:  # `train` adds callbacks to every round, and copies the result.
            self.booster: xgboost.Booster = _Booster(self.settings, [matrix])
            for tree in range(self.n_estimators):
                stop_if_abandoned()
                self.booster.update(matrix, tree)
            return
        self.booster = xgboost.train(
            self.settings,
            matrix,
            self.n_estimators,
            evals=[(xgboost.DMatrix(*pair, nthread=1), "inner") for pair in eval_set],
            early_stopping_rounds=self.patience,
            verbose_eval=False,
            callbacks=[_Abandoning()],
        )
        self.stopped = {"n_estimators": self.booster.best_iteration + 1}

    def predict(self, inputs: Floats, stage: int | None = None) -> Floats:
        trees = stage or self.stopped.get("n_estimators", self.n_estimators)
        return self.booster.inplace_predict(inputs, iteration_range=(0, trees))
