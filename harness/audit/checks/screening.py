"""The few formulas worth fitting, out of all those in one to three columns.

Every subset's least-squares error follows from one Gram matrix, so the search is exhaustive.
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
    damping,
    linked,
    spread,
    without_fill,
)
from outsample.audit.checks.probe import Rows
from outsample.data_contracts.arrays import Floats, Ints, partition

MOST_NUMBERS = 64
MOST_CATEGORIES = 12
MOST_LEVELS = 40
KEPT = 3
"""Per family and number of terms."""
PROMISING = 0.25
"""The share of variance that a candidate may leave. Gaps and stray rows make it generous."""
PROMISING_TRIMMED = 0.6
Scored = tuple[float, Formula]


def candidates(rows: Rows, allowed: Sequence[int]) -> list[Formula]:
    """Formulas whose carriers are among the `allowed` columns. Any category may set a factor."""
    distinct = np.array([len(pd.unique(column[~np.isnan(column)])) for column in rows.values.T])
    varied = [at for at in allowed if distinct[at] > 1]
    numbers = _likeliest(rows, [at for at in varied if rows.columns[at].levels is None])
    coded = [
        at
        for at, column in enumerate(rows.columns)
        if 1 < distinct[at] <= (len(rows) / 2 if column.levels is not None else 12)
    ]
    small = [at for at in coded if distinct[at] <= min(MOST_LEVELS, len(rows) / 8)]
    small = sorted(small, key=lambda at: rows.columns[at].levels is None)[:MOST_CATEGORIES]
    families = [_lookups(rows, [at for at in coded if at in varied], small)]
    if numbers:
        families += [_functions(rows, numbers), _products(rows, numbers)]
        for shape in ("sum", "power", "exponential", "monotone"):
            families.append(_sums(rows, numbers, shape))
        families += [_with_pivot(rows, numbers, shape) for shape in ("sum", "reciprocal")]
        families += [_per_category(rows, numbers, small), _trimmed(rows, numbers)]
    found = []
    for family in families:
        sizes: dict[tuple[int, int], list[Formula]] = {}
        for left, formula in sorted(family, key=lambda pair: pair[0]):
            same = sizes.setdefault((len(formula.columns), len(formula.terms)), [])
            promising = left < (PROMISING_TRIMMED if formula.trimmed else PROMISING)
            if len(same) < KEPT and (promising or (not same and len(sizes) == 1)):
                same.append(formula)
                found.append(formula)
    bare = [
        replace(formula, constant=False)
        for formula in found
        if formula.shape == "sum" and formula.terms
    ]
    return list(dict.fromkeys(found + bare))


def _standard(pool: Floats, weights: Floats) -> Floats:
    """Weighted columns of mean 0 and length 1. What is missing counts as the mean."""
    held = np.isfinite(pool)
    squared = weights**2
    if held.all():
        centred = pool - squared @ pool / squared.sum()
    else:
        pool = np.where(held, pool, 0)
        centred = (pool - np.nan_to_num(squared @ pool / (squared @ held))) * held
    centred *= weights[:, None]
    length = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    return centred / np.where(length > 1e-12 * np.abs(pool[0]), length, np.inf)


def _gram(pool: Floats, goal: Floats) -> Floats:
    """Correlations among the pool's columns and, last, the goal."""
    held = np.isfinite(goal)
    if held.mean() < 0.5:
        return np.diag([0.0] * pool.shape[1] + [1.0])
    both = np.column_stack([pool, goal])
    both = _standard(both if held.all() else both[held], damping(goal[held]))
    gram = np.nan_to_num(both.T @ both)
    gram[-1, -1] = 1
    return gram


def _given(gram: Floats, at: int) -> Floats:
    """What remains once one column is regressed out."""
    return gram - np.outer(gram[at], gram[at]) / gram[at, at] if gram[at, at] > 1e-10 else gram


