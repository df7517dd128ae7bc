"""A cell's result: its jobs' outcomes, joined into a block of the long table of predictions."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats, Ints, as_index, run_starts, uniques
from outsample.data_contracts.notes import Note
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import counted, describe_error
from outsample.execution.job import Job, Outcome
from outsample.fit.bounds import clipping_note
from outsample.fit.conformal import errors_needed, with_uncertainty
from outsample.fit.folds import Folds
from outsample.fit.prediction import Prediction
from outsample.fit.search import SearchRecord
from outsample.metrics import (
    MAPE,
    MASE,
    RMSSE,
    SMAPE,
    SQL,
    WAPE,
    WQL,
    MeanOfTerms,
    Metric,
    Pinball,
    Rows,
    Undefined,
    quantile_column,
)
from outsample.scoring import scores
from outsample.scoring.losses import ranked_rows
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
    metric, notes = cell.metric.metric, list(prediction_notes(task, cell, prediction))
    rows = {**folds.rows(task, metric.scaled), **prediction.columns}
    try:
        # Scored on fewer samples than another model, it could not be compared with it.
        for note in notes if metric.needs_quantiles else ():
            if note.code == "no_quantiles":
                raise MetricFailed(f"There are {note}. Test later, or ask for less extreme levels.")
        score, losses = checked_score(metric, ranked_rows(rows))
    except MetricFailed as error:
        reason = f"The metric {cell.metric.name} failed. {error}"
        return CellResult.unscored(cell, Outcome("failed", reason, seconds))
    rows["loss"] = np.full(len(prediction.sample), np.nan)
    if losses is not None:
        rows["loss"][rows["series_weight"] > 0] = losses
    refitted = {
        fold for job, outcome in outcomes.items() if not outcome.reused for fold in job.folds
    }
    return CellResult(
        cell,
        "ok",
        [*_untrained(cell, task, folds), *notes],
        seconds,
        rows,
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
    """Join the predictions of a cell's jobs, in the order of the folds' test samples.

    Any interval and quantiles that the cell asks for are added.
    """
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
    inner = [Prediction.concatenate(calibration[number]) for number in sorted(calibration)]
    return with_uncertainty(task, cell, folds.folds, by_fold, inner)


def prediction_notes(task: Task, cell: Cell, prediction: Prediction) -> Iterator[Note]:
    """Yield notes on clipped values, and on any interval or quantile that is empty."""
    if prediction.clipped:
        yield clipping_note(task)
    lacking = {name: np.isnan(prediction.columns[name]) for name in cell.level_columns}

    def samples(names: Iterable[str]) -> int:
        return len(uniques(prediction.sample[np.any([lacking[name] for name in names], axis=0)]))

    if cell.interval and (count := samples(["low", "high"])):
        errors = errors_needed([cell.level_columns["low"], cell.level_columns["high"]])
        needs = f"a {cell.interval:.0%} interval needs {errors} earlier errors"
        yield Note("no_interval", f"no interval for {counted(count, 'sample')}: {needs}")
    if cell.quantiles and (count := samples(map(quantile_column, cell.quantiles))):
        needs = f"these levels need {counted(errors_needed(cell.quantiles), 'earlier error')}"
        yield Note("no_quantiles", f"empty quantiles for {counted(count, 'sample')}: {needs}")


def cell_scores(result: CellResult) -> tuple[dict[str, Any], list[Note]]:
    """Compute a cell's scores for scores.csv, keyed by column name. None is weighted or adjusted.

    Also returns notes that explain any score that is undefined or leaves out some samples.
    """
    rows = {**result.rows, "series_weight": np.ones(len(result.rows["actual"]))}
    whole = _scores(rows, np.zeros(1, dtype=np.int64), result.cell)
    values = {name: column.item() for name, column in whole.items()}
    for name, metric in _standard_metrics(result.cell).items():
        values[name] = math.nan
        with suppress(Undefined):
            values[name] = metric.score(rows)
    notes = [Note("empty_score", reason) for reason in scores.why_empty(values)]
    if count := len(uniques(rows["sample"][np.isnan(rows["mase_scale"])])):
        text = f"mase leaves out {counted(count, 'sample')} whose training data has no change"
        notes.append(Note("partial_mase", text))
    return values, notes


def series_scores(task: Task, results: Sequence[CellResult]) -> pd.DataFrame:
    """Score each series of a panel by itself, with a row per cell and series."""
    frames = []
    for result in results:
        if task.table.panel and result.status == "ok":
            order = np.argsort(result.rows["series"], kind="stable")
            rows = {name: values[order] for name, values in result.rows.items()}
            cell, starts = result.cell, run_starts(rows["series"])
            series = rows["series"][starts]
            columns = cell.table_labels | {"group": task.table.series_names[series]}
            columns |= _scores(rows, starts, cell)
            for name, metric in _standard_metrics(cell).items():
                columns[name] = metric.series_scores(rows)[series]
            frames.append(pd.DataFrame(columns | {"series_weight": rows["series_weight"][starts]}))
    if not frames:
        return pd.DataFrame(columns=[*CELL_COLUMNS, "leaky", "group", "n"])
    return pd.concat(frames, ignore_index=True)


def _standard_metrics(cell: Cell) -> dict[str, MeanOfTerms]:
    """Return the usual forecasting metrics, such as MASE and WAPE, by their column in scores.csv.

    Those that score quantiles are included only if the cell predicts quantiles.
    """
    metrics = {"mase": MASE(), "rmsse": RMSSE(), "wape": WAPE(), "smape": SMAPE(), "mape": MAPE()}
    return metrics | ({"pinball": Pinball(), "wql": WQL(), "sql": SQL()} if cell.quantiles else {})


def _scores(rows: Rows, starts: Ints, cell: Cell) -> dict[str, Any]:
    """Compute RMSE, MAE and the like, and any coverage, for each block of consecutive rows.

    `starts` has the index at which each block begins. The interval that is scored is the cell's
    own, or else that between its outermost quantiles.
    """
    actual, groups = rows["actual"], scores.Groups(starts, rows["weight"])
    scaled = np.abs(actual - rows["predicted"]) / rows["scale"]
    columns = {
        "n": groups.sum(rows["weight"]).round().astype(int),
        **scores.score_groups(actual, rows["predicted"], groups),
        "scaled_rmse": np.sqrt(groups.mean(scaled**2)),
        "scaled_mae": groups.mean(scaled),
        "bias": scores.bias(actual, rows["predicted"], groups),
    }
    quantiles = list(map(quantile_column, cell.quantiles))
    if len(ends := ["low", "high"] if cell.interval else quantiles) > 1:
        low, high = ((rows[name], cell.level_columns[name]) for name in (ends[0], ends[-1]))
        columns |= scores.interval_scores(actual, *low, *high, groups)
    for name in quantiles:
        columns[f"coverage_{name}"] = scores.share_below(actual, rows[name], groups)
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
