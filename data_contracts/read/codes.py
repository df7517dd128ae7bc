"""Numbers that stand for "missing"."""

import re

import numpy as np
import pandas as pd

_NINES = re.compile(r"-?9{2,}(\.9+)?")


def missing_codes(values: pd.Series) -> list[float]:
    """The likely missing-value codes in a number column: repeated, far-off values such as -999."""
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    numbers = numbers[np.isfinite(numbers)]
    codes = []
    for end in {numbers.min(), numbers.max()} if len(numbers) else ():
        rest = numbers[numbers != end]
        if _NINES.fullmatch(f"{end:.15g}") and len(numbers) - len(rest) > 1 and len(rest) > 5:
            if np.abs(rest - end).min() > np.ptp(rest) > 0:
                codes.append(float(end))
    return sorted(codes)
