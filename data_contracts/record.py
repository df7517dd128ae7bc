"""What had been published of one column by any origin. Every feature is read through here."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, run_starts

END_OF_TIME = 2**60
_HALF = 2**31 - 1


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
        cell, found = self._find(series, period)
        entry = cell
        if self.revised:
            latest = np.searchsorted(self._releases, self._pair(cell, origin), side="right") - 1
            entry = np.maximum(latest, self.firsts[cell])
        if not early:
            found &= self.released[entry] <= origin
        return np.where(found, self.values[entry], np.nan)

    def latest(self, series: Ints, origin: Ints) -> Ints:
        """The newest period released by the origin; `-END_OF_TIME` where there is none."""
        if not len(self.values):
            return np.full(len(series), -END_OF_TIME)
        first = self.firsts
        order, entry = self._known_by(self.series[first], self.released[first], series, origin)
        # Cells are numbered by series and then period, so one running maximum serves all series.
        newest = self.period[first[np.maximum.accumulate(order)]]
        return np.append(newest, -END_OF_TIME)[entry]

    def mean(self, series: Ints, period: Ints, window: int, origin: Ints) -> Floats:
        """The mean of the values known by the origin in the `window` periods up to each one."""
        if self.revised or np.ptp(self.released - self.period):
            total, count = np.zeros((2, len(series)))
            for back in range(min(window, int(np.ptp(self.period)) + 1)):
                values = self.at(series, period - back, origin)
                total, count = total + np.nan_to_num(values), count + ~np.isnan(values)
        else:  # All of them are out, so two running sums do, however long the window.
            first, end = (
                np.searchsorted(self._cells, self._pair(series, edge), side="right")
                for edge in (period - window, period)
            )
            sums = _running_sums(self.values, self.series)
            before = np.where(first > np.searchsorted(self.series, series), sums[first - 1], 0)
            total, count = sums[end - 1] - before, (end - first).astype(float)
        return total / np.where(count > 0, count, np.nan)

    def mean_change(self, series: Ints, origin: Ints, lag: int, least: int) -> Floats:
        """The mean absolute change over `lag` periods up to the origin, from first releases.

        NaN with fewer than `least` changes, or where all of them are zero.
        """
        first = self.firsts
        cell, paired = self._find(self.series[first], self.period[first] - lag)
        later, earlier = first[paired], first[cell[paired]]
        owner = self.series[later]
        released = np.maximum(self.released[later], self.released[earlier])
        order, entry = self._known_by(owner, released, series, origin)
        change = np.abs(self.values[later] - self.values[earlier])[order]
        total = _running_sums(change, owner)
        count = np.arange(len(owner)) - np.searchsorted(owner, owner) + 1
        mean = np.where((count >= least) & (total > 0), total / count, np.nan)
        return np.append(mean, np.nan)[entry]

    def start(self, series: Ints) -> Ints:
        """The first period of each series."""
        return self._runs[1].take(series, mode="clip")

    @cached_property
    def firsts(self) -> Ints:
        """The position of each (series, period)'s first release."""
        return run_starts(self._pair(self.series, self.period))

    @property
    def finals(self) -> Ints:
        return np.append(self.firsts[1:], len(self.values)) - 1

    @property
    def revised(self) -> bool:
        return len(self.firsts) < len(self.values)

    @cached_property
    def _cells(self) -> Ints:
        return self._pair(self.series, self.period)[self.firsts]

    @cached_property
    def _runs(self) -> tuple[Ints, Ints, Ints, bool]:
        """Each series' first cell, first period and number of cells, and whether none has a gap.

        An empty series at the end stands for any that has no values and a higher number.
        """
        series, period = self.series[self.firsts], self.period[self.firsts]
        counts = np.append(np.bincount(series), 0)
        starts = np.cumsum(counts) - counts
        gapless = not ((np.diff(period) > 1) & (np.diff(series) == 0)).any()
        return starts, period.take(starts, mode="clip"), counts, gapless

    def _find(self, series: Ints, period: Ints) -> tuple[Ints, Bools]:
        """The number of each (series, period) among those that have a value, if it is one."""
        starts, firsts, counts, gapless = self._runs
        if gapless:  # Arithmetic is several times quicker than a search.
            offset = period - firsts.take(series, mode="clip")
            found = (offset >= 0) & (offset < counts.take(series, mode="clip"))
            return (starts.take(series, mode="clip") + offset) * found, found
        wanted = self._pair(series, period)
        cell = np.minimum(np.searchsorted(self._cells, wanted), len(self._cells) - 1)
        return cell, self._cells[cell] == wanted

    @cached_property
    def _releases(self) -> Ints:
        cell = np.searchsorted(self.firsts, np.arange(len(self.values)), side="right") - 1
        return self._pair(cell, self.released)

    def _pair(self, major: Ints, period: Ints | int) -> Ints:
        """One sortable integer for a series or cell, and a period."""
        return (major << 32) + np.minimum(np.maximum(period - self.period[0], -_HALF), _HALF)

    def _known_by(
        self, owner: Ints, released: Ints, series: Ints, origin: Ints
    ) -> tuple[Ints, Ints]:
        """The order of some facts by series and release, and the last one out by each origin.

        `owner` is sorted. The second array indexes the ordered facts, and is -1 for none.
        """
        keys = self._pair(owner, released)
        order = np.argsort(keys, kind="stable")
        entry = np.searchsorted(keys[order], self._pair(series, origin), side="right") - 1
        return order, np.where(np.append(owner, -1)[entry] == series, entry, -1)


def _running_sums(values: Floats, series: Ints) -> Floats:
    """Per series: one sum over all of them would pass rounding errors from each to the next."""
    return np.concatenate([own.cumsum() for own in np.split(values, run_starts(series)[1:])])
