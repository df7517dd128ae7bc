"""`no_skill`: whether a plain model beats the trivial baselines."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.audit.baselines import baseline_cells
from outsample.audit.checks import probe
from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.probe import Key, Rows
from outsample.config import Study
from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.features import Feature, seasons_back
from outsample.data_contracts.question import Question
from outsample.data_contracts.samples import make_samples
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Task
from outsample.data_contracts.time.calendar import Calendar
from outsample.data_contracts.time.grids import NUMBERED, Steps
from outsample.scoring.statistics import equal_loss_test
from outsample.specs import Cell

LEAST_SKILL = 0.01
PLAIN_SKILL = 0.05
ASSUMPTION = "Ridge and boosted trees stand for the models. Another model may do better."
PAST_IS_KNOWN = "Each series has one row per period, so its earlier targets are taken to be known."


def check_skill(rows: Rows, key: Key | None, baselines: Sequence[Cell], seed: int) -> Finding:
    """Test whether the better of the two probes beats the best of the `baselines`.

    `key` gives each row's period or group, and the probes are tested on later periods or unseen
    groups. If it is None, the split is random.
    """
    positions = probe.sample(len(rows), seed, key)
    rows, key = rows.take(positions), key and key.take(positions)
    folds = probe.honest_folds(key, seed) if key else probe.random_folds(len(rows), seed)
    if not folds or probe.training_size(folds) < probe.FEWEST_ROWS / 2:
        need = "A test of skill needs more rows to train on, from earlier periods or other groups."
        return Finding("no_skill", "not_checked", need)
    if not np.ptp(rows.target):
        need = f"A test of skill needs a target that varies in a sample of {len(rows):,} rows."
        return Finding("no_skill", "not_checked", need)
    test = probe.tested(folds)
    models = probe.squared_errors(rows, probe.predictions(rows, folds))[:, test]
    rivals = probe.squared_errors(rows, probe.baseline_predictions(rows, folds, baselines))[:, test]
    model, rival = models.mean(axis=1).argmin(), rivals.mean(axis=1).argmin()
    pair = np.stack([rivals[rival], models[model]])
    trivial, error = map(math.sqrt, pair.mean(axis=1))
    skill = 1 - error / trivial if trivial else 0.0
    overlap = 0
    if key and (units := key.units(rows, test)).count > probe.FEWEST_ROWS:
        pair, overlap = units.losses(pair), units.overlap
    p = float(equal_loss_test(pair[:1], pair[1:], overlap)[1][0])
    baseline = baselines[rival].model.name

    status: Status = "clear"
    verdict = f"That is {skill:.0%} lower" + ("." if math.isnan(p) else f" (p = {p:.2g}).")
    if skill <= LEAST_SKILL:
        status, verdict = "found", "The baseline is as good, or within 1%."
    elif not p < (0.5 if skill >= PLAIN_SKILL else 0.1):
        status, verdict = "needs_judgement", f"{verdict} A gain of this size could be chance."
    how = "Under a random split"
    if key:
        how = "Trained on earlier periods" if key.ordered else f'On unseen values of "{key.name}"'
    evidence = (
        f"{how}, the best trivial baseline ({baseline}) has "
        f"{'RMSE' if (rows.scale == 1).all() else 'scaled RMSE'} {trivial:.4g} on {len(test):,} "
        f"test rows, and the better of two plain models ({probe.PROBES[model]}) has {error:.4g}. "
        f"{verdict}"
    )
    figures = {
        "baseline": baseline,
        "model": probe.PROBES[model],
        "rmse_baseline": trivial,
        "rmse": error,
        "skill": skill,
        "p": None if math.isnan(p) else p,
        "n": len(test),
    }
    return Finding("no_skill", status, evidence, (), (ASSUMPTION,), figures)


def check_against_the_past(
    rows: Rows, time: Key, groups: Sequence[Key], table: Table, study: Study, seed: int
) -> Finding | None:
    """Test whether the probes beat baselines that use past targets, such as the last value.

    This is for a dated `table` whose target is predicted from the other columns of the same row.
    Returns a finding if the probes do not clearly win, and otherwise None. It also returns None
    unless the table is one series, or one per group, with a single row per period. `time` gives
    each row's period, and `groups` holds the columns that may tell its series apart.
    """
    choices = [key.codes for key in groups if key.declared] or [
        np.zeros_like(time.codes),
        *(key.codes for key in groups),
    ]
    indexes = (pd.MultiIndex.from_arrays([series, time.codes]) for series in choices)
    if (index := next((index for index in indexes if index.is_unique), None)) is None:
        return None
    series = index.get_level_values(0).to_numpy()
    table = _as_series(table, rows, series, time)
    samples = make_samples(table, range(1, 2))
    if len(samples) < max(probe.FEWEST_ROWS, len(rows) / 2):
        return None
    # The errors stay in the target's units, like those of the rows themselves.
    samples = replace(samples, scale=np.ones(len(samples))).take(table.row[samples.entry].argsort())
    positions, back = table.row[samples.entry], seasons_back(table, samples, table.season)
    before, seasonal = (
        index.get_indexer(pd.MultiIndex.from_arrays([samples.series, period]))
        for period in (samples.last_period, samples.time - back)
    )
    seasonal = np.where(seasonal < 0, before, seasonal)
    task = Task(table, Question(1), samples, np.arange(len(samples)))
    levels = replace(rows.take(positions), task=task)
    # Columns may explain the target's moves and not its level, so the probes get both chances.
    changes = _as_changes(levels, rows, before, seasonal)
    if series.any():
        changes = changes.with_key(Key(("each series",), series[positions], ordered=False))
    findings, baselines = [], baseline_cells(study, table, 1)
    for form in (levels, changes):
        findings.append(check_skill(form, time.take(positions), baselines, seed))
        if findings[-1].status in ("clear", "not_checked"):
            return None
    best = max(findings, key=lambda finding: finding.figures["skill"])
    return replace(best, columns=time.columns, assumptions=(*best.assumptions, PAST_IS_KNOWN))


def _as_series(table: Table, rows: Rows, series: Ints, time: Key) -> Table:
    """Turn the target of a table of separate rows into series, on which baselines can be run.

    `series` gives the series number of each of the `rows`, and `time` its period. The new table's
    `row` is the position in `rows`.
    """
    order = np.lexsort((time.codes, series))
    return Table(
        replace(table.dataset, start=None, last=None, align="calendar"),
        table.sheet,
        cross_section=False,
        row=order,
        series=series[order],
        series_names=pd.RangeIndex(series.max() + 1),
        calendar=table.calendar or Calendar(NUMBERED, "period", 1, Steps(1)),
        period=time.codes[order],
        release=None,
        target=rows.target[order],
        features={},
        notes=(),
    )


def _as_changes(levels: Rows, rows: Rows, before: Ints, seasonal: Ints) -> Rows:
    """Return a copy of `levels` on which probes learn the target's change instead of its value.

    The changes in the numeric inputs are added as columns. `levels` is a subset of `rows`. For each
    of its rows, `before` gives the position in `rows` of the latest known earlier row of the same
    series, and `seasonal` gives the position of the row a season earlier.
    """
    numbers = [position for position, column in enumerate(rows.columns) if column.levels is None]
    added = [(levels.values - rows.values[before])[:, numbers]]
    if (before != seasonal).any():
        added += [(levels.values - rows.values[seasonal])[:, numbers]]
        added += [rows.target[seasonal] - rows.target[before]]
    values = np.column_stack([levels.values, *added])
    names = [f"change {number}" for number in range(len(rows.columns), values.shape[1])]
    columns = (*rows.columns, *(Feature(name, name, "known") for name in names))
    return replace(levels, values=values, columns=columns, learn="change")
