"""A cross-section fed to a series model as if its rows were periods.

This has no meaning, and is here to replay studies that did it. The rows come in the file's
order: first those for training, then those for validation, then those for testing.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.features import Feature, Recipe, task_features
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.fitting import Problem, checked, fresh, solve
from outsample.fit.folds import stream
from outsample.fit.prepare import Preparer, fit_scaler
from outsample.models.protocols import History
from outsample.specs import Model

LOOKBACK = 12


def forecast_rows(task: Task, model: Model, fold: Fold, seed: int) -> Floats:
    row = task.table.row[task.samples.entry]
    between = fold.test[:0] if fold.validation is None else fold.validation
    train, between, test = (
        part[np.argsort(row[part])] for part in (fold.train, between, fold.test)
    )
    target, steps = task.samples.actual[train], len(between) + len(test)
    seed = stream(seed, fold.identity)
    if model.input == "windows":
        path = _step_by_step(model, target, steps, seed)
    else:
        features = task_features(task, Recipe("level"))
        kept = [
            at
            for at, column in enumerate(features.columns)
            if model.takes_features and (model.use is None or column.source in model.use)
        ]
        values = features.values[:, kept]
        preparer = Preparer(
            values[fold.prepare], [features.columns[at] for at in kept], model.prepare
        )
        covariates = preparer.apply(values[np.concatenate([train, between, test])])
        history = History(target, steps, covariates, 1, pd.RangeIndex(len(covariates)))
        forecaster = fresh(model, seed)
        forecaster.fit(history)
        path = checked(forecaster.forecast(history), steps)
    return path[len(between) :][np.argsort(np.argsort(row[fold.test]))]


def _step_by_step(model: Model, target: Floats, steps: int, seed: int) -> Floats:
    """Each prediction is fed back as the next input, so that no test target is ever shown."""
    lookback = min(LOOKBACK if model.lookback == "auto" else model.lookback, len(target) - 1)
    scaler = fit_scaler(target, "zscore")
    values = list(scaler.apply(target))
    windows = np.lib.stride_tricks.sliding_window_view(np.array(values), lookback + 1)
    inputs, lag = windows[:, :-1, None], Feature("level lag 1", "level lag 1", "target")
    problem = Problem(0, np.arange(1), seed, inputs, windows[:, -1], inputs[:1], columns=(lag,))
    ((_, fitted),) = solve(replace(model, stop_early=False), [problem])
    for _ in range(steps):
        values.extend(checked(fitted.predict(np.array(values[-lookback:])[None, :, None]), 1))
    return scaler.undo(np.array(values[-steps:]))
