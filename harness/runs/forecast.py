"""Forecast the next periods with one of a run's models, fitted on everything known."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.components import Component
from outsample.config import Catalog, Study, expand
from outsample.config.compose import load_option, quantile_levels
from outsample.config.options import Option
from outsample.data_contracts.arrays import Ints, as_index
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.features import covariates
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.samples import Samples, make_samples, row_samples, samples_at
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Task
from outsample.data_contracts.vintages import END_OF_TIME
from outsample.data_contracts.wording import counted, listed, suggest
from outsample.execution.workspace import Workspace
from outsample.fit.conformal import calibrate, with_uncertainty
from outsample.fit.isolation import isolated
from outsample.fit.predict import feature_sources, predict_folds, require_applicable
from outsample.fit.search import search
from outsample.runs.run import best_cell
from outsample.schemes import Sliding
from outsample.scoring.results import prediction_notes
from outsample.scoring.task_result import entrant_name
from outsample.specs import Cell, Model, Validation

FEWEST_IDLE_PERIODS = 3
"""A series has ended if it has had no value for this many periods, and for a whole season."""
IN_TIME = Validation("rolling", Component("outsample.schemes.Rolling"))


@dataclass(frozen=True, eq=False)
class Forecast:
    """A forecast with its intervals, the history before it, and notes for the reader."""

    table: pd.DataFrame
    """A row per series and period, or per new row: `group`, `time`, `step` or `row`, `model`,
    `predicted`, `low`, `high` and any quantiles, such as `q0.1`."""
    history: pd.DataFrame
    """The target's past values for the chart, in the columns `group`, `time` and `actual`."""
    notes: list[str]


def forecast_study(
    study: Study,
    questions: Sequence[Mapping[str, Any]],
    workspace: Workspace,
    model: str | None,
    steps: int | None,
    level: float,
    quantiles: Sequence[float] | None = None,
) -> Forecast:
    """Forecast with the named model, or else with the run's best model under its honest scheme.

    `questions` is the list of that name in the run's manifest, with each task's ranking. The task
    with the longest horizon is used. `level` is the coverage of the intervals, such as 0.9.
    `quantiles` are the levels to add, by default those of the run.
    """
    if not 0 < level < 1 or (steps is not None and steps < 1):
        raise InputError("Give a level between 0 and 1, such as 0.9, and at least one step.")
    if len(datasets := list(dict.fromkeys(question["dataset"] for question in questions))) > 1:
        raise InputError(
            f"The run has several datasets: {listed(datasets)}. Choose one with --dataset."
        )
    question = max(questions, key=lambda question: question["horizon"])
    if model is None and not question["ranking"]:
        raise InputError(
            "The run has no honest scheme, so it has no honest winner. Name a model with --model."
        )
    if model is not None:
        study = study.with_options("model", [_model_option(study, model)])
    if quantiles is not None:
        study = replace(study, quantiles=quantile_levels(quantiles))
    chosen = [option for option in study.options["dataset"] if option.name == question["dataset"]]
    cells = [
        cell
        for cell in expand(study.with_options("dataset", chosen), workspace.table)
        if cell.question.horizon == question["horizon"] and model in (None, cell.model.name)
    ]
    cell = replace(best_cell(cells, question), interval=level)
    result = forecast(workspace.task(cell), workspace.folds(cell).folds, cell, steps)
    how = "as named" if model else f"the winner under {question['leading'] or cell.validation.name}"
    heading = f"Forecast by {entrant_name(*cell.entrant)}, {how}, with {level:.0%} intervals."
    return replace(result, notes=[heading, *result.notes])


def _model_option(study: Study, name: str) -> Option:
    """Return the named model's config, from the study or else from its YAML file."""
    if option := study.model_option(name):
        return replace(option, stage="")
    if name not in (configured := Catalog.here().names("model")):
        in_run = [option.name for option in study.options["model"]]
        raise InputError(f'There is no model "{name}". {suggest(name, [*in_run, *configured])}')
    return load_option("model", name)


def forecast(tested: Task, folds: Sequence[Fold], cell: Cell, steps: int | None) -> Forecast:
    """Fit a cell's model on the known data, and forecast `steps` periods with its quantiles.

    By default `steps` is the horizon that was tested. For a cross-section, the rows that have no
    target are estimated instead. `tested` and `folds` are the task and the folds on which the run
    evaluated the cell.
    """
    table, notes = tested.table, list[str]()
    if table.cross_section:
        question, future = tested.question, _new_rows(table)
        validation = replace(cell.validation, leaks=())
    else:
        question = replace(tested.question, horizon=steps or tested.question.horizon, first_step=1)
        validation = IN_TIME
        future = _next_periods(table, question.steps, notes)
        if question.horizon > tested.question.horizon:
            notes.append(f"The run compared the models only to step {tested.question.horizon}.")
    known = make_samples(table, question.steps)
    test = len(known) + np.flatnonzero(~np.isnan(future.scale))
    if not len(test) or not len(known) or known.step.max() < question.horizon:
        raise InputError(f"The history is too short for {counted(question.horizon, 'step')} ahead.")
    # The history of the run, so that the model gets the features that it was tested with.
    task = Task(table, question, known.join(future), test, tested.past)
    if not table.cross_section:
        notes += _missing_inputs(task, cell.model, test)

    train = np.arange(len(known))
    if isinstance(cell.validation.scheme, Sliding):  # The window is part of what was tested.
        window = int(np.ptp(tested.samples.time[as_index(folds[-1].train)])) + 1
        train = train[known.time > known.time[-1] - window]
        sliding = Component("outsample.schemes.Sliding", {"window": window})
        validation = replace(validation, component=sliding)
    cutoff = None if table.cross_section else int(future.origin[0])
    fold = Fold(train, np.arange(len(known)), train, test, (0,), 0, cutoff)
    cell = replace(cell, validation=validation)
    try:
        require_applicable(task, cell.model, validation)
        with isolated(cell.model, cell.optimizer.proxy):
            model = cell.model
            if cell.optimizer.component:
                model = search(task, cell, fold, range(1))[0]
            made = predict_folds(task, model, validation, [fold], cell.seed, None, cell.own_levels)
            calibration = list(calibrate(task, cell, model, [fold], has_first_fold=True))
    except NotApplicable as error:
        raise InputError(f"{cell.model.name} cannot forecast here: {error}.") from None
    prediction = with_uncertainty(task, cell, [fold], made, calibration)
    notes += [f"{cell.model.name}: {note}." for note in prediction_notes(task, cell, prediction)]
    frame = _labelled(table, future).assign(
        model="naive", predicted=future.last, **dict.fromkeys(cell.level_columns, np.nan)
    )
    frame.loc[test - len(known), "model"] = cell.model.name
    for column, values in prediction.columns.items():
        frame.loc[test - len(known), column] = values
    if len(test) < len(future):
        short = table.series_names[np.unique(future.series[np.isnan(future.scale)])]
        notes.append(
            f"Too short or too flat for a model, so kept at the last value: {listed(short)}."
        )
    keys = ("row",) if table.cross_section else ("group", "step")
    order = [name for name in keys if name in frame]
    return Forecast(frame.sort_values(order, ignore_index=True), _history(table), notes)


