"""Define the reader's options, its result and its size limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import listed

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
MAX_BYTES = 4 * 2**30
# A worksheet is held whole, at some 32 bytes a cell, empty ones included.
MAX_SHEET_CELLS = 50_000_000


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading a file, set under `dataset.read`. None means detect automatically."""

    sheet: str | int | None = None  # a name, or a position from 1
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None  # the header's row number in the file, from 1; 0 for no header
    text: tuple[str, ...] = ()  # columns kept as text, whatever they look like
    missing: tuple[str | float, ...] = ()  # further missing-value codes, such as -999
    reshape: bool | None = None  # whether columns named as years become `year` and `value`

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'dataset.read.decimal is "{self.decimal}". It must be "." or ",".')
        if self.header is not None and self.header < 0:
            raise InputError(
                f"dataset.read.header is {self.header}. Give a row number from 1, or 0 for none."
            )


DEFAULTS = ReadOptions()
BLANK = "blank"
"""The `reason` of the rows that are set aside because they are empty."""


@dataclass(frozen=True)
class SetAside:
    """Lists rows of the file that are not data, numbered from 1, and says what they are."""

    rows: tuple[int, ...]
    reason: str


@dataclass(frozen=True)
class Sheet:
    """Holds a table as it was read from a file or data frame, with notes on how it was parsed.

    `frame` is indexed by row number in the file; the numbers repeat if a column per year was melted
    to long format. `problems` maps each column with unreadable values to an error message, which is
    raised only if the column is used. Such a column is float64, with NaN for those values.
    """

    name: str
    frame: pd.DataFrame
    set_aside: tuple[SetAside, ...]
    problems: Mapping[str, str]
    notes: tuple[str, ...]


def in_rows(rows: Sequence[int] | np.ndarray) -> str:
    """Cite row numbers in words: `row 7`, or `rows 7, 9 and 12`."""
    return f"rows {listed(rows)}" if len(rows) > 1 else f"row {listed(rows)}"


def check_size(name: str, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    """Raise InputError if a table has too many rows, columns, cells or bytes (`size`)."""
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
        (size, MAX_BYTES, "bytes"),
    ):
        if count > limit:
            raise InputError(
                f"{name} is too large: it reaches {count:,} {unit}, and the limit is {limit:,}. "
                "Aggregate it, or save only the rows and columns that you need."
            )
