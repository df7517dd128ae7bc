"""Infer the frequency of a table's times, by finding a regular time grid that fits them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from outsample.data_contracts.arrays import Bools, Ints, uniques
from outsample.data_contracts.time.grids import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY_TO_FRIDAY,
    MONTH,
    SECOND,
    WEEK,
    Grid,
    Months,
    Regular,
    Steps,
    Times,
    Weekdays,
    month_numbers,
    weekday_numbers,
)

_SAMPLE = 200_000


@dataclass(frozen=True)
class Stamps:
    """Holds a table's time column as its distinct times, and each row's index into them.

    `times` has the distinct times, sorted, and `codes` has the indices. `series` has each row's
    series number, or is None to treat all rows as one series.
    """

    times: Times
    codes: NDArray[np.intp]
    series: Ints | None

    @cached_property
    def neighbours(self) -> tuple[Ints, Ints]:
        """A sample of pairs of consecutive times within a series, for measuring their spacing.

        It is two arrays of indices into `times`: the earlier and the later of each pair. If the
        series give too few such pairs, the times of all series are pooled.
        """
        if self.series is not None:
            rows = self.series % (len(self.series) // _SAMPLE + 1) == 0
            keys = uniques(self.series[rows] * np.int64(len(self.times)) + self.codes[rows])
            series, codes = np.divmod(keys, len(self.times))
            same = series[1:] == series[:-1]
            if 2 * same.sum() >= min(len(self.times), _SAMPLE) - 1 and same.any():
                return codes[:-1][same], codes[1:][same]
        earlier = np.arange(0, len(self.times) - 1, len(self.times) // _SAMPLE + 1)
        return earlier, earlier + 1

    def clashes(self, periods: Ints, distance: Times) -> Bools:
        """Mark the distinct times that fall in the same period as another time of the same series.

        `periods` is each time's period, and `distance` how far it is from that period's timestamp.
        Of the times that share a period, the nearest is not marked.
        """
        clash = np.zeros(len(periods), dtype=bool)
        repeated = periods[1:] == periods[:-1]
        if repeated.any():
            shared = np.r_[repeated, False] | np.r_[False, repeated]
            if self.series is None:
                pairs = pd.DataFrame({"code": np.flatnonzero(shared), "series": 0})
            else:
                rows = shared[self.codes]
                pairs = pd.DataFrame({"code": self.codes[rows], "series": self.series[rows]})
                pairs = pairs.drop_duplicates()
            pairs = pairs.iloc[np.argsort(distance[pairs["code"]], kind="stable")]
            pairs["period"] = periods[pairs["code"]]
            clash[pairs["code"][pairs.duplicated(["series", "period"])]] = True
        return clash


def max_strays(total: int) -> int:
    """Return how many of `total` distinct times may fail to fit a frequency and count as typos."""
    return max(total // 20, min(total // 5, 2))


def find_grid(stamps: Stamps, dated: bool) -> tuple[Grid, Bools] | None:
    """Find the coarsest regular time grid that fits the times, or return None if none does.

    Returns the grid, and a mask of the few distinct times that do not fit it. `dated` says whether
    the times are dates or plain numbers.
    """
    times = stamps.times
    if len(times) == 1:
        return anchor(Steps(DAY if dated else 1), times, dated), np.zeros(1, dtype=bool)
    earlier, later = stamps.neighbours
    candidates = _date_grids if dated else _number_grids
    for grid, tolerance in candidates(times, times[later] - times[earlier]):
        periods = grid.periods(times)
        if np.mean(periods[later] - periods[earlier] == 1) < 0.5:
            continue
        distance = np.abs(times - grid.times(periods))
        off_grid = _is_closed(grid, times) if isinstance(grid, Weekdays) else distance > tolerance
        if tolerance == 0 and off_grid.any():
            continue
        clash = stamps.clashes(periods, distance)
        if (off_grid | clash).sum() <= max_strays(len(times)):
            return grid, off_grid | clash
        if dated and tolerance >= DAY and not clash.any() and not isinstance(grid, Weekdays):
            return grid, clash  # once a period, on no fixed day
    return _sparse_grid(stamps, dated)


def anchor(grid: Regular, times: Times, dated: bool = True) -> Regular:
    """Align a time grid with the data, so that its timestamps coincide with most of `times`.

    The spacing is kept. A weekly grid, for example, is moved to the data's usual weekday and hour.
    `dated` says whether the times are dates or plain numbers.
    """
    times = times[:: len(times) // _SAMPLE + 1]
    if isinstance(grid, Weekdays):
        return replace(grid, clock=_mode(times % DAY))
    if isinstance(grid, Months):
        return _anchor_months(grid.step, times)
    if times.dtype.kind == "f":
        phases = np.round(times / grid.step % 1, 6) % 1
        phase = _mode(phases)
        if np.ptp(phases) > 1e-5 and abs(phase - round(2 * phase) / 2) < 0.1:
            phase = round(2 * phase) / 2 % 1  # rounded stamps of a period's start or middle
        return Steps(grid.step, round(phase * grid.step, 10), grid.step / 2)
    if not dated or grid.step % DAY:
        return Steps(grid.step, _mode(times % grid.step), grid.step // 2)
    clock = _mode(times % DAY)
    phase = _mode(times // DAY % (grid.step // DAY)) * DAY + clock
    # Local midnight written in UTC moves by an hour, and may cross into another date.
    steady = ((times - clock + HOUR) % DAY <= 2 * HOUR).all()
    return Steps(grid.step, phase, grid.step // DAY // 2 * DAY + (DAY // 2 if steady else clock))


def impose(grid: Regular, stamps: Stamps, dated: bool) -> tuple[Grid, Bools]:
    """Align `grid`, the periods of a frequency that the user chose, with the times in `stamps`.

    Returns the aligned grid, and a mask of the distinct times that fall in none of its periods,
    such as Saturdays when the frequency is business days. `dated` says whether the times are dates
    or plain numbers.
    """
    times = stamps.times
    anchored = anchor(grid, times, dated)
    if isinstance(anchored, Weekdays):
        return anchored, _is_closed(anchored, times)
    if isinstance(anchored, Steps):
        periods = anchored.periods(times)
        if 2 * len(uniques(periods)) <= len(times):
            # Finer data is binned from midnight, and from Monday, not to the nearest stamp.
            anchored = Steps(anchored.step, 4 * DAY if dated and anchored.step % WEEK == 0 else 0)
    return anchored, np.zeros(len(times), dtype=bool)


def _date_grids(times: Times, gaps: Times) -> Iterator[tuple[Regular, float]]:
    """Yield candidate time grids for dates, as (grid, tolerance), with exact fits first.

    `gaps` holds the differences between consecutive times. The tolerance is how far a time may be
    from its period's timestamp, in microseconds.
    """
    typical = _lower_median(gaps)
    if typical >= 20 * HOUR:
        days = max(_mode((gaps + DAY // 2) // DAY), 1)
        by_month = None
        if typical >= 26 * DAY:
            months = max(_mode((gaps + MONTH // 2) // MONTH), 1)
            by_month = _anchor_months(months, times)
            yield by_month, 0
        if days > 1:
            by_day = anchor(Steps(days * DAY), times)
            yield by_day, 0
            if by_month:
                yield by_month, 5 * DAY
            if days % 7 == 0 and np.mean((gaps + DAY // 2) // DAY % days == 0) >= 0.7:
                yield by_day, 4 * DAY - 1
            elif np.mean(np.abs(gaps - days * DAY) <= HOUR) >= 0.8:
                yield by_day, DAY - 1
        if mask := _open_days(times):
            yield anchor(Weekdays(mask), times), DAY
        yield anchor(Steps(DAY), times), DAY
    if typical < 2 * DAY:
        yield anchor(Steps(_mode(gaps)), times), 0
        # Loggers and spreadsheets stamp a little early or late.
        unit = next(unit for unit in (MINUTE, SECOND, 1) if typical >= 0.95 * unit)
        step = round(typical / unit) * unit
        yield anchor(Steps(step), (times + unit // 2) // unit * unit), step / 20


def _number_grids(times: Times, gaps: Times) -> Iterator[tuple[Regular, float]]:
    """Yield candidate time grids for times that are plain numbers, as (grid, tolerance).

    `gaps` holds the differences between consecutive times. The tolerance is how far a time may be
    from its grid point.
    """
    if times.dtype.kind != "f":
        yield anchor(Steps(_mode(gaps)), times, dated=False), 0.5
        return
    typical = _lower_median(gaps)
    step = float(gaps[np.abs(gaps - typical) <= typical / 5].mean())
    # Decimal years are rounded, so 0.083 and 0.084 both stand for a twelfth.
    if step < 1 and abs(round(1 / step) * step - 1) < 0.01:
        yield anchor(Steps(1 / round(1 / step)), times, dated=False), step / 10
    yield anchor(Steps(float(f"{step:.9g}")), times, dated=False), step / 10


def _sparse_grid(stamps: Stamps, dated: bool) -> tuple[Grid, Bools] | None:
    """Infer the frequency of times with many gaps, as a last resort when no usual candidate fits.

    Returns a time grid that fits every time, and a mask of misfits (all false) as `find_grid` does.
    Returns None if no grid fits, or if fewer than a tenth of consecutive times are one period
    apart. `dated` says whether the times are dates or plain numbers.
    """
    times = stamps.times
    gaps = np.diff(times)
    grid: Regular
    if times.dtype.kind == "f":
        grid = Steps(float(f"{gaps.min():.9g}"))
    elif dated and gaps.min() >= 26 * DAY and np.diff(month_numbers(times)).all():
        grid = Months(int(np.gcd.reduce(np.diff(month_numbers(times)))))
    elif dated and np.diff(times // DAY).all():
        grid = Steps(int(np.gcd.reduce(np.diff(times // DAY))) * DAY)
    else:
        grid = Steps(int(np.gcd.reduce(gaps)))
    grid = anchor(grid, times, dated)
    periods = grid.periods(times)
    if times.dtype.kind == "f" and np.abs(times - grid.times(periods)).max() > gaps.min() / 1000:
        return None
    if np.mean(np.diff(periods) == 1) < 0.1:
        return None
    return grid, np.zeros(len(times), dtype=bool)


def _anchor_months(step: int, times: Times) -> Months:
    """Build a time grid with periods of `step` months, on the day of the month that fits best.

    The candidates, in order of preference in a tie, are the month's end, the most common day in
    `times`, the first business day and the last business day.
    """
    months = month_numbers(times)
    days = times // DAY - Months(1).times(months) // DAY + 1
    usual = Months(step, _mode(months % step), _mode(days), clock=_mode(times % DAY))
    rules = ((31, False), (usual.day, False), (1, True), (31, True))
    grids = [replace(usual, day=day, business=business) for day, business in rules]
    return max(grids, key=lambda grid: np.sum(grid.times(months // step) // DAY == times // DAY))


def _open_days(times: Times) -> str | None:
    """Return the days of the week that have data, as a mask from Monday such as `1111100`.

    Returns None if all seven have data, or if there are too few times to tell.
    """
    counts = np.bincount(weekday_numbers(times), minlength=7)
    used = counts > counts.max() / 5
    mask = "".join(str(int(flag)) for flag in used)
    if counts[5:].sum() == 0 and used.sum() >= 4 and times[-1] - times[0] >= WEEK:
        return MONDAY_TO_FRIDAY if counts.max() < 4 else mask
    return mask if counts.max() >= 4 and not used.all() else None


def _is_closed(grid: Weekdays, times: Times) -> Bools:
    """Mark the times that fall on a day of the week that the grid skips."""
    return np.array([flag == "0" for flag in grid.mask])[weekday_numbers(times)]


def _mode(values: Times) -> Any:
    """Return the most frequent value as a Python number; the smallest, in a tie."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()].item()


def _lower_median(values: Times) -> Any:
    return np.quantile(values, 0.5, method="lower").item()
