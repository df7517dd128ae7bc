"""Choose which columns and rows of the loaded table a dataset uses, and their validation rules."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from outsample.data_contracts.arrays import Bools
from outsample.data_contracts.dataset import Column, Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.guesses import SAMPLE, holds_dates, is_row_number, time_rank
from outsample.data_contracts.notes import Note
from outsample.data_contracts.read import Sheet
from outsample.data_contracts.time.parse import parse_times
from outsample.data_contracts.wording import suggest


def key_columns(dataset: Dataset) -> tuple[str, ...]:
    """List the names of the dataset's time, group and release-date columns."""
    return (*dataset.time, *dataset.group, *([dataset.release] if dataset.release else []))


def choose_features(dataset: Dataset, sheet: Sheet) -> tuple[str, ...]:
    """Choose the feature columns, after checking that every column the dataset names exists."""
    frame = sheet.frame
    keys, roles = key_columns(dataset), (*dataset.known, *dataset.static)
    if not dataset.target:
        raise InputError(f"Name the column to predict with --target. {suggest('', frame.columns)}")
    named = (*dataset.target, *keys, *(dataset.features or ()), *dataset.drop, *roles)
    named += (dataset.weight,) if dataset.weight else ()
    absent = [
        f'{sheet.name} has no column "{name}". {suggest(name, frame.columns)}'
        for name in dict.fromkeys((*named, *dataset.delay, *dataset.filter, *dataset.columns))
        if name not in frame.columns
    ]
    if absent:
        raise InputError("\n".join(absent))
    clashes = [
        (dataset.target, (*keys, *(dataset.features or ()), *roles), "the target and an input"),
        (dataset.time, dataset.group, "the time and the group"),
        (dataset.known, dataset.static, "known in advance and static"),
        (roles, tuple(dataset.delay), "known in advance and delayed"),
    ]
    for first, second, both in clashes:
        if shared := [name for name in first if name in second]:
            raise InputError(f'Column "{shared[0]}" cannot be both {both}.')
    features = ordinary_columns(dataset, sheet) if dataset.features is None else dataset.features
    return tuple(name for name in dict.fromkeys((*features, *roles)) if name not in dataset.drop)


def ordinary_columns(dataset: Dataset, sheet: Sheet) -> tuple[str, ...]:
    """List the columns that are used as features when the dataset names none.

    These are all but the targets, the time, group, release-date and weight columns, other dates,
    empty columns and row numbers. Row numbers would give the target away in a table sorted by it.
    """
    taken, frame = (*dataset.target, *key_columns(dataset), dataset.weight), sheet.frame
    return tuple(
        name
        for name in frame.columns
        if name not in taken
        and (name in sheet.problems or frame[name].notna().any())
        and not (holds_dates(frame[name]) or is_row_number(frame[name]))
    )


def undeclared(dataset: Dataset, sheet: Sheet, features: tuple[str, ...]) -> Iterator[Note]:
    """Yield notes about columns whose purpose the dataset does not declare.

    There is a note for each column left out as a row number and, if no time is declared, a warning
    for each column that looks like a time.
    """
    for name in (name for name in sheet.frame.columns if name not in dataset.target):
        values = sheet.frame[name]
        passed_over = name not in (*features, *key_columns(dataset), *dataset.drop, dataset.weight)
        if dataset.features is None and passed_over and is_row_number(values):
            yield Note(
                "row_numbers", f'Column "{name}" only numbers the rows, so it is not a feature.'
            )
        if not dataset.time and time_rank(values.iloc[:: len(values) // SAMPLE + 1]) > 1:
            text = (
                f'Column "{name}" looks like a time, which a random split ignores: pass '
                f'--time "{name}" for an honest score.'
            )
            yield Note("undeclared_time", text, "warning")


def column_rules(dataset: Dataset, sheet: Sheet, features: tuple[str, ...]) -> dict[str, Column]:
    """Return the validation rule for each column: the dataset's own rules, plus defaults.

    By default, targets and numeric features must hold finite numbers, and time and group columns
    may have no empty cells. Columns that the reader already reported in `sheet.problems` are left
    out.
    """
    rules = dict(dataset.columns)
    for name in (*dataset.target, *features):
        rule = rules.get(name, Column())
        if rule.type is None and (name in dataset.target or is_numeric_dtype(sheet.frame[name])):
            rules[name] = replace(rule, type="number")
    if dataset.weight:
        rules.setdefault(dataset.weight, Column("number", min=0))
    for name in (*dataset.time, *dataset.group):
        rules[name] = replace(rules.get(name, Column()), nullable=False)
    return {name: rule for name, rule in rules.items() if name not in sheet.problems}


def filter_rows(dataset: Dataset, sheet: Sheet) -> Bools:
    """Return a mask of the rows that pass `dataset.filter`, or raise InputError if none does.

    The filter gives each column a value to keep, a list of such values, or a mapping with the keys
    `min`, `max` or `not`.
    """
    keep = np.ones(len(sheet.frame), dtype=bool)
    for name, rule in dataset.filter.items():
        values = sheet.frame[name]
        if name in dataset.time:
            values = parse_times(sheet.frame, [name], sheet.name, dataset.date_format)
        for test, wanted in rule.items() if isinstance(rule, Mapping) else [("in", rule)]:
            keep &= _passes(values, name, test, wanted).to_numpy()
    if not keep.any():
        raise InputError(f"No row of {sheet.name} passes dataset.filter: {dataset.filter}.")
    return keep


def _passes(values: pd.Series, name: str, test: str, wanted: Any) -> pd.Series:
    def like_column(value: Any) -> Any:
        try:
            if is_datetime64_any_dtype(values):
                span = pd.Period(str(value))
                return (span.end_time if test == "max" else span.start_time).tz_localize(
                    values.dt.tz
                )
            return float(value) if is_numeric_dtype(values) else str(value)
        except (TypeError, ValueError):
            raise InputError(f'dataset.filter cannot compare "{name}" with {value!r}.') from None

    if test == "min":
        return values >= like_column(wanted)
    if test == "max":
        return values <= like_column(wanted)
    if test not in ("in", "not"):
        raise InputError(
            f'dataset.filter has no test "{test}". {suggest(test, ["min", "max", "not"])}'
        )
    choices = [like_column(value) for value in (wanted if isinstance(wanted, list) else [wanted])]
    present = values.dropna().unique()
    for choice in choices:
        if isinstance(choice, str) and choice not in present:
            raise InputError(f'Column "{name}" has no value "{choice}". {suggest(choice, present)}')
    return values.isin(choices) == (test == "in")
