"""Summarize each model's skill and win rate across datasets."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import special

from outsample.board.standings import Ranking
from outsample.scoring import statistics

FEWEST_DATASETS = 3
"""The fewest datasets from which an interval is estimated."""


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval, which is NaN if there is none."""

    mean: float
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Overall:
    """One model's results across datasets."""

    model: str
    datasets: list[str]
    failures: int
    skill: Estimate
    wins: Estimate


def overall(rankings: Sequence[Ranking]) -> list[Overall]:
    """Compute each model's mean skill and win rate across datasets, highest win rate first.

    On each question, a model is represented by its best-ranked config. A dataset counts once,
    however many questions it has. A win is a lower error than another model's on the same question.
    A tie is half a win, and a failure loses to every score.
    """
    skills: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    wins: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    failures: dict[str, int] = defaultdict(int)
    for ranking in rankings:
        dataset = ranking.first.basis.dataset
        best = {place.entry.family: place for place in reversed(ranking.places)}
        failed = [n for n, why in ranking.unranked.items() if why.status == "failed"]
        ranks = {ranking.entries[name].family: math.inf for name in failed}
        ranks |= {model: place.standing.rank for model, place in best.items()}
        for model, rank in ranks.items():
            others = [ranks[other] for other in ranks if other != model]
            won = [(rank < other) + (rank == other) / 2 for other in others]
            wins[model][dataset] += [fmean(won)] if won else []
            failures[model] += model not in best
            if model in best and not math.isnan(skill := best[model].standing.skill):
                skills[model][dataset].append(skill)
    rows = [
        Overall(
            model,
            list(by_dataset),
            failures[model],
            _estimate(skills[model], -math.inf),
            _estimate(by_dataset, 0),
        )
        for model, by_dataset in sorted(wins.items())
    ]
    return sorted(rows, key=lambda row: -np.nan_to_num(row.wins.mean))


def _estimate(datasets: Mapping[str, Sequence[float]], least: float) -> Estimate:
    """Average the values within each dataset and then across datasets, with a 95% interval.

    The interval is Student's t, with a bootstrap standard error corrected for a small sample, and
    is clipped to [`least`, 1]. With fewer than `FEWEST_DATASETS` datasets there is no interval.
    """
    values = np.array([fmean(shares) for shares in datasets.values() if shares])
    if (count := len(values)) < FEWEST_DATASETS:
        return Estimate(values.mean() if count else math.nan)
    means = np.random.default_rng(0).choice(values, (statistics.RESAMPLES, count)).mean(axis=1)
    margin = special.stdtrit(count - 1, 0.975) * means.std(ddof=1) * math.sqrt(count / (count - 1))
    mean = values.mean()
    return Estimate(mean, max(mean - margin, least), min(mean + margin, 1))
