"""Rows and windows: each fit's arrays, prepared inside its fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints
from outsample.data_contracts.dataset import Learn
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.features import (
    Features,
    Recipe,
    default_lags,
    task_features,
    to_learned,
    to_level,
)
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.fitting import Problem, Raw, checked
from outsample.fit.folds import stream
from outsample.fit.parts import Part, parts
from outsample.fit.prepare import Preparer, fit_scaler
from outsample.specs import Model

LOOKBACK_RANGE = (6, 36)


@dataclass(frozen=True, eq=False)
class Material:
    """What one model learns from in one task: its features, and the target in its own terms."""

    task: Task
    model: Model
    recipe: Recipe
    features: Features

    @classmethod
    def of(cls, task: Task, model: Model) -> "Material":
        recipe = recipe_for(task, model)
        features = task_features(task, recipe)
        if not features.columns:
            raise NotApplicable("there are no features to learn from")
        return cls(task, model, recipe, features)

    def complete(self, positions: Ints) -> Bools:
        return self.features.complete[positions] & ~np.isnan(self._scale(positions))

    def usable(self, positions: Ints) -> Ints:
        """Without samples that lack a scale, nor, if any others remain, those that lack lags."""
        complete = positions[self.complete(positions)]
        if len(complete) or not self.recipe.scaled:
            return complete if len(complete) else positions
        return positions[~np.isnan(self._scale(positions))]

    def learned(self, positions: Ints, cutoff: int | None) -> Floats:
        value, last = self.task.target_at(positions, cutoff), self.task.samples.last[positions]
        return to_learned(self.recipe.learn, value, last) / self._scale(positions)

    def level(self, positions: Ints, learned: Floats) -> Floats:
        last = self.task.samples.last[positions]
        return to_level(self.recipe.learn, learned * self._scale(positions), last)

    def _scale(self, positions: Ints) -> Floats | float:
        return self.task.samples.scale[positions] if self.recipe.scaled else 1.0


def learns(task: Task, model: Model) -> Learn:
    return "level" if task.table.cross_section else model.learn or task.table.dataset.learn


def recipe_for(task: Task, model: Model) -> Recipe:
    table, learn, windows = task.table, learns(task, model), model.input == "windows"
    if table.cross_section:
        return Recipe(learn, lookback=1 if windows else None)
    wanted = (*default_lags(task), *model.add_lags) if model.takes_features else (1,)
    lags = tuple(sorted({lag for lag in wanted if isinstance(lag, int)}))
    scaled = table.panel and model.pooled and model.scale_series and learn != "growth"
    recipe = Recipe(learn, lags, "season" in wanted and table.season > 1, scaled)
    if not windows:
        return recipe
    lookback = model.lookback
    if lookback == "auto":
        lookback = min(int(np.clip(table.season, *LOOKBACK_RANGE)), max(task.history // 4, 1))
    # The window itself holds the earlier lags.
    return replace(recipe, lags=(1,) if lags else (), lookback=lookback)


def make_problems(
    task: Task, model: Model, folds: Sequence[Fold], stops: Sequence[Fold] | None, seed: int
) -> Iterator[Problem]:
    """`stops` are the folds for stopping early, one for each of `folds`."""
    material = Material.of(task, model)
    use = model.use if model.takes_features else [f"{material.recipe.learn} lag 1"]
    for part in parts(task, folds, stops, model.pooled):
        if problem := _prepared(material, part, stream(seed, part.identity)):
            yield problem.using(use)


def _prepared(material: Material, part: Part, seed: int) -> Problem | None:
    features, how = material.features, material.model.prepare
    train = material.usable(part.train)
    if not len(train):
        return None
    values, target = features.values[train], material.learned(train, part.cutoff)
    seen_values, seen_target = values, target
    if part.prepare is not part.train:
        seen = material.usable(part.prepare)
        seen_values, seen_target = features.values[seen], material.learned(seen, part.cutoff)
    preparer = Preparer(seen_values, features.columns, how)
    scaled = material.model.input == "windows" if how.scale_target == "auto" else how.scale_target
    scaler = fit_scaler(seen_target, how.scale if scaled else "none")
    watched = None
    if part.watch is not None:
        # A series with nothing in the inner test period is stopped on its training error.
        watch = material.usable(part.watch) if len(part.watch) else train
        learned = material.learned(watch, part.cutoff)
        watched = preparer.apply(features.values[watch]), scaler.apply(learned)
    return Problem(
        part.fold,
        part.served,
        seed,
        preparer.apply(values),
        scaler.apply(target),
        preparer.apply(features.values[part.test]),
        watched,
        tuple(features.columns[at] for at in preparer.features),
        lambda output: material.level(part.test, scaler.undo(checked(output, len(part.test)))),
        Raw(features, train, part.test, preparer, np.arange(len(preparer.features))),
    )
