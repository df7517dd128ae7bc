"""Shortlist the formulas in one to three columns that may reproduce the target.

The least-squares error of every subset of columns follows from one Gram matrix, so the search is
exhaustive. Each family of formulas, such as sums or products, has a function that yields its best
members, each with the share of the target's variance that it leaves unexplained.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd

from outsample.audit.checks.formulas import (
    Formula,
    Shape,
    Term,
    apply_link,
    damping,
    spread,
    without_fill,
)
from outsample.audit.checks.probe import Rows
from outsample.data_contracts.arrays import Floats, Ints, partition

MOST_NUMBERS = 64
"""The most numeric columns that are tried in formulas."""
MOST_CATEGORIES = 12
"""The most category columns that are tried for grouping the rows.

A formula may have separate weights for each level of such a column, or predict a constant for each
combination of the levels of several.
"""
MOST_LEVELS = 40
"""The most levels that a category column may have, to give a formula separate weights per level.

The limit also applies to categories that are combined in a look-up table.
"""
KEPT = 3
"""How many formulas are shortlisted for each combination of family and size.

A family is a kind of formula, such as products. The size is its numbers of columns and of terms.
"""
PROMISING = 0.25
"""A formula is shortlisted if it leaves less than this share of the target's variance unexplained.

The limit is generous, to allow for missing values and outliers.
"""
PROMISING_TRIMMED = 0.6
Scored = tuple[float, Formula]
"""The share of the target's variance that a formula leaves unexplained, and the formula."""


def candidates(rows: Rows, allowed: Sequence[int]) -> list[Formula]:
    """Return a shortlist of the formulas most likely to reproduce the target, from each family.

    The families include sums, products and look-up tables. A formula predicts from the columns at
    the `allowed` positions only, but may have separate weights for the levels of any category
    column.
    """
    distinct = np.array([len(pd.unique(column[~np.isnan(column)])) for column in rows.values.T])
    varied = [i for i in allowed if distinct[i] > 1]
    numbers = _likeliest(rows, [i for i in varied if rows.columns[i].levels is None])
    categories = [
        i
        for i, column in enumerate(rows.columns)
        if 1 < distinct[i] <= (len(rows) / 2 if column.levels is not None else 12)
    ]
    few_levels = [i for i in categories if distinct[i] <= min(MOST_LEVELS, len(rows) / 8)]
    few_levels = sorted(few_levels, key=lambda i: rows.columns[i].levels is None)[:MOST_CATEGORIES]
    families = [_lookups(rows, [i for i in categories if i in varied], few_levels)]
    if numbers:
        families += [_functions(rows, numbers), _products(rows, numbers)]
        for shape in ("sum", "power", "exponential", "monotone"):
            families.append(_sums(rows, numbers, shape))
        families += [_with_pivot(rows, numbers, shape) for shape in ("sum", "reciprocal")]
        families += [_per_category(rows, numbers, few_levels), _trimmed(rows, numbers)]
    shortlist = []
    for family in families:
        by_size: dict[tuple[int, int], list[Formula]] = {}
        for unexplained, formula in sorted(family, key=lambda pair: pair[0]):
            peers = by_size.setdefault((len(formula.columns), len(formula.terms)), [])
            promising = unexplained < (PROMISING_TRIMMED if formula.trimmed else PROMISING)
            if len(peers) < KEPT and (promising or (not peers and len(by_size) == 1)):
                peers.append(formula)
                shortlist.append(formula)
    sums = [formula for formula in shortlist if formula.shape == "sum" and formula.terms]
    without_constant = [replace(formula, constant=False) for formula in sums]
    return list(dict.fromkeys(shortlist + without_constant))


def _standardise(pool: Floats, weights: Floats) -> Floats:
    """Centre each column of `pool`, multiply the rows by `weights`, and scale columns to length 1.

    A missing value is treated as its column's mean.
    """
    finite = np.isfinite(pool)
    squared = weights**2
    if finite.all():
        centred = pool - squared @ pool / squared.sum()
    else:
        pool = np.where(finite, pool, 0)
        centred = (pool - np.nan_to_num(squared @ pool / (squared @ finite))) * finite
    centred *= weights[:, None]
    length = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    return centred / np.where(length > 1e-12 * np.abs(pool[0]), length, np.inf)


