"""Metrics: the one score that decides ranks, skill, tests, optimism and searches."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from outsample.data_contracts.arrays import Floats, ratio

Rows = Mapping[str, NDArray[Any]]
"""One model's predictions as columns of equal length. `Metric` lists the columns."""
Aim = Literal["mean", "median"]


class Metric:
    """A score of predictions, which is zero or more. Lower is better.

    Define `losses` if the score is a mean over samples, as most are. Otherwise define `score`.
    Without losses there are no significance tests, confidence sets or intervals for optimism.

    Both methods get `rows`, a mapping of NumPy arrays with an entry per prediction:

    - `actual` and `predicted`, in the target's unit, and any quantiles, such as `q0.1`;
    - `series`, the series' number or 0 for separate rows, and `step`, the periods ahead;
    - `scale`, the series' mean absolute change up to the origin on a panel, and otherwise 1;
    - `mase_scale` and `rmsse_scale`, what those scores divide an error by, or NaN;
    - `series_weight`, the weight of the row's series, which is 1 without `dataset.weight`;
    - `weight`, which is that divided by the number of shuffles that tested the sample.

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
    aim: ClassVar[Aim] = "mean"
    """The point prediction that scores best. Models that can aim at either follow it."""
    needs_quantiles: ClassVar[bool] = False
    scaled: bool = False
    """Whether it divides errors by their series' scale, so that a flat series is set aside."""

    def losses(self, rows: Rows) -> Floats | None:
        """Return each prediction's loss, or None if the score is not a mean of losses."""
        return None

    def score(self, rows: Rows) -> float:
        """Return the score of all the predictions together."""
        if (losses := self.losses(rows)) is None:
            raise TypeError(f"{type(self).__name__} must define losses or score")
        return _mean(losses, rows) ** self.power


class Undefined(ValueError):
    """A metric has no value on these predictions."""


@dataclass(frozen=True)
class RMSE(Metric):
    """Root mean squared error. With `scaled`, each error is first divided by its `scale`."""

    power = 0.5
    scaled: bool = False

    def losses(self, rows: Rows) -> Floats:
        return _errors(rows, self.scaled) ** 2


@dataclass(frozen=True)
class MAE(Metric):
    """Mean absolute error. With `scaled`, each error is first divided by its `scale`."""

    aim = "median"
    scaled: bool = False

    def losses(self, rows: Rows) -> Floats:
        return np.abs(_errors(rows, self.scaled))


class MeanOfTerms(Metric):
    """Base class for a score that averages a term per prediction, and skips any that is NaN."""

    aim: ClassVar[Aim] = "median"
    why_undefined: ClassVar[str] = ""
    """Why a term can be NaN, in words that follow "since"."""

    def terms(self, rows: Rows) -> Floats:
        raise NotImplementedError

    def losses(self, rows: Rows) -> Floats:
        terms = self._some_terms(rows)
        is_known = ~np.isnan(terms)
        return np.where(is_known, terms, 0) / _mean(is_known, rows)

    def series_scores(self, rows: Rows) -> Floats:
        """Score each series by itself. The result is indexed by the series' number."""
        return _series_means(self.terms(rows), rows)

    def _some_terms(self, rows: Rows) -> Floats:
        if np.isnan(terms := self.terms(rows)).all():
            raise Undefined(f"{type(self).__name__} is undefined, since {self.why_undefined}")
        return terms


class MeanOfSeries(MeanOfTerms):
    """Base class for a metric that scores each series by itself, and averages those scores."""

    def losses(self, rows: Rows) -> Floats:
        terms, series = self._some_terms(rows), rows["series"]
        is_known = ~np.isnan(terms)
        # However many rows a series has, together they count for the series' weight.
        totals = np.bincount(series, rows["weight"] * is_known)
        shares = is_known * rows["series_weight"] / np.where(totals > 0, totals, 1)[series]
        return np.where(is_known, self._additive(terms, rows), 0) * shares / _mean(shares, rows)

    def _additive(self, terms: Floats, rows: Rows) -> Floats:
        """Convert each prediction's term so that the mean over a series is that series' score."""
        return terms


class ShareOfActuals(MeanOfTerms):
    """Base class for a score that divides the sum of its terms by the sum of |actual|."""

    def losses(self, rows: Rows) -> Floats:
        terms = self._some_terms(rows)
        if not (size := _mean(np.abs(rows["actual"]) * ~np.isnan(terms), rows)):
            raise Undefined(f"{type(self).__name__} is undefined, since every actual value is zero")
        return np.nan_to_num(terms) / size

    def series_scores(self, rows: Rows) -> Floats:
        terms = self.terms(rows)
        sizes = np.where(np.isnan(terms), np.nan, np.abs(rows["actual"]))
        return ratio(_series_means(terms, rows), _series_means(sizes, rows))


