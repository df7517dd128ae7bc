"""TBATS (De Livera, Hyndman and Snyder, 2011), on the `tbats` library."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from copy import copy
from types import SimpleNamespace
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Floats
from outsample.models.adapters.base import Adapter, filled, spread
from outsample.models.protocols import History


class Tbats(Adapter):
    """Fit TBATS: exponential smoothing with a trigonometric season.

    Where a `use_` setting is None, AIC decides whether the model includes that component.

    `forecast` runs the fitted filter over the history that it is given, with the parameters frozen.
    It refits only where that is impossible: the history starts outside the fitted one, or has a
    value that the Box-Cox transform cannot take.
    """

    extra = requires = "tbats"
    updates = True
    covariates = False

    def __init__(
        self,
        use_box_cox: bool | None = False,
        use_trend: bool | None = None,
        use_damped_trend: bool | None = True,
        use_arma_errors: bool = False,
    ):
        self.use_box_cox, self.use_arma_errors = use_box_cox, use_arma_errors
        self.use_trend, self.use_damped_trend = use_trend, use_damped_trend

    def _fit(self, history: History) -> None:
        import tbats
        from tbats.tbats import Context

        self._scale, self._times = spread(history), history.times[: len(history.target)]
        # The library takes a series within 0.001% of its first value for a constant.
        self._centre = history.target[0] if self.use_box_cox is False else 0.0
        self._values = (filled(history) - self._centre) / self._scale
        seasonal = history.season > 1 and len(self._values) >= 2 * history.season
        context = Context(show_warnings=False, n_jobs=1)
        context.multiprocessing = _Serial
        self._model = tbats.TBATS(
            seasonal_periods=[history.season] if seasonal else None,
            use_box_cox=self.use_box_cox,
            use_trend=self.use_trend,
            use_damped_trend=self.use_damped_trend,
            use_arma_errors=self.use_arma_errors,
            context=context,
        ).fit(self._values)

    def _forecast(self, history: History) -> Floats:
        values = (filled(history) - self._centre) / self._scale
        starts = np.flatnonzero(self._times == history.times[0])
        if not len(starts) or (self._model.params.components.use_box_cox and values.min() <= 0):
            return copy(self).fit(history).forecast(history)
        # The initial state belongs to the first fitted period, also after a window has slid.
        values = np.concatenate([self._values[: starts[0]], values])
        model = copy(self._model).fit(values)
        if not model.is_fitted:
            raise ArithmeticError("TBATS's filter overflowed on the new values")
        return model.forecast(history.steps) * self._scale + self._centre


class _Serial:
    """A replacement for the `multiprocessing` module that runs all work in the current process.

    Without it, the `tbats` library starts a process pool even when asked for one worker.
    """

    def Pool(self, processes: int) -> Any:
        def serial_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
            return [function(item) for item in items]

        return nullcontext(SimpleNamespace(map=serial_map, close=lambda: None))
