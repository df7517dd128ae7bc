"""A cell's result: its jobs' outcomes joined, and scored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outsample import metrics
from outsample.data_contracts.arrays import Floats, Ints, partition
from outsample.data_contracts.errors import counted
from outsample.data_contracts.task import Task
from outsample.intervals import Errors, errors_needed, half_widths
from outsample.job import Outcome, Status
from outsample.search import Searched
from outsample.specs import Cell
from outsample.splitting import Folds


@dataclass(frozen=True, eq=False)
class Predictions:
    """One entry per test sample and shuffle."""

    sample: Ints
    fold: Ints
    shuffle: Ints
    predicted: Floats
    mase_scale: Floats
    half_width: Floats | None

    @cached_property
    def weights(self) -> Floats:
        """Each sample counts once, however many shuffles tested it."""
        weights = 1 / np.bincount(self.sample)[self.sample]
        return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class Result:
    cell: Cell
    status: Status
    reason: str
    seconds: float
    folds: pd.DataFrame | None = None
    """The table that the fold contract checked."""
    predictions: Predictions | None = None
    searches: Sequence[Searched] = ()


def join_outcomes(cell: Cell, task: Task, folds: Folds, outcomes: Sequence[Outcome]) -> Result:
    """`outcomes` are in the order of the folds. One that is not ok decides the whole cell."""
    seconds = sum(outcome.seconds for outcome in outcomes)
    for outcome in outcomes:
        if outcome.status != "ok":
            return Result(cell, outcome.status, outcome.reason, seconds)
    sizes = [len(fold.test) for fold in folds.folds]
    sample = np.concatenate([fold.test for fold in folds.folds])
    predicted = np.concatenate([values for outcome in outcomes for values in outcome.predicted])
    half_width = None
    if cell.interval:
        inner = [errors for outcome in outcomes for errors in outcome.calibration]
        if cell.validation.kind == "temporal":
            errors = Errors(
                np.append(inner[0].sample, sample), np.append(inner[0].predicted, predicted)
            )
            half_width = half_widths(task, errors, sample, cell.interval, in_time=True)
        else:
            half_width = np.concatenate(
                [
                    half_widths(task, errors, fold.test, cell.interval, in_time=False)
                    for errors, fold in zip(inner, folds.folds, strict=True)
                ]
            )
    predictions = Predictions(
        sample,
        np.repeat(np.arange(len(sizes)), sizes),
        np.repeat([fold.shuffle for fold in folds.folds], sizes),
        predicted,
        _mase_scale(task, folds, sample, sizes),
        half_width,
    )
    searches = [record for outcome in outcomes for record in outcome.searches]
    return Result(
        cell, "ok", _untrained(cell, task, folds), seconds, folds.table, predictions, searches
    )


def cell_scores(task: Task, result: Result) -> dict[str, Any]:
    """The cell's row of `scores.csv`, except for skill, which needs the baselines' rows."""
    cell, made = result.cell, result.predictions
    row = {**cell.labels, "status": result.status, "reason": result.reason}
    row.update(
        leaky=cell.validation.leaky,
        marks=" ".join(cell.model.marks(task.table)),
        seconds=result.seconds,
    )
    if made is None or result.folds is None:
        return row
    scores, reasons = _scores(task, made, np.arange(len(made.sample)), cell.interval)
    row.update(scores, fits=len(result.folds))
    row["n_train"] = result.folds["n_train"].to_numpy().mean() / len(task.question.steps)
    row["reason"] = "; ".join(filter(None, [result.reason, *reasons]))
    return row


def series_scores(task: Task, result: Result) -> list[dict[str, Any]]:
    """A row per series of a panel."""
    cell, made = result.cell, result.predictions
    if made is None or not task.table.panel:
        return []
    names, common = task.table.series_names, {**cell.labels, "leaky": cell.validation.leaky}
    return [
        {**common, "group": names[series], **_scores(task, made, own, cell.interval)[0]}
        for series, own in partition(task.samples.series[made.sample])
    ]


def _scores(
    task: Task, made: Predictions, own: Ints, level: float | None
) -> tuple[dict[str, float], list[str]]:
    sample, predicted = made.sample[own], made.predicted[own]
    actual, scale = task.samples.actual[sample], task.samples.scale[sample]
    weights = made.weights[own] / made.weights[own].sum()
    scores, reasons = metrics.score(actual, predicted, weights)
    error = np.abs(actual - predicted)
    scores["n"] = len(np.unique(sample))
    scores["scaled_rmse"] = math.sqrt(weights @ (error / scale) ** 2)
    scores["scaled_mae"] = weights @ (error / scale)
    scores["mase"] = metrics.weighted_mean(error / made.mase_scale[own], weights)
    if unscaled := len(np.unique(sample[np.isnan(made.mase_scale[own])])):
        reasons.append(
            f"mase leaves out {counted(unscaled, 'sample')} whose training data has no change "
            "to scale by"
        )
    if level and made.half_width is not None:
        half = made.half_width[own]
        scores |= metrics.interval_scores(
            actual, predicted - half, predicted + half, weights, level
        )
        if empty := len(np.unique(sample[np.isnan(half)])):
            reasons.append(
                f"no interval for {counted(empty, 'sample')}: a {level:.0%} interval needs "
                f"{errors_needed(level)} earlier errors"
            )
    return scores, reasons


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
