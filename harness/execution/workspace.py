"""What jobs work on: the checked tables, and the tasks and folds that follow from them."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from outsample.components import Component
from outsample.data_contracts.columns import key_columns
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.lru import kept
from outsample.data_contracts.read import Sheet, from_frame, read_table
from outsample.data_contracts.table import Table, make_table
from outsample.data_contracts.task import Task, make_task
from outsample.execution.forks import arrow_threads
from outsample.fit.folds import Folds, outer_folds
from outsample.specs import Cell

KEPT = 16


@dataclass(eq=False)
class Workspace:
    """Builds each thing once. Pickled, it holds the tables alone: a worker rebuilds the rest."""

    frame: pd.DataFrame | None = None
    """The data, when it comes from the Python API."""
    tables: dict[tuple[str, bool], Table] = field(default_factory=dict)
    _sheets: dict[str, Sheet] = field(default_factory=dict)
    _default_horizons: dict[str, int] = field(default_factory=dict)
    _tasks: dict[Any, Task] = field(default_factory=dict)
    _folds: dict[Any, Folds] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Workspace, (None, self.tables)

    def table(self, dataset: Dataset, horizon: int | None) -> Table:
        """The table for a horizon. Without one, the data decides between 0 and 1."""
        name = repr(dataset)
        horizon = self._default_horizons.get(name) if horizon is None else horizon
        if horizon is not None and (name, horizon == 0) in self.tables:
            return self.tables[name, horizon == 0]
        table = make_table(dataset, self.sheet(dataset), horizon)
        if horizon is None:
            self._default_horizons[name] = int(not table.cross_section)
        return self.tables.setdefault((name, table.cross_section), table)

    def sheet(self, dataset: Dataset) -> Sheet:
        typed_text = [name for name, column in dataset.columns.items() if column.type == "text"]
        options = replace(
            dataset.read, text=(*dataset.read.text, *typed_text, *key_columns(dataset))
        )
        key = repr((dataset.path, dataset.source, options))
        if key not in self._sheets:
            if dataset.path is not None:
                with arrow_threads():
                    sheet = read_table(Path(dataset.path).expanduser(), options)
            else:
                # Dates in a frame already have their type, which text would lose.
                typed = replace(options, text=(*dataset.read.text, *typed_text, *dataset.group))
                sheet = from_frame(self._source_frame(dataset), typed, dataset.name)
            self._sheets[key] = sheet
        return self._sheets[key]

    def task(self, cell: Cell) -> Task:
        def make() -> Task:
            return make_task(self.table(cell.dataset, cell.question.horizon), cell.question)

        return kept(self._tasks, cell.task_key, make, KEPT)

    def folds(self, cell: Cell) -> Folds:
        validation = cell.validation
        key = cell.task_key, repr(validation), validation.split_seed(cell.seed)
        return kept(
            self._folds, key, lambda: outer_folds(self.task(cell), validation, cell.seed), KEPT
        )

    def _source_frame(self, dataset: Dataset) -> pd.DataFrame:
        if dataset.source is None:
            if self.frame is None:
                raise InputError(f"Dataset {dataset.name} needs a path or a source.")
            return self.frame
        return source_of(dataset).build()


def source_of(dataset: Dataset) -> Component:
    """The function that a dataset's `source` names."""
    settings = dict(dataset.source or {})
    folders = tuple(settings.pop("_folders_", ()))
    return Component(settings.pop("_target_", ""), settings, folders)
