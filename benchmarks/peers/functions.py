"""The test functions on which optimizers are compared. Peers import this too, so NumPy only."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

DIMENSIONS = 10
BUDGET = 15_000
POPULATION = 30
BOUNDS = {"sphere": 100.0, "rastrigin": 5.12}
"""Each function's box is ± its bound in every dimension."""
PROBLEMS = [f"{place} {name}" for name in BOUNDS for place in ("centred", "shifted")]


def problem(title: str, seed: int) -> tuple[Callable[[NDArray], NDArray], float]:
    """A function of the last axis whose minimum is 0, and its bound.

    A shifted function has its minimum anywhere in the inner 80% of the box, by seed.
    """
    place, name = title.split()
    bound = BOUNDS[name]
    # Not the optimizer's own stream, whose first agent would then point at the minimum.
    shift = np.random.default_rng([seed, 1]).uniform(-0.8, 0.8, DIMENSIONS) * bound
    optimum = shift if place == "shifted" else np.zeros(DIMENSIONS)

    def sphere(points: NDArray) -> NDArray:
        return ((points - optimum) ** 2).sum(axis=-1)

    def rastrigin(points: NDArray) -> NDArray:
        offset = points - optimum
        return (offset**2 + 10 - 10 * np.cos(2 * np.pi * offset)).sum(axis=-1)

    return {"sphere": sphere, "rastrigin": rastrigin}[name], bound
