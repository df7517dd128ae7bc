"""The adapters' base class, and helpers that put a series in the form a library needs."""

import io
import logging
import os
import random
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib import import_module
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError
from outsample.models.protocols import History
from outsample.models.seasons import decompose, varies

FEWEST_VALUES = 5


class Adapter(ABC):
    """Base class for a `Forecaster` that wraps an optional library.

    A subclass implements `_fit` and `_forecast`. A series that is constant, or has fewer than five
    values, is forecast as its last value.
    """

    extra: ClassVar[str]
    """The name of the pip extra of outsample that installs the wrapped library."""
    requires: ClassVar[str]
    """The library's import name."""
    imports: ClassVar[tuple[str, ...]] = ()
    """Further modules to load before the threads of numerical libraries are limited."""
    environment: ClassVar[dict[str, str]] = {}
    """Environment variables that are set while the library runs."""
    random_state: int | None = None
    pretrained: ClassVar[bool] = False
    _fitted = False

    def fit(self, history: History, /) -> Self:
        with self._library():
            self._fitted = varies(history.target, FEWEST_VALUES)
            if self._fitted:
                self._fit(history)
        return self

    def forecast(self, history: History, /) -> Floats:
        if not self._needs_library(history):
            return np.full(history.steps, history.target[-1])
        with self._library():
            return np.asarray(self._forecast(history), dtype=float)

    def _needs_library(self, history: History) -> bool:
        """Tell whether the library makes this forecast. Otherwise it is the last value."""
        ready = self._fitted or self.pretrained
        return bool(ready and history.steps and varies(history.target, FEWEST_VALUES))

    @abstractmethod
    def _fit(self, history: History) -> None: ...

    @abstractmethod
    def _forecast(self, history: History) -> Floats: ...

    @contextmanager
    def _library(self) -> Iterator[None]:
        """Run the library silently, seeded and on one thread, then restore the caller's state."""
        with ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            for name, value in self.environment.items():
                if name in os.environ:
                    stack.callback(os.environ.update, {name: os.environ[name]})
                else:
                    stack.callback(os.environ.pop, name)
                os.environ[name] = value
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            self._import()
            # After the imports, or a log handler made by one would keep the wrong stream.
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(threadpool_limits(1))
            self._seed()
            yield

    def _seed(self) -> None:
        random.seed(self.random_state or 0)
        np.random.seed(self.random_state or 0)  # noqa: NPY002

    def _import(self) -> None:
        try:
            for module in (self.requires, *self.imports):
                import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(
                f"The model {self.extra} needs {error.name}, which is not installed. "
                f'In the folder of outsample\'s source, run: pip install ".[{self.extra}]"'
            ) from error


def spread(history: History) -> float:
    """Return the target's standard deviation, ignoring gaps.

    Adapters divide the target by it, because the libraries' optimizers have absolute tolerances.
    """
    return float(np.nanstd(history.target))


def filled(history: History) -> Floats:
    """Return the target with its gaps filled by linear interpolation plus the seasonal pattern."""
    return decompose(history.target, history.season)[0]


def regressors(history: History) -> pd.DataFrame:
    """Return the covariates as a frame, with a row per past period and then per forecast step.

    The columns are named x0, x1, … by position. Covariates that are constant over the past periods
    are left out.
    """
    varied = np.ptp(history.covariates[: len(history.target)], axis=0) > 0
    names = [f"x{position}" for position in np.flatnonzero(varied)]
    return pd.DataFrame(history.covariates[:, varied], columns=names)


def at_least(name: str, value: int, least: int) -> int:
    """Return a setting's value as an int, or raise `InputError` unless it is an int ≥ `least`."""
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} is {value}. Set it to a whole number from {least}.")
    return int(value)
