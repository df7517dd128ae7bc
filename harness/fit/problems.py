"""Rows and windows: each fit's arrays, prepared inside its fold."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, partition
from outsample.data_contracts.dataset import Learn
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.features import (
    Features,
    Recipe,
    default_lags,
    last_season,
    task_features,
    to_learned,
    to_level,
)
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.solve import Problem, Raw, checked
from outsample.prepare import Preparer, fit_scaler
from outsample.specs import Model
from outsample.splitting import stream

LOOKBACK_RANGE = (6, 36)


@dataclass(frozen=True, eq=False)
class Part:
    """A fold's samples for one fit: of one step, and of one series unless the model is pooled."""

    fold: int
    seed: int
    cutoff: int | None
    prepare: Ints
    train: Ints
    watch: Ints | None
    test: Ints
    served: Ints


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
    """With `stops`, each fold trains on its stop's training samples, and watches its test ones."""
    if model.input == "baseline":
        anchors = _anchors(task)
        for part in _parts(task, folds, None, seed, per_series=False):
            target = task.target_at(part.train, part.cutoff)
            yield Problem(
                part.fold, part.served, part.seed, anchors[part.train], target, anchors[part.test]
            )
        return
    recipe = recipe_for(task, model)
    features = task_features(task, recipe)
    if not features.columns:
        raise NotApplicable("there are no features to learn from")
    per_series = not model.pooled and len(task.table.series_names) > 1
    for part in _parts(task, folds, stops, seed, per_series):
        if problem := _prepared(task, model, recipe, features, part):
            yield problem.using(model.use if model.takes_features else [f"{recipe.learn} lag 1"])


def series_identity(task: Task, series: int) -> int:
    """From the name, since a series' number depends on which others there are."""
    return zlib.crc32(str(task.table.series_names[series]).encode())


def _anchors(task: Task) -> Floats:
    """The columns that `models.baselines` describes."""
    table, samples = task.table, task.samples
    if "anchors" not in task.built:
        series = samples.series * (not table.cross_section)
        seasonal = last_season(table, samples) if table.season > 1 else samples.last
        span = samples.time - samples.last_period
        task.built["anchors"] = np.column_stack([series, samples.last, seasonal, span])
    return task.built["anchors"]


def _parts(
    task: Task, folds: Sequence[Fold], stops: Sequence[Fold] | None, seed: int, per_series: bool
) -> Iterator[Part]:
    samples, steps = task.samples, task.question.horizon + 1
    whole = not per_series and not task.question.path
    key = samples.step + samples.series * steps if per_series else samples.step

    def pieces(positions: Ints) -> Callable[[int], Ints]:
        if whole:
            return lambda _: positions
        found = {value: positions[at] for value, at in partition(key[positions])}
        return lambda value: found.get(value, positions[:0])

    for number, fold in enumerate(folds):
        source = stops[number] if stops else fold
        train = pieces(source.train)
        prepare = train if source.prepare is source.train else pieces(source.prepare)
        watch = pieces(source.test) if stops else None
        tests = [(steps - 1, np.arange(len(fold.test)))] if whole else partition(key[fold.test])
        for value, served in tests:
            series, step = divmod(value, steps)
            identity = (*fold.identity, step, series_identity(task, series) if per_series else 0)
            yield Part(
                number,
                stream(seed, identity),
                fold.cutoff,
                prepare(value),
                train(value),
                watch and watch(value),
                fold.test[served],
                served,
            )


def _prepared(
    task: Task, model: Model, recipe: Recipe, features: Features, part: Part
) -> Problem | None:
    samples, how = task.samples, model.prepare

    def usable(positions: Ints) -> Ints:
        """Without samples that lack a scale, nor, if any others remain, those that lack lags."""
        if recipe.scaled:
            positions = positions[~np.isnan(samples.scale[positions])]
        complete = positions[features.complete[positions]]
        return complete if len(complete) else positions

    def scale(positions: Ints) -> Floats | float:
        return samples.scale[positions] if recipe.scaled else 1.0

    def learned(positions: Ints) -> Floats:
        value = task.target_at(positions, part.cutoff)
        return to_learned(recipe.learn, value, samples.last[positions]) / scale(positions)

    train = usable(part.train)
    if not len(train):
        return None
    values, target = features.values[train], learned(train)
    seen = None if part.prepare is part.train else usable(part.prepare)
    preparer = Preparer(values if seen is None else features.values[seen], features.columns, how)
    scaler = fit_scaler(
        target if seen is None else learned(seen), how.scale if how.scale_target else "none"
    )
    watched = None
    if part.watch is not None:
        # A series with nothing in the inner test period is stopped on its training error.
        watch = usable(part.watch) if len(part.watch) else train
        watched = preparer.apply(features.values[watch]), scaler.apply(learned(watch))

    def level(output: object) -> Floats:
        values = scaler.undo(checked(output, len(part.test))) * scale(part.test)
        return to_level(recipe.learn, values, samples.last[part.test])

    return Problem(
        part.fold,
        part.served,
        part.seed,
        preparer.apply(values),
        scaler.apply(target),
        preparer.apply(features.values[part.test]),
        watched,
        tuple(features.columns[at] for at in preparer.features),
        level,
        Raw(features, train, part.test, preparer, np.arange(len(preparer.features))),
    )
