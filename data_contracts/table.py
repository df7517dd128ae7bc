"""Validate a loaded table, and convert it to a `Table`: numeric arrays by series and period."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from outsample.data_contracts import schema
from outsample.data_contracts.arrays import Bools, Floats, Ints
from outsample.data_contracts.columns import (
    choose_features,
    column_rules,
    filter_rows,
    ordinary_columns,
    undeclared,
)
from outsample.data_contracts.dataset import Column, Dataset
from outsample.data_contracts.errors import BrokenContract, InputError
from outsample.data_contracts.guesses import spelling_variants
from outsample.data_contracts.index import RowIndex, complete_series, place
from outsample.data_contracts.notes import Note
from outsample.data_contracts.read import Sheet, missing_codes
from outsample.data_contracts.read.sheet import in_rows
from outsample.data_contracts.time.calendar import Calendar
from outsample.data_contracts.vintages import END_OF_TIME, Vintages
from outsample.data_contracts.wording import listed, suggest


@dataclass(frozen=True)
class Values:
    """Holds one column as floats, with NaN for missing values.

    For a text column, `levels` lists the distinct labels, and each number is an index into it.
    """

    numbers: Floats
    levels: pd.Index | None = None

    def take(self, rows: Ints) -> "Values":
        return Values(self.numbers[rows], self.levels)

    def hashes(self) -> NDArray[np.uint64]:
        """Hash each row's value. Text is hashed by its label, not by its integer code."""
        if self.levels is None:
            return pd.util.hash_array(self.numbers)
        per_level = np.append(pd.util.hash_array(self.levels.to_numpy()), np.uint64(0))
        return per_level[np.nan_to_num(self.numbers, nan=-1).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Table:
    """A validated table, held as arrays with one item per row.

    The order of the rows does not depend on the file's. Time series are sorted by series, period
    and release date. A cross-section is sorted by period and then by a hash of each row's values.
    """

    dataset: Dataset
    sheet: Sheet
    cross_section: bool
    """Whether each row is estimated from its own columns (`horizon=0`)."""
    row: Ints
    """Each row's position in `sheet.frame`, the table as it was read, from 0."""
    series: Ints
    series_names: pd.Index
    calendar: Calendar | None
    period: Ints
    """Each row's period number on the calendar. All are 0 if the table has no time column."""
    release: Ints | None
    target: Floats
    features: Mapping[str, Values]
    notes: tuple[Note, ...]
    weights: Floats | None = None
    """Each series' weight in the metric, if the dataset names a column for it."""
    shift: Ints | None = None
    """For each series, the periods that were added to its own so that all series end together."""
    _vintages: dict[str | None, Vintages] = field(default_factory=dict, repr=False)

    @property
    def panel(self) -> bool:
        return not self.cross_section and len(self.series_names) > 1

    @property
    def grouped(self) -> bool:
        return bool(self.dataset.group) or len(self.series_names) > 1

    @property
    def seasons(self) -> tuple[int, ...]:
        """The lengths of the target's seasons, in periods. The first is the main one."""
        if self.calendar is None or self.cross_section:
            return ()
        asked = self.dataset.season
        lengths = self.calendar.seasons if asked == "auto" else asked or (self.calendar.season,)
        return tuple(dict.fromkeys(length for length in lengths if length > 1))

    @property
    def season(self) -> int:
        """The length of the main season in periods, or 1 if there is none."""
        return next(iter(self.seasons), 1)

    def aligned(self, at_end: bool) -> "Table":
        """Return the table with its series either shifted to end together, or on their own dates.

        If `at_end` is true, each series of a panel is shifted so that its last target falls in the
        same period as the others'. If it is false, any such shift is undone.
        """
        if self.shift is not None and not at_end:
            return replace(self._moved(-self.shift), shift=None)
        if self.shift is not None or not (at_end and self.panel):
            return self
        record, series = self.vintages(), np.arange(len(self.series_names))
        ends = record.latest(series, np.full(len(series), END_OF_TIME))
        return self._moved(np.where(ends > -END_OF_TIME, ends.max() - ends, 0))

    def _moved(self, shift: Ints) -> "Table":
        by_row = shift[self.series]
        release = None if self.release is None else self.release + by_row
        return replace(
            self, period=self.period + by_row, release=release, shift=shift, _vintages={}
        )

    def on_calendar(self, series: Ints | int, periods: Ints) -> Ints:
        """Convert the table's period numbers for `series` to those of its calendar.

        The two differ only if `aligned` has shifted the series so that they end together.
        """
        return periods if self.shift is None else periods - self.shift[series]

    def labels(self, series: Ints | int, periods: Ints) -> pd.Index:
        """Give the time of each (series, period) as the user writes it: a number or a timestamp."""
        assert self.calendar is not None
        return self.calendar.labels(self.on_calendar(series, periods))

    def delay(self, column: str | None = None) -> int:
        """Give the publication delay of a column, or of the target, in periods."""
        names = self.dataset.target if column is None else (column,)
        return max(self.dataset.delay.get(name, 0) for name in names)

    def vintages(self, column: str | None = None) -> Vintages:
        """Return a lookup of what was known of a column at any origin, given delays and revisions.

        `column` names a feature, or is None for the target.
        """
        if column not in self._vintages:
            values = self.target if column is None else self.features[column].numbers
            released = self.period + self.delay(column)
            if self.release is not None:
                ahead = column in self.dataset.known
                released = self.release if ahead else np.maximum(released, self.release)
            missing = np.isnan(values)
            held = ~missing if missing.any() else slice(None)
            self._vintages[column] = Vintages(
                self.series[held], self.period[held], released[held], values[held]
            )
        return self._vintages[column]

    def rows_in_words(self, rows: Ints | Bools) -> str:
        """Name some of the table's rows by their numbers in the file, for a message."""
        return in_rows(np.unique(self.sheet.frame.index[self.row[rows]]))

    def codes(self, column: str) -> Ints:
        """Label-encode any column of the source table, and return an integer code for each row."""
        frame = self.sheet.frame
        if column not in frame.columns:
            raise InputError(
                f'{self.sheet.name} has no column "{column}". {suggest(column, frame.columns)}'
            )
        return pd.factorize(frame[column], sort=True)[0][self.row]

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 hash of the table's series, periods, release dates, targets and features."""
        if self.shift is not None:
            return self.aligned(at_end=False).checksum
        digest = hashlib.sha256(repr((list(self.features), list(self.series_names))).encode())
        arrays = [self.row, self.series, self.period, self.release, self.target, self.weights]
        for array in arrays + [values.numbers for values in self.features.values()]:
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def make_table(dataset: Dataset, sheet: Sheet, horizon: int | None = None) -> Table:
    """Validate a loaded table against the dataset's contract, and convert it to a `Table`.

    Violations are raised together, in one `BrokenContract`. If `horizon` is None, the table is
    taken as a cross-section when it has no time column, or when most (series, period) pairs have
    several rows.
    """
    features = choose_features(dataset, sheet)
    row = np.flatnonzero(filter_rows(dataset, sheet))
    frame = sheet.frame if len(row) == len(sheet.frame) else sheet.frame.iloc[row]
    if horizon and not dataset.time:
        raise InputError(f"horizon={horizon} needs a time column. Name it with --time.")

    violations = _value_violations(dataset, sheet, frame, features)
    try:
        placed = place(dataset, sheet.name, frame, horizon)
        violations += [*placed.violations, *_respelled_series(dataset, frame, placed)]
    except InputError as error:
        if not violations:
            raise
        violations.append(str(error))
    if violations:
        raise BrokenContract(sheet.name, violations)

    if dataset.complete:
        needed = (*dataset.target, *features) if dataset.complete is True else dataset.complete
        placed = complete_series(placed, frame, needed)
    columns = {name: _values(frame[name], dataset) for name in features if name not in dataset.time}
    targets = [_values(frame[name], dataset).numbers[placed.position] for name in dataset.target]
    target = np.concatenate(targets)
    if np.isnan(target).all():
        raise InputError(f"{sheet.name} has no values in {listed(dataset.target)}.")
    if len(targets) > 1 and placed.cross_section:
        raise InputError(
            "Several targets are series to forecast, which needs --time and a horizon of 1 or "
            "more. To estimate rows from their own columns, run once for each target."
        )
    if len(targets) > 1:
        placed = _series_per_target(placed, dataset.target)
    if placed.cross_section:
        hashes = _row_hashes(dataset, sheet, frame, columns, placed)
        order = np.lexsort((target, hashes, placed.period))
        target, placed = target[order], placed.take(order)
    return Table(
        dataset,
        sheet,
        placed.cross_section,
        row=row[placed.position],
        series=placed.series,
        series_names=placed.names,
        calendar=placed.calendar,
        period=placed.period,
        release=placed.release,
        target=target,
        features={name: values.take(placed.position) for name, values in columns.items()},
        notes=(*placed.notes, *undeclared(dataset, sheet, features), *_respelled(dataset, columns)),
        weights=_series_weights(dataset.weight, frame, placed) if dataset.weight else None,
    )


def _series_weights(column: str, frame: pd.DataFrame, placed: RowIndex) -> Floats:
    """Read each series' weight from a column that is constant within a series."""
    if placed.cross_section or len(placed.names) < 2:
        raise InputError("dataset.weight weighs the series of a panel: give --time and --group.")
    by_row = pd.Series(pd.to_numeric(frame[column]).to_numpy(float)[placed.position])
    weights = by_row.groupby(placed.series).first().to_numpy()
    if np.isnan(weights).any():
        lacking = listed(placed.names[np.isnan(weights)])
        raise InputError(f'Column "{column}" gives no weight for {lacking}.')
    if not weights.any():
        raise InputError(f'Column "{column}" gives every series a weight of zero.')
    return weights


def _row_hashes(
    dataset: Dataset,
    sheet: Sheet,
    frame: pd.DataFrame,
    features: Mapping[str, Values],
    placed: RowIndex,
) -> NDArray[np.uint64]:
    """Hash each row's group and features, to sort a cross-section whatever the file's order.

    The hash is a sum over columns, so their order does not change a shuffled split either. Constant
    columns are left out. With `dataset.shuffle_by=all`, constant and unused columns are included.
    """
    by_all = dataset.shuffle_by == "all"
    used = [name for name in features if name not in dataset.group]
    hashes = Values(placed.series.astype(float), placed.names).hashes()
    for name in ordinary_columns(dataset, sheet) if by_all else used:
        values = features.get(name) or _values(frame[name], dataset)
        column_hashes = values.take(placed.position).hashes()
        if by_all or np.ptp(column_hashes):
            hashes += column_hashes
    return hashes


def _respelled_series(dataset: Dataset, frame: pd.DataFrame, placed: RowIndex) -> Iterator[str]:
    """Yield an error sentence if two series names look like one name spelled in two ways.

    Such a series would count as two groups, and so could be both trained and tested on.
    """
    declared = all(dataset.columns.get(name, Column()).type == "text" for name in dataset.group)
    if not declared and (names := spelling_variants(placed.names)):
        positions = (placed.position[placed.series == placed.names.get_loc(name)] for name in names)
        where = in_rows(np.sort(frame.index[min(positions, key=len)]))
        yield (
            f'column "{listed(dataset.group)}" has both "{names[0]}" and "{names[1]}" ({where}). '
            "If they are one, correct the spelling. If not, declare the column as text: "
            f"dataset.columns.{dataset.group[0]}.type=text."
        )


def _respelled(dataset: Dataset, columns: Mapping[str, Values]) -> Iterator[Note]:
    for name, values in columns.items():
        if values.levels is not None and name not in dataset.columns:
            spellings = [f'"{label}"' for label in spelling_variants(values.levels)]
            if spellings:
                text = f'Column "{name}" has both {listed(spellings)}, which count as two values.'
                yield Note("two_spellings", text)


def _series_per_target(placed: RowIndex, targets: tuple[str, ...]) -> RowIndex:
    copy, row = np.divmod(np.arange(len(targets) * len(placed.position)), len(placed.position))
    names = [
        f"{target} / {name}" if name else target for target in targets for name in placed.names
    ]
    series = placed.series[row] + copy * len(placed.names)
    return replace(placed.take(row), series=series, names=pd.Index(names))


def _value_violations(
    dataset: Dataset, sheet: Sheet, frame: pd.DataFrame, features: tuple[str, ...]
) -> list[str]:
    used, weight = (*dataset.target, *features), [dataset.weight] if dataset.weight else []
    violations = [sheet.problems[name] for name in (*used, *weight) if name in sheet.problems]
    violations += schema.value_violations(frame, column_rules(dataset, sheet, features))
    for name in used:
        codes = missing_codes(frame[name]) if is_numeric_dtype(frame[name]) else []
        for code in (code for code in codes if code not in dataset.accept):
            violations.append(
                f'column "{name}" repeats the far-off value {code:g} in '
                f"{in_rows(frame.index[frame[name] == code])}. If it stands for "
                f"missing, pass dataset.read.missing=[{code:g}]; if it is real, "
                f"dataset.accept=[{code:g}]."
            )
    for name in dict.fromkeys((*dataset.static, *weight)):
        by = [frame[group] for group in dataset.group] or np.zeros(len(frame))
        changed = frame[name].notna() & (frame[name] != frame[name].groupby(by).transform("first"))
        if changed.any():
            what = "static" if name in dataset.static else "each series' weight"
            violations.append(
                f'column "{name}" is {what}, but changes within a series in '
                f"{in_rows(frame.index[changed])}."
            )
    return violations


def _values(column: pd.Series, dataset: Dataset) -> Values:
    rule = dataset.columns.get(str(column.name))
    kind = "number" if column.name in dataset.target else rule and rule.type
    if kind in ("number", "integer") or (kind is None and is_numeric_dtype(column)):
        return Values(pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan))
    codes, levels = pd.factorize(column, sort=True)
    return Values(np.where(codes < 0, np.nan, codes), levels)
