"""Define a question, which says how far ahead to forecast, and find the origins that it tests."""

import math
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Ints, run_starts, uniques
from outsample.data_contracts.dataset import Align
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.samples import require_within_limit
from outsample.data_contracts.table import Table

TEST_SHARE = 0.3
FEWEST_PATHS = 5


@dataclass(frozen=True)
class Question:
    """How far ahead to forecast, and which periods to test."""

    horizon: int
    first_step: int | None = None
    """The step at which a path to the horizon begins. None scores the horizon alone."""
    start: str | None = None
    """The first period to test, as the user typed it, such as `2015` or `2020Q1`."""
    last: int | None = None
    """How many periods at the end of the data to test. It is used only if `start` is None."""
    step: int | str = 1
    """The distance from one test origin to the next: periods, or a duration such as `1D`."""
    align: Align = "calendar"
    """With `end`, each series is tested on its own last periods."""

    @property
    def steps(self) -> range:
        return range(self.first_step or self.horizon, self.horizon + 1)

    @property
    def path(self) -> bool:
        """Whether several steps are scored together."""
        return len(self.steps) > 1


def aligned_for(table: Table, question: Question) -> Table:
    """Give the table with its series on one calendar, or aligned at their ends, as is asked."""
    if question.align == "end":
        if table.cross_section:
            raise InputError("validation.align=end needs series to forecast, at horizon 1 or more.")
        if question.start is not None:
            raise InputError(
                "With validation.align=end each series has its own dates, so no one start suits "
                "them all. Give validation.last, the number of periods to test."
            )
    return table.aligned(at_end=question.align == "end")


def origin_spacing(table: Table, question: Question) -> int:
    """Give the number of periods from one test origin to the next, apart from clock changes."""
    if isinstance(question.step, int):
        return question.step
    if table.calendar is None:
        raise InputError(f"validation.step={question.step} needs a time column (--time).")
    return table.calendar.periods_in(question.step)


def tested_origins(table: Table, question: Question) -> tuple[int, Ints]:
    """Return the earliest period that may be a test origin, and the test origins in order.

    A path is tested only from origins whose last step is still inside the data. Origins that are a
    duration apart keep one local time: that of the first origin if `start` is given, and otherwise
    that of the last one.
    """
    assert table.calendar is not None
    require_within_limit(table, question.steps)
    periods = uniques(table.period[~np.isnan(table.target)])
    first = _first_target(table, question, periods) - question.steps[0]
    last, spacing = int(periods[-1]) - question.horizon, origin_spacing(table, question)
    # Only origins from which some target is forecast: a calendar can be mostly empty.
    origins = uniques(*(periods[periods >= first + step] - step for step in question.steps))
    origins = origins[origins <= last]
    if isinstance(question.step, int) or not len(origins):
        return first, origins[(origins - first) % spacing == 0]
    local = table.calendar.local_periods
    anchor = local(np.array([last if question.start is None else first]))
    slots, slots_before = ((local(at) - anchor) // spacing for at in (origins, origins - 1))
    # The first period of each slot, and only once where the clocks go back over it.
    begins = slots > slots_before
    return first, origins[begins][run_starts(slots[begins])]


def _first_target(table: Table, question: Question, periods: Ints) -> int:
    assert table.calendar is not None
    if question.start is not None:
        return table.calendar.period_of(question.start)
    if question.last is not None:
        return int(periods[-1]) - question.last + 1
    length = len(periods)
    if table.shift is not None:
        length = int(np.median(np.bincount(table.vintages().series[table.vintages().firsts])))
    count = max(math.floor(TEST_SHARE * length + 0.5), 1)
    if question.path:
        count = max(count, len(question.steps) + FEWEST_PATHS - 1)
    return int(periods[-min(count, len(periods))])
