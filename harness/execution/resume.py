"""Detect whether a run resumes an interrupted one, so that it can reuse the fits made so far."""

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
"""The seconds to wait for the lock that marks a run as in progress.

Forked workers share that lock, so those of a killed run need this time to exit and release it.
"""


class Attempt:
    """A context manager around a run of some cells, which lets an interrupted run be resumed.

    It keeps a random `token` on disk for these cells and this working folder, and deletes it when
    the block ends without an exception. So fits that have the token in their cache key are reused
    after an interruption, but never after a finished run.
    """

    def __init__(self, cells: Sequence[Cell]) -> None:
        self.cells = cells
        self._locks = ExitStack()
        self._announced = False

    @cached_property
    def token(self) -> str | None:
        """A random id for this run's cache keys, or the id of the interrupted run that it resumes.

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
        """Warn on standard error, once, that an interrupted run's fits are being reused.

        They came from a user's code whose YAML does not list the files that it reads
        (`depends_on`), so the cache cannot check whether those have changed.
        """
        if not self._announced:
            print(RESUMING, file=sys.stderr)
        self._announced = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, interruption: object, *_: object) -> None:
        """Release the lock, and delete the stored resume token unless the block raised an error.

        A token left by an earlier run is deleted even if this run never used it, as with
        `cache=false`.
        """
        with self._locks, suppress(OSError):
            if interruption is None and self._file.exists() and self.token:
                self._file.unlink()
                self._file.with_suffix(".lock").unlink()

    @cached_property
    def _file(self) -> Path:
        run = repr((Path.cwd(), [tuple(cell.labels.values()) for cell in self.cells]))
        return cache_folder() / "unfinished" / hashlib.sha256(run.encode()).hexdigest()
