"""The tables of a finished run, read back as the run had them."""

from pathlib import Path

import pandas as pd
import pyarrow as pa

from outsample import store
from outsample.data_contracts.errors import InputError, describe_error, listed
from outsample.data_contracts.folds import PERIODS
from outsample.run_files import ALWAYS, MANIFEST, WHERE_THEY_APPLY, written_files
from outsample.tables import COLUMNS

UNUSED = ("trials.parquet", "series.csv")
# Whatever they look like: a model may be called 2020, and a group NA.
TEXT = (
    *("dataset", "model", "validation", "optimizer", "honest", "status", "reason", "marks"),
    *("model_a", "model_b", "optimizer_a", "optimizer_b", "stage", "name", "value", "configured"),
    *PERIODS,
)


def read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """Read the tables by file stem, and no file of the same name that the run did not write."""
    try:
        written = written_files(folder, store.read_manifest(folder))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged ({describe_error(error)}).") from None
    names = [*ALWAYS, *(name for name in WHERE_THEY_APPLY if name in written)]
    return {Path(name).stem: _read(folder / name) for name in names if name not in UNUSED}


def _read(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path) if path.suffix == ".parquet" else _read_csv(path)
    except pd.errors.EmptyDataError:
        frame = pd.DataFrame()
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {describe_error(error)}") from None
    if lacking := [name for name in COLUMNS.get(path.stem, ()) if name not in frame]:
        raise InputError(f"{path} lacks {listed(lacking)}. Run the study again.")
    return frame


def _read_csv(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(TEXT, "str"),
        keep_default_na=False,
        na_values=[""],
    )
    for name in frame.columns.intersection(TEXT):
        # Without the apostrophe that keeps a spreadsheet from running it as a formula.
        frame[name] = frame[name].fillna("").str.replace(r"^'([=+\-@\t\r])", r"\1", regex=True)
    return frame
