"""Firefly algorithm.

Yang 2009, doi:10.1007/978-3-642-04944-6_14.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, check, optimizer
from outsample.optimizers.swarm import Swarm


@optimizer
def firefly(
    space: Space,
    budget: int,
    seed: int,
    population: int | None = None,
    attraction: float = 1.0,
    absorption: float = 1.0,
    randomness: float = 0.5,
    cooling: float = 0.01,
) -> Steps:
    """Search with a population of points that each move towards all those with a lower loss.

    `attraction` is the strength of that pull, and `absorption` is how fast it fades with distance.
    Each point also takes a random step, whose size is `randomness` as a share of each dimension's
    range. That size shrinks over the budget to `cooling` times its first value.
    """
    check(0, 1, attraction=attraction, randomness=randomness, cooling=cooling)
    check(0, 1_000, absorption=absorption)
    swarm = Swarm(space, budget, seed, population)
    flies, losses = yield from swarm.start()
    while True:
        order = losses.argsort(kind="stable")
        flies, losses = flies[order], losses[order]
        products = flies @ flies.T
        lengths = products.diagonal()
        # Per dimension, or else nothing would be in sight among 200 features.
        squared = (lengths[:, None] + lengths - 2 * products) / space.dimensions
        pull = attraction * np.exp(-absorption * squared) * (losses < losses[:, None])
        # Fly i covers the share pull[i, j] of its way to each brighter j, the brightest last.
        # What survives of a step is the product of 1 − pull over the steps after it.
        survives = np.cumprod(1 - pull, axis=1)
        pull[:, 1:] *= survives[:, :-1]
        noise = randomness * cooling ** (1 - swarm.remaining)
        flies = survives[:, -1:] * flies + pull @ flies
        flies += swarm.rng.uniform(-noise, noise, swarm.shape)
        losses = yield from swarm.evaluate(flies)
