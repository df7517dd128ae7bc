"""`target_restated`: find columns of a row from which its target can all but be computed.

The check looks for four kinds of restatement:

1. A formula in one to three columns. `screening` proposes candidates on a sample of the rows, and
   the best are confirmed out of fold on all rows. A formula must also fit the typical row, beat
   chance and need each of its columns. To rule out series that merely trend together, it must
   hold for the target's changes too. The search repeats without the columns that it found.
2. A column that is the target cut into bands, such as a rating.
3. A column that is filled in for one outcome only, such as a date of discharge.
4. Failing those, a probe that is all but exact, as on a sum of four columns.

The days between two dates may restate a target such as a length of stay. `spans` and `with_spans`
add them as columns before the check, and `expand_spans` names the dates in its findings. See
docs/reference/audit-checks.md for the thresholds.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from outsample.audit.checks import probe
from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.formulas import (
    TRIMMED_SHARE,
    Formula,
    format_formula,
    out_of_fold,
    spread,
)
from outsample.audit.checks.probe import Key, Rows
from outsample.audit.checks.screening import candidates
from outsample.audit.checks.undeclared import as_dates
from outsample.data_contracts.arrays import Bools, Floats, Ints
from outsample.data_contracts.features import Feature
from outsample.data_contracts.wording import listed

Keys = Sequence[Key]
Spans = Mapping[tuple[str, str], Floats]
"""The days between two dates in each row, keyed by (later column, earlier column)."""
_Changes = tuple[float, int]
"""A formula's R² on the differenced target, and the number of differences that were scored."""

_SCREENED = 1_500
"""How many rows are sampled to shortlist formulas, before the best are fitted on all rows."""
_MOST_WAYS = 12
"""The most formulas that are reported."""
_RESTATES = 0.99
"""The R² at or above which a formula is reported as restating the target."""
_VERY_STRONG = 0.96
"""The R² at or above which a formula in one column gets the status `needs_judgement`."""
_VERY_STRONG_TOGETHER = 0.98
"""The R² at or above which a formula in several columns gets the status `needs_judgement`."""
_ALL_BUT_EXACT = 0.998
"""The R² at or above which a probe's fit is reported as suspicious, if no formula fits."""
_ON_CHANGES = 0.9
"""The R² that a formula must reach on the target's differences."""
_MOST_ROWS_EXACT = 0.9
"""If a formula is exact in this share of the rows, its R² on those rows alone also counts."""
_NEAR = 0.1
"""The largest error at which a formula that may ignore outliers still counts as fitting a row.

It is a share of the target's median absolute deviation.
"""
_MOST_BANDS = 30
_FEWEST_OUTSIDE = 15
"""The fewest rows needed to judge whether a column's levels or missing values reveal the target.

A column that may be the binned target needs this many rows outside its largest bin. A column with
missing values needs this many rows with a value, and this many without.
"""
_MISPLACED = 0.03
"""The most rows that may be in the wrong bin, for a column to count as the binned target.

It is a share of the rows outside the largest bin.
"""
_AT_THE_EDGE = 0.06
"""The share of rows that must lie near a bin edge, for a column to count as the binned target."""
_MOST_DATES = 6


@dataclass(frozen=True)
class _Fit:
    """How well a formula predicts the target out of fold, and the verdict on whether it leaks it.

    `n` is the number of rows that it was scored on.
    """

    formula: Formula
    status: Status
    n: int
    r2: float
    rmse: float
    exact: float
    """The share of rows whose error is at most 0.001 of the target's median absolute deviation."""
    partial: bool = False
    """Whether the formula holds in only some of the rows that have its columns.

    It may miss the others, or be undefined in them, as when it divides by zero.
    """
    only_trend: bool = False
    """Whether the formula was rejected for only sharing the target's trend."""


def check_restated(rows: Rows, times: Keys, groups: Keys, seed: int) -> list[Finding]:
    """Return a finding for each independent way to compute the target from the other columns.

    If there is none, it returns one `clear` finding. Each other finding's `figures["drop"]` names
    the columns to leave out of a model. `times` and `groups` are the possible time and group
    columns. They are used to order the rows, so as to reject columns that only share a trend with
    the target.
    """
    with np.errstate(all="ignore"):  # Many candidates divide by zero, or take a negative's log.
        ways, closest = _search(rows, times, groups, seed)
        findings = [_formula_finding(fit, rows, ways, seed) for fit in ways]
        restating = {fit.formula.carriers for fit in ways if fit.status == "found"}
        bands = _band_findings(rows, [i for i in range(len(rows.columns)) if (i,) not in restating])
    banded = [finding.columns for finding in bands]
    findings = [finding for finding in findings if finding.columns not in banded] + bands
    findings += _gap_findings(rows)
    findings.sort(key=lambda finding: finding.status != "found")
    findings = findings or _probe_findings(rows, times, groups, seed)
    return findings or [_clear_finding(closest, rows)]


