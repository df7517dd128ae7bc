"""Hold the samples that the audit's data checks work on, and fit the probes to them.

The probes are two quick models: ridge regression and a few boosted trees.
"""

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
from outsample.data_contracts.question import Question
from outsample.data_contracts.read import Sheet
from outsample.data_contracts.samples import row_samples
from outsample.data_contracts.table import Table, Values
from outsample.data_contracts.task import Task
from outsample.fit.design import make_fit_data
from outsample.fit.fitting import fit_models
from outsample.fit.folds import checked_folds
from outsample.fit.predict import predict_folds
from outsample.fit.prepare import fit_scaler
from outsample.metrics import SQUARED
from outsample.models.linear import Linear
from outsample.schemes import Grouped, Layout, Random, Rolling, Split
from outsample.scoring.losses import Units
from outsample.specs import Cell, Model, Preparation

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
    """The samples that an audit check works on: their target values and their feature columns.

    Every array has one entry or row per sample.
    """

    name: str
    """The name of the target."""
    target: Floats
    values: Floats
    """Sample × column, NaN where missing. A category holds positions in its `levels`."""
    columns: tuple[Feature, ...]
    position: Ints
    """Each sample's place in the file."""
    task: Task | None = None
    """For forecasts, a task with these samples, from which their series' past can be looked up."""
    learn: Learn = "level"

    def __len__(self) -> int:
        return len(self.target)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def scale(self) -> Floats:
        return np.ones(len(self)) if self.task is None else self.task.samples.scale

    @property
    def last(self) -> Floats:
        """The target's newest value at each forecast's origin, or zeros for separate rows."""
        return np.zeros(len(self)) if self.task is None else self.task.samples.last

    def take(self, positions: Ints) -> "Rows":
        if task := self.task:
            samples = task.samples.take(positions)
            task = replace(task, samples=samples, test=np.arange(len(samples)), built={})
        target, values = self.target[positions], self.values[positions]
        position = self.position[positions]
        return replace(self, target=target, values=values, position=position, task=task)

    def without(self, names: Sequence[str]) -> "Rows":
        kept = [column for column, name in enumerate(self.names) if name not in names]
        if len(kept) == len(self.columns):
            return self
        columns = tuple(self.columns[column] for column in kept)
        return replace(self, values=self.values[:, kept], columns=columns)

    def with_key(self, key: "Key") -> "Rows":
        """Return a copy with `key` as an extra feature column.

        The column is numeric for a time, and categorical for a group. A categorical column of the
        same name is replaced.
        """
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

    def units(self, rows: Rows, tested: Ints) -> Units:
        """Group the samples at positions `tested` for a significance test, as a run would.

        The test then treats each period, series or group, not each sample, as one observation.
        """
        codes = self.codes[tested]
        if not self.ordered:
            return Units.of("group", codes)
        if rows.task is None:
            return Units.of("origin", codes, self.overlap)
        series = rows.task.samples.series[tested]
        return Units.choose(codes, series, rows.task.table.panel, self.overlap, spacing=1)


def sample(size: int, seed: int, key: Key | None = None, most: int = MOST_ROWS) -> Ints:
    """Draw up to `most` of `size` rows at random to keep a check quick, and return their positions.

    The positions are in time order if `key` is a time, and otherwise ascending. If `key` gives
    groups, rows are drawn a group at a time. If not all rows fit, each group is capped at 1% of
    `most`, or at an equal share if there are under 100 groups, so that large groups cannot crowd
    out small ones.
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
    """Split `size` rows into shuffled cross-validation folds.

    If `train` is given, each fold keeps at most that many of its training rows, chosen at random.
    """
    return checked_folds(_task(np.zeros(size)), _Thinned(train), seed)


def honest_folds(key: Key, seed: int) -> Sequence[Fold]:
    """Make folds that test on unseen groups, or on later periods if `key` is a time.

    For a time, the rows must already be in time order, and a rolling origin moves through their
    later half. The result is empty if there are too few periods.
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
    """Return the mean number of training rows per fold, weighting each fold by its test rows."""
    return round(np.average([len(f.train) for f in folds], weights=[len(f.test) for f in folds]))


def tested(folds: Sequence[Fold]) -> Ints:
    return np.sort(np.concatenate([fold.test for fold in folds]))


