"""A cell's result: its jobs' outcomes joined, and scored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from outsample import metrics
from outsample.data_contracts.arrays import Floats, Ints, run_starts, uniques
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import counted
from outsample.execution.job import Outcome, Status
from outsample.fit.folds import Folds
from outsample.fit.intervals import Errors, errors_needed, half_widths
from outsample.fit.search import Searched
from outsample.scoring.shelf import Shelf
from outsample.specs import CELL_COLUMNS, Cell


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry per test sample and shuffle."""

    sample: Ints
    fold: Ints
    shuffle: Ints
    weight: Floats
    """1 / the shuffles that tested the sample, so that each sample counts once."""
    mase_scale: Floats
    predicted: Floats
    half_width: Floats | None = None

    def take(self, rows: slice) -> "Predictions":
        return replace(self, **{k: own[rows] for k, own in vars(self).items() if own is not None})


@dataclass(frozen=True, eq=False)
class Result:
    cell: Cell
    status: Status
    reason: str
    seconds: float
    folds: pd.DataFrame | None = None
    """The table that the fold contract checked."""
    size: int = 1
    """How many predictions it has, if any."""
    shelved: Callable[[], Predictions] | None = None
    searches: Sequence[Searched] = ()
    reused: int = 0
    """How many of its folds were read from the cache."""

    @property
    def predictions(self) -> Predictions | None:
        return self.shelved() if self.shelved else None

    def pieces(self, size: int) -> Iterator["Result"]:
        """Copies that each hold a stretch of the predictions."""
        made = self.predictions
        assert made is not None
        for start in range(0, self.size, size):
            yield replace(self, shelved=partial(made.take, slice(start, start + size)))


def join_outcomes(
    cell: Cell, task: Task, folds: Folds, outcomes: Sequence[Outcome], shelf: Shelf
) -> Result:
    """`outcomes` are in the order of the folds. One that is not ok decides the whole cell."""
    seconds = sum(outcome.seconds for outcome in outcomes)
    for outcome in outcomes:
        if outcome.status != "ok":
            return Result(cell, outcome.status, outcome.reason, seconds)
    predicted = np.concatenate([values for outcome in outcomes for values in outcome.predicted])
    made = replace(_tested(task, folds), predicted=predicted)
    if cell.interval:
        inner = [errors for outcome in outcomes for errors in outcome.calibration]
        made = replace(made, half_width=_half_widths(task, folds, made, inner, cell.interval))
    return Result(
        cell,
        "ok",
        _untrained(cell, task, folds),
        seconds,
        folds.table,
        len(predicted),
        shelf.put(made, len(vars(made)) * predicted.nbytes),
        [record for outcome in outcomes for record in outcome.searches],
        sum(len(outcome.predicted) for outcome in outcomes if outcome.reused),
    )


def cell_scores(task: Task, result: Result) -> dict[str, Any]:
    """The cell's row of `scores.csv`, except for skill, which needs the baselines' rows."""
    cell, made = result.cell, result.predictions
    row = {**cell.labels, "status": result.status, "reason": result.reason}
    marks = " ".join(cell.model.marks(task.table))
    row.update(leaky=cell.validation.leaky, marks=marks, seconds=result.seconds)
    if made is None or result.folds is None:
        return row
    scores = _scores(task, made, slice(None), np.zeros(1, dtype=np.int64), cell.interval)
    row.update({name: values.item() for name, values in scores.items()}, fits=len(result.folds))
    row["n_train"] = result.folds["n_train"].to_numpy().mean() / len(task.question.steps)
    row["reason"] = "; ".join(filter(None, [result.reason, *_reasons(row, made, cell.interval)]))
    return row


def series_scores(task: Task, results: Sequence[Result]) -> pd.DataFrame:
    """A row per cell and series of a panel."""
    frames = [pd.DataFrame(columns=[*CELL_COLUMNS, "leaky", "group", "n"])]
    for result in results if task.table.panel else ():
        if made := result.predictions:
            series, cell = task.samples.series[made.sample], result.cell
            order = np.argsort(series, kind="stable")
            starts = run_starts(series[order])
            names = task.table.series_names[series[order[starts]]]
            scores = _scores(task, made, order, starts, cell.interval)
            labels = {**cell.labels, "leaky": cell.validation.leaky, "group": names}
            frames.append(pd.DataFrame(labels | scores))
    return pd.concat(frames[1:] or frames, ignore_index=True)


