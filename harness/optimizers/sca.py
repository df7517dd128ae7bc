"""Sine cosine algorithm.

Mirjalili 2016, doi:10.1016/j.knosys.2015.12.022.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, check, optimizer
from outsample.optimizers.swarm import Swarm, keep_better


@optimizer
def sca(
    space: Space, budget: int, seed: int, population: int | None = None, amplitude: float = 2.0
) -> Steps:
    """Search with the sine cosine algorithm, which moves a population of points by random steps.

    A step is the sine of a random angle, times a randomised distance to the best point so far,
    times a scale that falls from `amplitude` to zero over the budget. It is kept unless it raises
    that point's loss.
    """
    check(0, 100, amplitude=amplitude)
    swarm = Swarm(space, budget, seed, population)
    agents, losses = yield from swarm.start()
    while True:
        r1 = amplitude * swarm.remaining  # (3.4)
        r2, r3 = swarm.rng.random((2, *swarm.shape))
        # (3.3). The sine and the cosine of a uniform angle have one distribution, so the coin
        # that picks between them is not tossed.
        moved = agents + r1 * np.sin(2 * np.pi * r2) * np.abs(r3 * (2 * swarm.best) - agents)
        keep_better(agents, losses, moved, (yield from swarm.evaluate(moved)))
