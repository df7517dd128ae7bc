"""Build the training and test arrays for models that take feature rows or input windows.

Imputation, encoding and scaling are fitted separately in each fold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, Positions, as_array
from outsample.data_contracts.dataset import Learn
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.features import (
    Features,
    FeatureSpec,
    target_lags,
    task_features,
    to_learned,
    to_level,
)
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.fitting import FitData, RawInputs, checked
from outsample.fit.folds import stream
from outsample.fit.parts import Part, parts
from outsample.fit.prepare import Preparer, fit_scaler
from outsample.specs import Model

LOOKBACK_RANGE = (6, 36)


@dataclass(frozen=True, eq=False)
class Design:
    """The feature matrix of one model on one task, and the transformation of its target."""

    task: Task
    model: Model
    recipe: FeatureSpec
    features: Features

    @classmethod
    def of(cls, task: Task, model: Model) -> "Design":
        recipe = recipe_for(task, model)
        features = task_features(task, recipe)
        if not features.columns:
            raise NotApplicable("there are no features to learn from")
        return cls(task, model, recipe, features)

    def complete(self, positions: Ints) -> Bools:
        """Return a mask of the samples at `positions` that have all their lagged features.

        If the model scales each series, the series must also have moved enough to be scaled.
        """
        complete = self.features.complete[positions]
        if not self.recipe.scaled:
            return complete
        return complete & ~np.isnan(self._scale(positions)) & ~self.task.hardly_moved[positions]

    def usable(self, positions: Positions) -> Ints:
        """Return those of the given sample positions that the model can train on.

        Samples that are not `complete` are dropped, unless that would leave none. If the model
        scales each series, samples whose scale is unknown are always dropped.
        """
        positions = as_array(positions)
        complete = positions[self.complete(positions)]
        if len(complete) or not self.recipe.scaled:
            return complete if len(complete) else positions
        return positions[~np.isnan(self._scale(positions))]

    def learned(self, positions: Ints, cutoff: int | None) -> Floats:
        """Return the targets of the samples at `positions`, in the form that the model trains on.

        That form is the value itself, or its change or growth since the last known value. It is
        divided by the series' scale if the model scales each series. Targets are taken as they were
        known at `cutoff`, if one is given.
        """
        value, last = self.task.target_at(positions, cutoff), self.task.samples.last[positions]
        return to_learned(self.recipe.learn, value, last) / self._scale(positions)

    def level(self, positions: Ints, learned: Floats) -> Floats:
        """Convert predictions from the form that the model learns back to the target's units."""
        last = self.task.samples.last[positions]
        return to_level(self.recipe.learn, learned * self._scale(positions), last)

    def _scale(self, positions: Ints) -> Floats | float:
        return self.task.samples.scale[positions] if self.recipe.scaled else 1.0


def learns(task: Task, model: Model) -> Learn:
    """Tell whether a model learns the target's level, its change or its growth."""
    return "level" if task.table.cross_section else model.learn or task.table.dataset.learn


def recipe_for(task: Task, model: Model) -> FeatureSpec:
    """Decide how to build a model's features for a task.

    The result says which lags of the target to use, whether to predict its level, change or growth,
    whether to scale each series, and how many past periods a sequence model sees.
    """
    table, learn, windows = task.table, learns(task, model), model.input == "windows"
    if table.cross_section:
        return FeatureSpec(learn, lookback=1 if windows else None)
    lags, from_target = target_lags(task, model.add_lags) if model.takes_features else ((1,), ())
    scaled = table.panel and model.pooled and model.scale_series and learn != "growth"
    recipe = FeatureSpec(learn, lags, from_target, scaled)
    if not windows:
        return recipe
    lookback = model.lookback
    if lookback == "auto":
        lookback = min(int(np.clip(table.season, *LOOKBACK_RANGE)), max(task.past.periods // 4, 1))
    # The window itself holds the earlier lags.
    return replace(recipe, lags=(1,) if lags else (), lookback=lookback)


def make_fit_data(
    task: Task, model: Model, folds: Sequence[Fold], stops: Sequence[Fold] | None, seed: int
) -> Iterator[FitData]:
    """Yield the preprocessed training and test arrays for each fit of the model on `folds`.

    If the model stops early, `stops` has an inner training and validation split for each fold.
    """
    design = Design.of(task, model)
    use = model.use if model.takes_features else [f"{design.recipe.learn} lag 1"]
    for part in parts(task, folds, stops, model.pooled):
        if data := _prepared(design, part, stream(seed, part.identity)):
            yield data.using(use)


def _prepared(design: Design, part: Part, seed: int) -> FitData | None:
    features, how = design.features, design.model.prepare
    train = design.usable(part.train)
    if not len(train):
        return None
    values, target = features.values[train], design.learned(train, part.cutoff)
    seen_values, seen_target = values, target
    if part.prepare is not part.train:
        seen = design.usable(part.prepare)
        seen_values, seen_target = features.values[seen], design.learned(seen, part.cutoff)
    preparer = Preparer(seen_values, features.columns, how)
    scaled = design.model.input == "windows" if how.scale_target == "auto" else how.scale_target
    scaler = fit_scaler(seen_target, how.scale if scaled else "none")
    watched = None
    if part.watch is not None:
        # A series with nothing in the inner test period is stopped on its training error.
        watch = design.usable(part.watch) if len(part.watch) else train
        learned = design.learned(watch, part.cutoff)
        watched = preparer.apply(features.values[watch]), scaler.apply(learned)
    return FitData(
        part.fold,
        part.test_positions,
        seed,
        preparer.apply(values),
        scaler.apply(target),
        preparer.apply(features.values[part.test]),
        watched,
        tuple(features.columns[feature] for feature in preparer.features),
        lambda output: design.level(part.test, scaler.undo(checked(output, len(part.test)))),
        RawInputs(features, train, part.test, preparer, np.arange(len(preparer.features))),
    )
