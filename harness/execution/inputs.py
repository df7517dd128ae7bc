"""Find and hash the extra files that a cell reads, as named in its settings and `depends_on`."""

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
"""The top-level modules that are trusted to give results that depend only on their arguments.

Any other code may read files or environment variables that the cache does not know about.
"""
MAX_FILES = 10_000
MAX_BYTES = 5_000_000_000

Stamps = tuple[tuple[Path, int, int, int], ...]
"""The path, size, modification time and change time of each of several files."""


def are_declared(cell: Cell) -> bool:
    """Tell whether everything that a cell reads is known, so that later runs may reuse its fits.

    That holds if each model, scheme and optimizer either uses only trusted libraries, or declares
    what it reads with `depends_on`.
    """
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
    """Return the path, size and timestamps of each file in `paths`, searching folders recursively.

    Comparing two results detects a change without reading the files. Raises `OSError` if the files
    are too many or too large to hash for every run, or if one is a pipe or a device.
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
    """Hash the contents and paths of files. Paths inside the working folder count as relative."""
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
    """Tell whether a component uses only the trusted libraries in `KNOWN_MODULES`.

    A pretrained model never counts, because the weights that a model hub serves can change.
    """
    modules = fingerprint.target_modules(component)
    if component.instance is not None:
        modules += pack(component.instance).modules
    return (
        all(module.partition(".")[0] in KNOWN_MODULES for module in modules)
        and not fingerprint.user_code(component).files
        and not Tags.of(component.locate()).pretrained
    )
