"""Columns that are the target cut into bands, such as a rating, or whose gaps follow it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.checks.finding import Finding
from outsample.checks.formulas import Formula, out_of_fold
from outsample.checks.probe import Rows
from outsample.data_contracts.arrays import Floats, Ints

MOST_BANDS = 30
FEWEST_OUTSIDE = 15
"""Rows outside the largest band."""
MISPLACED = 0.03
AT_THE_EDGE = 0.06


def bandings(rows: Rows, columns: Sequence[int]) -> list[Finding]:
    findings = []
    for at in columns:
        if len(pd.unique(rows.values[:1000, at])) > MOST_BANDS + 1:
            continue
        held = ~np.isnan(rows.values[:, at])
        target, (codes, levels) = rows.target[held], pd.factorize(rows.values[held, at])
        if not 1 < len(levels) <= min(MOST_BANDS, len(np.unique(target)) / 2, len(target) / 10):
            continue
        band = pd.Series(target).groupby(codes).median().rank(method="first").to_numpy(int)[codes]
        if (misplaced := _misplaced(target, band - 1)) is None:
            continue
        made = out_of_fold(Formula((), by=(at,)), rows, 0)[0][held]
        rmse, name = float(np.sqrt(np.mean((target - made) ** 2))), rows.names[at]
        r2, formula = (
            float(1 - rmse**2 / target.var()),
            f"{name} = {rows.name} in {len(levels)} bands",
        )
        evidence = (
            f"{formula}: cutting {rows.name} at fixed points gives it in "
            f"{len(target) - misplaced:,} of {len(target):,} rows. Out of fold, each band's mean "
            f"has R² {r2:.4f} and RMSE {rmse:.3g}."
        )
        figures = {"formula": formula, "r2": r2, "rmse": rmse, "n": len(target), "drop": [name]}
        findings.append(Finding("target_restated", "found", evidence, (name,), figures=figures))
    return findings


def telling_gaps(rows: Rows, least: float) -> list[Finding]:
    """Columns that are filled in for one outcome only, such as a date of discharge."""
    findings = []
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        gaps = np.isnan(values)
        if min(gaps.sum(), (~gaps).sum()) < FEWEST_OUTSIDE:
            continue
        marked = replace(rows, values=gaps[:, None].astype(float), columns=(column,))
        made = out_of_fold(Formula((), by=(0,)), marked, 0)[0]
        rmse = float(np.sqrt(np.mean((rows.target - made) ** 2)))
        if (r2 := float(1 - rmse**2 / rows.target.var())) >= least:
            name, (empty, filled) = column.name, (rows.target[at].mean() for at in (gaps, ~gaps))
            formula = f"{rows.name} ≈ {empty:.4g} where {name} is missing, and else {filled:.4g}"
            evidence = f"{formula}. Out of fold this has R² {r2:.4f} on {len(rows):,} rows."
            figures = {"formula": formula, "r2": r2, "rmse": rmse, "n": len(rows), "drop": [name]}
            findings.append(Finding("target_restated", "found", evidence, (name,), figures=figures))
    return findings


def _misplaced(target: Floats, band: Ints) -> int | None:
    """How many rows lie outside their band, or None if these are not bands of the target.

    Bands meet at their edges. Levels that merely lie far apart have thin tails between them.
    """
    counts, ordered = np.bincount(band), np.sort(target)
    ends = np.cumsum(counts)[:-1]
    cuts = (ordered[ends - 1] + ordered[ends]) / 2
    # A value on a cut may fall either way, since bands are often made before rounding.
    lowest, highest = (np.searchsorted(cuts, target, side) for side in ("left", "right"))
    misplaced = int(((band < lowest) | (band > highest)).sum())
    outside = len(target) - counts.max()
    if outside < FEWEST_OUTSIDE or misplaced > MISPLACED * outside:
        return None
    if (lowest != highest).sum() > outside / 2:
        return None
    width = pd.Series(target).groupby(band).transform("std").fillna(0).to_numpy()
    step = np.diff(np.unique(target)).min()
    edge = np.abs(target[:, None] - cuts).min(axis=1) <= np.maximum(width / 2, step)
    return misplaced if edge.mean() >= AT_THE_EDGE else None
