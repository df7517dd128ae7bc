"""`duplicates`: rows with a twin, exact or nearly so, beyond what chance explains."""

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
FINE_TARGET = 50
"""Distinct values from which neighbouring ones are about equally likely."""
NEAR = 0.25
"""A near twin's distance, as a share of the distance to a further neighbour."""
NEIGHBOURS = (6, 24)
"""The second is for rows with more than five near twins."""
QUERIES = 1_500


def check_duplicates(rows: Rows, labels: Sequence[str], seed: int) -> list[Finding]:
    """`labels` are columns in which twins may differ, since a copy often gets a new label."""
    ignored, rows = [f'"{name}"' for name in rows.names if name in labels], rows.without(labels)
    total, rows = len(rows), rows.take(np.flatnonzero(_measured(rows) > 0))
    if len(rows) < probe.FEWEST_ROWS:
        need = f"The check needs {probe.FEWEST_ROWS} rows that have an input."
        return [Finding("duplicates", "not_checked", need)]
    cells = _cells(rows.values)
    twinned = _twinned(cells, rows.target)
    count = int(twinned.sum())
    excess, chance = _against_chance(rows, cells, twinned, seed) if count else (False, 0.0)
    evidence = (
        f"{count:,} of {len(rows):,} rows equal another row in the target and in every input"
        f"{' but ' + listed(ignored) if ignored else ''}, where chance explains about "
        f"{chance:,.0f}."
    )
    notes = (f"Left out {counted(total - len(rows), 'row')} with no measured input.",)
    figures = {"kind": "exact", "rows": count, "chance": chance, "n": len(rows)}
    findings = []
    if excess:
        share = _twin_in_training(_cells(np.column_stack([cells, rows.target])), seed)
        evidence += (
            f" Under a random 5-fold split, {share:.0%} of test rows have such a twin in training,"
            " so a model can recall their targets."
        )
        figures["share"] = share
        findings.append(Finding("duplicates", "found", evidence, figures=figures))
    else:
        findings += _equal_inputs(rows.take(np.flatnonzero(_measured(rows) > 0.5)), seed)
    distinct = rows.take(np.unique(cells, return_index=True)[1])
    findings += next(filter(None, (_near_twins(distinct, k, seed) for k in NEIGHBOURS)), [])
    evidence = evidence if count else "No row equals another."
    evidence += " Near twins do not give the target away either."
    findings = findings or [Finding("duplicates", "clear", evidence, figures=figures)]
    return [replace(one, assumptions=notes * (len(rows) < total)) for one in findings]


def _measured(rows: Rows) -> Floats:
    """The share that each row has of the number columns, or of all where numbers are scarce."""
    held = ~np.isnan(rows.values)
    numbers = held[:, [column.levels is None for column in rows.columns]]
    if not (usual := (numbers.mean(axis=0) >= 0.5).sum()):
        return held.mean(axis=1)
    return numbers.sum(axis=1) / usual


def _cells(values: Floats) -> Ints:
    """A number for each distinct row."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values + 0.0), index=False)
    return pd.factorize(hashes)[0]


def _twinned(cells: Ints, target: Floats) -> Bools:
    return pd.DataFrame({"cell": cells, "target": target}).duplicated(keep=False).to_numpy()


def _twin_in_training(twins: Ints, seed: int) -> float:
    splits = probe.random_splits(len(twins), seed)
    return sum(np.isin(twins[s.test], twins[s.train]).sum() for s in splits) / len(twins)


def _exceeds(count: float, chance: float, n: int, times: float) -> bool:
    """Twins come in pairs, so their count has twice a Poisson count's variance."""
    return count - chance >= max(LEAST_SHARE * n, 4 * math.sqrt(2 * chance), 6) and (
        count >= times * chance
    )


