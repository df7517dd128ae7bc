"""Describe what the target did before the test period, which decides a task's defaults."""

from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, run_starts, uniques
from outsample.data_contracts.table import Table

INTERMITTENT_INTERVAL = 1.32
"""The mean number of periods per demand above which a series is intermittent.

It is the cutoff of Syntetos, Boylan and Croston (2005).
"""


@dataclass(frozen=True)
class Past:
    """What was known of the target at the first test origin."""

    periods: int = 0
    """The number of periods that have a target value."""
    intermittent: bool = False
    """Whether most series are intermittent: never negative, and often zero."""
    spans_a_season: bool = True
    """Whether most series are longer than a season, as the scale of MASE needs."""


def describe_past(table: Table, origin: int) -> Past:
    """Summarize the target's history up to the period `origin`, using values as first published."""
    periods = len(uniques(table.period[~np.isnan(table.target) & (table.period <= origin)]))
    if table.cross_section:
        return Past(periods)
    record = table.vintages()
    known = record.released[record.firsts] <= origin
    series, values = record.series[record.firsts][known], record.values[record.firsts][known]
    if not len(values):
        return Past(periods, spans_a_season=False)
    lengths = np.diff(run_starts(series), append=len(series))
    return Past(
        periods, _mostly_intermittent(series, values), bool((lengths > table.season).mean() > 0.5)
    )


def _mostly_intermittent(series: Ints, values: Floats) -> bool:
    """Tell whether most series are often zero. Zeros before a series' first demand do not count."""
    if not values.min() == 0 < values.max():
        return False
    demands = np.flatnonzero(values)
    firsts = run_starts(series[demands])
    counts = np.diff(firsts, append=len(demands))
    periods = np.searchsorted(series, series[demands[firsts]], side="right") - demands[firsts]
    return bool((periods > INTERMITTENT_INTERVAL * counts).mean() > 0.5)
