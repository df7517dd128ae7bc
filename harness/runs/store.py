"""A run's folder: describing its study, writing it, and reading it back."""

import hashlib
import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from outsample.config import Study
from outsample.config.options import ADDED_KEYS, Option
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import PERIODS
from outsample.data_contracts.wording import describe_error, listed
from outsample.execution.fingerprint import our_digest, user_code
from outsample.execution.workspace import Workspace, source_of
from outsample.runs.files import ALWAYS, MANIFEST, PREDICTIONS, WHERE_THEY_APPLY, written_files
from outsample.scoring.answers import Run
from outsample.scoring.tables import COLUMNS
from outsample.specs import Cell

FORMAT = 1
USER = "user"
PACKAGES = (
    *("outsample", "numpy", "scipy", "pandas", "pandera", "hydra-core", "scikit-learn"),
    *("xgboost", "xgboost-cpu", "torch", "statsmodels", "optuna"),
)
UNUSED = ("trials.parquet", "series.csv")
# Whatever they look like: a model may be called 2020, and a group NA.
TEXT = (
    *("dataset", "model", "validation", "optimizer", "honest", "status", "reason", "marks"),
    *("model_a", "model_b", "optimizer_a", "optimizer_b", "stage", "name", "value", "configured"),
    *PERIODS,
)


def user_files(study: Study, cells: Sequence[Cell]) -> dict[tuple[Path, str], bytes]:
    """The content of a user's own configs and code, by folder and name there."""
    found = {}
    for option in _options(study):
        if option.file:
            found[Path(option.file).parent, Path(option.file).name] = Path(option.file).read_bytes()
    parts: dict[int, object]
    parts = {id(part): part for c in cells for part in (c.model, c.validation, c.optimizer)}
    parts |= {id(cell.dataset): source_of(cell.dataset) for cell in cells if cell.dataset.source}
    for part in parts.values():
        found |= user_code(part).files
    return found


def describe_study(
    study: Study, cells: Sequence[Cell], workspace: Workspace
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The part of the manifest that is known before the run, and the user's files to keep.

    `study` in the manifest is its fingerprint.
    """
    options, files = _options(study), user_files(study, cells)
    roots = sorted({str(root) for root, _ in files} | {f for o in options for f in o.folders})
    kept = {root: f"{USER}/{at}" for at, root in enumerate(roots)}
    copies = {f"{kept[str(root)]}/{name}": content for (root, name), content in files.items()}
    tables = {
        cell.table_key: workspace.table(cell.dataset, cell.question.horizon) for cell in cells
    }
    described = {
        "config": study.stored(),
        "data": [
            {
                "dataset": table.dataset.name,
                "path": table.dataset.path,
                "rows": len(table.target),
                "sha256": table.checksum,
                "credit": table.dataset.credit,
            }
            for table in tables.values()
        ],
        "code": {name: _sha256(content) for name, content in sorted(copies.items())},
        "kept": kept,
    }
    outside = {str(option.values.get("_target_")).partition(".")[0] for option in options}
    models = {id(own): own for cell in cells for own in (cell.model, *cell.model.members)}
    outside |= {model.tags.requires for model in models.values()}
    packages = [*PACKAGES, *_distributions(outside)]
    return {
        "format": FORMAT,
        "study": fingerprint(described),
        **described,
        "seeds": list(study.seeds),
        "leaky": any(cell.validation.leaky for cell in cells),
        "source": our_digest(),
        "python": platform.python_version(),
        "packages": {name: own for name in packages if (own := _version(name))},
    }, copies


def _options(study: Study) -> list[Option]:
    options = [option for own in study.options.values() for option in own]
    for option in options:
        options += option.members
    return options


def run_tables(run: Run, without: Sequence[str] = ()) -> dict[str, pd.DataFrame]:
    """The tables that apply to a run, by file stem."""
    names = [name for name in (*ALWAYS, *WHERE_THEY_APPLY) if Path(name).stem not in without]
    frames = {name: getattr(run, Path(name).stem) for name in names}
    return {Path(name).stem: own for name, own in frames.items() if name in ALWAYS or len(own)}


def write_run(
    folder: Path, run: Run, others: Mapping[str, bytes], manifest: dict[str, Any]
) -> None:
    """Write a run's tables, `others` and its manifest into an empty folder."""
    tables = run_tables(run, without=["predictions"])
    names = [name for name in (*ALWAYS, *WHERE_THEY_APPLY) if Path(name).stem in tables]
    for path in (folder / name for name in names):
        if path.suffix == ".csv":
            write_csv(tables[path.stem], path)
        else:
            _write_parquet(iter([tables[path.stem]]), path)
    _write_parquet(run.prediction_batches(), folder / PREDICTIONS)
    created = datetime.now().astimezone().isoformat(timespec="seconds")
    manifest = manifest | {"created": created, "files": [MANIFEST, PREDICTIONS, *names, *others]}
    for name, content in {**others, MANIFEST: _json(manifest).encode()}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> None:
    first = pa.Table.from_pandas(next(frames), preserve_index=False)
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, first.schema, use_dictionary=repeating) as writer:
        writer.write_table(first)
        for frame in frames:
            writer.write_table(pa.Table.from_pandas(frame, first.schema, preserve_index=False))


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(values: pd.Series) -> pd.Series:
        formula = values.str.match(r"[=+\-@\t\r]", na=False)
        if formula.any():
            formula &= pd.to_numeric(values.where(formula), errors="coerce").isna()
        return values.mask(formula, "'" + values)

    frame = frame.assign(**{name: as_text(frame[name]) for name in frame.select_dtypes("str")})
    frame.to_csv(path, index=False, header=list(as_text(pd.Series(frame.columns, dtype="str"))))


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_text(encoding="utf-8"))
        stored = int(manifest["format"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder} is not the folder of a finished run: it has no readable {MANIFEST}."
        ) from None
    if stored > FORMAT:
        raise InputError(f"{path} has format {stored}, from a later release. Upgrade outsample.")
    return manifest


