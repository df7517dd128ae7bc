"""`target_restated`: one to three columns of the same row that all but give the target away."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outsample.checks import probe
from outsample.checks.finding import Finding, Status
from outsample.checks.formulas import Formula, out_of_fold, spread, written
from outsample.checks.formulas_screen import candidates
from outsample.checks.probe import Key, Rows
from outsample.checks.restated_bands import bandings, telling_gaps
from outsample.checks.restated_trends import on_changes
from outsample.data_contracts.errors import listed

RESTATES = 0.99
VERY_STRONG = 0.96
VERY_STRONG_TOGETHER = 0.98
ON_CHANGES = 0.9
MOST_ROWS_EXACT = 0.9
SCREENED = 1_500
MOST_WAYS = 12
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
    trend: float | None = None
    """The R² on changes, if it fits the level only because it trends with the target."""


def check_restated(rows: Rows, times: Keys, groups: Keys, seed: int) -> list[Finding]:
    """A finding for each independent way. `figures["drop"]` names the columns that carry it."""
    with np.errstate(all="ignore"):  # Many candidates divide by zero, or take a negative's log.
        ways, closest = _ways(rows, times, groups, seed)
        findings = [_finding(fit, rows, ways, seed) for fit in ways]
        restating = {fit.formula.carriers for fit in ways if fit.status == "found"}
        bands = bandings(rows, [at for at in range(len(rows.columns)) if (at,) not in restating])
    banded = [finding.columns for finding in bands]
    findings = [finding for finding in findings if finding.columns not in banded] + bands
    findings += telling_gaps(rows, RESTATES)
    findings.sort(key=lambda finding: finding.status != "found")
    return findings or [_clear(closest, rows)]


def _ways(rows: Rows, times: Keys, groups: Keys, seed: int) -> tuple[list[Fit], Fit | None]:
    """The simplest formula, then again without its columns. Also the closest miss."""
    at = probe.sample(len(rows), seed, most=SCREENED)
    screened = rows.take(at)
    if np.ptp(screened.target) == 0:  # A rare event that the sample missed.
        at = np.union1d(at, np.flatnonzero(rows.target != screened.target[0])[:SCREENED])
        screened = rows.take(at)
    tried: dict[Formula, Fit] = {}
    confirmed: dict[Formula, Fit] = {}

    def simplest(allowed: list[int]) -> Fit | None:
        formulas = candidates(screened, allowed)
        for formula in formulas:
            if formula not in tried:
                tried[formula] = _fit(formula, screened, seed)
        close = [tried[formula] for formula in formulas if tried[formula].status != "clear"]
        passed: list[Fit] = []
        for fit in _simplest_first(close):
            if fit.status != "found" and passed:
                break
            if fit.formula not in confirmed:
                confirmed[fit.formula] = _fit(fit.formula, rows, seed, (times, groups))
            if (fit := confirmed[fit.formula]).status == "found":
                return fit
            passed += [fit] if fit.status != "clear" else []
        return passed[0] if passed else None

    ways: list[Fit] = []
    used: set[int] = set()
    # Two ways may share a column, so each column of a way gets one more turn beside the rest.
    spare = [-1]
    while spare and len(ways) < MOST_WAYS:
        fit = simplest([at for at in range(len(rows.columns)) if at not in used or at == spare[0]])
        again = spare[0] >= 0 and fit is not None and fit.status != "found"
        if fit is None or again or not (new := set(fit.formula.carriers) - used):
            spare.pop(0)
            continue
        ways.append(fit)
        used |= new
        if len(fit.formula.carriers) > 1 and fit.status == "found":
            spare += sorted(new)
    return ways, max((tried | confirmed).values(), key=lambda fit: fit.r2, default=None)


def _simplest_first(fits: list[Fit]) -> list[Fit]:
    """A formula yields to a longer one only if that cuts its error to under a third."""
    ordered, pending = [], sorted(fits, key=lambda fit: (fit.formula.complexity, fit.rmse))
    while pending:
        level = [fit for fit in pending if fit.status == "found"] or pending
        enough = 9 * max(1 - max(fit.r2 for fit in level), 1e-12)
        first = next(fit for fit in level if 1 - fit.r2 <= enough)
        ordered.append(first)
        pending.remove(first)
    return ordered


def _fit(formula: Formula, rows: Rows, seed: int, keys: tuple[Keys, Keys] | None = None) -> Fit:
    """With `keys`, the times and the groups, a formula must also hold for changes."""
    made, weights = out_of_fold(formula, rows, seed)
    held = ~np.isnan(made)
    target, errors, n = rows.target[held], (rows.target - made)[held], int(held.sum())
    if n < max(probe.FEWEST_ROWS, len(rows) / 20) or not np.ptp(target):
        return Fit(formula, "clear", n, -math.inf, math.inf, 0)
    r2 = float(np.nan_to_num(1 - np.mean(errors**2) / target.var(), nan=-np.inf))
    close = np.abs(errors) <= 1e-3 * spread(target)
    # R² alone is decided by the largest rows, such as two big countries among many.
    typical = 1 - (np.median(np.abs(errors)) / spread(target) / 2) ** 2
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
    tried = (10 * len(rows.columns)) ** len(formula.columns)

    status: Status = "clear"
    if fit >= strong and _beyond_chance(fit, n - weights, tried):
        status = "found" if fit >= RESTATES and formula.shape != "curve" else "needs_judgement"
    trend = None
    for changes in on_changes(formula, rows, made, *keys) if keys and status != "clear" else ():
        # Differences overlap, so they hold about half as many independent values.
        if changes.r2 < ON_CHANGES or not _beyond_chance(changes.r2, changes.count / 2, tried):
            status, trend = "clear", changes.r2
    return Fit(formula, status, n, r2, math.sqrt(np.mean(errors**2)), float(close.mean()), trend)


def _beyond_chance(r2: float, freedom: float, tried: float) -> bool:
    """Whether the best of so many formulas would reach this fit less than once in a hundred."""
    return freedom > 0 and freedom / 2 * math.log(max(1 - r2, 1e-30)) + math.log(tried) < -4.6


def _finding(fit: Fit, rows: Rows, ways: Sequence[Fit], seed: int) -> Finding:
    formula, names = written(fit.formula, rows), rows.names
    carriers = [names[at] for at in fit.formula.carriers]
    where = f"{fit.n:,} rows" + (f" of {len(rows):,}" if fit.n < len(rows) else "")
    evidence = f"{formula}. Out of fold this has R² {fit.r2:.4f} and RMSE {fit.rmse:.3g} on {where}"
    if fit.r2 < RESTATES and fit.status == "found":
        evidence += f", and is exact in {fit.exact:.1%} of them"
    figures = {"formula": formula, "r2": fit.r2, "rmse": fit.rmse, "n": fit.n, "drop": carriers}
    quoted = listed([f'"{name}"' for name in carriers])
    if fit.status == "found":
        evidence += f". A model that is given {quoted} need only recover this formula."
    else:
        others = [names[at] for way in ways if way.status == "found" for at in way.formula.carriers]
        rest = rows.without(others)
        given, denied = (probe.best_rmse(own, seed) for own in (rest, rest.without(carriers)))
        figures |= {"rmse_with": given, "rmse_without": denied}
        evidence += (
            f". That is very strong, but no exact formula. A plain model has RMSE {given:.4g} "
            f"with {quoted} and {denied:.4g} without"
            f"{', leaving out the columns that restate the target' if others else ''}. "
            "It is a fair input only if it is known before the target, and not derived from it."
        )
    columns = tuple(names[at] for at in fit.formula.columns)
    return Finding("target_restated", fit.status, evidence, columns, figures=figures)


def _clear(closest: Fit | None, rows: Rows) -> Finding:
    evidence = f"No formula in one to three columns gives {rows.name} away."
    if closest is None or closest.r2 <= 0:
        return Finding("target_restated", "clear", evidence)
    names = listed([f'"{rows.names[at]}"' for at in closest.formula.columns])
    evidence += f" The closest uses {names}, with R² {closest.r2:.4f} out of fold."
    if closest.trend is not None:
        evidence += " It follows the target's trend, but cannot be shown to follow its changes."
    return Finding("target_restated", "clear", evidence, figures={"closest_r2": closest.r2})
