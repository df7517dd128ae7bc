"""Parse each row's time from one column or several."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

import numpy as np
import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.time.formats import AmbiguousOrder, parse_numbers, parse_text
from outsample.data_contracts.wording import listed

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NUMBERS = {name: number for number, name in enumerate(_MONTHS, 1)}
_PARTS = ("date", "year", "quarter", "month", "week", "day", "hour", "minute", "second")
_HEADINGS = {
    "quarter": r"quart|qtr|^q$",
    "day": r"^day|^doy$",
    "month": r"month",
    "week": r"week|^wk",
}
_CLOCK = (
    r"(?i)^(?:[\d-]{10} |0 days )?"  # a spreadsheet's dummy date, or a duration's days
    r"(\d{1,2})(?:[:.h]?(\d\d)(?:[:.](\d\d(?:\.\d+)?))?)? ?(?:([ap])m)?$"
)


def parse_times(
    frame: pd.DataFrame, columns: Sequence[str], source: str, date_format: str | None = None
) -> pd.Series:
    """Parse each row's time from `columns`, as numbers or datetimes on the frame's index.

    Missing values stay missing. Several columns combine from the largest unit down: a date or a
    year, then a quarter, month, week or day, then a time of day. `date_format` is the strptime
    format of the first column. `source` names the table in errors.
    """
    names = list(columns)
    if all(str(name).casefold() in _PARTS for name in names):
        names.sort(key=lambda name: _PARTS.index(str(name).casefold()))
    first, *rest = (frame[name] for name in names)
    times = _read_column(first, source, date_format)
    if rest and times.dtype.kind != "M":
        times, rest = _within_years(times, rest, source)
    elif rest and _named_unit(rest[0]) == "day" and not (times.dt.day > 1).any():
        times, rest = _within_months(times, rest[0], source), rest[1:]
    if len(rest) > 3 or any(_named_unit(part) for part in rest):
        raise InputError(
            f"{source}: the columns {listed(names)} do not make one time. Give a date and a time "
            "of day, or a year and then its parts from the largest down."
        )
    if rest:
        zone = times.dt.tz
        times = times.dt.tz_localize(None).dt.normalize() + _time_of_day(rest, source)
        if zone is not None:
            times = times.dt.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return times.rename(names[0])


def parse_time(value: object, as_date: bool) -> pd.Timestamp | float:
    """Parse a single time given by the user, such as `2020Q1`, to a timestamp or a number.

    A bare year becomes 1 January of that year if `as_date` is true, and otherwise stays a number.
    """
    text = str(value).strip()
    if isinstance(value, pd.Period):
        return value.start_time
    if isinstance(value, date | np.datetime64) and not pd.isna(value):
        return pd.Timestamp(value)
    if not as_date and re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    try:
        times = parse_text(pd.Series([re.sub(r"^(\d{4})(\.0)?$", r"\1-01-01", text)]), None)
    except AmbiguousOrder:
        times = pd.Series([None])
    if times.dtype.kind != "M" or times.isna().any():
        raise InputError(
            f'"{value}" is not a clear time. Write it like 2010, 2020Q1, 2020-03 or 2020-03-31.'
        )
    return times.iloc[0]


def cite_rows(values: pd.Series) -> str:
    """Quote the first few values with their index: `"x" in row 3 and "y" in row 9`."""
    shown = [
        f'"{str(value).removesuffix(" 00:00:00")}" in row {row}'
        for row, value in values.iloc[:5].items()
    ]
    if len(values) > 5:
        shown.append(f"{len(values) - 5:,} more")
    return listed(shown)


def _read_column(column: pd.Series, source: str, date_format: str | None) -> pd.Series:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.start_time
    if isinstance(column.dtype, pd.DatetimeTZDtype | np.dtypes.DateTime64DType):
        return column
    read = partial(_read_values, date_format=date_format)
    expected = f'dates in the format "{date_format}"' if date_format else "times like the others"
    try:
        return _read_distinct(column, read, source, expected, ", or set dataset.date_format")
    except AmbiguousOrder as error:
        raise InputError(f'{source}, column "{column.name}": {error}') from None


def _read_values(values: pd.Series, date_format: str | None) -> pd.Series:
    if values.dtype.kind in "iuf" and date_format is None:
        return parse_numbers(values)
    if values.dtype == object and all(isinstance(value, date) for value in values):
        date_format = None
    return parse_text(_as_text(values), date_format)


def _as_text(values: pd.Series) -> pd.Series:
    """Convert values to stripped text, writing the number 2020.0 as `2020`."""
    text = values.astype("str").str.strip()
    return text if values.dtype == "str" else text.str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _read_distinct(
    column: pd.Series,
    read: Callable[[pd.Series], pd.Series],
    source: str,
    expected: str,
    remedy: str = "",
) -> pd.Series:
    """Parse a column with the function `read`, which is given each distinct value only once.

    Raises InputError if `read` returns a missing value for a cell that is not blank. The message
    names the table (`source`), what the values should be (`expected`) and how to fix them
    (`remedy`).
    """
    codes, distinct = pd.factorize(column)
    if len(distinct) == 0:
        return pd.Series(np.nan, index=column.index, name=column.name)
    values = pd.Series(distinct)
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.cat.categories.dtype)
    parsed = read(values)
    failed = parsed.index[parsed.isna()]
    failed = failed[_as_text(values[failed]) != ""]
    if len(failed):
        raise InputError(
            f'{source}, column "{column.name}" has values that are not {expected}: '
            f"{cite_rows(column[np.isin(codes, failed)])}. Correct or remove them{remedy}."
        )
    return pd.Series(parsed.array.take(codes, allow_fill=True), column.index, name=column.name)


def _read_integers(column: pd.Series, source: str, noun: str, low: int, high: int) -> pd.Series:
    """Parse a column of date or time parts, such as `3`, `Q3`, `Week 3` or `March`, to numbers.

    `noun` names the part, such as `month`. A value that is not a whole number from `low` to `high`
    raises InputError, which names the table as `source`.
    """

    def read(values: pd.Series) -> pd.Series:
        text = _as_text(values).str.casefold()
        numbers = text.str.extract(rf"^(?:{noun[0]}[a-z]* ?)?(\d+)$")[0].astype(float)
        if noun == "month":
            numbers = numbers.fillna(text.str[:3].map(_MONTH_NUMBERS))
        return numbers.where(numbers.between(low, high))

    return _read_distinct(column, read, source, f"{noun}s from {low} to {high}")


def _within_years(
    years: pd.Series, parts: list[pd.Series], source: str
) -> tuple[pd.Series, list[pd.Series]]:
    """Build dates from a column of years and the first column of `parts`.

    That column holds quarters, months, weeks or days of the year. If it holds months, any second
    column is read as the day of the month. Returns the dates, and the unused columns of `parts`.
    """
    years = _read_integers(years, source, "year", 1000, 9999)
    part, *rest = parts
    unit = _named_unit(part) or _apparent_unit(part, alone=not rest)
    highest = {"quarter": 4, "month": 12, "week": 53, "day": 366}[unit]
    number = _read_integers(part, source, unit, 1, highest)
    months = {"quarter": 3 * (number - 1), "month": number - 1}.get(unit, 0)
    starts = ((years - 1970) * 12 + months).to_numpy().astype("M8[M]").astype("M8[us]")
    dates = pd.Series(starts, index=years.index)
    if unit == "month" and rest:
        return _within_months(dates, rest[0], source), rest[1:]
    if unit == "week":  # ISO week 1 holds 4 January
        dates += pd.to_timedelta(3 - (dates.dt.day_of_week + 3) % 7 + 7 * (number - 1), unit="D")
        _refuse_impossible(part[(dates + pd.Timedelta(days=3)).dt.year > years], source)
    elif unit == "day":
        dates += pd.to_timedelta(number - 1, unit="D")
        _refuse_impossible(part[dates.dt.year > years], source)
    return dates, rest


def _within_months(starts: pd.Series, part: pd.Series, source: str) -> pd.Series:
    """Build dates from each month's first day (`starts`) and the day of the month (`part`)."""
    days = _read_integers(part, source, "day", 1, 31)
    _refuse_impossible(part[days > starts.dt.days_in_month], source)
    return starts + pd.to_timedelta(days - 1, unit="D")


