"""Read a file into a Sheet: detect its format, find its table, and type its columns."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.columns import type_columns
from outsample.data_contracts.read.delimited import read_delimited
from outsample.data_contracts.read.frames import from_frame, to_sheet
from outsample.data_contracts.read.layout import find_table
from outsample.data_contracts.read.sheet import DEFAULTS, ReadOptions, Sheet, check_size
from outsample.data_contracts.wording import suggest

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet"}


def read_table(path: Path, options: ReadOptions = DEFAULTS) -> Sheet:
    """Read delimited text, a workbook or Parquet. The content decides which, not the extension."""
    path = Path(path).expanduser()
    try:
        _check_path(path)
        with path.open("rb") as file:
            magic = file.read(4)
        if magic in _WORKBOOKS:
            from outsample.data_contracts.read.workbook import read_workbook

            grid = read_workbook(path, options)
        elif magic == b"PAR1":
            return _read_parquet(path, options)
        else:
            grid = read_delimited(path, options)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    table = find_table(grid, options)
    # Those who write decimal commas separate fields with something else.
    usual_decimal = "." if grid.delimiter in (",", " ") else None
    typed = type_columns(table.columns, table.rows, options, usual_decimal)
    sheet = to_sheet(grid.name, typed, table.rows, options)
    return replace(sheet, set_aside=table.set_aside, notes=grid.notes + table.notes + sheet.notes)


def _check_path(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file. {_hint(path, path.name)}".strip())
    if not path.exists():
        raise InputError(f"There is no file {path}. {_hint(path.parent, path.name)}".strip())
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the table to one first.")
    check_size(path.name, size=path.stat().st_size)


def _hint(folder: Path, name: str) -> str:
    """Write a sentence that suggests the folder's data files with names like `name`."""
    return suggest(name, sorted(p.name for p in folder.glob("*") if p.suffix.lower() in _SUFFIXES))


def _read_parquet(path: Path, options: ReadOptions) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            meta = file.metadata
            size = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
            check_size(path.name, meta.num_rows, meta.num_columns, size)
            frame = file.read().to_pandas(date_as_object=False)
    except pa.ArrowException as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from None
    sheet = from_frame(frame, options, path.name)
    del frame
    pa.default_memory_pool().release_unused()
    return sheet
