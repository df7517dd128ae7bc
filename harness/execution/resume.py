"""Tell a run that resumes an interrupted one from a run that starts afresh."""

import hashlib
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Self
from uuid import uuid4

from outsample.data_contracts.sources.folders import cache_folder
from outsample.specs import Cell

RESUMING = (
    "Resuming an interrupted run, with its fits of code that has no depends_on. If what that code "
    "reads has changed since, give cache=false."
)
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
        self._announced = False

    @cached_property
    def token(self) -> str | None:
        """This attempt's token, or that of the interrupted attempt that it resumes.

        None if the same cells are running in another process, or the disk is not writable.
        """
        from filelock import FileLock

        with suppress(OSError):
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(self._file.with_suffix(".lock"), timeout=LOCK_SECONDS)
            self._locks.enter_context(lock)
            token = (self._file.exists() and self._file.read_text()) or uuid4().hex
            self._file.write_text(token)
            return token
        return None

    def announce_resuming(self) -> None:
        """Say once, under any command and in the API, that unchecked fits are being reused."""
        if not self._announced:
            print(RESUMING, file=sys.stderr)
        self._announced = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interruption: object, *_: object) -> None:
        """Remove the token unless interrupted, even if none was used, as with `cache=false`."""
        with self._locks, suppress(OSError):
            if interruption is None and self._file.exists() and self.token:
                self._file.unlink()
                self._file.with_suffix(".lock").unlink()

    @cached_property
    def _file(self) -> Path:
        run = repr((Path.cwd(), [tuple(cell.labels.values()) for cell in self.cells]))
        return cache_folder() / "unfinished" / hashlib.sha256(run.encode()).hexdigest()