def _gram(pool: Floats, goal: Floats) -> Floats:
    """Return the correlation matrix of the columns of `pool` and, as the last column, of `goal`.

    `goal` is the target, possibly transformed. Rows where it is extreme are weighted down. If it is
    undefined in most rows, every correlation with it is given as 0.
    """
    finite = np.isfinite(goal)
    if finite.mean() < 0.5:
        return np.diag([0.0] * pool.shape[1] + [1.0])
    both = np.column_stack([pool, goal])
    both = _standardise(both if finite.all() else both[finite], damping(goal[finite]))
    gram = np.nan_to_num(both.T @ both)
    gram[-1, -1] = 1
    return gram


def _regress_out(gram: Floats, column: int) -> Floats:
    """Regress one column out of a Gram matrix, and return the Gram matrix of the residuals."""
    variance = gram[column, column]
    return gram - np.outer(gram[column], gram[column]) / variance if variance > 1e-10 else gram


def _unexplained(gram: Floats) -> Floats:
    """Return the share of the target's variance that each pair of columns leaves unexplained.

    `gram` is the Gram matrix of the columns, with the target last. The result is column × column,
    with the share for each column alone on the diagonal.
    """
    variance, cross, goal = np.diag(gram)[:-1], gram[:-1, :-1], gram[-1, :-1]
    alone = np.where(variance > 1e-10, goal**2 / variance, 0)
    determinant = np.outer(variance, variance) - cross**2
    mixed = np.outer(goal**2, variance)
    together = (mixed + mixed.T - 2 * cross * np.outer(goal, goal)) / determinant
    return gram[-1, -1] - np.where(determinant > 1e-10, together, np.maximum.outer(alone, alone))


def _best_terms(errors: Floats, terms: Sequence[Term]) -> Iterator[tuple[float, tuple[Term, ...]]]:
    """Yield (share of variance unexplained, terms) for the best single term and the best pair.

    `errors` is a term × term matrix of those shares, with each term alone on the diagonal.
    """
    single = int(np.diag(errors).argmin())
    yield errors[single, single], (terms[single],)
    a, b = divmod(int(errors.argmin()), len(errors))
    if a != b:
        yield errors[a, b], (terms[a], terms[b])


def _single_terms(numbers: Sequence[int], power: int = 1) -> list[Term]:
    """Return a formula term for each position in `numbers`: that column raised to `power`."""
    return [((column, power),) for column in numbers]


def _likeliest(rows: Rows, numbers: list[int]) -> list[int]:
    """Of the numeric columns at positions `numbers`, keep those likeliest to predict the target.

    At most `MOST_NUMBERS` are kept, so that the search for formulas is quick. Columns are judged by
    rank correlation with the target, measured in three ways: directly, after the best one or two
    columns are regressed out, and with each rank replaced by its distance from the middle rank.
    """
    if len(numbers) <= MOST_NUMBERS:
        return numbers
    ranks = pd.DataFrame(np.column_stack([rows.values[:, numbers], rows.target])).rank().to_numpy()
    pool = _standardise(ranks, np.ones(len(rows)))
    # A factor of either sign shows in the target's size, not in its direction.
    sizes = _standardise(np.abs(ranks - np.nanmean(ranks, axis=0)), np.ones(len(rows)))
    places = [np.argsort(np.argsort(-np.abs(sizes[:, -1] @ sizes[:, :-1])))]
    for _ in range(3):
        strength = np.abs(pool[:, -1] @ pool[:, :-1]) / np.linalg.norm(pool[:, :-1], axis=0)
        order = np.argsort(-np.nan_to_num(strength))
        places.append(np.argsort(order))
        best = pool[:, order[0]] / (np.linalg.norm(pool[:, order[0]]) or 1)
        pool = pool - np.outer(best, best @ pool)
    return [numbers[i] for i in np.sort(np.argsort(np.min(places, axis=0))[:MOST_NUMBERS])]


