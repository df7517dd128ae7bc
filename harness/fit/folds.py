"""Turn a scheme's splits into folds, and check them for leakage.

Outer folds test a model, and have any leak switches applied. Inner folds split an outer fold's
training samples again, for tuning, early stopping and calibrating intervals.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Ints, Positions, as_array, as_index, uniques
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.folds import Fold, check_folds
from outsample.data_contracts.question import TEST_SHARE
from outsample.data_contracts.task import Task
from outsample.fit.actuals import rows_to_score
from outsample.metrics import Rows
from outsample.schemes import Grouped, Layout, Random, Rolling, Scheme, Sliding
from outsample.specs import Validation

INNER_FOLDS = 5
STOPPING_SHARE = 1 / INNER_FOLDS


@dataclass(frozen=True, eq=False)
class Folds:
    """A scheme's outer folds on one task."""

    folds: Sequence[Fold]
    table: pd.DataFrame
    """A row per fold, with its sizes, its periods and the results of the leakage checks."""
    _rows: dict[bool, Rows] = field(default_factory=dict)

    def rows(self, task: Task, scaled: bool) -> Rows:
        """Return the actual values, scales and weights for scoring these folds' test samples.

        `scaled` says whether the metric divides errors by their series' scale.
        """
        if scaled not in self._rows:
            rows = rows_to_score(task, self.folds)
            weights = task.series_weights(scaled)[rows["series"]]
            self._rows[scaled] = {**rows, "series_weight": weights}
        return self._rows[scaled]


def outer_folds(task: Task, validation: Validation, seed: int) -> Folds:
    """Split a task by a scheme, apply any leak switches, and check the folds' contract."""
    if validation.kind == "temporal" and task.table.calendar is None:
        raise NotApplicable(f"{validation.name} needs a time column (--time)")
    folds = _split(task, validation.scheme, None, task.test, validation.split_seed(seed))
    if not folds:
        raise NotApplicable(f"{validation.name} tests none of the task's test rows")
    if validation.kind == "temporal":
        _require_history(task, folds[0], validation)
    folds = [_leak(task, fold, validation) for fold in folds]
    table = check_folds(
        task.samples, task.test, folds, validation.kind, validation.gap, validation.leaks
    )
    return Folds(folds, table)


def checked_folds(task: Task, scheme: Scheme, seed: int) -> list[Fold]:
    """Split a task by a scheme that has no gap and no leak, and check the folds' contract."""
    folds = _split(task, scheme, None, task.test, seed)
    check_folds(task.samples, task.test, folds, scheme.kind, 0, ())
    return folds


def inner_folds(
    task: Task, validation: Validation, outers: Sequence[Fold], seed: int, count: int
) -> list[list[Fold]]:
    """Return a list of up to `count` inner folds for each outer fold.

    They split the samples that the outer fold allows for tuning (`Fold.select`), by the same kind
    of scheme. With `count=1` a fifth is held out, as for early stopping. An outer fold with too few
    samples gets an empty list.
    """
    seed = validation.split_seed(seed)
    inners = [_inner(task, validation, outer, seed, count) for outer in outers]
    # Each outer fold's inner folds are a round of their own.
    rounds = [replace(fold, shuffle=outer) for outer, folds in enumerate(inners) for fold in folds]
    if rounds:
        everything = np.arange(len(task.samples))
        check_folds(task.samples, everything, rounds, validation.kind, validation.gap, ())
    return inners


def stopping_folds(
    task: Task, validation: Validation, outers: Sequence[Fold], seed: int
) -> list[Fold]:
    """Return, for each outer fold, the training and validation split for early stopping."""
    if "selection" in validation.leaks:
        return list(outers)
    inners = inner_folds(task, validation, outers, seed, count=1)
    if not all(inners):
        raise NotApplicable("too few training samples to stop early: set model.stop_early=false")
    if "preprocessing" in validation.leaks:
        return [
            replace(inner, prepare=outer.prepare)
            for (inner,), outer in zip(inners, outers, strict=True)
        ]
    return [inner for (inner,) in inners]


def _inner(task: Task, validation: Validation, outer: Fold, seed: int, count: int) -> list[Fold]:
    samples, pool = task.samples, as_array(outer.select)
    if outer.validation is not None and "selection" not in validation.leaks:
        train = as_array(outer.train)
        train = train[~np.isin(train, outer.validation)]
        test = outer.validation[~np.isnan(samples.scale[outer.validation])]
        return [Fold(train, train, train, test, (*outer.identity, 0))] if len(test) else []
    test = np.flatnonzero(~np.isnan(samples.scale[pool]))
    scheme: Scheme
    if validation.kind == "temporal":
        periods = uniques(samples.time[pool])
        tested = math.ceil(len(periods) * (TEST_SHARE if count > 1 else STOPPING_SHARE))
        test = test[samples.time[pool[test]] >= periods[-tested]]
        origins = len(uniques(samples.origin[pool[test]]))
        window: Any = getattr(validation.scheme, "window", "auto")
        scheme = Rolling(validation.gap, max(math.ceil(origins / count), 1))
        if window != "auto":
            scheme = Sliding(scheme.gap, scheme.refit, window)
    elif validation.kind == "grouped":
        scheme = Grouped(count if count > 1 else INNER_FOLDS)
    else:
        scheme = Random(count if count > 1 else INNER_FOLDS, shuffles=1)
    try:
        folds = _split(task, scheme, pool, test, stream(seed, outer.identity)) if len(test) else []
    except NotApplicable:
        return []
    return [
        replace(fold, identity=(*outer.identity, *fold.identity))
        for fold in folds[:count]
        if _trains_every_step(task, fold)
    ]


