"""`non_data_rows` and `row_order_as_time`: two checks on the rows of a paper's data file.

The first tests whether the reported sample count includes rows that are not data. The second tests
whether rows that a sequence model reads in file order really are a time series.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_float_dtype

from outsample.audit.checks.finding import Finding, Status
from outsample.data_contracts.read import Sheet
from outsample.data_contracts.read.sheet import BLANK
from outsample.data_contracts.wording import counted, listed

TIME_HEADING = re.compile(r"(?i)(?<![a-z])(year|date|time|month|week|day|hour|quarter|period)")
FEWEST_PERIODS = 3


def check_row_count(sheet: Sheet, reported: int | None) -> Finding:
    """Test whether a paper's `reported` sample count includes rows of the file that are not data.

    Those are the rows that were set aside when the file was read, such as blank lines.
    """
    frame = sheet.frame
    rows = frame.index.nunique()
    first_row = frame.index.min()
    # A title above the header is no row to any reader that found the header.
    parts = [(sum(row > first_row for row in part.rows), part.reason) for part in sheet.set_aside]
    parts = [(count, reason) for count, reason in parts if count]
    aside = sum(count for count, _ in parts)
    if reported is None:
        evidence = "Needs the reported count (samples.total)."
        if aside:
            evidence += f" A count of {rows + aside:,} would include {counted(aside, 'row')} of"
            evidence += f" {sheet.name} besides its {rows:,} of data."
        return Finding("non_data_rows", "not_checked", evidence)
    extra = reported - rows
    figures = {"reported": reported, "data_rows": rows, "set_aside": {r: n for n, r in parts}}
    if extra <= 0 or reported == len(frame):
        evidence = f"{sheet.name} has {counted(rows, 'row')} of data, enough for the {reported:,}."
        return Finding("non_data_rows", "clear", evidence, figures=figures)
    # Some readers skip blank lines, and count the rest.
    not_blank = [(count, reason) for count, reason in parts if reason != BLANK]
    for included in (parts, not_blank, *([part] for part in parts)):
        if sum(count for count, _ in included) == extra:
            others = listed([f"{counted(count, 'row')} ({reason})" for count, reason in included])
            evidence = (
                f"The {reported:,} reported samples are the {rows:,} rows of data in {sheet.name} "
                f"plus {extra:,} that are not data: {others}."
            )
            return Finding("non_data_rows", "found", evidence, figures=figures)
    evidence = (
        f"{reported:,} samples are reported, and {sheet.name} has {rows:,} rows of data and "
        f"{counted(aside, 'other row')}. It may be another edition of the data."
    )
    return Finding("non_data_rows", "needs_judgement", evidence, figures=figures)


def check_row_order(
    frame: pd.DataFrame, target: str, time: Sequence[str], models: Sequence[str]
) -> Finding:
    """Test whether the rows, in file order, form the time series that a sequence model assumes.

    `models` names the sequence models, for the evidence. If `time` names no columns, columns of
    dates and those with a heading such as "year" are used instead.
    """
    others = frame.drop(columns=target)
    clocks = list(time) or [name for name in others if _tells_time(others[name])]
    verb = "reads" if len(models) == 1 else "read"
    opening = f"{listed(models)} {verb} rows as a sequence in time"
    sort_keys = (name for name in others if name not in clocks and _in_runs(frame[name]))
    ordered_by = next(sort_keys, None)
    order = f" The rows are in order of {ordered_by}." if ordered_by else ""
    columns = (*clocks, *filter(None, [ordered_by]))

    def finding(status: Status, text: str, *assumptions: str) -> Finding:
        figures = {"models": list(models), "time": clocks, "ordered_by": ordered_by}
        named = columns if status != "clear" else ()
        return Finding("row_order_as_time", status, f"{opening}{text}", named, assumptions, figures)

    if clocks:
        period = frame.groupby(clocks, dropna=False).ngroup()
        periods = period.nunique()
        if periods == 1:
            value = listed([f"{name} {frame[name].iloc[0]}" for name in clocks])
            text = f", but every row has {value}, so there is no time to follow."
            return finding("found", text + order)
        if _is_series(period, others.drop(columns=clocks)):
            return finding("clear", f", and {listed(clocks)} gives each series one row per period.")
        text = f", but the {len(frame):,} rows share {periods:,} values of {listed(clocks)}"
        status: Status = "found" if periods < FEWEST_PERIODS else "needs_judgement"
        return finding(status, f"{text}, and no column splits them into series.{order}")

    values = pd.to_numeric(frame[target], errors="coerce")
    mean = values.groupby(frame[ordered_by]).transform("mean") if ordered_by else values.mean()
    correlation = serial_correlation((values - mean).dropna().to_numpy())
    neighbours = f"neighbouring targets have a correlation of {correlation:.2f}"
    if ordered_by:
        neighbours += f" within each {ordered_by}"
    if abs(correlation) > 3 / math.sqrt(len(frame)):
        text = f". No column gives a time, but {neighbours}, as in a series."
        return finding("clear", text, "the file's order is that of time")
    return finding("found", f", but no column gives a time, and {neighbours}.{order}")


def serial_correlation(values: np.ndarray) -> float:
    """Return the autocorrelation at lag 1, or 0 for constant values."""
    centred = values - values.mean()
    return float(centred[1:] @ centred[:-1] / (centred @ centred)) if centred.any() else 0.0


def _tells_time(column: pd.Series) -> bool:
    """Guess whether a column gives each row's time, from its type or its heading.

    A duration, such as a lap time, does not: it has fractions and is in no order.
    """
    if is_datetime64_any_dtype(column):
        return True
    fractional = is_float_dtype(column) and bool((column.dropna() % 1).any())
    headed = TIME_HEADING.search(str(column.name)) is not None
    return headed and (not fractional or column.is_monotonic_increasing)


def _in_runs(column: pd.Series) -> bool:
    """Test whether a column's equal values are in consecutive rows, as after sorting by it."""
    codes, values = pd.factorize(column)
    changes = int(np.count_nonzero(np.diff(codes)))
    return 1 < len(values) <= len(column) / 2 and changes < len(values)


def _is_series(period: pd.Series, others: pd.DataFrame) -> bool:
    """Test whether the rows form one time series or a panel, with about one row per period in each.

    `period` numbers each row's period. Each column of `others` is tried as the column that tells a
    panel's series apart.
    """
    keys = [pd.Series(0, others.index), *(others[name] for name in others)]
    return any(
        key.nunique() * FEWEST_PERIODS <= len(key)
        and pd.DataFrame({"key": key, "period": period}).duplicated().mean() < 0.02
        for key in keys
    )