def _sums(rows: Rows, numbers: list[int], shape: Shape) -> Iterator[Scored]:
    """Yield the weighted sums of one, two and three numeric columns that best fit the target.

    `numbers` holds the columns' positions. `shape` says how the sum is turned into the target.
    """
    pool, terms = rows.values[:, numbers], _single_terms(numbers)
    gram = _gram(np.log(pool) if shape == "power" else pool, apply_link(shape, rows.target))
    # A straight line explains only some two thirds of a threshold.
    lenience = 0.3 if shape == "monotone" else 1
    for unexplained, best in _best_terms(_unexplained(gram), terms):
        yield unexplained * lenience, Formula(best, shape)
    for i, term in enumerate(terms):
        for unexplained, best in _best_terms(_unexplained(_regress_out(gram, i)), terms):
            yield unexplained * lenience, Formula(tuple(sorted({term, *best})), shape)


def _products(rows: Rows, numbers: list[int]) -> Iterator[Scored]:
    """Yield the products and ratios of two or three columns that best predict the target.

    `numbers` holds the positions of the numeric columns. The search uses the logarithms of absolute
    values, so the columns may have any sign.
    """
    logs = np.log(np.abs(np.column_stack([rows.values[:, numbers], rows.target])))
    gram = _gram(logs[:, :-1], logs[:, -1])
    terms = _single_terms(range(len(numbers)))
    for first in range(len(numbers)):
        for unexplained, best in _best_terms(_unexplained(_regress_out(gram, first)), terms):
            chosen = sorted({first, *(term[0][0] for term in best)})
            weights = np.linalg.lstsq(gram[np.ix_(chosen, chosen)], gram[-1, chosen])[0]
            factors = zip(chosen, weights, strict=True)
            term = tuple((numbers[i], 1 if weight > 0 else -1) for i, weight in factors)
            yield unexplained, Formula((term,))


def _trimmed(rows: Rows, numbers: list[int]) -> Iterator[Scored]:
    """Yield formulas that may fit the target once imputed values and outliers are ignored.

    They are each numeric column in `numbers` alone, and the best sums and products of those
    columns.
    """
    values = rows.values.copy()
    for i in numbers:
        column = without_fill(values[:, i])
        present = column[~np.isnan(column)]
        far_off = np.abs(column - np.median(present)) > 10 * spread(present)
        values[:, i] = np.where(far_off, np.nan, column)
    rows = replace(rows, values=values)
    pool = values[:, numbers]
    alone = _gram(pool, rows.target)[-1, :-1] ** 2 / np.isfinite(pool).mean(axis=0)
    scored = [*_sums(rows, numbers, "sum"), *_products(rows, numbers)]
    best = {
        (len(formula.columns), len(formula.terms)): (unexplained, formula)
        for unexplained, formula in sorted(scored, key=lambda pair: -pair[0])
        if len(formula.columns) > 1
    }
    for unexplained, term in zip(1 - alone, _single_terms(numbers), strict=True):
        yield unexplained, Formula((term,), trimmed=True)
    for unexplained, formula in best.values():
        yield unexplained, replace(formula, trimmed=True)


def _with_pivot(rows: Rows, numbers: list[int], shape: Shape) -> Iterator[Scored]:
    """Yield the best formulas for the target in which one column multiplies or divides the terms.

    `numbers` holds the positions of the numeric columns, and each is tried in that role. With c as
    that column, the formulas include (a + b) / c, a × c + b and a / c + 1 / c. `shape` says whether
    they give the target itself (`sum`) or 1 over it (`reciprocal`).
    """
    values, goal = rows.values[:, numbers], apply_link(shape, rows.target)
    for (place, pivot), power in product(enumerate(numbers), (1, -1)):
        factor = values[:, [place]] ** power
        terms: list[Term] = [tuple(sorted([(i, 1), (pivot, power)])) for i in numbers]
        terms += [*_single_terms(numbers), ((pivot, power),)]
        pool = np.hstack([values * factor, values, factor])
        if power < 0:
            pool[:, place] = 0
        for unexplained, best in _best_terms(_unexplained(_gram(pool, goal)), terms):
            if any((pivot, power) in term for term in best):
                yield unexplained, Formula(tuple(sorted(best)), shape)