def _scores(
    task: Task, made: Predictions, order: Ints | slice, starts: Ints, level: float | None
) -> dict[str, Any]:
    """For each run of predictions, which begin at `starts` once they are put in `order`."""
    sample, predicted, weight = made.sample[order], made.predicted[order], made.weight[order]
    actual, groups = task.samples.actual[sample], metrics.Groups(starts, weight)
    error = np.abs(actual - predicted)
    scaled = error / task.samples.scale[sample]
    scores = {
        "n": groups.sum(weight).round().astype(int),
        **metrics.score_groups(actual, predicted, groups),
        "mase": groups.mean_of_known(error / made.mase_scale[order]),
        "scaled_rmse": np.sqrt(groups.mean(scaled**2)),
        "scaled_mae": groups.mean(scaled),
    }
    if level and made.half_width is not None:
        low, high = predicted - made.half_width[order], predicted + made.half_width[order]
        scores |= metrics.interval_scores(actual, low, high, groups, level)
    return scores


def _reasons(row: dict[str, Any], made: Predictions, level: float | None) -> Iterator[str]:
    """Why any score is empty, or leaves samples out."""

    def lacking(values: Floats | None) -> int:
        return 0 if values is None else len(uniques(made.sample[np.isnan(values)]))

    yield from metrics.why_empty(row)
    if count := lacking(made.mase_scale):
        yield f"mase leaves out {counted(count, 'sample')} whose training data has no change"
    if level and (count := lacking(made.half_width)):
        needs = f"a {level:.0%} interval needs {errors_needed(level)} earlier errors"
        yield f"no interval for {counted(count, 'sample')}: {needs}"


def _tested(task: Task, folds: Folds) -> Predictions:
    """All that is the same for every model on these folds."""
    if "tested" not in folds.built:
        sizes = [len(fold.test) for fold in folds.folds]
        sample = np.concatenate([fold.test for fold in folds.folds])
        folds.built["tested"] = Predictions(
            sample,
            np.repeat(np.arange(len(sizes)), sizes),
            np.repeat([fold.shuffle for fold in folds.folds], sizes),
            1 / np.bincount(sample)[sample],
            _mase_scale(task, folds, sample, sizes),
            predicted=np.empty(0),
        )
    return folds.built["tested"]


def _half_widths(
    task: Task, folds: Folds, made: Predictions, inner: Sequence[Errors], level: float
) -> Floats:
    if folds.folds[0].cutoff is not None:
        sample = np.append(inner[0].sample, made.sample)
        errors = Errors(sample, np.append(inner[0].predicted, made.predicted))
        return half_widths(task, errors, made.sample, level, in_time=True)
    own = zip(inner, folds.folds, strict=True)
    return np.concatenate([half_widths(task, e, f.test, level, in_time=False) for e, f in own])


def _mase_scale(task: Task, folds: Folds, sample: Ints, sizes: list[int]) -> Floats:
    """The mean absolute change over one season, up to the cutoff or else the sample's origin.

    For a cross-section, the training targets' mean absolute deviation.
    """
    samples, table = task.samples, task.table
    if table.cross_section:
        trained = (samples.actual[fold.train] for fold in folds.folds)
        spreads = np.array([np.abs(y - y.mean()).mean() if np.ptp(y) else np.nan for y in trained])
        return np.repeat(spreads, sizes)
    known = samples.origin[sample]
    if folds.folds[0].cutoff is not None:
        known = np.repeat(folds.table["cutoff"].to_numpy(), sizes)
    return table.record().mean_change(samples.series[sample], known, table.season, least=1)


def _untrained(cell: Cell, task: Task, folds: Folds) -> str:
    """A note on the forecasts that a model per series had no samples to learn for."""
    if cell.model.pooled or cell.model.input not in ("rows", "windows"):
        return ""
    key = task.samples.series * (task.question.horizon + 1) + task.samples.step
    count = sum(int((~np.isin(key[fold.test], key[fold.train])).sum()) for fold in folds.folds)
    note = "kept the last value, since their series had no training samples"
    return f"{counted(count, 'forecast')} {note}" if count else ""
