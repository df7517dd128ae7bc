"""A formula for the target in one to three columns: how it is fitted, scored and written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from outsample.audit.checks.probe import Rows, random_splits
from outsample.data_contracts.arrays import Bools, Floats, Ints, partition, uniques
from outsample.data_contracts.wording import listed

Term = tuple[tuple[int, int], ...]
"""A product of columns, each with its power."""
Shape = Literal["sum", "power", "exponential", "reciprocal", "monotone", "curve"]
SHAPES: tuple[Shape, ...] = ("sum", "power", "exponential", "reciprocal", "monotone", "curve")
Predict = Callable[[Floats], Floats]
MOST_ROWS = 0.6
"""The share of rows in which a trimmed formula must hold."""
DRAWS = 60


@dataclass(frozen=True)
class Formula:
    """A weighted sum of terms, which is the target, its logarithm or its reciprocal.

    `power` sums the terms' logarithms. `monotone` and `curve` pass the sum through a function.
    """

    terms: tuple[Term, ...]
    shape: Shape = "sum"
    by: tuple[int, ...] = ()
    """Categories, each combination of which has weights of its own."""
    constant: bool = True
    trimmed: bool = False
    """Whether it is fitted to the rows that agree, and ignores a value that fills gaps."""

    @property
    def carriers(self) -> tuple[int, ...]:
        """The columns that carry the target. A category that only sets a factor does not."""
        return tuple(dict.fromkeys(at for term in self.terms for at, _ in term)) or self.by

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys((*self.carriers, *self.by)))

    @property
    def complexity(self) -> tuple[int, ...]:
        factors = sum(map(len, self.terms))
        return len(self.columns), SHAPES.index(self.shape), factors + self.constant

    def shortened(self) -> Iterator["Formula"]:
        """Without each column in turn."""
        for at in self.columns if len(self.columns) > 1 else ():
            terms = tuple(term for term in self.terms if at not in dict(term))
            by = tuple(other for other in self.by if other != at)
            if terms or by:
                yield replace(self, terms=terms, by=by, constant=True)


def design(formula: Formula, rows: Rows) -> tuple[Floats, Ints, Bools]:
    """Row × term (then the constant), each row's category, and the rows that have them all."""
    inputs = np.ones((len(rows), len(formula.terms) + formula.constant))
    for place, term in enumerate(formula.terms):
        for at, power in term:
            values = rows.values[:, at]
            inputs[:, place] *= (without_fill(values) if formula.trimmed else values) ** power
        if formula.shape == "power":
            inputs[:, place] = np.log(inputs[:, place])
    level, usable = np.zeros(len(rows), dtype=np.int64), np.isfinite(inputs.sum(axis=1))
    for at in formula.by:
        codes, distinct = pd.factorize(rows.values[:, at], sort=True)
        level, usable = level * len(distinct) + codes, usable & (codes >= 0)
    return inputs, level, usable


def out_of_fold(formula: Formula, rows: Rows, seed: int) -> tuple[Floats, int]:
    """Each row's estimate from the other folds, and the number of weights.

    NaN where a column is missing. A category that the other folds lack gets their pooled fit.
    """
    inputs, level, usable = design(formula, rows)
    made, at = np.full(len(rows), np.nan), np.flatnonzero(usable)
    if len(at) < 5:
        return made, 0
    inputs, level, target = inputs[at], level[at], rows.target[at]
    for split in random_splits(len(at), seed):
        train, test = split.train, split.test
        if not formula.terms:
            means = pd.Series(target[train]).groupby(level[train]).mean()
            made[at[test]] = means.reindex(level[test]).fillna(target[train].mean())
            continue
        made[at[test]] = _fit(formula, inputs[train], target[train])(inputs[test])
        trained = dict(partition(level[train])) if formula.by else {}
        for key, own in partition(level[test]) if formula.by else ():
            if len(same := train[trained.get(key, [])]) >= inputs.shape[1]:
                made[at[test[own]]] = _fit(formula, inputs[same], target[same])(inputs[test[own]])
    made[at] = np.where(np.isfinite(made[at]), made[at], target.mean())
    return made, len(uniques(level)) * inputs.shape[1]


