"""Run a time series model on a cross-section, treating its rows as consecutive periods.

This is not a valid method, and exists only to replay studies that used it. The training rows come
first, then the validation rows, then the test rows, each in the order of the file.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats, as_array, as_index
from outsample.data_contracts.features import Feature, FeatureSpec, task_features
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.fitting import FitData, checked, fit_models, fresh
from outsample.fit.folds import stream
from outsample.fit.prepare import Preparer, fit_scaler
from outsample.models.protocols import History
from outsample.specs import Model

LOOKBACK = 12


def forecast_rows(task: Task, model: Model, fold: Fold, seed: int) -> Floats:
    """Predict a fold's test rows by treating the rows of a cross-section as a time series.

    The model is fitted on the training rows in file order. It then forecasts one step for each
    validation row and then each test row. Only the test rows' forecasts are returned.
    """
    row = task.table.row[task.samples.entry]
    between = fold.test[:0] if fold.validation is None else fold.validation
    train, between, test = (
        part[np.argsort(row[part])] for part in (as_array(fold.train), between, fold.test)
    )
    target, steps = task.samples.actual[train], len(between) + len(test)
    seed = stream(seed, fold.identity)
    if model.input == "windows":
        path = _step_by_step(model, target, steps, seed)
    else:
        features = task_features(task, FeatureSpec("level"))
        kept = [
            position
            for position, column in enumerate(features.columns)
            if model.takes_features and (model.use is None or column.source in model.use)
        ]
        values = features.values[:, kept]
        preparer = Preparer(
            values[as_index(fold.prepare)],
            [features.columns[position] for position in kept],
            model.prepare,
        )
        covariates = preparer.apply(values[np.concatenate([train, between, test])])
        history = History(target, steps, covariates, 1, pd.RangeIndex(len(covariates)))
        forecaster = fresh(model, seed)
        forecaster.fit(history)
        path = checked(forecaster.forecast(history), steps)
    return path[len(between) :][np.argsort(np.argsort(row[fold.test]))]


def _step_by_step(model: Model, target: Floats, steps: int, seed: int) -> Floats:
    """Fit a sequence model on the training values `target`, and forecast `steps` values ahead.

    Each forecast is fed back as input for the next, so the model never sees a test target.
    """
    lookback = min(LOOKBACK if model.lookback == "auto" else model.lookback, len(target) - 1)
    scaler = fit_scaler(target, "zscore")
    values = list(scaler.apply(target))
    windows = np.lib.stride_tricks.sliding_window_view(np.array(values), lookback + 1)
    inputs, lag = windows[:, :-1, None], Feature("level lag 1", "level lag 1", "target")
    data = FitData(0, np.arange(1), seed, inputs, windows[:, -1], inputs[:1], columns=(lag,))
    ((_, fitted),) = fit_models(replace(model, stop_early=False), [data])
    for _ in range(steps):
        values.extend(checked(fitted.predict(np.array(values[-lookback:])[None, :, None]), 1))
    return scaler.undo(np.array(values[-steps:]))