def edited_files(manifest: Mapping[str, Any]) -> list[Path]:
    """The user's Python files that are no longer as they were for the run."""
    files = {path: old for path, old in _user_files(manifest).items() if path.suffix == ".py"}
    return [f for f, old in files.items() if not f.is_file() or _sha256(f.read_bytes()) != old]


def input_files(manifest: Mapping[str, Any]) -> list[str | Path | None]:
    """The paths of a run's data, and of the user's configs and code."""
    return [*(table["path"] for table in manifest["data"]), *_user_files(manifest)]


def _user_files(manifest: Mapping[str, Any]) -> dict[Path, str]:
    """Where each of the user's configs and Python files was, and its checksum then."""
    return {
        Path(folder, name.removeprefix(f"{copy}/")): checksum
        for folder, copy in manifest["kept"].items()
        for name, checksum in manifest["code"].items()
        if name.startswith(f"{copy}/")
    }


def fingerprint(described: Mapping[str, Any]) -> str:
    """Hash a manifest's `config`, `data`, `code` and `kept`.

    The options' `ADDED_KEYS` are left out, so that a study of 0.1.0 keeps its fingerprint. They
    change no result, or only through the data's checksum.
    """

    def without_added_keys(option: Mapping[str, Any]) -> dict[str, Any]:
        added = ADDED_KEYS.get(option["group"], {})
        values = {key: value for key, value in option["values"].items() if key not in added}
        members = list(map(without_added_keys, option["members"]))
        return {**option, "values": values, "members": members}

    config = described["config"]
    options = {key: list(map(without_added_keys, each)) for key, each in config["options"].items()}
    return _sha256(_json({**described, "config": config | {"options": options}}).encode())


def _distributions(modules: set[str]) -> list[str]:
    """The packages that install some top-level modules. Finding them reads every package's list."""
    modules = modules - {"", "None", "outsample", "sklearn"}
    owners = packages_distributions() if modules else {}
    return sorted({name for module in modules for name in owners.get(module, ())})


@cache
def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _json(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, default=repr)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """Read the tables by file stem, and no file of the same name that the run did not write."""
    try:
        written = written_files(folder, read_manifest(folder))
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
