"""Format numbers, percentages and p-values for display."""

import math


def number(value: float, like: float | None = None) -> str:
    """Format a number to about four significant digits.

    With `like`, use as many decimals as `like` would get, so that a column of numbers lines up.
    """
    size = abs(value if like is None else like)
    if not size or not 1e-4 <= size < 1e9:
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(size)))}f}"


def percent(share: float) -> str:
    return "<-999%" if share < -9.99 else f"{round(100 * share):d}%"


def level_percent(level: float) -> str:
    """Write a quantile's or an interval's level as a percentage, without rounding 99.8% to 100%."""
    return f"{100 * level:.10g}%"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def with_interval(share: float, low: float, high: float) -> str:
    """Write a share as a percentage, followed by its interval if it has one."""
    interval = f" ({percent(low)}, {percent(high)})" if low < high - 1e-9 else ""
    return percent(share) + interval