# The search for formulas.


def _search(rows: Rows, times: Keys, groups: Keys, seed: int) -> tuple[list[_Fit], _Fit | None]:
    """Find the simplest formula for the target, then search again without its columns, and so on.

    Returns the fits to report, and the fit with the highest R² among the formulas that ignore no
    outliers. The second serves as the closest miss when there is nothing to report. `times` and
    `groups` are the possible time and group columns, which serve to reject a formula that only
    shares the target's trend.
    """
    sample = probe.sample(len(rows), seed, most=_SCREENED)
    screened = rows.take(sample)
    if np.ptp(screened.target) == 0:  # A rare event that the sample missed.
        sample = np.union1d(sample, np.flatnonzero(rows.target != screened.target[0])[:_SCREENED])
        screened = rows.take(sample)
    screened_fits: dict[Formula, _Fit] = {}
    confirmed: dict[Formula, _Fit] = {}

    def simplest(allowed: list[int]) -> _Fit | None:
        """Return the fit of the simplest formula in the `allowed` columns that restates the target.

        If there is none, return a fit that needs judgement, or else None.
        """
        formulas = candidates(screened, allowed)
        for formula in formulas:
            if formula not in screened_fits:
                screened_fits[formula] = _judge(formula, screened, seed)
        fits = [screened_fits[formula] for formula in formulas]
        promising = [fit for fit in fits if fit.status != "clear"]
        doubtful: list[_Fit] = []
        for fit in _simplest_first(promising):
            if fit.status != "found" and doubtful:
                break
            if fit.formula not in confirmed:
                confirmed[fit.formula] = _judge(fit.formula, rows, seed, (times, groups))
            if (fit := confirmed[fit.formula]).status == "found":
                return fit
            if fit.status != "clear":
                doubtful.append(fit)
        return doubtful[0] if doubtful else None

    ways: list[_Fit] = []
    used: set[int] = set()
    # Two ways may share a column, so each column of a way gets one more turn beside the rest.
    reusable: list[int | None] = [None]
    while reusable and len(ways) < _MOST_WAYS:
        fit = simplest([i for i in range(len(rows.columns)) if i not in used or i == reusable[0]])
        weak_retry = reusable[0] is not None and fit is not None and fit.status != "found"
        if fit is None or weak_retry or not (new := set(fit.formula.carriers) - used):
            reusable.pop(0)
            continue
        ways.append(fit)
        used |= new
        if len(fit.formula.carriers) > 1 and fit.status == "found":
            reusable += sorted(new)
    untrimmed = [fit for fit in (screened_fits | confirmed).values() if not fit.formula.trimmed]
    return ways, max(untrimmed, key=lambda fit: fit.r2, default=None)


def _simplest_first(fits: list[_Fit]) -> list[_Fit]:
    """Sort fitted formulas for the target into the order in which to consider reporting them.

    Those that reproduce the target almost exactly come first. Simpler formulas precede more complex
    ones, unless the complex one has under a third of the error, or holds in all rows where the
    simple one holds only in some.
    """
    ordered = []
    pending = sorted(fits, key=lambda fit: (fit.formula.complexity, fit.rmse))
    while pending:
        restating = [fit for fit in pending if fit.status == "found"]
        contenders = [fit for fit in restating if not fit.partial] or restating or pending
        most_unexplained = 9 * max(1 - max(fit.r2 for fit in contenders), 1e-12)
        first = next(fit for fit in contenders if 1 - fit.r2 <= most_unexplained)
        ordered.append(first)
        pending.remove(first)
    return ordered


