"""Two entries, two versions or two boards, side by side."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from outsample.board.differences import basis_changes, config_changes, environment_changes
from outsample.board.entry import Result
from outsample.board.folder import Board
from outsample.board.report import SHORT, title_of
from outsample.board.standings import Ranking, question_of, rankings
from outsample.report.page import Columns, Section, figure, listing
from outsample.report.verdict import number, p_value
from outsample.scoring import statistics


def entries_diff(old: Result, new: Result) -> Section:
    sides = [_scores(old), _scores(new)]
    names = list(sides[0] | sides[1])
    columns: Columns = {"Score": names}
    for heading, side in zip(("First", "Second"), sides, strict=True):
        columns[heading] = [figure(side.get(name), number) for name in names]
    notes = basis_changes(old, new) + config_changes(old, new)
    notes += environment_changes(old.manifest, new.manifest)
    blocks = [listing("scores", "Scores", columns)] if names else []
    return Section(f"{old.label} → {new.label}", list(_verdict(old, new)), blocks, notes)


def boards_diff(old: Board, new: Board, versions: Sequence[str] = ()) -> list[Section]:
    """The current rankings of each question, or else those of the two `versions`."""
    before, after = rankings(old), rankings(new)
    if versions:
        by_version = {own.version: own for own in before}
        return [_rankings_diff(by_version[versions[0]], by_version[versions[1]])]
    notes = [
        f"{word} {name[:SHORT]}: {entry.kind} {getattr(entry, 'label', '')}".strip()
        for word, one, other in (("Added", new, old), ("Removed", old, new))
        for name, entry in one.entries.items()
        if name not in other.entries
    ]
    sentences = [] if notes else ["They have the same entries."]
    current = {question_of(own.first): own for own in before if not own.newer}
    pairs = [(current.get(question_of(own.first)), own) for own in after if not own.newer]
    return [
        Section(f"{old.folder} → {new.folder}", sentences, notes=notes),
        *(_rankings_diff(was, now) for was, now in pairs if was and was.places != now.places),
    ]


def _rankings_diff(old: Ranking, new: Ranking) -> Section:
    sides = [
        {(p.entry.label, "" if p.entry.baseline else p.entry.variant): p for p in own.places[::-1]}
        for own in (old, new)
    ]
    keys = list(dict.fromkeys([*reversed(sides[1]), *reversed(sides[0])]))
    columns: Columns = {"Model": [label for label, _ in keys]}
    for when, side in zip(("before", "after"), sides, strict=True):
        places = [side.get(key) for key in keys]
        columns[f"Rank {when}"] = [figure(p.rank if p else None, str) for p in places]
        columns[f"Error {when}"] = [figure(p.error if p else None, number) for p in places]
    notes = []
    if old.version != new.version:
        notes = ["The versions differ, so the errors are not comparable."]
        notes += basis_changes(old.first, new.first)
        data = [{"data": own.first.manifest.get("data", ())} for own in (old, new)]
        notes += environment_changes(*data)
    title = f"{title_of(new)}, version {old.version} → {new.version}"
    return Section(title, blocks=[listing("moves", "Ranks", columns)] * bool(keys), notes=notes)


def _scores(entry: Result) -> dict[str, float]:
    scores = {
        f"{side} {name}": float(np.array(values, dtype=float).mean())
        for side, scheme in (("honest", entry.honest), ("random", entry.random))
        for name, values in (scheme.scores if scheme else {}).items()
        if entry.scaled or not name.startswith("scaled")
    }
    return {name: value for name, value in scores.items() if not math.isnan(value)}


def _verdict(old: Result, new: Result) -> Iterator[str]:
    if old.leaky or new.leaky:
        yield "LEAKY: a leak switch was on, so the errors are not comparable."
    elif old.basis != new.basis:
        versions = f"{old.basis.version} and {new.basis.version}"
        yield f"Their versions are {versions}, so the errors are not comparable."
    elif not (old.losses and new.losses and len(old.losses.squared) == len(new.losses.squared)):
        yield "One of them has no honest losses to test."
    else:
        a, b = (np.array([own.squared]) for own in (old.losses, new.losses))
        (statistic,), (p,), (reason,) = statistics.diebold_mariano(a, b, old.losses.overlap)
        better = "second" if statistic > 0 else "first"
        test = f"Diebold–Mariano p: {p_value(p)}"
        yield (
            f"No test: {reason}." if reason else f"The {better} has lower squared losses ({test})."
        )
