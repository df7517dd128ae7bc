"""Look up a column's values as they had been published at any forecast origin.

Every feature is read through `Vintages`. It is built on `SortedIndex` and `key`, which look up
pairs of integers such as (series, period).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, run_starts

END_OF_TIME = 2**60
SLOTS_PER_PAIR = 4
_MAX_OFFSET = 2**31 - 1


def key(major: Ints, minor: Ints | int, near: int) -> Ints:
    """Pack each pair (major, minor), such as (series, period), into one integer for fast sorting.

    The integers sort by `major` and then by `minor`. To fit in 32 bits, each `minor` is stored as
    its difference from `near`, clipped to ±(2**31 - 1). Pass any one of the `minor` values as
    `near`.
    """
    return (major << 32) + np.minimum(np.maximum(minor - near, -_MAX_OFFSET), _MAX_OFFSET)


class SortedIndex:
    """Finds (major, minor) pairs of integers, such as (series, period), in sorted arrays.

    The pairs must be sorted by `major`, which counts from 0, and then by `minor`. There must be at
    least one.

    Each major has a slot for every minor from its lowest to its highest, so arithmetic finds a
    pair, many times faster than a binary search. A search is used only where most slots would be
    empty.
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
        """Look up (major, minor) pairs, such as (series, period), among the stored pairs.

        Returns each pair's position, and a mask of the pairs that were found. The position of a
        pair that was not found is meaningless.
        """
        if not self._consecutive:
            position = self.last_by(major, minor)
            return position, (position >= 0) & (self.minor[position] == minor)
        position = minor - self.lowest.take(major, mode="clip")
        exists = (position >= 0) & (position < self._spans.take(major, mode="clip"))
        position += self.starts.take(major, mode="clip")
        position *= exists
        return position, exists

    def last_by(self, major: Ints, minor: Ints | int) -> Ints:
        """Find the last stored pair at or before each given (major, minor), in the same `major`.

        For (series, period) pairs, that is the series' latest entry up to that period. Returns the
        positions of the pairs found, with -1 where there is none.
        """
        if self._sparse:
            position = self._keys.searchsorted(key(major, minor, self.minor[0]), side="right") - 1
            position[position < self.starts.take(major, mode="clip")] = -1
            return position
        slot = minor - self.lowest.take(major, mode="clip")
        np.minimum(slot, (self._spans - 1).take(major, mode="clip"), out=slot)
        early = slot < 0
        slot += self._first_slots.take(major, mode="clip")
        position = slot if self._consecutive else self._last_in_slot.take(slot, mode="clip")
        position[early] = -1
        return position

    @cached_property
    def _last_in_slot(self) -> Ints:
        """The precomputed answers of `last_by`, which save it a binary search.

        The pairs are, for example, (series, period). This array then has an item for every period
        in each series' range, which is the position of the last stored pair up to that period.
        """
        return np.bincount((self._first_slots - self.lowest)[self.major] + self.minor).cumsum() - 1

    @cached_property
    def _keys(self) -> Ints:
        return key(self.major, self.minor, self.minor[0])


