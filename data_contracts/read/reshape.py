"""Reshape a wide table, with a column per year, to long format."""

import re
from typing import Any

import numpy as np

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.columns import Typed, kept_as_text
from outsample.data_contracts.read.sheet import ReadOptions, check_size

# The bracket is how the World Bank's DataBank writes a year.
_YEAR = re.compile(r"((?:1[6-9]|2[01])\d\d)(?:\.0|年| \[YR\d{4}\])?")


def lengthen(
    name: str, typed: Typed, rows: np.ndarray, options: ReadOptions
) -> tuple[Typed, np.ndarray]:
    """Melt a table with a column per year into the columns `year` and `value`.

    Returns the new columns and the file's row number for each new row. `options.reshape` forces or
    forbids this. By default it happens only if three or more year columns hold most of the table's
    numbers. Otherwise the input is returned unchanged. `rows` has the file's row number for each
    input row, and `name` names the table in errors.
    """
    arrays = typed.arrays
    years = {label: int(match[1]) for label in arrays if (match := _YEAR.fullmatch(label))}
    if options.reshape is False or (options.reshape is None and len(years) < 3):
        return typed, rows
    others = [label for label in arrays if label not in years]
    numeric = [label for label in years if _is_numeric(arrays[label])]
    clashing = {"year", "value"} & set(others)
    if options.reshape is None and (
        clashing
        or any(kept_as_text(label, options) for label in years)
        or len(numeric) <= max(len(years) / 2, sum(_is_numeric(arrays[x]) for x in others))
    ):
        return typed, rows
    if clashing or not years:
        raise InputError(
            f"dataset.read.reshape needs columns named as years in {name}, "
            'and none named "year" or "value".'
        )
    check_size(name, len(rows) * len(years), len(others) + 2)

    year_problems = [typed.problems[label] for label in years if label in typed.problems] + [
        f'column "{label}" holds text, and the other years hold numbers. '
        "Correct it, or list its values in dataset.read.missing."
        for label in years
        if label not in numeric
    ]
    problems = {label: typed.problems[label] for label in others if label in typed.problems}
    if year_problems:
        problems["value"] = year_problems[0]
    source_rows = np.repeat(np.arange(len(rows)), len(years))
    long = {label: arrays[label].take(source_rows) for label in others}
    long["year"] = np.tile(list(years.values()), len(rows))
    unread = np.full(len(rows), np.nan)
    long["value"] = np.column_stack([arrays[x] if x in numeric else unread for x in years]).ravel()
    note = (
        f"The years {min(years.values())} to {max(years.values())} across the top became the "
        'columns "year" and "value". dataset.read.reshape=false leaves them.'
    )
    return Typed(long, problems, (*typed.notes, note)), rows[source_rows]


def _is_numeric(values: Any) -> bool:
    return values.dtype.kind in "if"
