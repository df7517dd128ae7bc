"""Fit and print the formulas in one to three columns that `target_restated` tries.

A `Formula` names its terms and its shape, and holds no weights. `screening` proposes formulas,
`out_of_fold` fits one and predicts each row, and `format_formula` writes it out for a finding. The
weights are fitted robustly, so that huge, mistyped or filled-in values do not decide them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from outsample.audit.checks.probe import Rows, random_folds
from outsample.data_contracts.arrays import Bools, Floats, Ints, partition, uniques
from outsample.data_contracts.wording import listed

Term = tuple[tuple[int, int], ...]
"""A product of columns, as (column position, power) pairs."""
Shape = Literal["sum", "power", "exponential", "reciprocal", "monotone", "curve"]
"""How a formula's weighted sum of terms is turned into the target.

The options are listed from the simplest to the most flexible.
"""
TRIMMED_SHARE = 0.6
"""The share of rows that a trimmed formula, one that may ignore outlying rows, must fit."""
_DRAWS = 60
"""How many random subsets of the rows a trimmed fit tries."""


@dataclass(frozen=True)
class Formula:
    """The form of an equation that may compute the target from other columns, without its weights.

    It is a weighted sum of `terms`, each a product or ratio of columns. `shape` says whether that
    sum gives the target itself, its logarithm or its reciprocal, or is passed through a fitted
    curve. The shape `power` sums the terms' logarithms. A formula without terms predicts one
    constant per category of the columns in `by`.
    """

    terms: tuple[Term, ...]
    shape: Shape = "sum"
    by: tuple[int, ...] = ()
    """The positions of category columns. Each combination of their levels has its own weights."""
    constant: bool = True
    trimmed: bool = False
    """Whether the formula is fitted by trimmed least squares, which ignores the worst-fitting rows.

    A value that seems to have been imputed in a column, such as a very common 0, is then treated as
    missing.
    """

    @property
    def carriers(self) -> tuple[int, ...]:
        """The positions of the columns from which the formula computes the target.

        These are the columns in `terms`. A formula without terms predicts one constant per
        category, so for it they are the categorical columns in `by`.
        """
        return tuple(dict.fromkeys(i for term in self.terms for i, _ in term)) or self.by

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys((*self.carriers, *self.by)))

    @property
    def complexity(self) -> tuple[int, ...]:
        """A sort key that puts fewer columns first, then simpler shapes, then fewer factors."""
        factors = sum(map(len, self.terms))
        return len(self.columns), get_args(Shape).index(self.shape), factors + self.constant

    def shortened(self) -> Iterator["Formula"]:
        """Yield the formula without each of its columns in turn."""
        for dropped in self.columns if len(self.columns) > 1 else ():
            terms = tuple(term for term in self.terms if dropped not in dict(term))
            by = tuple(other for other in self.by if other != dropped)
            if terms or by:
                yield replace(self, terms=terms, by=by, constant=True)


# Fitting a formula.


def out_of_fold(formula: Formula, rows: Rows, seed: int) -> tuple[Floats, int]:
    """Return the formula's out-of-fold prediction for each row, and its number of weights.

    The prediction is NaN where a column is missing. If the formula has weights per category, a
    category with too few training rows is predicted by a fit on all the training rows.
    """
    inputs, level, usable = _design_matrix(formula, rows)
    predicted = np.full(len(rows), np.nan)
    if usable.sum() < 5:
        return predicted, 0
    inputs, level, target = inputs[usable], level[usable], rows.target[usable]
    estimates = np.full(len(target), np.nan)
    for split in random_folds(len(target), seed):
        train, test = split.train, split.test
        if not formula.terms:
            means = pd.Series(target[train]).groupby(level[train]).mean()
            estimates[test] = means.reindex(level[test]).fillna(target[train].mean())
            continue
        estimates[test] = _fit(formula, inputs[train], target[train])(inputs[test])
        if not formula.by:
            continue
        trained = dict(partition(level[train]))
        for code, members in partition(level[test]):
            if len(peers := np.asarray(train)[trained.get(code, test[:0])]) >= inputs.shape[1]:
                predict = _fit(formula, inputs[peers], target[peers])
                estimates[test[members]] = predict(inputs[test[members]])
    predicted[usable] = np.where(np.isfinite(estimates), estimates, target.mean())
    return predicted, len(uniques(level)) * inputs.shape[1]


def _design_matrix(formula: Formula, rows: Rows) -> tuple[Floats, Ints, Bools]:
    """Build the design matrix, with a column per term and then one for any constant.

    Also returns an integer per row for its combination of the `formula.by` categories, and a mask
    of the rows in which no term or category is missing.
    """
    inputs = np.ones((len(rows), len(formula.terms) + formula.constant))
    for place, term in enumerate(formula.terms):
        for column, power in term:
            values = rows.values[:, column]
            inputs[:, place] *= (without_fill(values) if formula.trimmed else values) ** power
        if formula.shape == "power":
            inputs[:, place] = np.log(inputs[:, place])
    level = np.zeros(len(rows), dtype=np.int64)
    usable = np.isfinite(inputs.sum(axis=1))
    for column in formula.by:
        codes, distinct = pd.factorize(rows.values[:, column], sort=True)
        level = level * len(distinct) + codes
        usable &= codes >= 0
    return inputs, level, usable


def apply_link(shape: Shape, target: Floats) -> Floats:
    """Transform the target into what a formula's weighted sum of terms is fitted to.

    That is its ranks for the shape `monotone`, its logarithm for `power` and `exponential`, 1 / y
    for `reciprocal`, and otherwise the target itself.
    """
    if shape == "monotone":
        return pd.Series(target).rank().to_numpy()
    if shape in ("power", "exponential"):
        return np.log(target)
    return 1 / target if shape == "reciprocal" else target


def _fit(formula: Formula, inputs: Floats, target: Floats) -> Callable[[Floats], Floats]:
    """Fit the formula, and return a function that predicts the target from a design matrix."""
    if formula.shape in ("monotone", "curve"):
        weights = _index_weights(formula, inputs, target)
        knots, heights = _piecewise_linear(inputs @ weights, target, formula.shape == "monotone")
        return lambda new: np.interp(new @ weights, knots, heights)
    weights = _weights(formula, inputs, target)
    if formula.shape == "sum":
        return lambda new: new @ weights
    undo = np.reciprocal if formula.shape == "reciprocal" else np.exp
    return lambda new: undo(new @ weights)


def _weights(formula: Formula, inputs: Floats, target: Floats) -> Floats:
    """Fit and return one coefficient per column of the design matrix `inputs`.

    They are all NaN if the transformed target, such as its logarithm, is undefined in every row.
    """
    goal = apply_link(formula.shape, target)
    if not (finite := np.isfinite(goal)).any():
        return np.full(inputs.shape[1], np.nan)
    solve = _trimmed_least_squares if formula.trimmed else _robust_least_squares
    return solve(inputs[finite], goal[finite])


def _index_weights(formula: Formula, inputs: Floats, target: Floats) -> Floats:
    """Fit the weights w of a formula target ≈ f(`inputs` @ w), where the curve f is fitted later.

    The weights are scaled so that the first is 1.
    """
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


def _piecewise_linear(index: Floats, target: Floats, monotone: bool) -> tuple[Floats, Floats]:
    """Fit the target as a piecewise linear function of `index`, and return its knots' x and y.

    If `monotone`, it is an isotonic regression, rising or falling, whichever fits better. Otherwise
    it joins the means of about 2√n bins.
    """
    from scipy.optimize import isotonic_regression

    knots, member, counts = np.unique(index, return_inverse=True, return_counts=True)
    if not monotone:
        member = (np.cumsum(counts) * 2 / len(index) ** 0.5).astype(np.int64)[member]
        _, member, counts = np.unique(member, return_inverse=True, return_counts=True)
        return np.bincount(member, index) / counts, np.bincount(member, target) / counts
    means = np.bincount(member, target) / counts
    fits = [isotonic_regression(means, weights=counts, increasing=up).x for up in (True, False)]
    return knots, min(fits, key=lambda fit: counts @ (fit - means) ** 2)


# Robust least squares.


def spread(values: Floats) -> float:
    """Return the median absolute deviation, or if that is 0, the mean distance from the median."""
    distance = np.abs(values - np.median(values))
    return float(np.median(distance) or distance.mean())


def damping(target: Floats) -> Floats:
    """Return a weight per row that shrinks for extreme targets, so that they cannot decide a fit.

    The weight is 1 for a target within five median absolute deviations of the median.
    """
    return 1 / np.maximum(np.abs(target - np.median(target)) / (5 * spread(target) or 1), 1)


def without_fill(values: Floats) -> Floats:
    """Return the values with NaN in place of one that seems to have been imputed, such as a 0.

    That is a value at least five times as common as any other, among 12 or more distinct values.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 12 or counts.max() < 5 * np.sort(counts)[-2]:
        return values
    return np.where(values == distinct[counts.argmax()], np.nan, values)


