"""Define time grids, which map times to period numbers, and name and parse their frequencies.

A time is a plain number here: the user's own, or microseconds since 1970 for a date. Each grid has
two methods. `periods(times)` gives the period that each time falls in, and `times(periods)` gives
the timestamp that labels each period.
"""

import re
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest

Times = NDArray[Any]
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 2_629_746 * SECOND  # the Gregorian mean
MONDAY_TO_FRIDAY = "1111100"
NUMBERED = "numbered"


@dataclass(frozen=True)
class Steps:
    """Maps times to period numbers and back, for periods of a fixed length such as an hour.

    `step` is that length. Period p is labelled with the time `p * step + phase`. It begins `lead`
    earlier than its label, so that a slightly early time still falls in it.
    """

    step: float
    phase: float = 0
    lead: float = 0

    def periods(self, times: Times) -> Ints:
        return ((times - self.phase + self.lead) // self.step).astype(np.int64)

    def times(self, periods: Ints) -> Times:
        times = periods * self.step + self.phase
        return times.round(10) if times.dtype.kind == "f" else times


@dataclass(frozen=True)
class Months:
    """Maps times to period numbers and back, for periods of `step` months, such as quarters.

    The other fields set the date that labels each period. `phase` is the month within the period,
    from 0. `day` is the day of that month, where 31 means the last. `clock` is the time of day in
    microseconds. If `business` is true, a date on a weekend moves to Monday when `day` is 1, and
    otherwise to Friday.
    """

    step: int
    phase: int = 0
    day: int = 1
    business: bool = False
    clock: int = 0

    def periods(self, times: Times) -> Ints:
        return month_numbers(times) // self.step

    def times(self, periods: Ints) -> Times:
        months = (periods * self.step + self.phase - 1970 * 12).view("M8[M]")
        days = months.astype("M8[D]") + np.timedelta64(self.day - 1, "D")
        next_months = (months + np.timedelta64(1, "M")).astype("M8[D]")
        days = np.minimum(days, next_months - np.timedelta64(1, "D"))
        if self.business:
            days = np.busday_offset(days, 0, roll="forward" if self.day == 1 else "backward")
        return days.view(np.int64) * DAY + self.clock


@dataclass(frozen=True)
class Weekdays:
    """A daily time grid that includes only some days of the week, by default Monday to Friday.

    `mask` has a 0 or 1 for each day from Monday. `clock` is the time of day, in microseconds.
    """

    mask: str = MONDAY_TO_FRIDAY
    clock: int = 0

    def periods(self, times: Times) -> Ints:
        weeks, weekday = np.divmod(times // DAY + 3, 7)
        open_days_to = np.cumsum([int(flag) for flag in self.mask])
        return weeks * open_days_to[-1] + open_days_to[weekday] - 1

    def times(self, periods: Ints) -> Times:
        open_days = np.flatnonzero([int(flag) for flag in self.mask])
        weeks, position = np.divmod(periods, len(open_days))
        return (weeks * 7 + open_days[position] - 3) * DAY + self.clock


@dataclass(frozen=True, repr=False)
class Ranks:
    """A time grid for unevenly spaced times, in which a time's period number is its rank.

    Before the first time and after the last, periods continue at the mean spacing.
    """

    packed: bytes  # the sorted times, as bytes so that the grid can be hashed and compared
    dtype: str

    def periods(self, times: Times) -> Ints:
        stamps, spacing = self._unpack()
        inside = np.clip(times, stamps[0], stamps[-1])
        beyond = ((times - inside) // spacing).astype(np.int64)
        return np.searchsorted(stamps, inside, side="right") - 1 + beyond

    def times(self, periods: Ints) -> Times:
        stamps, spacing = self._unpack()
        inside = np.clip(periods, 0, len(stamps) - 1)
        return stamps[inside] + (periods - inside) * spacing

    def _unpack(self) -> tuple[Times, Any]:
        """Return the sorted times and their mean spacing."""
        stamps = np.frombuffer(self.packed, self.dtype)
        mean = (stamps[-1] - stamps[0]) / max(len(stamps) - 1, 1)
        return stamps, stamps.dtype.type(mean) or 1

    def __repr__(self) -> str:
        return f"Ranks({self.dtype}, sha256={sha256(self.packed).hexdigest()[:16]})"


Regular = Steps | Months | Weekdays
Grid = Regular | Ranks


def month_numbers(times: Times) -> Ints:
    """Count months since January of year 0, so that dividing by 12 gives the year."""
    return times.view("M8[us]").astype("M8[M]").view(np.int64) + 1970 * 12


def weekday_numbers(times: Times) -> Ints:
    """Return each time's day of the week, from 0 for Monday to 6 for Sunday."""
    return (times // DAY + 3) % 7


_DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_LENGTHS = {
    "week": WEEK,
    "day": DAY,
    "hour": HOUR,
    "minute": MINUTE,
    "second": SECOND,
    "millisecond": 1000,
    "microsecond": 1,
}
_ADJECTIVES = {
    "year": "annual",
    "quarter": "quarterly",
    "month": "monthly",
    "week": "weekly",
    "day": "daily",
    "hour": "hourly",
}
# Other words and pandas' aliases, as patterns. An anchor such as -MAR is read from the data.
_SPELLINGS: dict[str, Regular] = {
    r"annual(ly)?|yearly|years?|b?[ya][se]?(-[a-z]{3})?": Months(12),
    r"half[- ]?year(ly)?|semi-?annual(ly)?": Months(6),
    r"quarter(s|ly)?|b?q[se]?(-[a-z]{3})?": Months(3),
    r"month(s|ly)?|b?m[se]?": Months(1),
    r"fortnight(s|ly)?|bi-?weekly": Steps(2 * WEEK),
    r"week(s|ly)?|w(-[a-z]{3})?": Steps(WEEK),
    r"weekdays?|(business|working|trading)([ _]days?| daily)?|b": Weekdays(),
    r"daily|days?|d": Steps(DAY),
    r"hour(s|ly)?|h": Steps(HOUR),
    r"half[- ]?hour(ly)?": Steps(30 * MINUTE),
    r"minute(s|ly)?|mins?|t": Steps(MINUTE),
    r"seconds?|secs?|s": Steps(SECOND),
    r"milliseconds?": Steps(1000),
    r"microseconds?|us": Steps(1),
}


def name_dates(grid: Grid) -> tuple[str, str, int]:
    """Return the name, unit and season length of the frequency that `grid` represents.

    A grid of months, for example, gives ("monthly", "month", 12).
    """
    if isinstance(grid, Ranks):
        return NUMBERED, "period", 1
    if isinstance(grid, Weekdays):
        days = [day for day, flag in zip(_DAY_NAMES, grid.mask, strict=True) if flag == "1"]
        usual = grid.mask == MONDAY_TO_FRIDAY
        return "weekdays" if usual else f"every {', '.join(days)}", "day", len(days)
    step = int(grid.step)
    units, cycles = (_MONTHS, [12]) if isinstance(grid, Months) else (_LENGTHS, _seasons(step))
    season = next((cycle // step for cycle in cycles if cycle % step == 0), 1)
    unit = next(unit for unit, length in units.items() if step % length == 0)
    if step == units[unit]:
        return _ADJECTIVES.get(unit, f"every {unit}"), unit, season
    if unit == "quarter":
        unit = "month"
    return f"every {step // units[unit]} {unit}s", "period", season


def name_numbers(grid: Grid, years: bool) -> tuple[str, str, int]:
    """Return the frequency name, unit and season length for times that are plain numbers.

    If `years` says that the numbers are years, that may be ("annual", "year", 1). Otherwise it is
    ("numbered", "period", 1).
    """
    if years and isinstance(grid, Steps):
        months = grid.step * 12
        if abs(months - round(months)) < 1e-9:
            return name_dates(Months(round(months)))
    return NUMBERED, "period", 1


def read_frequency(frequency: str) -> Regular:
    """Parse a frequency, such as `monthly`, `every 10 minutes` or a pandas alias like `QS`.

    Returns a time grid, which maps times to period numbers. The grid has the right period length,
    but is not yet aligned with the data's dates: `infer.anchor` does that.
    """
    text = str(frequency).strip().removeprefix("every ")
    if re.fullmatch(r"\d*ms", text):  # pandas tells milliseconds from month starts by case
        text = text.replace("ms", "milliseconds")
    text = text.casefold().removeprefix("every ")
    days = set(re.split(r"[, ]+", text.title()))
    if days <= set(_DAY_NAMES):
        return Weekdays("".join(str(int(day in days)) for day in _DAY_NAMES))
    for spelling, grid in _SPELLINGS.items():
        if match := re.fullmatch(rf"([1-9]\d{{0,5}})?[ -]?(?:{spelling})", text):
            if not match[1]:
                return grid
            if not isinstance(grid, Weekdays):
                return replace(grid, step=int(grid.step) * int(match[1]))
    choices = [*_ADJECTIVES.values(), "weekdays", "every 10 minutes", NUMBERED]
    raise InputError(
        f'dataset.frequency is "{frequency}", which is not a frequency. '
        + suggest(frequency, choices)
    )


def _seasons(step: int) -> list[int]:
    """Return the length of the seasonal cycle for times `step` apart, as a list of one or none.

    The cycle is a day for steps under a day, a week for daily steps, and 52 weeks for steps of
    whole weeks. Other steps have none. All lengths are in microseconds.
    """
    if step <= DAY:
        return [WEEK] if step == DAY else [DAY]
    return [52 * WEEK] if step % WEEK == 0 else []
