"""The base class for libraries that select a model once, and refit it at every origin."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError
from outsample.models.adapters.base import Adapter, at_least, spread
from outsample.models.protocols import History


class Selector(Adapter):
    """Base class for an adapter that forecasts with the best of several candidate models.

    The candidates are ranked by their errors on up to `folds` validation windows at the end of the
    history given to `fit`. The best model depends on how many steps are forecast, so the ranking is
    done only when `forecast` is called.

    `forecast` refits the best candidate on the history that it is given. If that fails, as with the
    logarithm of a new negative value, it tries the next best.
    """

    updates = True

    def __init__(self, models: Sequence[str], folds: int, random_state: int | None):
        if isinstance(models, str) or not len(models):
            raise InputError(f"models is {models!r}. Give a list of one or more names in brackets.")
        self.models, self.random_state = models, random_state
        self.folds = at_least("folds", folds, 1)

    def _fit(self, history: History) -> None:
        self._training, self._scale = history, spread(history)
        self.rankings_: dict[int, list[Any]] = {}
        """The candidate models, best first, keyed by the forecast length they were ranked on."""

    def _forecast(self, history: History) -> Floats:
        count = len(self._training.target)
        # A power of two, so that the shorter paths at the end of a series share a few rankings.
        steps = min(1 << (int(history.steps) - 1).bit_length(), count // 4)
        if steps not in self.rankings_:
            folds = min(self.folds, count // 2 // steps)
            self.rankings_[steps] = self._rank(self._training, steps, folds)
        failure = None
        for candidate in self.rankings_[steps]:
            # Reseed, so that the forecast is the same whether or not the ranking has just run.
            self._seed()
            try:
                if np.isfinite(forecast := self._run(candidate, history)).all():
                    return forecast * self._scale
            except Exception as error:
                failure = failure or error
        raise ValueError(f"no model that {self.extra} selected gave a finite forecast") from failure

    @abstractmethod
    def _rank(self, history: History, steps: int, folds: int) -> list[Any]:
        """Rank the library's candidate models by validation error, and return them best first.

        They are tested on `folds` windows of `steps` periods each, at the end of `history`.
        """

    @abstractmethod
    def _run(self, candidate: Any, history: History) -> Floats:
        """Fit one candidate to `history`, and return its forecast divided by `self._scale`."""
