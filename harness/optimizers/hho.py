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
    """Search with a population of points that first explore, and then close in on the best so far.

    Which move a point makes depends on a random number, called the energy, whose range shrinks as
    the budget is spent. A large energy means exploring, and a small one means closing in.
    """
    swarm = Swarm(space, budget, seed, population)
    hawks, losses = yield from swarm.start()
    shares = np.full(swarm.size, 1 / swarm.size)
    while True:
        rabbit, mean = swarm.best, shares @ hawks  # (2)
        max_energy = 2 * swarm.remaining
        draws = swarm.rng.random((5, swarm.size, 1))
        coin, r1 = draws[0], draws[1]
        energy = draws[2] * (2 * max_energy) - max_energy  # (3)
        strength, heads = np.abs(energy), coin >= 0.5
        soft, dives = strength >= 0.5, ~heads & (strength < 1)

        # The besieges: soft (4), hard (6), and each with a dive (7, 12).
        jump = np.where(soft | dives, 2 * r1, 1.0)
        origin = np.where(dives & ~soft, mean, hawks)
        moved = rabbit - energy * np.abs(jump * rabbit - origin)
        np.subtract(moved, hawks, out=moved, where=soft & heads)
        if max_energy >= 1:  # Later, no hawk has the energy to explore (1).
            reach = 2 * draws[3]
            perch = hawks.take((draws[4, :, 0] * swarm.size).astype(int), axis=0)
            by_perch = perch - r1 * np.abs(perch - reach * hawks)
            by_family = rabbit - mean - r1 * (reach - 1)
            np.copyto(moved, np.where(heads, by_perch, by_family), where=strength >= 1)
        moved_losses = yield from swarm.evaluate(moved)

        # A dive that gains nothing is tried again with a Lévy flight (8 to 11, 13).
        missed = (dives[:, 0] & (moved_losses >= losses)).nonzero()[0]
        if missed.size:
            retry = moved.take(missed, axis=0)
            u, v = swarm.rng.standard_normal(retry.shape), swarm.rng.standard_normal(retry.shape)
            retry += swarm.rng.random(retry.shape) * (0.01 * SIGMA) * u / np.abs(v) ** (1 / BETA)
            moved_losses[missed] = yield from swarm.evaluate(retry)
            moved[missed] = retry
        keep_better(hawks, losses, moved, moved_losses)
