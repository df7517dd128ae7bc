"""Build a task's result tables. `docs/reference/outputs.md` describes their columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Ints, uniques
from outsample.data_contracts.folds import PERIODS
from outsample.data_contracts.notes import Note
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import counted
from outsample.scoring.compare import compare
from outsample.scoring.results import CellResult, series_scores
from outsample.scoring.scores import SCORES
from outsample.scoring.searches import search_tables
from outsample.scoring.task_result import Outline, SchemeLabel, TaskResult, best_first
from outsample.specs import CELL_COLUMNS

BATCH_ROWS = 50_000
_ENTRANT = CELL_COLUMNS[:-1]
_STATUS = ["status", "reason", "leaky", "marks"]
_SCORES = ["n", *SCORES[:4], "mase", "skill", *SCORES[4:], "scaled_rmse", "scaled_mae"]
_STANDING = ["baseline", "rank", "beats_baselines", "p_baselines", "mcs_p", "in_mcs"]
_OPTIMISM = ["rmse_honest", "rmse_random", "optimism", "low", "high", "reason"]
_RANKS = ["rank_honest", "rank_random", "rank_change", "n_train_honest", "n_train_random"]
_PAIR = ["model_a", "model_b", "optimizer_a", "optimizer_b"]

COLUMNS = {
    "scores": [*CELL_COLUMNS, *_STATUS, *_SCORES, "n_train", "fits", "seconds"],
    "summary": [*_ENTRANT, *_STATUS, "seeds", "n", *_STANDING],
    "contrast": [*_ENTRANT, "honest", "leaky", "scaled", "n", *_OPTIMISM],
    "tests": [
        *("dataset", "validation", "horizon", "leaky"),
        *_PAIR,
        *("loss", "n", "statistic", "p", "p_holm", "reason"),
    ],
}
"""The columns that each table always starts with."""
COUNTS = ("n", "fits", "rank", "seeds")


def task_result(task: Task, results: Sequence[CellResult]) -> TaskResult:
    """Compare a task's cells, and gather everything that a run reports on the task."""
    comparison, table = compare(task, results), task.table
    summary = comparison.tables["summary"]
    schemes = {
        result.cell.validation.name: result.cell.validation
        for result in results
        if result.status == "ok"
    }
    judge = next(iter(comparison.honest), None)
    ranked = best_first([row for row in summary if row["validation"] == judge])
    outline = Outline(
        dataset=results[0].cell.dataset.name,
        horizon=task.question.horizon,
        question=task.describe(),
        data=table.checksum,
        scaled=table.panel,
        first_step=task.question.steps[0],
        overlap=task.overlap,
        spacing=task.spacing,
        metric=comparison.metric,
        baselines=list(dict.fromkeys(r.cell.model.name for r in results if r.cell.is_baseline)),
        validations=list(dict.fromkeys(row["validation"] for row in summary)),
        schemes={name: SchemeLabel(scheme.kind, scheme.option) for name, scheme in schemes.items()},
        judges=comparison.judges,
        leading=judge if judge and schemes[judge].kind != "random" else None,
        ranking=[[row["model"], row["optimizer"]] for row in ranked],
        notes=[*table.notes, *task.notes, *_scheme_notes(task, results), *comparison.notes],
    )
    tables = {name: _frame(name, rows) for name, rows in comparison.tables.items()}
    tables |= {"folds": _folds_frame(task, results), "series": series_scores(task, results)}
    tables |= search_tables(results)
    return TaskResult(outline, tables, partial(predictions_frame, task, results))


def predictions_frame(task: Task, results: Sequence[CellResult], **labels: object) -> pd.DataFrame:
    """Build the long table of predictions: a row per cell, test sample and shuffle.

    Keywords such as `model="ridge"` keep only the cells with those labels.
    """
    table, samples, first = task.table, task.samples, results[0].cell
    scored = [
        result
        for result in results
        if result.status == "ok" and labels.items() <= result.cell.labels.items()
    ]

    def column(name: str, dtype: type = float) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(result.rows[name] for result in scored)])

    sample = column("sample", int)
    series = samples.series[sample]
    no_text = pd.Series(index=range(len(sample)), dtype="str")
    columns = {
        **_labels(scored, [len(result.rows["sample"]) for result in scored]),
        "shuffle": column("shuffle", int),
        "fold": column("fold", int),
        "group": table.series_names.take(series) if table.grouped else no_text,
        "origin": table.labels(series, samples.origin[sample]) if table.calendar else no_text,
        "time": table.labels(series, samples.time[sample]) if table.calendar else no_text,
        "step": column("step", int),
        "row": table.row[samples.entry[sample]],
        **{name: column(name) for name in ("actual", "predicted", "scale", "mase_scale")},
    }
    for name in (*first.level_columns, "rmsse_scale", "series_weight", "loss"):
        columns[name] = column(name)
    return pd.DataFrame(columns, copy=False)