def linked(shape: Shape, target: Floats) -> Floats:
    """What the sum of terms is fitted to."""
    if shape == "monotone":
        return pd.Series(target).rank().to_numpy()
    if shape in ("power", "exponential"):
        return np.log(target)
    return 1 / target if shape == "reciprocal" else target


def _weights(formula: Formula, inputs: Floats, target: Floats) -> Floats:
    goal = linked(formula.shape, target)
    if not (held := np.isfinite(goal)).any():
        return np.full(inputs.shape[1], np.nan)
    return (most_rows if formula.trimmed else least_squares)(inputs[held], goal[held])


def _index(formula: Formula, inputs: Floats, target: Floats) -> Floats:
    """The weights of the sum that a function is applied to. The first is 1."""
    weights = np.zeros(inputs.shape[1])
    weights[0] = 1
    if len(formula.terms) == 1:
        return weights
    fitted = _weights(formula, inputs, target)
    fitted[len(formula.terms) :] = 0
    fitted = np.nan_to_num(fitted / fitted[0], nan=0, posinf=0, neginf=0)

    def roughness(weights: Floats) -> float:
        return float(np.abs(np.diff(target[np.argsort(inputs @ weights)])).sum())

    # Least squares only comes near the weights of a threshold, so try the plain sum as well.
    return min(np.sign(fitted), fitted, key=roughness)


def _fit(formula: Formula, inputs: Floats, target: Floats) -> Predict:
    if formula.shape in ("monotone", "curve"):
        weights = _index(formula, inputs, target)
        knots, heights = _function(inputs @ weights, target, formula.shape == "monotone")
        return lambda new: np.interp(new @ weights, knots, heights)
    weights = _weights(formula, inputs, target)
    if formula.shape == "sum":
        return lambda new: new @ weights
    undo = np.reciprocal if formula.shape == "reciprocal" else np.exp
    return lambda new: undo(new @ weights)


def _function(index: Floats, target: Floats, monotone: bool) -> tuple[Floats, Floats]:
    """The knots and heights of a broken line through the points."""
    from scipy.optimize import isotonic_regression

    knots, member, counts = np.unique(index, return_inverse=True, return_counts=True)
    if not monotone:
        member = (np.cumsum(counts) * 2 / len(index) ** 0.5).astype(np.int64)[member]
        _, member, counts = np.unique(member, return_inverse=True, return_counts=True)
        return np.bincount(member, index) / counts, np.bincount(member, target) / counts
    means = np.bincount(member, target) / counts
    fits = [isotonic_regression(means, weights=counts, increasing=up).x for up in (True, False)]
    return knots, min(fits, key=lambda fit: counts @ (fit - means) ** 2)


def written(formula: Formula, rows: Rows) -> str:
    """With the weights fitted on all rows: `y ≈ 2 × a / c + 0.5 × b`."""
    names = rows.names
    categories = listed([names[at] for at in formula.by])
    if not formula.terms:
        return f"{rows.name} ≈ a constant per {categories}"
    inputs, level, usable = design(formula, rows)
    terms = [_term(term, names) for term in formula.terms]
    if formula.shape in ("monotone", "curve"):
        weights = _index(formula, inputs[usable], rows.target[usable])
        kind = "monotone" if formula.shape == "monotone" else "smooth"
        return f"{rows.name} ≈ a {kind} function of {_sum([f'{w:.3g}' for w in weights], terms)}"
    if not formula.by:
        numbers = _numbers(formula, inputs[usable], rows.target[usable])
        return f"{rows.name} ≈ {_expression(formula, numbers, terms)}"
    letters = ["k"] if inputs.shape[1] == 1 else [f"k{at + 1}" for at in range(inputs.shape[1])]
    cases = []
    for _, own in sorted(partition(level[usable]), key=lambda pair: -len(pair[1])):
        at = np.flatnonzero(usable)[own]
        numbers = _numbers(formula, inputs[at], rows.target[at])
        value, levels = rows.values[at[0], formula.by[0]], rows.columns[formula.by[0]].levels
        label = f"{value:g}" if levels is None else levels[int(value)]
        cases.append(f"{label}: {', '.join(numbers)}")
    shown = "; ".join(cases[:6]) + (f"; {len(cases) - 6} more" if len(cases) > 6 else "")
    return (
        f"{rows.name} ≈ {_expression(formula, letters, terms)}, with "
        f"{'a constant' if len(letters) == 1 else 'constants'} {', '.join(letters)} per "
        f"{categories} ({shown})"
    )


