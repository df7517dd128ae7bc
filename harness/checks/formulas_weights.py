"""Fitting a weighted sum so that huge, mistyped or filled-in values do not decide it."""

import numpy as np

from outsample.data_contracts.arrays import Floats

MOST_ROWS = 0.6
"""The share of rows in which a trimmed formula must hold."""
DRAWS = 60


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
