"""Tunicate swarm algorithm, as its authors’ code behaves.

Kaur, Awasthi, Sangal and Dhiman 2020, doi:10.1016/j.engappai.2020.103541.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, optimizer
from outsample.optimizers.swarm import Swarm


@optimizer
def tsa(space: Space, budget: int, seed: int, population: int | None = None) -> Steps:
    """Search with the tunicate swarm algorithm, which moves a population of points in a chain.

    Each point draws a random position near the best so far. The first point moves there. Each later
    one moves halfway between its own draw and the new position of the point before it.
    """
    swarm = Swarm(space, budget, seed, population)
    agents, _ = yield from swarm.start()
    # Each agent moves to the mean of its own jet and the agent that moved before it. Unrolled,
    # that is a weighted sum of the jets so far, with weights that halve.
    order = np.arange(swarm.size)
    chain = np.tril(0.5 ** (np.abs(order[:, None] - order) + 1))
    chain[:, 0] *= 2
    while True:
        social = swarm.rng.integers(1, 4)
        c1, c2, c3, r = swarm.rng.random((4, *swarm.shape))
        jets = swarm.best + (c2 + c3 - 2 * c1) / social * np.abs(swarm.best - r * agents)
        agents = chain @ jets
        yield from swarm.evaluate(agents)
