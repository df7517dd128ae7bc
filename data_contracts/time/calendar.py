"""Build a table's calendar, which converts between its times and whole period numbers."""

from dataclasses import dataclass
from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats, Ints, uniques
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.time.grids import (
    DAY,
    HOUR,
    MINUTE,
    MONTH,
    NUMBERED,
    WEEK,
    Grid,
    Months,
    Ranks,
    Steps,
    Times,
    Weekdays,
    name_dates,
    name_numbers,
    read_frequency,
)
from outsample.data_contracts.time.infer import Stamps, max_strays
from outsample.data_contracts.time.parse import parse_time
from outsample.data_contracts.time.regularity import regular_grid
from outsample.data_contracts.wording import suggest

# Each feature, with the longest period for which it has a meaning.
_FEATURES = {
    "year": np.inf,
    "quarter": 11 * MONTH,
    "month": 11 * MONTH,
    "week": MONTH - 1,
    "day": MONTH - 1,
    "day_of_year": MONTH - 1,
    "weekday": WEEK - 1,
    "hour": DAY - 1,
}


@dataclass(frozen=True)
class Calendar:
    """Converts between times and period numbers.

    `season` is the number of periods in the usual cycle, such as 12 for months. `dated` is false if
    the times are plain numbers.
    """

    frequency: str
    unit: str
    season: int
    grid: Grid
    dated: bool = False
    zone: str | None = None
    utc: bool = False  # the grid counts elapsed time, not the zone's wall clock

    def labels(self, periods: Ints) -> pd.Index:
        """Return each period's time as the user writes it: a number or a timestamp."""
        times = self.grid.times(np.asarray(periods, dtype=np.int64))
        if not self.dated:
            return pd.Index(times)
        dates = pd.DatetimeIndex(times.view("M8[us]"))
        if self.zone is None:
            return dates
        if self.utc:
            return dates.tz_localize("UTC").tz_convert(self.zone)
        return dates.tz_localize(self.zone, ambiguous=True, nonexistent="shift_forward")

    def describe(self, period: int) -> str:
        """Format a period number as a short label, such as `2020Q1`, that `period_of` can parse."""
        label = self.labels(np.array([period]))[0]
        if not self.dated:
            return str(label).removesuffix(".0")
        if isinstance(self.grid, Months):
            if self.grid.step % 12 == 0:
                return str(label.year)
            if self.grid.step == 3 and self.grid.phase != 1:
                return f"{label.year}Q{label.quarter}"
            return f"{label.year:04}-{label.month:02}"
        if self._length >= DAY and (label == label.normalize() or self.frequency != NUMBERED):
            return str(label.date())
        exact = label.second or label.microsecond or self._length < MINUTE
        return str(label.isoformat(" ", "auto" if exact else "minutes"))

    def period_of(self, value: object) -> int:
        """Return the number of the first period whose timestamp is at or after `value`.

        `value` is a time as a user would type it, such as `2020-03`. A bare year means its start.
        """
        time = np.array([self._to_grid_scale(value)])
        period = self.grid.periods(time)
        late = time[0] - self.grid.times(period)[0]
        # A typed decimal such as 2020.42 is rounded, as in the table.
        rounded = isinstance(self.grid, Steps) and isinstance(self.grid.step, float)
        return int(period[0] + (late > (self._length / 10 if rounded else 0)))

    def period_holding(self, value: object) -> int:
        """Find the period that a time falls in."""
        return int(self.grid.periods(np.array([self._to_grid_scale(value)]))[0])

    @property
    def seasons(self) -> tuple[int, ...]:
        """The usual cycles, in periods: `season`, and also the week for periods under a day."""
        if self.dated and isinstance(self.grid, Steps) and self.season * self._length == DAY:
            return self.season, 7 * self.season
        return (self.season,)

    def periods_in(self, duration: str) -> int:
        """Count the periods in a duration such as `1D`, or raise `InputError` if not whole."""
        try:
            asked = read_frequency(duration)
        except InputError:
            asked = None
        count = 0.0
        if self.dated and isinstance(asked, Steps | Months) and type(asked) is type(self.grid):
            count = asked.step * (MONTH if isinstance(asked, Months) else 1) / self._length
        elif isinstance(asked, Steps) and isinstance(self.grid, Weekdays):
            weeks, rest = divmod(asked.step, WEEK)
            count = 1 if asked.step == DAY else 0 if rest else weeks * self.season
        if count < 1 or count % 1:
            raise InputError(
                f'validation.step is "{duration}", which is not a whole number of the data\'s '
                f"periods ({self.frequency}). Give that number, or a duration such as 1D or 1W."
            )
        return int(count)

    def local_periods(self, periods: Ints) -> Ints:
        """Renumber periods by the local clock, so that whole days apart means the same local time.

        That differs from `periods` only where the clocks change.
        """
        if not (self.utc and isinstance(self.grid, Steps)):
            return periods
        return self.grid.periods(self.labels(periods).tz_localize(None).as_unit("us").asi8)

    @property
    def cycles(self) -> tuple[str, ...]:
        """Name the cyclic calendar features that suit this frequency, such as `month`."""
        if not self.dated or isinstance(self.grid, Ranks) or self._length >= 12 * MONTH:
            return ()
        if isinstance(self.grid, Months):
            return ("quarter",) if self.grid.step == 3 else ("month",)
        if self._length < DAY:
            return ("hour", "weekday")
        return ("weekday",) if self._length < WEEK else ("week",)

    def feature(self, name: str, periods: Ints) -> Floats:
        """Compute a calendar feature of each period, in local time.

        The result has the shape of `periods`. Monday is 0, weeks are ISO weeks, and `time` is the
        period number itself.
        """
        periods = np.asarray(periods, dtype=np.int64)
        names = ["time", *self._feature_names]
        if name not in names:
            raise InputError(
                f'The calendar ({self.frequency}) has no feature "{name}". {suggest(name, names)}'
            )
        if name == "time" or periods.size == 0:
            return periods.astype(np.float64)
        first, last = periods.min(), periods.max()
        if last - first + 1 < periods.size:
            return self.feature(name, np.arange(first, last + 1))[periods - first]
        labels = self.labels(periods.ravel())
        if not self.dated:
            values = np.floor(labels)
        elif name == "week":
            values = labels.isocalendar().week
        else:
            values = getattr(labels, "day_of_week" if name == "weekday" else name)
        return np.asarray(values, dtype=np.float64).reshape(periods.shape)

    @property
    def _length(self) -> float:
        """Return a period's length, in microseconds for dates; the shortest, if lengths vary."""
        if isinstance(self.grid, Ranks):
            midnights = not (np.frombuffer(self.grid.packed, np.int64) % DAY).any()
            return DAY if midnights else MINUTE
        if isinstance(self.grid, Weekdays):
            return DAY
        return self.grid.step * (MONTH if isinstance(self.grid, Months) else 1)

    @property
    def _feature_names(self) -> list[str]:
        """List the calendar features that this frequency allows: daily data has no `hour`."""
        if not self.dated:
            return [] if self.frequency == NUMBERED else ["year"]
        length = self._length
        return [name for name, longest in _FEATURES.items() if length <= longest]

    def _to_grid_scale(self, value: object) -> Any:
        """Parse a time given by the user into the number that this calendar uses internally.

        That is microseconds since 1970 if the table's times are dates, and otherwise a plain
        number.
        """
        time = parse_time(value, as_date=self.dated)
        if not isinstance(time, pd.Timestamp):
            return time
        if not self.dated:
            if self.frequency == NUMBERED:
                raise InputError(f'The times are plain numbers, but "{value}" is a date.')
            months = time.month - 1 + (time.day - 1) / time.days_in_month
            return round(time.year + months / 12, 10)
        if self.zone is not None:
            if time.tz is None:
                time = time.tz_localize(self.zone, ambiguous=True, nonexistent="shift_forward")
            time = time.tz_convert("UTC" if self.utc else self.zone)
        return time.tz_localize(None).as_unit("us").asm8.view(np.int64)


