"""Football optimization algorithm, as interpreted here from an incomplete published description.

`docs/reference/optimizers.md` cites that paper, which it calls the vehicle study, and lists how its
gaps were filled. Equation and line numbers are those of the paper's section 4.4 and Algorithm 1.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, check, optimizer
from outsample.optimizers.swarm import Swarm, keep_better


@optimizer
def fboa(
    space: Space,
    budget: int,
    seed: int,
    population: int | None = None,
    long_pass: float = 2.0,
    short_pass: float = 0.3,
    inertia: float = 0.5,
    own_pull: float = 1.0,
    team_pull: float = 0.5,
    mutation: float = 0.3,
    exploring: float = 0.5,
    patience: int = 5,
) -> Steps:
    """Search with the football optimization algorithm, which moves points towards the best so far.

    At first, the share `exploring` of the points each cover a random fraction of that distance, up
    to `long_pass`. The rest cover the fraction `short_pass`. After `patience` iterations without
    improvement, one more point takes the long steps.

    Each point also has a velocity, as in particle swarm optimization, set by `inertia`, `own_pull`
    and `team_pull`. `mutation` is the mean number of a point's coordinates that are changed at
    random in an iteration.
    """
    check(0, 100, long_pass=long_pass, short_pass=short_pass)
    check(0, 100, own_pull=own_pull, team_pull=team_pull, mutation=mutation)
    check(0, 1, inertia=inertia, exploring=exploring)
    check(1, 1_000_000, whole=True, patience=patience)
    swarm = Swarm(space, budget, seed, population)
    players, personal_losses = yield from swarm.start()
    personal_best, velocity = players.copy(), np.zeros(swarm.shape)
    explorers, stalled = round(exploring * swarm.size), 0
    while True:
        passes, r1, r2, mutate = swarm.rng.random((4, *swarm.shape))
        to_ball = swarm.best - players
        passes[:explorers] *= long_pass  # (14)
        passes[explorers:] = short_pass  # (15)
        velocity *= inertia  # (16)
        velocity += own_pull * r1 * (personal_best - players) + team_pull * r2 * to_ball
        players = players + passes * to_ball + velocity

        mutated = mutate < mutation / space.dimensions  # Line 27.
        if space.features:
            players[mutated] *= -1  # (18): across the centre, a feature flips.
        else:
            players[mutated] += swarm.rng.normal(0, swarm.remaining, np.count_nonzero(mutated))

        previous_best = swarm.best_loss
        keep_better(personal_best, personal_losses, players, (yield from swarm.evaluate(players)))
        stalled = 0 if swarm.best_loss < previous_best else stalled + 1
        if stalled == patience and explorers < swarm.size - 1:  # Lines 38 to 40.
            explorers, stalled = explorers + 1, 0
