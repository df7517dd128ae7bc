"""Summarise a table's columns and guess their roles, even if a run would refuse the table."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, combinations, islice
from typing import Any, Literal

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.columns import filter_rows, key_columns
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.guesses import is_named, time_rank
from outsample.data_contracts.read import Sheet, missing_codes
from outsample.data_contracts.time.calendar import Calendar, build_calendar
from outsample.data_contracts.time.parse import parse_times

SAMPLE = 50_000
MOST_KEYS_TRIED = 30
_TARGET_WORDS = r"target|y|value|sales|demand|units|revenue|co2|emissions|price|load"
_ID_WORDS = r"id|index|unnamed|code|zip|row"


@dataclass(frozen=True)
class ColumnProfile:
    """A summary of one column: its kind, its count of missing values, and its range or levels."""

    name: str
    kind: Literal["number", "text", "true/false", "date", "empty"]
    missing: int
    low: Any = None
    high: Any = None
    levels: pd.Index | None = None
    """A text column's values, the commonest first."""
    codes: tuple[float, ...] = ()
    """Values that are likely to stand for "missing"."""


@dataclass(frozen=True, eq=False)
class Timing:
    """The calendar period of each row that has a time, with the repeats and gaps among them."""

    calendar: Calendar
    position: Ints
    """The positions, in the profile's `frame`, of the rows that have a time."""
    period: Ints
    repeated: int
    """The number of rows that repeat an earlier row's series and period."""
    gaps: pd.DataFrame
    """A row per gap: its `series`, and its `first` and `last` missing period."""


@dataclass(frozen=True, eq=False)
class Profile:
    """What `outsample inspect` reports about a table: its columns, series and calendar."""

    dataset: Dataset
    sheet: Sheet
    frame: pd.DataFrame
    """The rows of the file or data frame that the dataset uses."""
    columns: dict[str, ColumnProfile]
    series: Ints
    series_names: list[str]
    timing: Timing | None


def make_profile(dataset: Dataset, sheet: Sheet, rows: Ints | None = None) -> Profile:
    """Summarise the columns, series and calendar of the table in `sheet`, for `outsample inspect`.

    Only the rows at the positions `rows` are included. If `rows` is None, the dataset's filter
    chooses them, or all rows are included if the filter cannot be applied.
    """
    frame = sheet.frame
    if rows is None and set(dataset.filter) <= set(frame.columns):
        with suppress(InputError):
            rows = np.flatnonzero(filter_rows(dataset, sheet))
    if rows is not None:
        used = np.bincount(rows, minlength=len(frame)) > 0
        frame = frame if used.all() else frame[used]
    group = [name for name in dataset.group if name in frame.columns]
    series, names = np.zeros(len(frame), dtype=np.int64), [""]
    if group:
        series = frame.groupby(group, dropna=False).ngroup().to_numpy()
        firsts = pd.Series(series).drop_duplicates().sort_values().index
        names = [" / ".join(map(str, key)) for key in frame[group].iloc[firsts].to_numpy()]
    columns = {str(name): _profile_column(values, dataset) for name, values in frame.items()}
    return Profile(dataset, sheet, frame, columns, series, names, _timing(dataset, frame, series))


def named_columns(dataset: Dataset) -> set[str]:
    """Return the columns that the dataset's config gives a role, such as target, or drops."""
    named = {*dataset.target, *key_columns(dataset), *dataset.drop, *(dataset.features or ())}
    return named | {*dataset.known, *dataset.static}


def guess_roles(dataset: Dataset, sheet: Sheet) -> dict[str, tuple[str, ...]]:
    """Guess the columns for whichever of `time`, `group` and `target` the dataset leaves empty."""
    taken = named_columns(dataset)
    free = [name for name in sheet.frame.columns if name not in taken]
    guesses = {}
    if not dataset.time and (time := _guess_time(sheet.frame[free])):
        dataset, guesses["time"] = replace(dataset, time=time), time
        free = [name for name in free if name not in time]
    if dataset.time and not dataset.group and not dataset.release:
        guesses["group"] = _guess_group(sheet.frame, dataset.time, free)
        free = [name for name in free if name not in guesses["group"]]
    if not dataset.target:
        guesses["target"] = _guess_target(sheet.frame[free])
    return {key: guesses[key] for key in ("target", "time", "group") if guesses.get(key)}


