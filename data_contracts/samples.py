"""Build samples, each of which pairs a target with an origin and with what was known there."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.table import Table
from outsample.data_contracts.vintages import END_OF_TIME

MAX_SAMPLES = 50_000_000
CHANGES_FOR_A_SCALE = 5


@dataclass(frozen=True, eq=False)
class Samples:
    """Holds arrays with one item per sample, sorted by time.

    Times are period numbers, or zeros for a table without time.
    """

    entry: Ints
    """The target's position in the table's arrays; -1 for a period that has no row yet."""
    series: Ints
    step: Ints
    """How many periods the target lies ahead of the origin."""
    time: Ints
    released: Ints
    """The first origin at which the target may be trained on."""
    actual: Floats
    """The target's final value."""
    last: Floats
    """The newest value of the target known at the origin."""
    last_period: Ints
    scale: Floats
    """The divisor that makes errors comparable between the series of a panel; 1 if not a panel.

    It is the series' mean absolute change up to the origin, or NaN if there are too few changes or
    all are zero.
    """

    @cached_property
    def origin(self) -> Ints:
        return self.time - self.step

    def __len__(self) -> int:
        return len(self.time)

    def take(self, positions: Ints | slice) -> "Samples":
        return Samples(*(getattr(self, field.name)[positions] for field in fields(self)))

    def join(self, later: "Samples") -> "Samples":
        """Append the samples of `later`, without sorting again."""
        names = [field.name for field in fields(self)]
        return Samples(*(np.append(getattr(self, name), getattr(later, name)) for name in names))


def require_within_limit(table: Table, steps: range) -> None:
    """Raise `InputError` if the table would give more than `MAX_SAMPLES` samples.

    Each row with a target counts once for each forecast horizon in `steps`.
    """
    rows = int(np.count_nonzero(~np.isnan(table.target)))
    if rows * len(steps) > MAX_SAMPLES:
        raise InputError(
            f"{rows:,} rows × {len(steps):,} steps is past the limit of {MAX_SAMPLES:,} "
            "samples. Lower steps, or keep fewer rows with dataset.filter."
        )


def make_samples(table: Table, steps: range) -> Samples:
    """Make one sample for each non-missing target and each forecast horizon in `steps`.

    A sample is left out if no value of its series had been published by its origin. A cross-section
    gets one sample per row with a target.
    """
    require_within_limit(table, steps)
    entry = np.flatnonzero(~np.isnan(table.target))
    if table.cross_section:
        return row_samples(table, entry)
    record = table.vintages()
    series = record.series[record.firsts]
    time = record.period[record.firsts]
    released = record.released[record.firsts]
    target = np.repeat(np.argsort(time, kind="stable"), len(steps))
    step = np.tile(np.array(steps), len(time))
    first_release = np.full(len(table.series_names), END_OF_TIME)
    np.minimum.at(first_release, series, released)
    if not (has_history := (time - first_release[series])[target] >= step).all():
        target, step = target[has_history], step[has_history]
    return samples_at(
        table, entry[record.finals][target], series[target], step, time[target], released[target]
    )


def row_samples(table: Table, entry: Ints) -> Samples:
    """Make one sample per table row, for estimating a target from its own row (`horizon=0`).

    `entry` holds the positions of the rows to use. A sample becomes available for training one
    period after its own, or later if the target has a publication delay.
    """
    time = table.period[entry]
    zeros = np.zeros(len(entry), dtype=np.int64)
    return Samples(
        entry,
        table.series[entry],
        step=zeros,
        time=time,
        released=time + 1 + table.delay(),
        actual=table.target[entry],
        last=np.full(len(entry), np.nan),
        last_period=zeros,
        scale=np.ones(len(entry)),
    )


def samples_at(
    table: Table, entry: Ints, series: Ints, step: Ints, time: Ints, released: Ints
) -> Samples:
    """Build forecast samples, looking up their actual values, last known values and error scales.

    Each array has an item per sample: the target's row in `table` (`entry`, or -1 if it has none),
    its `series`, its horizon (`step`), its period (`time`) and the period in which it is published
    (`released`).
    """
    record, origin = table.vintages(), time - step
    last_period = record.latest(series, origin)
    scale = np.ones(len(time))
    if table.panel:
        scale = record.mean_change(series, origin, lag=1, least=CHANGES_FOR_A_SCALE)
    actual = np.where(entry >= 0, table.target[entry], np.nan)
    last = record.at(series, last_period, origin)
    return Samples(entry, series, step, time, released, actual, last, last_period, scale)
