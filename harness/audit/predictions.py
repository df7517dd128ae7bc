"""`--predictions`: a file of actual and predicted values, scored again and set beside baselines."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from outsample import metrics
from outsample.audit.claim import Claim, Entrant
from outsample.audit.leaks import at_precision
from outsample.audit.matching import match_rows
from outsample.audit.setup import Setup, periods_in
from outsample.checks.finding import Finding
from outsample.checks.numbers_printed import LABELS
from outsample.checks.predictions import check_skill
from outsample.checks.rows import serial_correlation
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError, listed, suggest
from outsample.data_contracts.read import ReadOptions, Sheet, missing_codes, read_table
from outsample.specs import BASELINES, CELL_COLUMNS
from outsample.workspace import Workspace

ACTUAL = ("actual", "y_true", "observed", "true", "y")
PREDICTED = ("predicted", "y_pred", "prediction", "forecast", "yhat")
TIMES = ("time", "date", "datetime", "timestamp", "ds", "period", "year")
FEWEST_ROWS = 8
WARM_UP = 2
"""Changes that drift gets to learn from before the first row is compared."""
LAGS = 3
SERIAL = 0.5


@dataclass(frozen=True, eq=False)
class Forecast:
    name: str
    rows: pd.DataFrame
    """`actual` and `predicted`, then any time and group columns."""
    time: tuple[str, ...]
    group: tuple[str, ...]
    horizon: int | None


def read_forecasts(path: Path, columns: Mapping[str, Any]) -> list[Forecast]:
    """One per column of predictions, or per cell of a run. `columns` holds the command's flags."""
    sheet = read_table(path, ReadOptions(text=tuple(columns.get("group", ()))))
    frame = sheet.frame.dropna(axis=1, how="all")
    actual = _named(sheet, frame, columns, "target", ACTUAL)
    if len(actual) != 1:
        raise InputError(
            f'{sheet.name} needs one column of actual values: head it "actual", or name it with '
            f"--target. {suggest('', frame.columns)}"
        )
    time = _named(sheet, frame, columns, "time", TIMES)
    group = _named(sheet, frame, columns, "group", ("group",))
    cell = [
        name for name in (*CELL_COLUMNS, "shuffle", "step") if name in frame and name not in group
    ]
    taken = (*actual, *time, *group, *cell, *columns.get("drop", ()))
    others = [name for name in frame if name not in taken]
    predicted = [name for name in others if name.casefold() in PREDICTED]
    predicted = predicted or [name for name in others if _may_be_predictions(frame[name])]
    if not predicted:
        raise InputError(f'{sheet.name} has no column of predictions. Head one "predicted".')
    for name in (*actual, *predicted):
        if (
            name in sheet.problems
            or not is_numeric_dtype(frame[name])
            or np.isinf(frame[name]).any()
        ):
            raise InputError(sheet.problems.get(name, f'Column "{name}" must hold finite numbers.'))
        for code in missing_codes(frame[name]):
            raise InputError(
                f'Column "{name}" repeats {code:g}. If it means missing, leave it empty.'
            )
    varying = [name for name in cell if frame[name].nunique() > 1 or name == "model"]
    forecasts = []
    for key, own in frame.groupby(varying, sort=False, dropna=False) if varying else [((), frame)]:
        labels = [str(v) if k == "model" else f"{k}={v}" for k, v in zip(varying, key, strict=True)]
        ahead = next(
            (
                own[name].iloc[0]
                for name in ("step", "horizon")
                if name in cell and own[name].dtype.kind == "i"
            ),
            None,
        )
        for name in predicted:
            keys = {
                f"{kind} {at}": own[c]
                for kind, cs in (("time", time), ("group", group))
                for at, c in enumerate(cs)
            }
            rows = pd.DataFrame({"actual": own[actual[0]], "predicted": own[name], **keys}).dropna()
            label = " ".join(labels if labels and len(predicted) == 1 else [*labels, name])
            times, groups = (
                tuple(k for k in keys if k.startswith(kind)) for kind in ("time", "group")
            )
            if len(rows):
                horizon = None if ahead is None else int(ahead)
                forecasts.append(
                    Forecast(label, rows.reset_index(drop=True), times, groups, horizon)
                )
    if not forecasts:
        raise InputError(f"No row of {sheet.name} has both an actual and a predicted value.")
    return forecasts


def rescored(forecast: Forecast) -> dict[str, Any]:
    actual, predicted = (forecast.rows[name].to_numpy(float) for name in ("actual", "predicted"))
    scores, _ = metrics.score(actual, predicted, np.full(len(actual), 1 / len(actual)))
    return {"name": forecast.name, "n": len(actual), **scores}


