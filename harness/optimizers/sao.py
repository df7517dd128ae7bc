"""Smell agent optimization, with the departures that docs/reference/optimizers.md lists.

Salawudeen, Mu’azu, Sha’aban and Adedokun 2021, doi:10.1016/j.knosys.2021.107486.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, check, optimizer
from outsample.optimizers.swarm import Swarm, keep_better


@optimizer
def sao(
    space: Space,
    budget: int,
    seed: int,
    population: int | None = None,
    olfaction: float = 0.75,
    thermal: float = 0.1,
    step: float = 0.25,
) -> Steps:
    """Search with a population of points that drift at random, then move towards the best so far.

    That second move, which `olfaction` scales, also leads away from the worst point. If it raises a
    point's loss, the point tries a random step instead. `thermal` is the largest change in a
    point's drift at the start, and `step` is the largest random step. Both are shares of each
    dimension's range.
    """
    check(0, 100, olfaction=olfaction)
    check(0, 1, thermal=thermal, step=step)
    swarm = Swarm(space, budget, seed, population)
    agents, losses = yield from swarm.start()
    velocity = np.zeros(swarm.shape)
    while True:
        # Sniff.
        velocity += 2 * thermal * swarm.remaining * swarm.rng.uniform(-1, 1, swarm.shape)
        moved = agents + velocity
        moved_losses = yield from swarm.evaluate(moved)
        velocity[moved_losses >= losses] = 0
        keep_better(agents, losses, moved, moved_losses)

        # Trail.
        towards, away = olfaction * swarm.rng.random((2, *swarm.shape))
        moved = agents + towards * (swarm.best - agents) - away * (agents[losses.argmax()] - agents)
        moved_losses = yield from swarm.evaluate(moved)

        # Those that lost the trail take a random step instead.
        lost = np.flatnonzero(moved_losses > losses)
        if lost.size:
            reach = 2 * step * swarm.remaining
            wandered = agents[lost] + swarm.rng.uniform(-reach, reach, agents[lost].shape)
            moved_losses[lost] = yield from swarm.evaluate(wandered)
            moved[lost] = wandered
        keep_better(agents, losses, moved, moved_losses)
