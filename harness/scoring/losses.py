"""From predictions to losses per sample, and on to the units that tests treat as independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints
from outsample.metrics import Metric, Rows
from outsample.scoring.statistics import block_length

EXACT = 1e-13
"""If all of a model's errors are this small beside the target, they are rounding noise."""


@dataclass(frozen=True, eq=False)
class Units:
    """What is taken to be independent, or nearly: periods, or else groups, or else rows."""

    member: Ints
    """Each sample's unit, numbered from 0 in order of time."""
    overlap: int = 1
    """How many neighbouring units have errors that overlap."""
    block: int = 1
    """How many neighbouring units a bootstrap draws together."""

    @classmethod
    def of_periods(cls, period: Ints, overlap: int) -> "Units":
        periods, member = np.unique(period, return_inverse=True)
        return cls(member, overlap, block_length(len(periods), overlap))

    @classmethod
    def of_groups(cls, group: Ints) -> "Units":
        return cls(np.unique(group, return_inverse=True)[1])

    def sums(self, losses: Floats) -> Floats:
        """Add up losses within units: from model × sample to model × unit."""
        count = self.member.max() + 1
        return np.array([np.bincount(self.member, row) for row in losses], float).reshape(-1, count)

    def means(self, losses: Floats) -> Floats:
        """Average losses within units: from model × sample to model × unit."""
        return self.sums(losses) / np.bincount(self.member)


def without_noise(rows: Rows) -> Rows:
    """Make predictions exact if they differ from the actual values only by rounding."""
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