def prediction_batches(task: Task, results: Sequence[CellResult]) -> Iterator[pd.DataFrame]:
    """Yield the table of predictions in batches of at most `BATCH_ROWS` rows.

    Small cells share a batch, and a large cell is split over several.
    """
    scored = [result for result in results if result.status == "ok"]
    if not scored:
        yield predictions_frame(task, results)
    elif cells := BATCH_ROWS // max(len(result.rows["sample"]) for result in scored):
        for start in range(0, len(scored), cells):
            yield predictions_frame(task, scored[start : start + cells])
    else:
        for result in scored:
            for start in range(0, len(result.rows["sample"]), BATCH_ROWS):
                rows = {
                    name: values[start : start + BATCH_ROWS] for name, values in result.rows.items()
                }
                yield predictions_frame(task, [replace(result, rows=rows)])


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate data frames, skipping empty ones so that they do not affect the dtypes."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]


def _frame(name: str, rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    first_columns = COLUMNS[name] + (_RANKS if name == "contrast" else [])
    columns = dict.fromkeys([*first_columns, *(key for row in rows for key in row)])
    frame = pd.DataFrame(list(rows), columns=list(columns))
    return frame.astype({column: "Int64" for column in COUNTS if column in columns})


def _folds_frame(task: Task, results: Sequence[CellResult]) -> pd.DataFrame:
    """Tabulate each fold's sizes, periods and leakage checks, once per scheme and seed."""
    distinct = {
        (result.cell.validation.name, result.cell.seed): (result, result.folds)
        for result in results
        if result.folds is not None
    }
    if not distinct:
        return pd.DataFrame()
    cells, tables = zip(*distinct.values(), strict=True)
    sizes, calendar = list(map(len, tables)), task.table.calendar
    frame = pd.DataFrame(_labels(cells, sizes)).drop(columns=["model", "optimizer"])
    frame = frame.join(pd.concat(tables, ignore_index=True))
    for name in PERIODS:
        frame[name] = calendar.labels(frame[name].to_numpy()).astype(str) if calendar else ""
    is_temporal = np.repeat([result.cell.validation.kind == "temporal" for result in cells], sizes)
    return frame.assign(cutoff=frame["cutoff"].where(is_temporal, ""))


def _labels(results: Sequence[CellResult], sizes: Sequence[int]) -> dict[str, Any]:
    """Return the columns that identify cells (dataset, model and so on) for a combined table.

    The values for `results[i]` are repeated `sizes[i]` times, once for each of that cell's rows.
    """
    cell_of_row: Ints = np.repeat(np.arange(len(results)), np.array(sizes, dtype=int))
    labels = [result.cell.table_labels for result in results]
    dtypes = dict.fromkeys(CELL_COLUMNS, "str") | {
        "horizon": "int64",
        "seed": "int64",
        "leaky": "bool",
    }
    return {
        name: pd.Index([cell[name] for cell in labels], dtype=dtype).take(cell_of_row)
        for name, dtype in dtypes.items()
    }


def _scheme_notes(task: Task, results: Sequence[CellResult]) -> Iterator[Note]:
    """Yield notes for the report on how each scheme tested the models.

    A scheme with a `refit` setting gets a note on how often it fits each model. Any other gets a
    note only if it leaves some of the task's test samples untested.
    """
    origins = len(uniques(task.samples.origin[task.test]))
    schemes = {r.cell.validation.name: (r.cell, r.folds) for r in results if r.folds is not None}
    for name, (cell, folds) in schemes.items():
        fits, tested = len(folds), folds["n_test"].sum()
        if hasattr(cell.validation.scheme, "refit"):
            spread = f"{counted(fits, 'time')} over {origins:,} origins"
            how_often = "at every origin" if fits == origins else spread
            yield Note("refits", f"{name} fits each model {how_often}.")
        elif tested < len(task.test):
            yield Note(
                "partial_test", f"{name} tests {tested:,} of the {len(task.test):,} samples."
            )