def _robust_least_squares(inputs: Floats, goal: Floats) -> Floats:
    """Regress `goal` on `inputs` with extreme targets weighted down, and return the coefficients.

    The fit is repeated up to three times without the rows whose residuals are outliers.
    """
    row_weights = damping(goal)
    weights = _solve(inputs * row_weights[:, None], goal * row_weights)
    # A few mistyped rows would otherwise hide a formula that is exact in the rest.
    for _ in range(3):
        errors = np.abs(goal - inputs @ weights) * row_weights
        inliers = errors <= 8 * np.median(errors)
        if inliers.all() or inliers.mean() < 0.8 or np.ptp(goal[inliers]) == 0:
            break
        weights = _solve((inputs * row_weights[:, None])[inliers], (goal * row_weights)[inliers])
    return weights


def _trimmed_least_squares(inputs: Floats, goal: Floats) -> Floats:
    """Regress `goal` on `inputs`, and return coefficients that ignore the worst-fitting rows.

    As in RANSAC, it solves exactly for small random subsets of the rows. It takes the solution
    whose error is lowest at the `TRIMMED_SHARE` quantile, and refits on that solution's inliers.
    """
    random = np.random.default_rng(0)
    drawn = random.integers(len(goal), size=(_DRAWS, inputs.shape[1]))
    scale = np.abs(inputs).max(axis=0).clip(1e-300)
    solutions = (np.linalg.pinv(inputs[drawn] / scale) @ goal[drawn, None])[..., 0] / scale
    sample = random.permutation(len(goal))[:300]
    misses = np.abs(solutions @ inputs[sample].T - goal[sample])
    errors = np.abs(inputs @ solutions[np.quantile(misses, TRIMMED_SHARE, axis=1).argmin()] - goal)
    inliers = ~(errors > 3 * np.quantile(errors, TRIMMED_SHARE))
    return _robust_least_squares(inputs[inliers], goal[inliers])


