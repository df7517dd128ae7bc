"""Write a run's result tables into its folder, and read them back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from outsample.config.validate import typed
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import PERIODS
from outsample.data_contracts.wording import describe_error, listed
from outsample.runs import migrate
from outsample.runs.files import ALWAYS, MANIFEST, PREDICTIONS, WHERE_THEY_APPLY, written_files
from outsample.runs.manifest import as_json, read_manifest
from outsample.scoring.tables import COLUMNS, stack
from outsample.scoring.task_result import Outline, TaskResult

UNREAD = (PREDICTIONS, "trials.parquet", "series.csv")
"""The tables that are too large to read whole for a report."""
TEXT = (
    *("dataset", "model", "validation", "optimizer", "honest", "status", "reason", "marks"),
    *("model_a", "model_b", "optimizer_a", "optimizer_b", "stage", "name", "value", "configured"),
    *("metric", "loss", "unit", *PERIODS),
)
"""The columns to read from CSV files as text, since a model may be called "2020" or "NA"."""


class PredictionsWriter:
    """Appends batches of predictions to predictions.parquet in a folder.

    With `times_as_text`, times are stored as strings, so that one file can hold years and dates.
    """

    def __init__(self, folder: Path, times_as_text: bool) -> None:
        self.path, self.times_as_text = folder / PREDICTIONS, times_as_text
        self._writer: pq.ParquetWriter | None = None

    def write(self, batches: Iterable[pd.DataFrame]) -> None:
        for batch in batches:
            if self.times_as_text:
                batch = batch.astype({"origin": "str", "time": "str"})
            if self._writer is None:
                schema = pa.Schema.from_pandas(batch, preserve_index=False)
                repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
                self._writer = pq.ParquetWriter(self.path, schema, use_dictionary=repeating)
            table = pa.Table.from_pandas(batch, self._writer.schema, preserve_index=False)
            self._writer.write_table(table)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def write_run(
    folder: Path, tasks: Sequence[TaskResult], others: Mapping[str, bytes], manifest: dict[str, Any]
) -> None:
    """Write a run's result tables and manifest into `folder`, which already holds its predictions.

    `others` has any further files to write, such as the report, as bytes by relative path.
    """
    names = [MANIFEST, PREDICTIONS]
    for name in (name for name in (*ALWAYS, *WHERE_THEY_APPLY) if name != PREDICTIONS):
        path = folder / name
        table = stack([task.tables[path.stem] for task in tasks])
        if name in ALWAYS or len(table):
            names.append(name)
            if path.suffix == ".csv":
                write_csv(table, path)
            else:
                table.to_parquet(path, index=False)
    created = datetime.now().astimezone().isoformat(timespec="seconds")
    manifest = manifest | {"created": created, "files": [*names, *others]}
    for name, content in {**others, MANIFEST: as_json(manifest).encode()}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(values: pd.Series) -> pd.Series:
        formula = values.str.match(r"[=+\-@\t\r]", na=False)
        if formula.any():
            formula &= pd.to_numeric(values.where(formula), errors="coerce").isna()
        return values.mask(formula, "'" + values)

    frame = frame.assign(**{name: as_text(frame[name]) for name in frame.select_dtypes("str")})
    frame.to_csv(path, index=False, header=list(as_text(pd.Series(frame.columns, dtype="str"))))


def read_run(folder: Path, name: str = "") -> tuple[dict[str, Any], list[TaskResult]]:
    """Read a finished run's manifest, and the result of each of its tasks.

    `name` is a label for the run, which tells its results apart in a report of several runs.
    """
    manifest = read_manifest(folder)
    try:
        tables, questions = read_tables(folder, manifest), manifest["questions"]
        read = read_predictions
        if migrate.is_earlier(manifest):
            tables, questions = migrate.upgraded_run(manifest, tables)
            read = _read_earlier_predictions
        tasks = []
        for question in questions:
            known = {field.name: question[field.name] for field in fields(Outline)}
            outline = typed(Outline, known, "questions")
            parts = {stem: _rows_of(table, outline) for stem, table in tables.items()}
            predictions = partial(read, folder / PREDICTIONS, outline)
            tasks.append(TaskResult(outline, parts, predictions, name))
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The files in {folder} are incomplete ({describe_error(error)}). Run it again."
        ) from None
    return manifest, tasks


def read_tables(folder: Path, manifest: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    """Read a run's result tables, keyed by file name without the extension, such as "scores".

    The large tables in `UNREAD` are skipped, and so is an optional table that this run did not
    write.
    """
    try:
        written = written_files(folder, manifest)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / MANIFEST} is damaged ({describe_error(error)}).") from None
    names = [*ALWAYS, *(name for name in WHERE_THEY_APPLY if name in written)]
    return {Path(name).stem: _read_csv(folder / name) for name in names if name not in UNREAD}


def read_predictions(path: Path, task: Outline | None = None, **labels: object) -> pd.DataFrame:
    """Read a Parquet file of predictions.

    `task` keeps only that task's rows, and keywords such as `model="ridge"` filter by column.
    """
    filters = [(column, "==", value) for column, value in labels.items()]
    if task:
        filters += [("dataset", "==", task.dataset), ("horizon", "==", task.horizon)]
        filters += [("validation", "in", task.validations)]
    try:
        return pd.read_parquet(path, filters=filters or None)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {describe_error(error)}") from None


def _read_earlier_predictions(
    path: Path, task: Outline | None = None, **labels: object
) -> pd.DataFrame:
    return migrate.upgraded_predictions(read_predictions(path, task, **labels))


def _rows_of(table: pd.DataFrame, task: Outline) -> pd.DataFrame:
    if not len(table):
        return table
    in_task = (table["dataset"] == task.dataset) & (table["horizon"] == task.horizon)
    return table[in_task & table["validation"].isin(task.validations)]


def _read_csv(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_csv(
            path, dtype=dict.fromkeys(TEXT, "str"), keep_default_na=False, na_values=[""]
        )
    except pd.errors.EmptyDataError:
        frame = pd.DataFrame()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {describe_error(error)}") from None
    if lacking := [name for name in COLUMNS.get(path.stem, ()) if name not in frame]:
        raise InputError(f"{path} lacks {listed(lacking)}. Run the study again.")
    for name in frame.columns.intersection(TEXT):
        # Without the apostrophe that keeps a spreadsheet from running it as a formula.
        frame[name] = frame[name].fillna("").str.replace(r"^'([=+\-@\t\r])", r"\1", regex=True)
    return frame
