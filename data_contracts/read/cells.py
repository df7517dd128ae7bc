"""Hold a file's cells as text, so that all formats share the code that finds and types a table."""

import datetime as dt
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEXT = pa.large_string()
NULL = pa.scalar(None, TEXT)
_EMPTY = pa.scalar("", TEXT)

# These mean "missing" among numbers, and only there: NA is also Namibia.
_MISSING = (
    *("na", "n/a", "n.a.", "n.a", "NaN", "NaT", "<NA>", "null", "none", "missing", "\\N"),
    *("not available", ".", "..", "...", "…", "-", "--", "---", "–", "—", "−", ":", "?"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"),
)
MISSING = frozenset(
    w for word in _MISSING for w in (word, word.lower(), word.upper(), word.title())
)


@dataclass(frozen=True)
class Cells:
    """Holds one column of a file as trimmed text, with null for an empty cell.

    `native` marks the cells that the file stored as numbers or dates. Python converted those to
    text, so they must not be used to guess the file's decimal mark or date format.
    """

    text: pa.Array
    native: np.ndarray | None = None

    def select(self, rows: slice | np.ndarray) -> "Cells":
        """Return the cells in a slice, or under a boolean mask."""
        text = self.text[rows] if isinstance(rows, slice) else self.text.filter(rows)
        return Cells(text, None if self.native is None else self.native[rows])


@dataclass(frozen=True)
class Grid:
    """Holds all of a file's cells as columns of text, including title rows and blank rows.

    Position i in a column is row i + 1 of the file. `delimiter`, and `fields` (the number of fields
    in each row), are set only for delimited text such as CSV.
    """

    name: str
    columns: Sequence[Cells]
    notes: tuple[str, ...] = ()
    delimiter: str | None = None
    fields: np.ndarray | None = None

    @property
    def height(self) -> int:
        return len(self.columns[0].text) if self.columns else 0

    def rows(self, start: int, stop: int) -> list[tuple[str | None, ...]]:
        return list(
            zip(*(cells.text[start:stop].to_pylist() for cells in self.columns), strict=True)
        )


def from_text(text: pa.Array | pa.ChunkedArray) -> Cells:
    """Make a column of `Cells` from Arrow text, trimming blanks and invisible characters.

    An empty string becomes null.
    """
    text = pc.utf8_trim(text.cast(TEXT), " \t\r\n\0\xa0\u202f\u200b\u3000\ufeff")
    if isinstance(text, pa.ChunkedArray):
        text = text.combine_chunks()
    return Cells(without(text, pc.equal(text, _EMPTY)))


def from_objects(values: Sequence[Any] | np.ndarray) -> Cells:
    """Convert a column of Python values, of any mix of types, to text held as `Cells`."""
    native = np.array([not isinstance(value, str) for value in values], dtype=bool)
    # One format a column: midnight is spelled out only beside other times of day.
    timed = any(
        isinstance(v, dt.datetime) and v is not pd.NaT and v.time() != dt.time() for v in values
    )
    spelled = [spell(value, timed) for value in values]
    return Cells(from_text(pa.array(spelled, TEXT)).text, native)


def spell(value: Any, timed: bool = False) -> str | None:
    """Write a value as text without loss, or return None if it is missing.

    7.0 becomes `7`, and dates are ISO 8601. A time of 00:00:00 is left off unless `timed` is true.
    """
    if isinstance(value, str):
        return value
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, float | np.floating | Decimal):
        return None if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, dt.date) and getattr(value, "tzinfo", None) is None:
        text = str(value) if isinstance(value, dt.datetime) else f"{value} 00:00:00"
        return text if timed else text.removesuffix(" 00:00:00")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def without(text: pa.Array, unwanted: pa.Array | np.ndarray) -> pa.Array:
    """Set `text` to null where `unwanted` is true. It is copied only if that changes something."""
    if not pc.any(unwanted).as_py():
        return text
    # Before pyarrow 24, if_else corrupts a slice of text (apache/arrow#49410). A copy is no slice.
    return pc.if_else(unwanted, NULL, pa.concat_arrays([text]) if text.offset else text)


def mask(flags: pa.Array) -> np.ndarray:
    """Convert Arrow booleans to a NumPy mask, with null as false."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def canonical(text: str) -> str:
    """Normalize accents and spaces in `text`, so that strings that look the same compare equal."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def column_name(label: str | None) -> str:
    """Turn a header cell into a normalized name on one line."""
    return " ".join(line.strip() for line in canonical(label or "").strip().splitlines())


def unique_names(labels: Iterable[str | None]) -> list[str]:
    """Name each column uniquely: an empty third label is `column 3`, a second `x` is `x (2)`."""
    given = [column_name(label) for label in labels]
    reserved = set(given)
    names: dict[str, None] = {}
    for position, label in enumerate(given, 1):
        name = base = label or f"column {position}"
        copy = 1
        while name in names or (name != label and name in reserved):
            copy += 1
            name = f"{base} ({copy})"
        names[name] = None
    return list(names)
