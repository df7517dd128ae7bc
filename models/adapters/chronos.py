"""Chronos (Ansari and others, 2024), pretrained, on the `chronos-forecasting` library."""

import io
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError
from outsample.models.adapters.base import Adapter, at_least, regressors, spread
from outsample.models.protocols import History
from outsample.models.quantiles import quantiles_at


class Chronos(Adapter):
    """Forecast the median, and any quantiles, from the last `context` periods, with no fit.

    `weights` is a name on the Hugging Face hub, or a folder. Chronos-Bolt ignores covariates.
    The weights may have been trained on the very periods that are being tested.
    """

    extra = requires = "chronos"
    environment: ClassVar = {"HF_DEACTIVATE_ASYNC_LOAD": "1"}
    pretrained = True
    updates = True
    gives_quantiles = True

    def __init__(self, weights: str = "amazon/chronos-2", context: int = 2048):
        self.weights, self.context = weights, at_least("context", context, 1)
        self._latest: tuple[History, Sequence[float], Floats] | None = None

    def forecast_quantiles(self, history: History, levels: Sequence[float], /) -> Floats:
        """Return the network's quantiles as step × level, extended as `quantiles_at` describes.

        A series that is too flat or too short for the network gets those of a random walk.
        """
        if not self._needs_library(history):
            return _random_walk_quantiles(history, levels)
        if self._latest is None or self._latest[0] is not history:
            self.forecast(history)
        assert self._latest is not None
        return quantiles_at(levels, *self._latest[1:])

    def _fit(self, history: History) -> None:
        """Do nothing, since Chronos is pretrained and is not fine-tuned."""

    def _forecast(self, history: History) -> Floats:
        import torch
        from chronos import ChronosBoltPipeline

        file_times = tuple(file.stat().st_mtime_ns for file in Path(self.weights).glob("*.*"))
        pipeline = _pipeline(self.weights, file_times)
        count = len(history.target)
        recent = slice(max(0, count - self.context), count)
        # The network's 32-bit numbers would lose small changes in a large level.
        centre, scale = history.target[-1], spread(history)
        series: Any = torch.tensor((history.target[recent] - centre) / scale, dtype=torch.float32)
        covariates = {name: column.to_numpy() for name, column in regressors(history).items()}
        if covariates and not isinstance(pipeline, ChronosBoltPipeline):
            series = {
                "target": series,
                "past_covariates": {name: x[recent] for name, x in covariates.items()},
                "future_covariates": {name: x[count:] for name, x in covariates.items()},
            }
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            outputs, _ = pipeline.predict_quantiles(
                [series], prediction_length=history.steps, quantile_levels=pipeline.quantiles
            )
        finally:
            torch.set_num_threads(threads)
        quantiles = outputs[0].double().numpy().reshape(history.steps, -1) * scale + centre
        # One pass of the network gives every quantile, so `forecast_quantiles` needs no other.
        self._latest = history, pipeline.quantiles, quantiles
        return quantiles[:, pipeline.quantiles.index(0.5)].copy()


def _random_walk_quantiles(history: History, levels: Sequence[float]) -> Floats:
    """Forecast the quantiles at `levels` of a normal random walk, as step × level.

    The walk starts at the series' last value, and its changes are as large as the series' own.
    """
    known = np.flatnonzero(~np.isnan(history.target))
    variance = (np.diff(history.target[known]) ** 2 / np.diff(known)).sum() / max(len(known) - 1, 1)
    deviations = np.sqrt(variance * np.arange(1, history.steps + 1))
    return history.target[-1] + np.outer(deviations, ndtri(levels))


@lru_cache(maxsize=4)
def _pipeline(weights: str, file_times: tuple[int, ...]) -> Any:
    """Load the weights as a Chronos pipeline.

    `file_times`, the modification times in a folder of weights, only serves as part of the cache
    key, so that changed files are loaded again.
    """
    import torch
    from chronos import BaseChronosPipeline, ForecastType

    try:
        with redirect_stderr(io.StringIO()), torch.random.fork_rng(devices=[]):
            pipeline = BaseChronosPipeline.from_pretrained(weights, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise InputError(
            f'Cannot load the Chronos weights "{weights}". Set weights to a name on the Hugging '
            f"Face hub, or without a network to a folder that holds them. ({error})"
        ) from error
    if pipeline.forecast_type is not ForecastType.QUANTILES:
        raise InputError(
            f'weights is "{weights}", which draws its forecasts at random. '
            "Use Chronos-Bolt or a later model, such as amazon/chronos-2."
        )
    return pipeline
