"""Somewhere to put results down, so that memory does not grow with the number of cells."""

import pickle
import weakref
from collections.abc import Callable
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO, TypeVar

IN_MEMORY = 8_000_000
Item = TypeVar("Item")


class Shelf:
    """Holds the first items in memory, and the rest in a private temporary file."""

    def __init__(self) -> None:
        self.held = 0

    def put(self, item: Item, size: int) -> Callable[[], Item]:
        """A function that gives the item back. `size` is in bytes."""
        self.held += size
        if self.held <= IN_MEMORY:
            return lambda: item
        try:
            start = self._file.seek(0, 2)
            pickle.dump(item, self._file, protocol=5)
            self._file.flush()
        except OSError:  # A full disk is no reason to lose a result.
            return lambda: item

        def take() -> Item:
            self._file.seek(start)
            return pickle.load(self._file)

        return take

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