def _against_chance(rows: Rows, cells: Ints, twinned: Bools, seed: int) -> tuple[bool, float]:
    """Whether there are too many twins, and how many chance gives.

    Equal inputs are no fault. The question is how often rows with equal inputs would also have
    equal targets, if they were separate observations.
    """
    count, size = int(twinned.sum()), cells.max() + 1
    if len(np.unique(rows.target)) >= FINE_TARGET:
        chance, passed = _chance_of_fine_target(cells, rows.target, twinned)
        return _exceeds(count - passed, chance, len(rows), 2), chance + passed
    continuous = sum(len(pd.unique(column)) > max(0.8 * size, 30) for column in rows.values.T)
    if continuous > 1 and count >= 0.9 * (np.bincount(cells)[cells] > 1).sum():
        return _exceeds(count, 0, len(rows), 1), 0.0

    # Otherwise, deal the targets out again among rows that a model takes to be alike.
    at = probe.sample(len(rows), seed, Key((), cells, ordered=False))
    rows, cells = rows.take(at), cells[at]
    made = probe.predictions(rows, probe.random_splits(len(rows), seed))
    made = made[probe.squared_errors(rows, made).mean(axis=1).argmin()]
    strata = np.argsort(np.argsort(made)) * min(max(len(rows) // 25, 1), 40) // len(rows)
    random, slots, dealt = np.random.default_rng(seed), np.argsort(strata), np.empty(len(rows))
    counts = []
    for _ in range(10):
        dealt[slots] = rows.target[np.lexsort((random.random(len(rows)), strata))]
        counts.append(_twinned(cells, dealt).sum())
    seen, chance = int(_twinned(cells, rows.target).sum()), float(np.mean(counts))
    return _exceeds(seen, chance, len(rows), 1.25), count * min(chance / max(seen, 1), 1)


def _chance_of_fine_target(cells: Ints, target: Floats, twinned: Bools) -> tuple[float, int]:
    """The twins that chance gives, and those that are let pass for their very common target.

    Among rows with equal inputs, equal targets should be as frequent beside adjacent ones as they
    are among rows with different inputs. That is near 1 for a rounded target, and else near 0.
    """
    _, rank, frequency = np.unique(target, return_inverse=True, return_counts=True)
    beside = np.maximum(np.append(frequency[1:], 0), np.append(0, frequency[:-1]))
    common = (frequency > 10 + 3 * beside)[rank]
    code, width = (cells * (len(frequency) + 1) + rank)[~common], len(frequency) + 1
    distinct = uniques(code)
    spread = np.bincount(distinct % width, minlength=width)  # How many cells have each value.
    equal = spread @ (spread - 1)
    adjacent = spread[1:] @ spread[:-1] - np.isin(distinct + 1, distinct).sum()
    rate = min((equal + 1) / (adjacent + 1), 2)
    return float(rate * np.isin(code + 1, code).sum()), int((twinned & common).sum())


def _equal_inputs(rows: Rows, seed: int) -> list[Finding]:
    """Rows that share all their inputs beyond chance, with targets that are close if not equal."""
    if len(rows) < probe.FEWEST_ROWS:
        return []
    cells = _cells(rows.values)
    count = int((np.bincount(cells)[cells] > 1).sum())
    if not _exceeds(count, 0, len(rows), 2):
        return []
    # A designed experiment, or few-valued columns, repeat as often with each column shuffled.
    dealt = _cells(np.random.default_rng(seed).permuted(rows.values, axis=0))
    chance = int((np.bincount(dealt)[dealt] > 1).sum())
    if not _exceeds(count, chance, len(rows), 2):
        return []
    # Equal rows come sorted by target, so the next one would be the best twin, not any twin.
    order = np.random.default_rng(seed).permutation(len(rows))
    targets = pd.Series(rows.target[order], order).groupby(cells[order])
    twins = targets.shift().fillna(targets.shift(-1)).sort_index().to_numpy()
    at = probe.sample(len(rows), seed, Key((), cells, ordered=False))
    opening = (
        f"{count:,} of {len(rows):,} rows equal another row in every input, where chance explains "
        f"about {chance:,}."
    )
    figures = {"kind": "inputs", "share": count / len(rows)}
    return _if_copying_pays(rows.take(at), twins[at], cells[at], opening, figures, seed)


def _if_copying_pays(
    rows: Rows, twins: Floats, family: Ints, opening: str, figures: dict[str, Any], seed: int
) -> list[Finding]:
    """`twins` holds the twin's target, or NaN. A probe is trained outside each row's `family`."""
    twinned, key = ~np.isnan(twins), Key((), pd.factorize(family)[0], ordered=False)
    if not twinned.any() or key.codes.max() < probe.FOLDS:
        return []
    made = probe.predictions(rows, probe.honest_splits(key, seed))
    modelled = math.sqrt(probe.squared_errors(rows, made)[:, twinned].mean(axis=1).min())
    copied = math.sqrt(probe.squared_errors(rows, twins)[twinned].mean())
    if copied >= 0.7 * modelled:
        return []
    evidence = (
        f"{opening} Copying the twin's target has RMSE {copied:.4g} on them, against "
        f"{modelled:.4g} for a plain model that has not seen the twin, so a random split rewards "
        "recall."
    )
    figures = figures | {"rmse_copied": copied, "rmse_model": modelled}
    return [Finding("duplicates", "found", evidence, figures=figures)]


def _near_twins(rows: Rows, further: int, seed: int) -> list[Finding]:
    """Among distinct rows: those far closer to one row than to the rest, and to its target."""
    if len(rows) <= 4 * further:
        return []
    from sklearn.neighbors import NearestNeighbors

    points, at = _points(rows), probe.sample(len(rows), seed, most=QUERIES)
    search = NearestNeighbors(n_neighbors=2 * further + 1, algorithm="brute").fit(points)
    distance, neighbour = search.kneighbors(points[at])
    inner, outer = distance[:, further], distance[:, -1]
    near = distance < NEAR * inner[:, None]
    twinned = near[:, 1]
    # Points that fill d dimensions have near twins by chance, the more the lower d is. Twice as
    # many neighbours lie 2^(1/d) times as far, which gives d around each point.
    apart = (inner > 0) & (outer > inner)
    dimension = math.log(2) / np.log(outer[apart] / inner[apart])
    chance = float(np.sum(1 - (1 - NEAR**dimension) ** (further - 1)))
    if not _exceeds(int(twinned.sum()), chance, len(at), 2):
        return []
    twin = np.where(neighbour[:, 1] == at, neighbour[:, 0], neighbour[:, 1])
    family = np.where(near, neighbour, at[:, None]).min(axis=1)
    share = float(twinned.mean())
    opening = (
        f"{share:.0%} of rows have a near twin: a row at under a quarter of the distance to their "
        f"{further}th nearest. Chance explains about {chance / len(at):.0%}."
    )
    twins, figures = np.where(twinned, rows.target[twin], np.nan), {"kind": "near", "share": share}
    return _if_copying_pays(rows.take(at), twins, family, opening, figures, seed)


def _points(rows: Rows) -> Floats:
    """Numbers as z-scores. Each level of a category gets a corner of a cube, far from most."""
    parts, random = [], np.random.default_rng(0)
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        held = ~np.isnan(values)
        if column.levels is not None:
            corners = random.normal(0, 0.5, (len(column.levels) + 1, 4))
            parts += list(corners[np.where(held, values, -1).astype(np.int64)].T)
        elif held.any():
            parts.append(np.nan_to_num((values - values[held].mean()) / (values[held].std() or 1)))
    return np.array(parts).T
