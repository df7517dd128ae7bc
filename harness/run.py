"""Running a study: plan its cells, run their jobs, and answer each task's question."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from outsample import tables
from outsample.compare import Comparison, Row, compare
from outsample.compare.searches import Searches, compare_searches
from outsample.config import Study, expand
from outsample.data_contracts.errors import InputError, counted
from outsample.data_contracts.features import require_positive
from outsample.data_contracts.task import Task
from outsample.executors import Executor
from outsample.fit import feature_sources, require_applicable
from outsample.fit.problems import learns
from outsample.job import Job, Outcome, cell_jobs, failure
from outsample.results import Result, join_outcomes, series_scores
from outsample.specs import Cell, Model
from outsample.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Answer:
    """One task's question and results."""

    question: str
    notes: Sequence[str]
    scaled: bool
    """Whether errors are scaled per series, as on a panel."""
    unordered: bool
    """Whether the rows have neither time nor groups."""
    comparison: Comparison
    predictions: pd.DataFrame
    folds: pd.DataFrame
    series: list[Row]
    searches: Searches

    def outline(self) -> dict[str, Any]:
        """For the manifest. `ranking` has each model and optimizer, the honest winner first."""
        rows, leading = self.comparison.summary, self.comparison.leading
        # Separate rows with neither time nor groups have no better scheme than a random one.
        judge = leading or next(
            (r["validation"] for r in rows if self.unordered and not r["leaky"]), None
        )
        ranked = [row for row in rows if row["validation"] == judge and row["status"] == "ok"]
        ranked.sort(key=lambda row: (row["rank"], not row["baseline"]))
        return {
            "dataset": rows[0]["dataset"],
            "horizon": rows[0]["horizon"],
            "question": self.question,
            "scaled": self.scaled,
            "validations": list(dict.fromkeys(row["validation"] for row in rows)),
            "leading": leading,
            "ranking": [[row["model"], row["optimizer"]] for row in ranked],
            "notes": list(self.notes),
        }


@dataclass(frozen=True, eq=False)
class Run:
    """A study's results, as the tables that `outsample run` writes."""

    answers: Sequence[Answer]

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return tables.stack([answer.predictions for answer in self.answers])

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self._compared("scores")

    @cached_property
    def summary(self) -> pd.DataFrame:
        return self._compared("summary")

    @cached_property
    def contrast(self) -> pd.DataFrame:
        return self._compared("contrast")

    @cached_property
    def tests(self) -> pd.DataFrame:
        return self._compared("tests")

    @cached_property
    def series(self) -> pd.DataFrame:
        return tables.frame_of("series", [row for answer in self.answers for row in answer.series])

    @cached_property
    def folds(self) -> pd.DataFrame:
        return tables.stack([answer.folds for answer in self.answers])

    @cached_property
    def trials(self) -> pd.DataFrame:
        return tables.stack([answer.searches.trials for answer in self.answers])

    @cached_property
    def choices(self) -> pd.DataFrame:
        return self._searched("choices")

    @cached_property
    def stability(self) -> pd.DataFrame:
        return self._searched("stability")

    @cached_property
    def optimizers(self) -> pd.DataFrame:
        return self._searched("optimizers")

    @cached_property
    def convergence(self) -> pd.DataFrame:
        return self._searched("convergence")

    @property
    def failed(self) -> bool:
        return bool((self.scores["status"] == "failed").any())

    def _searched(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(
            [row for answer in self.answers for row in getattr(answer.searches, name)]
        )

    def _compared(self, name: str) -> pd.DataFrame:
        rows = [row for answer in self.answers for row in getattr(answer.comparison, name)]
        return tables.frame_of(name, rows)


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
        answers.append(_answer(task, results))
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
    with closing(_results(ordered, workspace, executor, watcher)) as arriving:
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
    cells: Sequence[Cell], workspace: Workspace, executor: Executor, watcher: Watcher | None
) -> Generator[Result, None, None]:
    """Each cell's result, as its last job comes in."""
    waiting: dict[int, dict[range, Outcome | None]] = {}
    unrun: list[Result] = []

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

    for job, outcome in executor.run(jobs(), workspace):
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
        result = join_outcomes(cell, workspace.task(cell), workspace.folds(cell), done)
        yield heard(result, left / len(parts))
    yield from (heard(result, 1) for result in unrun)


def _answer(task: Task, results: Sequence[Result]) -> Answer:
    return Answer(
        task.describe(),
        (*task.table.notes, *task.notes, *_scheme_notes(task, results)),
        task.table.panel,
        task.table.calendar is None and not task.table.grouped,
        compare(task, results),
        tables.predictions_frame(task, results),
        tables.folds_frame(task, results),
        [row for result in results for row in series_scores(task, result)],
        compare_searches(task, results),
    )


def _scheme_notes(task: Task, results: Sequence[Result]) -> Iterator[str]:
    origins = len(np.unique(task.samples.origin[task.test]))
    schemes = {r.cell.validation.name: r for r in results if r.predictions is not None}
    for name, result in schemes.items():
        assert result.folds is not None
        fits, tested = len(result.folds), result.folds["n_test"].sum()
        if hasattr(result.cell.validation.scheme, "refit"):
            spread = f"{counted(fits, 'time')} over {origins:,} origins"
            yield f"{name} fits each model {'at every origin' if fits == origins else spread}."
        elif tested < len(task.test):
            yield f"{name} tests {tested:,} of the {len(task.test):,} samples."
