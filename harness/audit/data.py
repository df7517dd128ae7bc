"""Audit a table of data by itself, for leaks and for targets that no model can predict.

It needs no claim. Rows and columns that would stop an ordinary run are left out, with a note.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from outsample.audit.baselines import baseline_cells
from outsample.audit.checks import undeclared
from outsample.audit.checks.codes import mask_codes
from outsample.audit.checks.duplicates import check_duplicates
from outsample.audit.checks.finding import Check, Finding
from outsample.audit.checks.groups_and_time import check_keys
from outsample.audit.checks.probe import FEWEST_ROWS, Key, Rows
from outsample.audit.checks.restated import Spans, check_restated, expand_spans, spans, with_spans
from outsample.audit.checks.skill import check_against_the_past, check_skill
from outsample.config import Request, Study, compose
from outsample.data_contracts.arrays import LARGEST, Bools, Ints
from outsample.data_contracts.columns import choose_features, filter_rows
from outsample.data_contracts.dataset import Column, Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import (
    FeatureSpec,
    make_features,
    require_positive,
    target_lags,
)
from outsample.data_contracts.past import describe_past
from outsample.data_contracts.question import Question, aligned_for
from outsample.data_contracts.read import Sheet
from outsample.data_contracts.samples import Samples, make_samples
from outsample.data_contracts.table import Table, make_table
from outsample.data_contracts.task import Task, make_task
from outsample.data_contracts.time.calendar import build_calendar
from outsample.data_contracts.time.grids import NUMBERED
from outsample.data_contracts.time.parse import parse_times
from outsample.data_contracts.wording import counted, listed
from outsample.execution.workspace import Workspace

CHECKS: tuple[Check, ...] = (
    "target_restated",
    "duplicates",
    "group_overlap",
    "temporal",
    "no_skill",
)
ROW_ORDER = "row order"


def audit_data(
    dataset: Dataset,
    workspace: Workspace,
    horizon: int | None = None,
    seed: int = 0,
    study: Study | None = None,
) -> list[Finding]:
    """Check a table for leaks, an unpredictable target, and numbers that stand for missing data.

    Every check returns at least one finding, even if it sees no problem. If neither `horizon` nor
    the dataset sets a horizon, each row's target is estimated from that row's other columns. A
    series with no other columns is instead forecast one step ahead, and so is a dataset that has a
    path of `steps`. `study` holds the baselines' configs, which by default are those of any run.
    """
    study = study or compose(Request())[0]
    sheet = workspace.sheet(dataset)
    features = choose_features(dataset, sheet)
    if len(dataset.target) > 1:
        return [
            replace(finding, evidence=f"For {name}: {finding.evidence}")
            for name in dataset.target
            for finding in audit_data(
                replace(dataset, target=(name,), features=features), workspace, horizon, seed, study
            )
        ]
    dataset, sheet, notes = _usable(dataset, sheet, features)
    used = (*dataset.target, *(dataset.features or ()))
    frame, findings = mask_codes(sheet.frame, used, dataset.accept)

    horizon = dataset.horizon if horizon is None else horizon
    if horizon is None and dataset.steps:
        horizon = 1
        notes.append(f"Of the dataset's {counted(dataset.steps, 'step')}, the first is audited.")
    days = {} if horizon else spans(_unassigned(dataset, frame))
    # The ends of calendar months are four different spans apart, and such a table is a series.
    if (
        horizon is None
        and not dataset.time
        and any(len(np.unique(span)) > 4 for span in days.values())
    ):
        horizon = None if dataset.release else 0
    if horizon is None and not dataset.time and (series := _as_series(dataset, frame)):
        dataset, frame = series
        notes.append(f"No time was declared, so {dataset.time[0]} is taken as the time.")
    if horizon is None and dataset.features and not dataset.release:
        horizon = 0
    table = make_table(dataset, replace(sheet, frame=frame), horizon)
    question = Question(0) if table.cross_section else Question(horizon or 1, align=dataset.align)
    table = aligned_for(table, question)
    samples = make_samples(table, question.steps)
    samples = samples.take(np.flatnonzero(~np.isnan(samples.scale)))
    if (is_flat := _flat_series(table, question, samples)).any():
        samples = samples.take(np.flatnonzero(~is_flat[samples.series]))
        names = listed(table.series_names[is_flat])
        notes.append(f"Series that hardly moved cannot be scaled, and are left out: {names}.")
    # The fits are small, so further threads only wait for each other.
    with threadpool_limits(1):
        checked = _check_table(table, question, samples, days, study, seed)
    return findings + [_assuming(finding, notes) for finding in checked]


def _usable(
    dataset: Dataset, sheet: Sheet, features: Sequence[str]
) -> tuple[Dataset, Sheet, list[str]]:
    """Leave out the columns and rows that would stop an ordinary run.

    Return the adjusted dataset, the cleaned sheet, and a note on each change. Huge values become
    missing, and a text target with two levels becomes 0 and 1.
    """
    frame, notes, (target,) = sheet.frame[filter_rows(dataset, sheet)], [], dataset.target
    if unread := [name for name in features if name in sheet.problems]:
        notes.append(f"Left out, since not every value can be read: {listed(unread)}.")
    features = [name for name in features if name not in unread]
    placed = frame[[*dataset.time, *dataset.group]].notna().all(axis=1)
    if not placed.any():
        keys = listed([*dataset.time, *dataset.group])
        raise InputError(f"No row of {sheet.name} has a value for {keys}. Name another column.")
    if not placed.all():
        frame = frame[placed]
        notes.append(f"Left out {counted(int((~placed).sum()), 'row')} with no time or group.")
    for name in (target, *features):
        if frame[name].dtype.kind == "f" and (infinite := frame[name].abs() >= LARGEST).any():
            frame[name] = frame[name].mask(infinite)
            notes.append(f'Values of "{name}" from {LARGEST:g} in size count as missing.')
    if frame[target].dtype.kind not in "iufM" and frame[target].nunique() == 2:
        codes, levels = pd.factorize(frame[target], sort=True)
        frame[target] = np.where(codes < 0, np.nan, codes)
        notes.append(f'"{target}" counts as 1 for {levels[1]} and 0 for {levels[0]}.')
    roles = {role: getattr(dataset, role) for role in ("known", "static")}
    dataset = replace(
        dataset,
        features=tuple(features),
        filter={},
        columns={name: Column(rule.type) for name, rule in dataset.columns.items()},
        gaps=True,
        weight=None,
        **{role: tuple(set(names) - set(unread)) for role, names in roles.items()},  # type: ignore[arg-type]
    )
    return dataset, replace(sheet, frame=frame), notes


def _as_series(dataset: Dataset, frame: pd.DataFrame) -> tuple[Dataset, pd.DataFrame] | None:
    """Treat a table that has only a target, and perhaps its dates, as a time series.

    Return the dataset with its time column set, and the frame. Without dates, the order of the rows
    is added as that column. Return None if the table has other features.
    """
    features = dataset.features or ()
    if len(features) > 1:
        return None
    by = [frame[name] for name in dataset.group] or np.zeros(len(frame))
    for key in undeclared.times(_unassigned(dataset, frame)):
        repeats = frame.duplicated([*dataset.group, key.name]).any()
        if set(features) <= {key.name} and key.codes.min() >= 0 and not repeats:
            frequency = dataset.frequency
            try:
                build_calendar(
                    parse_times(frame, key.columns, ""),
                    "",
                    frequency,
                    regular=True,
                    series=frame.groupby(by).ngroup().to_numpy(),
                )
            except InputError:  # Uneven times, of which only the order can be used.
                frequency = NUMBERED
            return replace(dataset, time=key.columns, features=(), frequency=frequency), frame
    if features:
        return None
    order = frame.groupby(by).cumcount().to_numpy()
    return replace(dataset, time=(ROW_ORDER,)), frame.assign(**{ROW_ORDER: order})


def _flat_series(table: Table, question: Question, samples: Samples) -> Bools:
    """Mark the series that a run would set aside, if it tested the later half of `samples`."""
    if not table.panel or not len(samples):
        return np.zeros(len(table.series_names), dtype=bool)
    later = np.arange(len(samples) // 2, len(samples))
    past = describe_past(table, int(samples.origin[later[0]]))
    return Task(table, question, samples, later, past).series_weights(scaled=True) == 0


def _check_table(
    table: Table, question: Question, samples: Samples, days: Spans, study: Study, seed: int
) -> list[Finding]:
    horizon = question.horizon
    if len(samples) < FEWEST_ROWS or not np.ptp(samples.actual):
        need = f"{FEWEST_ROWS} rows with a target that varies, and there are {len(samples):,}"
        constant = " with one value" if len(samples) >= FEWEST_ROWS else ""
        return [_unchecked(check, f"The check needs {need}{constant}.") for check in CHECKS]
    rows = _rows(table, samples, question)
    in_file = rows.without([name for name in rows.names if name not in table.features])
    times, groups = _keys(table, samples, in_file, horizon)
    # A time that is a label stays, since a model can use it.
    labels = [name for name in undeclared.labels(in_file) if all(name != t.name for t in times)]
    texts = [c.name for c in in_file.columns if c.name in labels and c.levels is not None]

    nothing = "The check needs columns besides the target, its time and the rows' labels."
    restated = [_unchecked("target_restated", nothing)]
    series = groups + undeclared.panels(in_file, times)
    if (searched := with_spans(in_file, days) if table.cross_section else in_file).columns:
        restated = check_restated(searched, times, series, seed)
        restated = [expand_spans(finding, days, table.dataset.time) for finding in restated]
    twins = [_unchecked("duplicates", nothing)]
    if in_file.without(ignored := [*labels, *(key.name for key in times)]).columns:
        twins = check_duplicates(in_file, ignored, seed)

    # A formula would hide what the split does once its columns are gone.
    rows = rows.without(texts)
    dropped = [name for one in restated if one.status == "found" for name in one.figures["drop"]]
    dropped = list(dict.fromkeys(dropped))
    fair, notes = rows.without(dropped), []
    if dropped:
        notes = [f"The columns that restate the target are left out: {listed(dropped)}."]
    by_group = check_keys("group_overlap", fair, groups if table.cross_section else [], seed) or [
        _unchecked(
            "group_overlap",
            "No column looks like a subject. If rows share one, name its column with --group."
            if table.cross_section
            else "A forecast is for the series that it was trained on. To test on unseen groups, "
            "name them with --group, at horizon 0.",
        )
    ]
    by_time = check_keys("temporal", fair, times, seed) or [
        _unchecked("temporal", "No column looks like a time. If one is, name it with --time.")
    ]
    honest = [key for key in (*times, *groups) if key.declared and np.ptp(key.codes)]
    baselines = baseline_cells(study, table, horizon)
    skill = check_skill(rows, honest[0] if honest else None, baselines, seed)
    if table.cross_section and skill.status == "clear" and times and times[0].certain:
        skill = check_against_the_past(rows, times[0], series, table, study, seed) or skill
    if dropped and skill.status != "clear":  # The probes cannot learn every formula.
        evidence = f"The formula in {listed(dropped)} beats any trivial baseline."
        skill = Finding("no_skill", "clear", evidence, tuple(dropped))
    return [*restated, *twins, *(_assuming(one, notes) for one in by_group + by_time), skill]


def _rows(table: Table, samples: Samples, question: Question) -> Rows:
    """Build the features that an ordinary run would give a model, with each sample's target."""
    dataset, recipe, task = table.dataset, FeatureSpec("level"), None
    if not table.cross_section:
        if dataset.learn == "growth":
            require_positive(table)
        task = replace(make_task(table, question), samples=samples, test=np.arange(len(samples)))
        scaled = table.panel and dataset.learn != "growth"
        recipe = FeatureSpec(dataset.learn, *target_lags(task), scaled)
    features = make_features(table, samples, recipe)
    position: Ints = table.row[samples.entry]
    name = dataset.target[0]
    return Rows(
        name, samples.actual, features.values, features.columns, position, task, recipe.learn
    )