def _new_rows(table: Table) -> Samples:
    """Build the samples to estimate in a cross-section: one for each row whose target is empty."""
    entries = np.flatnonzero(np.isnan(table.target))
    if not len(entries):
        raise InputError(
            f"Every row of {table.sheet.name} has a target, so there is nothing to estimate. "
            "Add the new rows to the file with an empty target."
        )
    return row_samples(table, entries)


def _next_periods(table: Table, steps: range, notes: list[str]) -> Samples:
    """Build a sample to forecast for each series and each of the `steps` ahead.

    The origin is the period in which the data's newest value was first published. Series whose
    values stopped long ago are skipped. Remarks for the user, such as which series were skipped,
    are appended to `notes`.
    """
    vintages, calendar = table.vintages(), table.calendar
    assert calendar is not None
    end, first_releases = int(vintages.period.max()), vintages.firsts
    origin = int(vintages.released[first_releases][vintages.period[first_releases] == end].max())
    if origin > end:
        newest, out = map(calendar.describe, (end, origin))
        notes.append(f"The value for {newest} is out in {out}, so the forecast starts after that.")
    series = np.arange(len(table.series_names))
    behind = end - vintages.latest(series, np.full(len(series), origin))
    idle = behind >= max(table.season, FEWEST_IDLE_PERIODS)
    if idle.any():
        notes.append(f"Not forecast, since they have ended: {listed(table.series_names[idle])}.")
    if (stale := ~idle & (behind > 0)).any():
        names = listed(table.series_names[stale])
        notes.append(f"Forecast from an older value, with wider intervals: {names}.")
    step = np.repeat(np.array(steps), (~idle).sum())
    series = np.tile(series[~idle], len(steps))
    absent = np.full(len(step), -1)
    return samples_at(table, absent, series, step, origin + step, np.full(len(step), END_OF_TIME))


def _missing_inputs(task: Task, model: Model, test: Ints) -> Iterator[str]:
    """Yield a warning for each input of the model that is missing for the samples in `test`.

    Such an input is imputed. But if a column that should be known in advance, such as a holiday, is
    missing for a forecast period, this raises `InputError`.
    """
    table, samples, calendar = task.table, task.samples, task.table.calendar
    assert calendar is not None
    used = {name for part in model.with_members() for name in feature_sources(task, part)}
    series, time, lacking = samples.series[test], samples.time[test], []
    for feature, values in covariates(table, series, samples.origin[test], time):
        missing = np.isnan(values)
        if feature.source not in used or not missing.any():
            continue
        whose = (
            f" of {listed(table.series_names[np.unique(series[missing])])}" if table.panel else ""
        )
        if feature.role == "known":
            when = np.unique(table.on_calendar(series, time)[missing])
            periods = listed(list(map(calendar.describe, when)))
            lacking.append(f'"{feature.name}" for {periods}{whose}')
        else:
            yield f'The newest "{feature.name}"{whose} is missing, which weakens the forecast.'
    if lacking:
        raise InputError(
            f"{model.name} needs the values known in advance, and {table.sheet.name} lacks "
            f"{'; '.join(lacking)}. Add those rows with an empty target, or forecast fewer steps."
        )


def _labelled(table: Table, samples: Samples) -> pd.DataFrame:
    """Return a frame with a row per sample, and the columns that identify it in a forecast.

    They are `group` and `time` if the table has them, and `step` (the periods ahead). A
    cross-section has `row` (the row's position in the data) in place of `step`.
    """
    columns = {"row": table.row[samples.entry]} if table.cross_section else {}
    if table.grouped:
        columns["group"] = table.series_names[samples.series]
    if table.calendar is not None:
        columns["time"] = table.labels(samples.series, samples.time)
    return pd.DataFrame(columns if table.cross_section else columns | {"step": samples.step})


def _history(table: Table) -> pd.DataFrame:
    """Return each series' target values, as last revised, in the columns `group`, `time`, `actual`.

    The frame is empty for a cross-section.
    """
    if table.cross_section or table.calendar is None:
        return pd.DataFrame()
    vintages = table.vintages()
    final = vintages.finals
    return pd.DataFrame(
        {
            "group": table.series_names[vintages.series[final]],
            "time": table.labels(vintages.series[final], vintages.period[final]),
            "actual": vintages.values[final],
        }
    )
