"""Answer for any quantile levels from a model that was trained on a fixed set of them."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from outsample.data_contracts.arrays import Floats


def quantiles_at(levels: Sequence[float], trained: Sequence[float], values: Floats) -> Floats:
    """Turn `values`, which is row × trained level, into quantiles as row × level.

    `trained` is ascending and includes 0.5. Between its levels the quantiles are interpolated
    linearly. Beyond them, each tail is that of a normal distribution through the median and the
    outermost quantile on that side. A side with no trained level stays at the median.
    """
    inside = np.clip(levels, trained[0], trained[-1])
    quantiles = np.array([np.interp(inside, trained, row) for row in values])
    quantiles = quantiles.reshape(len(values), len(levels))
    beyond = (inside != levels) & (inside != 0.5)
    median = values[:, [list(trained).index(0.5)]]
    stretch = ndtri(levels)[beyond] / ndtri(inside[beyond])
    quantiles[:, beyond] = median + stretch * (quantiles[:, beyond] - median)
    return quantiles
