"""Cache finished fits on disk, a file per key. An entry is plain data: reading it runs no code."""

import hashlib
import json
import math
import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import numpy as np

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources.folders import cache_folder

DEFAULT_MEGABYTES = 2_000
BLOCK = 4096
"""The size of a disk block in bytes. Each cached file's size is rounded up to whole blocks."""
KEPT_SHARE = 0.9
"""The share of its limit that a full cache is shrunk to."""
ENTRY = re.compile(r"[0-9a-f]{64}\.(fit|[0-9a-f]{32}\.part)")


@dataclass(frozen=True)
class Cache:
    """A least-recently-used cache on disk, which any number of processes may share.

    A read that hits a disk error counts as a cache miss, and a write that hits one is skipped.
    """

    folder: Path
    limit: int
    """The most bytes that it may hold."""

    def read(self, key: str) -> bytes | None:
        """Return the bytes cached under `key`, or None if they are missing or corrupt.

        A hit marks them as recently used.
        """
        path, body = self.folder / f"{key}.fit", None
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:32] == _checksum(key, stored[32:]):
                body = stored[32:]
                os.utime(path)
        return body

    def write(self, key: str, body: bytes) -> None:
        """Cache `body` under `key` atomically. Do nothing if it is too large or the disk fails."""
        stored = _checksum(key, body) + body
        if len(stored) > self.limit * KEPT_SHARE:
            return
        aside = self.folder / f"{key}.{uuid4().hex}.part"
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(aside, "wb", opener=self._open) as file:
                file.write(stored)
            aside.replace(self.folder / f"{key}.fit")
            self._count(len(stored))
        except OSError:
            with suppress(OSError):
                aside.unlink()

    def entries(self) -> list[tuple[Path, int]]:
        """List each cached file with its size on disk in bytes, least recently used first."""
        files = []
        for path in self.folder.iterdir() if self.folder.is_dir() else ():
            if ENTRY.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, path, _blocks(status.st_size) * BLOCK))
        return [(path, size) for _, path, size in sorted(files)]

    def shrink(self, size: float) -> None:
        """Delete the least recently used files until at most `size` bytes are left."""
        entries = self.entries()
        total = sum(file_size for _, file_size in entries)
        for path, file_size in entries:
            if total <= size:
                break
            path.unlink(missing_ok=True)
            total -= file_size
        with suppress(FileNotFoundError):
            os.truncate(self.folder / "tally", total // BLOCK)

    def _count(self, size: int) -> None:
        """Add `size` bytes to the cache's running total, and shrink the cache if it is full.

        The total is kept as the length of the file `tally`, one byte per disk block in use, so that
        a write need not list the folder.
        """
        with open(self.folder / "tally", "ab", opener=self._open) as tally:
            tally.write(bytes(_blocks(size)))
            used = tally.tell() * BLOCK
        if used > self.limit:
            self.shrink(self.limit * KEPT_SHARE)

    def _open(self, path: str, flags: int) -> int:
        """Open a file, creating it with the cache folder's read and write permissions.

        If the folder is shared with a group of users, its files are then shared too.
        """
        return os.open(path, flags, self.folder.stat().st_mode & 0o666)


def fit_cache() -> Cache:
    """Return the user's cache of fits. `OUTSAMPLE_CACHE_MB` sets its size."""
    megabytes = os.environ.get("OUTSAMPLE_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise InputError(f'OUTSAMPLE_CACHE_MB is "{megabytes}". Give a whole number of megabytes.')
    return Cache(cache_folder() / "fits", int(megabytes) * 1_000_000)


def encode(value: Any) -> bytes:
    """Serialize a value as one line of JSON, followed by the raw bytes of its NumPy arrays.

    It may hold None, strings, numbers, lists, tuples, dicts, arrays and outsample's dataclasses.
    Anything else raises `TypeError`.
    """
    numbers = bytearray()

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biufcmMSU":
            start = len(numbers)
            numbers.extend(item.tobytes())
            shape = item.shape if isinstance(item, np.ndarray) else None
            return ["array", item.dtype.str, shape, start]
        if item is None or type(item) in (str, bool, int, float):
            return item
        if type(item) in (list, tuple):
            return [type(item).__name__, *map(plain, item)]
        if type(item) is dict:
            return ["dict", *([plain(name), plain(part)] for name, part in item.items())]
        if is_dataclass(item) and (kind := type(item)).__module__.startswith("outsample."):
            parts = {field.name: plain(getattr(item, field.name)) for field in fields(item)}
            return ["dataclass", kind.__module__, kind.__name__, parts]
        raise TypeError(f"a {type(item).__name__} is not plain data")

    return json.dumps(plain(value), separators=(",", ":")).encode() + b"\n" + numbers


def decode(body: bytes) -> Any:
    """Rebuild what `encode` wrote. Only outsample's dataclasses are built, without `__init__`."""
    outline, _, numbers = body.partition(b"\n")

    def built(item: Any) -> Any:
        match item:
            case ["array", dtype, shape, start]:
                array = np.frombuffer(numbers, dtype, math.prod(shape or ()), start)
                return array[0] if shape is None else array.reshape(shape).copy()
            case ["list", *parts]:
                return list(map(built, parts))
            case ["tuple", *parts]:
                return tuple(map(built, parts))
            case ["dict", *pairs]:
                return {built(name): built(part) for name, part in pairs}
            case ["dataclass", module, name, parts]:
                kind: Any = getattr(sys.modules.get(module), name, None)
                if not (is_dataclass(kind) and kind.__module__.startswith("outsample.")):
                    raise TypeError(f"{module}.{name} is not one of outsample's records")
                record: Any = object.__new__(cast(type, kind))
                for field in fields(record):
                    object.__setattr__(record, field.name, built(parts[field.name]))
                return record
        return item

    return built(json.loads(outline))


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()


def _blocks(size: int) -> int:
    return max(math.ceil(size / BLOCK), 1)
