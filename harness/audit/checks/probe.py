"""The rows that the data checks work on, and the two plain models that they probe them with."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from outsample.components import Component
from outsample.data_contracts.arrays import Floats, Ints, as_array, uniques
from outsample.data_contracts.dataset import Dataset, Learn
from outsample.data_contracts.features import Feature, to_learned, to_level
from outsample.data_contracts.folds import Fold, Kind
from outsample.data_contracts.index import ONE_SERIES
from outsample.data_contracts.read import Sheet
from outsample.data_contracts.samples import row_samples
from outsample.data_contracts.table import Table, Values
from outsample.data_contracts.task import Question, Task
from outsample.fit.baselines import predict_baseline
from outsample.fit.design import make_fit_data
from outsample.fit.fitting import fit_models
from outsample.fit.folds import checked_folds
from outsample.fit.prepare import fit_scaler
from outsample.metrics import SQUARED
from outsample.models.baselines import Anchors, Drift, Mean, Naive, SeasonalNaive
from outsample.models.linear import Linear
from outsample.schemes import Grouped, Layout, Random, Rolling, Split
from outsample.scoring.losses import Units
from outsample.specs import Model, Preparation

BASELINES = {"mean": Mean, "naive": Naive, "drift": Drift, "seasonal_naive": SeasonalNaive}
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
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
    """The name of the target."""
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

    def take(self, positions: Ints) -> "Rows":
        history = None if self.history is None else self.history[positions]
        target, values = self.target[positions], self.values[positions]
        position = self.position[positions]
        return replace(self, target=target, values=values, position=position, history=history)

    def without(self, names: Sequence[str]) -> "Rows":
        kept = [column for column, name in enumerate(self.names) if name not in names]
        if len(kept) == len(self.columns):
            return self
        columns = tuple(self.columns[column] for column in kept)
        return replace(self, values=self.values[:, kept], columns=columns)

    def with_key(self, key: "Key") -> "Rows":
        """Add a time as one more number, or a group as one more category."""
        rows = self.without(
            [c.name for c in self.columns if c.name == key.name and c.levels is not None]
        )
        levels = None if key.ordered else pd.RangeIndex(key.codes.max() + 1)
        columns = (*rows.columns, Feature(key.name, key.name, "known", levels))
        return replace(rows, values=np.column_stack([rows.values, key.codes]), columns=columns)


@dataclass(frozen=True, eq=False)
class Key:
    """A column, or several, that gives each sample's period or its group."""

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

    def take(self, positions: Ints) -> "Key":
        return replace(self, codes=self.codes[positions])

    def units(self, tested: Ints) -> Units:
        """Group some samples into the periods or groups that a test counts."""
        codes = self.codes[tested]
        return Units.of_periods(codes, self.overlap) if self.ordered else Units.of_groups(codes)


