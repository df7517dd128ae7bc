"""Define a task: a validated table, a horizon, and the test samples, chosen before any fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, run_starts
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.notes import Note
from outsample.data_contracts.past import Past, describe_past
from outsample.data_contracts.question import Question, aligned_for, origin_spacing, tested_origins
from outsample.data_contracts.samples import CHANGES_FOR_A_SCALE, Samples, make_samples
from outsample.data_contracts.table import Table
from outsample.data_contracts.wording import counted, listed

FEWEST_SAMPLES = 4
TINY_SCALE = 0.25
"""A mean change across a season is tiny below this share of the mean change per period."""
INTERMITTENT_MOVES = 3
"""The changes after which an intermittent series has got going. Its second demand brings them."""


@dataclass(frozen=True, eq=False)
class Task:
    """What every model in a comparison shares: the table, horizon, samples and test set."""

    table: Table
    question: Question
    samples: Samples
    test: Ints
    """The indices in `samples` of the test samples, on which every scheme is scored."""
    past: Past = field(default_factory=Past)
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

    @property
    def spacing(self) -> int:
        """The number of periods from one test origin to the next."""
        return origin_spacing(self.table, self.question)

    @cached_property
    def hardly_moved(self) -> Bools:
        """For each sample, whether its series had moved too little by the origin to be scaled.

        It is all False outside a panel, and with `dataset.flat_series=keep`.
        """
        table, samples = self.table, self.samples
        if not table.panel or table.dataset.flat_series == "keep":
            return np.zeros(len(samples), dtype=bool)
        moves = INTERMITTENT_MOVES if self.past.intermittent else CHANGES_FOR_A_SCALE
        return table.vintages().hardly_moved(samples.series, samples.origin, moves)

    def series_weights(self, scaled: bool) -> Floats:
        """Give each series' weight in the ranking: the dataset's own, or else 1.

        Under a `scaled` metric, a series that had hardly moved at a test origin gets 0, unless that
        holds for most of the tested series. So does a young one that hardly moved across a season.
        """
        count, series = len(self.table.series_names), self.samples.series[self.test]
        weights = np.ones(count) if self.table.weights is None else self.table.weights
        if not (scaled and self.table.panel) or self.table.dataset.flat_series == "keep":
            return weights
        for is_unscalable in (self.hardly_moved[self.test], self._has_chance_scale):
            if self._are_few_series(is_unscalable):
                weights = np.where(
                    np.bincount(series[is_unscalable], minlength=count), 0.0, weights
                )
        return weights

    @cached_property
    def _has_chance_scale(self) -> Bools:
        """For each test sample, whether MASE's divisor is tiny, and rests on too few changes.

        It is all False if most series are that young at some test origin.
        """
        samples, record, season = self.samples, self.table.vintages(), self.table.season
        series, origin = samples.series[self.test], samples.origin[self.test]
        is_young = (
            samples.last_period[self.test] - record.start(series) + 1 < season + CHANGES_FOR_A_SCALE
        )
        if not is_young.any() or not self._are_few_series(is_young):
            return np.zeros(len(series), dtype=bool)
        seasonal = record.mean_change(series, origin, season, least=1)
        return is_young & (seasonal < TINY_SCALE * samples.scale[self.test])

    def _are_few_series(self, mask: Bools) -> bool:
        """Tell whether the test samples in `mask` belong to at most half of the tested series."""
        series = self.samples.series[self.test]
        some, every = (np.count_nonzero(np.bincount(s)) for s in (series[mask], series))
        return bool(2 * some <= every)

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
        calendar, series = table.calendar, np.bincount(self.samples.series[self.test])
        subject = f"{listed(table.dataset.target)} in {table.dataset.name}"
        tested = counted(len(self.test), "forecast" if horizon else "row")
        if calendar is not None:
            first, last = self.samples.time[self.test[[0, -1]]]
            if table.shift is None:
                tested += f" from {calendar.describe(first)} to {calendar.describe(last)}"
            else:
                tested += f" in each one's last {counted(int(last - first) + 1, calendar.unit)}"
        if calendar is None or not horizon:
            inputs = listed(list(table.features)) or "nothing else"
            return f"How well is {subject} estimated from the same row's {inputs}, on {tested}?"
        ahead = counted(horizon, calendar.unit)
        ahead = f"{self.question.first_step} to {ahead}" if self.question.path else ahead
        scored, total = np.count_nonzero(series), len(table.series_names)
        some = f"{scored:,} of " if scored < total else ""
        across = f" across {some}{total:,} series" if table.panel else ""
        return f"How well is {subject} forecast {ahead} ahead{across}, on {tested}?"


def make_task(table: Table, question: Question) -> Task:
    """Build a table's samples, and choose those that every scheme is tested on."""
    table = aligned_for(table, question)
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
        return Task(table, question, samples, np.arange(len(samples)), Past(), _restatements(table))

    first_origin, origins = tested_origins(table, question)
    asked = np.isin(samples.origin, origins)
    test = np.flatnonzero(asked & ~np.isnan(samples.scale))
    if not len(test):
        start, end = map(
            table.calendar.describe, (first_origin + question.steps[0], samples.time[-1])
        )
        unscaled = f" A series needs {CHANGES_FOR_A_SCALE} changes first." if asked.any() else ""
        raise InputError(
            f"Nothing can be tested from {start} on: the target ends in {end}.{unscaled} "
            "Change validation.start or the horizon."
        )
    notes = (*_restatements(table), *_unscored(table, question, samples.series[test], origins))
    return Task(table, question, samples, test, describe_past(table, first_origin), notes)


def _unscored(table: Table, question: Question, tested: Ints, origins: Ints) -> Iterator[Note]:
    """Yield notes on the samples with too little history to score, and on the untested series.

    `tested` has the series of each test sample, and `origins` the test origins.
    """
    if table.cross_section:
        return
    record, size = table.vintages(), len(table.series_names)
    series, period = record.series[record.firsts], record.period[record.firsts]
    series, period = series[period > origins[0]], period[period > origins[0]]
    asked = np.zeros(size, dtype=np.int64)
    for step in question.steps:
        asked += np.bincount(series[np.isin(period - step, origins)], minlength=size)
    if (lost := asked - np.bincount(tested, minlength=size)).any():
        where = f" of {listed(table.series_names[lost > 0])}" if table.panel else ""
        needs = f"{CHANGES_FOR_A_SCALE} changes, not all zero," if table.panel else "a value"
        text = (
            f"{counted(int(lost.sum()), 'sample')}{where} could not be scored: "
            f"a series needs {needs} before the origin."
        )
        yield Note("unscored", text)
    if absent := list(table.series_names[asked == 0]):
        text = (
            f"{len(absent):,} of {size:,} series had no value in the test period: {listed(absent)}."
        )
        if table.shift is None:
            text += " To test each on its own last periods, set validation.align=end."
        yield Note("untested_series", text, "warning" if 2 * len(absent) > size else "info")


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
