"""Detect numbers that stand for a missing value, such as -999."""

import re

import numpy as np
import pandas as pd

# Nines (-99, 999.9, 9998), and the ends of integer and float types.
_CUSTOMARY = re.compile(r"-9|-?9+[789](\.9+)?|-?3276[78]|65535|-?214748364[78]|-?[\d.]+e\+\d+")
# Values such as -1, 888 or 10000, which are codes only when very far off.
_ROUND = re.compile(r"-?([1-9])(0*|\1+)")
_SHORT_SCALE = 10  # beside answers from 0 to 10, a survey writes 99 for none
_FEW = 5  # a column with fewer other values is a scale or a set of labels


def missing_codes(values: pd.Series) -> list[float]:
    """List the numbers in a column that probably stand for "missing", such as -999.

    Such a number occurs more than once, and lies far outside the range of the other values.
    """
    if values.dtype.kind not in "iuf":
        return []
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    rest = numbers[np.isfinite(numbers)]
    # Codes hide one another (-999 beside -998), so every suspect comes off before any is judged.
    suspects: dict[float, int] = {}
    for extreme in (np.min, np.max):
        for _ in range(3):
            if not len(rest) or not _CUSTOMARY.fullmatch(f"{(value := float(extreme(rest))):.15g}"):
                break
            others = rest[rest != value]
            suspects[value] = len(rest) - len(others)
            rest = others
    if not len(rest):
        return []
    codes = [value for value, count in suspects.items() if count > 1 and _is_far_off(value, rest)]
    for value in {float(rest.min()), float(rest.max())}:
        if _ROUND.fullmatch(f"{value:.15g}"):
            others = rest[rest != value]
            if len(rest) - len(others) > 2 and _is_varied(others) and _gap(value, others) > 10:
                codes.append(value)
    return sorted(codes)


def _is_far_off(value: float, rest: np.ndarray) -> bool:
    """Tell whether a suspected missing-value code, such as -999, is too far from `rest` to be real.

    `rest` holds the column's other values.
    """
    if not _is_varied(rest):
        beside_scale = abs(value) >= 99 and np.abs(rest).max() <= _SHORT_SCALE
        return bool(beside_scale or (value <= -999 and rest.min() >= 0))
    if value < 0:
        return rest.min() >= 0 or _gap(value, rest) > 0.5
    # In a price list, 999 is one more price that ends in nine.
    priced = np.mean([f"{other:.15g}".endswith("9") for other in np.unique(rest[:1000])]) > 0.6
    return not priced and _gap(value, rest) > 1


def _is_varied(numbers: np.ndarray) -> bool:
    """Tell whether there are enough distinct values (five) to treat the numbers as measurements.

    With fewer, they are taken for a rating scale or for category codes.
    """
    return any(len(pd.unique(part)) >= _FEW for part in (numbers[:1000], numbers))


def _gap(value: float, rest: np.ndarray) -> float:
    """Measure how far `value` lies outside the range of `rest`, in multiples of that range."""
    low, high = rest.min(), rest.max()
    return float(max(low - value, value - high) / (high - low))
