"""What had been published of one column by any origin. Every feature is read through here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, run_starts
from outsample.data_contracts.pairs import Pairs, key

END_OF_TIME = 2**60


@dataclass(frozen=True)
class Record:
    """A column's values without the missing ones, sorted by series, period and release."""

    series: Ints
    period: Ints
    released: Ints
    """The first origin that may see each value."""
    values: Floats

    def at(self, series: Ints, period: Ints, origin: Ints | int, early: bool = False) -> Floats:
        """Each period's value in its latest release by the origin, or NaN.

        With `early`, for a column known in advance, the first release is always visible.
        """
        if not len(self.values):
            return np.full(len(series), np.nan)
        entry, found = self._cells.find(series, period)
        if self.revised:
            cell = entry * found
            entry = np.maximum(self._releases.last_by(cell, origin), self._releases.starts[cell])
        if not early:
            found &= self.released[entry] <= origin
        values = self.values[entry]
        values[~found] = np.nan
        return values

    def latest(self, series: Ints, origin: Ints) -> Ints:
        """The newest period released by the origin; `-END_OF_TIME` where there is none."""
        if not len(self.values):
            return np.full(len(series), -END_OF_TIME)
        published, newest = self._newest
        entry = published.last_by(series, origin)
        return np.where(entry < 0, -END_OF_TIME, newest[entry])

    def mean(self, series: Ints, period: Ints, window: int, origin: Ints) -> Floats:
        """The mean of the values known by the origin in the `window` periods up to each one."""
        if (sums := self._sums) is None:
            total, count = np.zeros((2, len(series)))
            for back in range(min(window, self._span)):
                values = self.at(series, period - back, origin)
                total, count = total + np.nan_to_num(values), count + ~np.isnan(values)
        else:  # All of them are out, so two running sums do, however long the window.
            before, last = (self._cells.last_by(series, edge) for edge in (period - window, period))
            total = sums[last] - np.where(before < 0, 0, sums[before])
            first = np.maximum(before + 1, self._cells.starts.take(series, mode="clip"))
            count = last + 1.0 - first
        return total / np.where(count > 0, count, np.nan)

    def mean_change(self, series: Ints, origin: Ints, lag: int, least: int) -> Floats:
        """The mean absolute change over `lag` periods up to the origin, from first releases.

        NaN with fewer than `least` changes, or where all of them are zero.
        """
        cells, released, values = self._cells, self.released[self.firsts], self.values[self.firsts]
        earlier, paired = cells.find(cells.major, cells.minor - lag)
        if not len(earlier := earlier[paired]):
            return np.full(len(series), np.nan)
        owner = cells.major[paired]
        order, published = _by_release(owner, np.maximum(released[paired], released[earlier]))
        mean = _running_sums(np.abs(values[paired] - values[earlier])[order], owner)
        count = np.arange(1, len(owner) + 1) - published.starts[owner]
        mean[(count < least) | (mean == 0)] = np.nan
        mean /= count
        entry = published.last_by(series, origin)
        return np.where(entry < 0, np.nan, mean[entry])

    def constant(self, series: Ints) -> Floats:
        """The value of a column that never changes within a series, or NaN."""
        if not len(self.values):
            return np.full(len(series), np.nan)
        return self.at(series, self.start(series), END_OF_TIME)

    def start(self, series: Ints) -> Ints:
        """The first period of each series."""
        return self._cells.lowest.take(series, mode="clip")

    @cached_property
    def firsts(self) -> Ints | slice:
        """Selects each (series, period)'s first release."""
        again = (self.period[1:] == self.period[:-1]) & (self.series[1:] == self.series[:-1])
        return np.flatnonzero(np.append(True, ~again)) if again.any() else slice(None)

    @property
    def finals(self) -> Ints | slice:
        return self._releases.starts[1:] - 1 if self.revised else slice(None)

    @property
    def revised(self) -> bool:
        return not isinstance(self.firsts, slice)

    @cached_property
    def _cells(self) -> Pairs:
        return Pairs(self.series[self.firsts], self.period[self.firsts])

    @cached_property
    def _releases(self) -> Pairs:
        begins = np.zeros(len(self.values), dtype=np.int64)
        begins[self.firsts] = 1
        return Pairs(begins.cumsum() - 1, self.released)

    @cached_property
    def _newest(self) -> tuple[Pairs, Ints]:
        """The first releases in their order, and the newest period that is out after each."""
        order, published = _by_release(self._cells.major, self.released[self.firsts])
        # Cells are numbered by series and then period, so one running maximum serves all series.
        newest = order if isinstance(order, slice) else np.maximum.accumulate(order)
        return published, self._cells.minor[newest]

    @cached_property
    def _sums(self) -> Floats | None:
        """Running sums, if every value is released once, and with the same delay."""
        steady = len(self.values) and not self.revised and not np.ptp(self.released - self.period)
        return _running_sums(self.values, self.series) if steady else None

    @cached_property
    def _span(self) -> int:
        return int(np.ptp(self.period)) + 1


def _by_release(owner: Ints, released: Ints) -> tuple[Ints | slice, Pairs]:
    """The order of some facts by series and release, and those pairs. `owner` is sorted."""
    order: Ints | slice = slice(None)
    if ((released[1:] < released[:-1]) & (owner[1:] == owner[:-1])).any():
        order = np.argsort(key(owner, released, released[0]), kind="stable")
    return order, Pairs(owner, released[order])


def _running_sums(values: Floats, series: Ints) -> Floats:
    """Per series: one sum over all of them would pass rounding errors from each to the next."""
    starts = run_starts(series)
    if not np.ptp(np.diff(starts, append=len(values))):
        return values.reshape(len(starts), -1).cumsum(axis=1).ravel()
    return np.concatenate([own.cumsum() for own in np.split(values, starts[1:])])