def against_claim(claim: Claim, scores: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    """Forecasts that are named as a printed row must give that row's figures, in some table."""
    for own in scores:
        name, frame = own["name"], pd.DataFrame([own], pd.MultiIndex.from_tuples([("model", 0)]))
        tried = {
            title: [m for m in match_rows(table, frame, {name: "model"}) if not m.matches]
            for title, table in claim.tables.items()
            if name in table.rows and table.holds("pooled")
        }
        if not tried:
            continue
        title = min(tried, key=lambda title: len(tried[title]))
        if not (missed := tried[title]):
            yield Finding("impossible_numbers", "clear", f"The predictions of {name} give {title}.")
            continue
        figures = [
            f"{LABELS[m.figure]} {at_precision(m, m.mean)} (printed {m.printed})" for m in missed
        ]
        evidence = f"{title}: the predictions of {name} give {listed(figures, 7)}."
        assumption = "the file holds the predictions that the table scores, in the same units"
        yield Finding("impossible_numbers", "found", evidence, (name,), (assumption,))


def against_baselines(setup: Setup, forecasts: Sequence[Forecast]) -> Iterator[Finding]:
    """The baselines are ordinary cells on the file's own actual values."""
    known: dict[object, Any] = {}
    for forecast in (one for one in forecasts if one.name.partition(" ")[0] not in BASELINES):
        rows, assumptions = forecast.rows.drop(columns="predicted"), tuple[str, ...]()
        horizon = setup.horizon(forecast.horizon)
        if len(rows) < (fewest := FEWEST_ROWS + WARM_UP + 2 * (horizon or 1)):
            needs = f"Needs {fewest} predictions of {forecast.name}."
            yield Finding("no_skill", "not_checked", needs)
            continue
        dataset = Dataset(
            "the predictions",
            target=("actual",),
            time=forecast.time,
            group=forecast.group,
            features=(),
        )
        if not forecast.time and (horizon or (horizon is None and _in_time(rows, forecast.group))):
            count = rows.groupby(list(forecast.group)).cumcount() if forecast.group else rows.index
            rows, dataset = rows.assign(period=count), replace(dataset, time=("period",))
            assumptions = ("the file's order is that of time",)
        key = horizon, pd.util.hash_pandas_object(rows).to_numpy().tobytes()
        if key not in known:
            own = replace(setup, dataset=dataset, workspace=Workspace(rows))
            try:
                known[key] = _baselines(own, horizon)
            except InputError as error:
                needs = f"Needs baselines for {forecast.name}, which cannot run: {error}"
                yield Finding("no_skill", "not_checked", needs)
                continue
        compared, baselines, earlier, overlap = known[key]
        compared = compared.assign(predicted=forecast.rows["predicted"])
        finding = check_skill(forecast.name, compared, baselines, earlier, overlap)
        yield replace(finding, assumptions=assumptions)


def _baselines(
    setup: Setup, horizon: int | None
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, int]:
    """The arguments of `check_skill` that depend on the actual values alone."""
    table = setup.table(horizon)
    horizon = int(not table.cross_section) if horizon is None else horizon
    if table.cross_section:
        scheme = setup.option("validation", "random", {"shuffles": 1})
        scheme = replace(
            scheme, literal=scheme.literal | ({"last": periods_in(table)} if table.calendar else {})
        )
    else:
        periods = periods_in(table)
        # Seasonal naive needs a season to look back on, if the file can spare one.
        season = table.season if 3 * table.season <= periods else 0
        last = max(periods - max(2 * horizon + WARM_UP - 1, season), 1)
        scheme = setup.option("validation", "rolling", {"last": last})
    first = "mean" if table.cross_section else "naive"
    cells = setup.cells({first: Entrant(first)}, horizon, scheme)
    made = setup.run(cells, seeds=1).predictions
    if made.empty:
        raise InputError("there are too few rows.")
    baselines = made.pivot(index="row", columns="model", values="predicted").dropna()
    rows = made.drop_duplicates("row").set_index("row").loc[baselines.index]
    rows["unit"] = rows.index if table.cross_section else rows["time"]
    values = pd.Series(table.target, pd.MultiIndex.from_arrays([table.series, table.period]))
    earlier = pd.DataFrame(
        {
            lag: values.reindex(
                pd.MultiIndex.from_arrays([table.series, table.period - lag])
            ).to_numpy()
            for lag in (() if table.cross_section else range(1, horizon + LAGS))
        },
        index=table.row,
    )
    return rows[["actual", "scale", "unit"]], baselines, earlier.loc[rows.index], max(horizon, 1)


def _may_be_predictions(values: pd.Series) -> bool:
    """Any column of numbers, except one that counts the rows."""
    return is_numeric_dtype(values) and not (values.astype(float).diff().iloc[1:] == 1).all()


def _in_time(rows: pd.DataFrame, group: Sequence[str]) -> bool:
    actual = rows["actual"]
    within = (
        actual - actual.groupby([rows[g] for g in group]).transform("mean") if group else actual
    )
    in_order = actual.is_monotonic_increasing or actual.is_monotonic_decreasing  # Or just sorted.
    return not in_order and serial_correlation(within.to_numpy(float)) > max(
        SERIAL, 3 / len(rows) ** 0.5
    )


def _named(
    sheet: Sheet, frame: pd.DataFrame, columns: Mapping[str, Any], key: str, usual: Sequence[str]
) -> list[str]:
    """The columns that a flag names, or else the first with a usual heading."""
    asked = list(columns.get(key, ()))
    if asked and set(asked) <= set(frame.columns):
        return asked
    if asked and "path" not in columns:  # With --data, the flags name that file's columns.
        absent = next(name for name in asked if name not in frame)
        raise InputError(f'{sheet.name} has no column "{absent}". {suggest(absent, frame.columns)}')
    return [name for heading in usual for name in frame if name.casefold() == heading][:1]
