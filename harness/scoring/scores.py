"""The standard scores in scores.csv, for many series at once. A score that is undefined is NaN."""

import math
from collections.abc import Mapping

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, ratio

SCORES = ["rmse", "mae", "mse", "r2", "mbe", "r", "rrmse", "nse", "wi"]
ROUNDING = 1e-12


class Groups:
    """Weighted means within groups of consecutive values."""

    def __init__(self, starts: Ints, weights: Floats) -> None:
        self.starts, self.sizes = starts, np.diff(starts, append=len(weights))
        self.weights = weights / self.spread(self.sum(weights))

    def sum(self, values: Floats | Bools) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=float)

    def mean(self, values: Floats) -> Floats:
        return self.sum(self.weights * values)

    def mean_of_known(self, values: Floats) -> Floats:
        """Return each group's weighted mean, ignoring NaN values."""
        known = ~np.isnan(values)
        return ratio(self.mean(np.where(known, values, 0)), self.sum(self.weights * known))

    def range(self, values: Floats) -> Floats:
        """Give each group's largest value less its smallest, or NaN if it is constant."""
        high, low = (ends.reduceat(values, self.starts) for ends in (np.maximum, np.minimum))
        return np.where(high - low > ROUNDING * np.maximum(high, -low), high - low, np.nan)

    def spread(self, per_group: Floats) -> Floats:
        return np.repeat(per_group, self.sizes)


def score(actual: Floats, predicted: Floats, weights: Floats) -> tuple[dict[str, float], list[str]]:
    """Compute the standard scores (`SCORES`) for one set of predictions.

    Returns them by name, and sentences that explain why any of them are NaN.
    """
    scores = score_groups(actual, predicted, Groups(np.zeros(1, dtype=np.int64), weights))
    plain = {name: values.item() for name, values in scores.items()}
    return plain, why_empty(plain)


def why_empty(scores: Mapping[str, float]) -> list[str]:
    if math.isnan(scores["r2"]):
        return ["r2, r, rrmse, nse and wi are empty: the actual values are constant"]
    return ["r is empty: the predictions are constant"] if math.isnan(scores["r"]) else []


def score_groups(actual: Floats, predicted: Floats, groups: Groups) -> dict[str, Floats]:
    """Compute the standard scores (`SCORES`) for each group, as arrays keyed by name.

    The mean bias error (MBE) is actual minus predicted. The relative RMSE (RRMSE) is divided by the
    range of the actual values. Willmott's index (WI) uses absolute errors, not squared ones. A
    score that would divide by a zero variance or range is NaN.
    """
    error, mean = actual - predicted, groups.spread(groups.mean(actual))
    deviation, swing = actual - mean, predicted - groups.spread(groups.mean(predicted))
    mse, mae, extent = groups.mean(error**2), groups.mean(np.abs(error)), groups.range(actual)
    # Adding these makes NaN of a spread that is only rounding noise.
    varies, moves = 0 * extent, 0 * groups.range(predicted)
    variance = groups.mean(deviation**2) + varies
    spreads = np.sqrt(variance) * np.sqrt(groups.mean(swing**2) + moves)
    return {
        "rmse": np.sqrt(mse),
        "mae": mae,
        "mse": mse,
        "r2": 1 - ratio(mse, variance),
        "mbe": groups.mean(error),
        "r": ratio(groups.mean(deviation * swing), spreads),
        "rrmse": np.sqrt(mse) / extent,
        "nse": 1 - ratio(mse, variance),
        "wi": 1 - mae / (groups.mean(np.abs(deviation) + np.abs(predicted - mean)) + varies),
    }


def bias(actual: Floats, predicted: Floats, groups: Groups) -> Floats:
    """Compute the percentage bias: the total over-forecast, as a share of the total |actual|."""
    return ratio(groups.mean(predicted - actual), groups.mean(np.abs(actual)))


def interval_scores(
    actual: Floats, low: Floats, low_level: float, high: Floats, high_level: float, groups: Groups
) -> dict[str, Floats]:
    """Compute coverage, mean width and the Winkler score, over the samples with an interval.

    Its ends, `low` and `high`, are the quantiles at `low_level` and `high_level`.
    """
    under, over = np.maximum(low - actual, 0), np.maximum(actual - high, 0)
    covered = np.where(np.isnan(high - low), np.nan, under + over <= ROUNDING * np.abs(actual))
    return {
        "coverage": groups.mean_of_known(covered),
        "width": groups.mean_of_known(high - low),
        "winkler": groups.mean_of_known(high - low + under / low_level + over / (1 - high_level)),
        "nominal_coverage": np.full(len(groups.starts), round(high_level - low_level, 12)),
    }


def share_below(actual: Floats, quantile: Floats, groups: Groups) -> Floats:
    """Compute the share of actual values at or below a quantile, over the samples that have it."""
    is_below = actual - quantile <= ROUNDING * np.abs(actual)
    return groups.mean_of_known(np.where(np.isnan(quantile), np.nan, is_below))