def _formula_finding(fit: _Fit, rows: Rows, ways: Sequence[_Fit], seed: int) -> Finding:
    """Build the finding that reports a formula that computes the target from other columns.

    If the formula is close but not exact, the finding also gives a probe's RMSE with and without
    the formula's columns. `ways` holds all the formulas being reported. The columns of the exact
    ones are withheld from both probe fits, since they would give the target away.
    """
    formula, names = format_formula(fit.formula, rows), rows.names
    carriers = [names[i] for i in fit.formula.carriers]
    where = f"{fit.n:,} rows" + (f" of {len(rows):,}" if fit.n < len(rows) else "")
    evidence = f"{formula}. Out of fold this has R² {fit.r2:.4f} and RMSE {fit.rmse:.3g} on {where}"
    if fit.formula.trimmed and fit.n < len(rows):
        evidence += ", leaving out those with a gap, a filled-in value or a gross miss"
    if fit.r2 < _RESTATES and fit.status == "found":
        evidence += f", and is exact in {fit.exact:.1%} of them"
    figures = {"formula": formula, "r2": fit.r2, "rmse": fit.rmse, "n": fit.n, "drop": carriers}
    quoted = listed([f'"{name}"' for name in carriers])
    if fit.status == "found":
        evidence += f". A model that is given {quoted} need only recover this formula."
    else:
        others = [names[i] for way in ways if way.status == "found" for i in way.formula.carriers]
        rest = rows.without(others)
        rmse_with = probe.best_rmse(rest, seed)
        rmse_without = probe.best_rmse(rest.without(carriers), seed)
        figures |= {"rmse_with": rmse_with, "rmse_without": rmse_without}
        evidence += (
            f". That is very strong, but no exact formula. A plain model has RMSE {rmse_with:.4g} "
            f"with {quoted} and {rmse_without:.4g} without"
            f"{', leaving out the columns that restate the target' if others else ''}. "
            "It is a fair input only if it is known before the target, and not derived from it."
        )
    columns = tuple(names[i] for i in fit.formula.columns)
    return Finding("target_restated", fit.status, evidence, columns, figures=figures)


def _clear_finding(closest: _Fit | None, rows: Rows) -> Finding:
    """Report that no formula computes the target from other columns, and how near the best came."""
    evidence = f"No formula in one to three columns gives {rows.name} away."
    if closest is None or closest.r2 <= 0:
        return Finding("target_restated", "clear", evidence)
    names = listed([f'"{rows.names[i]}"' for i in closest.formula.columns])
    evidence += f" The closest uses {names}, with R² {closest.r2:.4f} out of fold."
    if closest.only_trend:
        evidence += " It follows the target's trend, but cannot be shown to follow its changes."
    return Finding("target_restated", "clear", evidence, figures={"closest_r2": closest.r2})


# Judging one formula.


def _judge(formula: Formula, rows: Rows, seed: int, keys: tuple[Keys, Keys] | None = None) -> _Fit:
    """Fit a formula out of fold, and decide if it predicts the target well enough to be a leak.

    `keys` holds the possible time columns and group columns. If it is given, two more tests apply:
    the formula must fit the differenced target too, and each of its columns must improve the fit.
    """
    predicted, n_weights = out_of_fold(formula, rows, seed)
    stray = _strays(rows, predicted, keys[0] if keys else ()) if formula.trimmed else None
    scored = ~np.isnan(predicted)
    if stray is not None:
        scored &= ~stray
    target, errors = rows.target[scored], (rows.target - predicted)[scored]
    n = len(target)
    if n < max(probe.FEWEST_ROWS, len(rows) / 20) or not np.ptp(target):
        return _Fit(formula, "clear", n, -math.inf, math.inf, 0)
    r2, typical = _explained(target, errors)
    exact = np.abs(errors) <= 1e-3 * spread(target)
    score = min(r2, typical)
    if exact.mean() >= _MOST_ROWS_EXACT and len(np.unique(target[exact])) > n**0.5 + 5:
        score = max(score, 1 - np.mean(errors[exact] ** 2) / target[exact].var())
    # Out of fold, even an exact threshold misses the rows next to each cut.
    cuts = len(np.unique(target)) - 1
    few_misses = (~exact).sum() <= min(probe.FOLDS * cuts, n / 25)
    if formula.shape == "monotone" and few_misses and r2 > 0.9:
        score = max(score, _RESTATES)
    threshold = _VERY_STRONG_TOGETHER if len(formula.carriers) > 1 else _VERY_STRONG
    if formula.trimmed:
        threshold = _RESTATES
    n_tried = (10 * len(rows.columns)) ** len(formula.columns)

    status: Status = "clear"
    if score >= threshold and _beyond_chance(score, n - n_weights, n_tried):
        status = "found" if score >= _RESTATES and formula.shape != "curve" else "needs_judgement"
    only_trend = False
    if keys and status != "clear":
        only_trend = _only_trend(_on_changes(formula, rows, predicted, *keys, stray), n_tried)
        without_strays = np.where(scored, predicted, np.nan)
        if only_trend or _has_idle_column(formula, rows, without_strays, seed):
            status = "clear"
    complete = ~np.isnan(rows.values[:, formula.columns]).any(axis=1)
    partial = formula.trimmed or n < 0.98 * complete.sum()
    partial |= formula.shape != "sum" and r2 < _RESTATES
    return _Fit(formula, status, n, r2, _rmse(errors), float(exact.mean()), partial, only_trend)


