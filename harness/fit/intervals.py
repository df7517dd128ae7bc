"""Conformal prediction intervals, from scaled errors that were known when the forecast was made."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, partition
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.folds import INNER_FOLDS, inner_folds
from outsample.fit.predict import predict_folds
from outsample.fit.prediction import Prediction
from outsample.specs import Model, Validation

RECENT_ERRORS = 1_000
RECENT_PERIODS = 10
"""The fewest recent periods whose errors calibrate an interval under a temporal scheme.

The last `RECENT_ERRORS` errors are used if they reach further back.
"""
ENOUGH_FOR_ONE_FOLD = 2_500
"""With at least this many samples, one inner fold gives enough errors to calibrate intervals."""


def errors_needed(level: float) -> int:
    """Return how many past errors a conformal interval needs to have coverage `level`.

    For example, a level of 0.9 needs 9.
    """
    return math.ceil(round(level / (1 - level), 9))


def calibrate(
    task: Task,
    model: Model,
    validation: Validation,
    folds: Sequence[Fold],
    seed: int,
    has_first_fold: bool,
    series: range | None = None,
) -> Iterator[Prediction]:
    """For each outer fold, yield predictions on its inner folds, to calibrate intervals with.

    Under a temporal scheme only the cell's first fold needs them, since later origins can use the
    earlier test errors. The other folds get an empty prediction. `has_first_fold` says whether
    `folds` starts with that first fold.
    """
    if validation.kind == "temporal":
        first = folds[:1] if has_first_fold else []
        inners = inner_folds(task, validation, first, seed, INNER_FOLDS)
    else:
        count = 1 if len(task.samples) >= ENOUGH_FOR_ONE_FOLD else INNER_FOLDS
        inners = inner_folds(task, validation, folds, seed, count)
    for inner in inners + [[]] * (len(folds) - len(inners)):
        try:
            predictions = (
                predict_folds(task, model, validation, inner, seed, series) if inner else []
            )
        except NotApplicable:  # Too few samples to split once more for stopping early.
            predictions = []
        yield Prediction.concatenate(predictions)


def with_interval(
    task: Task, prediction: Prediction, calibration: Prediction, level: float, in_time: bool
) -> Prediction:
    """Return the prediction with conformal interval bounds, as the columns `low` and `high`.

    The bounds are NaN for a forecast step that has too few calibration errors.

    `calibration` holds out-of-sample predictions. With `in_time`, each origin uses only the most
    recent of their errors whose targets had been released by then.
    """
    samples, table, known = task.samples, task.table, calibration.sample
    actual = samples.actual[known]
    if in_time and table.release is not None:  # As first released: a revision may come later.
        actual = table.vintages().at(
            samples.series[known], samples.time[known], samples.released[known]
        )
    errors = np.abs(actual - calibration.points) / _error_unit(task, known)
    errors_of_step = dict(partition(samples.step[known]))
    widths = np.full(len(prediction.sample), np.nan)
    for step, rows in partition(samples.step[prediction.sample]):
        usable = errors_of_step.get(step, known[:0])
        if in_time:
            released, origins = (
                samples.released[known[usable]],
                samples.origin[prediction.sample[rows]],
            )
            widths[rows] = _recent_quantiles(errors[usable], released, origins, level)
        else:
            widths[rows] = _quantile(errors[usable], level)
    widths *= _error_unit(task, prediction.sample)
    bounds = {"low": prediction.points - widths, "high": prediction.points + widths}
    return Prediction(prediction.sample, {**prediction.columns, **bounds})


def _recent_quantiles(errors: Floats, released: Ints, origins: Ints, level: float) -> Floats:
    """Return, for each origin, the error size that a share `level` of recent errors stay within.

    This conformal quantile sets the width of a prediction interval. `released` has the period in
    which each error became known, and an origin uses only errors known by then. The result is NaN
    where there are too few.
    """
    order = np.argsort(released, kind="stable")
    errors, released = errors[order], released[order]
    quantiles, most = np.full(len(origins), np.nan), max(RECENT_ERRORS, errors_needed(level))
    for origin, rows in partition(origins):
        if end := int(np.searchsorted(released, origin, side="right")):
            oldest = min(released[max(end - most, 0)], released[end - 1] - RECENT_PERIODS + 1)
            quantiles[rows] = _quantile(errors[np.searchsorted(released, oldest) : end], level)
    return quantiles


def _error_unit(task: Task, positions: Ints) -> Floats:
    """Return the scale that each sample's error is divided by before errors are pooled.

    It is the series' scale. For a time series, that is multiplied by the square root of the number
    of periods since the last known value, which is how the error of a random walk grows.
    """
    samples = task.samples
    if task.table.cross_section:
        return samples.scale[positions]
    return samples.scale[positions] * np.sqrt((samples.time - samples.last_period)[positions])


def _quantile(errors: Floats, level: float) -> float:
    """Give the ⌈(n + 1) × level⌉-th smallest of n errors, or NaN if there are too few."""
    rank = math.ceil(round((len(errors) + 1) * level, 9))
    return float(np.partition(errors, rank - 1)[rank - 1]) if rank <= len(errors) else math.nan