def build_calendar(
    times: pd.Series,
    source: str,
    frequency: str | None = None,
    regular: bool = True,
    series: Ints | None = None,
) -> tuple[Calendar, Ints]:
    """Infer the calendar of `times`, and return it with each row's period number.

    `times` holds numbers or datetimes, none missing, and `series` each row's series number. Periods
    count from a fixed epoch, so a missing period skips a number. Unevenly spaced times raise
    InputError if `regular` is true, and are otherwise numbered in order. Errors cite `source` and
    the index of `times`. `frequency` is the user's setting, such as `monthly`, or None to infer it.
    """
    if times.empty:
        raise InputError(f"{source} has no rows with a time.")
    ranked = str(frequency).strip().casefold() == NUMBERED
    requested = None if frequency is None or ranked else read_frequency(frequency)
    dated = times.dtype.kind == "M"
    zone = _zone_name(times) if dated else None
    stamps = _make_stamps(times, series)
    utc = zone is not None
    if zone is not None and _follows_wall_clock(stamps, zone, requested):
        stamps = _make_stamps(times.dt.tz_convert(zone).dt.tz_localize(None), series)
        utc = False
    years = not dated and (requested is not None or _are_years(stamps.times))
    try:
        grid = regular_grid(stamps, times, source, requested, years)
    except InputError:
        if requested is not None or (regular and not ranked):
            raise
        grid = None
    if grid is None or (ranked and dated):
        grid = Ranks(stamps.times.tobytes(), stamps.times.dtype.name)
    names = name_dates(grid) if dated else name_numbers(grid, years)
    return Calendar(*names, grid, dated, zone, utc), grid.periods(stamps.times)[stamps.codes]