def _numbers(formula: Formula, inputs: Floats, target: Floats) -> list[str]:
    """Fit the weights and write them. A constant that is only rounding error becomes 0."""
    weights = _weights(formula, inputs, target)
    typical = np.nanmedian(np.abs(linked(formula.shape, target)))
    if formula.constant and abs(weights[-1]) < 1e-12 * typical:
        weights[-1] = 0
    if formula.shape == "power":
        return [*(f"{power:.3g}" for power in weights[:-1]), f"{np.exp(weights[-1]):.4g}"]
    return [f"{weight:.4g}" for weight in weights]


def _term(term: Term, names: list[str]) -> str:
    above = " × ".join(names[at] for at, power in term if power > 0) or "1"
    return " / ".join([above, *(names[at] for at, power in term if power < 0)])


def _sum(weights: list[str], terms: list[str]) -> str:
    parts = [
        f"{weight}{term[1:]}" if term.startswith("1 / ") else f"{weight} × {term}"
        for weight, term in zip(weights, terms, strict=False)
    ]
    parts += [weight for weight in weights[len(terms) :] if weight != "0"]
    text = " + ".join(part.removeprefix("1 × ") for part in parts)
    text = text.replace("+ -1 × ", "− ").replace("+ -", "− ")
    return "−" + text[5:] if text.startswith("-1 × ") else text


def _expression(formula: Formula, weights: list[str], terms: list[str]) -> str:
    if formula.shape == "power":
        powers = [f"{term}^{power}" for term, power in zip(terms, weights, strict=False)]
        return " × ".join([weights[-1], *powers]).removeprefix("1 × ")
    wrapped = {"exponential": "exp({})", "reciprocal": "1 / ({})"}.get(formula.shape, "{}")
    return wrapped.format(_sum(weights, terms))


def spread(values: Floats) -> float:
    """The median distance from the median, or the mean one where most values are equal."""
    distance = np.abs(values - np.median(values))
    return float(np.median(distance) or distance.mean())


def damping(target: Floats) -> Floats:
    """Row weights that keep a few huge values, as ratios have, from deciding a fit."""
    return 1 / np.maximum(np.abs(target - np.median(target)) / (5 * spread(target) or 1), 1)


def without_fill(values: Floats) -> Floats:
    """NaN for a value far more common than any other, as a zero or a mean put into gaps is."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 12 or counts.max() < 5 * np.sort(counts)[-2]:
        return values
    return np.where(values == distinct[counts.argmax()], np.nan, values)


def most_rows(inputs: Floats, goal: Floats) -> Floats:
    """The weights that suit `MOST_ROWS` best, from exact fits to a few rows drawn at random."""
    random = np.random.default_rng(0)
    drawn = random.integers(len(goal), size=(DRAWS, inputs.shape[1]))
    size = np.abs(inputs).max(axis=0).clip(1e-300)
    tried = (np.linalg.pinv(inputs[drawn] / size) @ goal[drawn, None])[..., 0] / size
    judges = random.permutation(len(goal))[:300]
    misses = np.abs(tried @ inputs[judges].T - goal[judges])
    errors = np.abs(inputs @ tried[np.quantile(misses, MOST_ROWS, axis=1).argmin()] - goal)
    kept = ~(errors > 3 * np.quantile(errors, MOST_ROWS))
    return least_squares(inputs[kept], goal[kept])


def least_squares(inputs: Floats, goal: Floats) -> Floats:
    damped = damping(goal)
    weights = _solve(inputs * damped[:, None], goal * damped)
    # A few mistyped rows would otherwise hide a formula that is exact in the rest.
    for _ in range(3):
        errors = np.abs(goal - inputs @ weights) * damped
        kept = errors <= 8 * np.median(errors)
        if kept.all() or kept.mean() < 0.8 or np.ptp(goal[kept]) == 0:
            break
        weights = _solve((inputs * damped[:, None])[kept], (goal * damped)[kept])
    return weights


def _solve(inputs: Floats, goal: Floats) -> Floats:
    size = np.abs(inputs).max(axis=0)
    size[size == 0] = 1
    return np.linalg.lstsq(inputs / size, goal)[0] / size
