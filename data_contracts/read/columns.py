"""Infer each column's type from its cells, and report the columns with unreadable values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outsample.data_contracts.read.cells import (
    MISSING,
    TEXT,
    Cells,
    canonical,
    column_name,
    mask,
    spell,
    without,
)
from outsample.data_contracts.read.numbers import Numbers, are_numbers, read_numbers
from outsample.data_contracts.read.sheet import ReadOptions, in_rows
from outsample.data_contracts.wording import counted, listed

_SAMPLE = 300  # cells, evenly spread, that decide a column's type
_STR = pd.StringDtype("pyarrow", na_value=np.nan)
_MISSING = pa.array(sorted(MISSING), TEXT)
_TRUTHS = pa.array(["true", "false"], TEXT)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DOTTED_MONTH = re.compile(r"(0[1-9]|1[0-2])\.(19|20)\d\d|(19|20)\d\d\.(0[1-9]|1[0-2])")


@dataclass(frozen=True)
class Typed:
    """Holds a table's columns after type inference, as arrays by column name.

    `problems` maps each column with unreadable values to an error message. `notes` tells the user
    how the values were interpreted.
    """

    arrays: dict[str, Any]
    problems: dict[str, str]
    notes: tuple[str, ...]


def kept_as_text(name: str, options: ReadOptions) -> bool:
    """Tell whether `dataset.read.text` lists this column, ignoring case."""
    return any(column_name(str(label)).casefold() == name.casefold() for label in options.text)


def type_columns(
    columns: Mapping[str, Any],
    rows: np.ndarray,
    options: ReadOptions,
    usual_decimal: str | None,
) -> Typed:
    """Infer the type of each column of raw text (`Cells`): numbers, booleans, dates or text.

    Columns that are arrays already are only checked for missing-value codes and infinities. `rows`
    has the file's row numbers, for messages. `usual_decimal` is the decimal mark to assume for a
    value such as 1.234 if no column shows which mark is in use. If it is None, such a column is
    reported in the result's `problems`.
    """
    codes = [spell(code) or "" for code in options.missing]
    arrays = dict(columns)
    numeric: dict[str, Cells] = {}
    notes = []
    for label, cells in columns.items():
        if not isinstance(cells, Cells):
            continue
        if kept_as_text(label, options):
            arrays[label] = _as_text(cells.text)
            continue
        text = cells.text
        if codes:
            text = without(text, pc.is_in(text, pa.array(codes, TEXT)))
        marked = pc.is_in(text, _MISSING)
        unmarked = Cells(without(text, marked), cells.native)
        arrays[label] = _type_unless_numeric(text, unmarked)
        if arrays[label] is None:
            numeric[label] = unmarked
            if count := unmarked.text.null_count - text.null_count:
                marks = [f'"{mark}"' for mark in text.filter(marked).unique().to_pylist()]
                notes.append(
                    f'"{label}": {listed(marks)} read as missing in {counted(count, "row")}.'
                )

    parsed = {label: read_numbers(cells, options.decimal) for label, cells in numeric.items()}
    proved = {options.decimal or numbers.decimal for numbers in parsed.values()} - {None}
    if proved:
        marks = [word for mark, word in ((".", "point"), (",", "comma")) if mark in proved]
        notes.insert(0, f"Decimal mark: {listed(marks)}.")
    problems = {}
    for label, numbers in parsed.items():
        cells = numeric[label]
        if numbers.ambiguous.any():
            commas = pc.any(pc.match_substring(cells.text.filter(numbers.ambiguous), ",")).as_py()
            if len(proved) == 1:
                numbers = read_numbers(cells, next(iter(proved)))
            elif usual_decimal and not commas:
                numbers = read_numbers(cells, usual_decimal)
        if problem := _describe_problem(numbers, cells.text, rows):
            problems[label] = f'column "{label}" {problem}'
        if numbers.unit:
            reading = "12% read as 0.12" if numbers.unit == "%" else f"in {numbers.unit}"
            notes.append(f'"{label}": {reading}.')
        values = numbers.values
        if numbers.ambiguous.any():
            values = np.where(numbers.ambiguous, np.nan, values)
        arrays[label] = _int_if_whole(values, cells.text)

    numeric_codes = [float(code) for code in codes if re.fullmatch(r"-?[\d]+\.?\d*(e.?\d+)?", code)]
    for label, values in arrays.items():
        if isinstance(values, np.ndarray) and values.dtype.kind in "if":
            if numeric_codes and (coded := np.isin(values, numeric_codes)).any():
                arrays[label] = values = np.where(coded, np.nan, values)
            if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
                arrays[label] = np.where(infinite, np.nan, values)
                problems.setdefault(
                    label,
                    f'column "{label}" is infinite in {in_rows(rows[infinite])}. '
                    "Correct it, or leave it empty.",
                )
    return Typed(arrays, problems, tuple(notes))


def _type_unless_numeric(text: pa.Array, unmarked: Cells) -> Any:
    """Convert a column to text, booleans or dates, or return None if it holds numbers.

    `text` is the column as it was read. `unmarked` is a copy in which missing-value markers, such
    as `n/a`, are replaced by null.
    """
    present = unmarked.text.drop_null()
    if not len(present):
        return _as_text(text) if text.drop_null().unique().to_pylist() == ["NA"] else None
    if len(present) > _SAMPLE:
        present = present.take(np.linspace(0, len(present) - 1, _SAMPLE).astype(int))
    sample = present.to_pylist()
    if all(cell.lower() in ("true", "false") for cell in sample):
        truth_index = pc.index_in(pc.utf8_lower(unmarked.text), _TRUTHS)
        if truth_index.null_count == unmarked.text.null_count:
            truths, missing = mask(pc.equal(truth_index, 0)), mask(truth_index.is_null())
            return pd.arrays.BooleanArray(truths, missing) if missing.any() else truths
    native = unmarked.native is not None and unmarked.native[mask(unmarked.text.is_valid())].all()
    if native and _ISO_DATE.match(sample[0]):
        with suppress(pa.ArrowInvalid):
            return unmarked.text.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
    months = all(map(_DOTTED_MONTH.fullmatch, sample)) and re.search(r"\b0\d\b", " ".join(sample))
    return None if are_numbers(sample) and not months else _as_text(text)


def _as_text(text: pa.Array) -> Any:
    """Convert Arrow text to a pandas string array, with look-alike characters normalized."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        distinct = text.dictionary_encode()
        spelled = [canonical(cell) for cell in distinct.dictionary.to_pylist()]
        text = pa.array(spelled, TEXT).take(distinct.indices)
    return pd.arrays.ArrowStringArray(text, dtype=_STR)


