"""What the population algorithms share: the bounds, the budget used and the best point so far."""

from collections.abc import Generator

import numpy as np

from outsample.models.protocols import Floats
from outsample.optimizers.space import Space
from outsample.optimizers.steps import check


class Swarm:
    """Track the best position and the budget used, for an optimizer that moves a population.

    Each member of the population, or agent, has a position from −1 to 1 in every dimension. The
    range is centred on zero because several algorithms drift towards zero. In [0, 1], that would
    bias them to a corner of the search space.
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
        """Draw the population's first positions uniformly from [−1, 1], and yield them for scoring.

        They are yielded rescaled to [0, 1]. Return the positions, a row per member, and the losses
        sent back.
        """
        agents = self.rng.uniform(-1, 1, self.shape)
        return agents, (yield from self.evaluate(agents))

    def evaluate(self, agents: Floats) -> Generator[Floats, Floats, Floats]:
        """Clip the population's positions to [−1, 1] in place, and yield them for scoring.

        They are yielded rescaled to [0, 1]. Return the losses sent back, after updating the budget
        used and the best position.
        """
        np.maximum(np.minimum(agents, 1.0, out=agents), -1.0, out=agents)
        losses = yield agents * 0.5 + 0.5
        self._used += len(agents)
        leader = losses.argmin()
        # While all have failed there is no best, and the swarm is not held to any one point.
        if losses[leader] < self.best_loss or self.best_loss == np.inf:
            self.best, self.best_loss = agents[leader].copy(), losses[leader]
        return losses


def keep_better(agents: Floats, losses: Floats, moved: Floats, moved_losses: Floats) -> None:
    """Move each member of a population to its proposed position, unless its loss there is higher.

    `agents` and `losses` hold the current positions and losses, and are updated in place from
    `moved` and `moved_losses`. Ties are accepted, so that members can cross flat regions.
    """
    np.copyto(agents, moved, where=(moved_losses <= losses)[:, None])
    np.minimum(losses, moved_losses, out=losses)
