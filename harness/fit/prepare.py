"""Impute, encode and scale features, with everything fitted on one fold's samples.

These give scikit-learn's results, without its fixed cost of milliseconds for each fit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, chunks
from outsample.data_contracts.features import Feature
from outsample.specs import Preparation

# A spread this small beside the values is rounding noise.
CONSTANT = 1e-11


@dataclass(frozen=True, eq=False)
class Scaler:
    """Subtracts `shift` from each column, and divides it by `spread`."""

    shift: Floats
    spread: Floats

    def apply(self, values: Floats) -> Floats:
        if self is UNSCALED:
            return values
        scaled = values - self.shift
        scaled /= self.spread
        return scaled

    def undo(self, values: Floats) -> Floats:
        return values * self.spread + self.shift


UNSCALED = Scaler(np.array(0.0), np.array(1.0))


def fit_scaler(values: Floats, method: str) -> Scaler:
    """Fit a scaler to each column, by the `method` "zscore", "minmax" or "none".

    A constant column is only shifted, and NaN is ignored.
    """
    if method == "none":
        return UNSCALED
    gaps = np.isnan(values).any()
    if method == "zscore":
        shift = (np.nanmean if gaps else np.mean)(values, axis=0)
        spread = (np.nanstd if gaps else np.std)(values, axis=0)
    else:
        shift = np.nanmin(values, axis=0)
        spread = np.nanmax(values, axis=0) - shift
    return Scaler(shift, usable_spread(spread, shift))


def usable_spread(spread: Floats, shift: Floats) -> Floats:
    """Return `spread` with near-zero values replaced by 1, so that it is safe to divide by.

    A column's spread, its standard deviation or range, counts as zero if it is only rounding noise
    relative to the column's `shift`, its mean or minimum.
    """
    return np.where(spread > CONSTANT * np.abs(shift), spread, 1.0)


def _any_missing(values: Floats) -> Bools:
    """Tell for each column whether it has a missing value."""
    missing = np.isnan(values)
    return np.atleast_1d(missing.any(axis=0) if missing.any() else np.zeros(values.shape[1], bool))


class Preparer:
    """Imputes, encodes and scales features, having been fitted on one fold's `values`.

    Its output has the numeric columns first, and then the one-hot columns.

    A column with no value in the fold is left out. A category that the fold never saw is all
    zeros when one-hot, and missing when ordinal.
    """

    def __init__(self, values: Floats, columns: Sequence[Feature], how: Preparation) -> None:
        values = values.reshape(-1 if len(columns) else 0, len(columns))
        self.how = how
        present = np.atleast_1d(~np.isnan(values[:1]).all(axis=0))
        present[~present] = ~np.isnan(values[:, ~present]).all(axis=0)
        self.levels = {
            position: self._seen(values[:, position])
            for position, column in enumerate(columns)
            if column.levels is not None and present[position]
        }
        self.one_hot = list(self.levels) if how.encode == "onehot" else []
        present[self.one_hot] = False
        self.numeric = np.flatnonzero(present)
        self.features: Ints = np.concatenate(
            [self.numeric, *(np.full(len(self.levels[i]), i) for i in self.one_hot)]
        )
        """The feature that each input comes from."""
        numbers = self._numbers(values)
        self.gappy = _any_missing(numbers)
        """For each numeric column, whether it had a missing value in the data fitted on."""
        self.absent = [i for i in np.flatnonzero(~present) if i not in self.one_hot]
        self.neighbors: Any = None
        self.fill: Floats | float = np.nan
        if how.impute == "knn" and numbers.size:
            from sklearn.impute import KNNImputer

            # Distances are taken between z-scores, or the largest unit would decide them.
            self.units = fit_scaler(numbers, "zscore")
            self.neighbors = KNNImputer(n_neighbors=how.neighbors, weights="distance")
            self.neighbors.fit(self.units.apply(numbers))
        elif how.impute != "none" and numbers.size:
            average = np.nanmean if self.gappy.any() else np.mean
            self.fill = (np.nanmedian if how.impute == "median" else average)(numbers, axis=0)
        scales = numbers.size and how.scale != "none"
        self.scaler = fit_scaler(self._imputed(numbers), how.scale) if scales else UNSCALED

    def apply(self, values: Floats) -> Floats:
        """Impute, encode and scale `values`, whose last axis runs over the features.

        The result's last axis runs over the model's input columns. Other axes are unchanged.
        """
        rows = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
        inputs = np.empty((len(rows), len(self.features)))
        n_numeric = len(self.numeric)
        for span in chunks(len(rows)):
            inputs[span, :n_numeric] = self.scaler.apply(self._imputed(self._numbers(rows[span])))
            start = n_numeric
            for feature in self.one_hot:
                end = start + len(self.levels[feature])
                inputs[span, start:end] = rows[span, feature, None] == self.levels[feature]
                start = end
        return inputs.reshape(*values.shape[:-1], len(self.features))

    def ordinary(self, rows: Floats) -> Bools:
        """Return a mask of the rows that have no new category or new pattern of missing values.

        "New" is relative to the data that this was fitted on. A row is false if it has a category
        that was not kept, a value in a column that was entirely missing, or a missing value in a
        numeric column that was complete. Incremental fitting must start afresh at such a row.
        """
        missing = np.isnan(rows)
        ordinary = np.ones(len(rows), dtype=bool)
        for feature in self.numeric[~self.gappy & _any_missing(rows)[self.numeric]]:
            ordinary &= ~missing[:, feature]
        for feature in self.absent:
            ordinary &= missing[:, feature]
        for feature, seen in self.levels.items():
            ordinary &= missing[:, feature] | np.isin(rows[:, feature], seen)
        return ordinary

    def _seen(self, codes: Floats) -> Ints:
        """List the distinct category codes in `codes`, the values of one categorical feature.

        For one-hot encoding, only the `max_levels` most frequent are kept.
        """
        counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
        seen = np.flatnonzero(counts)
        if self.how.encode == "ordinal" or len(seen) <= self.how.max_levels:
            return seen
        return np.sort(np.argsort(-counts, kind="stable")[: self.how.max_levels])

    def _numbers(self, rows: Floats) -> Floats:
        """Return the columns of `rows` that the model gets as numbers, rather than one-hot encoded.

        Under ordinal encoding, a category becomes its index among the categories seen in fitting,
        or NaN if it was not seen.
        """
        leading = not len(self.numeric) or self.numeric[-1] == len(self.numeric) - 1
        # Rows that lie by column are copied, or their sums would round differently.
        if leading and rows.flags.c_contiguous and (self.one_hot or not self.levels):
            return rows[:, : len(self.numeric)]
        numbers = rows.take(self.numeric, axis=1)
        for feature in () if self.one_hot else self.levels:
            seen = self.levels[feature]
            rank = np.minimum(np.searchsorted(seen, rows[:, feature]), len(seen) - 1)
            column = np.searchsorted(self.numeric, feature)
            numbers[:, column] = np.where(seen[rank] == rows[:, feature], rank, np.nan)
        return numbers

    def _imputed(self, numbers: Floats) -> Floats:
        missing = np.isnan(numbers)
        if self.how.impute == "none" or not missing.any():
            return numbers
        if self.neighbors is None:
            return np.where(missing, self.fill, numbers)
        filled = self.units.undo(self.neighbors.transform(self.units.apply(numbers)))
        return np.where(missing, filled, numbers)
