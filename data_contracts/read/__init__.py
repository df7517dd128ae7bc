"""Read a user's table from delimited text, a workbook, Parquet or a data frame."""

from outsample.data_contracts.read.codes import missing_codes
from outsample.data_contracts.read.files import read_table
from outsample.data_contracts.read.frames import from_frame
from outsample.data_contracts.read.sheet import (
    MAX_BYTES,
    MAX_COLUMNS,
    MAX_ROWS,
    ReadOptions,
    SetAside,
    Sheet,
)

__all__ = [
    "MAX_BYTES",
    "MAX_COLUMNS",
    "MAX_ROWS",
    "ReadOptions",
    "SetAside",
    "Sheet",
    "from_frame",
    "missing_codes",
    "read_table",
]
