"""Run time series models, such as ARIMA, on each series as it was known at the origin."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, as_array, partition
from outsample.data_contracts.features import Feature, covariates
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.data_contracts.vintages import END_OF_TIME
from outsample.fit.design import learns
from outsample.fit.fitting import checked, checked_quantiles, fresh
from outsample.fit.folds import stream
from outsample.fit.parts import series_identity
from outsample.fit.prepare import Preparer
from outsample.models.protocols import History
from outsample.specs import Model


@dataclass(frozen=True, eq=False)
class _Series:
    """Supplies a time series model with the target and covariates of one series.

    `number` is the series' index in the table. The data runs from period `first` to period `end`.
    """

    task: Task
    model: Model
    number: int
    first: int
    end: int

    @cached_property
    def covariates(self) -> tuple[list[Feature], Floats]:
        """The covariates' descriptions, and their values as period × feature.

        Each period has the values that were known one full horizon before it. So the covariates of
        every forecast step are known at the origin.
        """
        time = np.arange(self.first, self.end + 1)
        used = []
        if self.model.takes_features:
            series, use = np.full(len(time), self.number), self.model.use
            columns = covariates(self.task.table, series, time - self.task.question.horizon, time)
            used = [pair for pair in columns if use is None or pair[0].source in use]
        values = np.array([values for _, values in used]).reshape(len(used), len(time))
        return [feature for feature, _ in used], values.T

    def target(self, last: int, origin: int) -> tuple[int, Floats]:
        """Return the first usable period, and the target from there to `last` as known at `origin`.

        The values are logarithms if the model learns growth.
        """
        periods = np.arange(self.first, last + 1)
        values = self.task.table.vintages().at(np.full(len(periods), self.number), periods, origin)
        # The first periods have no covariates yet. Up to half the history is left out for that.
        begins = (~np.isnan(self.covariates[1][: len(periods)])).argmax(axis=0)
        skip = begins[2 * begins < len(periods)].max(initial=0)
        skip += int((~np.isnan(values[skip:])).argmax())
        growth = learns(self.task, self.model) == "growth"
        return self.first + skip, np.log(values[skip:]) if growth else values[skip:]

    def history(
        self, last: int, origin: int, steps: int, preparer: Preparer | None
    ) -> tuple[History, Preparer]:
        table = self.task.table
        start, target = self.target(last, origin)
        columns, values = self.covariates
        values = values[start - self.first : last + steps + 1 - self.first]
        preparer = preparer or Preparer(values[: len(target)], columns, self.model.prepare)
        times = table.labels(self.number, np.arange(start, last + steps + 1))
        return History(target, steps, preparer.apply(values), table.season, times), preparer


def forecast_fold(
    task: Task, model: Model, fold: Fold, seed: int, levels: Sequence[float] = ()
) -> Floats:
    """Forecast a fold's test samples with a time series model, one series at a time.

    The result has a column per test sample. Its first row is the point forecasts, and then comes a
    row for the model's quantile at each of `levels`.
    """
    samples, trained = task.samples, as_array(fold.train)
    trains = {series: trained[rows] for series, rows in partition(samples.series[trained])}
    predicted = np.empty((1 + len(levels), len(fold.test)))
    for series, rows in partition(samples.series[fold.test]):
        train = trains.get(series, trained[:0])
        predicted[:, rows] = _forecast_series(
            task, model, fold, seed, train, fold.test[rows], levels
        )
    return np.exp(predicted) if learns(task, model) == "growth" else predicted


def _forecast_series(
    task: Task,
    model: Model,
    fold: Fold,
    seed: int,
    train: Ints,
    test: Ints,
    levels: Sequence[float],
) -> Floats:
    samples, number = task.samples, int(task.samples.series[test[0]])
    start = (
        samples.last_period[train]
        if len(train)
        else task.table.vintages().start(np.array([number]))
    )
    first = min(start.min(), samples.last_period[test].min())
    series = _Series(task, model, number, int(first), int(samples.time[test].max()))
    identity = series_identity(task, number)
    forecaster = preparer = None
    if len(train) and model.tags.updates:
        # Later than the cutoff only under a leak switch.
        cutoff = -END_OF_TIME if fold.cutoff is None else fold.cutoff
        known = max(int(samples.released[train].max()), cutoff)
        last = min(int(samples.time[train].max()), series.end)
        history, preparer = series.history(last, known, 0, None)
        forecaster = fresh(model, stream(seed, (*fold.identity, identity)))
        forecaster.fit(history)

    predicted = np.empty((1 + len(levels), len(test)))
    for origin, rows in partition(samples.origin[test]):
        last = int(samples.last_period[test[rows[0]]])
        ahead = samples.time[test[rows]] - last
        history, _ = series.history(last, origin, int(ahead.max()), preparer)
        current = forecaster
        if current is None:
            current = fresh(model, stream(seed, (origin, identity)))
            current.fit(history)
        paths = [checked(current.forecast(history), history.steps)]
        if levels:
            quantiles = current.forecast_quantiles(history, levels)
            paths += checked_quantiles(quantiles, history.steps, levels)
        predicted[:, rows] = np.array(paths)[:, ahead - 1]
    return predicted
