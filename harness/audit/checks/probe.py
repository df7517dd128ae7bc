"""The rows that the data checks work on, and the two plain models that they probe them with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats, Ints, as_array, uniques
from outsample.data_contracts.dataset import Learn
from outsample.data_contracts.features import Feature, to_learned, to_level
from outsample.fit.prepare import Preparer, fit_scaler
from outsample.models.linear import Linear
from outsample.schemes import Grouped, Layout, Random, Rolling, Split
from outsample.scoring.losses import Units
from outsample.scoring.statistics import block_length
from outsample.specs import Preparation

PROBES = ("ridge", "boosted trees")
FOLDS = 5
FEWEST_ROWS = 12
MOST_ROWS = 4_000
"""Probes are fitted on a sample of at most this size."""
MOST_INPUTS = 100
MOST_LEVELS = 200


@dataclass(frozen=True, eq=False)
class Rows:
    """Samples with a target. Every array has one entry per sample."""

    name: str
    """The target's."""
    target: Floats
    values: Floats
    """Sample × column, NaN where missing. A category holds positions in its `levels`."""
    columns: tuple[Feature, ...]
    position: Ints
    """Each sample's place in the file."""
    history: Floats | None = None
    """For forecasts, sample × a baseline's four `Anchors`, then the scale of its error."""
    learn: Learn = "level"

    def __len__(self) -> int:
        return len(self.target)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def scale(self) -> Floats:
        return np.ones(len(self)) if self.history is None else self.history[:, -1]

    def take(self, at: Ints) -> "Rows":
        history = None if self.history is None else self.history[at]
        parts = {"target": self.target[at], "values": self.values[at], "history": history}
        return replace(self, position=self.position[at], **parts)  # type: ignore[arg-type]

    def without(self, names: Sequence[str]) -> "Rows":
        kept = [at for at, name in enumerate(self.names) if name not in names]
        if len(kept) == len(self.columns):
            return self
        columns = tuple(self.columns[at] for at in kept)
        return replace(self, values=self.values[:, kept], columns=columns)

    def with_key(self, key: "Key") -> "Rows":
        """With a time as one more number, or a group as one more category."""
        rows = self.without(
            [c.name for c in self.columns if c.name == key.name and c.levels is not None]
        )
        levels = None if key.ordered else pd.RangeIndex(key.codes.max() + 1)
        columns = (*rows.columns, Feature(key.name, key.name, "known", levels))
        return replace(rows, values=np.column_stack([rows.values, key.codes]), columns=columns)


@dataclass(frozen=True, eq=False)
class Key:
    """When or whose each sample is."""

    columns: tuple[str, ...]
    codes: Ints
    """The period, or the group's number from 0."""
    ordered: bool
    """Whether it is a time."""
    declared: bool = True
    certain: bool = True
    """False for a column that may be an ordinary input."""
    overlap: int = 1
    """Periods from a target back to the newest one that its model may train on."""

    @property
    def name(self) -> str:
        return " / ".join(self.columns)

    def take(self, at: Ints) -> "Key":
        return replace(self, codes=self.codes[at])

    def units(self, tested: Ints) -> Units:
        distinct, member = np.unique(self.codes[tested], return_inverse=True)
        block = block_length(len(distinct), self.overlap) if self.ordered else 1
        return Units(member, self.overlap, block)