def _make_stamps(times: pd.Series, series: Ints | None) -> Stamps:
    """Split a time column into its sorted distinct times, and each row's index into them.

    Dates become microseconds since 1970, and floats become integers if all are whole. `series`,
    each row's series number, is stored unchanged in the result.
    """
    if times.dtype.kind == "M":
        values = times.to_numpy("M8[us]").view(np.int64)
    else:
        values = times.to_numpy(np.float64 if times.dtype.kind == "f" else np.int64)
    if (values[1:] >= values[:-1]).all():
        is_first = np.concatenate([[True], values[1:] != values[:-1]])
        distinct, codes = values[is_first], np.cumsum(is_first) - 1
    else:
        codes, distinct = pd.factorize(values, sort=True)
    if distinct.dtype.kind == "f" and (distinct % 1 == 0).all() and abs(distinct).max() < 2**62:
        distinct = distinct.astype(np.int64)
    return Stamps(distinct, codes, series)


def _are_years(times: Times) -> bool:
    """Tell whether sorted numbers look like years: all but a few lie from 1500 to 2300."""
    edge = max_strays(len(times))
    return bool(times[edge] >= 1500 and times[-edge - 1] <= 2300)


def _zone_name(times: pd.Series) -> str | None:
    """Return the name of the times' zone, or else its UTC offset. None if they have no zone."""
    zone = getattr(times.dtype, "tz", None)
    if zone is None:
        return None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or str(timezone(times.iloc[0].utcoffset()))


def _follows_wall_clock(stamps: Stamps, zone: str, requested: Grid | None) -> bool:
    """Tell whether times with a time zone are evenly spaced in local time, rather than in UTC.

    The two differ when daylight saving time changes. Daily data keeps the same local hour, which
    gives True. Hourly data keeps the same elapsed time, which gives False. `requested` is the
    frequency that the user chose, or None to measure the spacing of `stamps`.
    """
    if isinstance(requested, Months | Weekdays) or len(stamps.times) == 1:
        return True
    earlier, later = (stamps.times[positions] for positions in stamps.neighbours)
    step = requested.step if isinstance(requested, Steps) else np.median(later - earlier)
    if step >= 20 * HOUR or step <= HOUR:
        return bool(step > HOUR)
    elapsed = stamps.times
    local = pd.DatetimeIndex(elapsed.view("M8[us]"), tz="UTC").tz_convert(zone).tz_localize(None)
    return len(uniques(local.asi8 % step)) < len(uniques(elapsed % step))
