"""Conformal prediction intervals, from scaled errors that were known when the forecast was made."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, partition
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.folds import INNER_FOLDS, inner_folds
from outsample.fit.predict import predict_folds
from outsample.specs import Model, Validation

RECENT_ERRORS = 1_000
RECENT_PERIODS = 10
ENOUGH_FOR_ONE_FOLD = 2_500


@dataclass(frozen=True, eq=False)
class Errors:
    """Out-of-sample predictions to calibrate on."""

    sample: Ints
    predicted: Floats


def errors_needed(level: float) -> int:
    return math.ceil(round(level / (1 - level), 9))


def calibrate(
    task: Task, model: Model, validation: Validation, folds: Sequence[Fold], seed: int, first: bool
) -> Iterator[Errors]:
    """For each outer fold, the model's predictions on inner folds.

    In time, only the cell's `first` fold needs any: later origins also know earlier test errors.
    """
    if validation.kind == "temporal":
        inners = inner_folds(task, validation, folds[:1] if first else [], seed, INNER_FOLDS)
    else:
        count = 1 if len(task.samples) >= ENOUGH_FOR_ONE_FOLD else INNER_FOLDS
        inners = inner_folds(task, validation, folds, seed, count)
    for inner in inners + [[]] * (len(folds) - len(inners)):
        try:
            predicted = predict_folds(task, model, validation, inner, seed) if inner else []
        except NotApplicable:  # Too few samples to split once more for stopping early.
            inner, predicted = [], []
        sample = np.concatenate([folds[0].test[:0], *(fold.test for fold in inner)])
        yield Errors(sample, np.concatenate([[], *predicted]))


def half_widths(task: Task, errors: Errors, asked: Ints, level: float, in_time: bool) -> Floats:
    """The interval's half-width for each asked sample, or NaN with too few errors of its step.

    `in_time` keeps each origin to the most recent errors whose targets were out by then.
    """
    samples, table = task.samples, task.table
    known, actual = errors.sample, samples.actual[errors.sample]
    if in_time and table.release is not None:  # As first released: a revision may come later.
        actual = table.record().at(
            samples.series[known], samples.time[known], samples.released[known]
        )
    sizes = np.abs(actual - errors.predicted) / _unit(task, known)
    by_step = dict(partition(samples.step[known]))
    widths = np.full(len(asked), np.nan)
    for step, wanted in partition(samples.step[asked]):
        own = by_step.get(step, known[:0])
        if not in_time:
            widths[wanted] = _quantile(sizes[own], level)
            continue
        own = own[np.argsort(samples.released[known[own]], kind="stable")]
        released, ordered = samples.released[known[own]], sizes[own]
        for origin, at in partition(samples.origin[asked[wanted]]):
            if end := int(np.searchsorted(released, origin, side="right")):
                most = max(RECENT_ERRORS, errors_needed(level))
                oldest = min(released[max(end - most, 0)], released[end - 1] - RECENT_PERIODS + 1)
                widths[wanted[at]] = _quantile(
                    ordered[np.searchsorted(released, oldest) : end], level
                )
    return widths * _unit(task, asked)


def _unit(task: Task, positions: Ints) -> Floats:
    """The series' scale. After a gap the last value is older, and errors grow as a walk's do."""
    samples = task.samples
    if task.table.cross_section:
        return samples.scale[positions]
    return samples.scale[positions] * np.sqrt((samples.time - samples.last_period)[positions])


def _quantile(sizes: Floats, level: float) -> float:
    """The ⌈(n + 1) × level⌉-th smallest of n errors."""
    rank = math.ceil(round((len(sizes) + 1) * level, 9))
    return float(np.partition(sizes, rank - 1)[rank - 1]) if rank <= len(sizes) else math.nan
