"""Define a task: a validated table, a horizon, and the test samples, chosen before any fit."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, run_starts, uniques
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.notes import Note
from outsample.data_contracts.samples import CHANGES_FOR_A_SCALE, Samples, make_samples
from outsample.data_contracts.table import Table
from outsample.data_contracts.wording import counted, listed

TEST_SHARE = 0.3
FEWEST_SAMPLES = 4
FEWEST_PATHS = 5


@dataclass(frozen=True)
class Question:
    """How far ahead to forecast, and which periods to test."""

    horizon: int
    path: bool = False
    """Whether every step from 1 to the horizon is scored."""
    start: str | None = None
    """The first period to test, as the user typed it, such as `2015` or `2020Q1`."""
    last: int | None = None
    """How many periods at the end of the data to test. It is used only if `start` is None."""
    step: int = 1
    """The number of periods from one test origin to the next."""

    @property
    def steps(self) -> range:
        return range(1 if self.path else self.horizon, self.horizon + 1)


@dataclass(frozen=True, eq=False)
class Task:
    """What every model in a comparison shares: the table, horizon, samples and test set."""

    table: Table
    question: Question
    samples: Samples
    test: Ints
    """The indices in `samples` of the test samples, on which every scheme is scored."""
    history: int = 0
    """The number of periods that have a target value, up to and including the first test origin."""
    notes: tuple[Note, ...] = ()
    built: dict[Any, Any] = field(default_factory=dict, repr=False)
    """A cache of features, baseline forecasts and tuning trials, shared by this task's cells."""

    @property
    def overlap(self) -> int:
        """The number of periods from the last known value to the target, and at least 1.

        Forecasts made fewer periods apart than this overlap in time, so their errors are
        correlated.
        """
        return max(self.question.horizon + self.table.delay(), 1)

    def target_at(self, positions: Ints | slice, cutoff: int | None) -> Floats:
        """Return the targets of the samples at `positions`, as known in the period `cutoff`.

        Later revisions are ignored. The final value is used if `cutoff` is None, or if the target
        had not been published by then.
        """
        samples = self.samples
        if cutoff is None or self.table.release is None:
            return samples.actual[positions]
        then = self.table.vintages().at(samples.series[positions], samples.time[positions], cutoff)
        # Only a leak switch asks for a target that was not out yet.
        return np.where(np.isnan(then), samples.actual[positions], then)

    def describe(self) -> str:
        """Describe the task in a sentence: what is predicted, how far ahead, and on which rows."""
        table, horizon = self.table, self.question.horizon
        calendar, series = table.calendar, len(table.series_names)
        subject = f"{listed(table.dataset.target)} in {table.dataset.name}"
        tested = counted(len(self.test), "forecast" if horizon else "row")
        if calendar is not None:
            first, last = self.samples.time[self.test[[0, -1]]]
            tested += f" from {calendar.describe(first)} to {calendar.describe(last)}"
        if calendar is None or not horizon:
            inputs = listed(list(table.features)) or "nothing else"
            return f"How well is {subject} estimated from the same row's {inputs}, on {tested}?"
        ahead = ("1 to " if self.question.path else "") + counted(horizon, calendar.unit)
        across = f" across {series:,} series" if table.panel else ""
        return f"How well is {subject} forecast {ahead} ahead{across}, on {tested}?"


