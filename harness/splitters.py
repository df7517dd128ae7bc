"""The schemes as scikit-learn `cv=` splitters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.config import Override, Request, compose, expand
from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.dataset import as_list
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.task import make_task
from outsample.splitting import outer_folds
from outsample.workspace import Workspace

PLACEHOLDER = "outsample target"


@dataclass(frozen=True, eq=False)
class Splitter:
    """Fixed folds over the rows of one data frame, by position."""

    folds: Sequence[tuple[Ints, Ints]]
    rows: int

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Ints, Ints]]:
        rows = self.rows if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if rows != self.rows:
            raise InputError(
                f"The splitter was made for {self.rows:,} rows, but is given {rows:,}."
            )
        return iter(self.folds)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self.folds)

    def __repr__(self) -> str:
        return f"Splitter({len(self.folds)} folds of {self.rows:,} rows)"


def splitter(
    scheme: str,
    data: pd.DataFrame,
    *,
    time: str | Sequence[str] | None = None,
    group: str | Sequence[str] | None = None,
    horizon: int = 1,
    seed: int = 0,
    **settings: Any,
) -> Splitter:
    """A scheme's checked folds over the rows of `data`, for `cv=`.

    `time` is each row's target time, and its features are taken to be from `horizon` periods
    earlier: a temporal fold trains on the rows at least that far before its first test row.
    `settings` are the scheme's keys, such as `start`, `refit`, `gap` or `folds`.
    """
    if horizon < 1:
        raise InputError(f"horizon is {horizon}. Give 1 or more: 1 trains on all earlier periods.")
    # To the harness these are separate rows whose targets come out late.
    keys: dict[str, Any] = {
        "name": "data",
        "target": [PLACEHOLDER],
        "time": as_list(time),
        "group": as_list(group),
    }
    keys |= {"features": [], "delay": {PLACEHOLDER: horizon - 1}}
    asked = {"validation": scheme, "model": "mean", "horizon": 0}
    asked |= {f"validation.{key}": value for key, value in settings.items()}
    study, _ = compose(
        Request([Override(key, (value,)) for key, value in asked.items()], data=keys)
    )
    workspace = Workspace(data.assign(**{PLACEHOLDER: np.arange(len(data), dtype=float)}))
    cell = expand(study, workspace.table)[0]
    task = make_task(workspace.table(cell.dataset, 0), cell.question)
    if cell.validation.kind != "temporal" and (cell.question.start, cell.question.last) == (
        None,
        None,
    ):
        task = replace(task, test=np.arange(len(task.samples)))
    try:
        folds = outer_folds(task, cell.validation, seed).folds
    except NotApplicable as error:
        raise InputError(f"{error}.") from None
    row = task.samples.actual.astype(np.int64)
    return Splitter(
        [(np.sort(row[fold.train]), np.sort(row[fold.test])) for fold in folds], len(data)
    )
