"""Grey wolf optimizer.

Mirjalili, Mirjalili and Lewis 2014, doi:10.1016/j.advengsoft.2013.12.007.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, optimizer
from outsample.optimizers.swarm import Swarm, keep_better


@optimizer
def gwo(space: Space, budget: int, seed: int, population: int | None = None) -> Steps:
    """Search with the grey wolf optimizer, in which a population of points follows its best three.

    For each point, a random position is drawn near each of those three. The point moves to the mean
    of these positions, unless its loss there is higher.
    """
    swarm = Swarm(space, budget, seed, population)
    wolves, losses = yield from swarm.start()
    while True:
        leaders = wolves.take(losses.argsort(kind="stable")[:3], axis=0)[:, None]
        a = 2 * swarm.remaining
        r1, r2 = swarm.rng.random((2, 3, *swarm.shape))
        distance = np.abs(r2 * (2 * leaders) - wolves)  # (3.4), (3.5)
        moved = (leaders - (2 * a * r1 - a) * distance).sum(axis=0) / 3  # (3.3), (3.6), (3.7)
        keep_better(wolves, losses, moved, (yield from swarm.evaluate(moved)))
