"""XGBoost through its native interface, which costs less for a small fit."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import xgboost

from outsample.data_contracts.arrays import Floats

SETTINGS_WITHOUT_SAMPLING = {
    *("n_estimators", "max_depth", "learning_rate", "min_child_weight", "reg_lambda"),
    *("reg_alpha", "gamma", "patience", "random_state", "aim"),
}
# A tail has few samples to learn from, so a quantile's trees have larger leaves and smaller steps.
TAIL_SAMPLES = 10
"""A leaf holds enough samples to expect this many beyond its quantile, if the data allows."""
LARGEST_LEAF_SHARE = 0.1
QUANTILE_TREES, QUANTILE_STEPS = 30, 6
"""The most trees for one quantile, and the most that their learning rates add up to."""


class XGBoost:
    """Gradient-boosted trees, with the settings and the predictions of `xgboost.XGBRegressor`.

    `aim="median"` minimises the absolute error, unless the settings name an `objective`.
    """

    gives_quantiles = True
    stages = "n_estimators"
    """The name of the setting that gives the number of trees.

    A model with more trees contains every smaller one. So a search trains only its largest
    candidate, and predicts for the others by passing their number of trees to `predict` as `stage`.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        patience: int = 20,
        random_state: int = 0,
        aim: Literal["mean", "median"] = "mean",
        **settings: Any,
    ) -> None:
        self.n_estimators, self.patience = n_estimators, patience
        self.settings = {"nthread": 1, "seed": random_state, **settings}
        if aim == "median":
            self.settings.setdefault("objective", "reg:absoluteerror")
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
        self._matrix = matrix
        if not eval_set:
            self.booster = _boosted(self.settings, matrix, self.n_estimators)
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

    def predict_quantiles(self, inputs: Floats, levels: Sequence[float]) -> Floats:
        """Predict the target's quantiles at `levels`, as sample × level.

        For each level, a separate booster is trained on the pinball loss, with the data given to
        `fit`.
        """
        trees, columns = self.stopped.get("n_estimators", self.n_estimators), []
        own = {"min_child_weight": 1, "learning_rate": 0.3} | self.settings
        steps, trees = min(own["learning_rate"] * trees, QUANTILE_STEPS), min(trees, QUANTILE_TREES)
        for level in levels:
            leaf = min(
                TAIL_SAMPLES / min(level, 1 - level), LARGEST_LEAF_SHARE * self._matrix.num_row()
            )
            settings = own | {
                "objective": "reg:quantileerror",
                "quantile_alpha": level,
                "min_child_weight": max(own["min_child_weight"], leaf),
                "learning_rate": steps / trees,
            }
            columns.append(_boosted(settings, self._matrix, trees).inplace_predict(inputs))
        return np.column_stack(columns)


def _boosted(settings: dict[str, Any], matrix: xgboost.DMatrix, trees: int) -> xgboost.Booster:
    """Train an XGBoost model on `matrix` for `trees` boosting rounds.

    This avoids the callbacks and the copy of the model that `xgboost.train` would add.
    """
    booster = xgboost.Booster(settings, [matrix])
    for tree in range(trees):
        booster.update(matrix, tree)
    return booster
