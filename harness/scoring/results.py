"""A cell's result: its jobs' outcomes, joined into a block of the long table of predictions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats, Ints, as_index, run_starts, uniques
from outsample.data_contracts.notes import Note
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import counted, describe_error
from outsample.execution.job import Job, Outcome
from outsample.fit.folds import Folds
from outsample.fit.intervals import errors_needed, with_interval
from outsample.fit.prediction import Prediction
from outsample.fit.search import SearchRecord
from outsample.metrics import Metric, Rows
from outsample.scoring import scores
from outsample.scoring.losses import without_noise
from outsample.specs import CELL_COLUMNS, Cell, Status


@dataclass(frozen=True, eq=False)
class CellResult:
    """One cell's predictions and score, or, if `status` is not "ok", a note that says why."""

    cell: Cell
    status: Status
    notes: Sequence[Note]
    seconds: float = 0.0
    rows: Rows = field(default_factory=dict)
    """Its block of the table of predictions: an entry per test sample and shuffle."""
    outputs: Sequence[str] = ()
    """The columns of `rows` that hold the model's prediction."""
    score: float = math.nan
    """The value of the cell's metric."""
    folds: pd.DataFrame | None = None
    """The table that the fold contract checked."""
    searches: Sequence[SearchRecord] = ()
    reused: int = 0
    """How many of its folds were read from the cache."""

    @classmethod
    def unscored(cls, cell: Cell, outcome: Outcome) -> "CellResult":
        return cls(cell, outcome.status, [Note(outcome.status, outcome.reason)], outcome.seconds)

    @property
    def training_size(self) -> float:
        """The mean number of training samples per fold and forecast step."""
        assert self.folds is not None
        return self.folds["n_train"].to_numpy().mean() / len(self.cell.question.steps)

    @property
    def reason(self) -> str:
        return "; ".join(map(str, self.notes))


def join_outcomes(
    cell: Cell, task: Task, folds: Folds, outcomes: Mapping[Job, Outcome]
) -> CellResult:
    """Combine the predictions of a cell's jobs into one result, and score it.

    If a job failed or was not applicable, the cell gets that job's status and reason, and no score.
    """
    seconds = sum(outcome.seconds for outcome in outcomes.values())
    for outcome in outcomes.values():
        if outcome.status != "ok":
            return CellResult.unscored(cell, Outcome(outcome.status, outcome.reason, seconds))
    prediction = _joined_prediction(cell, task, folds, outcomes)
    rows = {**folds.rows(task), **prediction.columns}
    try:
        score, losses = checked_score(cell.metric.metric, without_noise(rows))
    except MetricFailed as error:
        reason = f"The metric {cell.metric.name} failed. {error}"
        return CellResult.unscored(cell, Outcome("failed", reason, seconds))
    if cell.metric.is_chosen:
        rows["loss"] = np.full(len(prediction.sample), np.nan) if losses is None else losses
    refitted = {
        fold for job, outcome in outcomes.items() if not outcome.reused for fold in job.folds
    }
    return CellResult(
        cell,
        "ok",
        list(_untrained(cell, task, folds)),
        seconds,
        rows,
        list(prediction.columns),
        score,
        folds.table,
        [record for outcome in outcomes.values() for record in outcome.searches],
        len(folds.folds) - len(refitted),
    )


class MetricFailed(Exception):
    """A metric raised an error, or gave numbers that cannot be ranked."""


def checked_score(metric: Metric, rows: Rows) -> tuple[float, Floats | None]:
    """Give a metric's score and losses on some predictions, or raise `MetricFailed`."""
    for values in rows.values():
        values.flags.writeable = False
    try:
        losses = metric.losses(rows)
        if losses is not None and np.shape(losses) != rows["actual"].shape:
            raise ValueError(
                f"it gave losses of shape {np.shape(losses)} for {len(rows['actual']):,} rows"
            )
        score = float(metric.score(rows))
        numbers = np.append([] if losses is None else losses, score)
        if not 0 <= numbers.min() <= numbers.max() < math.inf:
            raise ValueError("it gave a negative or infinite number, or NaN")
    except Exception as error:
        raise MetricFailed(describe_error(error)) from error
    return score, losses