class MASE(MeanOfSeries):
    """Mean absolute scaled error, against seasonal naive's error on the training data."""

    scaled = True
    why_undefined = "the training data has no change from one season to the next"

    def terms(self, rows: Rows) -> Floats:
        return np.abs(_errors(rows)) / rows["mase_scale"]


class RMSSE(MeanOfSeries):
    """Root mean squared scaled error, against seasonal naive's error on the training data."""

    aim = "mean"
    scaled = True
    why_undefined = MASE.why_undefined

    def terms(self, rows: Rows) -> Floats:
        return (_errors(rows) / rows["rmsse_scale"]) ** 2

    def series_scores(self, rows: Rows) -> Floats:
        return np.sqrt(super().series_scores(rows))

    def _additive(self, terms: Floats, rows: Rows) -> Floats:
        # The square root's tangent at the series' mean term, so that tests get the right variance.
        root = np.sqrt(_series_means(terms, rows))[rows["series"]]
        return (terms / np.where(root > 0, root, 1) + root) / 2


class SMAPE(MeanOfSeries):
    """Symmetric mean absolute percentage error, as a share from 0 to 2."""

    def terms(self, rows: Rows) -> Floats:
        size = np.abs(rows["actual"]) + np.abs(rows["predicted"])
        return 2 * np.abs(_errors(rows)) / np.where(size > 0, size, 1)


class MAPE(MeanOfTerms):
    """Mean absolute percentage error, as a share. Actual values of zero are left out."""

    why_undefined = "the actual value is zero"

    def terms(self, rows: Rows) -> Floats:
        return ratio(np.abs(_errors(rows)), np.abs(rows["actual"]))


class WAPE(ShareOfActuals):
    """Weighted absolute percentage error: the sum of |error| over the sum of |actual|."""

    def terms(self, rows: Rows) -> Floats:
        return np.abs(_errors(rows))


class Pinball(MeanOfTerms):
    """The pinball loss, averaged over the quantiles' levels."""

    needs_quantiles = True
    why_undefined = "there are too few earlier errors for these quantiles"

    def terms(self, rows: Rows) -> Floats:
        quantiles = quantiles_in(rows)
        total = np.zeros(len(rows["actual"]))
        for level, quantile in quantiles.items():
            error = rows["actual"] - quantile
            total += np.maximum(level * error, (level - 1) * error)
        return total / len(quantiles)


class WQL(ShareOfActuals, Pinball):
    """Weighted quantile loss: twice the sum of pinball losses over the sum of |actual|."""

    def terms(self, rows: Rows) -> Floats:
        return 2 * super().terms(rows)


class SQL(Pinball):
    """Scaled quantile loss: twice the pinball loss, on the scale of MASE."""

    scaled = True
    why_undefined = f"{MASE.why_undefined}, or {Pinball.why_undefined}"

    def terms(self, rows: Rows) -> Floats:
        return 2 * super().terms(rows) / rows["mase_scale"]


def quantile_column(level: float) -> str:
    """Name the column that holds a quantile, as in `q0.1`."""
    return f"q{np.format_float_positional(level)}"


def quantiles_in(columns: Mapping[str, Any]) -> dict[float, Any]:
    """Pick the quantile columns out of a mapping or a data frame, and key them by their level."""
    return {float(name[1:]): columns[name] for name in columns if re.fullmatch(r"q0\.\d+", name)}


def _errors(rows: Rows, scaled: bool = False) -> Floats:
    errors = rows["actual"] - rows["predicted"]
    return errors / rows["scale"] if scaled else errors


def _mean(values: NDArray[Any], rows: Rows) -> float:
    return float((values * rows["weight"]).sum() / rows["weight"].sum())


def _series_means(values: Floats, rows: Rows) -> Floats:
    """Average the values that are not NaN within each series, by the series' number."""
    is_known, series = ~np.isnan(values), rows["series"]
    sums = np.bincount(series, np.where(is_known, values, 0) * rows["weight"])
    return ratio(sums, np.bincount(series, is_known * rows["weight"]))


SQUARED, ABSOLUTE = RMSE(scaled=True), MAE(scaled=True)
"""The two losses that every pair of models is tested on, whatever the metric."""
