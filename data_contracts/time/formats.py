"""Parse a column's distinct values as times, in the one format that suits them all.

This covers numbers that spell dates, fiscal years, quarters, months, weeks, written dates and UTC
offsets. A value that does not fit comes back missing, for the caller to report with its rows.
"""

import re
import warnings
from datetime import timedelta, timezone

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from outsample.data_contracts.errors import InputError

_ISO = "ISO8601"
_ISO_DAY = r"\d{4}-\d\d?-\d"
_ISO_WEEK = "%G-%V-%u"
_QUARTER = "quarter"
# Periods that strptime has no format for, or that have many spellings: year `y` and number `n`.
_PERIODS = (
    (r"(?P<y>\d{4})[-_ /:.]{0,3}[Qq](?P<n>\d)", _QUARTER),
    (r"[Qq](?P<n>\d)[-_ /,']{0,3}(?P<y>\d{4}|\d\d)", _QUARTER),
    (r"(?P<n>\d)[Qq][-_ /]?(?P<y>\d{4}|\d\d)", _QUARTER),
    (r"(?P<y>\d{4})[-_ ]?[Mm](?P<n>\d\d?)", "%Y-%m-%d"),
    (r"(?P<y>\d{4})[-_ ]?[Ww](?P<n>\d\d?)", _ISO_WEEK),
)
# pandas guesses none of these. A dash stands for the column's own separator.
_DATES = ("%m-%d-%y", "%d-%m-%y", "%m-%d-%Y", "%d-%m-%Y", "%Y-%m-%d", "%d-%b-%y", "%d-%b-%Y")
_MONTHS = ("%b-%y", "%B-%y", "%b-%Y", "%B-%Y", "%Y-%b", "%Y-%B", "%m-%Y", "%Y-%m")
_WRITTEN = ("%b %d, %Y", "%B %d, %Y", "%d %B %Y", "%Y年%m月%d日", "%Y年%m月", "%Y年")
_CLOCKS = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %I:%M%p", " %I %p")
_DIGITS = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CLOCK_END = r":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])?"
_OFFSET = r"Z|UTC|GMT|[+-]\d\d(?::?\d\d)?"
# One zone for each common rule of summer time. Offsets that follow it keep their local hours.
_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "America/St_Johns", "America/Halifax"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Mexico_City", "America/Santiago", "America/Sao_Paulo"),
    *("Asia/Jerusalem", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


class AmbiguousOrder(Exception):
    """Raised when two orders of day, month and year both fit. The message shows both dates."""


def parse_numbers(numbers: pd.Series) -> pd.Series:
    """Convert numbers to dates if their digits read as dates, such as 20200131, 202001 or 2020.01.

    Other columns, including plain years, stay numeric.
    """
    if numbers.dtype.kind == "f" or numbers.hasnans:
        numbers = numbers.astype(float).where(np.isfinite(numbers.astype(float)))
    else:
        numbers = numbers.astype(np.int64)
    present = numbers.dropna()
    sample = _sample(present, 2000)
    if present.empty or (sample % 1 != 0).any():
        months = sample % 1 * 100
        if set(months.round(6)) == set(range(1, 13)) and sample.between(1800, 2200).all():
            return parse_numbers((numbers * 100).round())
        return numbers
    width = len(str(int(sample.median())))
    years, within = divmod(sample, 10 ** max(width - 4, 0))
    if width < 5 or years.between(1900 if width > 8 else 1700, 2200).mean() < 0.8:
        return numbers

    def text(values: pd.Series) -> pd.Series:
        return values.where(values % 1 == 0).astype("Int64").astype("str")

    if width in _DIGITS and _to_datetime(text(sample), _DIGITS[width]).notna().mean() >= 0.8:
        digits = text(numbers)
        return _to_datetime(digits.where(digits.str.len() == width), _DIGITS[width])
    letter, last = {5: ("Q", 4), 6: ("W", 53)}.get(width, ("", 0))
    if years.nunique() > 1 and within.between(1, last).all() and within.max() >= last - 1:
        return parse_text(text(numbers).str[:4] + letter + text(numbers).str[4:], None)
    return numbers


def parse_text(text: pd.Series, date_format: str | None) -> pd.Series:
    """Parse a time column's trimmed text into plain numbers (such as years) or datetimes.

    Text with UTC offsets normally gives timezone-aware datetimes. `date_format` is a strptime
    format, or None to infer one. A value that cannot be parsed becomes missing.
    """
    sample = _sample(text[text != ""], 200)
    if sample.empty:
        return pd.Series(np.nan, index=text.index)
    if date_format is None:
        mostly_numbers = pd.to_numeric(sample, errors="coerce").notna().mean() > 0.5
        if mostly_numbers and not _are_dotted_months(sample):
            return parse_numbers(pd.to_numeric(text, errors="coerce"))
        if _fiscal_years(sample).count() > max(1, 0.8 * len(sample)):
            return parse_numbers(_fiscal_years(text))
        for pattern, fmt in _PERIODS:
            if sample.str.fullmatch(pattern).mean() >= 0.5:
                return _read_periods(text, pattern, fmt)
    zoned = text.str.contains(f"{_CLOCK_END} ?(?:{_OFFSET})$")
    if zoned.mean() >= 0.5:
        local, offsets = _split_offsets(text.where(zoned))
        date_format = date_format and re.sub(r" ?(%:?z|%Z|Z)$", "", date_format)
        return _apply_offsets(_read_dates(local, date_format), offsets)
    return _read_dates(text.mask(zoned), date_format)


def _fiscal_years(text: pd.Series) -> pd.Series:
    """Extract the first year of `FY2019`, `2019/20` or `2019-2020`. Other text gives NaN."""
    fields = text.str.extract(r"^(?:FY ?)?(\d{4})(?:[-/–](\d\d|\d{4}))?$").astype(float)
    return fields[0].where(fields[1].isna() | ((fields[1] - fields[0]) % 100 == 1))


def _are_dotted_months(sample: pd.Series) -> bool:
    """Tell whether all values are months like `01.2020`, which would pass for decimals."""
    return bool(sample.str.fullmatch(r"(0[1-9]|1[0-2])\.(19|20)\d\d").all())


def _read_periods(text: pd.Series, pattern: str, fmt: str) -> pd.Series:
    """Parse quarters, months or weeks, such as `2020Q1`, to the date of their first day.

    `pattern` is a regular expression that captures the year as `y`, and the number of the quarter,
    month or week as `n`. `fmt` is the word `quarter` for quarters. Otherwise it is the strptime
    format that parses those two joined as `{y}-{n}-1`, such as `%Y-%m-%d` for months.
    """
    fields = text.str.extract(f"^{pattern}$")
    if fmt == _QUARTER:
        fields["n"] = fields["n"].map({"1": "1", "2": "4", "3": "7", "4": "10"}).astype("str")
        fmt = "%y-%m-%d" if fields["y"].str.len().median() == 2 else "%Y-%m-%d"
    return _to_datetime(fields["y"] + "-" + fields["n"] + "-1", fmt)


def _read_dates(text: pd.Series, date_format: str | None) -> pd.Series:
    """Parse dates that have no UTC offset, with `date_format` or else the format that fits most.

    Raises AmbiguousOrder if two formats fit, such as day first and month first, and the spacing of
    the resulting dates does not show which is right.
    """
    midnight = text.str.endswith((" 24:00", " 24:00:00", "T24:00", "T24:00:00"))
    if midnight.any():  # the end of a day, which strptime refuses
        dates = _read_dates(
            text.str.replace(r"([ T])24:00", r"\g<1>00:00", regex=True), date_format
        )
        return dates.mask(midnight, dates + pd.Timedelta(days=1))
    if date_format is not None:
        return _to_datetime(text, date_format)
    sample = _sample(text[text.notna() & (text != "")], 200)
    if sample.str.contains(r"\bSept\b").any():
        return _read_dates(text.str.replace(r"\bSept\b", "Sep", regex=True), None)
    # ISO dates may drop a midnight, so they have no single strptime format.
    if _to_datetime(sample.where(sample.str.match(_ISO_DAY)), _ISO).notna().mean() >= 0.5:
        return _to_datetime(text.where(text.str.match(_ISO_DAY)), _ISO)
    counts = {fmt: _parse_with_midnights(sample, fmt).count() for fmt in _candidate_formats(sample)}
    best_count = max(counts.values(), default=0)
    if best_count == 0:
        return pd.Series(pd.NaT, index=text.index, dtype="M8[us]")
    # A reading that fails on a few values stays in, since those may be the slips.
    contenders = [fmt for fmt, count in counts.items() if count >= 0.9 * best_count]
    readings = {fmt: _parse_with_midnights(text, fmt) for fmt in contenders}
    fmt, *others = sorted(contenders, key=lambda fmt: -readings[fmt].count())
    dates = readings[fmt]
    for other_fmt in others:
        other = readings[other_fmt]
        differ = (dates != other) & dates.notna() & other.notna()
        if not differ.any():
            continue
        if _is_even(other) and _is_bursty(dates):
            return other
        complete = other.count() == (text.notna() & (text != "")).sum()
        if complete and not (_is_even(dates) and _is_bursty(other)):
            raise _ambiguity_error(text, {fmt: dates, other_fmt: other})
    # 20-01-31 may start with its year. Only the order of the rows hints at that.
    year_first = re.sub(r"^%[dm](\W)%[dm](\W)%y", r"%y\1%m\2%d", fmt)
    if year_first != fmt and not _in_order(dates):
        other = _to_datetime(text, year_first)
        if other[dates.notna()].notna().all() and _in_order(other):
            raise _ambiguity_error(text, {fmt: dates, year_first: other})
    return dates


def _candidate_formats(sample: pd.Series) -> list[str]:
    """List the strptime formats worth trying, with the day both before and after the month."""
    examples = sample.iloc[:: len(sample) // 4 + 1].tolist()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [guess_datetime_format(example) for example in examples]
    formats = [fmt for fmt in guesses if fmt and "%Y" in fmt and "%z" not in fmt.lower()]
    if len(formats) < len(examples) or sample.str.contains("(?i)[ap]m$").any():
        marks = {mark for text in examples for mark in re.findall("[-/. ]", text)[:1]} or {""}
        dates = [fmt.replace("-", mark) for mark in sorted(marks) for fmt in _DATES + _MONTHS]
        clocks = _CLOCKS if sample.str.contains("(?i):|[ap]m$").any() else ("",)
        formats += [date + clock for date in (*dates, *_WRITTEN) for clock in clocks]
    for fmt in list(formats):
        if re.match(r"%[dm]\W+%[dm]", fmt):
            formats.append(re.sub(r"^(%[dm])(\W+)(%[dm])", r"\3\2\1", fmt))
        elif "%b" in fmt.lower():  # "May" is both a short name and a long one
            formats += [fmt.replace("%B", "%b"), fmt.replace("%b", "%B")]
    return [fmt for fmt in dict.fromkeys(formats) if not re.match(r"%Y\W*%d", fmt)]


def _parse_with_midnights(text: pd.Series, fmt: str) -> pd.Series:
    """Parse with `fmt`, and accept bare dates too: some programs leave out a time of midnight."""
    dates = _to_datetime(text, fmt)
    day_fmt = re.sub(r" %[HI].*", "", fmt)
    return dates if day_fmt == fmt else dates.fillna(_to_datetime(text[dates.isna()], day_fmt))


def _is_even(dates: pd.Series) -> bool:
    """Tell whether the dates are mostly evenly spaced, with no very long gap."""
    gaps = _relative_gaps(dates)
    return bool(len(gaps) >= 4 and gaps.max() <= 13 and np.mean(abs(gaps - 1) < 0.12) >= 0.7)


def _is_bursty(dates: pd.Series) -> bool:
    """Tell whether dates come in clusters, with some gap at least 25 times the median gap.

    This suggests that day and month are swapped: the first days of 12 months then read as 1 to 12
    January.
    """
    return bool((_relative_gaps(dates) >= 25).any())


def _relative_gaps(dates: pd.Series) -> np.ndarray:
    """Measure the gaps between distinct dates, as multiples of the median gap."""
    gaps = np.diff(np.unique(dates.dropna().to_numpy()).view(np.int64))
    return gaps / np.quantile(gaps, 0.5, method="lower") if len(gaps) else gaps


def _in_order(dates: pd.Series) -> bool:
    known = dates.dropna()
    return known.is_monotonic_increasing or known.is_monotonic_decreasing


def _ambiguity_error(text: pd.Series, readings: dict[str, pd.Series]) -> AmbiguousOrder:
    """Build the error that shows the first value of `text` on which two date formats disagree.

    `readings` maps each of the two strptime formats to the dates that it parses from `text`.
    """
    both = pd.DataFrame(readings).dropna()
    row = (both.iloc[:, 0] != both.iloc[:, 1]).idxmax()
    options = [f'"{fmt}" for {date.day} {date:%B %Y}' for fmt, date in both.loc[row].items()]
    return AmbiguousOrder(
        f'"{text[row]}" can be read in two ways, and no other value settles it. '
        f"Set dataset.date_format to {', or to '.join(options)}."
    )


def _split_offsets(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Split text such as `2020-01-31 10:00+02:00` into the local time and the UTC offset."""
    local = text.str.replace(f" ?(?:{_OFFSET})$", "", regex=True)
    ends = text.str[-6:]
    distinct = pd.Series(ends.dropna().unique())
    return local, ends.map(distinct.str.extract(f"({_OFFSET})$")[0].set_axis(distinct))


def _apply_offsets(local: pd.Series, offsets: pd.Series) -> pd.Series:
    """Combine local times and their UTC offsets, such as `+02:00`, into timezone-aware times.

    If the offsets vary, the result is in the first time zone of `_ZONES` that matches them all. If
    none does and every time has the same local time of day, the local times are returned without a
    zone. In all other cases the zone is fixed at the lowest offset.
    """
    minutes = offsets.map({text: _offset_minutes(text) for text in offsets.dropna().unique()})
    shift = (minutes.astype(float) * 60).astype("m8[s]")
    instants = (local - shift).dt.tz_localize("UTC")
    present = instants.dropna().index
    if minutes.nunique() > 1:
        for zone in _ZONES:
            if all(
                (instants[rows].dt.tz_convert(zone).dt.tz_localize(None) == local[rows]).all()
                for rows in (present[:: len(present) // 200 + 1], present)
            ):
                return instants.dt.tz_convert(zone)
        if (local[present] - local[present].dt.normalize()).nunique() == 1:
            return local  # the same hour of each local day: the offsets add nothing
    standard = timedelta(minutes=float(np.nan_to_num(minutes.min())))
    return instants.dt.tz_convert(timezone(standard))


def _offset_minutes(offset: str) -> float:
    """Convert an offset such as `-05:30` or `Z` to minutes east of UTC; NaN if 24 hours or more."""
    digits = offset[1:].replace(":", "")
    if not digits.isdigit():
        return 0
    minutes = 60 * int(digits[:2]) + int(digits[2:] or 0)
    if minutes >= 24 * 60:
        return np.nan
    return -minutes if offset[0] == "-" else minutes


def _to_datetime(text: pd.Series, fmt: str) -> pd.Series:
    """Parse text in one format, with NaT where it does not fit."""
    text = text.mask(text.isin(["now", "today"]))  # pandas reads these whatever the format
    try:
        dates = pd.to_datetime(text, format=fmt, errors="coerce", cache=False)
    except (ValueError, re.error) as error:
        raise InputError(
            f'The date format "{fmt}" cannot be used: {error}. '
            'Set dataset.date_format to one like "%d/%m/%Y".'
        ) from None
    return _settle_century(dates) if "%y" in fmt and dates.notna().any() else dates


def _settle_century(dates: pd.Series) -> pd.Series:
    """Correct the century of dates parsed from two-digit years, so that the years stay together.

    strptime reads 68 as 2068 but 69 as 1969, which would split a series that spans both.
    """
    years = np.unique(dates.dt.year.dropna())
    gaps = np.diff(years, prepend=years[-1] - 100)
    start = years[gaps.argmax()]
    if start < 2040:
        return dates
    return dates.mask(dates.dt.year >= start, dates - pd.DateOffset(years=100))


def _sample(values: pd.Series, size: int) -> pd.Series:
    """Draw a repeatable random sample of at most `size` values.

    It is random because taking every nth value could miss part of a cycle, such as some months.
    """
    if len(values) <= size:
        return values
    return values.iloc[np.random.default_rng(0).choice(len(values), size, replace=False)]
