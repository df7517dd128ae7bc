"""From a path to a Sheet."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.frames import from_frame
from outsample.data_contracts.read.sheet import ReadOptions, Sheet


def read_table(path: Path, options: ReadOptions = ReadOptions()) -> Sheet:
    """Read a delimited text file, a workbook or a Parquet file."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix == ".parquet":
        return from_frame(pd.read_parquet(path), options, path.name)
    if path.suffix in (".xlsx", ".xls", ".ods"):
        frame = pd.read_excel(path, options.sheet or 0, engine="calamine")
    else:
        frame = pd.read_csv(path, converters=dict.fromkeys(options.text, str))
    sheet = from_frame(frame, options, path.name)
    return replace(sheet, frame=sheet.frame.set_axis(sheet.frame.index + 1))
