"""A checked table: its rows on one calendar, and its columns as numbers."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from outsample.data_contracts import contract
from outsample.data_contracts.arrays import Bools, Floats, Ints
from outsample.data_contracts.calendar import Calendar, build_calendar
from outsample.data_contracts.columns import choose_features, column_rules, filter_rows
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.dates import parse_times
from outsample.data_contracts.errors import InputError, counted, listed, suggest
from outsample.data_contracts.read import Sheet, missing_codes
from outsample.data_contracts.record import Record


@dataclass(frozen=True)
class Values:
    """A column as numbers, NaN where missing. A text column holds positions in `levels`."""

    numbers: Floats
    levels: pd.Index | None = None

    def take(self, rows: Ints) -> "Values":
        return Values(self.numbers[rows], self.levels)

    def hashes(self) -> NDArray[np.uint64]:
        """Of each row's own value, and so the same whatever other rows there are."""
        if self.levels is None:
            return pd.util.hash_array(self.numbers)
        per_level = np.append(pd.util.hash_array(self.levels.to_numpy()), np.uint64(0))
        return per_level[np.nan_to_num(self.numbers, nan=-1).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Table:
    """Arrays with one entry per row, in an order that does not depend on the file's.

    Series are sorted by series, period and release; a cross-section by period and content.
    """

    dataset: Dataset
    sheet: Sheet
    cross_section: bool
    """Whether each row is estimated from its own columns (`horizon=0`)."""
    row: Ints
    """The position in the sheet, from 0."""
    series: Ints
    series_names: pd.Index
    calendar: Calendar | None
    period: Ints
    """Zeros without a calendar."""
    release: Ints | None
    target: Floats
    features: Mapping[str, Values]
    notes: tuple[str, ...]
    _records: dict[str | None, Record] = field(default_factory=dict, repr=False)

    @property
    def panel(self) -> bool:
        return not self.cross_section and len(self.series_names) > 1

    @property
    def grouped(self) -> bool:
        return bool(self.dataset.group) or len(self.series_names) > 1

    @property
    def season(self) -> int:
        if self.calendar is None or self.cross_section:
            return 1
        return self.dataset.season or self.calendar.season

    def delay(self, column: str | None = None) -> int:
        """The publication delay of a column, or of the target, in periods."""
        names = self.dataset.target if column is None else (column,)
        return max(self.dataset.delay.get(name, 0) for name in names)

    def record(self, column: str | None = None) -> Record:
        """What was published when, of a feature or of the target."""
        if column not in self._records:
            values = self.target if column is None else self.features[column].numbers
            released = self.period + self.delay(column)
            if self.release is not None:
                ahead = column in self.dataset.known
                released = self.release if ahead else np.maximum(released, self.release)
            missing = np.isnan(values)
            held = ~missing if missing.any() else slice(None)
            self._records[column] = Record(
                self.series[held], self.period[held], released[held], values[held]
            )
        return self._records[column]

    def rows_in_words(self, rows: Ints | Bools) -> str:
        """Some of the table's rows, by their numbers in the file."""
        return contract.rows_in_words(np.unique(self.sheet.frame.index[self.row[rows]]))

    def codes(self, column: str) -> Ints:
        """A number per distinct value of any column of the sheet, for each row."""
        frame = self.sheet.frame
        if column not in frame.columns:
            raise InputError(
                f'{self.sheet.name} has no column "{column}". {suggest(column, frame.columns)}'
            )
        return pd.factorize(frame[column], sort=True)[0][self.row]

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of the values that a run can use."""
        digest = hashlib.sha256(repr((list(self.features), list(self.series_names))).encode())
        arrays = [self.row, self.series, self.period, self.release, self.target]
        for array in arrays + [values.numbers for values in self.features.values()]:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def make_table(dataset: Dataset, sheet: Sheet, horizon: int | None = None) -> Table:
    """Check a sheet against its dataset's contract, and report every violation at once.

    Without a `horizon`, it is a cross-section if it has no time or most of its keys repeat.
    """
    features = choose_features(dataset, sheet)
    row = np.flatnonzero(filter_rows(dataset, sheet))
    frame = sheet.frame if len(row) == len(sheet.frame) else sheet.frame.iloc[row]
    if horizon and not dataset.time:
        raise InputError(f"horizon={horizon} needs a time column. Name it with --time.")

    violations = _value_violations(dataset, sheet, frame, features)
    notes: list[str] = []
    try:
        placed = _place(dataset, sheet.name, frame, horizon, violations, notes)
    except InputError as error:
        violations.append(str(error))
    contract.refuse(sheet.name, violations)

    calendar, keys, names, cross_section = placed
    if dataset.complete:
        needed = (*dataset.target, *features) if dataset.complete is True else dataset.complete
        keys = _complete_series(keys, frame, needed, notes)
    order, series, period = (keys[name].to_numpy() for name in ("position", "series", "period"))
    columns = {name: _values(frame[name], dataset) for name in features if name not in dataset.time}
    targets = [_values(frame[name], dataset).numbers[order] for name in dataset.target]
    used, series = np.unique(series, return_inverse=True) if dataset.complete else (None, series)
    names = names if used is None else names[used]

    copies = len(targets)
    if copies > 1:  # One series per target column.
        series = np.concatenate([series + len(names) * copy for copy in range(copies)])
        names = pd.Index(
            [
                f"{target} / {name}" if name else target
                for target in dataset.target
                for name in names
            ]
        )
    target, order, period = np.concatenate(targets), np.tile(order, copies), np.tile(period, copies)
    if np.isnan(target).all():
        raise InputError(f"{sheet.name} has no values in {listed(dataset.target)}.")
    if cross_section:
        contents = [Values(series.astype(float), names), *(v.take(order) for v in columns.values())]
        hashes = reduce(
            lambda total, own: total * np.uint64(31) + own, map(Values.hashes, contents)
        )
        again = np.lexsort((target, hashes, period))
        target, order, period, series = target[again], order[again], period[again], series[again]
    return Table(
        dataset,
        sheet,
        cross_section,
        row=row[order],
        series=series,
        series_names=names,
        calendar=calendar,
        period=period,
        release=np.tile(keys["out"].to_numpy(), copies) if dataset.release else None,
        target=target,
        features={name: values.take(order) for name, values in columns.items()},
        notes=tuple(notes),
    )


def _value_violations(
    dataset: Dataset, sheet: Sheet, frame: pd.DataFrame, features: tuple[str, ...]
) -> list[str]:
    used = (*dataset.target, *features)
    violations = [sheet.problems[name] for name in used if name in sheet.problems]
    violations += contract.value_violations(frame, column_rules(dataset, sheet, features))
    for name in used:
        codes = missing_codes(frame[name]) if is_numeric_dtype(frame[name]) else []
        for code in (code for code in codes if code not in dataset.accept):
            violations.append(
                f'column "{name}" repeats the far-off value {code:g} in '
                f"{contract.rows_in_words(frame.index[frame[name] == code])}. If it stands for "
                f"missing, pass dataset.read.missing=[{code:g}]; if it is real, "
                f"dataset.accept=[{code:g}]."
            )
    for name in dataset.static:
        by = [frame[group] for group in dataset.group] or np.zeros(len(frame))
        changed = frame[name].notna() & (frame[name] != frame[name].groupby(by).transform("first"))
        if changed.any():
            violations.append(
                f'column "{name}" is static, but changes within a series in '
                f"{contract.rows_in_words(frame.index[changed])}."
            )
    return violations


def _place(
    dataset: Dataset,
    source: str,
    frame: pd.DataFrame,
    horizon: int | None,
    violations: list[str],
    notes: list[str],
) -> tuple[Calendar | None, pd.DataFrame, pd.Index, bool]:
    """The calendar; each row's `position`, `series`, `period` and `release`; the series' names;
    and whether this is a cross-section. Rows without a time or group are left out."""
    position = np.flatnonzero(frame[[*dataset.time, *dataset.group]].notna().all(axis=1))
    if len(position) < len(frame):
        frame = frame.iloc[position]
    series, names = _series(frame, dataset.group)
    keys = pd.DataFrame({"position": position, "series": series, "period": 0}, index=frame.index)
    if not dataset.time or frame.empty:
        return None, keys, names, True

    times = parse_times(frame, dataset.time, source, dataset.date_format)
    if horizon is None and not dataset.release:
        repeats = keys.assign(period=times).duplicated(["series", "period"], keep=False).mean()
        horizon = int(repeats <= 0.5)
        if not horizon:
            notes.append(
                "Most periods have several rows, so each row is estimated from its own columns. "
                "If the rows are separate series, name them with --group."
            )
    calendar, keys["period"] = build_calendar(
        times, source, dataset.frequency, regular=horizon != 0, series=series
    )
    if horizon == 0:
        if dataset.release:
            raise InputError("dataset.release needs a horizon of 1 or more.")
        return calendar, keys, names, True

    keys["release"] = 0
    if dataset.release:
        dates = parse_times(frame, [dataset.release], source, dataset.date_format)
        undated = dates.isna() & frame[list(dataset.target)].notna().any(axis=1)
        if undated.any():
            where = contract.rows_in_words(frame.index[undated])
            raise InputError(f'column "{dataset.release}" is empty in {where}.')
        keys["release"], distinct = pd.factorize(dates, sort=True)
        periods = np.array([*map(calendar.period_holding, distinct), 0])
        keys["out"] = np.where(dates.isna(), keys["period"], periods[keys["release"]])
    keys = keys.iloc[np.lexsort((keys["release"], keys["period"], series))]

    def describe(series: int, period: int) -> str:
        return calendar.describe(period) + (f" of {names[series]}" if dataset.group else "")

    violations += contract.key_violations(keys, ", ".join(dataset.time), describe, dataset.gaps)
    return calendar, keys, names, False


def _series(frame: pd.DataFrame, group: tuple[str, ...]) -> tuple[Ints, pd.Index]:
    if not group:
        return np.zeros(len(frame), dtype=np.int64), pd.Index([""])
    names = frame[group[0]].astype(str)
    for column in group[1:]:
        names = names + " / " + frame[column].astype(str)
    return pd.factorize(names, sort=True)


def _complete_series(
    keys: pd.DataFrame, frame: pd.DataFrame, needed: tuple[str, ...], notes: list[str]
) -> pd.DataFrame:
    """Only the series that have every needed column in every period where any series has them."""
    if unknown := [name for name in needed if name not in frame.columns]:
        raise InputError(
            f'dataset.complete names no column "{unknown[0]}". {suggest(unknown[0], frame.columns)}'
        )
    filled = keys[frame[list(needed)].notna().all(axis=1).to_numpy()[keys["position"]]]
    periods = filled.groupby("series")["period"].nunique()
    complete = periods.index[periods == filled["period"].nunique()]
    if complete.empty:
        raise InputError(f"No series has {listed(needed)} in every period: see dataset.complete.")
    if dropped := keys["series"].nunique() - len(complete):
        notes.append(f"Left out {counted(dropped, 'incomplete series')}.")
    return keys[keys["series"].isin(complete)]


def _values(column: pd.Series, dataset: Dataset) -> Values:
    rule = dataset.columns.get(str(column.name))
    kind = "number" if column.name in dataset.target else rule and rule.type
    if kind in ("number", "integer") or (kind is None and is_numeric_dtype(column)):
        return Values(pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan))
    codes, levels = pd.factorize(column, sort=True)
    return Values(np.where(codes < 0, np.nan, codes), levels)
