"""Telling a formula from series that merely trend together: it must hold for changes too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from outsample.checks.formulas import Formula
from outsample.checks.formulas_weights import spread
from outsample.checks.probe import Key, Rows
from outsample.data_contracts.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Changes:
    r2: float
    count: int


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
