"""Jaya, a population-based optimizer with no settings besides the population's size.

Rao 2016, doi:10.5267/j.ijiec.2015.8.004.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, optimizer
from outsample.optimizers.swarm import Swarm, keep_better


@optimizer
def jaya(space: Space, budget: int, seed: int, population: int | None = None) -> Steps:
    """Search with a population of points that each step towards the best and away from the worst.

    A step is kept unless it raises that point's loss.
    """
    swarm = Swarm(space, budget, seed, population)
    agents, losses = yield from swarm.start()
    while True:
        best, worst = agents[losses.argmin()], agents[losses.argmax()]
        r1, r2 = swarm.rng.random((2, *swarm.shape))
        moved = agents + r1 * (best - np.abs(agents)) - r2 * (worst - np.abs(agents))  # (1)
        keep_better(agents, losses, moved, (yield from swarm.evaluate(moved)))
