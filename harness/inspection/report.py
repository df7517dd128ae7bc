"""Describe a table's profile in sentences, and list its columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from outsample.data_contracts.read.sheet import in_rows
from outsample.data_contracts.wording import counted, listed
from outsample.inspection.profile import ColumnProfile, Profile, Timing
from outsample.report.document import Listing, figure, listing

LONGEST_VALUE = 24
MOST_GAPS = 4


def profile_sentences(profile: Profile) -> Iterator[str]:
    """Yield sentences on the table's size, calendar, series, skipped rows and missing codes."""
    sheet, names = profile.sheet, profile.series_names
    size = f"{counted(len(sheet.frame), 'row')} and {counted(len(profile.columns), 'column')}"
    if len(profile.frame) < len(sheet.frame):
        size += f", of which {len(profile.frame):,} rows are used"
    yield f"{sheet.name} has {size}."
    if profile.timing:
        yield from _calendar(profile.timing, names)
    if profile.dataset.group and names != [""]:
        are_series = profile.timing and profile.timing.repeated < len(profile.frame) / 4
        yield f"{counted(len(names), 'series' if are_series else 'group')}: {listed(names)}."
    for aside in sheet.set_aside:
        yield f"Set aside: {in_rows(aside.rows)} ({aside.reason})."
    for column in profile.columns.values():
        if column.codes:
            codes = listed([f"{code:g}" for code in column.codes])
            yield f'Likely missing-value code in "{column.name}": {codes}.'


def column_listing(profile: Profile, guesses: Mapping[str, Sequence[str]]) -> Listing:
    """Tabulate each column's type, role, count of missing values and range.

    A role that is a key of `guesses`, such as `time`, is marked as a guess.
    """
    columns, timing = profile.columns.values(), profile.timing
    kinds = {column.name: str(column.kind) for column in columns}
    ranges = {column.name: column_range(column) for column in columns}
    if timing and len(time := profile.dataset.time) == 1:
        kinds[time[0]], ranges[time[0]] = "time", _span(timing)
    return listing(
        "columns",
        "Columns",
        {
            "Column": list(profile.columns),
            "Type": list(kinds.values()),
            "Role": [_role(profile, column, guesses) for column in columns],
            "Missing": [figure(column.missing, "{:,}".format) for column in columns],
            "Values": list(ranges.values()),
        },
    )


def column_range(column: ColumnProfile) -> str:
    """Describe a column's values: its commonest levels, or its lowest and highest value."""
    if column.levels is not None:
        commonest = [_short(level) for level in column.levels[:3]]
        more = ", …" if len(column.levels) > 3 else ""
        return f"{len(column.levels):,} distinct: {', '.join(commonest)}{more}"
    if column.low is None:
        return ""
    return " to ".join(dict.fromkeys(map(_short, (column.low, column.high))))


def _short(value: Any) -> str:
    """Format a date, number or text briefly, to show as an example of a column's values."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e12 else f"{value:.6g}"
    text = " ".join(str(value).split())
    return text if len(text) <= LONGEST_VALUE else text[: LONGEST_VALUE - 1] + "…"


def _role(profile: Profile, column: ColumnProfile, guesses: Mapping[str, Sequence[str]]) -> str:
    dataset, name = profile.dataset, column.name
    for key in ("target", "time", "group", "drop", "known", "static"):
        if name in getattr(dataset, key):
            role = f"{key} (a guess)" if key in guesses else key
            return "unused" if key == "drop" else role
    if name == dataset.release:
        return "release"
    if dataset.features is None:
        return "unused" if column.kind in ("date", "empty") else "feature"
    return "feature" if name in dataset.features else "unused"


def _span(timing: Timing) -> str:
    return " to ".join(map(timing.calendar.describe, (timing.period.min(), timing.period.max())))


def _calendar(timing: Timing, names: Sequence[str]) -> Iterator[str]:
    """Yield sentences on the data's frequency, repeated periods and gaps.

    `names` has the name of each series, by its number.
    """
    calendar, gaps = timing.calendar, timing.gaps
    periods = counted(int(timing.period.max() - timing.period.min()) + 1, calendar.unit)
    yield f"Frequency: {calendar.frequency}, {_span(timing)} ({periods})."
    if timing.repeated:
        scope = " of their group" if len(names) > 1 else ""
        yield f"Rows that repeat a period{scope}: {timing.repeated:,}."
    if gaps.empty:
        yield "No gaps."
        return
    gap_texts = [
        " to ".join(dict.fromkeys(map(calendar.describe, (first, last))))
        + (f" of {names[series]}" if len(names) > 1 else "")
        for series, first, last in gaps.head(MOST_GAPS).to_numpy()
    ]
    lacking = counted(int((gaps["last"] - gaps["first"] + 1).sum()), calendar.unit)
    gap_texts += [""] * (len(gaps) - len(gap_texts))  # So that `listed` counts the rest.
    yield f"{counted(len(gaps), 'gap')}, {lacking} in all: {listed(gap_texts, MOST_GAPS)}."
