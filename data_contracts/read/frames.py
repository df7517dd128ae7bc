"""Read a pandas data frame into a `Sheet`, the result that all the file readers also return."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.cells import TEXT, Cells, from_objects, from_text, unique_names
from outsample.data_contracts.read.columns import Typed, kept_as_text, type_columns
from outsample.data_contracts.read.reshape import lengthen
from outsample.data_contracts.read.sheet import DEFAULTS, ReadOptions, Sheet, check_size


def from_frame(
    frame: pd.DataFrame, options: ReadOptions = DEFAULTS, name: str = "the table"
) -> Sheet:
    """Read a data frame into a `Sheet`, with the same type inference and checks as for a file.

    Rows are numbered from 1. The frame is not modified.
    """
    check_size(name, *frame.shape)
    if frame.empty:
        raise InputError(f"{name} has no {'columns' if len(frame) else 'rows'}.")
    labelled = [*_index_columns(frame), *frame.items()]
    labels = unique_names(_flatten_label(label) for label, _ in labelled)
    columns = {
        label: _array_or_cells(values, kept_as_text(label, options))
        for label, (_, values) in zip(labels, labelled, strict=True)
    }
    rows = np.arange(1, len(frame) + 1)
    return to_sheet(name, type_columns(columns, rows, options, "."), rows, options)


def to_sheet(name: str, typed: Typed, rows: np.ndarray, options: ReadOptions) -> Sheet:
    """Build a `Sheet`, the result of reading a table, from columns whose types have been inferred.

    `rows` holds each row's number in the file. A table with a column per year may be reshaped to a
    row per year, depending on `options.reshape`.
    """
    typed, rows = lengthen(name, typed, rows, options)
    frame = pd.DataFrame(typed.arrays, index=pd.Index(rows), copy=False)
    return Sheet(name, frame, (), typed.problems, typed.notes)


def _index_columns(frame: pd.DataFrame) -> list[tuple[Any, pd.Index]]:
    """Return (name, values) for each level of the frame's index that should become a column.

    These are the named levels that do not just repeat a column, and any unnamed level of dates,
    which is called `date`.
    """
    levels = []
    for position, label in enumerate(frame.index.names):
        level = frame.index.get_level_values(position)
        if label is None and isinstance(level, pd.DatetimeIndex | pd.PeriodIndex):
            label = "date" if "date" not in frame.columns else "index"
        if label is None:
            continue
        if label in frame.columns:
            if level.equals(pd.Index(frame[label])):  # left by set_index(drop=False)
                continue
            label = f"{label} (index)"
        levels.append((label, level))
    return levels


def _flatten_label(label: Any) -> str:
    """Turn a column label into text, joining the levels of a MultiIndex with spaces."""
    parts = label if isinstance(label, tuple) else (label,)
    return " ".join(str(part) for part in parts if part is not None)


def _array_or_cells(values: pd.Series | pd.Index, as_text: bool) -> Any:
    """Copy a column of numbers, booleans or dates to an array, and convert any other to text.

    The text is returned as `Cells`, whose type is inferred later. `as_text` forces that for any
    column.
    """
    dtype = values.dtype
    if isinstance(dtype, pd.StringDtype):
        return from_text(pa.array(values.array, TEXT))
    if as_text or dtype.kind not in "biufM":
        if pd.api.types.is_object_dtype(dtype):  # where 1 equals True, and lists have no hash
            return from_objects(values.to_numpy())
        try:
            codes, distinct = pd.factorize(values)
        except (TypeError, pa.ArrowNotImplementedError):
            return from_objects(values.to_numpy())
        cells = from_objects(list(distinct))
        text = cells.text.take(pa.array(codes, mask=codes < 0))
        if cells.native is None or isinstance(dtype, pd.PeriodDtype):  # periods are text dates
            return Cells(text)
        return Cells(text, np.append(cells.native, True)[codes])
    if dtype.kind == "M":
        if isinstance(dtype, pd.ArrowDtype):
            return pa.array(values.array).to_pandas(date_as_object=False).array
        return values.array.copy()
    has_na = not isinstance(dtype, np.dtype) and values.isna().any()
    if dtype.kind == "b":
        return pd.array(values, dtype="boolean") if has_na else values.to_numpy(bool, copy=True)
    if has_na:
        return values.to_numpy(np.float64, na_value=np.nan)
    fits_int64 = dtype.kind == "i" or (dtype.kind == "u" and values.max() < 2**63)
    return np.array(values.array, dtype=np.int64 if fits_int64 else np.float64)
