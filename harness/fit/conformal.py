"""Conformal quantiles and intervals, from scaled errors that were known at each origin."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, partition
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.bounds import bounded
from outsample.fit.folds import INNER_FOLDS, inner_folds
from outsample.fit.predict import predict_folds
from outsample.fit.prediction import Prediction
from outsample.metrics import quantile_column, quantiles_in
from outsample.specs import Cell, Model

RECENT_ERRORS = 1_000
RECENT_PERIODS = 10
"""The fewest recent periods whose errors calibrate a quantile under a temporal scheme.

The last `RECENT_ERRORS` errors are used if they reach further back.
"""
ENOUGH_FOR_ONE_FOLD = 2_500
"""With at least this many samples, one inner fold gives enough errors to calibrate on."""
ENOUGH_OF_A_KIND = 50
"""Where every period is an origin, one place in the season needs this many to be used alone."""


def errors_needed(levels: Sequence[float]) -> int:
    """Return how many past errors give quantiles at all these levels: nine for 0.05 and 0.95."""
    tail = min(min(levels), 1 - max(levels))
    return max(math.ceil(round(1 / (2 * tail) - 1, 9)), 1)


def calibrate(
    task: Task,
    cell: Cell,
    model: Model,
    folds: Sequence[Fold],
    has_first_fold: bool,
    series: range | None = None,
) -> Iterator[Prediction]:
    """For each outer fold, yield a model's predictions on its inner folds, to calibrate with.

    Under a temporal scheme only the cell's first fold needs them, since later origins can use the
    earlier test errors. The other folds get an empty prediction. `has_first_fold` says whether
    `folds` starts with that first fold. Nothing is yielded if the cell has nothing to calibrate.
    """
    validation, seed = cell.validation, cell.seed
    if not cell.is_calibrated:
        return
    if validation.kind == "temporal":
        first = folds[:1] if has_first_fold else []
        inners = inner_folds(task, validation, first, seed, INNER_FOLDS)
    else:
        count = 1 if len(task.samples) >= ENOUGH_FOR_ONE_FOLD else INNER_FOLDS
        inners = inner_folds(task, validation, folds, seed, count)
    for inner in inners + [[]] * (len(folds) - len(inners)):
        try:
            predictions = predict_folds(
                task, model, validation, inner, seed, series, cell.own_levels
            )
        except NotApplicable:  # Too few samples to split once more for stopping early.
            predictions = []
        yield Prediction.concatenate(predictions)


def with_uncertainty(
    task: Task,
    cell: Cell,
    folds: Sequence[Fold],
    predictions: Sequence[Prediction],
    calibration: Sequence[Prediction],
) -> Prediction:
    """Join the folds' predictions, with the quantiles and the interval that the cell asks for.

    `predictions` and `calibration` have an item per fold. The latter is what `calibrate` gives.
    """
    whole = Prediction.concatenate(predictions)
    if not (levels := cell.levels):
        return whole
    if not cell.is_calibrated:
        values = np.column_stack(list(quantiles_in(whole.columns).values()))
    else:
        if folds[0].cutoff is not None:  # Later origins also know the earlier test errors.
            known = Prediction.concatenate([calibration[0], whole])
            unbounded = conformal_quantiles(task, whole, known, levels, in_time=True)
        else:
            pairs = zip(predictions, calibration, strict=True)
            unbounded = np.vstack([conformal_quantiles(task, *pair, levels) for pair in pairs])
        values = bounded(task, folds, unbounded)
        whole = replace(whole, clipped=whole.clipped or values is not unbounded)
    columns = {name: values[:, levels.index(level)] for name, level in cell.level_columns.items()}
    return replace(whole, columns={"predicted": whole.points, **columns})


def conformal_quantiles(
    task: Task,
    prediction: Prediction,
    calibration: Prediction,
    levels: Sequence[float],
    in_time: bool = False,
    cutoff: int | None = None,
) -> Floats:
    """Return quantiles at the ascending `levels`, as sample × level. They never cross.

    Each is the point prediction, or the model's own quantile if it has one, plus that quantile of
    its errors in `calibration`, which holds out-of-sample predictions. With `in_time`, each origin
    uses only the most recent errors whose targets had been released by then. Otherwise all count,
    with their targets as they were known at `cutoff`, if there is one.

    Where there are too few errors for a tail, the errors are taken to be symmetric about the point
    prediction, which needs half as many. With fewer still, the quantile is NaN.
    """
    samples, table, known = task.samples, task.table, calibration.sample
    actual = task.target_at(known, cutoff)
    if in_time and table.release is not None:  # As first released: a revision may come later.
        actual = table.vintages().at(
            samples.series[known], samples.time[known], samples.released[known]
        )
    shares = np.array(levels)
    quantiles = np.full((len(prediction.sample), len(levels)), np.nan)
    if not len(known):
        return quantiles
    errors = (actual[:, None] - _outputs(calibration, levels)) / _error_unit(task, known)
    outputs, unit = _outputs(prediction, levels), _error_unit(task, prediction.sample)
    # The column of outputs that each level starts from: its own, or else the points.
    start = np.arange(1, len(levels) + 1) * (outputs.shape[1] > 1)
    for rows, usable in _usable_errors(task, prediction.sample, known, levels, in_time):
        ordered = np.sort(errors[usable], axis=0)
        offsets, columns = _order_statistics(ordered, start, shares), start
        if (lacking := np.isnan(offsets)).any():
            sizes = np.sort(np.abs(ordered[:, :1]), axis=0)
            widths = _order_statistics(sizes, 0 * start, np.abs(2 * shares - 1), either_end=False)
            offsets = np.where(lacking, np.sign(shares - 0.5) * widths, offsets)
            columns = start * ~lacking
        quantiles[rows] = outputs[rows][:, columns] + offsets * unit[rows]
    lacking = np.isnan(quantiles)
    ascending = np.sort(np.where(lacking, np.copysign(np.inf, shares - 0.5), quantiles), axis=1)
    return np.where(lacking, np.nan, ascending)


def _outputs(prediction: Prediction, levels: Sequence[float]) -> Floats:
    """Stack the points, and then the model's own quantiles if it has any, as sample × output."""
    names = ["predicted", *map(quantile_column, levels)]
    return np.column_stack([prediction.columns[n] for n in names if n in prediction.columns])


