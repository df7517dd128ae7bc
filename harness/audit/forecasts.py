"""Reading a file of actual and predicted values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.guesses import numbers_the_rows
from outsample.data_contracts.read import ReadOptions, Sheet, missing_codes, read_table
from outsample.data_contracts.wording import listed, suggest
from outsample.inspection.profile import guess_roles
from outsample.specs import CELL_COLUMNS

ACTUAL = ("actual", "y_true", "observed", "true", "y")
PREDICTED = ("predicted", "y_pred", "prediction", "forecast", "yhat")
TIMES = ("time", "date", "datetime", "timestamp", "ds", "period", "year")


@dataclass(frozen=True, eq=False)
class Forecast:
    name: str
    rows: pd.DataFrame
    """`actual` and `predicted`, then any time and group columns."""
    time: tuple[str, ...]
    group: tuple[str, ...]
    horizon: int | None
    assumptions: tuple[str, ...] = ()
    cell: Mapping[str, Any] = field(default_factory=dict)
    """In a file laid out as a run's, the labels that tell it from the others."""
    scale: Floats | float = 1.0
    """What such a file says its errors are divided by."""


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
    first = frame[frame.groupby(cell, dropna=False).ngroup() == 0] if cell else frame
    roles = Dataset(sheet.name, target=tuple(actual), time=tuple(time), group=tuple(group))
    keyed = first[[*actual, *time, *group, *(name for name in others if name not in predicted)]]
    guesses = guess_roles(roles, replace(sheet, frame=keyed))
    time, group = list(guesses.get("time", time)), list(guesses.get("group", group))
    assumed = tuple(f"the {role} is {listed(names)}" for role, names in guesses.items())
    others = [name for name in others if name not in (*time, *group)]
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
                made = Forecast(label, rows.reset_index(drop=True), times, groups, horizon, assumed)
                if "model" in varying and len(predicted) == 1:
                    named = dict(zip(varying, key, strict=True))
                    made = replace(made, cell=named, scale=_scale(own.loc[rows.index]))
                forecasts.append(made)
    if not forecasts:
        raise InputError(f"No row of {sheet.name} has both an actual and a predicted value.")
    return forecasts


def _scale(rows: pd.DataFrame) -> Floats | float:
    usable = "scale" in rows and is_numeric_dtype(rows["scale"]) and (rows["scale"] > 0).all()
    return rows["scale"].to_numpy(float) if usable else 1.0


def _may_be_predictions(values: pd.Series) -> bool:
    """Any column of numbers, except one that counts the rows, in any order."""
    if not is_numeric_dtype(values) or numbers_the_rows(values):
        return False
    return not (values.astype(float).sort_values().diff().iloc[1:] == 1).all()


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
