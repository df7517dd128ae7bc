"""Build and read a run's manifest: its config, its data's and code's checksums, and versions."""

import hashlib
import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import Any

from outsample.config import Study
from outsample.data_contracts.errors import InputError
from outsample.execution.fingerprint import our_digest, user_code
from outsample.execution.workspace import Workspace, source_of
from outsample.report.verdict import footnotes, verdict
from outsample.runs.files import MANIFEST
from outsample.scoring.task_result import TaskResult
from outsample.specs import Cell

FORMAT = 3
UNHASHED_KEYS = {
    "dataset": ("shuffle_by",),
    **dict.fromkeys(("model", "validation", "optimizer"), ("depends_on",)),
}
"""By config group, the keys that change no result, or only along with the data's checksum."""
USER = "user"
PACKAGES = (
    *("outsample", "numpy", "scipy", "pandas", "pandera", "hydra-core", "scikit-learn"),
    *("xgboost", "xgboost-cpu", "torch", "statsmodels", "optuna"),
)


def user_files(study: Study, cells: Sequence[Cell]) -> dict[tuple[Path, str], bytes]:
    """Read the user's own YAML and source files that a study uses.

    Returns each file's bytes, keyed by a pair: its base folder, and its path within that folder.
    """
    files = {}
    for option in study.all_options(members=True):
        if option.file:
            files[Path(option.file).parent, Path(option.file).name] = Path(option.file).read_bytes()
    parts: dict[int, object] = {
        id(part): part for c in cells for part in (c.model, c.validation, c.optimizer, c.metric)
    }
    parts |= {id(cell.dataset): source_of(cell.dataset) for cell in cells if cell.dataset.source}
    for part in parts.values():
        files |= user_code(part).files
    return files


def describe_study(
    study: Study, cells: Sequence[Cell], workspace: Workspace
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the part of the manifest that is known before the run, and the user's files to copy.

    The files are the user's configs and code, as bytes keyed by their path within the run's folder.
    The manifest's `study` key is a hash of the config, the data and those files.
    """
    options, files = study.all_options(members=True), user_files(study, cells)
    roots = sorted({str(root) for root, _ in files} | {f for o in options for f in o.folders})
    copy_of = {root: f"{USER}/{number}" for number, root in enumerate(roots)}
    copies = {f"{copy_of[str(root)]}/{name}": content for (root, name), content in files.items()}
    one_per_table = {cell.table_key: cell for cell in cells}.values()
    described = {
        "config": study.stored(),
        "data": [
            {
                "dataset": cell.dataset.name,
                "path": cell.dataset.path,
                "rows": workspace.facts(cell).rows,
                "sha256": workspace.facts(cell).checksum,
                "credit": cell.dataset.credit,
            }
            for cell in one_per_table
        ],
        "code": {name: _sha256(content) for name, content in sorted(copies.items())},
        "kept": copy_of,
    }
    modules = {str(option.values.get("_target_")).partition(".")[0] for option in options}
    models = {id(model): model for cell in cells for model in cell.model.with_members()}
    modules |= {model.tags.requires for model in models.values()}
    packages = [*PACKAGES, *_distributions(modules)]
    return {
        "format": FORMAT,
        "study": fingerprint(described),
        **described,
        "seeds": list(study.seeds),
        "leaky": any(cell.validation.leaky for cell in cells),
        "source": our_digest(),
        "metric_code": {
            name: _sha256(code) for (_, name), code in user_code(cells[0].metric).files.items()
        },
        "python": platform.python_version(),
        "packages": {name: release for name in packages if (release := _version(name))},
    }, copies


def describe_task(result: TaskResult) -> dict[str, Any]:
    """Return a task's record for the manifest's `questions` list, as plain values.

    It has the fields of `Outline`, such as the dataset, horizon and ranking, and the text of the
    report's verdict and footnotes.
    """
    words = {"verdict": verdict(result), "footnotes": footnotes(result)}
    return asdict(result.outline) | {key: list(map(str, words[key])) for key in words}  # type: ignore[call-overload]


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read a finished run's manifest. Refuse one whose format is from a later release."""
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
    """List the user's Python files that are no longer as they were for the run."""
    files = {path: old for path, old in _user_checksums(manifest).items() if path.suffix == ".py"}
    return [f for f, old in files.items() if not f.is_file() or _sha256(f.read_bytes()) != old]


def input_files(manifest: Mapping[str, Any]) -> list[str | Path | None]:
    """List the paths of a run's data, and of the user's configs and code."""
    return [*(table["path"] for table in manifest["data"]), *_user_checksums(manifest)]


def _user_checksums(manifest: Mapping[str, Any]) -> dict[Path, str]:
    """Map the path of each of the user's config and code files to its checksum at run time."""
    return {
        Path(folder, name.removeprefix(f"{copy}/")): checksum
        for folder, copy in manifest["kept"].items()
        for name, checksum in manifest["code"].items()
        if name.startswith(f"{copy}/")
    }


def fingerprint(described: Mapping[str, Any]) -> str:
    """Compute the hash that identifies a study, from its config, its data and the user's files.

    `described` is the part of the manifest that describes those three.
    """

    def hashed_part(option: Mapping[str, Any]) -> dict[str, Any]:
        unhashed = UNHASHED_KEYS.get(option["group"], ())
        values = {key: value for key, value in option["values"].items() if key not in unhashed}
        members = list(map(hashed_part, option["members"]))
        fields = {key: value for key, value in option.items() if key != "suffix"}
        return fields | {"values": values, "members": members}

    config = described["config"]
    options = {key: list(map(hashed_part, items)) for key, items in config["options"].items()}
    return _sha256(as_json({**described, "config": config | {"options": options}}).encode())


def _distributions(modules: set[str]) -> list[str]:
    """List the installed packages that provide these top-level modules.

    The lookup is slow, as it reads every package's metadata, so it is skipped if it is not needed.
    """
    modules = modules - {"", "None", "outsample", "sklearn"}
    owners = packages_distributions() if modules else {}
    return sorted({name for module in modules for name in owners.get(module, ())})


@cache
def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def as_json(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, default=repr)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
