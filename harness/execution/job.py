"""A job is a fixed chunk of one cell's folds and series. It is what gets run, sent and cached."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import describe_error
from outsample.execution.workspace import Workspace
from outsample.fit.conformal import calibrate
from outsample.fit.isolation import isolated
from outsample.fit.predict import fits_folds_together, predict_folds
from outsample.fit.prediction import Prediction
from outsample.fit.search import SearchRecord, search_spaces, search_starts, tuned_models
from outsample.specs import Cell, Status

JOBS_PER_CELL = 8


@dataclass(frozen=True, eq=False)
class Job:
    """A unit of work: some folds of one cell, for all of its series or for some of them.

    How a cell is split into jobs never depends on the number of workers.
    """

    cell: Cell
    folds: range
    series: range | None = None
    """The numbers of the series to predict. None for all."""
    work: Callable[[Cell, range, Workspace], Any] | None = None
    """A function to call on the cell and the folds instead of predicting them, as to explain them.

    It and its result must pickle, and the result is never cached. A worker first calls it with no
    folds, so that it can import its libraries.
    """


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of a job: its status and duration, and its predictions or why it has none."""

    status: Status
    reason: str = ""
    seconds: float = 0.0
    predictions: Sequence[Prediction] = ()
    """The predictions on the test samples, with one `Prediction` for each of the job's folds."""
    calibration: Sequence[Prediction] = ()
    """For each fold, the predictions on its inner folds, if the cell calibrates quantiles."""
    searches: Sequence[SearchRecord] = ()
    reused: bool = False
    """Whether this outcome was read from the cache instead of being computed."""
    value: Any = None
    """What the job's `work` returned, if it has one."""


def cell_jobs(cell: Cell, task: Task, folds: Sequence[Fold]) -> list[Job]:
    """Split a cell into jobs, each with a range of its folds.

    If that gives few jobs and the model fits each series of a panel separately, they are split by
    series too, unless there is a search.
    """
    fold_chunks, count = chunk_folds(cell, task, folds), len(task.table.series_names)
    series_chunks = _chunks(range(count), count, JOBS_PER_CELL // len(fold_chunks))
    by_series = task.table.panel and cell.model.fits_each_series and len(series_chunks) > 1
    if cell.optimizer.component or not by_series:
        return [Job(cell, chunk) for chunk in fold_chunks]
    return [Job(cell, chunk, series) for chunk in fold_chunks for series in series_chunks]


def chunk_folds(cell: Cell, task: Task, folds: Sequence[Fold]) -> list[range]:
    """Split a cell's folds into consecutive ranges, each of which can be run by itself.

    Folds stay together if they use the result of the same optimizer search, or if the model fits
    them together.
    """
    if cell.optimizer.component:
        search_spaces(task, cell)  # Raises if there is nothing to search.
        return _chunks(search_starts(task, cell, folds), len(folds))
    starts = [0] if fits_folds_together(task, cell.model, folds) else range(len(folds))
    return _chunks(starts, len(folds))


def run_job(job: Job, workspace: Workspace) -> Outcome:
    """Run a job's searches, fits and predictions, and return the outcome.

    If the job has a function in `job.work`, that is called instead. An exception is not raised. It
    gives an outcome with the status "failed" or "not_applicable".
    """
    cell, started = job.cell, time.perf_counter()
    predictions: list[Prediction] = []
    calibration: list[Prediction] = []
    searches: list[SearchRecord] = []
    try:
        if job.work:
            value = job.work(cell, job.folds, workspace)
            return Outcome("ok", seconds=time.perf_counter() - started, value=value)
        task, folds = workspace.task(cell), workspace.folds(cell).folds
        with isolated(cell.model, cell.optimizer.proxy):
            started = time.perf_counter()
            for model, served, records in tuned_models(task, cell, folds, job.folds):
                some = folds[served.start : served.stop]
                predictions += predict_folds(
                    task, model, cell.validation, some, cell.seed, job.series, cell.own_levels
                )
                calibration += calibrate(task, cell, model, some, 0 in served, job.series)
                searches += records
    except (Exception, SystemExit) as error:
        return failure(error, time.perf_counter() - started)
    return Outcome("ok", "", time.perf_counter() - started, predictions, calibration, searches)


def failure(error: BaseException, seconds: float = 0.0) -> Outcome:
    """Turn the exception that ended a job after `seconds` into the job's outcome.

    Its status is "not_applicable" for `NotApplicable`, and otherwise "failed".
    """
    if isinstance(error, NotApplicable):
        return Outcome("not_applicable", str(error))
    return Outcome("failed", describe_error(error), seconds)


def _chunks(starts: Sequence[int], end: int, most: int = JOBS_PER_CELL) -> list[range]:
    """Split `range(end)` into at most `most` consecutive ranges, cutting only at the `starts`."""
    chosen = starts[:: math.ceil(len(starts) / most)]
    return [range(*ends) for ends in pairwise([*chosen, end])]
