"""Test a series with gaps for variation and seasonality, and fill its gaps seasonally."""

import numpy as np

from outsample.models.protocols import Floats

SIGNIFICANCE = 0.01


def varies(target: Floats, fewest: int) -> bool:
    """Return whether the series has at least `fewest` known values, and they are not all equal."""
    known = target[~np.isnan(target)]
    return len(known) >= fewest and bool(np.ptp(known))


def is_seasonal(target: Floats, season: int) -> bool:
    """Tell whether the series has a significant pattern that repeats every `season` periods.

    The series is regressed on time and on its previous known value. An F test then checks whether a
    separate intercept for each position in the cycle, such as each month, improves the fit. A
    series shorter than two cycles gives False.
    """
    from scipy.special import fdtrc

    time = np.flatnonzero(~np.isnan(target))
    if season < 2 or len(target) < 2 * season or len(time) < 5:
        return False
    values = (target[time] - target[0]) / (np.nanstd(target) or 1.0)
    table = np.column_stack([values[1:], values[:-1], time[1:] / len(target)])
    places, place = np.unique(time[1:] % season, return_inverse=True)
    freedom = len(table) - len(places) - 2
    if freedom < 1 or len(places) < 2:
        return False
    means = np.column_stack([np.bincount(place, column) / np.bincount(place) for column in table.T])
    plain_rss = _residual_squares(table - table.mean(0))
    seasonal_rss = _residual_squares(table - means[place])
    f_statistic = (plain_rss - seasonal_rss) / (len(places) - 1) / (seasonal_rss / freedom)
    return bool(fdtrc(len(places) - 1, freedom, f_statistic) < SIGNIFICANCE)


def decompose(
    target: Floats, season: int, first: int | None = None, steps: int = 0
) -> tuple[Floats, Floats]:
    """Return the series with its gaps filled, and its additive seasonal pattern.

    The pattern is the mean deviation from a moving average at each position in a cycle of `season`
    periods. It is estimated on the first `first` periods (all if None), and is zero if they cover
    fewer than two cycles. It is repeated to cover the series and `steps` further periods. Gaps are
    filled by linear interpolation plus the pattern.
    """
    known = ~np.isnan(target)
    time, pattern = np.arange(len(target)), np.zeros(len(target) + steps)

    def fill() -> Floats:
        seasonal = pattern[time]
        line = np.interp(time, time[known], (target - seasonal)[known])
        return np.where(known, target, line + seasonal)

    if season > 1 and len(target[:first]) >= 2 * season:
        from statsmodels.tsa.seasonal import seasonal_decompose

        place = time[:first] % season
        # Filled values count only at a place in the season that has no known value.
        weights = np.where(known[:first], 1.0, 1e-9)
        # The filled values and the pattern depend on each other.
        for _ in range(1 if known.all() else 5):
            parts = seasonal_decompose(fill()[:first], period=season, extrapolate_trend=season)
            departures = weights * (parts.observed - parts.trend)
            cycle = np.bincount(place, departures) / np.bincount(place, weights)
            pattern = np.resize(cycle - cycle.mean(), len(pattern))
    return fill(), pattern


def _residual_squares(table: Floats) -> float:
    """Regress the first column on the others, and return the residual sum of squares.

    The result has a floor, which keeps it above rounding error.
    """
    errors = table[:, 0] - table[:, 1:] @ np.linalg.lstsq(table[:, 1:], table[:, 0])[0]
    return max(float(errors @ errors), 1e-18)
