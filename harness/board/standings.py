"""From a board's entries to the ranking of each version."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample.board.entry import Result, fingerprint
from outsample.board.folder import Board
from outsample.scoring import statistics
from outsample.scoring.compare import CONFIDENCE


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
    repeats: dict[str, list[str]] = defaultdict(list)
    for name, entry in entries.items():
        if name not in retracted and not entry.leaky:
            repeats[entry.model if entry.baseline else entry.variant].append(name)
    standing = {name: _standing(own, entries) for own in repeats.values() for name in own}
    for name, entry in entries.items():
        if name in retracted:
            yield name, retracted[name]
        elif entry.leaky:
            yield name, "LEAKY: a leak switch was on, so the score is not honest"
        elif standing[name] != name:
            yield name, f"Repeated: {standing[name][:8]} stands for it"
        elif entry.honest.status == "not_applicable":
            yield name, f"Not applicable: {entry.honest.reason}"
        elif entry.honest.error is None or entry.losses is None:
            yield name, f"Failed: {entry.honest.reason}"


def _standing(names: Sequence[str], entries: Mapping[str, Result]) -> str:
    """Of one variant's runs, the latest result, from the entry that says most about it. Of a
    baseline's, the hardest to beat."""
    chosen = entries[names[-1]]
    if chosen.baseline:
        chosen = min((entries[name] for name in names), key=_error_or_worst)
    same = [name for name in names if entries[name].honest.scores == chosen.honest.scores]
    return max(same[::-1], key=lambda name: (bool(entries[name].since), bool(entries[name].random)))


def _error_or_worst(entry: Result) -> float:
    return math.inf if entry.honest.error is None else entry.honest.error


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
        p = statistics.against_baselines(squared, errors, baseline, units[0].overlap)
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


def _ranks(errors: Any) -> list[int]:
    return statistics.ranks(np.asarray(errors, dtype=float)).tolist()
