"""Finding places among sorted pairs of integers, such as a series and a period."""

from functools import cached_property

import numpy as np

from outsample.data_contracts.arrays import Bools, Ints

SLOTS_PER_PAIR = 4
_HALF = 2**31 - 1


class Pairs:
    """Sorted by `major`, from 0, and then by `minor`. There is at least one.

    Each major has a slot for every minor from its lowest to its highest, so arithmetic finds a
    pair, many times sooner than a search. Only where most slots would be empty is there a search.
    """

    def __init__(self, major: Ints, minor: Ints) -> None:
        self.major, self.minor = major, minor
        # An empty run at the end stands for any major past the last.
        counts = np.bincount(major, minlength=major[-1] + 2)
        self.starts = np.cumsum(counts) - counts
        self.lowest = minor.take(self.starts, mode="clip")
        self._spans = np.where(counts > 0, minor[self.starts + counts - 1] - self.lowest + 1, 0)
        self._first_slots = np.cumsum(self._spans) - self._spans
        self._sparse = self._first_slots[-1] > SLOTS_PER_PAIR * len(major)
        self._consecutive = bool(((minor[1:] - minor[:-1] == 1) | (major[1:] != major[:-1])).all())

    def find(self, major: Ints, minor: Ints) -> tuple[Ints, Bools]:
        """Each pair's position, which means nothing unless the pair is found."""
        if not self._consecutive:
            at = self.last_by(major, minor)
            return at, (at >= 0) & (self.minor[at] == minor)
        at = minor - self.lowest.take(major, mode="clip")
        found = (at >= 0) & (at < self._spans.take(major, mode="clip"))
        at += self.starts.take(major, mode="clip")
        at *= found
        return at, found

    def last_by(self, major: Ints, minor: Ints | int) -> Ints:
        """The position of each major's last pair up to that minor, or -1."""
        if self._sparse:
            at = np.searchsorted(self._keys, key(major, minor, self.minor[0]), side="right") - 1
            at[at < self.starts.take(major, mode="clip")] = -1
            return at
        slot = minor - self.lowest.take(major, mode="clip")
        np.minimum(slot, (self._spans - 1).take(major, mode="clip"), out=slot)
        early = slot < 0
        slot += self._first_slots.take(major, mode="clip")
        at = slot if self._consecutive else self._last_in_slot.take(slot, mode="clip")
        at[early] = -1
        return at

    @cached_property
    def _last_in_slot(self) -> Ints:
        return np.bincount((self._first_slots - self.lowest)[self.major] + self.minor).cumsum() - 1

    @cached_property
    def _keys(self) -> Ints:
        return key(self.major, self.minor, self.minor[0])


def key(major: Ints, minor: Ints | int, near: int) -> Ints:
    """One integer that sorts as the pair does. `near` is any minor that occurs."""
    return (major << 32) + np.minimum(np.maximum(minor - near, -_HALF), _HALF)
