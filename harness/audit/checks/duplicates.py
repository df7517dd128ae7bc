"""`duplicates`: find more duplicate or near-duplicate rows than chance explains.

A row's duplicate is called its twin. Exact twins are equal in the inputs and the target. Near twins
have inputs that are unusually close.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from outsample.audit.checks import probe
from outsample.audit.checks.finding import Finding
from outsample.audit.checks.probe import Key, Rows
from outsample.data_contracts.arrays import Bools, Floats, Ints, uniques
from outsample.data_contracts.wording import counted, listed

LEAST_SHARE = 0.01
"""Duplicate rows are reported only if they exceed chance by this share of all rows."""
FINE_TARGET = 50
"""The number of distinct values from which a target is treated as continuous.

Neighbouring values of such a target are taken to be about equally likely.
"""
NEAR = 0.25
"""The distance under which two rows are near duplicates.

It is a share of the distance from the row to its k-th nearest neighbour.
"""
NEIGHBOURS = (6, 24)
"""The numbers of nearest neighbours, k, with which to look for near duplicates.

The second is for rows that have more than five near duplicates.
"""
QUERIES = 1_500
"""How many rows are sampled to look for near duplicates."""


def check_duplicates(rows: Rows, labels: Sequence[str], seed: int) -> list[Finding]:
    """Look for exact duplicates, for rows with equal inputs, and for near duplicates.

    `labels` names columns to ignore, such as row IDs, since a copied row often gets a new ID.
    """
    ignored = [f'"{name}"' for name in rows.names if name in labels]
    rows = rows.without(labels)
    total = len(rows)
    rows = rows.take(np.flatnonzero(_completeness(rows) > 0))
    if len(rows) < probe.FEWEST_ROWS:
        need = f"The check needs {probe.FEWEST_ROWS} rows that have an input."
        return [Finding("duplicates", "not_checked", need)]
    input_ids = _row_ids(rows.values)
    twinned = _twinned(input_ids, rows.target)
    count = int(twinned.sum())
    excess, chance = _against_chance(rows, input_ids, twinned, seed) if count else (False, 0.0)
    evidence = (
        f"{count:,} of {len(rows):,} rows equal another row in the target and in every input"
        f"{' but ' + listed(ignored) if ignored else ''}, where chance explains about "
        f"{chance:,.0f}."
    )
    figures = {"kind": "exact", "rows": count, "chance": chance, "n": len(rows)}
    findings = []
    if excess:
        share = _twin_in_training(_row_ids(np.column_stack([input_ids, rows.target])), seed)
        evidence += (
            f" Under a random 5-fold split, {share:.0%} of test rows have such a twin in training,"
            " so a model can recall their targets."
        )
        figures["share"] = share
        findings.append(Finding("duplicates", "found", evidence, figures=figures))
    else:
        findings += _equal_inputs(rows.take(np.flatnonzero(_completeness(rows) > 0.5)), seed)
    distinct = rows.take(np.unique(input_ids, return_index=True)[1])
    findings += next(filter(None, (_near_twins(distinct, k, seed) for k in NEIGHBOURS)), [])
    evidence = evidence if count else "No row equals another."
    if len(distinct) > 4 * min(NEIGHBOURS):  # Fewer rows are not searched.
        evidence += " Near twins do not give the target away either."
    findings = findings or [Finding("duplicates", "clear", evidence, figures=figures)]
    if len(rows) == total:
        return findings
    note = f"Left out {counted(total - len(rows), 'row')} with no measured input."
    return [replace(finding, assumptions=(note,)) for finding in findings]


def _completeness(rows: Rows) -> Floats:
    """Return a completeness score for each row, which is 0 if the row has no measured input.

    The score is the number of numeric values in the row, divided by the number of numeric columns
    that are at least half filled. If there are no such columns, it is the share of all columns in
    which the row has a value.
    """
    present = ~np.isnan(rows.values)
    numbers = present[:, [column.levels is None for column in rows.columns]]
    if not (well_filled := (numbers.mean(axis=0) >= 0.5).sum()):
        return present.mean(axis=1)
    return numbers.sum(axis=1) / well_filled


def _row_ids(values: Floats) -> Ints:
    """Number the distinct rows from 0, so that equal rows get the same ID."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False)
    return pd.factorize(hashes)[0]


def _count_repeated(row_ids: Ints) -> int:
    """Count the rows whose ID occurs more than once."""
    return int((np.bincount(row_ids)[row_ids] > 1).sum())


def _twinned(input_ids: Ints, target: Floats) -> Bools:
    """Mark the rows that equal another row in both the inputs and the target."""
    return pd.DataFrame({"inputs": input_ids, "target": target}).duplicated(keep=False).to_numpy()