def sample(size: int, seed: int, key: Key | None = None, most: int = MOST_ROWS) -> Ints:
    """Draw up to `most` positions, in order of time if the key is a time.

    Groups are taken whole, or thinned to a hundredth of the sample, so that small ones survive.
    """
    random = np.random.default_rng([seed, size])
    positions = np.arange(size) if size <= most else random.permutation(size)
    if key is None:
        return np.sort(positions[:most])
    if key.ordered:
        return positions[:most][np.argsort(key.codes[positions[:most]], kind="stable")]
    if size > most:
        codes, groups = key.codes[positions], key.codes.max() + 1
        positions = positions[pd.Series(codes).groupby(codes).cumcount() < most // min(groups, 100)]
        positions = positions[
            np.argsort(random.permutation(groups)[key.codes[positions]], kind="stable")
        ]
    return np.sort(positions[:most])


def random_folds(size: int, seed: int, train: int | None = None) -> Sequence[Fold]:
    """Make checked, shuffled folds of `size` rows, each cut to at most `train` training rows."""
    return checked_folds(_task(np.zeros(size)), _Thinned(train), seed)


def honest_folds(key: Key, seed: int) -> Sequence[Fold]:
    """Make checked folds of unseen groups, or a rolling origin over the later half of the rows.

    Rows must be in the order of a key that is a time. There are no folds if it has too few periods.
    """
    codes, task = key.codes, _task(np.zeros(len(key.codes)), key=key)
    if not key.ordered:
        return checked_folds(task, Grouped(FOLDS), seed)
    test = np.flatnonzero(codes >= max(codes[len(codes) // 2], codes[0] + key.overlap))
    if not len(test):
        return []
    refit = math.ceil(len(uniques(codes[test])) / FOLDS)
    return checked_folds(replace(task, test=test), Rolling(refit=refit), seed)


def training_size(folds: Sequence[Fold]) -> int:
    """Count the rows that the mean test row's model was trained on."""
    return round(np.average([len(f.train) for f in folds], weights=[len(f.test) for f in folds]))


def tested(folds: Sequence[Fold]) -> Ints:
    return np.sort(np.concatenate([fold.test for fold in folds]))


def predictions(rows: Rows, folds: Sequence[Fold], probes: Sequence[str] = PROBES) -> Floats:
    """Fit the probes as a run would, and give probe × sample on the target's level.

    A sample that is not tested gets NaN.
    """
    last = np.zeros(len(rows)) if rows.history is None else rows.history[:, 1]
    scale = np.ones(len(rows)) if rows.learn == "growth" else rows.scale
    learned = to_learned(rows.learn, rows.target, last) / scale
    task, predicted = _task(learned, rows), np.full((len(probes), len(rows)), np.nan)
    for fold in folds:
        train = as_array(fold.train)
        columns = _strongest(rows, train, learned[train] - learned[train].mean())
        for row, probe in enumerate(probes):
            if not len(columns):
                predicted[row, fold.test] = learned[train].mean()
                continue
            model, kept = _probe(probe, rows, columns, train)
            trimmed = replace(fold, train=kept, prepare=kept)
            for data, fitted in fit_models(model, make_fit_data(task, model, [trimmed], None, 0)):
                predicted[row, fold.test] = data.level(fitted.predict(data.test))
    return to_level(rows.learn, predicted * scale, last)


def baseline_predictions(rows: Rows, folds: Sequence[Fold], names: Sequence[str]) -> Floats:
    """Fit the named baselines as a run would, and give baseline × sample. NaN where not tested."""
    history = np.zeros((len(rows), 4)) if rows.history is None else rows.history
    series, last, season, span = history.T[:4]
    anchors = Anchors(series.astype(np.int64), last, season, span.astype(np.int64))
    task, predicted = _task(rows.target), np.full((len(names), len(rows)), np.nan)
    for row, name in enumerate(names):
        model = Model(name, Component("", instance=BASELINES[name]))
        for part, levels in predict_baseline(task, model, folds, anchors):
            predicted[row, part.test] = levels
    return predicted


def squared_errors(rows: Rows, predicted: Floats) -> Floats:
    return SQUARED.losses({"actual": rows.target, "predicted": predicted, "scale": rows.scale})


def best_rmse(rows: Rows, seed: int) -> float:
    """Give the better probe's RMSE under a random split."""
    rows = rows.take(sample(len(rows), seed))
    errors = squared_errors(rows, predictions(rows, random_folds(len(rows), seed)))
    return math.sqrt(errors.mean(axis=1).min())


def without_rare_gaps(values: Floats) -> Ints:
    """Find the complete rows if they are at least 90%, and otherwise give all.

    The mean is a wild guess for the first row's lag, and one such row can decide a fit.
    """
    complete = ~np.isnan(values).any(axis=1)
    return np.flatnonzero(complete | (complete.mean() < 0.9))


def _task(target: Floats, rows: Rows | None = None, key: Key | None = None) -> Task:
    """Present some rows to the harness as separate rows, whose columns are named by position."""
    everything, zeros = np.arange(len(target)), np.zeros(len(target), dtype=np.int64)
    features = {}
    if rows:
        for position, column in enumerate(rows.columns):
            features[str(position)] = Values(rows.values[:, position], column.levels)
    is_timed = key is not None and key.ordered
    table = Table(
        Dataset(target=("target",), delay={"target": key.overlap - 1 if key else 0}, calendar=()),
        Sheet("the rows", pd.DataFrame(), (), {}, ()),
        cross_section=True,
        row=everything,
        series=key.codes if key and not is_timed else zeros,
        series_names=ONE_SERIES,
        calendar=None,
        period=key.codes if key and is_timed else zeros,
        release=None,
        target=target,
        features=features,
        notes=(),
    )
    return Task(table, Question(0), row_samples(table, everything), everything)


def _strongest(rows: Rows, train: Ints, centred_target: Floats) -> Ints:
    """Choose the columns to train on: those with any value, and of a wide table only the
    categories and the numbers most correlated with the target."""
    values = rows.values[train]
    columns = np.arange(len(rows.columns))
    if len(columns) > MOST_INPUTS:
        ranks = pd.DataFrame(values).rank(pct=True)
        strength = np.abs(centred_target @ (ranks - ranks.mean()).fillna(0).to_numpy())
        strength[[column.levels is not None for column in rows.columns]] = np.inf
        columns = np.sort(np.argsort(-strength)[:MOST_INPUTS])
    return columns[~np.isnan(values[:, columns]).all(axis=0)]


def _probe(name: str, rows: Rows, columns: Ints, train: Ints) -> tuple[Model, Ints]:
    """Configure a probe for some columns, and choose which of the training rows it gets."""
    use = tuple(map(str, columns))
    categories = [n for n, column in enumerate(columns) if rows.columns[column].levels is not None]
    if name == "ridge":
        levels = max(min(MOST_LEVELS, 2 * MOST_LEVELS // max(len(categories), 1)), 5)
        component = Component("", {"alpha": 1.0}, instance=Linear)
        prepare = Preparation(max_levels=levels)
        train = train[without_rare_gaps(rows.values[train][:, columns])]
    else:
        component = Component("", {"categories": categories}, instance=_SmallTrees)
        prepare = Preparation(impute="none", scale="none", encode="ordinal")
    return Model(name, component, use=use, prepare=prepare), train


@dataclass(frozen=True)
class _Thinned:
    """Shuffled folds, each with at most `size` training samples."""

    kind: ClassVar[Kind] = "random"
    size: int | None

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        random = np.random.default_rng([seed, 1])
        for split in Random(FOLDS, shuffles=1).split(layout, seed):
            thinned = Split(random.permutation(split.train)[: self.size], split.test)
            yield split if self.size is None else thinned


class _SmallTrees:
    """A few boosted trees, which see each category as the mean target of its level.

    That lets few trees learn many levels. A training row gets the mean of the other folds' rows, or
    the trees would read its own target.
    """

    def __init__(self, categories: Sequence[int]) -> None:
        from outsample.models.trees import XGBoost

        self.categories = categories
        self.trees = XGBoost(40, learning_rate=0.2, max_depth=4, max_bin=64, min_child_weight=2)

    def fit(self, inputs: Floats, target: Floats) -> None:
        self.scaler = fit_scaler(target, "zscore")
        target = self.scaler.apply(target)
        # Dealt out in turn, a level that recurs every fifth row would fall in one fold.
        fold = np.random.default_rng(0).permutation(len(target)) % FOLDS
        self.level_means = {}
        for column in self.categories:
            level = _levels(inputs[:, column])
            sums, counts = np.zeros((2, FOLDS, level.max() + 1))
            np.add.at(sums, (fold, level), target)
            np.add.at(counts, (fold, level), 1)
            of_other_folds = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + 1)
            inputs[:, column] = of_other_folds[fold, level]
            self.level_means[column] = sums.sum(axis=0) / (counts.sum(axis=0) + 1)
        self.trees.fit(inputs.clip(-LARGEST_FLOAT32, LARGEST_FLOAT32), target)

    def predict(self, inputs: Floats) -> Floats:
        for column, means in self.level_means.items():
            inputs[:, column] = means[_levels(inputs[:, column])]
        return self.scaler.undo(self.trees.predict(inputs.clip(-LARGEST_FLOAT32, LARGEST_FLOAT32)))


def _levels(codes: Floats) -> Ints:
    """Number a category's levels from 1, with 0 for a missing one."""
    return np.nan_to_num(codes + 1).astype(np.int64)