def _profile_column(values: pd.Series, dataset: Dataset) -> ColumnProfile:
    name, missing, kind = str(values.name), int(values.isna().sum()), values.dtype.kind
    if missing == len(values):
        return ColumnProfile(name, "empty", missing)
    if kind == "b":
        return ColumnProfile(name, "true/false", missing)
    if kind == "M":
        return ColumnProfile(name, "date", missing, values.min(), values.max())
    if kind in "iuf":
        codes = tuple(code for code in missing_codes(values) if code not in dataset.accept)
        return ColumnProfile(name, "number", missing, values.min(), values.max(), codes=codes)
    return ColumnProfile(name, "text", missing, levels=values.value_counts().index)


def _timing(dataset: Dataset, frame: pd.DataFrame, series: Ints) -> Timing | None:
    """Assign each row its calendar period, and find each series' repeated and missing periods.

    Returns None if there is no time column or it cannot be parsed. The error is not raised here,
    because `inspect` reports it when it tries to plan a run.
    """
    if not dataset.time or not set(dataset.time) <= set(frame.columns):
        return None
    try:
        times = parse_times(frame, dataset.time, dataset.name, dataset.date_format)
        position = np.flatnonzero(times.notna())
        series = series[position]
        calendar, period = build_calendar(
            times.iloc[position], dataset.name, dataset.frequency, regular=False, series=series
        )
    except InputError:
        return None
    order = np.lexsort((period, series))
    series, ordered = series[order], period[order]
    step = np.where(np.diff(series) == 0, np.diff(ordered), 1)
    gap = np.flatnonzero(step > 1)
    first, last = ordered[gap] + 1, ordered[gap + 1] - 1
    gaps = pd.DataFrame({"series": series[gap], "first": first, "last": last})
    return Timing(calendar, position, period, int((step == 0).sum()), gaps)


def _sample_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Take at most `SAMPLE` evenly spaced rows."""
    return frame.iloc[:: len(frame) // SAMPLE + 1]


def _guess_time(frame: pd.DataFrame) -> tuple[str, ...]:
    """Guess the column of dates or years, and any that refine it, such as a month or an hour."""
    sample = _sample_rows(frame)
    ranked = [(rank, str(name)) for name, values in sample.items() if (rank := time_rank(values))]
    if not ranked:
        return ()
    time = [max(ranked, key=lambda pair: pair[0])[1]]
    for words in ("quarter|qtr", "month", "week", "day", "hour|time"):
        for name in (n for n in sample.columns if n not in time and re.fullmatch(words, n, re.I)):
            with suppress(InputError):
                finer = parse_times(sample, [*time, name], "").nunique()
                if finer > len(sample[time].drop_duplicates()):
                    time.append(name)
    if all(frame[name].nunique() < 2 for name in time):
        return ()
    return tuple(time)


def _guess_group(frame: pd.DataFrame, time: tuple[str, ...], free: list[str]) -> tuple[str, ...]:
    """Guess the group columns: one or two that, together with `time`, identify each row.

    `free` lists the columns that have no role yet. Returns () if none fit, or none are needed.
    """
    if not set(time) <= set(frame.columns):
        return ()
    periods = frame.groupby(list(time), dropna=False).ngroup()
    if periods.duplicated(keep=False).mean() <= 0.5:
        return ()
    # All the rows of some periods, which a sample of rows would not give.
    rows = frame[periods < max(3, (periods.max() + 1) * SAMPLE // len(frame))]
    labels = [name for name in free if rows[name].dtype.kind in "Oiu"]
    labels = [name for name in labels if 1 < rows[name].nunique() <= len(rows) / 2]
    labels.sort(key=lambda name: (rows[name].dtype.kind != "O", rows[name].nunique()))
    keys = chain(combinations(labels, 1), combinations(labels, 2))
    for group in islice(keys, MOST_KEYS_TRIED):
        recurring = len(rows[list(group)].drop_duplicates()) <= len(rows) / 2
        if recurring and not rows.duplicated([*time, *group]).any():
            return group
    return ()


def _guess_target(frame: pd.DataFrame) -> tuple[str, ...]:
    """Guess the target among the numeric columns that vary. Return it as a tuple of one, or ().

    In order of priority, it prefers a name that is not like an id, more than 10 distinct values, a
    customary name such as "sales", and the last column.
    """
    numbers = _sample_rows(frame).select_dtypes("number")
    counts = {str(name): count for name, count in numbers.nunique().items() if count > 1}
    words = _TARGET_WORDS.split("|")

    def likelihood(name: str) -> tuple[bool, bool, int]:
        by_name = next((-rank for rank, word in enumerate(words) if is_named(name, word)), -99)
        return not is_named(name, _ID_WORDS), counts[name] > 10, by_name

    return tuple(sorted(counts, key=likelihood)[-1:])
