"""Array types, and the array operations that several stages share."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

LARGEST = 1e50
"""The variance of squared errors takes a fourth power, which must not overflow."""
CHUNK = 2**15
"""Rows at a time for work that needs temporary copies, which then stay in the processor's cache."""


class _Counting(bytes):
    """The memory behind `counting`."""


def partition(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key in ascending order, with the positions that hold it."""
    narrow = len(keys) > CHUNK and keys.min() >= 0 and keys.max() < 2**16  # Sorted by radix.
    order = np.argsort(keys.astype(np.uint16) if narrow else keys, kind="stable")
    ordered = keys[order]
    starts = run_starts(ordered)
    for key, (start, end) in zip(
        ordered[starts].tolist(), pairwise([*starts.tolist(), len(keys)]), strict=True
    ):
        yield key, order[start:end]


def chunks(count: int) -> Iterator[slice]:
    """At least one, which is empty if there are no rows."""
    return (slice(start, start + CHUNK) for start in range(0, max(count, 1), CHUNK))


def run_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    begins = np.ones(len(keys), dtype=bool)
    begins[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(begins)


def uniques(*arrays: NDArray[Any]) -> NDArray[Any]:
    """The sorted values of some arrays, once each. `np.unique` hashes integers, which takes a
    hundred times as long on millions of them."""
    ordered = np.sort(np.concatenate(arrays))
    return ordered[run_starts(ordered)]


def counting(size: int) -> Ints:
    """0, 1, 2 and so on. It cannot be written to, and `as_slice` knows any stretch of it."""
    return np.frombuffer(_Counting(np.arange(size, dtype=np.int64).data), np.int64)


def as_slice(positions: Ints) -> slice | Ints:
    """A slice, where that is sure to select the same. It saves reading and copying them all."""
    base = positions.base
    base = base.base if isinstance(base, np.ndarray) else base
    if isinstance(base, _Counting) and len(positions) and positions.strides == (8,):
        return slice(first := int(positions[0]), first + len(positions))
    return positions


def begins_with(longer: Ints, shorter: Ints) -> bool:
    whole, start = as_slice(longer), as_slice(shorter)
    if isinstance(whole, slice) and isinstance(start, slice):
        return whole.start == start.start and whole.stop >= start.stop
    return np.array_equal(longer[: len(shorter)], shorter)
