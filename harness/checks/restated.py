"""`target_restated`: one to three columns of the same row that all but give the target away."""

from collections.abc import Sequence

import numpy as np

from outsample.checks import probe
from outsample.checks.finding import Finding
from outsample.checks.formulas import Formula, written
from outsample.checks.formulas_screen import candidates
from outsample.checks.probe import Rows
from outsample.checks.restated_bands import bandings, telling_gaps
from outsample.checks.restated_fit import RESTATES, Fit, Keys, explained, judge, only_trend
from outsample.checks.restated_trends import on_changes
from outsample.data_contracts.errors import listed

SCREENED = 1_500
MOST_WAYS = 12
ALL_BUT_EXACT = 0.998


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
    return findings or _beyond_formulas(rows, times, groups, seed) or [_clear(closest, rows)]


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
                tried[formula] = judge(formula, screened, seed)
        close = [tried[formula] for formula in formulas if tried[formula].status != "clear"]
        passed: list[Fit] = []
        for fit in _simplest_first(close):
            if fit.status != "found" and passed:
                break
            if fit.formula not in confirmed:
                confirmed[fit.formula] = judge(fit.formula, rows, seed, (times, groups))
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
    whole = [fit for fit in (tried | confirmed).values() if not fit.formula.trimmed]
    return ways, max(whole, key=lambda fit: fit.r2, default=None)


def _simplest_first(fits: list[Fit]) -> list[Fit]:
    """A formula yields to a longer one only if that cuts its error to under a third, or if it
    holds in all rows and the shorter one only in some."""
    ordered, pending = [], sorted(fits, key=lambda fit: (fit.formula.complexity, fit.rmse))
    while pending:
        found = [fit for fit in pending if fit.status == "found"]
        level = [fit for fit in found if not fit.partial] or found or pending
        enough = 9 * max(1 - max(fit.r2 for fit in level), 1e-12)
        first = next(fit for fit in level if 1 - fit.r2 <= enough)
        ordered.append(first)
        pending.remove(first)
    return ordered


def _finding(fit: Fit, rows: Rows, ways: Sequence[Fit], seed: int) -> Finding:
    formula, names = written(fit.formula, rows), rows.names
    carriers = [names[at] for at in fit.formula.carriers]
    where = f"{fit.n:,} rows" + (f" of {len(rows):,}" if fit.n < len(rows) else "")
    evidence = f"{formula}. Out of fold this has R² {fit.r2:.4f} and RMSE {fit.rmse:.3g} on {where}"
    if fit.formula.trimmed and fit.n < len(rows):
        evidence += ", leaving out those with a gap, a filled-in value or a gross miss"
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


def _beyond_formulas(rows: Rows, times: Keys, groups: Keys, seed: int) -> list[Finding]:
    """A probe that is all but exact, as on a sum of four columns, with the columns it needs."""
    screened = rows.take(probe.sample(len(rows), seed, most=SCREENED))
    split = probe.random_splits(len(screened), seed)[0]

    def reaches(own: Rows, model: str) -> bool:
        target, made = own.target[split.test], probe.predictions(own, [split], [model])[0]
        errors = target - made[split.test]
        return bool(np.ptp(target)) and min(explained(target, errors)) >= ALL_BUT_EXACT

    if not (model := next((one for one in probe.PROBES if reaches(screened, one)), None)):
        return []
    for name in screened.names:
        if len(screened.columns) > 1 and reaches(screened.without([name]), model):
            screened = screened.without([name])
    names = screened.names
    needed = rows.without([name for name in rows.names if name not in names])
    splits = probe.random_splits(len(rows), seed, probe.MOST_ROWS)
    made = probe.predictions(needed, splits, [model])[0]
    r2, typical = explained(rows.target, rows.target - made)
    terms = tuple(((at, 1),) for at in range(len(names)))
    changes = on_changes(
        Formula(terms, "sum" if model == "ridge" else "curve"), needed, made, times, groups
    )
    tried = len(rows.columns) ** len(names)
    if min(r2, typical) < RESTATES or only_trend(changes, tried) is not None:
        return []
    rmse = float(np.sqrt(np.mean((rows.target - made) ** 2)))
    denied = probe.best_rmse(rows.without(names), seed)
    quoted = listed([f'"{name}"' for name in names])
    evidence = (
        f"No formula in one to three columns gives {rows.name} away, but a plain model ({model}) "
        f"of {quoted} has R² {r2:.4f} and RMSE {rmse:.3g} out of "
        f"fold, against RMSE {denied:.4g} without them. A fit so close suggests that "
        f"{rows.name} is computed from these columns."
    )
    figures = {"r2": r2, "rmse": rmse, "n": len(rows), "drop": names}
    figures |= {"rmse_with": rmse, "rmse_without": denied}
    return [Finding("target_restated", "needs_judgement", evidence, tuple(names), figures=figures)]


def _clear(closest: Fit | None, rows: Rows) -> Finding:
    evidence = f"No formula in one to three columns gives {rows.name} away."
    if closest is None or closest.r2 <= 0:
        return Finding("target_restated", "clear", evidence)
    names = listed([f'"{rows.names[at]}"' for at in closest.formula.columns])
    evidence += f" The closest uses {names}, with R² {closest.r2:.4f} out of fold."
    if closest.trend is not None:
        evidence += " It follows the target's trend, but cannot be shown to follow its changes."
    return Finding("target_restated", "clear", evidence, figures={"closest_r2": closest.r2})