def _errors(gram: Floats) -> Floats:
    """The share of variance left by each pair of columns, and on the diagonal by each one."""
    own, cross, goal = np.diag(gram)[:-1], gram[:-1, :-1], gram[-1, :-1]
    alone = np.where(own > 1e-10, goal**2 / own, 0)
    determinant = np.outer(own, own) - cross**2
    mixed = np.outer(goal**2, own)
    together = (mixed + mixed.T - 2 * cross * np.outer(goal, goal)) / determinant
    return gram[-1, -1] - np.where(determinant > 1e-10, together, np.maximum.outer(alone, alone))


def _best(errors: Floats, terms: Sequence[Term]) -> Iterator[tuple[float, tuple[Term, ...]]]:
    """The best single term, and the best pair."""
    one = int(np.diag(errors).argmin())
    yield errors[one, one], (terms[one],)
    a, b = divmod(int(errors.argmin()), len(errors))
    if a != b:
        yield errors[a, b], (terms[a], terms[b])


def _plain(numbers: Sequence[int], power: int = 1) -> list[Term]:
    return [((at, power),) for at in numbers]


def _likeliest(rows: Rows, numbers: list[int]) -> list[int]:
    """Of a wide table's columns, those that explain most, alone or beside the best two."""
    if len(numbers) <= MOST_NUMBERS:
        return numbers
    ranks = pd.DataFrame(np.column_stack([rows.values[:, numbers], rows.target])).rank().to_numpy()
    # A factor of either sign shows in the target's size, not in its direction.
    pool, sizes = (
        _standard(own, np.ones(len(rows)))
        for own in (ranks, np.abs(ranks - np.nanmean(ranks, axis=0)))
    )
    places = [np.argsort(np.argsort(-np.abs(sizes[:, -1] @ sizes[:, :-1])))]
    for _ in range(3):
        strength = np.abs(pool[:, -1] @ pool[:, :-1]) / np.linalg.norm(pool[:, :-1], axis=0)
        order = np.argsort(-np.nan_to_num(strength))
        places.append(np.argsort(order))
        best = pool[:, order[0]] / (np.linalg.norm(pool[:, order[0]]) or 1)
        pool = pool - np.outer(best, best @ pool)
    return [numbers[at] for at in np.sort(np.argsort(np.min(places, axis=0))[:MOST_NUMBERS])]


def _sums(rows: Rows, numbers: list[int], shape: Shape) -> Iterator[Scored]:
    pool, terms = rows.values[:, numbers], _plain(numbers)
    gram = _gram(np.log(pool) if shape == "power" else pool, linked(shape, rows.target))
    # A straight line explains only some two thirds of a threshold.
    lenience = 0.3 if shape == "monotone" else 1
    for left, own in _best(_errors(gram), terms):
        yield left * lenience, Formula(own, shape)
    for at, term in enumerate(terms):
        for left, own in _best(_errors(_given(gram, at)), terms):
            yield left * lenience, Formula(tuple(sorted({term, *own})), shape)


def _products(rows: Rows, numbers: list[int]) -> Iterator[Scored]:
    """Products and ratios of two or three columns of any sign, from their sizes' logarithms."""
    logs = np.log(np.abs(np.column_stack([rows.values[:, numbers], rows.target])))
    gram, terms = _gram(logs[:, :-1], logs[:, -1]), _plain(range(len(numbers)))
    for at in range(len(numbers)):
        for left, own in _best(_errors(_given(gram, at)), terms):
            chosen = sorted({at, *(term[0][0] for term in own)})
            weights = np.linalg.lstsq(gram[np.ix_(chosen, chosen)], gram[-1, chosen])[0]
            factors = zip(chosen, weights, strict=True)
            yield left, Formula((tuple((numbers[i], 1 if w > 0 else -1) for i, w in factors),))


def _trimmed(rows: Rows, numbers: list[int]) -> Iterator[Scored]:
    """Columns, and the best sums and products, once filled-in and far-off values are set aside."""
    values = rows.values.copy()
    for at in numbers:
        own = without_fill(values[:, at])
        held = own[~np.isnan(own)]
        values[:, at] = np.where(np.abs(own - np.median(held)) > 10 * spread(held), np.nan, own)
    pool, rows = values[:, numbers], replace(rows, values=values)
    alone = _gram(pool, rows.target)[-1, :-1] ** 2 / np.isfinite(pool).mean(axis=0)
    best = {
        (len(formula.columns), len(formula.terms)): (left, formula)
        for left, formula in sorted(
            [*_sums(rows, numbers, "sum"), *_products(rows, numbers)], key=lambda pair: -pair[0]
        )
        if len(formula.columns) > 1
    }
    for left, term in zip(1 - alone, _plain(numbers), strict=True):
        yield left, Formula((term,), trimmed=True)
    for left, formula in best.values():
        yield left, replace(formula, trimmed=True)


