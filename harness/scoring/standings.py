"""Rank models, and test them against the baselines, for both runs and leaderboards."""

import math
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats
from outsample.scoring import statistics

CONFIDENCE = 0.9
MOST_PAIRED = 150
"""How many of the best models, besides the baselines, are tested for the model confidence set.

With more, comparing every pair would take far longer than fitting the models.
"""


@dataclass(frozen=True)
class Standing:
    """Where one model stands among those that were scored on the same samples."""

    score: float
    rank: int
    baseline: bool
    skill: float
    """The skill, 1 − score / the best baseline's score. NaN if the baseline's score is zero."""
    beats_baselines: bool
    p_baselines: float
    """The Holm-adjusted p-value for being better than every baseline."""
    mcs_p: float
    in_mcs: bool | None
    """Whether it is in the model confidence set. None if that could not be found."""


def standings(
    scores: Floats, is_baseline: Bools, losses: Floats | None, overlap: int
) -> list[Standing]:
    """Return each model's rank, skill and test results, in the order of `scores`.

    `scores` has each model's metric, averaged over seeds. `losses` has a row per model and a column
    per origin, series, group or row. It is None if the metric has no per-sample losses, and then no
    tests are run. `overlap` is the number of consecutive origins whose errors overlap, or 0 for
    independent series, groups or rows.
    """
    p_values, mcs_p = np.full((2, len(scores)), np.nan)
    if losses is not None:
        p_values = statistics.against_baselines(losses, scores, is_baseline, overlap)
        best = np.argsort(scores, kind="stable")[:MOST_PAIRED]
        compared = np.union1d(best, np.flatnonzero(is_baseline))
        mcs_p[compared] = statistics.confidence_set(losses[compared], overlap)
    ranks, beats = statistics.ranks(scores), statistics.beats_baselines(scores, is_baseline)
    baseline_score = min(scores[is_baseline], default=0)
    return [
        Standing(
            score=scores[model],
            rank=int(ranks[model]),
            baseline=bool(is_baseline[model]),
            skill=skill(scores[model], baseline_score),
            beats_baselines=bool(beats[model]),
            p_baselines=p_values[model],
            mcs_p=mcs_p[model],
            in_mcs=None if np.isnan(mcs_p[model]) else bool(mcs_p[model] > 1 - CONFIDENCE),
        )
        for model in range(len(scores))
    ]


def skill(score: float, baseline_score: float) -> float:
    """Give the share of a baseline's score that a model saves, or NaN if that score is zero."""
    return 1 - score / baseline_score if baseline_score else math.nan
