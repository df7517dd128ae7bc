"""Frequencies in words: naming a grid, and reading `dataset.frequency` back into one."""

import re
from dataclasses import replace

from outsample.data_contracts.errors import InputError, suggest
from outsample.data_contracts.grids import (
    DAY,
    HOUR,
    MINUTE,
    MONDAY_TO_FRIDAY,
    SECOND,
    WEEK,
    Grid,
    Months,
    Ranks,
    Steps,
    Weekdays,
)

NUMBERED = "numbered"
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
_SPELLINGS: dict[str, Steps | Months | Weekdays] = {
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
    """The frequency, unit and season of a grid of dates."""
    if isinstance(grid, Ranks):
        return NUMBERED, "period", 1
    if isinstance(grid, Weekdays):
        days = [day for day, flag in zip(_DAY_NAMES, grid.mask, strict=True) if flag == "1"]
        usual = grid.mask == MONDAY_TO_FRIDAY
        return "weekdays" if usual else f"every {', '.join(days)}", "day", len(days)
    step = int(grid.step)
    units, cycles = (_MONTHS, [12]) if isinstance(grid, Months) else (_LENGTHS, _cycles(step))
    season = next((cycle // step for cycle in cycles if cycle % step == 0), 1)
    unit = next(unit for unit, length in units.items() if step % length == 0)
    if step == units[unit]:
        return _ADJECTIVES.get(unit, f"every {unit}"), unit, season
    if unit == "quarter":
        unit = "month"
    return f"every {step // units[unit]} {unit}s", "period", season


def _cycles(step: int) -> list[int]:
    return [DAY] if step < DAY else [WEEK] if step == DAY else [52 * WEEK] * (step % WEEK == 0)


def name_numbers(grid: Grid, years: bool) -> tuple[str, str, int]:
    """The frequency, unit and season of a grid of plain numbers, which may be years."""
    if years and isinstance(grid, Steps):
        months = grid.step * 12
        if abs(months - round(months)) < 1e-9:
            return name_dates(Months(round(months)))
    return NUMBERED, "period", 1


def read_frequency(frequency: str) -> Steps | Months | Weekdays:
    """The spacing that a word, a phrase such as `every 10 minutes` or a pandas alias asks for."""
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
