"""An adapter for the `autots` library, a genetic search over forecasters and transforms."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest
from outsample.models.adapters.base import at_least, filled, regressors
from outsample.models.adapters.selection import Selector
from outsample.models.protocols import History

MODELS = ("LastValueNaive", "AverageValueNaive", "SeasonalNaive", "ETS", "BasicLinearModel")
FREQUENCIES = {4: "QS", 5: "B", 12: "MS", 24: "h", 48: "30min", 52: "W", 96: "15min", 168: "h"}
"""A stand-in pandas frequency for each season length, for times that have no frequency."""
RUNNERS_UP = 5


class AutoTs(Selector):
    """Forecast with the best candidate that AutoTS's genetic search finds.

    A candidate is one of `models` with randomly drawn settings and transforms. The search breeds
    candidates for `generations` generations.
    """

    extra = requires = "autots"
    imports = ("scipy.linalg", "sklearn")

    def __init__(
        self,
        models: Sequence[str] = MODELS,
        generations: int = 1,
        transformers: str = "superfast",
        transformer_depth: int = 2,
        folds: int = 5,
        random_state: int | None = None,
    ):
        super().__init__(models, folds, random_state)
        self.transformers = transformers
        self.generations = at_least("generations", generations, 0)
        self.transformer_depth = at_least("transformer_depth", transformer_depth, 1)

    def _rank(self, history: History, steps: int, folds: int) -> list[Any]:
        from autots.models.model_list import all_models

        for name in self.models:
            if name not in all_models:
                raise InputError(f'AutoTS has no model "{name}". {suggest(name, all_models)}')
        target, past, _ = self._frames(history)
        with _restoring_tables():
            search = _untimed_search(
                forecast_length=steps,
                frequency=target.index.freqstr,
                model_list=list(self.models),
                models_mode="default" if past is None else "regressor",
                max_generations=self.generations,
                transformer_list=self.transformers,
                transformer_max_depth=self.transformer_depth,
                num_validations=folds - 1,
                models_to_validate=0.25,
                metric_weighting={"rmse_weighting": 1},
                model_interrupt=False,
                random_seed=self.random_state or 0,
                verbose=-2,
                n_jobs=1,
            ).fit(target, future_regressor=past)
        results = search.results("validation").sort_values(
            ["Runs", "Score"], ascending=[False, True], kind="stable"
        )
        columns = ["Model", "ModelParameters", "TransformationParameters"]
        return results[columns].to_numpy()[: 1 + RUNNERS_UP].tolist()

    def _run(self, candidate: Sequence[str], history: History) -> Floats:
        from autots import model_forecast

        target, past, future = self._frames(history)
        result = model_forecast(
            *candidate,
            df_train=target,
            forecast_length=history.steps,
            frequency=target.index.freqstr,
            future_regressor_train=past,
            future_regressor_forecast=future,
            random_seed=self.random_state or 0,
            verbose=-2,
            n_jobs=1,
        )
        return result.forecast["y"].to_numpy(float)

    def _frames(self, history: History) -> tuple[Any, Any, Any]:
        """Return the target, past covariates and future covariates as frames indexed by date.

        Both covariate frames are None if there are no covariates.
        """
        count, dates = len(history.target), _dates(history)
        target = pd.DataFrame({"y": filled(history) / self._scale}, index=dates[:count])
        covariates = regressors(history).set_index(dates)
        if covariates.empty:
            return target, None, None
        return target, covariates[:count], covariates[count:]


def _dates(history: History) -> pd.DatetimeIndex:
    """Return the evenly spaced dates, without a time zone, that AutoTS needs as an index.

    They are the series' own dates if those are evenly spaced, or else made-up dates from 2000 on.
    """
    if isinstance(history.times, pd.DatetimeIndex):
        local = history.times.tz_localize(None)
        if frequency := local.inferred_freq:
            return pd.DatetimeIndex(local, freq=frequency)
    frequency = FREQUENCIES.get(history.season, "D")
    return pd.date_range("2000-01-01", periods=len(history.times), freq=frequency)


def _untimed_search(**settings: Any) -> Any:
    """Build an AutoTS search that ignores how long candidates take to run, to make it repeatable.

    AutoTS prefers the faster of two equally accurate candidates, so its result could vary even with
    a fixed seed. This search records one second for every candidate.
    """
    import autots

    class Search(autots.AutoTS):
        def _run_template(self, *arguments: Any, **keywords: Any) -> Any:
            outcome = super()._run_template(*arguments, **keywords)
            results = self.initial_results.model_results
            results["TotalRuntime"], results["TotalRuntimeSeconds"] = pd.Timedelta(seconds=1), 1.0
            return outcome

    return Search(**settings)


@contextmanager
def _restoring_tables() -> Iterator[None]:
    """Restore two of the library's global probability tables on exit.

    A search deletes entries from them, which would change the draws of every later search in the
    process.
    """
    from autots.tools.transform import df_interpolate, na_probs

    saved = [(table, dict(table)) for table in (df_interpolate, na_probs)]
    try:
        yield
    finally:
        for table, entries in saved:
            table.clear()
            table.update(entries)
