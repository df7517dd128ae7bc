"""Fit a model on its folds and predict their test samples, whatever kind of input it takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import cast

import numpy as np

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.features import feature_list
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import suggest
from outsample.fit.baselines import predict_baseline
from outsample.fit.bounds import bounded
from outsample.fit.design import make_fit_data, recipe_for
from outsample.fit.fitting import FitData, checked, checked_quantiles, fit_models
from outsample.fit.folds import stopping_folds
from outsample.fit.incremental import can_fit_incrementally, predict_incrementally
from outsample.fit.prediction import Prediction
from outsample.fit.row_order import forecast_rows
from outsample.fit.series import forecast_fold
from outsample.metrics import quantile_column
from outsample.models.protocols import Predictor, QuantilePredictor
from outsample.specs import Input, Model, Validation

Levels = Sequence[float]


def predict_folds(
    task: Task,
    model: Model,
    validation: Validation,
    folds: Sequence[Fold],
    seed: int,
    series: range | None = None,
    levels: Levels = (),
) -> list[Prediction]:
    """Fit a model on each fold, and predict that fold's test samples.

    With `series`, only the series with those numbers are predicted. `levels` asks a model that
    gives quantiles for its own.
    """
    if not folds:
        return []
    if series is not None:
        is_wanted = (task.samples.series >= series.start) & (task.samples.series < series.stop)
        folds = [replace(fold, test=fold.test[is_wanted[fold.test]]) for fold in folds]
    if model.reads_rows_as_time(task.table):
        outputs = [forecast_rows(task, model, fold, seed)[None] for fold in folds]
    else:
        outputs = _PREDICTORS[model.input](task, model, validation, folds, seed, levels)
    values = np.column_stack([checked(row, len(row)) for row in np.hstack(outputs)])
    possible = bounded(task, folds, values) if model.is_bounded else values
    columns = dict(zip(["predicted", *map(quantile_column, levels)], possible.T, strict=True))
    ends, clipped = accumulate(len(fold.test) for fold in folds), possible is not values
    return [
        Prediction(fold.test, {name: whole[start:end] for name, whole in columns.items()}, clipped)
        for fold, (start, end) in zip(folds, pairwise([0, *ends]), strict=True)
    ]


def _from_arrays(
    task: Task,
    model: Model,
    validation: Validation,
    folds: Sequence[Fold],
    seed: int,
    levels: Levels,
) -> list[Floats]:
    # A series that has no training samples of its own keeps its last value.
    outputs = [task.samples.last[fold.test][None].repeat(1 + len(levels), 0) for fold in folds]
    if model.input == "baseline" or (not levels and can_fit_incrementally(task, model, folds)):
        predict = predict_baseline if model.input == "baseline" else predict_incrementally
        for part, points in predict(task, model, folds):
            outputs[part.fold][0, part.test_positions] = points
        return outputs
    for data, fitted in fit_folds(task, model, validation, folds, seed):
        learned = [fitted.predict(data.test)]
        if levels:
            quantiles = cast(QuantilePredictor, fitted).predict_quantiles(data.test, levels)
            learned += checked_quantiles(quantiles, len(data.test), levels)
        outputs[data.fold][:, data.test_positions] = list(map(data.level, learned))
    return outputs


def _from_series(
    task: Task,
    model: Model,
    validation: Validation,
    folds: Sequence[Fold],
    seed: int,
    levels: Levels,
) -> list[Floats]:
    return [forecast_fold(task, model, fold, seed, levels) for fold in folds]


def _from_members(
    task: Task,
    model: Model,
    validation: Validation,
    folds: Sequence[Fold],
    seed: int,
    levels: Levels,
) -> list[Floats]:
    # Only the combination is bounded, so that the ensemble's own setting and note apply.
    unbounded = (replace(member, bounded=False) for member in model.members)
    members = [predict_folds(task, member, validation, folds, seed) for member in unbounded]
    ensemble = model.component.build()
    stacks = (np.stack([member.points for member in fold]) for fold in zip(*members, strict=True))
    return [checked(ensemble.combine(stack), stack.shape[1])[None] for stack in stacks]


_PREDICTORS: dict[Input, Callable[..., list[Floats]]] = {
    "baseline": _from_arrays,
    "rows": _from_arrays,
    "windows": _from_arrays,
    "series": _from_series,
    "ensemble": _from_members,
}
"""For each kind of input, a function that gives each fold's outputs: the points, then quantiles."""


def fits_folds_together(task: Task, model: Model, folds: Sequence[Fold]) -> bool:
    """Tell whether fitting all folds in one call is much faster than fitting each separately.

    This is true for baselines and incremental ridge regression, which update the previous fold's
    fit, and for neural networks, whose folds are trained together in one batch.
    """
    return model.input in ("baseline", "windows") or can_fit_incrementally(task, model, folds)


def fit_folds(
    task: Task, model: Model, validation: Validation, folds: Sequence[Fold], seed: int
) -> Iterator[tuple[FitData, Predictor]]:
    """Fit a model that takes feature rows or input windows on each fold.

    Yields the arrays of each fit together with the fitted model.
    """
    stops = stopping_folds(task, validation, folds, seed) if model.stop_early else None
    return fit_models(model, make_fit_data(task, model, folds, stops, seed))


def feature_sources(task: Task, model: Model) -> list[str]:
    """List the names of the features that the model receives, before any encoding.

    These are the names that `model.use` and feature selection choose from. Raises `InputError` if
    `model.use` has an unknown name.
    """
    if not model.takes_features or model.input == "ensemble":
        return []
    sources = list(task.table.features)
    if model.input != "series":
        width = model.prepare.max_levels if model.prepare.encode == "onehot" else 1
        columns = feature_list(task.table, task.samples, recipe_for(task, model), width)
        sources = list(dict.fromkeys(column.source for column in columns))
    for name in model.use or ():
        if name not in sources:
            raise InputError(f'model.use names no feature "{name}". {suggest(name, sources)}')
    return [name for name in sources if model.use is None or name in model.use]


def require_applicable(task: Task, model: Model, validation: Validation) -> None:
    """Raise `NotApplicable` if the model cannot be run on this task or under this scheme.

    For example, a seasonal model cannot run on data that has no season.
    """
    table = task.table
    for member in model.members:
        require_applicable(task, member, validation)
    if model.reads_rows_as_time(table):
        return
    if table.cross_section and model.needs_history:
        raise NotApplicable("needs a series, and horizon=0 has separate rows")
    if model.tags.needs_season and table.season == 1:
        raise NotApplicable("the data has no season (dataset.season)")
    if model.input == "series" and validation.kind != "temporal":
        raise NotApplicable(f"needs an unbroken past, which {validation.name} lacks")
    if not model.pooled and model.input != "baseline" and validation.kind == "grouped":
        raise NotApplicable("a model per series cannot be tested on unseen series")
