"""What a run found: an answer per task, and the tables that they add up to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import pandas as pd

from outsample.data_contracts.arrays import uniques
from outsample.data_contracts.columns import LOOKS_LIKE_TIME
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import counted
from outsample.scoring import tables
from outsample.scoring.compare import Comparison, Row, compare
from outsample.scoring.results import Result, series_scores
from outsample.scoring.searches import Searches, compare_searches

BATCH_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Answer:
    """One task's question and results."""

    task: Task
    results: Sequence[Result]
    comparison: Comparison
    searches: Searches

    @classmethod
    def of(cls, task: Task, results: Sequence[Result]) -> "Answer":
        task.built.clear()
        return cls(task, results, compare(task, results), compare_searches(task, results))

    @property
    def question(self) -> str:
        return self.task.describe()

    @property
    def scaled(self) -> bool:
        """Whether errors are scaled per series, as on a panel."""
        return self.task.table.panel

    @property
    def unordered(self) -> bool:
        """Whether the rows have neither time nor groups, declared or not."""
        table = self.task.table
        hidden = any(LOOKS_LIKE_TIME in note for note in table.notes)
        return table.calendar is None and not table.grouped and not hidden

    @cached_property
    def notes(self) -> tuple[str, ...]:
        own = *self.comparison.notes, *self._scheme_notes()
        return *self.task.table.notes, *self.task.notes, *own

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return tables.predictions_frame(self.task, self.results)

    def outline(self) -> dict[str, Any]:
        """For the manifest. `ranking` has each model and optimizer, the honest winner first."""
        rows, leading = self.comparison.summary, self.comparison.leading
        # Separate rows with neither time nor groups have no better scheme than a random one.
        separate = self.task.table.calendar is None and not self.task.table.grouped
        sound = (row["validation"] for row in rows if separate and not row["leaky"])
        judge = leading or next(sound, None)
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

    def _scheme_notes(self) -> Iterator[str]:
        task = self.task
        origins = len(uniques(task.samples.origin[task.test]))
        schemes = {r.cell.validation.name: r for r in self.results if r.folds is not None}
        for name, result in schemes.items():
            assert result.folds is not None
            fits, tested = len(result.folds), result.folds["n_test"].sum()
            if hasattr(result.cell.validation.scheme, "refit"):
                spread = f"{counted(fits, 'time')} over {origins:,} origins"
                yield f"{name} fits each model {'at every origin' if fits == origins else spread}."
            elif tested < len(task.test):
                yield f"{name} tests {tested:,} of the {len(task.test):,} samples."


@dataclass(frozen=True, eq=False)
class Run:
    """A study's results, as the tables that `outsample run` writes."""

    answers: Sequence[Answer]

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return tables.stack(list(self.prediction_batches()))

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
        return tables.stack([series_scores(own.task, own.results) for own in self.answers])

    @cached_property
    def folds(self) -> pd.DataFrame:
        return tables.stack([tables.folds_frame(own.task, own.results) for own in self.answers])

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
        return any(result.status == "failed" for own in self.answers for result in own.results)

    @property
    def reuse_note(self) -> str:
        """A sentence on how many fits came from the cache. Empty if none did."""
        results = [result for answer in self.answers for result in answer.results]
        reused = sum(result.reused for result in results)
        fits = sum(len(result.folds) for result in results if result.folds is not None)
        return f"Reused {reused:,} of {counted(fits, 'fit')} from the cache." if reused else ""

    def prediction_batches(self) -> Iterator[pd.DataFrame]:
        """`predictions` a batch at a time. Times are text if some are years and some dates."""
        kinds = {str(tables.time_labels(own.task, own.task.test[:1]).dtype) for own in self.answers}
        as_text = {"origin": "str", "time": "str"} if len(kinds) > 1 else {}
        batches = (batch for own in self.answers for batch in _batches(own))
        first = next(batches, (self.answers[0].task, self.answers[0].results))
        for task, results in chain([first], batches):
            frame = tables.predictions_frame(task, results)
            yield frame.astype(as_text) if as_text else frame

    def predictions_of(self, row: Row) -> pd.DataFrame:
        """Those of one row of `summary`, for its charts."""
        keys = ("dataset", "horizon", "validation", "model", "optimizer")
        for answer in self.answers:
            if any(answer.comparison.scores[0][key] != row[key] for key in keys[:2]):
                continue
            scores = zip(answer.results, answer.comparison.scores, strict=True)
            if own := [result for result, cell in scores if all(cell[k] == row[k] for k in keys)]:
                return tables.predictions_frame(answer.task, own, charted=True)
        return pd.DataFrame()

    def _searched(self, name: str) -> pd.DataFrame:
        return pd.DataFrame([row for own in self.answers for row in getattr(own.searches, name)])

    def _compared(self, name: str) -> pd.DataFrame:
        rows = [row for answer in self.answers for row in getattr(answer.comparison, name)]
        return tables.frame_of(name, rows)


def _batches(answer: Answer) -> Iterator[tuple[Task, Sequence[Result]]]:
    """The results that have predictions: small ones together, and a large one in pieces."""
    scored = [result for result in answer.results if result.status == "ok"]
    if cells := BATCH_ROWS // max(result.size for result in answer.results):
        yield from ((answer.task, scored[at : at + cells]) for at in range(0, len(scored), cells))
    else:
        yield from ((answer.task, [piece]) for own in scored for piece in own.pieces(BATCH_ROWS))