def sample(size: int, seed: int, key: Key | None = None, most: int = MOST_ROWS) -> Ints:
    """Up to `most` positions, in order of time if the key is one.

    Groups are taken whole, or thinned to a hundredth of the sample, so that small ones survive.
    """
    random = np.random.default_rng([seed, size])
    at = np.arange(size) if size <= most else random.permutation(size)
    if key is None:
        return np.sort(at[:most])
    if key.ordered:
        return at[:most][np.argsort(key.codes[at[:most]], kind="stable")]
    if size > most:
        codes, groups = key.codes[at], key.codes.max() + 1
        at = at[pd.Series(codes).groupby(codes).cumcount() < most // min(groups, 100)]
        at = at[np.argsort(random.permutation(groups)[key.codes[at]], kind="stable")]
    return np.sort(at[:most])


def _layout(size: int, series: Ints | None = None) -> Layout:
    none = np.zeros(size, dtype=np.int64)
    return Layout(
        none, none, none, none if series is None else series, np.arange(size), lambda _: none
    )


def random_splits(size: int, seed: int, train: int | None = None) -> list[Split]:
    """Shuffled folds, each cut down to at most `train` training rows."""
    splits = Random(FOLDS, shuffles=1).split(_layout(size), seed)
    random = np.random.default_rng([seed, 1])
    if train is None:
        return list(splits)
    return [Split(random.permutation(split.train)[:train], split.test) for split in splits]


def honest_splits(key: Key, seed: int) -> list[Split]:
    """Unseen groups, or a rolling origin over the later half of rows that are in time order."""
    codes = key.codes
    if not key.ordered:
        return list(Grouped(FOLDS).split(_layout(len(codes), codes), seed))
    test = np.flatnonzero(codes >= max(codes[len(codes) // 2], codes[0] + key.overlap))
    if not len(test):
        return []
    layout = replace(_layout(len(codes)), origin=codes, time=codes, test=test)
    refit = math.ceil(len(uniques(codes[test])) / FOLDS)
    return list(Rolling(refit=refit).split(replace(layout, released=codes + key.overlap), seed))


def training_size(splits: Sequence[Split]) -> int:
    """How many rows the mean test row's model was trained on."""
    sizes = np.array([(len(split.train), len(split.test)) for split in splits])
    return round(np.average(sizes[:, 0], weights=sizes[:, 1]))


def tested(splits: Sequence[Split]) -> Ints:
    return np.sort(np.concatenate([split.test for split in splits]))


def predictions(rows: Rows, splits: Sequence[Split], probes: Sequence[str] = PROBES) -> Floats:
    """Probe × sample, on the target's level. NaN where a sample is not tested."""
    last = np.zeros(len(rows)) if rows.history is None else rows.history[:, 1]
    scale = np.ones(len(rows)) if rows.learn == "growth" else rows.scale
    learned = to_learned(rows.learn, rows.target, last) / scale
    made = np.full((len(probes), len(rows)), np.nan)
    for split in splits:
        scaler = fit_scaler(learned[split.train], "zscore")
        target = scaler.apply(learned[split.train])
        kept = _strongest(rows, as_array(split.train), target)
        columns = [rows.columns[at] for at in kept]
        train, test = (rows.values[at][:, kept] for at in (split.train, split.test))
        for at, probe in enumerate(probes):
            made[at, split.test] = scaler.undo(_predict(probe, train, target, test, columns))
    return to_level(rows.learn, made * scale, last)


def squared_errors(rows: Rows, predicted: Floats) -> Floats:
    return ((predicted - rows.target) / rows.scale) ** 2


def best_rmse(rows: Rows, seed: int) -> float:
    """The better probe's, under a random split."""
    rows = rows.take(sample(len(rows), seed))
    errors = squared_errors(rows, predictions(rows, random_splits(len(rows), seed)))
    return math.sqrt(errors.mean(axis=1).min())


def without_rare_gaps(values: Floats) -> Ints:
    """The complete rows if they are at least 90%, and else all.

    The mean is a wild guess for the first row's lag, and one such row can decide a fit.
    """
    complete = ~np.isnan(values).any(axis=1)
    return np.flatnonzero(complete | (complete.mean() < 0.9))


def _strongest(rows: Rows, train: Ints, target: Floats) -> Ints:
    """Of a wide table's columns, the categories and those most correlated with the target."""
    if len(rows.columns) <= MOST_INPUTS:
        return np.arange(len(rows.columns))
    ranks = pd.DataFrame(rows.values[train]).rank(pct=True)
    strength = np.abs(target @ (ranks - ranks.mean()).fillna(0).to_numpy())
    strength[[column.levels is not None for column in rows.columns]] = np.inf
    return np.sort(np.argsort(-strength)[:MOST_INPUTS])


def _predict(
    probe: str, train: Floats, target: Floats, test: Floats, columns: Sequence[Feature]
) -> Floats:
    if np.isnan(train).all():
        return np.zeros(len(test))
    if probe == "ridge":
        kept = without_rare_gaps(train)
        train, target = train[kept], target[kept]
        categories = sum(column.levels is not None for column in columns)
        levels = max(min(MOST_LEVELS, 2 * MOST_LEVELS // max(categories, 1)), 5)
        preparer = Preparer(train, columns, Preparation(max_levels=levels))
        return Linear(alpha=1.0).fit(preparer.apply(train), target).predict(preparer.apply(test))

    from outsample.models.trees import XGBoost

    train, test = train.copy(), test.copy()
    for at, column in enumerate(columns):
        if column.levels is not None:
            train[:, at], test[:, at] = _level_means(train[:, at], target, test[:, at])
    trees = XGBoost(40, learning_rate=0.2, max_depth=4, max_bin=64, min_child_weight=2)
    limit = float(np.finfo(np.float32).max)
    trees.fit(train.clip(-limit, limit), target)
    return trees.predict(test.clip(-limit, limit))


def _level_means(train: Floats, target: Floats, test: Floats) -> tuple[Floats, Floats]:
    """A category as its level's mean target, which lets few trees learn many levels.

    A training row gets the mean of the other folds' rows, or the trees would read its own target.
    """
    codes = np.nan_to_num(np.concatenate([train, test]) + 1).astype(np.int64)
    own, fold = codes[: len(train)], np.arange(len(train)) % FOLDS
    sums, counts = np.zeros((2, FOLDS, codes.max() + 1))
    np.add.at(sums, (fold, own), target)
    np.add.at(counts, (fold, own), 1)
    others = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + 1)
    return others[fold, own], (sums.sum(axis=0) / (counts.sum(axis=0) + 1))[codes[len(train) :]]