def _usable_errors(
    task: Task, wanted: Ints, known: Ints, levels: Sequence[float], in_time: bool
) -> Iterator[tuple[Ints, Ints]]:
    """Yield positions in the samples `wanted`, with the positions in `known` that calibrate them.

    Those are of the same step. They are also from origins of the same kind, such as the same hour
    of the day, if there are enough of these.
    """
    samples = task.samples
    fewest = ENOUGH_OF_A_KIND if task.spacing == 1 else errors_needed(levels)
    most = max(RECENT_ERRORS, 2 * errors_needed(levels) + 1)
    by_release = np.argsort(samples.released[known], kind="stable")
    released, known_kinds = samples.released[known], _origin_kinds(task, known)
    of_step = {step: by_release[at] for step, at in partition(samples.step[known][by_release])}
    wanted_kinds = _origin_kinds(task, wanted)
    for step, rows in partition(samples.step[wanted]):
        every = of_step.get(step, known[:0])
        of_kind = {kind: every[at] for kind, at in partition(known_kinds[every])}
        any_kind = _ErrorHistory(every, released)
        for kind, at in partition(wanted_kinds[rows]):
            alike, served = _ErrorHistory(of_kind.get(kind, every[:0]), released), rows[at]
            if not in_time:
                yield served, (alike if alike.periods_by(None) >= fewest else any_kind).positions
                continue
            for origin, now in partition(samples.origin[wanted[served]]):
                history = alike if alike.periods_by(origin) >= fewest else any_kind
                yield served[now], history.recent(origin, most)


class _ErrorHistory:
    """Some errors in the order of their release, to look up those that an origin knew."""

    def __init__(self, positions: Ints, released: Ints) -> None:
        self.positions = positions
        self.periods, starts = np.unique(released[positions], return_index=True)
        self.edges = np.append(starts, len(positions))

    def periods_by(self, origin: int | None) -> int:
        """Count the periods in which errors were released, up to `origin` or in all."""
        if origin is None:
            return len(self.periods)
        return int(self.periods.searchsorted(origin, side="right"))

    def recent(self, origin: int, most: int) -> Ints:
        """Return the last `most` errors by `origin`, or those of `RECENT_PERIODS` if more."""
        count = self.periods_by(origin)
        first = self.edges.searchsorted(self.edges[count] - most, side="right") - 1
        first = max(min(first, count - RECENT_PERIODS), 0)
        return self.positions[self.edges[first] : self.edges[count]]


def _origin_kinds(task: Task, positions: Ints) -> Ints:
    """Number each sample's origin by its place in the season, as far as test origins share one.

    With an origin a day on hourly data, that is its local hour. With one every five hours, all
    origins are of one kind.
    """
    table = task.table
    cycle = table.season if task.spacing == 1 else math.gcd(task.spacing, table.season)
    if table.calendar is None or cycle == 1:
        return np.zeros(len(positions), dtype=np.int64)
    origins = table.on_calendar(task.samples.series[positions], task.samples.origin[positions])
    return table.calendar.local_periods(origins) % cycle


def _error_unit(task: Task, positions: Ints) -> Floats:
    """Return a column with the scale that each sample's error is divided by before pooling.

    It is the series' scale. For a time series, that is multiplied by the square root of the number
    of periods since the last known value, which is how the error of a random walk grows.
    """
    samples = task.samples
    span = 1 if task.table.cross_section else (samples.time - samples.last_period)[positions]
    return (samples.scale[positions] * np.sqrt(span))[:, None]


def _order_statistics(
    ordered: Floats, columns: Ints, shares: Floats, either_end: bool = True
) -> Floats:
    """For each share, give the (n + 1) × share-th smallest of the n values in its sorted column.

    A new value falls below that with just that probability. Between two ranks it is interpolated.
    It is NaN past the largest value and, with `either_end`, before the smallest.
    """
    count = len(ordered)
    if not count:
        return np.full(len(shares), np.nan)
    rank = ((count + 1) * shares).round(9)
    inside = np.clip(rank, 1, count) - 1
    below = inside.astype(np.int64)
    low, high = ordered[below, columns], ordered[np.minimum(below + 1, count - 1), columns]
    is_outside = (rank > count) | (either_end & (rank < 1))
    return np.where(is_outside, np.nan, low + (inside - below) * (high - low))
