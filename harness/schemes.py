"""The six built-in schemes, which split samples into training and test folds.

A scheme sees each sample's times and its series or group, but never feature or target values.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, Protocol

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from outsample.data_contracts.arrays import Ints, Positions, partition, uniques
from outsample.data_contracts.dataset import Names
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.folds import Kind
from outsample.data_contracts.table import Table

MAX_FITS = 60
MAX_FOLD_ENTRIES = 1_000_000_000
SMALL = 1_000

FoldCount = Annotated[int, Field(ge=2)] | Literal["loo"]
Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, eq=False)
class Layout:
    """What a scheme is told about the samples that it splits. They are sorted by time.

    Times are period numbers. `len(layout)` is the number of samples.
    """

    origin: Ints
    """The period from which each sample is forecast."""
    time: Ints
    """The period of each sample's target."""
    released: Ints
    """The first origin at which each target may be trained on."""
    series: Ints
    """The number of each sample's series or group."""
    test: Ints
    """The positions of the task's test samples. A scheme may test only these."""
    codes: Callable[[str], Ints]
    """A function from a column's name to each sample's category code there, for stratifying."""

    def __len__(self) -> int:
        return len(self.time)


@dataclass(frozen=True, eq=False)
class Split:
    """One fold that a scheme yields, as positions in its `Layout`.

    Examples
    --------
    >>> split = Split(train=np.arange(80), test=np.arange(80, 100))
    >>> len(split.train), split.shuffle
    (80, 0)
    """

    train: Positions
    test: Ints
    shuffle: int = 0
    """The number of the repeat, in a repeated split. A repeat tests a sample at most once."""
    validation: Ints | None = None
    """Samples set aside for choosing settings. They are neither trained nor tested on."""


class Scheme(Protocol):
    """A rule for splitting samples into training and test folds.

    Its `kind` is "temporal", "grouped" or "random", and decides which leakage checks its folds must
    pass. A temporal scheme may also have a `gap`, in periods, between training and testing.
    """

    @property
    def kind(self) -> Kind: ...

    def split(self, layout: Layout, seed: int) -> Iterable[Split]: ...


