"""What the population algorithms share: the bounds, the budget used and the best point so far."""

from collections.abc import Generator

import numpy as np

from outsample.models.protocols import Floats
from outsample.optimizers.space import Space
from outsample.optimizers.steps import check


class Swarm:
    """Evaluate a population of agents in the box [−1, 1] of each dimension, and track the best.

    The algorithms were published on boxes centred on zero, and several are drawn to the origin.
    In the unit cube itself, that would be a pull to a corner.
    """

    def __init__(self, space: Space, budget: int, seed: int, population: int | None) -> None:
        if population is None:
            population = min(30, max(5, int(budget) // 10))
        check(3, 10_000, whole=True, population=population)
        self.size = population
        self.shape = (population, space.dimensions)
        self.rng = np.random.default_rng(seed)
        self.best = np.zeros(space.dimensions)
        self.best_loss = np.inf
        self._budget = budget
        self._used = 0

    @property
    def remaining(self) -> float:
        """The share of the budget that is left, which falls from 1 to 0.

        It replaces 1 − t/T in the published algorithms, where t is the iteration and T the last
        one.
        """
        return max(0.0, 1 - self._used / self._budget)

    def start(self) -> Generator[Floats, Floats, tuple[Floats, Floats]]:
        """Draw agent × dimension positions uniformly, and return them with their losses."""
        agents = self.rng.uniform(-1, 1, self.shape)
        return agents, (yield from self.evaluate(agents))

    def evaluate(self, agents: Floats) -> Generator[Floats, Floats, Floats]:
        """Clip the agents to the box in place, yield them as points, and return their losses."""
        np.maximum(np.minimum(agents, 1.0, out=agents), -1.0, out=agents)
        losses = yield agents * 0.5 + 0.5
        self._used += len(agents)
        leader = losses.argmin()
        # While all have failed there is no best, and the swarm is not held to any one point.
        if losses[leader] < self.best_loss or self.best_loss == np.inf:
            self.best, self.best_loss = agents[leader].copy(), losses[leader]
        return losses


def keep_better(agents: Floats, losses: Floats, moved: Floats, moved_losses: Floats) -> None:
    """Update `agents` and `losses` in place with each move whose loss is no worse.

    A move with an equal loss is accepted, so that agents can cross flat regions of the loss.
    """
    np.copyto(agents, moved, where=(moved_losses <= losses)[:, None])
    np.minimum(losses, moved_losses, out=losses)
