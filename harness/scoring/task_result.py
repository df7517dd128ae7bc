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
    """A metric's name, display title and loss name, so that reports need not import its code."""

    name: str
    title: str
    loss: str
    """The name of its loss in tests.csv. That is "squared" for RMSE, scaled on a panel."""


@dataclass(frozen=True)
class SchemeLabel:
    kind: Kind
    option: str
    """The scheme's name in the config, such as "random".

    Its name in results can be longer, such as "random beside rolling", to say whose test periods it
    shares.
    """


@dataclass(frozen=True)
class Outline:
    """A summary of one task: its dataset, horizon, metric, schemes and ranking of models.

    A run's manifest stores one for each task, under `questions`.
    """

    dataset: str
    horizon: int
    first_step: int
    """The first step that is scored. It is below the horizon for a path."""
    question: str
    data: str
    """The checksum of the task's data table."""
    scaled: bool
    """Whether the data is a panel, so that each series' errors are divided by its own scale."""
    overlap: int
    """The number of consecutive periods whose forecast errors overlap, or 1 if none do."""
    spacing: int
    """The number of periods from one test origin to the next."""
    metric: MetricLabel
    baselines: list[str]
    validations: list[str]
    schemes: dict[str, SchemeLabel]
    """The schemes under which at least one model ran successfully, by name."""
    judges: list[str]
    """The names of the schemes that may rank the models on this data, including leaky ones."""
    leading: str | None
    """The name of the honest temporal or grouped scheme that decides the winner, if any."""
    ranking: list[list[str]]
    """The [model, optimizer] pairs, best first under the honest scheme. Empty without one."""
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class TaskResult:
    """One task's results: a summary, its result tables, and a function to get its predictions."""

    outline: Outline
    tables: Mapping[str, pd.DataFrame]
    """The result tables except the predictions, keyed by file name without the extension."""
    predictions: Callable[..., pd.DataFrame]
    """Gives the predictions, or with keywords such as `model="ridge"` only those of some cells."""
    run: str = ""
    """The name of the run's folder, if one report covers several runs. Otherwise ""."""
    _rows: dict[str, dict[str, list[Row]]] = field(default_factory=dict, repr=False)

    def rows(self, table: str, scheme: str | None = None) -> list[Row]:
        """Return the named result table's rows as dicts, for one scheme or, by default, all."""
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
        """Return the predictions of the model, optimizer and scheme that a summary row names."""
        return self.predictions(**{key: row[key] for key in ("validation", "model", "optimizer")})

    @cached_property
    def scheme(self) -> str:
        """The name of the main scheme, under which reports rank the models.

        It is the honest scheme that decides the winner, or else the first scheme that has results.
        """
        return self.outline.leading or [*self.outline.schemes, *self.outline.validations][0]

    @cached_property
    def schemes(self) -> dict[str, str]:
        """A mapping from each scheme's name to its display label, with the main scheme first.

        The label is the name, followed by "(LEAKY)" if the scheme has a leak switch on.
        """
        leaky = {row["validation"] for row in self.rows("summary") if row["leaky"]}
        names = dict.fromkeys([self.scheme, *self.outline.validations])
        return {name: f"{name} (LEAKY)" if name in leaky else name for name in names}

    @property
    def under(self) -> str:
        return f"under {self.schemes[self.scheme]}"

    @cached_property
    def ranked(self) -> list[Row]:
        """The summary rows of the models that ran under the main scheme, the best first."""
        return best_first(self.rows("summary", self.scheme))

    def best(self, most: int) -> list[Row]:
        """Return the summary rows of the `most` best models, plus the best baseline if missing."""
        baseline = next((row for row in self.ranked if row["baseline"]), None)
        return [row for place, row in enumerate(self.ranked) if place < most or row is baseline]

    @cached_property
    def contrast(self) -> list[Row]:
        """A row per model with its optimism: how much lower a random split makes its error look.

        It compares the honest scheme that decides the winner with the first random scheme.
        """
        rows = [row for row in self.rows("contrast") if row["honest"] == self.outline.leading]
        return [row for row in rows if row["validation"] == rows[0]["validation"]]

    def label(self, row: Row) -> str:
        """Return the display name of a row's model and optimizer.

        A star is added if the model has a caveat, such as being pretrained, that a footnote
        explains.
        """
        return f"{entrant(row)} *" if row["model"] in self.marks else entrant(row)

    @cached_property
    def marks(self) -> dict[str, list[str]]:
        """The caveats, such as "pretrained", of each model that has any, by the model's name."""
        return {row["model"]: row["marks"].split() for row in self.rows("summary") if row["marks"]}


def best_first(summary: list[Row]) -> list[Row]:
    """Return the summary rows that ran successfully, sorted by rank. A baseline wins a tie."""
    ranked = [row for row in summary if row["status"] == "ok"]
    return sorted(ranked, key=lambda row: (row["rank"], not row["baseline"]))


def entrant_name(model: str, optimizer: str) -> str:
    return model if optimizer == "none" else f"{model} + {optimizer}"


def entrant(row: Row) -> str:
    """Name the model of a table's row, with its optimizer if it has one."""
    return entrant_name(row["model"], row["optimizer"])
