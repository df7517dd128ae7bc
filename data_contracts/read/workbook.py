"""Read one worksheet of a spreadsheet (xlsx, xlsb, xls, ods) into a grid of cells."""

import re
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.cells import Grid, from_objects
from outsample.data_contracts.read.header import is_table
from outsample.data_contracts.read.sheet import MAX_SHEET_CELLS, ReadOptions, check_size
from outsample.data_contracts.wording import listed, suggest

_DIMENSION = re.compile(rb'dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'[<:]c r="([A-Z]+)(\d+)"[^>/]*>')


def read_workbook(path: Path, options: ReadOptions) -> Grid:
    try:
        if zipfile.is_zipfile(path):
            _check_dimensions(path)
        # Given an open file, calamine goes by its content and not by its extension.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            return _choose_sheet(book, path, options.sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} cannot be read as a workbook ({error}). If it is an archive, unpack it; "
            "otherwise save it again, without a password."
        ) from None


def _choose_sheet(book: CalamineWorkbook, path: Path, wanted: str | int | None) -> Grid:
    """Read the worksheet `wanted`, given by name or by position from 1.

    If it is None, read the only visible sheet that holds a table, or raise InputError if several
    do.
    """
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        lookup = {str(position): name for position, name in enumerate(names, 1)}
        lookup |= {name.strip().casefold(): name for name in names}
        if (name := lookup.get(str(wanted).strip().casefold())) is None:
            raise InputError(f'{path.name} has no sheet "{wanted}". {suggest(wanted, names)}')
        return _read_sheet(book, path, name)
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    grids = {name: _read_sheet(book, path, name) for name in visible}
    filled = [name for name, grid in grids.items() if grid.height]
    tables = [name for name in filled if is_table(grids[name])] or filled
    if len(tables) > 1:
        quoted = listed([f'"{name}"' for name in tables], most=20)
        raise InputError(
            f"{path.name} has data on the sheets {quoted}. "
            "Choose one with --sheet or dataset.read.sheet."
        )
    if not tables:
        return Grid(path.name, [])
    grid = grids[tables[0]]
    others = [f'"{name}"' for name in names if name != tables[0]]
    notes = (f"Sheets not read, being hidden or without a table: {listed(others)}.",)
    return replace(grid, notes=grid.notes + notes) if others else grid


def _read_sheet(book: CalamineWorkbook, path: Path, name: str) -> Grid:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # ods
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    label = f'{path.name} (sheet "{name}")'
    if sheet.end:
        _check_cells(label, sheet.end[0] + 1, sheet.end[1] + 1)
    rows = sheet.to_python(skip_empty_area=False)
    # A label merged down several rows belongs to each of them.
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    columns = [from_objects(column) for column in zip(*rows, strict=True)]
    return Grid(label, columns, (f'Sheet: "{name}".',))


def _check_dimensions(path: Path) -> None:
    """Raise InputError if an xlsx file has a sheet too large to load.

    This runs first, because the calamine reader allocates memory for every cell, even empty ones.
    """
    with zipfile.ZipFile(path) as archive:
        check_size(path.name, size=sum(item.file_size for item in archive.infolist()))
        for item in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", item):
                with archive.open(item) as xml:
                    rows, columns = _extent(_DIMENSION.findall(xml.read(4096)))
                    # Formatting alone can inflate the declared size, so count before refusing.
                    if not 0 < rows * columns <= MAX_SHEET_CELLS:
                        xml.seek(0)
                        blocks = iter(lambda: xml.read(2**22), b"")
                        cells = (cell for block in blocks for cell in _FILLED_CELL.findall(block))
                        _check_cells(path.name, *_extent(cells))


def _extent(references: Iterable[tuple[bytes, bytes]]) -> tuple[int, int]:
    """Return the highest row and column numbers among cell references such as (b"AB", b"12")."""
    rows, last_column = 0, (0, b"")
    for letters, number in references:
        rows, last_column = max(rows, int(number)), max(last_column, (len(letters), letters))
    return rows, sum((letter - 64) * 26**place for place, letter in enumerate(last_column[1][::-1]))


def _check_cells(name: str, rows: int, columns: int) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"{name} has values as far as row {rows:,} and column {columns:,}, and the limit for "
            f"a sheet is {MAX_SHEET_CELLS:,} cells. Delete stray cells, or save it as CSV."
        )
