"""Jaya.

Rao 2016, doi:10.5267/j.ijiec.2015.8.004.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, optimizer
from outsample.optimizers.swarm import Swarm, keep_better


@optimizer
def jaya(space: Space, budget: int, seed: int, population: int | None = None) -> Steps:
    swarm = Swarm(space, budget, seed, population)
    agents, losses = yield from swarm.start()
    while True:
        best, worst, size = agents[losses.argmin()], agents[losses.argmax()], np.abs(agents)
        r1, r2 = swarm.rng.random((2, *swarm.shape))
        moved = agents + r1 * (best - size) - r2 * (worst - size)  # (1)
        keep_better(agents, losses, moved, (yield from swarm.evaluate(moved)))
