"""The Python API: the command line's code, on a data frame."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.config import Override, Request, Study, compose, expand
from outsample.config.compose import AXES
from outsample.data_contracts.arrays import Ints, as_index
from outsample.data_contracts.dataset import as_list
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.task import make_task
from outsample.execution.workspace import Workspace
from outsample.fit.folds import outer_folds
from outsample.runs.evaluation import Evaluation, run_study
from outsample.runs.run import plan, run_tasks
from outsample.scoring.tables import predictions_frame, stack
from outsample.specs import RunSettings

Columns = str | Sequence[str] | None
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


def evaluate(
    data: pd.DataFrame | str | PathLike[str],
    *,
    target: str | Sequence[str],
    time: Columns = None,
    group: Columns = None,
    features: Columns = None,
    drop: Columns = None,
    known: Columns = None,
    static: Columns = None,
    models: Sequence[Any] | Mapping[str, Any] | str | None = None,
    validation: str | Sequence[str] | None = None,
    optimizer: str | Sequence[str] | None = None,
    horizon: int | Sequence[int] | None = None,
    steps: int | Sequence[int] | None = None,
    seed: int | Sequence[int] | None = None,
    interval: float | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    out: str | PathLike[str] | None = None,
) -> Evaluation:
    """Compare models on a data frame or a file, as `outsample run --data` does.

    `models` holds names and estimator objects; a mapping gives the objects names. Several values
    of `validation`, `optimizer`, `horizon`, `steps` or `seed` are a sweep. `overrides` sets any
    other key: `{"validation.start": 2015}`, or `["model.alpha=1,10"]` in Hydra's grammar.
    Results are written only with `out`. Bad input raises `InputError`.
    """
    columns = {"target": target, "time": time, "group": group, "features": features}
    columns |= {"drop": drop, "known": known, "static": static}
    axes: dict[str, Any] = {"validation": validation, "optimizer": optimizer, "seed": seed}
    axes |= {"horizon": horizon, "steps": steps, "interval": interval, "out": out and str(out)}
    study, settings, workspace = _ask(data, columns, models, axes, overrides)
    return run_study(study, settings, workspace, save=settings.out is not None)


def backtest(
    data: pd.DataFrame | str | PathLike[str],
    *,
    target: str | Sequence[str],
    time: Columns = None,
    group: Columns = None,
    model: Any = "ridge",
    validation: str = "rolling",
    horizon: int | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
) -> pd.DataFrame:
    """One model's predictions alone: `evaluate` without its baselines, scores and tests.

    The contracts still hold. If the model fails, this raises `RuntimeError`.
    """
    columns = {"target": target, "time": time, "group": group}
    axes = {"validation": validation, "horizon": horizon}
    study, settings, workspace = _ask(data, columns, [model], axes, overrides)
    cells = plan(study.with_options("baseline", []), workspace)
    frames = []
    # The run ends before a failure is raised, or the next call would resume it.
    for task, results in list(run_tasks(cells, workspace, settings)):
        for result in (result for result in results if result.status != "ok"):
            error = RuntimeError if result.status == "failed" else InputError
            raise error(f"{result.cell.model.name}: {result.reason}")
        frames.append(predictions_frame(task, results))
    return stack(frames)


def _ask(
    data: Any,
    columns: Mapping[str, Any],
    models: Any,
    root: Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str],
) -> tuple[Study, RunSettings, Workspace]:
    keys: dict[str, Any] = {key: _values(own) for key, own in columns.items() if own is not None}
    frame = None
    if isinstance(data, str | PathLike):
        keys |= {"name": Path(data).stem, "path": str(Path(data).expanduser().absolute())}
    else:
        frame, keys["name"] = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data), "data"
    names, estimators = _models(models)
    asked: list[Any] = list(as_list(overrides))
    if isinstance(overrides, Mapping):
        asked = [Override(k.lstrip("+"), (v,), add=k.startswith("+")) for k, v in overrides.items()]
    for key, value in {**root, "model": names}.items():
        if value is not None:
            asked.append(Override(key, (_values(value) if key in AXES else value,)))
    return *compose(Request(asked, True, data=keys, estimators=estimators)), Workspace(frame)


def _values(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _models(models: Any) -> tuple[list[str] | None, dict[str, Any]]:
    """Every model's name, and the objects by name. An unnamed object takes its class's."""
    if models is None:
        return None, {}
    if isinstance(models, Mapping):
        if renamed := [
            name for name, own in models.items() if isinstance(own, str) and own != name
        ]:
            raise InputError(
                f'models["{renamed[0]}"] renames a configured model. Give it its own name.'
            )
        return list(models), {name: own for name, own in models.items() if not isinstance(own, str)}
    names, objects = list[str](), {}
    for model in as_list(models):
        name = model
        if not isinstance(model, str):
            name = stem = (model if isinstance(model, type) else type(model)).__name__
            for copy in range(2, len(names) + 2):
                name = f"{stem} {copy}" if name in names else name
            objects[name] = model
        names.append(name)
    return names, objects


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
        [(np.sort(row[as_index(fold.train)]), np.sort(row[fold.test])) for fold in folds], len(data)
    )
