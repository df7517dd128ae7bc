"""What a model is given and must return. A model never sees the task or a test target.

A model takes one of three inputs, told apart by its methods:

- rows: `fit` and `predict`, as in scikit-learn;
- windows: `fit_stack`, or a plain `torch.nn.Module`, which gets the shared trainer;
- series: `fit` and `forecast`.

Three optional fast paths give the same predictions sooner: `GramModel`, `fit_stack`, and the
`stages` and `shared` of a boosted model, as in `outsample.models.trees`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats, Ints, chunks
from outsample.data_contracts.features import Feature


@dataclass(frozen=True)
class Tags:
    """What a model declares about itself, as class attributes with these names."""

    covariates: bool = True
    """Whether it takes any input besides the target's own past."""
    updates: bool = False
    """Whether a fitted series model can forecast from a longer history, without a refit."""
    needs_history: bool = False
    """Whether the model needs earlier values of the target, and so cannot fit a cross-section."""
    needs_season: bool = False
    pretrained: bool = False
    """Whether it has learned from other data, which may include the test period."""
    gives_quantiles: bool = False
    """Whether it has `predict_quantiles` or, as a series model, `forecast_quantiles`."""
    version_stable: bool = False
    """Whether its definition fixes its results, whatever the versions of the libraries."""
    requires: str = ""
    """The import name of the optional library that it wraps."""
    extra: str = ""
    """The name of the pip extra of outsample that installs the model's optional library."""

    @classmethod
    def of(cls, model_class: object) -> Self:
        """Read the tags of a class. Those that it does not declare get their defaults."""
        declared = [tag.name for tag in fields(cls) if hasattr(model_class, tag.name)]
        return cls(**{name: getattr(model_class, name) for name in declared})


class Predictor(Protocol):
    def predict(self, inputs: Floats, /) -> Floats:
        """Return one value per sample."""


class QuantilePredictor(Predictor, Protocol):
    """A fitted model on rows or windows that has the tag `gives_quantiles`."""

    def predict_quantiles(self, inputs: Floats, levels: Sequence[float], /) -> Floats:
        """Return the target's quantiles at the ascending `levels`, as sample × level."""


class Regressor(Predictor, Protocol):
    """A model on rows: `inputs` is sample × feature, already imputed, encoded and scaled."""

    def fit(self, inputs: Floats, target: Floats, /) -> object: ...


class Moments:
    """The sufficient statistics of a linear regression, with X and y centred on their means.

    `gram` is XᵀX and `products` is Xᵀy. `means` and `mean` are the means of X and of y.
    """

    def __init__(self, inputs: Floats, target: Floats) -> None:
        self.means, self.mean = inputs.mean(axis=0), target.mean()
        self.gram, self.products = np.zeros((len(self.means),) * 2), np.zeros(len(self.means))
        for rows in chunks(len(target)):
            centred = inputs[rows] - self.means
            self.gram += centred.T @ centred
            self.products += centred.T @ (target[rows] - self.mean)


class GramModel(Regressor, Protocol):
    """A linear model that can be fitted from the Gram matrix XᵀX, which saves time.

    The harness updates that matrix as the training set grows, and reuses it for every candidate of
    a search. It does so only for a class that defines `uses_gram` itself rather than inheriting it,
    because a subclass may fit in a different way.
    """

    @staticmethod
    def uses_gram(settings: Mapping[str, Any]) -> bool: ...

    def fit_moments(self, moments: Moments, kept: Ints, /) -> Predictor: ...

    def solve(self, gram: Floats, products: Floats, /) -> Floats: ...


@dataclass(frozen=True)
class Training:
    """The training data and seed for one fit of a model that takes input windows."""

    inputs: Floats
    """Sample × step × feature, oldest step first. The last step is the origin."""
    target: Floats
    seed: int
    """The seed from which all the randomness of this fit is derived."""
    validation: tuple[Floats, Floats] | None = None
    """Inputs and target that are held out of this fit, for a model that stops early."""
    columns: tuple[Feature, ...] = ()
    """What each input comes from. The one-hot inputs of a category share one `Feature`."""


class WindowModel(Protocol):
    def fit_stack(self, trainings: Sequence[Training], /) -> Sequence[Predictor]:
        """Fit one model on each training set, and return the fitted models in the same order.

        They may be trained together, but each must come out as it would if it were fitted alone.
        """


@dataclass(frozen=True)
class History:
    """One series as it was known at an origin. A series model's `fit` and `forecast` get it.

    Examples
    --------
    >>> class LastValue:
    ...     def fit(self, history): ...
    ...     def forecast(self, history):
    ...         return np.full(history.steps, history.target[-1])
    >>> history = History(np.array([3.0, 4.0]), 2, np.empty((4, 0)), 1, pd.RangeIndex(4))
    >>> LastValue().forecast(history)
    array([4., 4.])
    """

    target: Floats
    """A value per period, NaN where there is none. The first and the last are never NaN."""
    steps: int
    """How many periods after the last value to forecast."""
    covariates: Floats
    """The covariates, with a row for each past period and then for each step to forecast.

    There are no missing values. If there are no covariates, the array has no columns.
    """
    season: int
    """Periods per season; 1 without a season."""
    times: pd.Index
    """The date or period number of each past period, and then of each step to forecast."""


class Forecaster(Protocol):
    """A model that forecasts one time series from its history, as ARIMA does.

    It is refitted at every origin unless it has `updates = True`.

    With `updates`, `forecast` may get a longer history than `fit` did, and must take in the new
    values with its parameters frozen.
    """

    def fit(self, history: History, /) -> object: ...

    def forecast(self, history: History, /) -> Floats:
        """Return one value per step."""


class QuantileForecaster(Forecaster, Protocol):
    """A series model that has the tag `gives_quantiles`."""

    def forecast_quantiles(self, history: History, levels: Sequence[float], /) -> Floats:
        """Return the target's quantiles at the ascending `levels`, as step × level."""
