"""The only caller of models: it builds each one's input, and checks what comes back."""

from collections.abc import Sequence

import numpy as np

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.problems import make_problems
from outsample.fit.series import forecast_fold
from outsample.fit.solve import checked, solve
from outsample.specs import Model, Validation


def predict_folds(
    task: Task, model: Model, validation: Validation, folds: Sequence[Fold], seed: int
) -> list[Floats]:
    """For each fold, the level that the model predicts for each test sample."""
    if model.input == "ensemble":
        members = [predict_folds(task, member, validation, folds, seed) for member in model.members]
        ensemble = model.component.build()
        predicted = [ensemble.combine(np.stack(fold)) for fold in zip(*members, strict=True)]
    elif model.input == "series":
        predicted = [forecast_fold(task, model, fold, seed) for fold in folds]
    else:
        # A series that has no training samples of its own keeps its last value.
        predicted = [task.samples.last[fold.test] for fold in folds]
        for problem, fitted in solve(model, make_problems(task, model, validation, folds, seed)):
            predicted[problem.fold][problem.served] = problem.level(fitted.predict(problem.test))
    return [checked(values, len(fold.test)) for values, fold in zip(predicted, folds, strict=True)]


def require_applicable(task: Task, model: Model, validation: Validation) -> None:
    """Raise `NotApplicable` for a combination that has no meaning."""
    table, factory = task.table, model.component.locate()
    for member in model.members:
        require_applicable(task, member, validation)
    if table.cross_section and (
        model.input == "series" or getattr(factory, "needs_history", False)
    ):
        raise NotApplicable(f"{model.name} needs a series, and horizon=0 has separate rows")
    if getattr(factory, "needs_season", False) and table.season == 1:
        raise NotApplicable("the data has no season (dataset.season)")
    if model.input == "series" and validation.kind != "temporal":
        raise NotApplicable(f"{model.name} needs an unbroken past, which {validation.name} lacks")
    if not model.pooled and model.input != "baseline" and validation.kind == "grouped":
        raise NotApplicable("a model per series cannot be tested on unseen series")
