"""The only caller of models: it builds each one's input, and checks what comes back."""

from collections.abc import Iterator, Sequence

import numpy as np

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.features import feature_list
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import suggest
from outsample.fit.baselines import predict_baseline
from outsample.fit.design import make_problems, recipe_for
from outsample.fit.fitting import Problem, checked, solve
from outsample.fit.folds import stopping_folds
from outsample.fit.incremental import grows, predict_growing
from outsample.fit.row_order import forecast_rows
from outsample.fit.series import forecast_fold
from outsample.models.protocols import Predictor
from outsample.specs import Model, Validation


def predict_folds(
    task: Task, model: Model, validation: Validation, folds: Sequence[Fold], seed: int
) -> list[Floats]:
    """For each fold, the level that the model predicts for each test sample."""
    if model.input == "ensemble":
        members = [predict_folds(task, member, validation, folds, seed) for member in model.members]
        ensemble = model.component.build()
        predicted = [ensemble.combine(np.stack(fold)) for fold in zip(*members, strict=True)]
    elif model.reads_rows_as_time(task.table):
        predicted = [forecast_rows(task, model, fold, seed) for fold in folds]
    elif model.input == "series":
        predicted = [forecast_fold(task, model, fold, seed) for fold in folds]
    else:
        # A series that has no training samples of its own keeps its last value.
        predicted = [task.samples.last[fold.test] for fold in folds]
        if accumulates(task, model, folds):
            predict = predict_baseline if model.input == "baseline" else predict_growing
            for part, levels in predict(task, model, folds):
                predicted[part.fold][part.served] = levels
        else:
            for problem, fitted in fit_folds(task, model, validation, folds, seed):
                predicted[problem.fold][problem.served] = problem.level(
                    fitted.predict(problem.test)
                )
    return [checked(values, len(fold.test)) for values, fold in zip(predicted, folds, strict=True)]


def accumulates(task: Task, model: Model, folds: Sequence[Fold]) -> bool:
    """Whether later folds build on earlier ones, so that all of them cost about as much as one."""
    return model.input == "baseline" or grows(task, model, folds)


def fit_folds(
    task: Task, model: Model, validation: Validation, folds: Sequence[Fold], seed: int
) -> Iterator[tuple[Problem, Predictor]]:
    """Each fit of a model on rows or windows, with the arrays that it was made on."""
    stops = stopping_folds(task, validation, folds, seed) if model.stop_early else None
    return solve(model, make_problems(task, model, folds, stops, seed))


def feature_sources(task: Task, model: Model) -> list[str]:
    """The features that a model gets, as `model.use` and selection name them."""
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
    """Raise `NotApplicable` for a combination that has no meaning."""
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
