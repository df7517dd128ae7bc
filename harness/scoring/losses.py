"""Compute losses per sample, and gather them into the units that significance tests work on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints
from outsample.fit.actuals import weighted_rows
from outsample.metrics import Metric, Rows
from outsample.scoring.statistics import testable

EXACT = 1e-13
"""The relative error below which predictions count as exact, apart from rounding noise."""
MANY_SERIES = 20
Unit = Literal["origin", "series", "group", "row"]


@dataclass(frozen=True, eq=False)
class Units:
    """Groups test samples into units: the observations of a significance test.

    A unit is all the samples of one origin, series or group, or a single row.
    """

    kind: Unit
    member: Ints
    """For each sample, the index from 0 of its unit. Origins are in order."""
    overlap: int = 0
    """The number of origins in a row whose errors overlap, from 1. It is 0 for other units."""

    @classmethod
    def of(cls, kind: Unit, keys: Ints, overlap: int = 0) -> "Units":
        return cls(kind, np.unique(keys, return_inverse=True)[1], overlap)

    @classmethod
    def choose(
        cls, origin: Ints | None, series: Ints, panel: bool, overlap: int, spacing: int
    ) -> "Units":
        """Choose how to group test samples into units, the observations of a significance test.

        `origin` and `series` give each sample's origin, and its series or group. `origin` is None
        without times, or under a grouped scheme. The unit is then the group, or the row if there is
        just one group. Otherwise it is the origin, except on a `panel` that has too few origins for
        a test, or many series and more of them than independent origins. There it is the series.

        Errors overlap over `overlap` periods, and origins are `spacing` periods apart.
        """
        by_series = cls.of("series" if panel else "group", series)
        if origin is None:
            return by_series if by_series.count > 1 else cls("row", np.arange(len(series)))
        by_origin = cls.of("origin", origin, math.ceil(overlap / spacing))
        if panel and testable(by_series.count, 0):
            independent = by_origin.count / by_origin.overlap
            has_many = by_series.count >= MANY_SERIES and by_series.count > independent
            if has_many or not testable(by_origin.count, by_origin.overlap):
                return by_series
        return by_origin

    @property
    def count(self) -> int:
        return int(self.member.max(initial=-1)) + 1

    def losses(self, losses: Floats) -> Floats:
        """Sum model × sample losses within each unit, such as an origin, giving model × unit.

        The sums are rescaled so that each model's mean loss is unchanged. A unit therefore counts
        for as much as its samples do in the score.
        """
        return self._sums(losses) * (self.count / len(self.member))

    def means(self, losses: Floats) -> Floats:
        """Average model × sample losses within each unit, such as an origin, to model × unit."""
        return self._sums(losses) / np.bincount(self.member)

    def _sums(self, losses: Floats) -> Floats:
        sums = [np.bincount(self.member, row) for row in losses]
        return np.array(sums, float).reshape(-1, self.count)


def ranked_rows(rows: Rows) -> Rows:
    """Return predictions as they count in a ranking: weighted, and without rounding noise."""
    weighted = weighted_rows(rows)
    return without_noise(weighted) if len(weighted["actual"]) else weighted


def without_noise(rows: Rows) -> Rows:
    """Replace the predictions with the actual values if all the errors are mere rounding noise.

    Otherwise return `rows` unchanged. This keeps perfect models from being ranked by that noise.
    """
    largest_error = np.abs((rows["actual"] - rows["predicted"]) / rows["scale"]).max()
    if largest_error > EXACT * np.abs(rows["actual"] / rows["scale"]).max():
        return rows
    return {**rows, "predicted": rows["actual"]}


def sample_losses(seeds: Sequence[Rows], metric: Metric, samples: Ints) -> Floats | None:
    """Average one model's loss on each of the sorted `samples`, over its seeds and shuffles.

    `seeds` has the model's predictions under each seed, as `ranked_rows` returns them. Each loss is
    multiplied by its series' weight. A sample that was never tested gets NaN. The result is None if
    the metric has no losses.
    """
    totals, counts = np.zeros((2, len(samples)))
    for rows in seeds:
        if (losses := metric.losses(rows)) is None:
            return None
        position = np.searchsorted(samples, rows["sample"])
        totals += np.bincount(position, losses * rows["series_weight"], len(samples))
        counts += np.bincount(position, minlength=len(samples))
    return totals / np.where(counts > 0, counts, np.nan)
