"""Grid search. A grid that is larger than the budget is thinned with a Sobol' sequence.

Sobol' 1967, doi:10.1016/0041-5553(67)90144-9.
"""

import math
from collections.abc import Callable

import numpy as np

from outsample.models.protocols import Floats
from outsample.optimizers.loop import keys
from outsample.optimizers.space import Space
from outsample.optimizers.steps import Steps, optimizer


@optimizer
def grid(space: Space, budget: int, seed: int) -> Steps:
    """Propose the points of a regular grid over the search space, without regard to their losses.

    If the grid has more points than `budget`, an evenly spread subset is used. `seed` affects only
    that subset.
    """
    if space.size is None:
        points = _real_grid(space, budget, seed)
    elif space.size <= budget:
        points = space.points(space.everything())
    else:
        points = _spread(lambda drawn: space.points(space.codes(drawn)), space, budget, seed)
    while True:
        yield points


def _real_grid(space: Space, budget: int, seed: int) -> Floats:
    """Return grid points in the unit cube, for a space that has a continuous dimension.

    The grid has every value of each list of choices. Each range is cut into as many equal intervals
    as the budget allows, and their centres are used. If even two per range exceed the budget, a
    subset of that grid is returned.
    """
    max_levels = [axis.size or math.inf for axis in space.axes]
    levels = [len(axis.choices) or 2 for axis in space.axes]
    if math.prod(levels) > budget:
        return _spread(lambda drawn: (np.floor(drawn * levels) + 0.5) / levels, space, budget, seed)
    while growing := [
        axis
        for axis, count in enumerate(levels)
        if count < max_levels[axis] and math.prod(levels) // count * (count + 1) <= budget
    ]:
        levels[min(growing, key=levels.__getitem__)] += 1
    points = (np.indices(levels).reshape(space.dimensions, -1).T + 0.5) / levels
    # On a log scale, equal cells would miss some values of an integer range that fits whole.
    codes = space.codes(points)
    for column, axis in enumerate(space.axes):
        if levels[column] == axis.size:
            codes[:, column] = axis.low + np.floor(points[:, column] * axis.size)
    return space.points(codes)


def _spread(snap: Callable[[Floats], Floats], space: Space, budget: int, seed: int) -> Floats:
    """Pick `budget` distinct, evenly spread points from a grid that is too large to search in full.

    They are drawn from a Sobol' sequence, and `snap` moves each drawn point onto the grid.
    """
    from scipy.stats import qmc

    sequence = qmc.Sobol(space.dimensions, seed=seed)
    distinct: dict[bytes, Floats] = {}
    while len(distinct) < budget:
        points = snap(sequence.random(2 ** math.ceil(math.log2(budget))))
        distinct.update(zip(keys(points), points, strict=True))
    return np.array(list(distinct.values())[:budget])