def stream(seed: int, identity: Sequence[int]) -> int:
    """Derive an independent seed for one fold, step or series from the run's seed.

    `identity` has the integers that identify that fold, step or series.
    """
    words = [len(identity), seed, *(part % 2**64 for part in identity)]
    return int(np.random.SeedSequence(words).generate_state(1)[0] >> 1)


def _split(task: Task, scheme: Scheme, pool: Ints | None, test: Ints, seed: int) -> list[Fold]:
    """Make folds by applying `scheme` to the samples at `pool`, or to all samples if it is None.

    `test` lists the samples that may be tested, as indices into `pool`. The returned folds hold
    indices into all the task's samples.
    """
    samples = task.samples
    part = slice(None) if pool is None else pool
    layout = Layout(
        samples.origin[part],
        samples.time[part],
        samples.released[part],
        samples.series[part],
        test,
        codes=lambda column: task.table.codes(column)[samples.entry[part]],
    )

    def in_task(positions: Positions) -> Ints:
        return np.asarray(positions, dtype=np.int64) if pool is None else pool[positions]

    folds, numbers = [], Counter[int]()
    for split in scheme.split(layout, seed):
        train, tested = split.train, in_task(split.test)
        if not (isinstance(train, range) and train.step == 1 and 0 <= train.start <= train.stop):
            train = in_task(train)
        elif pool is not None:
            train = pool[as_index(train)]
        identity: tuple[int, ...] = (split.shuffle, numbers[split.shuffle])
        numbers[split.shuffle] += 1
        cutoff = None
        if scheme.kind == "temporal" and len(tested):
            cutoff = int(samples.origin[tested].min()) - getattr(scheme, "gap", 0)
            identity = (cutoff,)
        validation = None if split.validation is None else in_task(split.validation)
        select = train if validation is None else uniques(as_array(train), validation)
        folds.append(
            Fold(train, select, train, tested, identity, split.shuffle, cutoff, validation)
        )
    return folds


def _leak(task: Task, fold: Fold, validation: Validation) -> Fold:
    """Return the fold with the scheme's leak switches applied.

    A switch only adds samples to those used for training, preprocessing or tuning.
    """
    if not validation.leaky:
        return fold
    samples, leaks, train = task.samples, validation.leaks, as_array(fold.train)
    if "future_targets" in leaks and validation.kind == "temporal":
        first_target = samples.origin[fold.test].min() + samples.step
        earlier = (samples.time < first_target) & (samples.time >= samples.time[train[0]])
        train = uniques(train, np.flatnonzero(earlier))
    if "no_test_set" in leaks:
        train = uniques(train, fold.test)
    everything = np.arange(len(samples))
    return replace(
        fold,
        train=train,
        prepare=everything if "preprocessing" in leaks else train,
        select=everything if "selection" in leaks else uniques(train, as_array(fold.select)),
    )


def _trains_every_step(task: Task, fold: Fold) -> bool:
    """Tell whether the fold has training samples for every forecast step that it tests.

    Samples whose series has no known scale do not count, since a pooled model cannot use them.
    """
    samples, train = task.samples, as_index(fold.train)
    steps = samples.step[train][~np.isnan(samples.scale[train])]
    return len(steps) > 0 and steps.max() >= samples.step[fold.test].max()


def _require_history(task: Task, first: Fold, validation: Validation) -> None:
    calendar, samples = task.table.calendar, task.samples
    if calendar is None or not len(first.test) or _trains_every_step(task, first):
        return
    usable = ~np.isnan(samples.scale) & (samples.step == task.question.horizon)
    earliest = samples.released[usable].min() + validation.gap + task.question.steps[0]
    remedy = f"Set validation.start to {calendar.describe(earliest)} or later"
    if earliest > samples.time[-1] - len(task.question.steps) + 1:
        remedy = "The data is too short for that: add rows"
    raise InputError(
        f"{validation.name} has nothing to train on before its first target, "
        f"{calendar.describe(samples.time[first.test].min())}, at horizon {task.question.horizon}. "
        f"{remedy}, or lower the horizon or validation.gap."
    )
