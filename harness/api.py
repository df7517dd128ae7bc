"""The Python API: the command line's code, on a data frame."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.config import Override, Request, Study, compose
from outsample.config.compose import AXES, load_option
from outsample.config.options import require_keys, variants
from outsample.config.plan import question_for, spec_of
from outsample.config.validate import typed
from outsample.data_contracts.arrays import Ints, as_index
from outsample.data_contracts.dataset import Dataset, as_list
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
    steps: int | str | Sequence[int | str] | None = None,
    seed: int | Sequence[int] | None = None,
    metric: str | None = None,
    interval: float | None = None,
    quantiles: Sequence[float] | None = None,
    overrides: Mapping[str, Any] | Sequence[str] = (),
    out: str | PathLike[str] | None = None,
) -> Evaluation:
    """Compare models on a data frame or a file, as `outsample run --data` does.

    The baselines always run too. By default each model is tested under the honest scheme for the
    data and under a random split, so that the result shows how much the random split flatters it.

    Parameters
    ----------
    data
        A data frame, or the path of a CSV, Excel or Parquet file.
    target
        The column to predict. Several columns are one series each.
    time
        The column with the date or year, or several such as date and hour. Without it, each row is
        estimated from its own columns.
    group
        The column or columns that name each series or subject.
    features
        The columns to learn from. By default, all the others.
    drop
        Columns to leave out.
    known
        Columns whose future values are known in advance, such as a holiday or a planned price.
    static
        Columns that are constant within each series.
    models
        Names of configured models, and estimator objects. A mapping gives the objects names.
        By default, `ridge` and `xgboost`.
    validation
        The name of a scheme, such as `rolling`, or several.
    optimizer
        The name of an optimizer that tunes each model inside each fold, or several.
    horizon
        How many periods ahead to forecast. 0 estimates each row from its own columns.
    steps
        In place of `horizon`: score the whole path from one period ahead to this many, or a range
        of steps such as `"13-36"`.
    seed
        The seed of splits, models and searches. Several values give a mean and a spread.
    metric
        The score that decides ranks, tests and searches, such as `mae` or `wql`. By default, `rmse`
        for one series or separate rows, and `mase` for a panel, or `rmsse` if it is intermittent.
    interval
        A level such as 0.9, to add prediction intervals and score their coverage.
    quantiles
        Levels such as `[0.1, 0.5, 0.9]`, to predict those quantiles and score them.
    overrides
        Any other key, as in `{"validation.start": 2015}`. A list holds overrides
        in Hydra's grammar, as in `["model.alpha=1,10"]`.
    out
        A folder for the tables and the report. Without it, nothing is written.

    Returns
    -------
    An `Evaluation`. Print it for the table and the verdict, or read its data frames.

    Raises
    ------
    InputError
        If the data or a setting is wrong. A model that fails raises nothing: see `failed`.

    Examples
    --------
    >>> sales = pd.DataFrame({"year": range(1990, 2020), "units": np.arange(30.0) ** 2})
    >>> result = evaluate(sales, target="units", time="year", models=["ridge"])
    >>> honest = result.summary.query("validation == 'rolling'")
    >>> honest.sort_values("rank")["model"].tolist()
    ['ridge', 'drift', 'naive', 'recent_mean']
    """
    columns = {"target": target, "time": time, "group": group, "features": features}
    columns |= {"drop": drop, "known": known, "static": static}
    axes: dict[str, Any] = {"validation": validation, "optimizer": optimizer, "seed": seed}
    axes |= {"horizon": horizon, "steps": steps, "interval": interval, "out": out and str(out)}
    axes |= {"metric": metric, "quantiles": None if quantiles is None else _values(quantiles)}
    study, settings, workspace = _compose(data, columns, models, axes, overrides)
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
    """Give one model's out-of-sample predictions, without baselines, scores or tests.

    The data and the folds are still checked against their contracts. The parameters are those of
    `evaluate`, with one `model`: a configured name or an estimator object.

    Returns
    -------
    A data frame with a row per test sample, which has `origin`, `time`, `actual` and `predicted`.

    Raises
    ------
    InputError
        If the data or a setting is wrong.
    RuntimeError
        If the model fails.

    Examples
    --------
    >>> sales = pd.DataFrame({"year": range(1990, 2020), "units": np.arange(30.0) ** 2})
    >>> last_two = {"validation.last": 2}
    >>> rows = backtest(sales, target="units", time="year", model="naive", overrides=last_two)
    >>> rows[["origin", "time", "actual", "predicted"]]
       origin  time  actual  predicted
    0    2017  2018   784.0      729.0
    1    2018  2019   841.0      784.0
    """
    columns = {"target": target, "time": time, "group": group}
    axes = {"validation": validation, "horizon": horizon}
    study, settings, workspace = _compose(data, columns, [model], axes, overrides)
    cells = plan(study.with_options("baseline", []), workspace)
    frames = []
    # The run ends before a failure is raised, or the next call would resume it.
    for task, results in list(run_tasks(cells, workspace, settings)):
        for result in (result for result in results if result.status != "ok"):
            error = RuntimeError if result.status == "failed" else InputError
            raise error(f"{result.cell.model.name}: {result.reason}")
        frames.append(predictions_frame(task, results))
    return stack(frames)


def _compose(
    data: Any,
    columns: Mapping[str, Any],
    models: Any,
    root: Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str],
) -> tuple[Study, RunSettings, Workspace]:
    """Turn the Python API's arguments into a study, its run settings and a workspace for its data.

    `columns` maps roles such as "target" to column names. `root` has values for top-level config
    keys, such as `horizon` and `seed`.
    """
    keys: dict[str, Any] = {
        key: _values(names) for key, names in columns.items() if names is not None
    }
    frame = None
    if isinstance(data, str | PathLike):
        keys |= {"name": Path(data).stem, "path": str(Path(data).expanduser().absolute())}
    else:
        frame, keys["name"] = data if isinstance(data, pd.DataFrame) else pd.DataFrame(data), "data"
    names, estimators = _models(models)
    changes: list[Any] = list(as_list(overrides))
    if isinstance(overrides, Mapping):
        changes = [
            Override(k.lstrip("+"), (v,), add=k.startswith("+")) for k, v in overrides.items()
        ]
    for key, value in {**root, "model": names}.items():
        if value is not None:
            changes.append(Override(key, (_values(value) if key in AXES else value,)))
    return *compose(Request(changes, True, data=keys, estimators=estimators)), Workspace(frame)


def _values(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _models(models: Any) -> tuple[list[str] | None, dict[str, Any]]:
    """Split the API's `models` argument into all the models' names, and estimator objects by name.

    An object given without a name is named after its class, with a number added if that name is
    taken. The list of names is None if `models` is None.
    """
    if models is None:
        return None, {}
    if isinstance(models, Mapping):
        if renamed := [
            name for name, model in models.items() if isinstance(model, str) and model != name
        ]:
            raise InputError(
                f'models["{renamed[0]}"] renames a configured model. Give it its own name.'
            )
        return list(models), {
            name: model for name, model in models.items() if not isinstance(model, str)
        }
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
    """Make a scikit-learn `cv=` splitter from a scheme, for the rows of one data frame.

    Parameters
    ----------
    scheme
        The name of a scheme, such as `rolling` or `grouped`.
    data
        The rows to split, in any order. Only their `time` and `group` matter.
    time
        The column with the time of each row's target.
    group
        The column that names each series or subject.
    horizon
        How many periods before its target a row's features are known. A temporal fold trains on
        the rows at least that far before its first test row.
    seed
        The seed of a shuffled scheme.
    **settings
        The scheme's keys, such as `start`, `last`, `refit`, `gap` or `folds`.

    Examples
    --------
    >>> rows = pd.DataFrame({"year": range(2000, 2006)})
    >>> cv = splitter("rolling", rows, time="year", horizon=2, last=2)
    >>> [(train.tolist(), test.tolist()) for train, test in cv.split(rows)]
    [([0, 1, 2], [4]), ([0, 1, 2, 3], [5])]
    """
    if horizon < 1:
        raise InputError(f"horizon is {horizon}. Give 1 or more: 1 trains on all earlier periods.")
    option = load_option("validation", scheme)
    overrides = [Override(key, (value,)) for key, value in settings.items()]
    require_keys("validation", [option], overrides)
    validation = spec_of(variants([option], overrides)[0], horizon=0)
    # To the harness these are separate rows, whose targets come out late. Any target will do.
    keys = {"target": PLACEHOLDER, "time": time, "group": group, "features": []}
    dataset = typed(Dataset, keys | {"delay": {PLACEHOLDER: horizon - 1}}, "dataset")
    workspace = Workspace(data.assign(**{PLACEHOLDER: np.arange(len(data), dtype=float)}))
    task = make_task(workspace.table(dataset, 0), question_for(validation, dataset, 0))
    if validation.kind != "temporal" and validation.start is None and validation.last is None:
        task = replace(task, test=np.arange(len(task.samples)))
    try:
        folds = outer_folds(task, validation, seed).folds
    except NotApplicable as error:
        raise InputError(f"{error}.") from None
    row = task.table.row[task.samples.entry]
    positions = [(np.sort(row[as_index(fold.train)]), np.sort(row[fold.test])) for fold in folds]
    return Splitter(positions, len(data))
