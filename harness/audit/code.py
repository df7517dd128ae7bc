"""`--code`: a user's feature function or model, tested for look-ahead on their own table."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.audit.checks.finding import Finding
from outsample.audit.checks.lookahead import Output, check_lookahead, gap_cuts, spread_cuts
from outsample.components import locate
from outsample.config.compose import load_option
from outsample.config.plan import spec_of
from outsample.conformance import DATASET, HORIZON, example_frame
from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.columns import choose_features
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read import ReadOptions
from outsample.data_contracts.task import Question
from outsample.data_contracts.time.parse import parse_times
from outsample.data_contracts.wording import describe_error, suggest
from outsample.execution.workspace import Workspace
from outsample.fit.isolation import isolated
from outsample.fit.predict import predict_folds
from outsample.specs import Cell, MetricSpec, Optimizer

FUNCTION_CUTS, MODEL_CUTS = 4, 1
FIRST_CUTS = (0, 1)
"""Lags leave the first rows empty, so filling them from later rows shows only there."""


def load_code(where: str) -> Any:
    """The object that `FILE.py:NAME` names."""
    file, _, name = where.rpartition(":")
    path = Path(file).expanduser().absolute()
    if path.suffix != ".py" or not name.isidentifier():
        raise InputError(f'--code "{where}" must be a file and a name, as in features.py:build.')
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    with redirect_stdout(sys.stderr):
        try:
            return locate(f"{path.stem}.{name}", (str(path.parent),))
        except InputError as error:
            why = describe_error(error.__cause__) if error.__cause__ else str(error)
            raise InputError(f"--code {where}: {why.removeprefix('_target_ ')}") from None


def audit_code(
    code: Any,
    name: str,
    dataset: Dataset | None,
    workspace: Workspace,
    horizon: int | None,
    seed: int,
) -> Finding:
    """`code` is a function from the table to its features, or a model. Without a table, a model
    is tried on a generated series."""
    if hasattr(code, "fit") or hasattr(code, "fit_stack") or hasattr(code, "forward"):
        if dataset is None:
            dataset, workspace, horizon = DATASET, Workspace(example_frame()), HORIZON
        return _model(code, name, dataset, workspace, horizon, seed)
    if dataset is None:
        raise InputError(f"--code {name} needs the table to run on. Give it with --data.")
    if not callable(code):
        raise InputError(f"--code {name} is neither a function of a data frame nor a model.")
    return _function(code, name, dataset, workspace, horizon, seed)


def _function(
    function: Callable[[pd.DataFrame], Any],
    name: str,
    dataset: Dataset,
    workspace: Workspace,
    horizon: int | None,
    seed: int,
) -> Finding:
    """It gets the table in order of group and time. At `horizon=0` it may not use a row's own
    target either, other than by passing the column on."""
    sheet = workspace.sheet(dataset)
    for key in (key for key in (*dataset.time, *dataset.group) if key not in sheet.frame):
        raise InputError(f'{sheet.name} has no column "{key}". {suggest(key, sheet.frame.columns)}')
    if horizon is None and dataset.target and not dataset.release:
        horizon = 0 if choose_features(dataset, sheet) else None  # As in the audit of the data.
    frame = sheet.frame.dropna(subset=list(dataset.time)).reset_index(drop=True)
    times = pd.Series(frame.index)
    if dataset.time:
        times = parse_times(frame, dataset.time, sheet.name, dataset.date_format)
        frame = frame.assign(**{dataset.time[0]: times}) if len(dataset.time) == 1 else frame
    period, periods = pd.factorize(times, sort=True)
    if len(periods) < 2:
        return Finding("lookahead", "not_checked", "Needs a table with two periods or more.")
    keys = [frame.groupby(list(dataset.group)).ngroup()] if dataset.group and dataset.time else []
    order = np.lexsort((period, *keys))
    frame, period = frame.iloc[order].reset_index(drop=True), period[order]

    def compute(table: pd.DataFrame) -> Output:
        own, table = period[table.index], table.reset_index(drop=True)
        try:
            with redirect_stdout(sys.stderr):
                made = function(table)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"--code {name} failed on the table: {describe_error(error)}"
            ) from None
        values = _features(table if made is None else made, name)  # None: changed in place.
        values = values.set_axis(list(map(str, values.columns)), axis=1)
        values = values.loc[:, ~values.columns.duplicated()]
        return Output(values, _periods(values, own, periods, dataset, name))

    fixed = (*dataset.time, *dataset.group, *dataset.known, *dataset.static)
    columns = [column for column in frame if column not in fixed]
    ends = sorted({*FIRST_CUTS, *spread_cuts(period, FUNCTION_CUTS)})
    cuts = sorted({*ends, *gap_cuts(frame[columns], period)})
    known = [column for column in dataset.known if column in frame]
    finding = check_lookahead(frame, period, columns, compute, cuts, name, seed, ends, known)
    if finding.status == "clear" and horizon == 0:
        if not dataset.target:
            raise InputError("At horizon=0, --code needs the target. Name it with --target.")

        def a_period_early(table: pd.DataFrame) -> Output:
            made = compute(table)
            return Output(
                made.values.drop(columns=list(dataset.target), errors="ignore"), made.period - 1
            )

        own = check_lookahead(
            frame, period, dataset.target, a_period_early, [-1, *cuts], name, seed
        )
        if own.status == "found":
            moved = ", ".join(f'"{column}"' for column in own.columns)
            evidence = (
                f"In {name}, the target of a row's own period changes its {moved}. If a row's "
                "features predict a later period, pass horizon=1."
            )
            finding = replace(own, evidence=evidence)
    assumptions = ["the file's order is that of time"] * (not dataset.time)
    assumptions += ["a row's features predict a later period (else pass horizon=0)"] * (
        horizon != 0
    )
    return replace(finding, assumptions=tuple(assumptions))


def _features(made: Any, name: str) -> pd.DataFrame:
    """Of a tuple such as (X, y), the first holds the features."""
    try:
        return pd.DataFrame(made[0] if isinstance(made, tuple) and made else made)
    except (TypeError, ValueError):
        raise InputError(
            f"--code {name} returns a {type(made).__name__} that is not a table. Return the "
            "features as a data frame, a series or a two-dimensional array, or return (X, y)."
        ) from None


def _periods(
    values: pd.DataFrame, period: Ints, periods: pd.Index, dataset: Dataset, name: str
) -> Ints:
    """The period of each row that a function returned: from its time, or else from its index."""
    index = values.index
    if len(dataset.time) == 1 and (time := dataset.time[0]) in (*values.columns, *index.names):
        own = periods.get_indexer(values[time] if time in values else index.get_level_values(time))
        if (own >= 0).all():
            return own
    # A fresh, shorter index says nothing about which rows are left.
    renumbered = len(index) < len(period) and index.equals(pd.RangeIndex(len(index)))
    if index.dtype.kind == "i" and not renumbered and index.isin(range(len(period))).all():
        return period[index]
    if len(index) == len(period):
        return period
    raise InputError(
        f"--code {name} returns {len(index):,} rows for {len(period):,}, and they cannot be "
        "matched. Keep the time column, or return every row."
    )


def _model(
    model: Any, name: str, dataset: Dataset, workspace: Workspace, horizon: int | None, seed: int
) -> Finding:
    """One fit serves all test origins, so the model is shown later rows beside earlier ones."""
    table = workspace.table(dataset, horizon)
    if table.calendar is None:
        return Finding("lookahead", "not_checked", f"Needs a time column (--time) to test {name}.")
    horizon = int(not table.cross_section) if horizon is None else horizon
    spec = spec_of(load_option("model", name, instance=model), horizon)
    scheme = spec_of(load_option("validation", "holdout"), horizon)
    # The corrupted values must not be refused by the dataset's own contract.
    bare = replace(dataset, path=None, source=None, columns={}, read=ReadOptions(), filter={})
    question = Question(horizon, start=dataset.start, last=dataset.last)
    cell = Cell(bare, question, spec, scheme, Optimizer(), seed, MetricSpec.default(table.panel))
    rows, first = np.unique(table.row, return_index=True)
    frame, period = table.sheet.frame.iloc[rows].reset_index(drop=True), table.period[first]

    def compute(changed: pd.DataFrame) -> Output:
        own = Workspace(changed)
        task, folds = own.task(cell), own.folds(cell).folds
        try:
            with isolated(cell.model):
                (predicted,) = predict_folds(task, cell.model, cell.validation, folds, seed)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"--code {name} failed on the table: {describe_error(error)}"
            ) from None
        return Output(
            pd.DataFrame({"prediction": predicted.points}), task.samples.origin[folds[0].test]
        )

    origins = compute(frame).period
    if np.ptp(origins) == 0:
        return Finding("lookahead", "not_checked", "Needs two test origins or more: add rows.")
    fixed = (*dataset.time, *dataset.group, *dataset.known, *dataset.static)
    columns = [column for column in (*dataset.target, *table.features) if column not in fixed]
    finding = check_lookahead(
        frame, period, columns, compute, spread_cuts(origins, MODEL_CUTS), name, seed
    )
    sources = finding.figures["moved"].get("prediction")
    return replace(finding, columns=tuple(sources)) if sources else finding
