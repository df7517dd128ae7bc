"""Run a study's cells: cut them into jobs, and gather the outcomes task by task."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, get_args

from outsample.config import Study, expand
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import require_positive
from outsample.data_contracts.folds import Kind
from outsample.data_contracts.task import Task
from outsample.execution.dispatch import run_jobs
from outsample.execution.job import Job, Outcome, cell_jobs, failure
from outsample.execution.resume import Attempt
from outsample.execution.workspace import Workspace
from outsample.fit.design import learns
from outsample.fit.predict import feature_sources, require_applicable
from outsample.scoring.results import CellResult, join_outcomes
from outsample.scoring.task_result import TaskResult
from outsample.specs import Cell, RunSettings


class Watcher:
    """Callbacks for a run's progress. They do nothing unless a subclass overrides them."""

    def started(self, cells: int) -> None: ...

    def asking(self, question: str) -> None: ...

    def progressed(self, cells: float) -> None: ...

    def failed(self, result: CellResult) -> None: ...

    def answered(self, result: TaskResult) -> None: ...

    def close(self) -> None: ...


def plan(study: Study, workspace: Workspace) -> list[Cell]:
    """List a study's cells, and raise `InputError` for mistakes that show before any fit."""
    cells = expand(study, workspace.table)
    for task_cells in _by_task(cells):
        task = workspace.task(task_cells[0])
        for cell in {cell.model.name: cell for cell in task_cells}.values():
            for model in cell.model.with_members():
                if model.input not in ("baseline", "ensemble") and learns(task, model) == "growth":
                    require_positive(task.table)
                feature_sources(task, model)
        for cell in {cell.validation.name: cell for cell in reversed(task_cells)}.values():
            try:
                workspace.folds(cell)
            except InputError:
                raise
            except Exception:  # The cell's own result will tell.
                continue
    return cells


def run_tasks(
    cells: Sequence[Cell],
    workspace: Workspace,
    settings: RunSettings,
    watcher: Watcher | None = None,
) -> Generator[tuple[Task, list[CellResult]], None, None]:
    """Run the cells, and yield each task with its cells' results once they have all finished."""
    watcher = watcher or Watcher()
    watcher.started(len(cells))
    tasks = _by_task(cells)
    results: dict[int, CellResult] = {}
    ordered = [cell for task_cells in tasks for cell in _by_folds(task_cells)]
    with (
        closing(watcher),
        Attempt(cells) as attempt,
        closing(_results(ordered, workspace, settings, attempt, watcher)) as arriving,
    ):
        for task_cells in tasks:
            task = workspace.task(task_cells[0])
            watcher.asking(task.describe())
            for cell in task_cells:
                while id(cell) not in results:
                    result = next(arriving)
                    results[id(result.cell)] = result
                    if result.status == "failed":
                        watcher.failed(result)
            task.built.clear()
            yield task, [results.pop(id(cell)) for cell in task_cells]


def best_cell(cells: Sequence[Cell], question: Mapping[str, Any]) -> Cell:
    """Choose one cell of the best-ranked model, to make a forecast or an explanation with.

    `question` is the task's record in the manifest. It gives the ranking, and the scheme that the
    ranking is based on, whose cells are preferred. Next, schemes without leaks are preferred, and
    then temporal over grouped over random ones. Any remaining tie goes to the first cell.
    """
    places = {tuple(entrant): place for place, entrant in enumerate(question.get("ranking", ()))}
    return min(
        cells,
        key=lambda cell: (
            places.get(cell.entrant, len(places)),
            cell.validation.name != question.get("leading"),
            cell.validation.leaky,
            get_args(Kind).index(cell.validation.kind),
        ),
    )


def _by_task(cells: Sequence[Cell]) -> list[list[Cell]]:
    tasks = defaultdict(list)
    for cell in cells:
        tasks[cell.task_key].append(cell)
    return list(tasks.values())


def _by_folds(cells: Sequence[Cell]) -> list[Cell]:
    """Sort one task's cells so that those with the same folds follow each other."""
    schemes = list(dict.fromkeys(cell.validation.name for cell in cells))
    return sorted(cells, key=lambda cell: (schemes.index(cell.validation.name), cell.seed))


def _sharing_fits(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Group the cells that differ only in their seed, where the seed cannot change the predictions.

    Only one cell of each group needs to be fitted. Every other cell is in a group by itself.
    """
    groups: dict[object, list[Cell]] = defaultdict(list)
    for cell in cells:
        key: object = id(cell)
        with suppress(Exception):  # A model that cannot be read fails later, in its own cell.
            if cell.ignores_seed:
                key = cell.task_key, cell.validation.name, id(cell.model)
        groups[key].append(cell)
    return list(groups.values())


def _results(
    cells: Sequence[Cell],
    workspace: Workspace,
    settings: RunSettings,
    attempt: Attempt,
    watcher: Watcher,
) -> Generator[CellResult, None, None]:
    """Run the cells' jobs, and yield each cell's result as soon as they all finish or one fails."""
    groups = {id(group[0]): group for group in _sharing_fits(cells)}
    waiting: dict[int, dict[Job, Outcome | None]] = {}
    unrun: list[CellResult] = []

    def jobs() -> Iterator[Job]:
        for cell, *others in groups.values():
            try:
                task = workspace.task(cell)
                require_applicable(task, cell.model, cell.validation)
                pieces = cell_jobs(cell, task, workspace.folds(cell).folds)
            except Exception as error:
                unrun.extend(CellResult.unscored(one, failure(error)) for one in (cell, *others))
                watcher.progressed(1 + len(others))
                continue
            waiting[id(cell)] = dict.fromkeys(pieces)
            yield from (job for job in pieces if id(cell) in waiting)

    with closing(run_jobs(jobs(), workspace, settings, attempt)) as finished:
        for job, outcome in finished:
            while unrun:
                yield unrun.pop(0)
            cell, group = job.cell, groups[id(job.cell)]
            if (outcomes := waiting.get(id(cell))) is None:  # Another of its jobs has failed.
                continue
            pending = sum(known is None for known in outcomes.values())
            outcomes[job] = outcome
            settled = 1 if outcome.status == "ok" else pending
            watcher.progressed(len(group) * settled / len(outcomes))
            if settled == pending:
                known = {job: known for job, known in waiting.pop(id(cell)).items() if known}
                result = join_outcomes(cell, workspace.task(cell), workspace.folds(cell), known)
                yield from (replace(result, cell=sharing) for sharing in group)
    yield from unrun