def _int_if_whole(values: np.ndarray, text: pa.Array) -> np.ndarray:
    """Convert `values` to int64 if all are whole numbers, and otherwise return them unchanged.

    Integers too large for float64 to hold exactly are parsed again from `text`, the original cells.
    """
    if not (values == np.rint(values)).all():
        return values
    if np.abs(values).max(initial=0) < 2**53:
        return values.astype(np.int64)
    with suppress(pa.ArrowInvalid):  # long identifiers, which float64 would round together
        return text.cast(pa.int64()).to_numpy()
    return values


def _describe_problem(numbers: Numbers, text: pa.Array, rows: np.ndarray) -> str | None:
    """Return an error message if a numeric column has words in it or an unclear decimal mark.

    Returns None if it has neither. `numbers` is the parsed column, `text` is the text that it was
    parsed from, and `rows` has each value's row number in the file.
    """
    if numbers.stray.any():
        words = [f'"{word[:40]}"' for word in text.filter(numbers.stray).unique()[:3].to_pylist()]
        return (
            f"holds numbers, but also {listed(words)}, in {in_rows(rows[numbers.stray])}. Correct "
            "the cell, or list the value in dataset.read.missing. If the column is not numbers, "
            "list it in dataset.read.text."
        )
    if numbers.ambiguous.any():
        first = int(numbers.ambiguous.argmax())
        return (
            f'has "{text[first]}" in row {rows[first]}, and nothing shows whether that mark is a '
            "decimal or separates thousands. Name the decimal mark: "
            "\"dataset.read.decimal='.'\" or \"dataset.read.decimal=','\"."
        )
    return None
