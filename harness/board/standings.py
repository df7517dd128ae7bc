"""From a board's entries to its rankings: within each version, and across datasets."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special

from outsample.board.entry import Result, fingerprint
from outsample.board.folder import Board
from outsample.compare import CONFIDENCE, statistics

FEWEST_DATASETS = 3


@dataclass(frozen=True)
class Place:
    name: str
    entry: Result
    error: float
    rank: int
    ranks: tuple[int, int] | None
    """Honest and random, among the entries that have both on the same samples."""
    skill: float | None
    p: float | None
    """For being better than every baseline, if it is."""
    in_set: bool | None
    variants: int


@dataclass(frozen=True)
class Ranking:
    """The entries of one version."""

    entries: dict[str, Result]
    places: list[Place]
    unranked: dict[str, str]
    """By name, why an entry has no place."""
    newer: "Ranking | None"
    """The question's current version, unless this is it."""

    @property
    def first(self) -> Result:
        return next(iter(self.entries.values()))

    @property
    def version(self) -> str:
        return self.first.basis.version


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True)
class Overall:
    """One model across datasets."""

    model: str
    datasets: list[str]
    failures: int
    skill: Estimate
    wins: Estimate


def rankings(board: Board) -> list[Ranking]:
    """Question by question, the current version first."""
    versions: dict[str, dict[str, Result]] = defaultdict(dict)
    for name, entry in board.results.items():
        versions[entry.basis.version][name] = entry
    questions: dict[Any, list[dict[str, Result]]] = defaultdict(list)
    for entries in versions.values():
        questions[question_of(next(iter(entries.values())))].append(entries)
    retracted = {
        name: f"Retracted on {own.added[:10]}{f' by {own.author}' * bool(own.author)}: {own.note}"
        for name, own in board.retractions.items()
    }
    found: list[Ranking] = []
    for _, own in sorted(questions.items()):
        tried: dict[str, set[str]] = defaultdict(set)
        for entry in (entry for entries in own for entry in entries.values()):
            tried[entry.family].add("" if entry.baseline else entry.variant)
        current = None
        for entries in sorted(own, key=lambda e: _recency(e, retracted), reverse=True):
            unranked = dict(_unranked(entries, retracted))
            ranked = {name: entry for name, entry in entries.items() if name not in unranked}
            found.append(Ranking(entries, _places(ranked, tried), unranked, current))
            current = current or found[-1]
    return found


def overall(rankings: Sequence[Ranking]) -> list[Overall]:
    """Each model by its best variant. A dataset counts once, however many questions it has.

    A win is a lower error than another model's on the same question. A tie is half a win, and a
    failure loses to every score.
    """
    skills: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    wins: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    failures: dict[str, int] = defaultdict(int)
    for ranking in rankings:
        dataset = ranking.first.basis.dataset
        best = {place.entry.family: place for place in reversed(ranking.places)}
        failed = [n for n, why in ranking.unranked.items() if why.startswith("Failed")]
        ranks = {ranking.entries[name].family: math.inf for name in failed}
        ranks |= {model: place.rank for model, place in best.items()}
        for model, rank in ranks.items():
            others = [own for other, own in ranks.items() if other != model]
            won = [(rank < own) + (rank == own) / 2 for own in others]
            wins[model][dataset] += [fmean(won)] if won else []
            failures[model] += model not in best
            if model in best and (skill := best[model].skill) is not None:
                skills[model][dataset].append(skill)
    rows = [
        Overall(
            model,
            list(own),
            failures[model],
            _estimate(skills[model], -math.inf),
            _estimate(own, 0),
        )
        for model, own in sorted(wins.items())
    ]
    return sorted(rows, key=lambda row: -np.nan_to_num(row.wins.mean))


def _estimate(datasets: Mapping[str, Sequence[float]], least: float) -> Estimate:
    """The mean over datasets, with a 95% bootstrap interval that is widened as optimism's is."""
    values = np.array([fmean(own) for own in datasets.values() if own])
    if (count := len(values)) < FEWEST_DATASETS:
        return Estimate(values.mean() if count else math.nan)
    means = np.random.default_rng(0).choice(values, (statistics.RESAMPLES, count)).mean(axis=1)
    margin = special.stdtrit(count - 1, 0.975) * means.std(ddof=1) * math.sqrt(count / (count - 1))
    mean = values.mean()
    return Estimate(mean, max(mean - margin, least), min(mean + margin, 1))