def _keys(table: Table, samples: Samples, rows: Rows, horizon: int) -> tuple[list[Key], list[Key]]:
    """Find the columns by which to split the rows, and return (time columns, group columns).

    Each `Key` gives every sample's period or group. They are the dataset's declared time and group.
    If either is not declared, the columns that look like a time or a group are used.
    """
    dataset = table.dataset
    # Separate rows can be trained on only from the period after their own.
    overlap = max(horizon, 1) + table.delay()
    times = [Key(dataset.time, samples.time, ordered=True, overlap=overlap)]
    if not dataset.time:
        times = undeclared.times(_unassigned(dataset, table.sheet.frame).iloc[rows.position])
    groups = [Key(dataset.group, samples.series, ordered=False)]
    if not dataset.group:
        groups = undeclared.subjects(rows.without([key.name for key in times]))
    return times, groups


def _unassigned(dataset: Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns in which to look for a time column that the user did not declare.

    These are all the columns, including dates, except the dataset's target, group and `drop` ones.
    """
    return frame.drop(columns=[*dataset.target, *dataset.group, *dataset.drop])


def _unchecked(check: Check, need: str) -> Finding:
    return Finding(check, "not_checked", need)


def _assuming(finding: Finding, notes: Sequence[str]) -> Finding:
    if finding.status == "not_checked":
        return finding
    return replace(finding, assumptions=(*finding.assumptions, *notes))
