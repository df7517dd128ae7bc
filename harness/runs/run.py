"""Running a study: plan its cells, run their jobs, and answer each task's question."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Protocol

from outsample.config import Study, expand
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import require_positive
from outsample.data_contracts.task import Task
from outsample.execution.executor import Executor
from outsample.execution.job import Job, Outcome, cell_jobs, failure
from outsample.execution.resume import Attempt
from outsample.execution.workspace import Workspace
from outsample.fit.design import learns
from outsample.fit.predict import feature_sources, require_applicable
from outsample.scoring.answers import Answer, Run
from outsample.scoring.results import Result, join_outcomes
from outsample.scoring.shelf import Shelf
from outsample.specs import Cell, Model


class Watcher(Protocol):
    """Hears of a run as it goes."""

    def asking(self, question: str) -> None: ...

    def progressed(self, cells: float) -> None: ...

    def failed(self, result: Result) -> None: ...

    def answered(self, answer: Answer) -> None: ...

    def close(self) -> None: ...


def plan(study: Study, workspace: Workspace) -> list[Cell]:
    """The study's cells, after finding any mistake that would show before a fit."""
    cells = expand(study, workspace.table)
    for cell in {(c.task_key, c.model.name): c for c in cells}.values():
        _check_model(workspace.task(cell), cell.model)
    for cell in {(c.task_key, c.validation.name): c for c in reversed(cells)}.values():
        try:
            workspace.folds(cell)
        except InputError:
            raise
        except Exception:  # The cell's own result will tell.
            continue
    return cells


def run_cells(
    cells: Sequence[Cell], workspace: Workspace, executor: Executor, watcher: Watcher | None = None
) -> Run:
    """Each task is answered as soon as its cells are done."""
    answers = []
    for task, results in run_tasks(cells, workspace, executor, watcher):
        answers.append(Answer.of(task, results))
        if watcher:
            watcher.answered(answers[-1])
    return Run(answers)


def run_tasks(
    cells: Sequence[Cell], workspace: Workspace, executor: Executor, watcher: Watcher | None = None
) -> Iterator[tuple[Task, list[Result]]]:
    """Each task with its cells' results, in the order of `cells`."""
    groups: dict[object, list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[cell.task_key].append(cell)
    results: dict[int, Result] = {}
    ordered = [cell for own in groups.values() for cell in _by_folds(own)]
    with (
        Attempt(cells) as attempt,
        closing(_results(ordered, workspace, executor, attempt, watcher)) as arriving,
    ):
        for own in groups.values():
            task = workspace.task(own[0])
            if watcher:
                watcher.asking(task.describe())
            for cell in own:
                while id(cell) not in results:
                    result = next(arriving)
                    results[id(result.cell)] = result
            yield task, [results.pop(id(cell)) for cell in own]


def _check_model(task: Task, model: Model) -> None:
    for member in model.members:
        _check_model(task, member)
    if model.input not in ("baseline", "ensemble") and learns(task, model) == "growth":
        require_positive(task.table)
    feature_sources(task, model)


def _by_folds(cells: Sequence[Cell]) -> list[Cell]:
    """In an order that lets cells with the same folds share them."""
    schemes = list(dict.fromkeys(cell.validation.name for cell in cells))
    return sorted(cells, key=lambda cell: (schemes.index(cell.validation.name), cell.seed))


def _results(
    cells: Sequence[Cell],
    workspace: Workspace,
    executor: Executor,
    attempt: Attempt,
    watcher: Watcher | None,
) -> Generator[Result, None, None]:
    """Each cell's result, as its last job comes in."""
    waiting: dict[int, dict[range, Outcome | None]] = {}
    unrun, shelf = list[Result](), Shelf()

    def jobs() -> Iterator[Job]:
        for cell in cells:
            try:
                require_applicable(workspace.task(cell), cell.model, cell.validation)
                own = cell_jobs(cell, workspace.task(cell), workspace.folds(cell).folds)
            except Exception as error:
                outcome = failure(error)
                unrun.append(Result(cell, outcome.status, outcome.reason, 0.0))
                continue
            waiting[id(cell)] = dict.fromkeys(job.folds for job in own)
            yield from (job for job in own if id(cell) in waiting)

    def heard(result: Result, share: float) -> Result:
        if watcher:
            watcher.progressed(share)
            if result.status == "failed":
                watcher.failed(result)
        return result

    for job, outcome in executor.run(jobs(), workspace, attempt):
        while unrun:
            yield heard(unrun.pop(0), 1)
        cell = job.cell
        if (parts := waiting.get(id(cell))) is None:  # Another of its jobs has failed.
            continue
        left = sum(part is None for part in parts.values())
        parts[job.folds] = outcome
        if outcome.status == "ok" and left > 1:
            if watcher:
                watcher.progressed(1 / len(parts))
            continue
        done = [part for part in waiting.pop(id(cell)).values() if part]
        result = join_outcomes(cell, workspace.task(cell), workspace.folds(cell), done, shelf)
        yield heard(result, left / len(parts))
    yield from (heard(result, 1) for result in unrun)
