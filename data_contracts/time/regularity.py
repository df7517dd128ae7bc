"""Check that a table's times fit a regular frequency, and name the rows that do not."""

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Bools
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.time.grids import (
    MONTH,
    NUMBERED,
    Grid,
    Months,
    Regular,
    Steps,
    Times,
    name_dates,
    name_numbers,
)
from outsample.data_contracts.time.infer import Stamps, find_grid, impose, max_strays
from outsample.data_contracts.time.parse import cite_rows
from outsample.data_contracts.wording import counted

MOST_PERIODS = 20_000_000
MOST_PERIODS_PER_TIME = 100


def regular_grid(
    stamps: Stamps, times: pd.Series, source: str, requested: Regular | None, years: bool
) -> Grid:
    """Return a regular time grid, which maps times to period numbers, that fits all of `times`.

    Raises InputError, naming the table (`source`) and the rows, if some times do not fit. `stamps`
    holds the distinct times. `requested` is the user's frequency, or None to infer one. `years` is
    true if times that are plain numbers stand for years.
    """
    dated = times.dtype.kind == "M"

    def cite(distinct: Bools) -> str:
        return cite_rows(times[distinct[stamps.codes]])

    numeric_year = 1 if years else np.inf
    if (far := _far_off(stamps.times, year=12 * MONTH if dated else numeric_year)).any():
        raise InputError(
            f"{source} has times far from all the others: {cite(far)}. Correct or remove them."
        )
    if requested is not None and not dated:
        whole_numbers = stamps.times.dtype.kind != "f"
        if not isinstance(requested, Months) or (requested.step % 12 and whole_numbers):
            raise InputError(
                f'dataset.frequency is "{name_dates(requested)[0]}", but the times in {source} are '
                "plain numbers. Remove the key, or give the time as dates."
            )
        requested = Steps(requested.step / 12 if requested.step % 12 else requested.step // 12)
    fit = find_grid(stamps, dated) if requested is None else impose(requested, stamps, dated)
    if fit is None:
        raise InputError(
            f"The times in {source} are not evenly spaced: {cite_rows(times)}. Set "
            f'dataset.frequency to the length of a period, or to "{NUMBERED}" to take the times '
            "in order. With horizon=0 they may be uneven."
        )
    grid, strays = fit
    name = (name_dates(grid) if dated else name_numbers(grid, years))[0]
    if strays.any():
        raise InputError(
            f"{source} has times that do not fit its calendar ({name}): {cite(strays)}. "
            "Correct or remove them, or set dataset.frequency to one that holds them."
        )
    first, last = grid.periods(stamps.times[[0, -1]])
    span = int(last - first + 1)
    count = len(stamps.times)
    if span > MOST_PERIODS or (requested is None and span > MOST_PERIODS_PER_TIME * count):
        widest = np.diff(stamps.times).argmax()
        outer = (np.arange(count) <= widest) == (2 * widest < count - 1)
        raise InputError(
            f"The calendar of {source} ({name}) would have {span:,} periods for "
            f"{counted(count, 'distinct time')}; the limits are {MOST_PERIODS_PER_TIME} for each "
            f"time and {MOST_PERIODS:,} in all. Beyond the widest gap: {cite(outer)}. Correct or "
            "remove them, or set dataset.frequency."
        )
    return grid


def _far_off(times: Times, year: float) -> Bools:
    """Mark the few outlying times at either end, which a very wide gap separates from the rest.

    `times` is sorted. `year` is the length of a year in the units of `times`, or infinity if they
    are neither dates nor years.
    """
    far = np.zeros(len(times), dtype=bool)
    edge = max_strays(len(times))
    if edge:
        core = float(times[-edge - 1] - times[edge])
        spacing = core / (len(times) - 2 * edge - 1)
        wide = np.flatnonzero(np.diff(times) > max(min(10 * core, core + 20 * year), 50 * spacing))
        for gap in wide:
            far[slice(None, gap + 1) if gap < edge else slice(gap + 1, None)] = True
    return far
