"""Test a series with gaps for variation and seasonality, and fill its gaps seasonally."""

import numpy as np

from outsample.models.protocols import Floats

SIGNIFICANCE = 0.01


def varies(target: Floats, fewest: int) -> bool:
    """Return whether the series has at least `fewest` known values, and they are not all equal."""
    known = target[~np.isnan(target)]
    return len(known) >= fewest and bool(np.ptp(known))


def is_seasonal(target: Floats, season: int) -> bool:
    """Test whether the series is seasonal with a period of `season`. It must span two seasons.

    This is the F test of a mean for each place in the season, in a regression on time and the last
    known value.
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

    The pattern has a value for each period and for `steps` more. It is the mean departure from a
    moving average, over the `first` periods (all if None), and is zero with fewer than two seasons.
    A gap is filled by a straight line plus the pattern.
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
