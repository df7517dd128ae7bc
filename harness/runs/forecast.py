"""Forecasting: one of a run's models, fitted on everything known."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from outsample.components import Component
from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.features import covariates
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.samples import Samples, make_samples, row_samples, samples_at
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Question, Task
from outsample.data_contracts.vintages import END_OF_TIME
from outsample.data_contracts.wording import counted, listed
from outsample.fit.intervals import calibrate, errors_needed, half_widths
from outsample.fit.predict import feature_sources, predict_folds, require_applicable
from outsample.fit.search import search
from outsample.fit.threads import contained
from outsample.schemes import Sliding
from outsample.specs import Cell, Model, Validation

FEWEST_IDLE_PERIODS = 3
IN_TIME = Validation("rolling", Component("outsample.schemes.Rolling"))


@dataclass(frozen=True, eq=False)
class Forecast:
    table: pd.DataFrame
    """A row per series and period, or per new row: `group`, `time`, `step` or `row`, `model`,
    `predicted`, `low` and `high`."""
    history: pd.DataFrame
    """`group`, `time` and `actual`, for a chart."""
    notes: list[str]


def forecast(
    tested: Task, folds: Sequence[Fold], cell: Cell, steps: int | None, level: float
) -> Forecast:
    """The next `steps` periods (by default the tested horizon), or the rows that have no target.

    `tested` and `folds` are the cell's own, from the run.
    """
    table, notes = tested.table, list[str]()
    if table.cross_section:
        question, future = tested.question, _new_rows(table)
        validation = replace(cell.validation, leaks=())
    else:
        question, validation = Question(steps or tested.question.horizon, path=True), IN_TIME
        future = _next_periods(table, question.steps, notes)
        if question.horizon > tested.question.horizon:
            notes.append(f"The run compared the models only to step {tested.question.horizon}.")
    known = make_samples(table, question.steps)
    asked = len(known) + np.arange(len(future))
    test = asked[~np.isnan(future.scale)]
    if not len(test) or not len(known) or known.step.max() < question.horizon:
        raise InputError(f"The history is too short for {counted(question.horizon, 'step')} ahead.")
    # The history of the run, so that the model gets the features that it was tested with.
    task = Task(table, question, known.join(future), test, tested.history)
    if not table.cross_section:
        notes += _missing_inputs(task, cell.model, test)

    train = np.arange(len(known))
    if isinstance(cell.validation.scheme, Sliding):  # The window is part of what was tested.
        window = int(np.ptp(tested.samples.time[folds[-1].train])) + 1
        train = train[known.time > known.time[-1] - window]
        sliding = Component("outsample.schemes.Sliding", {"window": window})
        validation = replace(validation, component=sliding)
    cutoff = None if table.cross_section else int(future.origin[0])
    fold, cell = (
        Fold(train, np.arange(len(known)), train, test, (0,), 0, cutoff),
        replace(cell, validation=validation),
    )
    try:
        require_applicable(task, cell.model, validation)
        with contained(cell.model, cell.optimizer.proxy):
            model = (
                search(task, cell, fold, range(1))[0] if cell.optimizer.component else cell.model
            )
            (predicted,) = predict_folds(task, model, validation, [fold], cell.seed)
            (errors,) = calibrate(task, model, validation, [fold], cell.seed, first=True)
    except NotApplicable as error:
        raise InputError(f"{cell.model.name} cannot forecast here: {error}.") from None
    half = half_widths(task, errors, test, level, in_time=not table.cross_section)
    if np.isnan(half).any():
        notes.append(
            f"No interval for {counted(int(np.isnan(half).sum()), 'forecast')}: a {level:.0%} "
            f"interval needs {errors_needed(level)} earlier errors, and the data gives fewer."
        )
    frame = _labelled(table, future).assign(
        model="naive", predicted=future.last, low=np.nan, high=np.nan
    )
    frame.loc[test - len(known), "model"] = cell.model.name
    frame.loc[test - len(known), ["predicted", "low", "high"]] = np.column_stack(
        [predicted, predicted - half, predicted + half]
    )
    if len(test) < len(asked):
        short = table.series_names[np.unique(future.series[np.isnan(future.scale)])]
        notes.append(
            f"Too short or too flat for a model, so kept at the last value: {listed(short)}."
        )
    order = [
        name for name in (("row",) if table.cross_section else ("group", "step")) if name in frame
    ]
    return Forecast(frame.sort_values(order, ignore_index=True), _history(table), notes)


def _new_rows(table: Table) -> Samples:
    entries = np.flatnonzero(np.isnan(table.target))
    if not len(entries):
        raise InputError(
            f"Every row of {table.sheet.name} has a target, so there is nothing to estimate. "
            "Add the new rows to the file with an empty target."
        )
    return row_samples(table, entries)


def _next_periods(table: Table, steps: range, notes: list[str]) -> Samples:
    """From the origin at which the last value is out, for the series that are still going."""
    record, calendar = table.record(), table.calendar
    assert calendar is not None
    end, first = int(record.period.max()), record.firsts
    origin = int(record.released[first][record.period[first] == end].max())
    if origin > end:
        notes.append(
            f"The value for {calendar.describe(end)} is out in {calendar.describe(origin)}, "
            "so the forecast starts after that."
        )
    series = np.arange(len(table.series_names))
    behind = end - record.latest(series, np.full(len(series), origin))
    idle = behind >= max(table.season, FEWEST_IDLE_PERIODS)
    if idle.any():
        notes.append(f"Not forecast, since they have ended: {listed(table.series_names[idle])}.")
    if (stale := ~idle & (behind > 0)).any():
        names = listed(table.series_names[stale])
        notes.append(f"Forecast from an older value, with wider intervals: {names}.")
    step, series = np.repeat(np.array(steps), (~idle).sum()), np.tile(series[~idle], len(steps))
    absent = np.full(len(step), -1)
    return samples_at(table, absent, series, step, origin + step, np.full(len(step), END_OF_TIME))


def _missing_inputs(task: Task, model: Model, test: Ints) -> Iterator[str]:
    """Refuse without the values known in advance, and note any other input that is imputed."""
    table, samples, calendar = task.table, task.samples, task.table.calendar
    assert calendar is not None
    used = {name for own in (model, *model.members) for name in feature_sources(task, own)}
    series, time, lacking = samples.series[test], samples.time[test], []
    for feature, values in covariates(table, series, samples.origin[test], time):
        missing = np.isnan(values)
        if feature.source not in used or not missing.any():
            continue
        whose = (
            f" of {listed(table.series_names[np.unique(series[missing])])}" if table.panel else ""
        )
        if feature.role == "known":
            periods = listed([calendar.describe(period) for period in np.unique(time[missing])])
            lacking.append(f'"{feature.name}" for {periods}{whose}')
        else:
            yield f'The newest "{feature.name}"{whose} is missing, which weakens the forecast.'
    if lacking:
        raise InputError(
            f"{model.name} needs the values known in advance, and {table.sheet.name} lacks "
            f"{'; '.join(lacking)}. Add those rows with an empty target, or forecast fewer steps."
        )


def _labelled(table: Table, samples: Samples) -> pd.DataFrame:
    columns = {"row": table.row[samples.entry]} if table.cross_section else {}
    if table.grouped:
        columns["group"] = table.series_names[samples.series]
    if table.calendar is not None:
        columns["time"] = table.calendar.labels(samples.time)
    return pd.DataFrame(columns if table.cross_section else columns | {"step": samples.step})


def _history(table: Table) -> pd.DataFrame:
    if table.cross_section or table.calendar is None:
        return pd.DataFrame()
    record = table.record()
    final = record.finals
    return pd.DataFrame(
        {
            "group": table.series_names[record.series[final]],
            "time": table.calendar.labels(record.period[final]),
            "actual": record.values[final],
        }
    )
