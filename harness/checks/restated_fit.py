"""Whether one formula gives the target away: its fit out of fold, and the guards on that."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from outsample.checks import probe
from outsample.checks.finding import Status
from outsample.checks.formulas import Formula, out_of_fold
from outsample.checks.formulas_weights import MOST_ROWS, spread
from outsample.checks.probe import Key, Rows
from outsample.checks.restated_trends import Changes, on_changes
from outsample.data_contracts.arrays import Bools, Floats

RESTATES = 0.99
VERY_STRONG = 0.96
VERY_STRONG_TOGETHER = 0.98
ON_CHANGES = 0.9
MOST_ROWS_EXACT = 0.9
NEAR = 0.1
"""A trimmed formula's error in most rows, as a share of the target's spread."""
Keys = Sequence[Key]


@dataclass(frozen=True)
class Fit:
    """A formula's fit out of fold, on the `n` rows that have its columns."""

    formula: Formula
    status: Status
    n: int
    r2: float
    rmse: float
    exact: float
    """The share of rows within a thousandth of the target's spread."""
    partial: bool = False
    """Whether it misses some rows that have its columns, or is undefined there, as 1 / 0 is."""
    trend: float | None = None
    """The R² on changes, if it fits the level only because it trends with the target."""


def judge(formula: Formula, rows: Rows, seed: int, keys: tuple[Keys, Keys] | None = None) -> Fit:
    """With `keys`, the times and the groups, a formula must also hold for changes."""
    made, weights = out_of_fold(formula, rows, seed)
    stray = _strays(rows, made, keys[0] if keys else ()) if formula.trimmed else None
    held = ~np.isnan(made) if stray is None else ~np.isnan(made) & ~stray
    target, errors, n = rows.target[held], (rows.target - made)[held], int(held.sum())
    if n < max(probe.FEWEST_ROWS, len(rows) / 20) or not np.ptp(target):
        return Fit(formula, "clear", n, -math.inf, math.inf, 0)
    r2, typical = explained(target, errors)
    close = np.abs(errors) <= 1e-3 * spread(target)
    fit, strong = min(r2, typical), VERY_STRONG
    if close.mean() >= MOST_ROWS_EXACT and len(np.unique(target[close])) > n**0.5 + 5:
        fit = max(fit, 1 - np.mean(errors[close] ** 2) / target[close].var())
    # Out of fold, even an exact threshold misses the rows next to each cut.
    cuts = len(np.unique(target)) - 1
    if (
        formula.shape == "monotone"
        and (~close).sum() <= min(probe.FOLDS * cuts, n / 25)
        and r2 > 0.9
    ):
        fit = max(fit, RESTATES)
    if len(formula.carriers) > 1:
        strong = VERY_STRONG_TOGETHER
    if formula.trimmed:
        strong = RESTATES
    tried = (10 * len(rows.columns)) ** len(formula.columns)

    status: Status = "clear"
    if fit >= strong and _beyond_chance(fit, n - weights, tried):
        status = "found" if fit >= RESTATES and formula.shape != "curve" else "needs_judgement"
    trend = None
    if keys and status != "clear":
        trend = only_trend(on_changes(formula, rows, made, *keys, stray), tried)
        if trend is not None or _has_idle_column(formula, rows, np.where(held, made, np.nan), seed):
            status = "clear"
    complete = ~np.isnan(rows.values[:, formula.columns]).any(axis=1)
    partial = formula.trimmed or n < 0.98 * complete.sum()
    partial |= formula.shape != "sum" and r2 < RESTATES
    rmse = math.sqrt(np.mean(errors**2))
    return Fit(formula, status, n, r2, rmse, float(close.mean()), partial, trend)


def explained(target: Floats, errors: Floats) -> tuple[float, float]:
    """R², and its like for the typical row. A few huge rows, such as big countries, decide R²."""
    r2 = float(np.nan_to_num(1 - np.mean(errors**2) / target.var(), nan=-np.inf))
    return r2, float(1 - (np.median(np.abs(errors)) / spread(target) / 2) ** 2)


def only_trend(orders: Iterable[Changes], tried: float) -> float | None:
    """The R² on changes in an order where it is too low, or None if there is no such order."""
    for changes in orders:
        # Differences overlap, so they hold about half as many independent values.
        if changes.r2 < ON_CHANGES or not _beyond_chance(changes.r2, changes.count / 2, tried):
            return changes.r2
    return None


def _strays(rows: Rows, made: Floats, times: Keys) -> Bools:
    """The rows that a trimmed formula misses, or all rows unless it is near in most."""
    errors, everything = np.abs(rows.target - made), np.ones(len(rows), dtype=bool)
    if not len(at := np.flatnonzero(~np.isnan(made))):
        return everything
    near = errors <= NEAR * spread(rows.target[at])
    if near[at].mean() < MOST_ROWS:
        return everything
    # Each value of the target counts once too, where it first appears. Otherwise a common zero
    # would pass for a formula, and so would the lag of a price that seldom changes.
    for clock in (rows.position, -rows.position, *(key.codes for key in times)):
        order = at[np.argsort(clock[at], kind="stable")]
        firsts = near[order[np.unique(rows.target[order], return_index=True)[1]]]
        if firsts.sum() < max(probe.FEWEST_ROWS, len(firsts) / 2):
            return everything
    return errors > 5 * np.quantile(errors[at], MOST_ROWS) + 1e-6 * spread(rows.target[at])


def _has_idle_column(formula: Formula, rows: Rows, made: Floats, seed: int) -> bool:
    """Whether some column neither cuts the RMSE by a tenth nor halves the median error."""
    held = ~np.isnan(made)
    rounding = 1e-9 * np.abs(rows.target[held]).mean()

    def sizes(estimates: Floats) -> Floats:
        errors = np.abs(rows.target - estimates)[held]
        return np.array([np.sqrt(np.mean(errors**2)), np.median(errors)]) + rounding

    return any(
        (sizes(made) > np.array([0.9, 0.5]) * sizes(out_of_fold(shorter, rows, seed)[0])).all()
        for shorter in formula.shortened()
    )


def _beyond_chance(r2: float, freedom: float, tried: float) -> bool:
    """Whether the best of so many formulas would reach this fit less than once in a hundred."""
    return freedom > 0 and freedom / 2 * math.log(max(1 - r2, 1e-30)) + math.log(tried) < -4.6
