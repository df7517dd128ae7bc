"""An adapter for the `pycaret` library, which picks the best of a list of forecasters."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import listed, suggest
from outsample.models.adapters.base import filled, regressors
from outsample.models.adapters.selection import Selector
from outsample.models.protocols import History
from outsample.models.seasons import is_seasonal

MODELS = ("naive", "snaive", "grand_means", "exp_smooth", "theta", "ridge_cds_dt")


class PyCaret(Selector):
    """Forecast with whichever of `models` has the lowest validation RMSE.

    `models` lists PyCaret model names, and each model uses PyCaret's default settings. This class
    scores them itself, because `compare_models` in PyCaret 4.0.0a8 scores each model's 5% quantile
    instead of its forecast, and gives no score to a model without quantiles.
    """

    extra = requires = "pycaret"
    imports = ("pycaret.tasks", "pycaret.containers.models.time_series")
    environment: ClassVar = {"PYCARET_CUSTOM_LOGGING_PATH": os.devnull}

    def __init__(
        self, models: Sequence[str] = MODELS, folds: int = 5, random_state: int | None = None
    ):
        super().__init__(models, folds, random_state)

    def _rank(self, history: History, steps: int, folds: int) -> list[Any]:
        target, covariates = self._frames(history)
        season = history.season if is_seasonal(history.target, history.season) else 1
        experiment = _experiment(season, fh=steps, session_id=self.random_state or 0)
        registry = experiment.fit(target)._fit_state["model_registry"]
        # Without a season PyCaret does not offer the seasonal naive model.
        names = ["naive" if name == "snaive" and season == 1 else name for name in self.models]
        ends = len(target) - steps * np.arange(1, folds + 1)
        scored, failures = [], []
        for name in dict.fromkeys(names):
            if name not in registry:
                raise InputError(f'PyCaret has no model "{name}". {suggest(name, registry)}')
            model = registry[name].class_def(**registry[name].args)
            try:
                errors = [
                    _predict(model, target[:end], covariates, steps) - target[end:][:steps].values
                    for end in ends
                ]
            except Exception as error:
                failures.append(f"{name} ({error})")
            else:
                scored.append((np.nan_to_num(np.mean(np.square(errors)), nan=np.inf), model))
        if not scored:
            raise ValueError(f"none of PyCaret's models ran on this series: {listed(failures)}")
        return [model for _, model in sorted(scored, key=lambda pair: pair[0])]

    def _run(self, candidate: Any, history: History) -> Floats:
        return _predict(candidate, *self._frames(history), history.steps)

    def _frames(self, history: History) -> tuple[pd.Series, pd.DataFrame]:
        return pd.Series(filled(history) / self._scale, name="y"), regressors(history)


def _predict(model: Any, target: pd.Series, covariates: pd.DataFrame, steps: int) -> Floats:
    """Fit a clone of `model` to `target`, and forecast the next `steps` periods."""
    count, past, future = len(target), None, None
    if not covariates.empty:
        past, future = covariates[:count], covariates[count : count + steps]
    fitted = model.clone().fit(target, X=past, fh=np.arange(1, steps + 1))
    return fitted.predict(X=future).to_numpy(float)


def _experiment(season: int, **settings: Any) -> Any:
    """Build a PyCaret experiment whose models all use a season of `season` periods.

    By default PyCaret ignores `seasonal_period` and infers the season from the series' dates.
    Overriding that lets it work on a series without dates.
    """
    from pycaret.tasks import TimeSeriesExperiment

    class Experiment(TimeSeriesExperiment):
        @staticmethod
        def _auto_detect_seasonality(target: pd.Series) -> tuple[bool, int, list[int]]:
            return season > 1, season, [season]

    return Experiment(seasonal_period=season, n_jobs=1, **settings)
