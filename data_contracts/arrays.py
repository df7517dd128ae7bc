"""Array types, and the two array operations that several stages share."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def partition(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key in ascending order, with the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    for positions in np.split(order, run_starts(keys[order])[1:]):
        if len(positions):
            yield int(keys[positions[0]]), positions


def run_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    begins = np.ones(len(keys), dtype=bool)
    begins[1:] = keys[1:] != keys[:-1]
    return np.flatnonzero(begins)
