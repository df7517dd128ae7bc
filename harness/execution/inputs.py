"""Find and hash what a cell reads besides its data and its code, as far as its config says."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from outsample.components import Component, named_paths
from outsample.execution import fingerprint
from outsample.execution.serialize import pack
from outsample.models.protocols import Tags
from outsample.specs import Cell

KNOWN_MODULES = {
    *("outsample", "numpy", "scipy", "pandas", "sklearn", "statsmodels", "torch", "optuna"),
    *("xgboost", "lightgbm", "catboost"),
    *("builtins", "collections", "copyreg", "functools", "pathlib"),
}
"""Code whose results follow from its arguments. Any other may read a file or the environment."""
MAX_FILES = 10_000
MAX_BYTES = 5_000_000_000

Stamps = tuple[tuple[Path, int, int, int], ...]
"""Files with their size, modification time and change time."""


def are_declared(cell: Cell) -> bool:
    """Tell whether each model, scheme and optimizer of a cell is known code or has `depends_on`."""
    return all(
        depends_on is not None or _is_known(component)
        for component, depends_on in fingerprint.components(cell)
    )


def input_paths(cell: Cell) -> tuple[Path, ...]:
    """List the existing files and folders that a cell's settings and `depends_on` name."""
    return tuple(
        path
        for component, depends_on in fingerprint.components(cell)
        for text in sorted({*fingerprint.setting_texts(component), *filter(None, depends_on or ())})
        for path in named_paths(text, component.folders)
    )


def stamps(paths: Iterable[Path]) -> Stamps:
    """Stamp each file, and each file below each folder, to notice a change without reading it.

    Raises `OSError` if they are too many or too large to hash for every run, or not plain files.
    """
    stamped, size = [], 0
    for count, path in enumerate(below for top in paths for below in _walk(top)):
        status = path.stat()
        size += status.st_size
        if count >= MAX_FILES or size > MAX_BYTES:
            raise OSError("too much to hash")
        if stat.S_ISREG(status.st_mode):
            stamped.append((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        elif not stat.S_ISDIR(status.st_mode):
            raise OSError(f"{path} is a pipe or a device")
    return tuple(stamped)


def content_digest(stamped: Stamps) -> str:
    """Hash the files' paths from the working folder, and their contents."""
    digest = hashlib.sha256()
    for path, *_ in stamped:
        with path.open("rb") as file:
            digest.update(os.fsencode(path).removeprefix(bytes(Path.cwd())))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _walk(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir() and path.name != "__pycache__":
        for child in sorted(path.iterdir()):
            yield from _walk(child)


def _is_known(component: Component) -> bool:
    """Tell whether a component runs only `KNOWN_MODULES`, and is not pretrained.

    The weights behind a name on a hub can change.
    """
    modules = fingerprint.target_modules(component)
    if component.instance is not None:
        modules += pack(component.instance).modules
    return (
        all(module.partition(".")[0] in KNOWN_MODULES for module in modules)
        and not fingerprint.user_code(component).files
        and not Tags.of(component.locate()).pretrained
    )