def _rmse(errors: Floats) -> float:
    return math.sqrt(np.mean(errors**2))


def _explained(target: Floats, errors: Floats) -> tuple[float, float]:
    """Return R², and a robust counterpart of it that is based on the median absolute error.

    The second is needed because a few huge rows, such as big countries, can decide R² alone.
    """
    r2 = float(np.nan_to_num(1 - np.mean(errors**2) / target.var(), nan=-np.inf))
    return r2, float(1 - (np.median(np.abs(errors)) / spread(target) / 2) ** 2)


def _beyond_chance(r2: float, freedom: float, n_tried: float) -> bool:
    """Test whether the best of `n_tried` formulas has under a 1% chance of this R² on noise.

    `freedom` is the residual degrees of freedom.
    """
    return freedom > 0 and freedom / 2 * math.log(max(1 - r2, 1e-30)) + math.log(n_tried) < -4.6


def _strays(rows: Rows, predicted: Floats, times: Keys) -> Bools:
    """Return a mask of the outliers: the rows where a formula's prediction is grossly wrong.

    If the formula does not fit most rows closely, or most distinct values of the target, every row
    is marked, so that none is left to score it on. A value that repeats is judged at one row: its
    first in the file, then its last, then its earliest by each possible time column in `times`.
    """
    errors = np.abs(rows.target - predicted)
    everything = np.ones(len(rows), dtype=bool)
    if not len(scored := np.flatnonzero(~np.isnan(predicted))):
        return everything
    scale = spread(rows.target[scored])
    near = errors <= _NEAR * scale
    if near[scored].mean() < TRIMMED_SHARE:
        return everything
    # Each value of the target counts once too, where it first appears. Otherwise a common zero
    # would pass for a formula, and so would the lag of a price that seldom changes.
    for clock in (rows.position, -rows.position, *(key.codes for key in times)):
        order = scored[np.argsort(clock[scored], kind="stable")]
        firsts = near[order[np.unique(rows.target[order], return_index=True)[1]]]
        if firsts.sum() < max(probe.FEWEST_ROWS, len(firsts) / 2):
            return everything
    return errors > 5 * np.quantile(errors[scored], TRIMMED_SHARE) + 1e-6 * scale


def _has_idle_column(formula: Formula, rows: Rows, predicted: Floats, seed: int) -> bool:
    """Test whether the formula has a column that it could do without.

    That is a column whose inclusion neither cuts the RMSE by a tenth nor halves the median error.
    """
    scored = ~np.isnan(predicted)
    rounding = 1e-9 * np.abs(rows.target[scored]).mean()

    def error_sizes(estimates: Floats) -> Floats:
        errors = np.abs(rows.target - estimates)[scored]
        return np.array([_rmse(errors), np.median(errors)]) + rounding

    full = error_sizes(predicted)
    shortened = (out_of_fold(shorter, rows, seed)[0] for shorter in formula.shortened())
    return any((full > np.array([0.9, 0.5]) * error_sizes(other)).all() for other in shortened)


# Telling a formula from series that merely trend together.


def _only_trend(orders: Iterable[_Changes], n_tried: float) -> bool:
    """Test whether a formula's good fit comes only from a trend that it shares with the target.

    `orders` holds a pair for each way to sort the rows as time series: the formula's R² on the
    differenced target, and the number of differences. The answer is True if any R² is under
    `_ON_CHANGES`, or is one that the best of `n_tried` formulas could reach by chance.
    """
    # Differences overlap, so they hold about half as many independent values.
    return any(r2 < _ON_CHANGES or not _beyond_chance(r2, n / 2, n_tried) for r2, n in orders)