def make_task(table: Table, question: Question) -> Task:
    """Build a table's samples, and choose those that every scheme is tested on."""
    samples = make_samples(table, question.steps)
    if len(samples) < FEWEST_SAMPLES:
        remedy = "Add rows, or lower the horizon." if question.horizon > 1 else "Add rows."
        raise InputError(
            f"{table.sheet.name} gives only {counted(len(samples), 'sample')} at horizon "
            f"{question.horizon}, and at least {FEWEST_SAMPLES} are needed. {remedy}"
        )
    if table.calendar is None:
        if question.start or question.last:
            raise InputError("validation.start and validation.last need a time column (--time).")
        return Task(table, question, samples, np.arange(len(samples)), 0, _restatements(table))

    periods = uniques(table.period[~np.isnan(table.target)])
    start, end = _first_target(table, question, periods), int(periods[-1])
    # A path is tested only from origins whose last step is still inside the data.
    first_origin = start - question.steps[0]
    origin = samples.origin
    asked = (origin >= first_origin) & (origin <= end - question.horizon)
    asked &= (origin - first_origin) % question.step == 0
    test = np.flatnonzero(asked & ~np.isnan(samples.scale))
    if not len(test):
        unscaled = f" A series needs {CHANGES_FOR_A_SCALE} changes first." if asked.any() else ""
        raise InputError(
            f"Nothing can be tested from {table.calendar.describe(start)} on: the target ends in "
            f"{table.calendar.describe(end)}.{unscaled} Change validation.start or the horizon."
        )
    notes = _restatements(table) + _unscored(table, question, samples, test, first_origin, end)
    return Task(table, question, samples, test, int((periods <= first_origin).sum()), notes)


def _first_target(table: Table, question: Question, periods: Ints) -> int:
    assert table.calendar is not None
    if question.start is not None:
        return table.calendar.period_of(question.start)
    if question.last is not None:
        return int(periods[-1]) - question.last + 1
    count = max(math.floor(TEST_SHARE * len(periods) + 0.5), 1)
    if question.path:
        count = max(count, question.horizon + FEWEST_PATHS - 1)
    return int(periods[-min(count, len(periods))])


def _unscored(
    table: Table, question: Question, samples: Samples, test: Ints, first_origin: int, end: int
) -> tuple[Note, ...]:
    """Return a note on the test-period samples that have too little history to score, if any."""
    if table.cross_section:
        return ()
    record, size = table.vintages(), len(table.series_names)
    series, period = record.series[record.firsts], record.period[record.firsts]
    lost = -np.bincount(samples.series[test], minlength=size)
    for step in question.steps:
        since = period - step - first_origin
        asked = (since >= 0) & (since % question.step == 0)
        lost += np.bincount(
            series[asked & (period - step <= end - question.horizon)], minlength=size
        )
    if not lost.any():
        return ()
    where = f" of {listed(table.series_names[lost > 0])}" if table.panel else ""
    needs = f"{CHANGES_FOR_A_SCALE} changes, not all zero," if table.panel else "a value"
    text = (
        f"{counted(int(lost.sum()), 'sample')}{where} could not be scored: "
        f"a series needs {needs} before the origin."
    )
    return (Note("unscored", text),)


def _restatements(table: Table) -> tuple[Note, ...]:
    """Return a warning for each feature that is almost perfectly correlated with the target.

    Such a feature is probably the target in other units. Only features that are read in the
    target's own period are checked: all of them at `horizon=0`, and otherwise those known in
    advance.
    """
    notes = []
    for name, values in table.features.items():
        if values.levels is not None or not (table.cross_section or name in table.dataset.known):
            continue
        both = ~np.isnan(values.numbers) & ~np.isnan(table.target)
        pair = np.stack([values.numbers[both], table.target[both]])
        if not table.cross_section:  # Changes, since a shared trend restates nothing.
            pair = np.delete(np.diff(pair), run_starts(table.series[both])[1:] - 1, axis=1)
        spread = pair.std(axis=1) if pair.shape[1] > FEWEST_SAMPLES else np.zeros(2)
        varies = spread > 1e-9 * np.abs(pair).max(axis=1, initial=0)
        if varies.all() and np.abs(np.corrcoef(pair)).min() > 0.9995:
            text = (
                f'Column "{name}" restates the target, so these scores say nothing about '
                f'prediction. Leave it out with --drop "{name}".'
            )
            notes.append(Note("target_restated", text, "warning"))
    return tuple(notes)
