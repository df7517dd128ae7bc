"""Assign each row of a table its series number, its period number and its release period."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from outsample.data_contracts import schema
from outsample.data_contracts.arrays import Bools, Ints, run_starts, uniques
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.notes import Note
from outsample.data_contracts.read.sheet import in_rows
from outsample.data_contracts.time.calendar import Calendar, build_calendar
from outsample.data_contracts.time.grids import NUMBERED
from outsample.data_contracts.time.parse import parse_times
from outsample.data_contracts.vintages import key
from outsample.data_contracts.wording import counted, listed, suggest

ONE_SERIES = pd.Index([""])


@dataclass(frozen=True, eq=False)
class RowIndex:
    """The series number, period number and release period of each row of a table.

    The release period is the one in which the row's values were published. Unless the table is a
    cross-section, the rows are sorted by those three.
    """

    position: Ints
    """Each row's position in the data frame."""
    series: Ints
    names: pd.Index
    period: Ints
    calendar: Calendar | None = None
    cross_section: bool = True
    release: Ints | None = None
    notes: tuple[Note, ...] = ()
    violations: tuple[str, ...] = ()

    def take(self, rows: Ints | Bools) -> "RowIndex":
        return replace(
            self,
            position=self.position[rows],
            series=self.series[rows],
            period=self.period[rows],
            release=None if self.release is None else self.release[rows],
        )


def place(dataset: Dataset, source: str, frame: pd.DataFrame, horizon: int | None) -> RowIndex:
    """Work out the series, period and release period of each row, and infer the calendar.

    Rows with no time or no group are left out; the check of the columns reports them. Repeated
    periods and forbidden gaps are listed in the result's `violations`. `source` names the table in
    errors. At `horizon=0` the table is a cross-section, whose periods may repeat. With None it is
    taken as one if most periods of its series have several rows and it has no release dates.
    """
    held = frame[[*dataset.time, *dataset.group]].notna().all(axis=1)
    position = np.flatnonzero(held)
    frame = frame if held.all() else frame.iloc[position]
    series, names = _series(frame, dataset.group)
    if not dataset.time or frame.empty:
        return RowIndex(position, series, names, np.zeros_like(series))

    times, notes = parse_times(frame, dataset.time, source, dataset.date_format), list[Note]()
    if _are_serials(times) and dataset.frequency != NUMBERED:
        times = _from_serials(times)
        text = (
            f'Column "{dataset.time[0]}" is read as a spreadsheet\'s day numbers. If they are not '
            f"dates, pass dataset.frequency={NUMBERED}."
        )
        notes.append(Note("day_numbers", text))
    if horizon is None and not dataset.release and _mostly_repeated(times, series):
        horizon = 0
        text = (
            "Most periods have several rows, so each row is estimated from its own columns. "
            "If the rows are separate series, name them with --group."
        )
        notes.append(Note("repeated_periods", text))
    calendar, period = build_calendar(times, source, dataset.frequency, horizon != 0, series)
    placed = RowIndex(position, series, names, period, calendar, horizon == 0, notes=tuple(notes))
    if horizon == 0:
        if dataset.release:
            raise InputError("dataset.release needs a horizon of 1 or more.")
        return placed

    keys = {"series": series, "period": period}
    if dataset.release:
        keys["release"], release = _releases(dataset, source, frame, calendar, period)
        placed = replace(placed, release=release)
        order = np.lexsort((keys["release"], period, series))
    else:
        order = np.argsort(key(series, period, period[0]), kind="stable")
    table = np.stack([values[order] for values in keys.values()]).T

    def describe(series: int, period: int) -> str:
        return calendar.describe(period) + (f" of {names[series]}" if dataset.group else "")

    rows, time = frame.index.to_numpy()[order], ", ".join(dataset.time)
    violations = schema.key_violations(table, rows, time, describe, dataset.gaps)
    return replace(placed.take(order), violations=tuple(violations))


def complete_series(placed: RowIndex, frame: pd.DataFrame, needed: tuple[str, ...]) -> RowIndex:
    """Drop the series that have missing values in the `needed` columns, to balance a panel.

    A series is kept only if it has all of those columns in every period in which some series has
    them all.
    """
    if unknown := [name for name in needed if name not in frame.columns]:
        raise InputError(
            f'dataset.complete names no column "{unknown[0]}". {suggest(unknown[0], frame.columns)}'
        )
    filled = placed.take(frame[list(needed)].notna().all(axis=1).to_numpy()[placed.position])
    periods = pd.Series(filled.period).groupby(filled.series).nunique()
    complete = periods.index[periods == len(uniques(filled.period))].to_numpy()
    if not len(complete):
        raise InputError(f"No series has {listed(needed)} in every period: see dataset.complete.")
    dropped, kept = len(placed.names) - len(complete), placed.take(np.isin(placed.series, complete))
    left_out = Note("incomplete_series", f"Left out {counted(dropped, 'incomplete series')}.")
    return replace(
        kept,
        series=np.searchsorted(complete, kept.series),
        names=placed.names[complete],
        notes=(*placed.notes, left_out) if dropped else placed.notes,
    )


def _series(frame: pd.DataFrame, group: tuple[str, ...]) -> tuple[Ints, pd.Index]:
    if not group:
        return np.zeros(len(frame), dtype=np.int64), ONE_SERIES
    names = frame[group[0]].astype(str)
    for column in group[1:]:
        names = names + " / " + frame[column].astype(str)
    return pd.factorize(names, sort=True)


def _are_serials(times: pd.Series) -> bool:
    """Tell whether these are numbers that a spreadsheet would show as dates from 1960 to 2060."""
    return times.dtype.kind in "iuf" and times.min() >= 21_916 and times.max() <= 58_806


def _from_serials(times: pd.Series) -> pd.Series:
    return pd.to_datetime(times, unit="D", origin="1899-12-30").dt.round("s")


def _mostly_repeated(times: pd.Series, series: Ints) -> bool:
    codes, distinct = pd.factorize(times)
    keys = np.sort(series * len(distinct) + codes)
    return bool((np.diff(run_starts(keys), append=len(keys)) > 1).mean() > 0.5)


def _releases(
    dataset: Dataset, source: str, frame: pd.DataFrame, calendar: Calendar, period: Ints
) -> tuple[Ints, Ints]:
    """Return each row's publication date twice: as a rank among the dates, and as a period number.

    The rank orders revisions that were published within one period. A row with no date raises
    InputError if it has a target value, and otherwise counts as published in its own `period`.
    `source` names the table in errors.
    """
    dates = parse_times(frame, [str(dataset.release)], source, dataset.date_format)
    dates = _from_serials(dates) if calendar.dated and _are_serials(dates.dropna()) else dates
    undated = dates.isna() & frame[list(dataset.target)].notna().any(axis=1)
    if undated.any():
        where = in_rows(frame.index[undated])
        raise InputError(f'column "{dataset.release}" is empty in {where}.')
    rank, distinct = pd.factorize(dates, sort=True)
    holding = np.array([*map(calendar.period_holding, distinct), 0])
    return rank, np.where(rank < 0, period, holding[rank])
