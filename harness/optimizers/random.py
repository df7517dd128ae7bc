"""Random search, the control that the others must beat.

Bergstra and Bengio 2012, Journal of Machine Learning Research 13, 281–305.
"""

import numpy as np

from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, optimizer


@optimizer
def random(space: Space, budget: int, seed: int) -> Steps:
    """Draw `budget` points uniformly from the unit cube."""
    # One batch, so that candidates can share their work.
    rng = np.random.default_rng(seed)
    while True:
        yield rng.random((budget, space.dimensions))
