"""Metrics: the one score that decides ranks, skill, tests, optimism and searches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from outsample.data_contracts.arrays import Floats

Rows = Mapping[str, NDArray[Any]]
"""One model's predictions as columns of equal length. `Metric` lists the columns."""


class Metric:
    """A score of predictions, which is zero or more. Lower is better.

    Define `losses` if the score is a mean over samples, as most are. Otherwise define `score`.
    Without losses there are no significance tests, confidence sets or intervals for optimism.

    Both methods get `rows`, a mapping of NumPy arrays with an entry per prediction:

    - `actual` and `predicted`, in the target's unit;
    - `series`, the series' number, and `step`, the periods ahead;
    - `scale`, the series' mean absolute change up to the origin on a panel, and otherwise 1;
    - `mase_scale`, what MASE divides by, or NaN;
    - `weight`, which is 1 unless a sample was tested in several shuffles.

    Examples
    --------
    >>> import numpy as np
    >>> class Shortfall(Metric):
    ...     def losses(self, rows):
    ...         error = rows["actual"] - rows["predicted"]
    ...         return np.where(error > 0, 3 * error, -error)
    >>> rows = {"actual": np.array([5, 5]), "predicted": np.array([4, 6]), "weight": np.ones(2)}
    >>> Shortfall().score(rows)
    2.0
    """

    power: ClassVar[float] = 1.0
    """The score is the mean loss to this power: 0.5 takes its square root."""

    def losses(self, rows: Rows) -> Floats | None:
        """Return each prediction's loss, or None if the score is not a mean of losses."""
        return None

    def score(self, rows: Rows) -> float:
        """Return the score of all the predictions together."""
        if (losses := self.losses(rows)) is None:
            raise TypeError(f"{type(self).__name__} must define losses or score")
        return float((losses * rows["weight"]).sum() / rows["weight"].sum()) ** self.power


@dataclass(frozen=True)
class RMSE(Metric):
    """Root mean squared error. With `scaled`, each error is first divided by its `scale`."""

    power: ClassVar[float] = 0.5
    scaled: bool = False

    def losses(self, rows: Rows) -> Floats:
        return _errors(rows, self.scaled) ** 2


@dataclass(frozen=True)
class MAE(Metric):
    """Mean absolute error. With `scaled`, each error is first divided by its `scale`."""

    scaled: bool = False

    def losses(self, rows: Rows) -> Floats:
        return np.abs(_errors(rows, self.scaled))


@dataclass(frozen=True)
class MASE(Metric):
    """Mean absolute scaled error: each error is divided by a naive error on the training data.

    Samples for which that divisor is undefined, as with constant training data, are left out.
    """

    def losses(self, rows: Rows) -> Floats:
        has_scale = ~np.isnan(rows["mase_scale"])
        if not has_scale.any():
            raise ValueError("MASE is undefined, since the training data has no change")
        losses = np.where(has_scale, np.abs(_errors(rows, scaled=False)) / rows["mase_scale"], 0)
        return losses / np.average(has_scale, weights=rows["weight"])


def _errors(rows: Rows, scaled: bool) -> Floats:
    errors = rows["actual"] - rows["predicted"]
    return errors / rows["scale"] if scaled else errors


SQUARED, ABSOLUTE = RMSE(scaled=True), MAE(scaled=True)
"""The two losses that every pair of models is tested on, whatever the metric."""
