"""A job: a fixed chunk of one cell's folds, and the unit of dispatch."""

import math
import random
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from threadpoolctl import ThreadpoolController

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.fit import predict_folds
from outsample.intervals import Errors, calibration_folds
from outsample.specs import Cell, Model
from outsample.workspace import Workspace

Status = Literal["ok", "failed", "not_applicable"]

JOBS_PER_CELL = 8
SMALL_JOB = 100_000
"""Training samples, over all its folds, below which a quick model's cell is one job."""


@dataclass(frozen=True)
class Job:
    """Plain picklable data that depends only on the cell."""

    cell: Cell
    folds: range


@dataclass(frozen=True, eq=False)
class Outcome:
    status: Status
    reason: str = ""
    seconds: float = 0.0
    predicted: Sequence[Floats] = ()
    """For each fold, a value per test sample."""
    calibration: Sequence[Errors] = ()
    """For each fold, its inner folds' predictions, if the cell asks for intervals."""


def cell_jobs(cell: Cell, folds: Sequence[Fold]) -> list[Job]:
    """Networks keep all their folds together, to train them as one stack."""
    quick = cell.model.input == "baseline" or cell.model.component.target.endswith(".linear.Linear")
    together = cell.model.input == "windows" or (
        quick and sum(len(fold.train) for fold in folds) < SMALL_JOB
    )
    size = len(folds) if together else math.ceil(len(folds) / JOBS_PER_CELL)
    return [Job(cell, range(at, min(at + size, len(folds)))) for at in range(0, len(folds), size)]


def run_job(job: Job, workspace: Workspace) -> Outcome:
    """Whatever goes wrong in a model becomes the outcome's status."""
    cell, started = job.cell, time.perf_counter()
    try:
        task = workspace.task(cell)
        folds = workspace.folds(cell).folds[job.folds.start : job.folds.stop]
        with contained(cell.model):
            started = time.perf_counter()
            predicted = predict_folds(task, cell.model, cell.validation, folds, cell.seed)
            calibration = []
            if cell.interval:
                first = job.folds.start == 0
                for inner in calibration_folds(task, cell.validation, folds, cell.seed, first):
                    values = predict_folds(task, cell.model, cell.validation, inner, cell.seed)
                    samples = np.concatenate([folds[0].test[:0], *(fold.test for fold in inner)])
                    calibration.append(Errors(samples, np.concatenate([[], *values])))
    except (Exception, SystemExit) as error:
        return failure(error, time.perf_counter() - started)
    return Outcome("ok", "", time.perf_counter() - started, predicted, calibration)


def failure(error: BaseException, seconds: float = 0.0) -> Outcome:
    if isinstance(error, NotApplicable):
        return Outcome("not_applicable", str(error))
    message = " ".join(str(error).split("Stack trace:")[0].split())
    return Outcome("failed", f"{type(error).__name__}: {message}"[:500], seconds)


@contextmanager
def contained(model: Model) -> Iterator[None]:
    """Run models on one thread, so that results do not depend on the number of cores. Their
    printing goes to standard error, and the caller's global state is left as it was."""
    for member in (model, *model.members):
        member.component.locate()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is redone only after an import."""
    return ThreadpoolController()