def _with_pivot(rows: Rows, numbers: list[int], shape: Shape) -> Iterator[Scored]:
    """Sums in which one column multiplies or divides: (a + b) / c, a × c + b, a / c + 1 / c."""
    values, goal = rows.values[:, numbers], linked(shape, rows.target)
    for (place, pivot), power in product(enumerate(numbers), (1, -1)):
        factor = values[:, [place]] ** power
        terms: list[Term] = [tuple(sorted([(at, 1), (pivot, power)])) for at in numbers]
        terms += [*_plain(numbers), ((pivot, power),)]
        pool = np.hstack([values * factor, values, factor])
        if power < 0:
            pool[:, place] = 0
        for left, own in _best(_errors(_gram(pool, goal)), terms):
            if any((pivot, power) in term for term in own):
                yield left, Formula(tuple(sorted(own)), shape)


def _per_category(rows: Rows, numbers: list[int], categories: list[int]) -> Iterator[Scored]:
    """Weights of its own for each level, as with a factor per fuel."""
    for by in categories:
        others = [at for at in numbers if at != by]
        levels = [own for _, own in partition(_codes(rows, [by])) if len(own) > 5]
        if not others or not levels:
            continue
        values = rows.values[:, others]
        pools: dict[Shape, tuple[Floats, list[Term]]] = {
            "sum": (np.hstack([values, 1 / values]), _plain(others) + _plain(others, -1)),
            "power": (np.log(values), _plain(others)),
        }
        for shape, (pool, terms) in pools.items():
            goal = linked(shape, rows.target)
            if (held := np.isfinite(goal)).mean() < 0.9:
                continue
            parts = [own[held[own]] for own in levels if held[own].any()]
            errors = sum(
                _errors(_gram(pool[own], goal[own])) * goal[own].var() * len(own) for own in parts
            )
            for left, own in _best(errors / goal[held].var() / held.sum(), terms) if parts else ():
                yield left, Formula(own, shape, (by,))
                if shape == "power" and len(own) == 2:
                    a, b = (term[0][0] for term in own)
                    for up, down in ((1, 1), (1, -1), (-1, 1)):
                        yield left, Formula((((a, up), (b, down)),), by=(by,))


def _functions(rows: Rows, numbers: list[int]) -> Iterator[Scored]:
    """Columns along which the target moves smoothly, each on the rows that have it."""
    ranks = linked("monotone", rows.target)
    for at in numbers:
        held = np.flatnonzero(~np.isnan(rows.values[:, at]))
        along = ranks[held[np.argsort(rows.values[held, at], kind="stable")]]
        if along.var():
            left = np.mean(np.diff(along) ** 2) / (2 * along.var())
            for shape in ("sum", "monotone", "curve"):
                yield left, Formula((((at, 1),),), shape)


def _lookups(rows: Rows, categories: list[int], small: list[int]) -> Iterator[Scored]:
    """A constant for each level of one category, or each combination of two or three."""
    small = [at for at in categories if at in small]
    for by in [*combinations(categories, 1), *combinations(small, 2), *combinations(small, 3)]:
        codes = _codes(rows, by)
        counts = np.bincount(codes)
        if len(counts) <= len(rows) / 2:
            within = rows.target - (np.bincount(codes, rows.target) / counts)[codes]
            yield (
                within @ within / (len(rows) - len(counts)) / rows.target.var(),
                Formula((), by=by),
            )


def _codes(rows: Rows, columns: Sequence[int]) -> Ints:
    codes = np.zeros(len(rows), dtype=np.int64)
    for at in columns:
        own, levels = pd.factorize(rows.values[:, at], use_na_sentinel=False)
        codes = codes * len(levels) + own
    return pd.factorize(codes)[0]
