"""Read a file of actual and predicted values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from outsample.data_contracts.arrays import Bools, Floats
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.guesses import is_row_number
from outsample.data_contracts.read import ReadOptions, Sheet, missing_codes, read_table
from outsample.data_contracts.wording import listed, suggest
from outsample.inspection.profile import guess_roles
from outsample.specs import CELL_COLUMNS

ACTUAL = ("actual", "y_true", "observed", "true", "y")
PREDICTED = ("predicted", "y_pred", "prediction", "forecast", "yhat")
TIMES = ("time", "date", "datetime", "timestamp", "ds", "period", "year")


@dataclass(frozen=True, eq=False)
class Forecast:
    """One model's predictions beside the actual values, as read from a file."""

    name: str
    rows: pd.DataFrame
    """The columns are `actual` and `predicted`, then those named in `time` and `group`."""
    time: tuple[str, ...]
    group: tuple[str, ...]
    horizon: int | None
    assumptions: tuple[str, ...] = ()
    cell: Mapping[str, Any] = field(default_factory=dict)
    """The model, scheme, seed and so on that identify this forecast in a run's predictions.

    It is empty unless the file has a `model` column and one column of predictions.
    """
    scale: Floats | float = 1.0
    """What each row's error is divided by: the `scale` column of a run's predictions, or 1."""
    set_aside: Bools | bool = False
    """Whether each row is one that its run left out of the ranking: its `series_weight` is 0."""


def read_forecasts(path: Path, columns: Mapping[str, Any]) -> list[Forecast]:
    """Read a file of actual and predicted values, and return a `Forecast` per set of predictions.

    A set is one column of predictions or, in a file saved by a run, one cell's rows. `columns`
    holds the column names given by `--target`, `--time`, `--group` and `--drop`. A target, time or
    group column that is not named there is guessed from the file.
    """
    sheet = read_table(path, ReadOptions(text=tuple(columns.get("group", ()))))
    frame = sheet.frame.dropna(axis=1, how="all")
    actual = _find_columns(sheet, frame, columns, "target", ACTUAL)
    if len(actual) != 1:
        raise InputError(
            f'{sheet.name} needs one column of actual values: head it "actual", or name it with '
            f"--target. {suggest('', frame.columns)}"
        )
    time = _find_columns(sheet, frame, columns, "time", TIMES)
    group = _find_columns(sheet, frame, columns, "group", ("group",))
    cell_columns = (*CELL_COLUMNS, "shuffle", "step")
    cell = [name for name in cell_columns if name in frame and name not in group]
    taken = (*actual, *time, *group, *cell, *columns.get("drop", ()))
    others = [name for name in frame if name not in taken]
    predicted = [name for name in others if name.casefold() in PREDICTED]
    first_cell = frame[frame.groupby(cell, dropna=False).ngroup() == 0] if cell else frame
    roles = Dataset(sheet.name, target=tuple(actual), time=tuple(time), group=tuple(group))
    keyed = first_cell[
        [*actual, *time, *group, *(name for name in others if name not in predicted)]
    ]
    guesses = guess_roles(roles, replace(sheet, frame=keyed))
    time, group = list(guesses.get("time", time)), list(guesses.get("group", group))
    assumed = tuple(f"the {role} is {listed(names)}" for role, names in guesses.items())
    others = [name for name in others if name not in (*time, *group)]
    predicted = predicted or [name for name in others if _may_be_predictions(frame[name])]
    if not predicted:
        raise InputError(f'{sheet.name} has no column of predictions. Head one "predicted".')
    for name in (*actual, *predicted):
        values = frame[name]
        if name in sheet.problems or not is_numeric_dtype(values) or np.isinf(values).any():
            problem = sheet.problems.get(name, f'column "{name}" must hold finite numbers.')
            raise InputError(f"{sheet.name}: {problem}")
        for code in missing_codes(values):
            raise InputError(
                f'Column "{name}" repeats {code:g}. If it means missing, leave it empty.'
            )
    varying = [name for name in cell if frame[name].nunique() > 1 or name == "model"]
    time_keys = {f"time {i}": name for i, name in enumerate(time)}
    group_keys = {f"group {i}": name for i, name in enumerate(group)}
    times, groups = tuple(time_keys), tuple(group_keys)
    steps = [name for name in ("step", "horizon") if name in cell and frame[name].dtype.kind == "i"]
    forecasts = []
    for key, part in frame.groupby(varying, sort=False, dropna=False) if varying else [((), frame)]:
        cell_labels = dict(zip(varying, key, strict=True))
        labels = [str(v) if k == "model" else f"{k}={v}" for k, v in cell_labels.items()]
        keys = {heading: part[name] for heading, name in (time_keys | group_keys).items()}
        for name in predicted:
            rows = pd.DataFrame({"actual": part[actual[0]], "predicted": part[name], **keys})
            rows = rows.dropna()
            if rows.empty:
                continue
            label = " ".join(labels if labels and len(predicted) == 1 else [*labels, name])
            horizon = int(part[steps[0]].iloc[0]) if steps else None
            forecast = Forecast(label, rows.reset_index(drop=True), times, groups, horizon, assumed)
            if "model" in varying and len(predicted) == 1:
                scored = part.loc[rows.index]
                set_aside = "series_weight" in scored and (scored["series_weight"] == 0).to_numpy()
                forecast = replace(
                    forecast, cell=cell_labels, scale=_scale(scored), set_aside=set_aside
                )
            forecasts.append(forecast)
    if not forecasts:
        raise InputError(f"No row of {sheet.name} has both an actual and a predicted value.")
    return forecasts


def _scale(rows: pd.DataFrame) -> Floats | float:
    """Return the number by which to divide each row's error, from the `scale` column.

    Return 1 if that column is missing, or holds anything but positive numbers.
    """
    usable = "scale" in rows and is_numeric_dtype(rows["scale"]) and (rows["scale"] > 0).all()
    return rows["scale"].to_numpy(float) if usable else 1.0


def _may_be_predictions(values: pd.Series) -> bool:
    """Test whether a column is numeric and is not just row numbers, whether sorted or shuffled."""
    if not is_numeric_dtype(values) or is_row_number(values):
        return False
    return not (values.astype(float).sort_values().diff().iloc[1:] == 1).all()


def _find_columns(
    sheet: Sheet, frame: pd.DataFrame, columns: Mapping[str, Any], key: str, usual: Sequence[str]
) -> list[str]:
    """Find the columns of a file of predictions that have the role `key`, such as `target`.

    `columns` maps each role to the names given by its flag, such as `--target`. Without the flag,
    return the first column whose heading is in `usual`, or [] if there is none.
    """
    requested = list(columns.get(key, ()))
    if requested and set(requested) <= set(frame.columns):
        return requested
    if requested and "path" not in columns:  # With --data, the flags name that file's columns.
        absent = next(name for name in requested if name not in frame)
        raise InputError(f'{sheet.name} has no column "{absent}". {suggest(absent, frame.columns)}')
    return [name for heading in usual for name in frame if name.casefold() == heading][:1]