def _refuse_impossible(impossible: pd.Series, source: str) -> None:
    if len(impossible):
        raise InputError(
            f'{source}, column "{impossible.name}" gives dates that do not exist: '
            f"{cite_rows(impossible)}. Correct or remove them."
        )


def _named_unit(part: pd.Series) -> str | None:
    """Return `quarter`, `month`, `week` or `day` if the column's name suggests one, else None."""
    heading = str(part.name).casefold()
    if re.search("hour|time", heading):
        return None
    return next((unit for unit, pattern in _HEADINGS.items() if re.search(pattern, heading)), None)


def _apparent_unit(part: pd.Series, alone: bool) -> str:
    """Guess from its values whether `part`, a time column, holds quarters, weeks or months.

    `alone` is true if it is the only time column besides the year. Only then are the plain numbers
    1 to 4 taken for quarters.
    """
    text = _as_text(pd.Series(part.dropna().unique())).str.casefold()
    if text.str.startswith("q").any() or (alone and set(text) == {"1", "2", "3", "4"}):
        return "quarter"
    return "week" if text.str.startswith("w").any() else "month"


def _time_of_day(parts: list[pd.Series], source: str) -> pd.Series:
    """Combine up to three columns into each row's time since midnight, as a timedelta.

    The first of `parts` holds hours, or times such as `13:30`. The optional second and third hold
    minutes and seconds.
    """
    seconds = _read_distinct(parts[0], _read_clock, source, "hours or times of day")
    for part, noun, length in zip(parts[1:], ("minute", "second"), (60, 1), strict=False):
        seconds = seconds + length * _read_integers(part, source, noun, 0, 59)
    return (seconds * 1e6).round().astype("m8[us]")


def _read_clock(values: pd.Series) -> pd.Series:
    """Parse times of day, such as `13:30`, `1330` or `1 pm`, to seconds since midnight.

    Whole hours that are numbered 1 to 24 are read as 00:00 to 23:00.
    """
    text = _as_text(values)
    if text.str.fullmatch(r"\d{3,4}").mean() > 0.5:  # 0, 30, 100, 130 for 00:00 to 01:30
        text = text.str.zfill(4)
    fields = text.str.extract(_CLOCK)
    hours, minutes, seconds = (fields[field].astype(float) for field in range(3))
    am_pm = fields[3].str.casefold()
    if minutes.isna().all() and hours.min() >= 1 and hours.max() == 24:
        hours -= 1
    hours = hours.where(am_pm.isna(), (hours % 12 + 12 * (am_pm == "p")).where(hours <= 12))
    total = 3600 * hours + 60 * minutes.fillna(0) + seconds.fillna(0)
    return total.where((total <= 86_400) & ~(minutes >= 60) & ~(seconds >= 60))