@dataclass(frozen=True)
class Rolling:
    """A scheme that trains on all data up to a cutoff, and tests on the forecasts that follow.

    After every `refit` origins, the cutoff moves forward and the model is fitted again.
    """

    kind: ClassVar[Kind] = "temporal"
    gap: NonNegativeInt = 0
    refit: PositiveInt | Literal["auto"] = "auto"

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        origins, rank = np.unique(layout.origin[layout.test], return_inverse=True)
        every = math.ceil(len(origins) / MAX_FITS) if self.refit == "auto" else self.refit
        return _walk_forward(layout, rank // every, self.gap)


@dataclass(frozen=True)
class Sliding(Rolling):
    """A sliding window: like `Rolling`, but each fit trains on only the last `window` periods.

    By default the window is as long as the first fit's training data.
    """

    window: PositiveInt | Literal["auto"] = "auto"

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        window = None if self.window == "auto" else self.window
        lead = (layout.released - layout.time).min()
        for split in super().split(layout, seed):
            newest = layout.origin[split.test].min() - self.gap - lead
            window = window or max(newest - layout.time[0] + 1, 1)
            first = np.searchsorted(layout.time, newest - window, side="right")
            yield Split(split.train[bisect_left(split.train, first) :], split.test)


@dataclass(frozen=True)
class Holdout:
    """A scheme with one fold: train once on the earlier periods, and test on the later ones."""

    kind: ClassVar[Kind] = "temporal"
    gap: NonNegativeInt = 0

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        return _walk_forward(layout, np.zeros(len(layout.test), dtype=np.int64), self.gap)


@dataclass(frozen=True)
class Random:
    """Shuffled k-fold over all samples. `folds="loo"` leaves one out."""

    kind: ClassVar[Kind] = "random"
    folds: FoldCount = 5
    shuffles: PositiveInt | Literal["auto"] = "auto"

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        size = len(layout)
        folds = size if self.folds == "loo" else min(self.folds, size)
        shuffles = (10 if size < SMALL else 1) if self.shuffles == "auto" else self.shuffles
        shuffles = 1 if folds == size else shuffles
        for shuffle in range(shuffles):
            order = np.random.default_rng([seed, shuffle]).permutation(size)
            yield from _k_fold(layout, order % folds, shuffle, shuffles)


@dataclass(frozen=True)
class RandomHoldout:
    """A random split into training, validation and test sets, optionally stratified.

    `validation` and `test` are shares of all samples. With `stratify`, each combination of those
    columns' values is divided in the same proportions.
    """

    kind: ClassVar[Kind] = "random"
    validation: Share = 0.15
    test: Share = 0.15
    stratify: Names = ()
    shuffles: PositiveInt = 1

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        size = len(layout)
        tested, validated = (round(share * size) for share in (self.test, self.validation))
        if not tested or tested + validated >= size:
            raise InputError(
                f"validation.test={self.test} and validation.validation={self.validation} leave "
                f"none of the {size:,} samples to {'train' if tested else 'test'} on."
            )
        strata = [layout.codes(column) for column in self.stratify]
        for shuffle in range(self.shuffles):
            random = np.random.default_rng([seed, shuffle])
            order = np.lexsort((random.permutation(size), *strata))
            # Evenly spaced picks from samples sorted by stratum take each one's fair share.
            test, rest = _evenly(order, tested, random)
            validation, train = _evenly(rest, validated, random)
            if len(test := np.intersect1d(test, layout.test, assume_unique=True)):
                yield Split(
                    np.sort(train), test, shuffle, np.sort(validation) if validated else None
                )


@dataclass(frozen=True)
class Grouped:
    """Group k-fold: no group has samples in both the training and the test set of a fold.

    `folds="loo"` leaves one group out.
    """

    kind: ClassVar[Kind] = "grouped"
    folds: FoldCount = 5
    shuffles: PositiveInt = 1

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        groups, member, sizes = np.unique(layout.series, return_inverse=True, return_counts=True)
        if len(groups) < 2:
            raise NotApplicable("a grouped split needs two groups or more (--group)")
        folds = len(groups) if self.folds == "loo" else min(self.folds, len(groups))
        shuffles = 1 if folds == len(groups) else self.shuffles
        for shuffle in range(shuffles):
            random = np.random.default_rng([seed, shuffle])
            # Dealt out from the largest group down, so that the folds are of about one size.
            rank = np.lexsort((random.random(len(groups)), -sizes)).argsort()
            deals = random.random((math.ceil(len(groups) / folds), folds)).argsort(axis=1)
            yield from _k_fold(layout, deals.ravel()[rank][member], shuffle, shuffles)


def honest_kinds(table: Table) -> tuple[Kind, ...]:
    """List the kinds of split that test a model on this table the way it would be used.

    Time series are tested on later periods ("temporal"). A cross-section is tested on later periods
    if it has times, and on unseen groups ("grouped") if it has groups. If it has neither, a random
    split is the most honest test there is.
    """
    if not table.cross_section:
        return ("temporal",)
    possible: dict[Kind, bool] = {
        "temporal": table.calendar is not None and table.period.min() < table.period.max(),
        "grouped": len(table.series_names) > 1,
    }
    return tuple(kind for kind in possible if possible[kind]) or ("random",)


def judging_schemes(kinds: Mapping[str, Kind], table: Table) -> list[str]:
    """Return the names of the schemes that are honest for this table, and so may rank its models.

    `kinds` maps each scheme's name to its kind. If none is honest, as for a panel that ran under no
    temporal scheme, the grouped schemes are returned: unseen series are the next best test.
    """
    honest = [name for kind in honest_kinds(table) for name in kinds if kinds[name] == kind]
    return honest or [name for name in kinds if kinds[name] == "grouped"]


def _walk_forward(layout: Layout, fits: Ints, gap: int) -> Iterator[Split]:
    """Yield temporal folds that each train on all the samples whose targets are known at a cutoff.

    `fits` has a fold number for each test sample. A fold's cutoff is the earliest origin among its
    test samples, minus `gap` periods.
    """
    in_order = bool((np.diff(layout.released) >= 0).all())
    tests = [layout.test[served] for _, served in partition(fits)]
    starts = np.cumsum([0, *map(len, tests[:-1])])
    cutoffs = np.minimum.reduceat(layout.origin[np.concatenate(tests)], starts) - gap
    ends = np.searchsorted(layout.released, cutoffs, side="right")
    for test, cutoff, end in zip(tests, cutoffs, ends.tolist(), strict=True):
        yield Split(range(end) if in_order else np.flatnonzero(layout.released <= cutoff), test)


def _k_fold(layout: Layout, folds: Ints, shuffle: int, shuffles: int) -> Iterator[Split]:
    count = len(uniques(folds[layout.test])) * shuffles
    if count * len(layout) > MAX_FOLD_ENTRIES:
        raise InputError(
            f"{count:,} folds of {len(layout):,} samples are past the limit of "
            f"{MAX_FOLD_ENTRIES:,} in all. Lower validation.folds or validation.shuffles."
        )
    for fold, tested in partition(folds[layout.test]):
        yield Split(np.flatnonzero(folds != fold), layout.test[tested], shuffle)


def _evenly(order: Ints, count: int, random: np.random.Generator) -> tuple[Ints, Ints]:
    picks = ((np.arange(count) + random.random()) * len(order) / max(count, 1)).astype(np.int64)
    return order[picks], np.delete(order, picks)