def _on_changes(
    formula: Formula,
    rows: Rows,
    predicted: Floats,
    times: Keys,
    groups: Keys,
    stray: Bools | None = None,
) -> Iterator[_Changes]:
    """Score a formula on the differenced target, so that a shared trend cannot pass for a fit.

    `predicted` holds the formula's predictions. Yields (R², number of differences) for each
    ordering in which the rows may be time series, given the possible time and group columns in
    `times` and `groups`. If an ordering has nothing to do with time, its score is close to the
    ordinary R², so trying it does no harm. `stray` marks outlying rows, and no difference that
    involves one is used.
    """
    for order, series in _orders(formula, rows, times, groups):
        order = order[~np.isnan(predicted[order])]
        target = rows.target[order]
        within = series[order][2:] == series[order][:-2]
        if within.sum() < len(order) / 4:  # Too few rows per series to hold a trend.
            continue
        runs = series[order]
        if stray is not None:
            runs = np.cumsum(stray[order] | np.roll(stray[order], 1) | (runs != np.roll(runs, 1)))
        moves, misses = _differences(target, target - predicted[order], runs)
        if not len(moves):
            yield 0.0, 0
            continue
        steps = np.diff(target)[1:][within]
        # Whatever only rises is a monotone function of whatever else does.
        one_way = min((steps > 0).sum(), (steps < 0).sum()) < 0.1 * np.count_nonzero(steps)
        flexible = formula.shape in ("monotone", "curve")
        if moves.mean() <= 1e-9 * spread(target) or (flexible and one_way):
            # Unless the rows were put in order of a few-valued target, such as a class.
            if len(np.unique(target)) > len(target) ** 0.5:
                yield 0.0, len(moves)
            continue
        if not np.median(moves):  # Labels in blocks, whose few changes say little.
            continue
        ratio = misses.mean() / moves.mean()
        if np.median(misses) < 1e-3 * np.median(moves):  # Exact but for some stray rows.
            ratio = np.median(misses) / np.median(moves)
        yield float(1 - ratio**2), len(moves)


def _differences(target: Floats, errors: Floats, series: Ints) -> tuple[Floats, Floats]:
    """Return the absolute second differences of the target and of the errors, within each series.

    If the target's differences are still positively autocorrelated, a sign of a curved trend,
    higher-order differences are returned instead, up to the fifth.
    """
    for order in range(2, 6):
        within = series[order:] == series[:-order]
        moves, misses = (np.diff(values, order)[within] for values in (target, errors))
        if moves[1:] @ moves[:-1] <= 0 or not (series[order + 1 :] == series[: -order - 1]).any():
            break
    return np.abs(moves), np.abs(misses)


def _orders(formula: Formula, rows: Rows, times: Keys, groups: Keys) -> Iterator[tuple[Ints, Ints]]:
    """Yield each ordering in which the rows may form time series.

    Each is a pair: the row positions in sorted order, and each row's series number. The rows are
    sorted by each column in `times`, and also taken in file order. Each such ordering is tried as
    one series, and as a series per group for each column in `groups`.
    """
    in_file = np.argsort(rows.position)
    measured = [i for i in formula.carriers if all(rows.names[i] != t.name for t in times)]
    columns = [rows.target[in_file], *(rows.values[in_file, i] for i in measured)]
    # A file that was sorted by a measurement has an order, but not that of time.
    by_measurement = _was_sorted(columns)
    ties = np.random.default_rng(0).permutation(len(rows)) if by_measurement else rows.position
    for clock in [*(key.codes for key in times), ties]:
        for series in (np.zeros(len(rows), dtype=np.int64), *(key.codes for key in groups)):
            yield np.lexsort((ties, clock, series)), series


