"""Each entrant's loss on each test sample, which every comparison starts from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints
from outsample.data_contracts.task import Task
from outsample.scoring.results import Result
from outsample.scoring.statistics import block_length
from outsample.specs import Validation

# If all of a model's errors are this small beside the target, they are rounding noise.
EXACT = 1e-13


@dataclass(frozen=True, eq=False)
class Losses:
    """One scheme's scaled losses: entrant × test sample, averaged over seeds and shuffles.

    An entrant is here only if all its seeds ran, since the survivors alone would flatter it.
    """

    validation: Validation
    entrants: list[tuple[str, str]]
    squared: Floats
    absolute: Floats
    tested: Bools
    """The task's test samples that this scheme tested for every entrant."""


@dataclass(frozen=True, eq=False)
class Units:
    """What is taken to be independent, or nearly: periods, or else groups, or else rows."""

    member: Ints
    """Each sample's unit, in order of time."""
    overlap: int
    block: int

    def sums(self, losses: Floats) -> Floats:
        """From entrant × sample to entrant × unit."""
        count = self.member.max() + 1
        return np.array([np.bincount(self.member, row) for row in losses], float).reshape(-1, count)

    def means(self, losses: Floats) -> Floats:
        return self.sums(losses) / np.bincount(self.member)


def scheme_losses(task: Task, results: Sequence[Result]) -> Losses:
    """`results` are those of one scheme on one task."""
    seeds: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        seeds[result.cell.entrant].append(result)
    whole = {name: runs for name, runs in seeds.items() if all(run.status == "ok" for run in runs)}
    size = len(task.test)
    counts, squared, absolute = np.zeros((3, len(whole), size))
    for row, runs in enumerate(whole.values()):
        for made in filter(None, (run.predictions for run in runs)):
            at = np.searchsorted(task.test, made.sample)
            error = scaled_errors(task, made.sample, made.predicted)
            counts[row] += np.bincount(at, minlength=size)
            absolute[row] += np.bincount(at, error, size)
            squared[row] += np.bincount(at, error**2, size)
    tested, counts = np.atleast_1d(counts.all(axis=0)), np.maximum(counts, 1)
    return Losses(
        results[0].cell.validation, list(whole), squared / counts, absolute / counts, tested
    )


def scaled_errors(task: Task, sample: Ints, predicted: Floats) -> Floats:
    actual, scale = task.samples.actual[sample], task.samples.scale[sample]
    error = np.abs(actual - predicted)
    return error / scale * ((error / scale).max() > EXACT * np.abs(actual / scale).max())


def units_for(task: Task, validation: Validation, tested: Bools) -> Units:
    sample, table = task.test[tested], task.table
    if table.calendar is not None and validation.kind != "grouped":
        periods, member = np.unique(task.samples.time[sample], return_inverse=True)
        return Units(member, task.overlap, block_length(len(periods), task.overlap))
    if len(table.series_names) > 1:
        return Units(np.unique(task.samples.series[sample], return_inverse=True)[1], 1, 1)
    return Units(np.arange(len(sample)), 1, 1)
