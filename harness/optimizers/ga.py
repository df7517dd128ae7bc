"""Genetic algorithm with real-valued genes, tournament selection, uniform crossover and elitism.

Holland 1975, Adaptation in Natural and Artificial Systems. The non-uniform mutation is from
Michalewicz 1992, Genetic Algorithms + Data Structures = Evolution Programs.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, check, optimizer
from outsample.optimizers.swarm import Swarm


@optimizer
def ga(
    space: Space,
    budget: int,
    seed: int,
    population: int | None = None,
    crossover: float = 0.9,
    mutation: float | None = None,
) -> Steps:
    """Evolve a population by tournament selection, crossover and mutation.

    `crossover` is the probability that a child mixes two parents. `mutation` is the probability
    that each gene mutates, by default 1 / dimensions.
    """
    mutation = 1 / space.dimensions if mutation is None else mutation
    check(0, 1, crossover=crossover, mutation=mutation)
    swarm = Swarm(space, budget, seed, population)
    genes, losses = yield from swarm.start()
    while True:
        entrant, rival = swarm.rng.integers(swarm.size, size=(2, 2, swarm.size))
        mothers, fathers = genes[np.where(losses[entrant] <= losses[rival], entrant, rival)]
        inherit, mutate, side, reach = swarm.rng.random((4, *swarm.shape))
        crossed = swarm.rng.random((swarm.size, 1)) < crossover
        genes = np.where(crossed & (inherit < 0.5), fathers, mothers)
        # A mutation goes part of the way to one side of the box, and less far as time runs out.
        share = (mutate < mutation) * (1 - reach**swarm.remaining)
        genes += share * (np.where(side < 0.5, -1.0, 1.0) - genes)
        losses = yield from swarm.evaluate(genes)
        if losses.min() > swarm.best_loss:
            worst = losses.argmax()
            genes[worst], losses[worst] = swarm.best, swarm.best_loss
