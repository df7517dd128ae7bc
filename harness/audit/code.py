"""Test a user's feature function or model for look-ahead on their own table (`--code`)."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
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
from outsample.data_contracts.question import Question
from outsample.data_contracts.read import ReadOptions
from outsample.data_contracts.time.parse import parse_times
from outsample.data_contracts.wording import describe_error, suggest
from outsample.execution.workspace import Workspace
from outsample.fit.isolation import isolated
from outsample.fit.predict import predict_folds
from outsample.specs import Cell, MetricSpec, Optimizer

FUNCTION_CUTS, MODEL_CUTS = 4, 1
"""How many cut-off periods the look-ahead test spreads over a table, for a function and a model.

The test alters the data after each cut-off, and checks that no earlier output changes.
"""
FIRST_CUTS = (0, 1)
"""The period numbers that the look-ahead test of a feature function always uses as cut-offs.

Lagged features are empty in the first rows, so filling them from later rows shows up there.
"""


def load_code(where: str) -> Any:
    """Import the object that `FILE.py:NAME` names."""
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
    """Test whether a user's model or feature function uses data from later periods.

    `code` is the model, or a function that computes features from a table, and `name` is what
    messages call it. If `dataset` is None, a model is tested on a generated series, and a function
    raises an InputError.
    """
    if hasattr(code, "fit") or hasattr(code, "fit_stack") or hasattr(code, "forward"):
        if dataset is None:
            dataset, workspace, horizon = DATASET, Workspace(example_frame()), HORIZON
        return _audit_model(code, name, dataset, workspace, horizon, seed)
    if dataset is None:
        raise InputError(f"--code {name} needs the table to run on. Give it with --data.")
    if not callable(code):
        raise InputError(f"--code {name} is neither a function of a data frame nor a model.")
    return _audit_function(code, name, dataset, workspace, horizon, seed)


@contextmanager
def _reporting_failure(name: str) -> Iterator[None]:
    """Turn an error or an exit in the user's code `name` into an InputError."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"--code {name} failed on the table: {describe_error(error)}") from None


def _audit_function(
    function: Callable[[pd.DataFrame], Any],
    name: str,
    dataset: Dataset,
    workspace: Workspace,
    horizon: int | None,
    seed: int,
) -> Finding:
    """Test a feature function for look-ahead. It gets the table sorted by group and time.

    At `horizon=0` a row's features may not depend on that row's own target either, although the
    function may return the target column itself.
    """
    sheet = workspace.sheet(dataset)
    for key in (key for key in (*dataset.time, *dataset.group) if key not in sheet.frame):
        raise InputError(f'{sheet.name} has no column "{key}". {suggest(key, sheet.frame.columns)}')
    if horizon is None and dataset.target and not (dataset.release or dataset.steps):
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
        input_periods = period[table.index]
        table = table.reset_index(drop=True)
        with _reporting_failure(name), redirect_stdout(sys.stderr):
            returned = function(table)
        # A function that returns None has changed the table in place.
        values = _features(table if returned is None else returned, name)
        values = values.set_axis(list(map(str, values.columns)), axis=1)
        values = values.loc[:, ~values.columns.duplicated()]
        return Output(values, _periods(values, input_periods, periods, dataset, name))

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
            output = compute(table)
            return Output(
                output.values.drop(columns=list(dataset.target), errors="ignore"), output.period - 1
            )

        same_period = check_lookahead(
            frame, period, dataset.target, a_period_early, [-1, *cuts], name, seed
        )
        if same_period.status == "found":
            moved = ", ".join(f'"{column}"' for column in same_period.columns)
            evidence = (
                f"In {name}, the target of a row's own period changes its {moved}. If a row's "
                "features predict a later period, pass horizon=1."
            )
            finding = replace(same_period, evidence=evidence)
    assumptions = [] if dataset.time else ["the file's order is that of time"]
    if horizon != 0:
        assumptions.append("a row's features predict a later period (else pass horizon=0)")
    return replace(finding, assumptions=tuple(assumptions))


def _features(result: Any, name: str) -> pd.DataFrame:
    """Convert what the user's feature function `name` returned into a frame of features.

    Of a tuple such as (X, y), take the first item.
    """
    try:
        return pd.DataFrame(result[0] if isinstance(result, tuple) and result else result)
    except (TypeError, ValueError):
        raise InputError(
            f"--code {name} returns a {type(result).__name__} that is not a table. Return the "
            "features as a data frame, a series or a two-dimensional array, or return (X, y)."
        ) from None


def _periods(
    values: pd.DataFrame, period: Ints, periods: pd.Index, dataset: Dataset, name: str
) -> Ints:
    """Return the period number of each row of `values`, the output of a user's feature function.

    `period` numbers the periods of the input rows, and `periods` holds the time of each number.
    Rows are matched by the time column, else by their index, else by position. If none of these
    works, raise an InputError.
    """
    index = values.index
    if len(dataset.time) == 1 and (time := dataset.time[0]) in (*values.columns, *index.names):
        times = values[time] if time in values else index.get_level_values(time)
        matched = periods.get_indexer(times)
        if (matched >= 0).all():
            return matched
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


def _audit_model(
    model: Any, name: str, dataset: Dataset, workspace: Workspace, horizon: int | None, seed: int
) -> Finding:
    """Test a model for look-ahead: whether changing later rows changes its earlier predictions.

    It uses a holdout split, in which one fit predicts from all test origins, so the model is given
    later test rows together with earlier ones.
    """
    table = workspace.table(dataset, horizon)
    if table.calendar is None:
        return Finding("lookahead", "not_checked", f"Needs a time column (--time) to test {name}.")
    horizon = int(not table.cross_section) if horizon is None else horizon
    spec = spec_of(load_option("model", name, instance=model), horizon)
    scheme = spec_of(load_option("validation", "holdout"), horizon)
    # The corrupted values must not be refused by the dataset's own contract.
    lenient = replace(dataset, path=None, source=None, columns={}, read=ReadOptions(), filter={})
    question = Question(horizon, start=dataset.start, last=dataset.last)
    cell = Cell(lenient, question, spec, scheme, Optimizer(), seed, MetricSpec.squared(table.panel))
    rows, first_entries = np.unique(table.row, return_index=True)
    frame, period = table.sheet.frame.iloc[rows].reset_index(drop=True), table.period[first_entries]

    def compute(changed: pd.DataFrame) -> Output:
        scratch = Workspace(changed)
        task, folds = scratch.task(cell), scratch.folds(cell).folds
        with _reporting_failure(name), isolated(cell.model):
            (predicted,) = predict_folds(task, cell.model, cell.validation, folds, seed)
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
