"""Optuna's tree-structured Parzen estimator.

Bergstra, Bardenet, Bengio and Kégl 2011, Advances in Neural Information Processing Systems 24.
"""

from typing import Any

import numpy as np

from outsample.optimizers.space import Axis, Space
from outsample.optimizers.steps import Steps, check, optimizer


@optimizer
def tpe(space: Space, budget: int, seed: int, startup: int = 10) -> Steps:
    """Search with Optuna's TPE: one batch of `startup` random trials, then one trial at a time."""
    check(1, 1_000_000, whole=True, startup=startup)
    import optuna

    # Optuna takes only 32-bit seeds.
    short_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(n_startup_trials=startup, seed=short_seed)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)

    distributions = {axis.name: _distribution(axis) for axis in space.axes}
    batch = min(startup, budget)
    while True:
        trials = [study.ask(distributions) for _ in range(batch)]
        codes = np.array([[trial.params[name] for name in distributions] for trial in trials])
        losses = yield space.points(codes)
        for trial, loss in zip(trials, losses, strict=True):
            study.tell(trial, float(loss))
        batch = 1


def _distribution(axis: Axis) -> Any:
    from optuna import distributions

    if axis.choices:
        return distributions.CategoricalDistribution(range(len(axis.choices)))
    if axis.integer:
        return distributions.IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return distributions.FloatDistribution(axis.low, axis.high, log=axis.log)