def _per_category(rows: Rows, numbers: list[int], categories: list[int]) -> Iterator[Scored]:
    """Yield the formulas that best predict the target when each category has its own weights.

    An example is emissions = weight × fuel used, with a weight per type of fuel. `numbers` and
    `categories` hold the positions of the numeric and the categorical columns.
    """
    for by in categories:
        others = [i for i in numbers if i != by]
        levels = [members for _, members in partition(_codes(rows, [by])) if len(members) > 5]
        if not others or not levels:
            continue
        values, plain = rows.values[:, others], _single_terms(others)
        pools: dict[Shape, tuple[Floats, list[Term]]] = {
            "sum": (np.hstack([values, 1 / values]), plain + _single_terms(others, -1)),
            "power": (np.log(values), plain),
        }
        for shape, (pool, terms) in pools.items():
            goal = apply_link(shape, rows.target)
            if (finite := np.isfinite(goal)).mean() < 0.9:
                continue
            parts = [members[finite[members]] for members in levels if finite[members].any()]
            if not parts:
                continue
            errors = sum(
                _unexplained(_gram(pool[part], goal[part])) * goal[part].var() * len(part)
                for part in parts
            )
            for unexplained, best in _best_terms(errors / goal[finite].var() / finite.sum(), terms):
                yield unexplained, Formula(best, shape, (by,))
                if shape == "power" and len(best) == 2:
                    a, b = (term[0][0] for term in best)
                    for up, down in ((1, 1), (1, -1), (-1, 1)):
                        yield unexplained, Formula((((a, up), (b, down)),), by=(by,))


def _functions(rows: Rows, numbers: list[int]) -> Iterator[Scored]:
    """Yield formulas that give the target as a linear, monotone or smooth function of one column.

    Each column in `numbers` is scored by how little the target's rank jumps between consecutive
    rows when they are sorted by it. Rows where the column is missing are left out.
    """
    ranks = apply_link("monotone", rows.target)
    for column in numbers:
        present = np.flatnonzero(~np.isnan(rows.values[:, column]))
        along = ranks[present[np.argsort(rows.values[present, column], kind="stable")]]
        if along.var():
            unexplained = np.mean(np.diff(along) ** 2) / (2 * along.var())
            for shape in ("sum", "monotone", "curve"):
                yield unexplained, Formula((((column, 1),),), shape)


def _lookups(rows: Rows, categories: list[int], few_levels: list[int]) -> Iterator[Scored]:
    """Yield formulas that predict the target as one constant per level of a category column.

    `categories` holds the positions of the category columns to try. Those that are also in
    `few_levels`, the columns with few distinct values, are tried in twos and threes too.
    """
    small = [i for i in categories if i in few_levels]
    for by in [*combinations(categories, 1), *combinations(small, 2), *combinations(small, 3)]:
        codes = _codes(rows, by)
        counts = np.bincount(codes)
        if len(counts) <= len(rows) / 2:
            within = rows.target - (np.bincount(codes, rows.target) / counts)[codes]
            unexplained = within @ within / (len(rows) - len(counts)) / rows.target.var()
            yield unexplained, Formula((), by=by)


def _codes(rows: Rows, columns: Sequence[int]) -> Ints:
    """Return an integer from 0 per row that identifies its combination of values in `columns`.

    A missing value counts as a value of its own.
    """
    codes = np.zeros(len(rows), dtype=np.int64)
    for column in columns:
        column_codes, levels = pd.factorize(rows.values[:, column], use_na_sentinel=False)
        codes = codes * len(levels) + column_codes
    return pd.factorize(codes)[0]
