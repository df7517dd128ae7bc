"""A job: a fixed chunk of one cell's folds, and the unit of dispatch."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import describe_error
from outsample.execution.effort import is_small
from outsample.execution.workspace import Workspace
from outsample.fit.intervals import Errors, calibrate
from outsample.fit.predict import accumulates, predict_folds
from outsample.fit.search import Searched, search, search_starts, stages
from outsample.fit.threads import contained, lent
from outsample.specs import Cell

Status = Literal["ok", "failed", "not_applicable"]

JOBS_PER_CELL = 8


@dataclass(frozen=True)
class Job:
    """Plain picklable data that depends only on the cell."""

    cell: Cell
    folds: range
    threads: int = 1
    """Idle cores that an executor lends to it."""


@dataclass(frozen=True, eq=False)
class Outcome:
    status: Status
    reason: str = ""
    seconds: float = 0.0
    predicted: Sequence[Floats] = ()
    """For each fold, a value per test sample."""
    calibration: Sequence[Errors] = ()
    """For each fold, its inner folds' predictions, if the cell asks for intervals."""
    searches: Sequence[Searched] = ()
    reused: bool = False
    """Whether it was read from the cache."""


def cell_jobs(cell: Cell, task: Task, folds: Sequence[Fold]) -> list[Job]:
    """Folds that share a search stay together, and so do a network's, to train as one stack."""
    if cell.optimizer.component:
        stages(task, cell)
        starts = search_starts(task, cell, folds)
    else:
        model = cell.model
        together = is_small(task, model, folds) or model.input == "windows"
        together = together or accumulates(task, model, folds)
        starts = [0] if together else list(range(len(folds)))
    starts = starts[:: math.ceil(len(starts) / JOBS_PER_CELL)]
    return [Job(cell, range(*ends)) for ends in pairwise([*starts, len(folds)])]


def run_job(job: Job, workspace: Workspace) -> Outcome:
    """Whatever goes wrong in a model becomes the outcome's status."""
    cell, started = job.cell, time.perf_counter()
    predicted, calibration, searches = list[Floats](), list[Errors](), list[Searched]()
    try:
        task, folds = workspace.task(cell), workspace.folds(cell).folds
        with contained(cell.model, cell.optimizer.proxy), lent(job.threads):
            started = time.perf_counter()
            starts = (
                search_starts(task, cell, folds) if cell.optimizer.component else [job.folds.start]
            )
            ends = [*(start for start in starts if start in job.folds), job.folds.stop]
            for start, stop in pairwise(ends):
                model, own = cell.model, folds[start:stop]
                if cell.optimizer.component:
                    model, records = search(task, cell, own[0], range(start, stop))
                    searches += records
                predicted += predict_folds(task, model, cell.validation, own, cell.seed)
                if cell.interval:
                    calibration += calibrate(
                        task, model, cell.validation, own, cell.seed, start == 0
                    )
    except (Exception, SystemExit) as error:
        return failure(error, time.perf_counter() - started)
    return Outcome("ok", "", time.perf_counter() - started, predicted, calibration, searches)


def failure(error: BaseException, seconds: float = 0.0) -> Outcome:
    if isinstance(error, NotApplicable):
        return Outcome("not_applicable", str(error))
    return Outcome("failed", describe_error(error), seconds)
