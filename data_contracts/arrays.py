"""Array types, and the array operations that several modules share."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Positions = Ints | range
"""Integer indices into an array. Consecutive ones may be a `range`, which saves memory."""

LARGEST = 1e50
"""The limit on the absolute value of any number in the data.

The variance of squared errors raises values to the fourth power, which must not overflow.
"""
CHUNK = 2**15
"""How many rows to process at a time, so that temporary copies fit in the processor's cache."""


def partition(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct key in ascending order, with the positions that hold it."""
    narrow = len(keys) > CHUNK and keys.min() >= 0 and keys.max() < 2**16  # Sorted by radix.
    order = np.argsort(keys.astype(np.uint16) if narrow else keys, kind="stable")
    ordered = keys[order]
    starts = run_starts(ordered)
    for key, (start, end) in zip(
        ordered[starts].tolist(), pairwise([*starts.tolist(), len(keys)]), strict=True
    ):
        yield key, order[start:end]


def chunks(count: int) -> Iterator[slice]:
    """Yield slices that cover `count` rows, `CHUNK` at a time.

    If `count` is 0, one slice is still yielded, so that a loop over the slices runs once.
    """
    return (slice(start, start + CHUNK) for start in range(0, max(count, 1), CHUNK))


def run_starts(keys: Ints) -> Ints:
    """Find the positions at which each run of equal keys begins."""
    begins = np.ones(len(keys), dtype=bool)
    begins[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(begins)


def uniques(*arrays: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct values of all the arrays together, sorted.

    This replaces `np.unique`, which takes a hundred times as long on millions of integers.
    """
    ordered = np.sort(np.concatenate(arrays))
    return ordered[run_starts(ordered)]


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Floats:
    """Divide `above` by `below`, giving NaN wherever `below` is not positive."""
    return above / np.where(below > 0, below, np.nan)


def as_index(positions: Positions) -> Ints | slice:
    """Give positions in the form that indexes an array fastest: a range becomes a slice."""
    return slice(positions.start, positions.stop) if isinstance(positions, range) else positions


def as_array(positions: Positions) -> Ints:
    return np.arange(positions.start, positions.stop) if isinstance(positions, range) else positions


def begins_with(longer: Positions, shorter: Positions) -> bool:
    """Tell whether the first positions of `longer` are those of `shorter`."""
    if isinstance(longer, range) and isinstance(shorter, range):
        return longer[: len(shorter)] == shorter
    return np.array_equal(as_array(longer[: len(shorter)]), as_array(shorter))
