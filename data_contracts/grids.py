"""The arithmetic between times and period numbers.

A time is a plain number here: the user's own, or microseconds since 1970 for a date. Each grid has
`periods(times)`, the period that holds each time, and `times(periods)`, each period's usual stamp.
"""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

Times = NDArray[Any]
Periods = NDArray[np.int64]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 2_629_746 * SECOND  # the Gregorian mean
MONDAY_TO_FRIDAY = "1111100"


def month_numbers(times: Times) -> Periods:
    """Months since January of year 0, so that dividing by 12 gives the year."""
    return times.view("M8[us]").astype("M8[M]").view(np.int64) + 1970 * 12


def weekday_numbers(times: Times) -> Periods:
    """0 for Monday to 6 for Sunday."""
    return (times // DAY + 3) % 7


@dataclass(frozen=True)
class Steps:
    """Evenly spaced stamps. A period begins `lead` before its stamp."""

    step: float
    phase: float = 0
    lead: float = 0

    def periods(self, times: Times) -> Periods:
        return ((times - self.phase + self.lead) // self.step).astype(np.int64)

    def times(self, periods: Periods) -> Times:
        times = periods * self.step + self.phase
        return times.round(10) if times.dtype.kind == "f" else times


@dataclass(frozen=True)
class Months:
    """Blocks of `step` months, stamped in month `phase` of the block.

    `day` 31 is the month's end. With `business`, a stamp on a weekend moves into the month.
    """

    step: int
    phase: int = 0
    day: int = 1
    business: bool = False
    clock: int = 0

    def periods(self, times: Times) -> Periods:
        return month_numbers(times) // self.step

    def times(self, periods: Periods) -> Times:
        months = (periods * self.step + self.phase - 1970 * 12).view("M8[M]")
        days = months.astype("M8[D]") + np.timedelta64(self.day - 1, "D")
        if self.day > 28:
            next_months = (months + np.timedelta64(1, "M")).astype("M8[D]")
            days = np.minimum(days, next_months - np.timedelta64(1, "D"))
        if self.business:
            days = np.busday_offset(days, 0, roll="forward" if self.day == 1 else "backward")
        return days.view(np.int64) * DAY + self.clock


@dataclass(frozen=True)
class Weekdays:
    """Some days of each week. `mask` has a 0 or 1 for each day from Monday."""

    mask: str = MONDAY_TO_FRIDAY
    clock: int = 0

    def periods(self, times: Times) -> Periods:
        weeks, weekday = np.divmod(times // DAY + 3, 7)
        so_far = np.cumsum([int(flag) for flag in self.mask])
        return weeks * so_far[-1] + so_far[weekday] - 1

    def times(self, periods: Periods) -> Times:
        open_days = np.flatnonzero([int(flag) for flag in self.mask])
        weeks, position = np.divmod(periods, len(open_days))
        return (weeks * 7 + open_days[position] - 3) * DAY + self.clock


@dataclass(frozen=True, repr=False)
class Ranks:
    """Uneven times, numbered in order. Past either end they go on at their mean spacing."""

    packed: bytes  # the sorted times, as bytes so that the grid can be hashed and compared
    dtype: str

    def periods(self, times: Times) -> Periods:
        known, spacing = self._known()
        inside = np.clip(times, known[0], known[-1])
        beyond = ((times - inside) // spacing).astype(np.int64)
        return np.searchsorted(known, inside, side="right") - 1 + beyond

    def times(self, periods: Periods) -> Times:
        known, spacing = self._known()
        inside = np.clip(periods, 0, len(known) - 1)
        return known[inside] + (periods - inside) * spacing

    def _known(self) -> tuple[Times, Any]:
        known = np.frombuffer(self.packed, self.dtype)
        mean = (known[-1] - known[0]) / max(len(known) - 1, 1)
        return known, known.dtype.type(mean) or 1

    def __repr__(self) -> str:
        return f"Ranks({self.dtype}, sha256={sha256(self.packed).hexdigest()[:16]})"


Grid = Steps | Months | Weekdays | Ranks
