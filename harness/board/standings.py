"""Rank a leaderboard's entries, separately for each version of each question.

A version is a hash of the data, task, splits and metric definitions.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from outsample.board.entry import DIVISORS, ResultEntry, Retraction, fingerprint
from outsample.board.folder import Board
from outsample.scoring import statistics
from outsample.scoring.standings import Standing, standings


@dataclass(frozen=True)
class Place:
    """A ranked entry."""

    name: str
    entry: ResultEntry
    standing: Standing
    ranks: tuple[int, int] | None
    """The entry's rank under the honest scheme and under the random one, or None.

    Both are among the entries that were scored under both schemes, on equally many samples.
    """
    variants: int
    """How many configs of its model were tried on the question."""


@dataclass(frozen=True, order=True)
class Unranked:
    """The reason that a leaderboard entry gets no rank."""

    status: Literal["failed", "leaky", "not_applicable", "repeated", "retracted"]
    heading: str
    reason: str


@dataclass(frozen=True)
class Ranking:
    """The entries that share the same data, task, splits and metric definitions, with ranks."""

    entries: dict[str, ResultEntry]
    places: list[Place]
    unranked: dict[str, Unranked]
    """For each entry that gets no rank, by its name, the reason."""
    newer: "Ranking | None"
    """The current ranking for the same question, which supersedes this. None if this is current."""

    @property
    def first(self) -> ResultEntry:
        """The earliest entry added, used to look up the dataset, task and split that all share."""
        return next(iter(self.entries.values()))

    @property
    def version(self) -> str:
        return self.first.basis.version


def rankings(board: Board) -> list[Ranking]:
    """Rank a board's entries, and return a `Ranking` for each version of each question.

    A version is a hash of the data, task, splits and metric definitions. A question's rankings are
    listed together, the current one first.
    """
    versions: dict[str, dict[str, ResultEntry]] = defaultdict(dict)
    for name, entry in board.results.items():
        versions[entry.basis.version][name] = entry
    questions: dict[Any, list[dict[str, ResultEntry]]] = defaultdict(list)
    for entries in versions.values():
        questions[question_of(next(iter(entries.values())))].append(entries)
    retracted = board.retractions
    ranked: list[Ranking] = []
    for _, history in sorted(questions.items()):
        tried: dict[str, set[str]] = defaultdict(set)
        variants = _distinct_variants(history)
        for entry in (entry for entries in history for entry in entries.values()):
            tried[entry.family].add("" if entry.baseline else variants[entry.variant])
        current = None
        for entries in sorted(history, key=lambda e: _recency(e, retracted), reverse=True):
            unranked = dict(_unranked(entries, retracted, variants))
            placed = {name: entry for name, entry in entries.items() if name not in unranked}
            ranked.append(Ranking(entries, _places(placed, tried), unranked, current))
            current = current or ranked[-1]
    return ranked


def question_of(entry: ResultEntry) -> tuple[Any, ...]:
    """Return a sortable key for an entry's dataset, task, split and test settings.

    It stays the same when the data or the definitions of the metrics change.
    """
    basis = entry.basis
    return (
        basis.dataset,
        f"{basis.task.get('horizon')!s:>9}",
        basis.split.get("kind") != "temporal",
        fingerprint([basis.task, basis.split, entry.asked, *divisor_refits(entry)]),
    )


def divisor_refits(entry: ResultEntry) -> list[Any]:
    """Return `[refit]` if the entry changed that setting and it alters the metric, or else `[]`.

    A metric such as MASE divides errors by a scale from each fit's training data, so entries that
    refit at different times are not comparable.
    """
    applies = entry.metric.name in DIVISORS and "refit" in entry.choices
    return [entry.choices["refit"]] if applies else []


def _distinct_variants(history: Sequence[Mapping[str, ResultEntry]]) -> dict[str, str]:
    """Map each config hash (`variant`) to the first that gave the same model the same scores.

    `history` has the entries, by name, of each ranking of one question. A release that adds a
    setting gives every config a new hash, even where no result changes.
    """
    variants: dict[str, str] = {}
    for entries in history:
        first: dict[str, str] = {}
        for entry in entries.values():
            outcome = fingerprint([entry.label, entry.leaky, entry.honest.scores or entry.variant])
            variant = variants.get(entry.variant, entry.variant)
            variants[entry.variant] = first.setdefault(outcome, variant)
    return variants


def _recency(
    entries: Mapping[str, ResultEntry], retracted: Mapping[str, Retraction]
) -> tuple[Any, ...]:
    """Return a key that sorts the versions of a leaderboard ranking, with the current one last.

    A question gets a new ranking when its data or metric definitions change. `entries` are those of
    one ranking. A ranking with only baselines, leaky or retracted entries sorts first. Then the
    order is by last period tested, and by when the first entry was run and added.
    """
    first = next(iter(entries.values()))
    last = (first.last, 0) if isinstance(first.last, str) else ("", first.last or 0)
    has_contender = any(not (e.leaky or e.baseline or n in retracted) for n, e in entries.items())
    return has_contender, last, first.ran, first.added


def _unranked(
    entries: Mapping[str, ResultEntry],
    retracted: Mapping[str, Retraction],
    variants: Mapping[str, str],
) -> Iterator[tuple[str, Unranked]]:
    """Yield the name of each entry that gets no rank, with the reason.

    `variants` maps each config hash to one that stands for all configs with the same results. Of
    the entries that share it, only one is ranked.
    """
    repeats: dict[str, list[str]] = defaultdict(list)
    for name, entry in entries.items():
        if name not in retracted and not entry.leaky:
            repeats[entry.model if entry.baseline else variants[entry.variant]].append(name)
    chosen = {name: _representative(names, entries) for names in repeats.values() for name in names}
    for name, entry in entries.items():
        if retraction := retracted.get(name):
            by = f" by {retraction.author}" if retraction.author else ""
            heading = f"Retracted on {retraction.added[:10]}{by}"
            yield name, Unranked("retracted", heading, retraction.note)
        elif entry.leaky:
            reason = "a leak switch was on, so the score is not honest"
            yield name, Unranked("leaky", "LEAKY", reason)
        elif chosen[name] != name:
            yield name, Unranked("repeated", "Repeated", f"{chosen[name][:8]} stands for it")
        elif entry.honest.status == "not_applicable":
            yield name, Unranked("not_applicable", "Not applicable", entry.honest.reason)
        elif entry.honest.error is None or entry.losses is None:
            yield name, Unranked("failed", "FAILED", entry.honest.reason)


def _representative(names: Sequence[str], entries: Mapping[str, ResultEntry]) -> str:
    """Choose which of several entries for the same model config is ranked, and return its name.

    Take the latest entry, or for a baseline the one with the lowest error. If others have the same
    scores, prefer one that was also scored on data newer than its original run, and then one that
    has results under a random split.
    """
    chosen = entries[names[-1]]
    if chosen.baseline:
        chosen = min((entries[name] for name in names), key=_error_or_worst)
    same = [name for name in names if entries[name].honest.scores == chosen.honest.scores]
    return max(same[::-1], key=lambda name: (bool(entries[name].since), bool(entries[name].random)))


def _error_or_worst(entry: ResultEntry) -> float:
    return math.inf if entry.honest.error is None else entry.honest.error


def _places(entries: Mapping[str, ResultEntry], tried: Mapping[str, set[str]]) -> list[Place]:
    """Rank entries that share the same data, task and splits, and return them best first.

    `tried` maps each model's name to the hashes of all its configs that were added for the
    question.
    """
    if not entries:
        return []
    losses = [entry.tested_losses for entry in entries.values()]
    testable = losses[0] and len(set(map(len, losses))) == 1
    places = standings(
        np.array([entry.honest.error for entry in entries.values()], dtype=float),
        np.array([entry.baseline for entry in entries.values()]),
        np.array(losses) if testable else None,
        max(entry.losses.overlap for entry in entries.values() if entry.losses),
    )
    both = {
        name: (entry.honest.error, entry.random_error)
        for name, entry in entries.items()
        if entry.random and entry.random.error is not None and entry.random.n == entry.honest.n
    }
    errors = np.array(list(both.values()), dtype=float).reshape(-1, 2)
    honest, random = (statistics.ranks(column).tolist() for column in errors.T)
    ranks = dict(zip(both, zip(honest, random, strict=True), strict=True))
    ranked = [
        Place(name, entry, standing, ranks.get(name), len(tried[entry.family]))
        for (name, entry), standing in zip(entries.items(), places, strict=True)
    ]
    return sorted(
        ranked, key=lambda p: (p.standing.rank, not p.entry.baseline, p.entry.label, p.name)
    )
