"""`target_restated`: one to three columns of the same row that all but give the target away."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from outsample.audit.checks import probe
from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.formulas import MOST_ROWS, Formula, out_of_fold, spread, written
from outsample.audit.checks.probe import Key, Rows
from outsample.audit.checks.screening import candidates
from outsample.audit.checks.undeclared import as_dates
from outsample.data_contracts.arrays import Bools, Floats, Ints
from outsample.data_contracts.features import Feature
from outsample.data_contracts.wording import listed

SCREENED = 1_500
MOST_WAYS = 12
ALL_BUT_EXACT = 0.998
MOST_BANDS = 30
FEWEST_OUTSIDE = 15
"""Rows outside the largest band."""
MISPLACED = 0.03
AT_THE_EDGE = 0.06
RESTATES = 0.99
VERY_STRONG = 0.96
VERY_STRONG_TOGETHER = 0.98
ON_CHANGES = 0.9
MOST_ROWS_EXACT = 0.9
NEAR = 0.1
"""A trimmed formula's error in most rows, as a share of the target's spread."""
Keys = Sequence[Key]
MOST_DATES = 6
Spans = Mapping[tuple[str, str], Floats]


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


@dataclass(frozen=True)
class Changes:
    r2: float
    count: int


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


def on_changes(
    formula: Formula,
    rows: Rows,
    made: Floats,
    times: Sequence[Key],
    groups: Sequence[Key],
    stray: Bools | None = None,
) -> Iterator[Changes]:
    """The fit of the estimates `made` to the target's changes, once its trend is gone.

    One for each order in which the rows may be series. In a meaningless order it is about the
    fit to the level. No change is taken across a `stray` row.
    """
    for order, series in _orders(formula, rows, times, groups):
        order = order[~np.isnan(made[order])]
        target, within = rows.target[order], series[order][2:] == series[order][:-2]
        if within.sum() < len(order) / 4:  # Too few rows per series to hold a trend.
            continue
        runs = series[order]
        if stray is not None:
            runs = np.cumsum(stray[order] | np.roll(stray[order], 1) | (runs != np.roll(runs, 1)))
        moves, misses = _differences(target, target - made[order], runs)
        if not len(moves):
            yield Changes(0.0, 0)
            continue
        steps = np.diff(target)[1:][within]
        # Whatever only rises is a monotone function of whatever else does.
        one_way = min((steps > 0).sum(), (steps < 0).sum()) < 0.1 * np.count_nonzero(steps)
        free = formula.shape in ("monotone", "curve")
        if moves.mean() <= 1e-9 * spread(target) or (free and one_way):
            # Unless the rows were put in order of a few-valued target, such as a class.
            if len(np.unique(target)) > len(target) ** 0.5:
                yield Changes(0.0, len(moves))
            continue
        if not np.median(moves):  # Labels in blocks, whose few changes say little.
            continue
        ratio = misses.mean() / moves.mean()
        if np.median(misses) < 1e-3 * np.median(moves):  # Exact but for some stray rows.
            ratio = np.median(misses) / np.median(moves)
        yield Changes(float(1 - ratio**2), len(moves))


def _differences(target: Floats, errors: Floats, series: Ints) -> tuple[Floats, Floats]:
    """The sizes of second differences, or of higher ones while a curved trend still shows."""
    for order in range(2, 6):
        within = series[order:] == series[:-order]
        moves, misses = (np.diff(own, order)[within] for own in (target, errors))
        if moves[1:] @ moves[:-1] <= 0 or not (series[order + 1 :] == series[: -order - 1]).any():
            break
    return np.abs(moves), np.abs(misses)


def _orders(
    formula: Formula, rows: Rows, times: Sequence[Key], groups: Sequence[Key]
) -> Iterator[tuple[Ints, Ints]]:
    """By each time and as in the file, within each kind of group. With each row's series."""
    in_file = np.argsort(rows.position)
    measured = [at for at in formula.carriers if all(rows.names[at] != t.name for t in times)]
    columns = [rows.target[in_file], *(rows.values[in_file, at] for at in measured)]
    # A file that was sorted by a measurement has an order, but not that of time.
    ranked = _was_sorted(columns)
    ties = np.random.default_rng(0).permutation(len(rows)) if ranked else rows.position
    for clock in [*(key.codes for key in times), ties]:
        for series in (np.zeros(len(rows), dtype=np.int64), *(key.codes for key in groups)):
            yield np.lexsort((ties, clock, series)), series


def _was_sorted(columns: Sequence[Floats]) -> bool:
    """Sorting leaves steps of uneven size, all one way but for jumps back between blocks.

    So does a running total, but then the other columns run one way too, and without ties.
    """
    one_way, uneven, tied = [], False, False
    for values in columns:
        steps = np.diff(values[~np.isnan(values)])
        steps = steps * (1 if (steps > 0).sum() > (steps < 0).sum() else -1)
        back, ahead = -steps[steps < 0], steps[steps > 0]
        jumps = len(ahead) >= 10 and (back > 5 * np.median(ahead)).all()
        one_way.append(jumps and len(back) <= len(steps) / 10)
        if one_way[-1]:
            pairs = np.array([ahead[1:], ahead[:-1]])
            uneven |= bool(np.median(pairs.min(axis=0) / pairs.max(axis=0)) < 0.45)
            tied |= bool((steps == 0).mean() > 0.1)
    return tied or (uneven and not all(one_way))


def spans(frame: pd.DataFrame) -> Spans:
    """Days for each row of the frame, by the later column and the earlier, where they vary."""
    dates = [as_dates(column) for _, column in frame.items()]
    days = {
        str(own.name): (pd.to_datetime(own, utc=True) - pd.Timestamp(0, tz="UTC"))
        for own in dates
        if own is not None and own.dtype.kind == "M"
    }
    found = {}
    for pair in combinations(list(days)[:MOST_DATES], 2):
        span = (days[pair[0]] - days[pair[1]]) / pd.Timedelta(days=1)
        if span.nunique() > 1:
            sign = -1 if span.median() < 0 else 1
            found[pair[::sign]] = sign * span.to_numpy(float)
    return found  # type: ignore[return-value]


def with_spans(rows: Rows, days: Spans) -> Rows:
    if not days:
        return rows
    values = np.column_stack([rows.values, *(span[rows.position] for span in days.values())])
    added = (Feature(_name(pair), _name(pair), "known") for pair in days)
    return replace(rows, values=values, columns=(*rows.columns, *added))


def naming_dates(finding: Finding, days: Spans, kept: Sequence[str]) -> Finding:
    """With a span's two columns in place of the span. The `kept` ones are not to be dropped."""
    pairs = {_name(pair): pair for pair in days}

    def columns(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(own for name in names for own in pairs.get(name, [name])))

    if not pairs.keys() & set(finding.columns):
        return finding
    drop = [name for name in columns(finding.figures["drop"]) if name not in kept]
    return replace(
        finding,
        columns=tuple(columns(finding.columns)),
        assumptions=(*finding.assumptions, "The time between two dates is counted in days."),
        figures={**finding.figures, "drop": drop},
    )


def _name(pair: tuple[str, str]) -> str:
    return f"({pair[0]} − {pair[1]})"
