"""Keep predictions to values that the target can take."""

from collections.abc import Sequence

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, as_index
from outsample.data_contracts.dataset import Column
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.notes import Note
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Task
from outsample.data_contracts.vintages import END_OF_TIME


def bounded(task: Task, folds: Sequence[Fold], values: Floats) -> Floats:
    """Clip values to the target's declared `min` and `max`, and at zero if it was never negative.

    `values` has a row for each test sample of the folds, in order, and a column per output. The
    same array is returned if no value changes.
    """
    table, dataset = task.table, task.table.dataset
    rules = [dataset.columns.get(name, Column()) for name in dataset.target]
    lows = np.array([-np.inf if rule.min is None else rule.min for rule in rules])
    highs = np.array([np.inf if rule.max is None else rule.max for rule in rules])
    floor = 0 if dataset.floor == "auto" else -np.inf
    if not ((values < max(lows.max(), floor)) | (values > highs.min())).any():
        return values
    sample = np.concatenate([fold.test for fold in folds])
    target = _target_of(table, task.samples.series[sample])
    low = np.maximum(lows[target], np.where(_never_negative(task, folds, sample), floor, -np.inf))
    clipped = np.clip(values, low[:, None], highs[target][:, None])
    return values if np.array_equal(clipped, values, equal_nan=True) else clipped


def clipping_note(task: Task) -> Note:
    """Say that some predictions were clipped, and why."""
    dataset = task.table.dataset
    rules = [dataset.columns.get(name, Column()) for name in dataset.target]
    limits = []
    if any(rule.min is not None or rule.max is not None for rule in rules):
        limits.append("at the target's declared min or max")
    if dataset.floor == "auto" and any(rule.min is None or rule.min < 0 for rule in rules):
        limits.append(
            "at zero, since the target was never negative (dataset.floor=none lifts that)"
        )
    return Note("clipped", f"some values were stopped {', or '.join(limits)}")


def _never_negative(task: Task, folds: Sequence[Fold], sample: Ints) -> Bools:
    """Tell for each of the folds' test samples, `sample`, whether no negative target was known.

    A forecast knows the values released by its origin, and an estimate those of its training rows.
    """
    table, samples = task.table, task.samples
    if table.cross_section:
        never = [samples.actual[as_index(fold.train)].min() >= 0 for fold in folds]
        return np.repeat(never, [len(fold.test) for fold in folds])
    record = table.vintages()
    negative, first = record.values < 0, np.full(len(table.dataset.target), END_OF_TIME)
    np.minimum.at(first, _target_of(table, record.series[negative]), record.released[negative])
    return samples.origin[sample] < first[_target_of(table, samples.series[sample])]


def _target_of(table: Table, series: Ints) -> Ints:
    """Give each series' position among the target columns, which have equally many series."""
    return series * len(table.dataset.target) // len(table.series_names)
