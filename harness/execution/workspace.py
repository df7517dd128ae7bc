"""Load and keep the data that jobs need: validated tables, and their tasks and folds."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from outsample.components import Component
from outsample.data_contracts.columns import key_columns
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.lru import cached
from outsample.data_contracts.read import Sheet, from_frame, read_table
from outsample.data_contracts.table import Table, make_table
from outsample.data_contracts.task import Task, make_task
from outsample.fit.folds import Folds, outer_folds
from outsample.specs import Cell

KEPT_FOLDS = 16
KEPT_TASKS = 3
KEPT_VALUES = 50_000_000
"""The most values that the tables in memory may hold in total.

Beyond it, the least recently used tables are freed, and read again when they are needed.
"""

TableKey = tuple[str, bool]
"""Identifies a table: the `repr` of its dataset, and whether it is built for horizon 0."""


@dataclass(frozen=True)
class TableFacts:
    """A small summary of a table, which is kept after the table itself is freed from memory.

    It has the checksum, the row count, whether the table is a panel, and the dtype of its times.
    """

    checksum: str
    rows: int
    panel: bool
    time_type: str


@dataclass(eq=False)
class Workspace:
    """Builds tables, tasks and folds on first use, and keeps the most recently used in memory."""

    frame: pd.DataFrame | None = None
    """The data, when it comes from the Python API."""
    tables: dict[TableKey, Table] = field(default_factory=dict)
    _facts: dict[TableKey, TableFacts] = field(default_factory=dict)
    _sheets: dict[str, Sheet] = field(default_factory=dict)
    _default_horizons: dict[str, int] = field(default_factory=dict)
    _tasks: dict[Any, Task] = field(default_factory=dict)
    _folds: dict[Any, Folds] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table) -> "Workspace":
        """Make a worker's workspace, from the one table that it has been sent."""
        return cls(tables={(repr(table.dataset), table.cross_section): table})

    def table(self, dataset: Dataset, horizon: int | None) -> Table:
        """Return a dataset's table for a horizon, reading and checking it unless it is in memory.

        If `horizon` is None, it is taken as 0 if the data is a cross-section, and as 1 otherwise.
        """
        name = repr(dataset)
        horizon = self._default_horizons.get(name) if horizon is None else horizon
        table = None if horizon is None else self.tables.pop((name, horizon == 0), None)
        if table is None:
            table = make_table(dataset, self.sheet(dataset), horizon)
            facts = self._facts.get((name, table.cross_section))
            if facts and facts.checksum != table.checksum:
                raise InputError(f"The data of {dataset.name} changed while it was in use.")
            if horizon is None:
                self._default_horizons[name] = int(not table.cross_section)
            self._make_room(_size(table))
        return self.tables.setdefault((name, table.cross_section), table)

    def facts(self, cell: Cell) -> TableFacts:
        """Return a summary of a cell's table, such as its checksum and row count.

        The summary is cached, so a table that was freed from memory need not be read again.
        """
        if cell.table_key not in self._facts:
            self._facts[cell.table_key] = _facts_of(self.table(cell.dataset, cell.question.horizon))
        return self._facts[cell.table_key]

    def _make_room(self, needed: int) -> None:
        while self.tables and needed + sum(map(_size, self.tables.values())) > KEPT_VALUES:
            key = next(iter(self.tables))
            self._facts[key] = _facts_of(self.tables.pop(key))

    def sheet(self, dataset: Dataset) -> Sheet:
        """Read a dataset's file or data frame, without checking it against its contract."""
        typed_text = [name for name, column in dataset.columns.items() if column.type == "text"]
        options = replace(
            dataset.read, text=(*dataset.read.text, *typed_text, *key_columns(dataset))
        )

        def read() -> Sheet:
            if dataset.path is not None:
                return read_table(Path(dataset.path).expanduser(), options)
            # Dates in a frame already have their type, which text would lose.
            typed = replace(options, text=(*dataset.read.text, *typed_text, *dataset.group))
            return from_frame(self._source_frame(dataset), typed, dataset.name)

        return cached(self._sheets, repr((dataset.path, dataset.source, options)), read, KEPT_TASKS)

    def task(self, cell: Cell) -> Task:
        def make() -> Task:
            return make_task(self.table(cell.dataset, cell.question.horizon), cell.question)

        return cached(self._tasks, cell.task_key, make, KEPT_TASKS)

    def folds(self, cell: Cell) -> Folds:
        validation = cell.validation
        key = cell.task_key, repr(validation), validation.split_seed(cell.seed)
        return cached(
            self._folds,
            key,
            lambda: outer_folds(self.task(cell), validation, cell.seed),
            KEPT_FOLDS,
        )

    def _source_frame(self, dataset: Dataset) -> pd.DataFrame:
        if dataset.source is None:
            if self.frame is None:
                raise InputError(f"Dataset {dataset.name} needs a path or a source.")
            return self.frame
        return source_of(dataset).build()


def _size(table: Table) -> int:
    return len(table.target) * (len(table.features) + 1) + table.sheet.frame.size


def _facts_of(table: Table) -> TableFacts:
    time_type = table.calendar.labels(table.period[:1]).dtype if table.calendar else "str"
    return TableFacts(table.checksum, len(table.target), table.panel, str(time_type))


def source_of(dataset: Dataset) -> Component:
    """Return the function that loads or generates a dataset, with its arguments, from `source`."""
    settings = dict(dataset.source or {})
    folders = tuple(settings.pop("_folders_", ()))
    return Component(settings.pop("_target_", ""), settings, folders)