def _joined_prediction(
    cell: Cell, task: Task, folds: Folds, outcomes: Mapping[Job, Outcome]
) -> Prediction:
    """Put the jobs' predictions in the order of the folds' test samples, with any intervals."""
    parts: dict[int, list[Prediction]] = defaultdict(list)
    calibration: dict[int, list[Prediction]] = defaultdict(list)
    for job, outcome in outcomes.items():
        for number, prediction in zip(job.folds, outcome.predictions, strict=True):
            parts[number].append(prediction)
        for number, prediction in zip(job.folds, outcome.calibration, strict=False):
            calibration[number].append(prediction)
    by_fold = [
        parts[number][0]
        if len(parts[number]) == 1
        else Prediction.concatenate(parts[number]).in_order_of(fold.test)
        for number, fold in enumerate(folds.folds)
    ]
    if not cell.interval:
        return Prediction.concatenate(by_fold)
    if cell.validation.kind == "temporal":  # Later origins also know the earlier test errors.
        known = Prediction.concatenate([*calibration[0], *by_fold])
        return with_interval(task, Prediction.concatenate(by_fold), known, cell.interval, True)
    return Prediction.concatenate(
        [
            with_interval(
                task, fold, Prediction.concatenate(calibration[number]), cell.interval, False
            )
            for number, fold in enumerate(by_fold)
        ]
    )


def cell_scores(result: CellResult) -> tuple[dict[str, Any], list[Note]]:
    """Compute a cell's scores for scores.csv, keyed by column name.

    Also returns notes that explain any score that is undefined or leaves out some samples.
    """
    rows, level = result.rows, result.cell.interval
    whole = _scores(rows, np.zeros(1, dtype=np.int64), level)
    values = {name: column.item() for name, column in whole.items()}

    def lacking(column: Floats) -> int:
        return len(uniques(rows["sample"][np.isnan(column)]))

    notes = [Note("empty_score", reason) for reason in scores.why_empty(values)]
    if count := lacking(rows["mase_scale"]):
        text = f"mase leaves out {counted(count, 'sample')} whose training data has no change"
        notes.append(Note("partial_mase", text))
    if level and (count := lacking(rows["low"])):
        needs = f"a {level:.0%} interval needs {errors_needed(level)} earlier errors"
        notes.append(Note("no_interval", f"no interval for {counted(count, 'sample')}: {needs}"))
    return values, notes


def series_scores(task: Task, results: Sequence[CellResult]) -> pd.DataFrame:
    """Score each series of a panel by itself, with a row per cell and series."""
    frames = []
    for result in results:
        if task.table.panel and result.status == "ok":
            order = np.argsort(result.rows["series"], kind="stable")
            rows = {name: values[order] for name, values in result.rows.items()}
            cell, starts = result.cell, run_starts(rows["series"])
            names = task.table.series_names[rows["series"][starts]]
            labels = result.cell.table_labels | {"group": names}
            frames.append(pd.DataFrame(labels | _scores(rows, starts, cell.interval)))
    if not frames:
        return pd.DataFrame(columns=[*CELL_COLUMNS, "leaky", "group", "n"])
    return pd.concat(frames, ignore_index=True)


def _scores(rows: Rows, starts: Ints, level: float | None) -> dict[str, Any]:
    """Compute the standard scores (RMSE, MAE and so on) for each block of consecutive rows.

    `starts` has the index at which each block begins. If `level` is given, prediction intervals
    with that nominal coverage are scored too.
    """
    actual, groups = rows["actual"], scores.Groups(starts, rows["weight"])
    errors = np.abs(actual - rows["predicted"])
    scaled = errors / rows["scale"]
    columns = {
        "n": groups.sum(rows["weight"]).round().astype(int),
        **scores.score_groups(actual, rows["predicted"], groups),
        "mase": groups.mean_of_known(errors / rows["mase_scale"]),
        "scaled_rmse": np.sqrt(groups.mean(scaled**2)),
        "scaled_mae": groups.mean(scaled),
    }
    if level:
        columns |= scores.interval_scores(actual, rows["low"], rows["high"], groups, level)
    return columns


def _untrained(cell: Cell, task: Task, folds: Folds) -> Iterator[Note]:
    """Yield a note that counts the forecasts which just repeat the last value for lack of data.

    That happens when a model is fitted separately on each series, and a series has no training
    samples for the forecast step.
    """
    if cell.model.pooled or cell.model.input not in ("rows", "windows"):
        return
    key = task.samples.series * (task.question.horizon + 1) + task.samples.step
    trained = (np.isin(key[fold.test], key[as_index(fold.train)]) for fold in folds.folds)
    if count := sum(int((~is_trained).sum()) for is_trained in trained):
        text = "kept the last value, since their series had no training samples"
        yield Note("untrained", f"{counted(count, 'forecast')} {text}")
