"""Harris hawks optimization.

Heidari, Mirjalili, Faris, Aljarah, Mafarja and Chen 2019, doi:10.1016/j.future.2019.02.028.
"""

import math

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, optimizer
from outsample.optimizers.swarm import Swarm, keep_better

BETA = 1.5
SIGMA = (  # (9)
    math.gamma(1 + BETA)
    * math.sin(math.pi * BETA / 2)
    / (math.gamma((1 + BETA) / 2) * BETA * 2 ** ((BETA - 1) / 2))
) ** (1 / BETA)


@optimizer
def hho(space: Space, budget: int, seed: int, population: int | None = None) -> Steps:
    swarm = Swarm(space, budget, seed, population)
    hawks, losses = yield from swarm.start()
    while True:
        rabbit, mean = swarm.best, hawks.sum(axis=0) / swarm.size  # (2)
        start, coin, r1, r2, other = swarm.rng.random((5, swarm.size, 1))
        energy = (2 * start - 1) * (2 * swarm.remaining)  # (3)
        strength, heads = np.abs(energy), coin >= 0.5
        soft, dives = strength >= 0.5, ~heads & (strength < 1)

        # The besieges: soft (4), hard (6), and each with a dive (7, 12).
        jump = np.where(soft | dives, 2 * r1, 1.0)
        origin = np.where(dives & ~soft, mean, hawks)
        moved = rabbit - energy * np.abs(jump * rabbit - origin) - (soft & heads) * hawks
        if swarm.remaining >= 0.5:  # Later, no hawk has the energy to explore (1).
            perch = hawks.take((other[:, 0] * swarm.size).astype(int), axis=0)
            by_perch = perch - r1 * np.abs(perch - 2 * r2 * hawks)
            by_family = rabbit - mean - r1 * (2 * r2 - 1)
            moved = np.where(strength >= 1, np.where(heads, by_perch, by_family), moved)
        moved_losses = yield from swarm.evaluate(moved)

        # A dive that gains nothing is tried again with a Lévy flight (8 to 11, 13).
        missed = np.flatnonzero(dives[:, 0] & (moved_losses >= losses))
        if missed.size:
            u, v = swarm.rng.standard_normal((2, missed.size, space.dimensions))
            flight = 0.01 * SIGMA * u / np.abs(v) ** (1 / BETA)
            again = moved[missed] + swarm.rng.random(u.shape) * flight
            moved_losses[missed] = yield from swarm.evaluate(again)
            moved[missed] = again
        keep_better(hawks, losses, moved, moved_losses)