def _was_sorted(columns: Sequence[Floats]) -> bool:
    """Guess whether a file was sorted by the values of one of these columns, and not by time.

    `columns` holds their values in file order. A sorted column moves in one direction by uneven
    steps, apart from large jumps back if the file was sorted in blocks. A running total in a time
    series looks the same, so the file is not taken as sorted if every column moves in one direction
    and few consecutive values are equal.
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


# Restatements other than formulas.


def _band_findings(rows: Rows, columns: Sequence[int]) -> list[Finding]:
    """Report each column that is the target cut into bands, such as a rating.

    `columns` holds the positions of the columns to test.
    """
    findings = []
    for column in columns:
        if len(pd.unique(rows.values[:1000, column])) > _MOST_BANDS + 1:
            continue
        present = ~np.isnan(rows.values[:, column])
        target = rows.target[present]
        codes, levels = pd.factorize(rows.values[present, column])
        if not 1 < len(levels) <= min(_MOST_BANDS, len(np.unique(target)) / 2, len(target) / 10):
            continue
        band = pd.Series(target).groupby(codes).median().rank(method="first").to_numpy(int)[codes]
        if (misplaced := _count_misplaced(target, band - 1)) is None:
            continue
        predicted = out_of_fold(Formula((), by=(column,)), rows, 0)[0][present]
        name = rows.names[column]
        rmse = _rmse(target - predicted)
        r2 = float(1 - rmse**2 / target.var())
        formula = f"{name} = {rows.name} in {len(levels)} bands"
        evidence = (
            f"{formula}: cutting {rows.name} at fixed points gives it in "
            f"{len(target) - misplaced:,} of {len(target):,} rows. Out of fold, each band's mean "
            f"has R² {r2:.4f} and RMSE {rmse:.3g}."
        )
        figures = {"formula": formula, "r2": r2, "rmse": rmse, "n": len(target), "drop": [name]}
        findings.append(Finding("target_restated", "found", evidence, (name,), figures=figures))
    return findings


def _count_misplaced(target: Floats, band: Ints) -> int | None:
    """Count the rows that fall in the wrong bin, if `band` is the target cut at fixed points.

    `band` gives each row's bin, numbered from 0 in order of the target. Returns None if it does not
    look like a binning, as when too many rows are misplaced, or too few lie near the cuts. True
    bins meet at their edges, whereas categories that merely have very different targets leave few
    rows between them.
    """
    counts, ordered = np.bincount(band), np.sort(target)
    ends = np.cumsum(counts)[:-1]
    cuts = (ordered[ends - 1] + ordered[ends]) / 2
    # A value on a cut may fall either way, since bands are often made before rounding.
    lowest, highest = (np.searchsorted(cuts, target, side) for side in ("left", "right"))
    misplaced = int(((band < lowest) | (band > highest)).sum())
    outside = len(target) - counts.max()
    if outside < _FEWEST_OUTSIDE or misplaced > _MISPLACED * outside:
        return None
    if (lowest != highest).sum() > outside / 2:
        return None
    width = pd.Series(target).groupby(band).transform("std").fillna(0).to_numpy()
    step = np.diff(np.unique(target)).min()
    edge = np.abs(target[:, None] - cuts).min(axis=1) <= np.maximum(width / 2, step)
    return misplaced if edge.mean() >= _AT_THE_EDGE else None


def _gap_findings(rows: Rows) -> list[Finding]:
    """Report each column for which being missing or not predicts the target almost exactly.

    An example is a date of discharge, which is filled in only for the patients who survived.
    """
    findings = []
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        gaps = np.isnan(values)
        if min(gaps.sum(), (~gaps).sum()) < _FEWEST_OUTSIDE:
            continue
        indicator = replace(rows, values=gaps[:, None].astype(float), columns=(column,))
        predicted = out_of_fold(Formula((), by=(0,)), indicator, 0)[0]
        rmse = _rmse(rows.target - predicted)
        if (r2 := float(1 - rmse**2 / rows.target.var())) >= _RESTATES:
            name = column.name
            empty, filled = rows.target[gaps].mean(), rows.target[~gaps].mean()
            formula = f"{rows.name} ≈ {empty:.4g} where {name} is missing, and else {filled:.4g}"
            evidence = f"{formula}. Out of fold this has R² {r2:.4f} on {len(rows):,} rows."
            figures = {"formula": formula, "r2": r2, "rmse": rmse, "n": len(rows), "drop": [name]}
            findings.append(Finding("target_restated", "found", evidence, (name,), figures=figures))
    return findings


def _probe_findings(rows: Rows, times: Keys, groups: Keys, seed: int) -> list[Finding]:
    """Report a probe that predicts the target almost exactly, and name the columns that it needs.

    This catches what no formula in one to three columns covers, such as a sum of four columns.
    `times` and `groups` are the possible time and group columns, which serve to reject a fit that
    only shares the target's trend.
    """
    screened = rows.take(probe.sample(len(rows), seed, most=_SCREENED))
    split = probe.random_folds(len(screened), seed)[0]

    def is_exact(subset: Rows, model: str) -> bool:
        target = subset.target[split.test]
        errors = target - probe.predictions(subset, [split], [model])[0, split.test]
        return bool(np.ptp(target)) and min(_explained(target, errors)) >= _ALL_BUT_EXACT

    if not (model := next((name for name in probe.PROBES if is_exact(screened, name)), None)):
        return []
    for name in screened.names:
        if len(screened.columns) > 1 and is_exact(screened.without([name]), model):
            screened = screened.without([name])
    names = screened.names
    needed = rows.without([name for name in rows.names if name not in names])
    splits = probe.random_folds(len(rows), seed, probe.MOST_ROWS)
    predicted = probe.predictions(needed, splits, [model])[0]
    r2, typical = _explained(rows.target, rows.target - predicted)
    terms = tuple(((i, 1),) for i in range(len(names)))
    formula = Formula(terms, "sum" if model == "ridge" else "curve")
    changes = _on_changes(formula, needed, predicted, times, groups)
    n_tried = len(rows.columns) ** len(names)
    if min(r2, typical) < _RESTATES or _only_trend(changes, n_tried):
        return []
    rmse = _rmse(rows.target - predicted)
    rmse_without = probe.best_rmse(rows.without(names), seed)
    quoted = listed([f'"{name}"' for name in names])
    evidence = (
        f"No formula in one to three columns gives {rows.name} away, but a plain model ({model}) "
        f"of {quoted} has R² {r2:.4f} and RMSE {rmse:.3g} out of "
        f"fold, against RMSE {rmse_without:.4g} without them. A fit so close suggests that "
        f"{rows.name} is computed from these columns."
    )
    figures = {"r2": r2, "rmse": rmse, "n": len(rows), "drop": names}
    figures |= {"rmse_with": rmse, "rmse_without": rmse_without}
    return [Finding("target_restated", "needs_judgement", evidence, tuple(names), figures=figures)]


# The days between two dates.


def spans(frame: pd.DataFrame) -> Spans:
    """Count the days between each pair of date columns, in every row of the frame.

    A pair that is always the same time apart is left out.
    """
    parsed = [as_dates(column) for _, column in frame.items()]
    since_epoch = {
        str(dates.name): (pd.to_datetime(dates, utc=True) - pd.Timestamp(0, tz="UTC"))
        for dates in parsed
        if dates is not None and dates.dtype.kind == "M"
    }
    by_pair = {}
    for pair in combinations(list(since_epoch)[:_MOST_DATES], 2):
        span = (since_epoch[pair[0]] - since_epoch[pair[1]]) / pd.Timedelta(days=1)
        if span.nunique() > 1:
            sign = -1 if span.median() < 0 else 1
            by_pair[pair[::sign]] = sign * span.to_numpy(float)
    return by_pair  # type: ignore[return-value]


def with_spans(rows: Rows, days: Spans) -> Rows:
    """Return the rows with an added column for the days between each pair of dates in `days`.

    Each is named after its two date columns, as "(later − earlier)".
    """
    if not days:
        return rows
    values = np.column_stack([rows.values, *(span[rows.position] for span in days.values())])
    added = (Feature(_span_name(pair), _span_name(pair), "known") for pair in days)
    return replace(rows, values=values, columns=(*rows.columns, *added))


def expand_spans(finding: Finding, days: Spans, kept: Sequence[str]) -> Finding:
    """Make a finding name the two date columns in place of each derived "(later − earlier)" column.

    This applies to its `columns`, and to the columns that it advises dropping, `figures["drop"]`.
    The columns in `kept`, such as the dataset's time, are left out of that advice.
    """
    pairs = {_span_name(pair): pair for pair in days}

    def expanded(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(part for name in names for part in pairs.get(name, [name])))

    if not pairs.keys() & set(finding.columns):
        return finding
    drop = [name for name in expanded(finding.figures["drop"]) if name not in kept]
    return replace(
        finding,
        columns=tuple(expanded(finding.columns)),
        assumptions=(*finding.assumptions, "The time between two dates is counted in days."),
        figures={**finding.figures, "drop": drop},
    )


def _span_name(pair: tuple[str, str]) -> str:
    return f"({pair[0]} − {pair[1]})"