def predictions(rows: Rows, folds: Sequence[Fold], probes: Sequence[str] = PROBES) -> Floats:
    """Fit each probe on each fold, and return the test predictions in the target's own units.

    The result has a row per probe and a column per sample. It is NaN for a sample that no fold
    tests.
    """
    scale = np.ones(len(rows)) if rows.learn == "growth" else rows.scale
    learned = to_learned(rows.learn, rows.target, rows.last) / scale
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
    return to_level(rows.learn, predicted * scale, rows.last)


def baseline_predictions(rows: Rows, folds: Sequence[Fold], cells: Sequence[Cell]) -> Floats:
    """Fit each cell's baseline on each fold, and return the test predictions.

    The result has a row per baseline and a column per sample. It is NaN for a sample that no fold
    tests.
    """
    task, predicted = rows.task or _task(rows.target), np.full((len(cells), len(rows)), np.nan)
    # These folds' cutoffs are counted from the target's period, and so are later than the origin.
    folds = [replace(fold, cutoff=None) for fold in folds]
    for row, cell in enumerate(cells):
        for prediction in predict_folds(task, cell.model, cell.validation, folds, cell.seed):
            predicted[row, prediction.sample] = prediction.points
    return predicted


def squared_errors(rows: Rows, predicted: Floats) -> Floats:
    return SQUARED.losses({"actual": rows.target, "predicted": predicted, "scale": rows.scale})


def best_rmse(rows: Rows, seed: int) -> float:
    """Cross-validate both probes on shuffled folds, and return the lower of their RMSEs."""
    rows = rows.take(sample(len(rows), seed))
    errors = squared_errors(rows, predictions(rows, random_folds(len(rows), seed)))
    return math.sqrt(errors.mean(axis=1).min())


def without_rare_gaps(values: Floats) -> Ints:
    """Return the positions of the rows with no missing value, or of all rows if under 90% are so.

    This keeps a few incomplete rows out of training. Their gaps would be filled with the column's
    mean, which can be so far off that a single such row distorts the fit.
    """
    complete = ~np.isnan(values).any(axis=1)
    return np.flatnonzero(complete | (complete.mean() < 0.9))


def _task(target: Floats, rows: Rows | None = None, key: Key | None = None) -> Task:
    """Wrap the target in a `Task`, so that the harness's code for folds and fitting can be reused.

    The task has horizon 0 and a sample per row. `rows` supplies the feature columns, which are
    named "0", "1" and so on. `key` supplies each row's period or group.
    """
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
    """Return the positions of the columns that a probe should use, judged on the `train` rows.

    Of a wide table, at most `MOST_INPUTS` are kept: the categorical ones first, and then the
    numeric ones whose ranks covary most with the target. Columns with no values are dropped.
    """
    values = rows.values[train]
    columns = np.arange(len(rows.columns))
    if len(columns) > MOST_INPUTS:
        ranks = pd.DataFrame(values).rank(pct=True)
        strength = np.abs(centred_target @ (ranks - ranks.mean()).fillna(0).to_numpy())
        strength[[column.levels is not None for column in rows.columns]] = np.inf
        columns = np.sort(np.argsort(-strength)[:MOST_INPUTS])
    return columns[~np.isnan(values[:, columns]).all(axis=0)]


def _probe(name: str, rows: Rows, columns: Ints, train: Ints) -> tuple[Model, Ints]:
    """Return an unfitted probe that uses the `columns` at these positions, and its training rows.

    `name` is "ridge" or "boosted trees". Boosted trees get all the row positions in `train`. Ridge
    skips the rows with a missing value, if they are rare.
    """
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
    """A scheme that makes shuffled folds, and keeps at most `size` training samples in each."""

    kind: ClassVar[Kind] = "random"
    size: int | None

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        random = np.random.default_rng([seed, 1])
        for split in Random(FOLDS, shuffles=1).split(layout, seed):
            thinned = Split(random.permutation(split.train)[: self.size], split.test)
            yield split if self.size is None else thinned


class _SmallTrees:
    """A probe of a few boosted trees, with target encoding for the categorical columns.

    Each category is replaced by its mean target, so that few trees can learn many categories. For
    training rows, that mean is computed out of fold, so that it does not leak the row's own target.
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
    """Shift a categorical column's codes up by 1, and turn NaN into 0, to use them as indices."""
    return np.nan_to_num(codes + 1).astype(np.int64)
