"""The trivial forecasts that any model has to beat. Each works series by series."""

import math
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from outsample.data_contracts.arrays import Floats, Ints


class Anchors(NamedTuple):
    """The inputs of a baseline: each field is an array with one value per sample."""

    series: Ints
    last: Floats
    """The last known value."""
    usual: Floats
    """The value a season before the target, or the recent mean, whichever the baseline uses."""
    span: Ints
    """Periods from the last known value to the target."""

    def take(self, rows: Ints | slice) -> "Anchors":
        return Anchors(self.series[rows], self.last[rows], self.usual[rows], self.span[rows])


class Baseline:
    """Base class for the baselines, which predict from earlier target values (`Anchors`).

    If `learns` is true, the baseline has `partial_fit`, which adds samples to those it has seen.
    """

    needs_history = True
    needs_season = False
    version_stable = True
    learns = False
    learns_each_step = True
    """Whether each step of a path gets a fit of its own."""


class Naive(Baseline):
    """Predict the last known value."""

    def predict(self, rows: Anchors) -> Floats:
        return rows.last


class SeasonalNaive(Baseline):
    """Predict the value one season before the target. By default that is the data's main season."""

    needs_season = True

    def __init__(self, season: PositiveInt | None = None) -> None:
        self.season = season

    def predict(self, rows: Anchors) -> Floats:
        return rows.usual


class RecentMean(Baseline):
    """Predict the mean of the last `window` periods."""

    def __init__(self, window: PositiveInt | None = None) -> None:
        self.window = window

    def periods(self, season: int) -> int:
        """Return the number of periods to average, for data with `season` periods per season.

        That is `window` if it is set, or else the fewest whole seasons that cover twelve periods.
        """
        return self.window or math.ceil(12 / season) * season

    def predict(self, rows: Anchors) -> Floats:
        return rows.usual


class Zero(Baseline):
    """Predict zero, which is the commonest value of an intermittent series."""

    def predict(self, rows: Anchors) -> Floats:
        return np.zeros(len(rows.last))


class _Ratio(Baseline):
    """Base class for a baseline that learns the ratio of two running sums for each series."""

    learns = True

    def __init__(self) -> None:
        # The last column stays empty, and stands for any series with a higher number.
        self.sums = np.zeros((2, 1))

    def add(self, series: Ints, above: Floats, below: Floats | Ints | None) -> None:
        """Add samples to the two running sums whose ratio is kept for each series.

        `series` gives each sample's series number. `above` is added to that series' numerator and
        `below` to its denominator. If `below` is None, each sample adds 1 to the denominator.
        """
        if (new_columns := series.max(initial=-1) + 2 - self.sums.shape[1]) > 0:
            self.sums = np.pad(self.sums, ((0, 0), (0, new_columns)))
        self.sums += [np.bincount(series, terms, self.sums.shape[1]) for terms in (above, below)]

    def ratio(self, series: Ints) -> Floats:
        """Return the ratio for each series number, or NaN for a series with no samples."""
        above, below = self.sums.take(series, axis=1, mode="clip")
        return above / np.where(below > 0, below, np.nan)


class Drift(_Ratio):
    """Extrapolate from the last known value, at the series' mean change per period in training."""

    def partial_fit(self, rows: Anchors, target: Floats) -> None:
        # Per period, so that a change across a gap counts for its length.
        self.add(rows.series, target - rows.last, rows.span)

    def predict(self, rows: Anchors) -> Floats:
        slope = self.ratio(rows.series)
        return rows.last + np.where(np.isnan(slope), 0, slope) * rows.span


class Mean(_Ratio):
    """Predict the mean of a series' training targets, or its last value if it has none."""

    needs_history = False
    learns_each_step = False

    def partial_fit(self, rows: Anchors, target: Floats) -> None:
        self.add(rows.series, target, None)

    def predict(self, rows: Anchors) -> Floats:
        mean = self.ratio(rows.series)
        return np.where(np.isnan(mean), rows.last, mean)