def _solve(inputs: Floats, goal: Floats) -> Floats:
    """Solve least squares on columns scaled to a like size, for numerical stability."""
    scale = np.abs(inputs).max(axis=0)
    scale[scale == 0] = 1
    return np.linalg.lstsq(inputs / scale, goal)[0] / scale


# Writing a formula out.


def format_formula(formula: Formula, rows: Rows) -> str:
    """Write out the formula with weights fitted on all rows, as in `y ≈ 2 × a / c + 0.5 × b`."""
    names = rows.names
    categories = listed([names[i] for i in formula.by])
    if not formula.terms:
        return f"{rows.name} ≈ a constant per {categories}"
    inputs, level, usable = _design_matrix(formula, rows)
    terms = [_format_term(term, names) for term in formula.terms]
    if formula.shape in ("monotone", "curve"):
        weights = _index_weights(formula, inputs[usable], rows.target[usable])
        kind = "monotone" if formula.shape == "monotone" else "smooth"
        index = _format_sum([f"{weight:.3g}" for weight in weights], terms)
        return f"{rows.name} ≈ a {kind} function of {index}"
    if not formula.by:
        numbers = _format_weights(formula, inputs[usable], rows.target[usable])
        return f"{rows.name} ≈ {_format_expression(formula, numbers, terms)}"
    letters = ["k"] if inputs.shape[1] == 1 else [f"k{i + 1}" for i in range(inputs.shape[1])]
    cases = []
    for _, members in sorted(partition(level[usable]), key=lambda pair: -len(pair[1])):
        positions = np.flatnonzero(usable)[members]
        numbers = _format_weights(formula, inputs[positions], rows.target[positions])
        value = rows.values[positions[0], formula.by[0]]
        levels = rows.columns[formula.by[0]].levels
        label = f"{value:g}" if levels is None else levels[int(value)]
        cases.append(f"{label}: {', '.join(numbers)}")
    shown = "; ".join(cases[:6]) + (f"; {len(cases) - 6} more" if len(cases) > 6 else "")
    return (
        f"{rows.name} ≈ {_format_expression(formula, letters, terms)}, with "
        f"{'a constant' if len(letters) == 1 else 'constants'} {', '.join(letters)} per "
        f"{categories} ({shown})"
    )


def _format_weights(formula: Formula, inputs: Floats, target: Floats) -> list[str]:
    """Fit the formula's weights, and return them as text for printing.

    An intercept so small that it is only rounding error is written as 0.
    """
    weights = _weights(formula, inputs, target)
    typical = np.nanmedian(np.abs(apply_link(formula.shape, target)))
    if formula.constant and abs(weights[-1]) < 1e-12 * typical:
        weights[-1] = 0
    if formula.shape == "power":
        return [*(f"{power:.3g}" for power in weights[:-1]), f"{np.exp(weights[-1]):.4g}"]
    return [f"{weight:.4g}" for weight in weights]


def _format_expression(formula: Formula, weights: list[str], terms: list[str]) -> str:
    """Write the right-hand side of a formula, given its weights and terms as text."""
    if formula.shape == "power":
        powers = [f"{term}^{power}" for term, power in zip(terms, weights, strict=False)]
        return " × ".join([weights[-1], *powers]).removeprefix("1 × ")
    wrapped = {"exponential": "exp({})", "reciprocal": "1 / ({})"}.get(formula.shape, "{}")
    return wrapped.format(_format_sum(weights, terms))


def _format_sum(weights: list[str], terms: list[str]) -> str:
    """Write a weighted sum, as in `2 × a − b + 3`.

    If there is one more weight than there are terms, the last weight is the constant.
    """
    parts = [
        f"{weight}{term[1:]}" if term.startswith("1 / ") else f"{weight} × {term}"
        for weight, term in zip(weights, terms, strict=False)
    ]
    parts += [weight for weight in weights[len(terms) :] if weight != "0"]
    text = " + ".join(part.removeprefix("1 × ") for part in parts)
    text = text.replace("+ -1 × ", "− ").replace("+ -", "− ")
    return "−" + text[5:] if text.startswith("-1 × ") else text


def _format_term(term: Term, names: list[str]) -> str:
    above = " × ".join(names[i] for i, power in term if power > 0) or "1"
    return " / ".join([above, *(names[i] for i, power in term if power < 0)])
