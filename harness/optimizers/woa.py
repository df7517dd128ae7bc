"""Whale optimization algorithm.

Mirjalili and Lewis 2016, doi:10.1016/j.advengsoft.2016.01.008.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, check, optimizer
from outsample.optimizers.swarm import Swarm, keep_better


@optimizer
def woa(
    space: Space, budget: int, seed: int, population: int | None = None, spiral: float = 1.0
) -> Steps:
    """Search with a population of points, called whales, that each make one of three moves.

    A whale closes in on the best point so far, spirals towards it, or explores around another
    whale. `spiral` sets how fast the radius of that logarithmic spiral changes with its angle.
    """
    check(0, 100, spiral=spiral)
    swarm = Swarm(space, budget, seed, population)
    whales, losses = yield from swarm.start()
    while True:
        a = 2 * swarm.remaining
        r1, r2, coin, turn, other = swarm.rng.random((5, swarm.size, 1))
        step = 2 * a * r1 - a  # (2.3)
        turn, spirals = 2 * turn - 1, coin >= 0.5
        # Each of the three moves is target + factor × |weight × target − whale|: encircling the
        # best (2.1, 2.2), spiralling to it (2.5), and searching around another whale (2.7, 2.8).
        others = whales.take((other[:, 0] * swarm.size).astype(int), axis=0)
        target = np.where(spirals | (np.abs(step) < 1), swarm.best, others)
        factor = np.where(spirals, np.exp(spiral * turn) * np.cos(2 * np.pi * turn), -step)
        weight = np.where(spirals, 1.0, 2 * r2)  # (2.4)
        moved = target + factor * np.abs(weight * target - whales)
        keep_better(whales, losses, moved, (yield from swarm.evaluate(moved)))