@dataclass(frozen=True)
class Vintages:
    """Holds every published version of a column's values, to look up what was known at an origin.

    The arrays have one item per published value, sorted by series, period and release. Missing
    values are left out.
    """

    series: Ints
    period: Ints
    released: Ints
    """The period in which each value was published: the first origin that may use it."""
    values: Floats

    def at(self, series: Ints, period: Ints, origin: Ints | int, early: bool = False) -> Floats:
        """Return the value of each (series, period) as it was known at `origin`, or NaN if unknown.

        `early` is for a column that is known in advance: the first published version is then
        returned even if it came out after the origin.
        """
        if not len(self.values):
            return np.full(len(series), np.nan)
        entry, visible = self._index.find(series, period)
        if self.revised:
            pair = entry * visible
            releases = self._release_index
            entry = np.maximum(releases.last_by(pair, origin), releases.starts[pair])
        if not early:
            visible &= self.released[entry] <= origin
        values = self.values[entry]
        values[~visible] = np.nan
        return values

    def latest(self, series: Ints, origin: Ints) -> Ints:
        """Return the newest period for which each series had published a value by `origin`.

        A series that had published nothing gets `-END_OF_TIME`, a huge negative number.
        """
        if not len(self.values):
            return np.full(len(series), -END_OF_TIME)
        published, newest = self._newest
        entry = published.last_by(series, origin)
        return np.where(entry < 0, -END_OF_TIME, newest[entry])

    def mean(self, series: Ints, period: Ints, window: int, origin: Ints) -> Floats:
        """Average the values known by the origin over the `window` periods that end at `period`."""
        if (sums := self._steady_sums) is None:
            total, count = np.zeros((2, len(series)))
            for back in range(min(window, self._span)):
                values = self.at(series, period - back, origin)
                total += np.nan_to_num(values)
                count += ~np.isnan(values)
        else:  # The whole window is released, so two running sums give its total at any length.
            before, last = (self._index.last_by(series, edge) for edge in (period - window, period))
            total = sums[last] - np.where(before < 0, 0, sums[before])
            first = np.maximum(before + 1, self._index.starts.take(series, mode="clip"))
            count = last + 1.0 - first
        return total / np.where(count > 0, count, np.nan)

    def mean_change(
        self, series: Ints, origin: Ints, lag: int, least: int, power: int = 1
    ) -> Floats:
        """Return each series' mean absolute change over `lag` periods, as known at `origin`.

        With `power=2` it is the root mean squared change. The result is NaN with fewer than `least`
        changes, or where all of them are zero.
        """
        if (changes := self._changes(lag)) is None:
            return np.full(len(series), np.nan)
        sizes, count, published = changes
        mean = _running_sums(sizes**power, published.major)
        mean[(count < least) | (mean == 0)] = np.nan
        mean /= count
        entry = published.last_by(series, origin)
        return np.where(entry < 0, np.nan, mean[entry] ** (1 / power))

    def hardly_moved(self, series: Ints, origin: Ints, moves: int) -> Bools:
        """Tell whether each series had hardly moved by `origin`, as a product before its launch.

        A series gets going once it has changed `moves` times. It has hardly moved if it stood still
        before that for over three quarters of its history, or, if it is yet to get going, for half.
        """
        if (changes := self._changes(1)) is None or changes[0].all():
            return np.zeros(len(series), dtype=bool)
        sizes, count, published = changes
        is_waiting = _running_sums(np.sign(sizes), published.major) < moves
        still = _running_sums(((sizes == 0) & is_waiting).astype(float), published.major)
        entry = published.last_by(series, origin)
        return (entry >= 0) & (still > np.where(is_waiting, 0.5, 0.75) * count)[entry]

    def _changes(self, lag: int) -> tuple[Floats, Ints, SortedIndex] | None:
        """List the absolute changes over `lag` periods, by series and then in order of release.

        Also returns each change's number within its series, from 1, and an index of the changes by
        (series, release). Values are taken as first published. None if there is no change to list.
        """
        released, values = self.released[self.firsts], self.values[self.firsts]
        earlier, paired = self._index.find(self._index.major, self._index.minor - lag)
        if not len(earlier := earlier[paired]):
            return None
        series = self._index.major[paired]
        order, published = _by_release(series, np.maximum(released[paired], released[earlier]))
        count = np.arange(1, len(series) + 1) - published.starts[series]
        return np.abs(values[paired] - values[earlier])[order], count, published

    def constant(self, series: Ints) -> Floats:
        """Return the value of each of `series`, for a column that does not change over time.

        The result is NaN for a series that has no value.
        """
        if not len(self.values):
            return np.full(len(series), np.nan)
        return self.at(series, self.start(series), END_OF_TIME)

    def start(self, series: Ints) -> Ints:
        """Return the first period of each series."""
        return self._index.lowest.take(series, mode="clip")

    @cached_property
    def firsts(self) -> Ints | slice:
        """Select the first release of each (series, period), as an index into the arrays."""
        is_revision = (self.period[1:] == self.period[:-1]) & (self.series[1:] == self.series[:-1])
        return np.flatnonzero(np.append(True, ~is_revision)) if is_revision.any() else slice(None)

    @property
    def finals(self) -> Ints | slice:
        """Select the last release of each (series, period), as an index into the arrays."""
        return self._release_index.starts[1:] - 1 if self.revised else slice(None)

    @property
    def revised(self) -> bool:
        """Tell whether any (series, period) has more than one release."""
        return not isinstance(self.firsts, slice)

    @cached_property
    def _index(self) -> SortedIndex:
        """Index the distinct (series, period) pairs."""
        return SortedIndex(self.series[self.firsts], self.period[self.firsts])

    @cached_property
    def _release_index(self) -> SortedIndex:
        """An index for finding which revision of a value was current at a given origin.

        It holds a pair of integers per published value: a number that identifies the value's series
        and period, and the period in which it was published.
        """
        is_first = np.zeros(len(self.values), dtype=np.int64)
        is_first[self.firsts] = 1
        return SortedIndex(is_first.cumsum() - 1, self.released)

    @cached_property
    def _newest(self) -> tuple[SortedIndex, Ints]:
        """The lookup tables for finding a series' newest published period at any origin.

        They are an index of the first releases by (series, release period) and, for each of its
        entries, the newest period that the series had published by then.
        """
        order, published = _by_release(self._index.major, self.released[self.firsts])
        # Pairs are numbered by series and then period, so one running maximum serves all series.
        newest = order if isinstance(order, slice) else np.maximum.accumulate(order)
        return published, self._index.minor[newest]

    @cached_property
    def _steady_sums(self) -> Floats | None:
        """The cumulative sums of each series' values, for fast rolling means.

        None unless every value is published exactly once, and all with the same delay.
        """
        steady = len(self.values) and not self.revised and not np.ptp(self.released - self.period)
        return _running_sums(self.values, self.series) if steady else None

    @cached_property
    def _span(self) -> int:
        return int(np.ptp(self.period)) + 1


def _by_release(series: Ints, released: Ints) -> tuple[Ints | slice, SortedIndex]:
    """Sort values by their series, and then by the period in which they were `released`.

    Returns that order, and a `SortedIndex` that finds a series' latest release by any period.
    `series` has each value's series number, and must be sorted already.
    """
    order: Ints | slice = slice(None)
    if ((released[1:] < released[:-1]) & (series[1:] == series[:-1])).any():
        order = np.argsort(key(series, released, released[0]), kind="stable")
    return order, SortedIndex(series, released[order])


def _running_sums(values: Floats, series: Ints) -> Floats:
    """Return the cumulative sums of `values`, starting again at each new series.

    The series are summed separately so that one's rounding errors cannot affect another.
    """
    starts = run_starts(series)
    if not np.ptp(np.diff(starts, append=len(values))):
        return values.reshape(len(starts), -1).cumsum(axis=1).ravel()
    return np.concatenate([part.cumsum() for part in np.split(values, starts[1:])])
