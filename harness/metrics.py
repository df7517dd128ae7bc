"""Scores of one set of predictions. A score that is undefined is NaN, with a reason."""

import math
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Floats

SCORES = ["rmse", "mae", "mse", "r2", "mbe", "r", "rrmse", "nse", "wi"]
ROUNDING = 1e-12


def score(actual: Floats, predicted: Floats, weights: Floats) -> tuple[dict[str, float], list[str]]:
    """`SCORES`, and the reasons for any that are empty. The weights add up to 1.

    MBE is actual less predicted, RRMSE is relative to the range, and WI has the absolute form.
    """
    error, mean = actual - predicted, weights @ actual
    deviation, spread = actual - mean, predicted - weights @ predicted
    mse, mae = weights @ error**2, weights @ np.abs(error)
    scores: dict[str, Any] = dict.fromkeys(SCORES, math.nan)
    scores.update(rmse=math.sqrt(mse), mae=mae, mse=mse, mbe=weights @ error)
    if _constant(actual):
        return scores, ["r2, r, rrmse, nse and wi are empty: the actual values are constant"]
    variance = weights @ deviation**2
    scores["r2"] = scores["nse"] = 1 - mse / variance
    scores["rrmse"] = scores["rmse"] / np.ptp(actual)
    scores["wi"] = 1 - mae / (weights @ (np.abs(deviation) + np.abs(predicted - mean)))
    if _constant(predicted):
        return scores, ["r is empty: the predictions are constant"]
    scores["r"] = weights @ (deviation * spread) / math.sqrt(variance * (weights @ spread**2))
    return scores, []


def interval_scores(
    actual: Floats, low: Floats, high: Floats, weights: Floats, level: float
) -> dict[str, float]:
    """Coverage, mean width and the Winkler score, over the samples that have an interval."""
    outside = np.maximum(low - actual, 0) + np.maximum(actual - high, 0)
    covered = np.where(np.isnan(low), np.nan, outside <= ROUNDING * np.abs(actual))
    return {
        "coverage": weighted_mean(covered, weights),
        "width": weighted_mean(high - low, weights),
        "winkler": weighted_mean(high - low + 2 / (1 - level) * outside, weights),
    }


def weighted_mean(values: Floats, weights: Floats) -> float:
    """Over the values that are not NaN."""
    held = ~np.isnan(values)
    return float(np.average(values[held], weights=weights[held])) if held.any() else math.nan


def _constant(values: Floats) -> bool:
    return bool(np.ptp(values) <= ROUNDING * np.abs(values).max())
