"""Refusing times that make no sensible calendar, with the rows that are to blame."""

import numpy as np
import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.time.grids import (
    MONTH,
    NUMBERED,
    Grid,
    Months,
    Steps,
    Times,
    Weekdays,
    name_dates,
    name_numbers,
)
from outsample.data_contracts.time.infer import Mask, Stamps, few, find_grid, impose
from outsample.data_contracts.time.parse import cite_rows
from outsample.data_contracts.wording import counted

MOST_PERIODS = 20_000_000
MOST_PERIODS_PER_TIME = 100


def regular_grid(
    stamps: Stamps,
    times: pd.Series,
    source: str,
    asked: Steps | Months | Weekdays | None,
    years: bool,
) -> Grid:
    """The grid that holds every time, or an InputError that names the rows in the way."""
    dated = times.dtype.kind == "M"

    def rows(distinct: Mask) -> str:
        return cite_rows(times[distinct[stamps.codes]])

    if (far := _far_off(stamps.times, 12 * MONTH if dated else 1 if years else np.inf)).any():
        raise InputError(
            f"{source} has times far from all the others: {rows(far)}. Correct or remove them."
        )
    if asked is not None and not dated:
        if not isinstance(asked, Months) or (asked.step % 12 and stamps.times.dtype.kind != "f"):
            raise InputError(
                f'dataset.frequency is "{name_dates(asked)[0]}", but the times in {source} are '
                "plain numbers. Remove the key, or give the time as dates."
            )
        asked = Steps(asked.step / 12 if asked.step % 12 else asked.step // 12)
    found = find_grid(stamps, dated) if asked is None else impose(asked, stamps, dated)
    if found is None:
        raise InputError(
            f"The times in {source} are not evenly spaced: {cite_rows(times)}. Set "
            f'dataset.frequency to the length of a period, or to "{NUMBERED}" to take the times '
            "in order. With horizon=0 they may be uneven."
        )
    grid, strays = found
    name = (name_dates(grid) if dated else name_numbers(grid, years))[0]
    if strays.any():
        raise InputError(
            f"{source} has times that do not fit its calendar ({name}): {rows(strays)}. "
            "Correct or remove them, or set dataset.frequency to one that holds them."
        )
    first, last = grid.periods(stamps.times[[0, -1]])
    span, count = int(last - first + 1), len(stamps.times)
    if span > MOST_PERIODS or (asked is None and span > MOST_PERIODS_PER_TIME * count):
        widest = np.diff(stamps.times).argmax()
        outer = (np.arange(count) <= widest) == (2 * widest < count - 1)
        raise InputError(
            f"The calendar of {source} ({name}) would have {span:,} periods for "
            f"{counted(count, 'distinct time')}; the limits are {MOST_PERIODS_PER_TIME} for each "
            f"time and {MOST_PERIODS:,} in all. Beyond the widest gap: {rows(outer)}. Correct or "
            "remove them, or set dataset.frequency."
        )
    return grid


def _far_off(times: Times, year: float) -> Mask:
    """The few first or last times that lie beyond a gap much wider than all the rest span."""
    far = np.zeros(len(times), dtype=bool)
    edge = few(len(times))
    if edge:
        core = float(times[-edge - 1] - times[edge])
        spacing = core / (len(times) - 2 * edge - 1)
        wide = np.flatnonzero(np.diff(times) > max(min(10 * core, core + 20 * year), 50 * spacing))
        for gap in wide:
            far[slice(None, gap + 1) if gap < edge else slice(gap + 1, None)] = True
    return far
