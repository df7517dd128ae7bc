"""Tell a run that resumes an interrupted one from a run that starts afresh."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Self
from uuid import uuid4

from outsample.data_contracts.sources.folders import cache_folder
from outsample.specs import Cell

LOCK_SECONDS = 1
"""Long enough for the workers of a killed run to end, since a forked one shares its lock."""


class Attempt:
    """One try at running some cells from the working folder, as a context manager.

    Its `token` stays on disk until a try ends without an exception. So fits that have the token in
    their cache key are found again after an interruption, and never after a finished run.
    """

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self._locks = ExitStack()
        self._token_file: Path | None = None

    @cached_property
    def token(self) -> str | None:
        """None if the same cells are running in another process, or the disk is not writable."""
        from filelock import FileLock

        run = repr((Path.cwd(), [tuple(cell.labels.values()) for cell in self.cells]))
        path = cache_folder() / "unfinished" / hashlib.sha256(run.encode()).hexdigest()
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._locks.enter_context(FileLock(path.with_suffix(".lock"), timeout=LOCK_SECONDS))
            token = (path.exists() and path.read_text()) or uuid4().hex
            path.write_text(token)
            self._token_file = path
            return token
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interruption: object, *_: object) -> None:
        with self._locks:
            if interruption is None and self._token_file:
                self._token_file.unlink(missing_ok=True)
                with suppress(OSError):  # Windows keeps a file that is open.
                    self._token_file.with_suffix(".lock").unlink()