def _twin_in_training(row_ids: Ints, seed: int) -> float:
    """Return the share of test rows that have a duplicate in training, under random folds.

    `row_ids` has a number per row, which rows that duplicate each other share.
    """
    splits = probe.random_folds(len(row_ids), seed)
    return sum(np.isin(row_ids[s.test], row_ids[s.train]).sum() for s in splits) / len(row_ids)


def _exceeds(count: float, chance: float, n: int, factor: float) -> bool:
    """Test whether `count` duplicates among `n` rows are clearly more than the `chance` expected.

    The count must be at least `factor` times `chance`. The excess must also reach `LEAST_SHARE` of
    the rows, 6 rows and four standard deviations. Duplicates come in pairs, so their count has
    twice the variance of a Poisson count.
    """
    least_excess = max(LEAST_SHARE * n, 4 * math.sqrt(2 * chance), 6)
    return count - chance >= least_excess and count >= factor * chance


def _against_chance(rows: Rows, input_ids: Ints, twinned: Bools, seed: int) -> tuple[bool, float]:
    """Return whether there are too many exact duplicates, and how many chance would give.

    Equal inputs alone are no fault, so this estimates how often rows with equal inputs would also
    have equal targets if they were separate observations. Rows with equal inputs share an ID in
    `input_ids`, and `twinned` marks the rows that have an exact duplicate.
    """
    count = int(twinned.sum())
    if len(np.unique(rows.target)) >= FINE_TARGET:
        chance, excused = _chance_of_fine_target(input_ids, rows.target, twinned)
        return _exceeds(count - excused, chance, len(rows), 2), chance + excused
    many = max(0.8 * (input_ids.max() + 1), 30)
    continuous = sum(len(pd.unique(column)) > many for column in rows.values.T)
    if continuous > 1 and count >= 0.9 * _count_repeated(input_ids):
        return _exceeds(count, 0, len(rows), 1), 0.0

    # Otherwise, deal the targets out again among rows that a model takes to be alike.
    sample = probe.sample(len(rows), seed, Key((), input_ids, ordered=False))
    rows, input_ids = rows.take(sample), input_ids[sample]
    predicted = probe.predictions(rows, probe.random_folds(len(rows), seed))
    best = predicted[probe.squared_errors(rows, predicted).mean(axis=1).argmin()]
    strata = np.argsort(np.argsort(best)) * min(max(len(rows) // 25, 1), 40) // len(rows)
    random = np.random.default_rng(seed)
    slots, shuffled = np.argsort(strata), np.empty(len(rows))
    counts = []
    for _ in range(10):
        shuffled[slots] = rows.target[np.lexsort((random.random(len(rows)), strata))]
        counts.append(_twinned(input_ids, shuffled).sum())
    observed, chance = int(_twinned(input_ids, rows.target).sum()), float(np.mean(counts))
    return _exceeds(observed, chance, len(rows), 1.25), count * min(chance / max(observed, 1), 1)


def _chance_of_fine_target(input_ids: Ints, target: Floats, twinned: Bools) -> tuple[float, int]:
    """Estimate how many exact duplicates chance gives when the target has many distinct values.

    Returns that estimate, and the number of duplicates (marked in `twinned`) that do not count
    because their target is a very common value, such as 0.

    It counts the rows with equal inputs whose targets are adjacent in sorted order, which copying
    cannot cause. It multiplies that count by the ratio of equal to adjacent targets among rows
    whose inputs differ. Rows with equal inputs share an ID in `input_ids`.
    """
    _, rank, frequency = np.unique(target, return_inverse=True, return_counts=True)
    beside = np.maximum(np.append(frequency[1:], 0), np.append(0, frequency[:-1]))
    common = (frequency > 10 + 3 * beside)[rank]
    width = len(frequency) + 1
    code = (input_ids * width + rank)[~common]
    distinct = uniques(code)
    counts = np.bincount(distinct % width, minlength=width)  # Distinct inputs per target value.
    equal = counts @ (counts - 1)
    adjacent = counts[1:] @ counts[:-1] - np.isin(distinct + 1, distinct).sum()
    rate = min((equal + 1) / (adjacent + 1), 2)
    return float(rate * np.isin(code + 1, code).sum()), int((twinned & common).sum())


def _equal_inputs(rows: Rows, seed: int) -> list[Finding]:
    """Report rows that have identical inputs more often than chance explains.

    They are reported only if copying the target from one such row to another beats a probe.
    """
    if len(rows) < probe.FEWEST_ROWS:
        return []
    input_ids = _row_ids(rows.values)
    count = _count_repeated(input_ids)
    if not _exceeds(count, 0, len(rows), 2):
        return []
    # A designed experiment, or few-valued columns, repeat as often with each column shuffled.
    shuffled = np.random.default_rng(seed).permuted(rows.values, axis=0)
    chance = _count_repeated(_row_ids(shuffled))
    if not _exceeds(count, chance, len(rows), 2):
        return []
    # Equal rows come sorted by target, so the next one would be the best twin, not any twin.
    order = np.random.default_rng(seed).permutation(len(rows))
    targets = pd.Series(rows.target[order], order).groupby(input_ids[order])
    twin_targets = targets.shift().fillna(targets.shift(-1)).sort_index().to_numpy()
    sample = probe.sample(len(rows), seed, Key((), input_ids, ordered=False))
    opening = (
        f"{count:,} of {len(rows):,} rows equal another row in every input, where chance explains "
        f"about {chance:,}."
    )
    figures = {"kind": "inputs", "share": count / len(rows)}
    rows, family = rows.take(sample), input_ids[sample]
    return _if_copying_pays(rows, twin_targets[sample], family, opening, figures, seed)


def _if_copying_pays(
    rows: Rows, twin_targets: Floats, family: Ints, opening: str, figures: dict[str, Any], seed: int
) -> list[Finding]:
    """Return a finding if copying each duplicate's target gives an RMSE over 30% below a probe's.

    `twin_targets` holds the target of each row's duplicate, or NaN if it has none. Rows that
    duplicate each other share a number in `family`, and the probe never trains on the family of a
    row that it predicts. `opening` is the first sentence of the finding's evidence. `figures` holds
    numbers to store in the finding.
    """
    twinned = ~np.isnan(twin_targets)
    key = Key((), pd.factorize(family)[0], ordered=False)
    if not twinned.any() or key.codes.max() < probe.FOLDS:
        return []
    predicted = probe.predictions(rows, probe.honest_folds(key, seed))
    modelled = math.sqrt(probe.squared_errors(rows, predicted)[:, twinned].mean(axis=1).min())
    copied = math.sqrt(probe.squared_errors(rows, twin_targets)[twinned].mean())
    if copied >= 0.7 * modelled:
        return []
    evidence = (
        f"{opening} Copying the twin's target has RMSE {copied:.4g} on them, against "
        f"{modelled:.4g} for a plain model that has not seen the twin, so a random split rewards "
        "recall."
    )
    figures = figures | {"rmse_copied": copied, "rmse_model": modelled}
    return [Finding("duplicates", "found", evidence, figures=figures)]


def _near_twins(rows: Rows, k: int, seed: int) -> list[Finding]:
    """Report near duplicates: rows far closer to another row than to their k-th nearest neighbour.

    They are reported only if there are more than chance explains, and if copying the near
    duplicate's target beats a probe. `rows` must have distinct inputs.
    """
    if len(rows) <= 4 * k:
        return []
    from sklearn.neighbors import NearestNeighbors

    points = _points(rows)
    sample = probe.sample(len(rows), seed, most=QUERIES)
    search = NearestNeighbors(n_neighbors=2 * k + 1, algorithm="brute").fit(points)
    distance, neighbour = search.kneighbors(points[sample])
    inner, outer = distance[:, k], distance[:, -1]
    near = distance < NEAR * inner[:, None]
    twinned = near[:, 1]
    # Points that fill d dimensions have near twins by chance, the more the lower d is. Twice as
    # many neighbours lie 2^(1/d) times as far, which gives d around each point.
    apart = (inner > 0) & (outer > inner)
    dimension = math.log(2) / np.log(outer[apart] / inner[apart])
    chance = float(np.sum(1 - (1 - NEAR**dimension) ** (k - 1)))
    if not _exceeds(int(twinned.sum()), chance, len(sample), 2):
        return []
    twin = np.where(neighbour[:, 1] == sample, neighbour[:, 0], neighbour[:, 1])
    family = np.where(near, neighbour, sample[:, None]).min(axis=1)
    share = float(twinned.mean())
    opening = (
        f"{share:.0%} of rows have a near twin: a row at under a quarter of the distance to their "
        f"{k}th nearest. Chance explains about {chance / len(sample):.0%}."
    )
    twin_targets = np.where(twinned, rows.target[twin], np.nan)
    figures = {"kind": "near", "share": share}
    return _if_copying_pays(rows.take(sample), twin_targets, family, opening, figures, seed)


def _points(rows: Rows) -> Floats:
    """Turn the rows into points between which distances can be measured.

    Numbers become z-scores. Each level of a category gets a random point in four dimensions, far
    from most others.
    """
    parts, random = [], np.random.default_rng(0)
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        present = ~np.isnan(values)
        if column.levels is not None:
            level_points = random.normal(0, 0.5, (len(column.levels) + 1, 4))
            parts += list(level_points[np.where(present, values, -1).astype(np.int64)].T)
        elif present.any():
            mean, sd = values[present].mean(), values[present].std()
            parts.append(np.nan_to_num((values - mean) / (sd or 1)))
    return np.array(parts).T
