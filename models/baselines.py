"""The trivial forecasts that any model has to beat. Each works series by series."""

import numpy as np

from outsample.data_contracts.arrays import Floats

SERIES, LAST, LAST_SEASON, SPAN = range(4)


class Baseline:
    """A model on rows whose four columns are fixed, and whose target is the level.

    They are the series' number, the last known value, the value one season before the target,
    and the periods from the last known value to the target.
    """

    needs_history = True
    needs_season = False

    def fit(self, inputs: Floats, target: Floats) -> None:
        pass


class Naive(Baseline):
    def predict(self, inputs: Floats) -> Floats:
        return inputs[:, LAST]


class SeasonalNaive(Baseline):
    needs_season = True

    def predict(self, inputs: Floats) -> Floats:
        return inputs[:, LAST_SEASON]


class Drift(Baseline):
    """The last value plus the mean of the training samples' changes."""

    def fit(self, inputs: Floats, target: Floats) -> None:
        # Per period, so that a change across a gap counts for its length.
        self.slopes = _ratio_per_series(inputs, target - inputs[:, LAST], inputs[:, SPAN])

    def predict(self, inputs: Floats) -> Floats:
        return inputs[:, LAST] + np.nan_to_num(_look_up(self.slopes, inputs)) * inputs[:, SPAN]


class Mean(Baseline):
    """The mean of the training targets. A series with none keeps its last value."""

    needs_history = False

    def fit(self, inputs: Floats, target: Floats) -> None:
        self.means = _ratio_per_series(inputs, target, np.ones(len(target)))

    def predict(self, inputs: Floats) -> Floats:
        means = _look_up(self.means, inputs)
        return np.where(np.isnan(means), inputs[:, LAST], means)


def _ratio_per_series(inputs: Floats, above: Floats, below: Floats) -> Floats:
    """The ratio of two sums for each series, and a last NaN that stands for any later series."""
    series = inputs[:, SERIES].astype(np.int64)
    total = np.bincount(series, below)
    return np.append(np.bincount(series, above) / np.where(total > 0, total, np.nan), np.nan)


def _look_up(per_series: Floats, inputs: Floats) -> Floats:
    return per_series.take(inputs[:, SERIES].astype(np.int64), mode="clip")
