"""Finding places among sorted pairs of integers, such as a series and a period."""

from functools import cached_property

import numpy as np

from outsample.data_contracts.arrays import Bools, Ints

_HALF = 2**31 - 1


class Pairs:
    """Sorted by `major`, from 0, and then by `minor`. There is at least one."""

    def __init__(self, major: Ints, minor: Ints) -> None:
        self.major, self.minor = major, minor
        # An empty run at the end stands for any major past the last.
        self.counts = np.bincount(major, minlength=major[-1] + 2)
        self.starts = np.cumsum(self.counts) - self.counts
        self.lowest = minor.take(self.starts, mode="clip")
        # Then arithmetic finds a pair, many times sooner than a search.
        self.consecutive = bool(((minor[1:] - minor[:-1] == 1) | (major[1:] != major[:-1])).all())

    def find(self, major: Ints, minor: Ints) -> tuple[Ints, Bools]:
        """Each pair's position, which means nothing unless the pair is found."""
        if not self.consecutive:
            at = self.last_by(major, minor)
            return at, (at >= 0) & (self.minor[at] == minor)
        at = minor - self.lowest.take(major, mode="clip")
        found = (at >= 0) & (at < self.counts.take(major, mode="clip"))
        at += self.starts.take(major, mode="clip")
        at *= found
        return at, found

    def last_by(self, major: Ints, minor: Ints | int) -> Ints:
        """The position of each major's last pair up to that minor, or -1."""
        start = self.starts.take(major, mode="clip")
        if self.consecutive:
            at = minor - self.lowest.take(major, mode="clip")
            np.minimum(at, (self.counts - 1).take(major, mode="clip"), out=at)
            at += start
        else:
            at = np.searchsorted(self._keys, key(major, minor, self.minor[0]), side="right") - 1
        at[at < start] = -1
        return at

    @cached_property
    def _keys(self) -> Ints:
        return key(self.major, self.minor, self.minor[0])


def key(major: Ints, minor: Ints | int, near: int) -> Ints:
    """One integer that sorts as the pair does. `near` is any minor that occurs."""
    return (major << 32) + np.minimum(np.maximum(minor - near, -_HALF), _HALF)