def question_of(entry: Result) -> tuple[Any, ...]:
    """What stays the same from one version to the next."""
    basis = entry.basis
    return (
        basis.dataset,
        f"{basis.task.get('horizon')!s:>9}",
        basis.split.get("kind") != "temporal",
        fingerprint([basis.task, basis.split, entry.asked]),
    )


def _recency(entries: Mapping[str, Result], retracted: Mapping[str, str]) -> tuple[Any, ...]:
    """The current version has the latest period, or else was begun last."""
    first = next(iter(entries.values()))
    last = (first.last, 0) if isinstance(first.last, str) else ("", first.last or 0)
    standing = any(not (e.leaky or e.baseline or n in retracted) for n, e in entries.items())
    return standing, last, first.ran, first.added


def _unranked(
    entries: Mapping[str, Result], retracted: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    # An entry that was carried here outlasts a plain repeat, since it says more.
    order = sorted(entries, key=lambda name: entries[name].since is not None)
    newest = {entries[name].variant: name for name in order if name not in retracted}
    for name, entry in entries.items():
        if name in retracted:
            yield name, retracted[name]
        elif entry.leaky:
            yield name, "LEAKY: a leak switch was on, so the score is not honest"
        elif newest[entry.variant] != name:
            yield name, f"Replaced by {newest[entry.variant][:8]}, a later run of the same config"
        elif entry.honest.status == "not_applicable":
            yield name, f"Not applicable: {entry.honest.reason}"
        elif entry.honest.error is None or entry.losses is None:
            yield name, f"Failed: {entry.honest.reason}"


def _places(entries: Mapping[str, Result], tried: Mapping[str, set[str]]) -> list[Place]:
    if not entries:
        return []
    own = list(entries.values())
    errors = np.array([entry.honest.error for entry in own], dtype=float)
    units = [entry.losses for entry in own if entry.losses]
    baseline = np.array([entry.baseline for entry in own])
    p, membership = np.full((2, len(own)), np.nan)
    if len({len(losses.squared) for losses in units}) == 1:
        squared = np.array([losses.squared for losses in units])
        membership = statistics.confidence_set(squared, units[0].block)
        p = _against_baselines(squared, errors, baseline, units[0].overlap)
    lowest = errors[baseline].min() if baseline.any() else 0
    both = {
        name: (errors[at], entry.random.error)
        for at, (name, entry) in enumerate(entries.items())
        if entry.random and entry.random.error is not None and entry.random.n == entry.honest.n
    }
    honest, random = (_ranks([pair[side] for pair in both.values()]) for side in (0, 1))
    pairs = dict(zip(both, zip(honest, random, strict=True), strict=True))
    places = [
        Place(
            name,
            entry,
            errors[at],
            rank,
            pairs.get(name),
            1 - errors[at] / lowest if lowest else None,
            p[at] if errors[at] < lowest and not np.isnan(p[at]) else None,
            None if np.isnan(membership[at]) else bool(membership[at] > 1 - CONFIDENCE),
            len(tried[entry.family]),
        )
        for at, ((name, entry), rank) in enumerate(
            zip(entries.items(), _ranks(errors), strict=True)
        )
    ]
    return sorted(places, key=lambda p: (p.rank, not p.entry.baseline, p.entry.label, p.name))


def _against_baselines(squared: Any, errors: Any, baseline: Any, overlap: int) -> Any:
    """The largest Diebold–Mariano p against any baseline, Holm-adjusted over the models."""
    p = np.where(baseline | (not baseline.any()), np.nan, 0)
    for rival in np.flatnonzero(baseline):
        statistic, own, _ = statistics.diebold_mariano(squared, squared[[rival]], overlap)
        p = np.maximum(p, np.where((errors < errors[rival]) & ~(statistic > 0), own, 1))
    p[(errors >= errors[baseline].min(initial=math.inf)) & ~baseline] = 1
    return statistics.holm(p)


def _ranks(errors: Any) -> list[int]:
    return (np.searchsorted(np.sort(errors), errors) + 1).tolist()
