"""Compute losses per sample, and aggregate them by period or group for significance tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints
from outsample.metrics import Metric, Rows
from outsample.scoring.statistics import block_length

EXACT = 1e-13
"""The relative error below which predictions count as exact, apart from rounding noise."""


@dataclass(frozen=True, eq=False)
class Units:
    """Groups samples into the units that significance tests treat as nearly independent.

    A unit is a period. Without times, or under a grouped scheme, it is a group or else a row.
    """

    member: Ints
    """For each sample, the index from 0 of its period, group or row. Periods are in order."""
    overlap: int = 1
    """The number of consecutive periods whose forecast errors overlap, or 1 if none do."""
    block: int = 1
    """The block length of the bootstrap: how many consecutive periods it draws together."""

    @classmethod
    def of_periods(cls, period: Ints, overlap: int) -> "Units":
        periods, member = np.unique(period, return_inverse=True)
        return cls(member, overlap, block_length(len(periods), overlap))

    @classmethod
    def of_groups(cls, group: Ints) -> "Units":
        return cls(np.unique(group, return_inverse=True)[1])

    def sums(self, losses: Floats) -> Floats:
        """Sum model × sample losses within each period or group, giving a column for each."""
        count = self.member.max() + 1
        return np.array([np.bincount(self.member, row) for row in losses], float).reshape(-1, count)

    def means(self, losses: Floats) -> Floats:
        """Average model × sample losses within each period or group, giving a column for each."""
        return self.sums(losses) / np.bincount(self.member)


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

    A sample that was never tested gets NaN. The result is None if the metric has no losses.
    """
    totals, counts = np.zeros((2, len(samples)))
    for rows in seeds:
        if (losses := metric.losses(rows)) is None:
            return None
        position = np.searchsorted(samples, rows["sample"])
        totals += np.bincount(position, losses, len(samples))
        counts += np.bincount(position, minlength=len(samples))
    return totals / np.where(counts > 0, counts, np.nan)
