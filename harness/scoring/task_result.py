"""The result of one task. It is the same whether the task has just run or is read from a folder."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from outsample.data_contracts.folds import Kind
from outsample.data_contracts.notes import Note

Row = dict[str, Any]
"""One row of a result table, by column. A missing number is NaN."""


@dataclass(frozen=True)
class MetricLabel:
    """What tables and pages know of a metric, without its code."""

    name: str
    title: str
    loss: str
    """The name of its loss in tests.csv. That is "squared" for the default metric."""


@dataclass(frozen=True)
class SchemeLabel:
    kind: Kind
    option: str
    """The name of its option in the config. The scheme's own may add which one it follows."""


@dataclass(frozen=True)
class Outline:
    """What a task asked, and how it was judged. A manifest has one under `questions` per task."""

    dataset: str
    horizon: int
    question: str
    data: str
    """The checksum of its table."""
    scaled: bool
    """Whether it is a panel, whose errors have a scale per series."""
    overlap: int
    """The periods over which its errors overlap."""
    metric: MetricLabel
    baselines: list[str]
    validations: list[str]
    schemes: dict[str, SchemeLabel]
    """Those of `validations` under which any model ran."""
    judges: list[str]
    """The schemes whose ranking counts, or would count but for a leak switch."""
    leading: str | None
    """The temporal or grouped scheme that decides the winner."""
    ranking: list[list[str]]
    """Each model and optimizer, the honest winner first."""
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class TaskResult:
    """One task's outline, its rows of each table, and a way to its predictions."""

    outline: Outline
    tables: Mapping[str, pd.DataFrame]
    """By the stem of the table's file, except for the predictions."""
    predictions: Callable[..., pd.DataFrame]
    """Gives the predictions, or with keywords such as `model="ridge"` only those of some cells."""
    run: str = ""
    """The name of its folder, where several runs share a page."""
    _rows: dict[str, dict[str, list[Row]]] = field(default_factory=dict, repr=False)

    def rows(self, table: str, scheme: str | None = None) -> list[Row]:
        """Give a small table's rows under one scheme, or under all."""
        if table not in self._rows:
            self._rows[table] = defaultdict(list)
            frame = self.tables.get(table, pd.DataFrame())
            for values in frame.to_numpy(dtype=object, na_value=math.nan).tolist():
                row = dict(zip(frame.columns, values, strict=True))
                self._rows[table][row["validation"]].append(row)
        schemes = self.outline.validations if scheme is None else [scheme]
        return [row for name in schemes for row in self._rows[table][name]]

    def part(self, table: str, scheme: str) -> pd.DataFrame:
        """Give a table's rows under one scheme, as a data frame."""
        frame = self.tables.get(table, pd.DataFrame())
        return frame[frame["validation"] == scheme] if len(frame) else frame

    def predictions_of(self, row: Row) -> pd.DataFrame:
        """Give the predictions behind a row of the summary."""
        return self.predictions(**{key: row[key] for key in ("validation", "model", "optimizer")})

    @cached_property
    def scheme(self) -> str:
        """The leading honest scheme, or else the first that has results."""
        return self.outline.leading or [*self.outline.schemes, *self.outline.validations][0]

    @cached_property
    def schemes(self) -> dict[str, str]:
        """The label of each scheme by its name, the leading one first."""
        leaky = {row["validation"] for row in self.rows("summary") if row["leaky"]}
        names = dict.fromkeys([self.scheme, *self.outline.validations])
        return {name: f"{name} (LEAKY)" if name in leaky else name for name in names}

    @property
    def under(self) -> str:
        return f"under {self.schemes[self.scheme]}"

    @cached_property
    def ranked(self) -> list[Row]:
        """The summary under the leading scheme, the best first."""
        return best_first(self.rows("summary", self.scheme))

    def best(self, most: int) -> list[Row]:
        """List the best few of `ranked`, and the best baseline if it is not among them."""
        baseline = next((row for row in self.ranked if row["baseline"]), None)
        return [row for place, row in enumerate(self.ranked) if place < most or row is baseline]

    @cached_property
    def contrast(self) -> list[Row]:
        """The rows that set the leading scheme against the first random one."""
        rows = [row for row in self.rows("contrast") if row["honest"] == self.outline.leading]
        return [row for row in rows if row["validation"] == rows[0]["validation"]]

    def label(self, row: Row) -> str:
        """Name a row's model and optimizer, with a star if a footnote qualifies its results."""
        return f"{entrant(row)} *" if row["model"] in self.marks else entrant(row)

    @cached_property
    def marks(self) -> dict[str, list[str]]:
        """The marks, such as "pretrained", of each model that has any."""
        return {row["model"]: row["marks"].split() for row in self.rows("summary") if row["marks"]}


def best_first(summary: list[Row]) -> list[Row]:
    """Sort the rows that have a rank. On a tie the baseline wins, since it is simpler."""
    ranked = [row for row in summary if row["status"] == "ok"]
    return sorted(ranked, key=lambda row: (row["rank"], not row["baseline"]))


def entrant_name(model: str, optimizer: str) -> str:
    return model if optimizer == "none" else f"{model} + {optimizer}"


def entrant(row: Row) -> str:
    """Name the model of a table's row, with its optimizer if it has one."""
    return entrant_name(row["model"], row["optimizer"])
