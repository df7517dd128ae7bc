"""Compare two leaderboard entries, two versions of a question's ranking, or two leaderboards."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from outsample.board.differences import basis_changes, config_changes, environment_changes
from outsample.board.entry import ResultEntry
from outsample.board.folder import Board
from outsample.board.report import SHORT, title_of
from outsample.board.standings import Ranking, question_of, rankings
from outsample.report.document import Columns, Section, figure, listing
from outsample.report.numbers import number, p_value
from outsample.scoring import statistics


def entries_diff(old: ResultEntry, new: ResultEntry) -> Section:
    """Compare two entries: their scores, a test between them, and what else differs."""
    sides = [_scores(old), _scores(new)]
    names = list(sides[0] | sides[1])
    columns: Columns = {"Score": names}
    for heading, side in zip(("First", "Second"), sides, strict=True):
        columns[heading] = [figure(side.get(name), number) for name in names]
    notes = [*map(str, basis_changes(old, new)), *config_changes(old, new)]
    notes += environment_changes(old.manifest, new.manifest)
    blocks = [listing("scores", "Scores", columns)] if names else []
    return Section(f"{old.label} → {new.label}", list(_verdict(old, new)), blocks, notes)


def boards_diff(old: Board, new: Board, versions: Sequence[str] = ()) -> list[Section]:
    """Report the entries that were added or removed from `old` to `new`, and how ranks changed.

    If `versions` holds the IDs of two rankings on `old`, compare only those two instead.
    """
    before, after = rankings(old), rankings(new)
    if versions:
        by_version = {ranking.version: ranking for ranking in before}
        return [_rankings_diff(by_version[versions[0]], by_version[versions[1]])]
    notes = [
        f"{word} {name[:SHORT]}: {entry.kind} {getattr(entry, 'label', '')}".strip()
        for word, board, other in (("Added", new, old), ("Removed", old, new))
        for name, entry in board.entries.items()
        if name not in other.entries
    ]
    sentences = [] if notes else ["They have the same entries."]
    current = {question_of(ranking.first): ranking for ranking in before if not ranking.newer}
    pairs = [
        (current.get(question_of(ranking.first)), ranking) for ranking in after if not ranking.newer
    ]
    return [
        Section(f"{old.folder} → {new.folder}", sentences, notes=notes),
        *(_rankings_diff(was, now) for was, now in pairs if was and _names(was) != _names(now)),
    ]


def _names(ranking: Ranking) -> list[str]:
    return [place.name for place in ranking.places]


def _rankings_diff(old: Ranking, new: Ranking) -> Section:
    """Tabulate each model's rank and error in two rankings."""
    sides = [
        {
            (p.entry.label, "" if p.entry.baseline else p.entry.variant): p
            for p in ranking.places[::-1]
        }
        for ranking in (old, new)
    ]
    keys = list(dict.fromkeys([*reversed(sides[1]), *reversed(sides[0])]))
    columns: Columns = {"Model": [label for label, _ in keys]}
    for when, side in zip(("before", "after"), sides, strict=True):
        places = [side.get(key) for key in keys]
        columns[f"Rank {when}"] = [figure(p.standing.rank if p else None, str) for p in places]
        columns[f"Error {when}"] = [figure(p.standing.score if p else None, number) for p in places]
    notes = []
    if old.version != new.version:
        notes = ["The versions differ, so the errors are not comparable."]
        notes += map(str, basis_changes(old.first, new.first))
        data = [{"data": ranking.first.manifest.get("data", ())} for ranking in (old, new)]
        notes += environment_changes(*data)
    title = f"{title_of(new)}, version {old.version} → {new.version}"
    return Section(title, blocks=[listing("moves", "Ranks", columns)] if keys else [], notes=notes)


def _scores(entry: ResultEntry) -> dict[str, float]:
    """Average each of an entry's scores over its seeds, under the honest and the random scheme."""
    scores = {
        f"{side} {name}": float(np.array(values, dtype=float).mean())
        for side, scheme in (("honest", entry.honest), ("random", entry.random))
        for name, values in (scheme.scores if scheme else {}).items()
        if entry.scaled or not name.startswith("scaled")
    }
    return {name: value for name, value in scores.items() if not math.isnan(value)}


def _verdict(old: ResultEntry, new: ResultEntry) -> Iterator[str]:
    """Say which entry has the lower losses, with a p-value, or why they cannot be tested."""
    if old.leaky or new.leaky:
        yield "LEAKY: a leak switch was on, so the errors are not comparable."
    elif old.basis.version != new.basis.version:
        versions = f"{old.basis.version} and {new.basis.version}"
        yield f"Their versions are {versions}, so the errors are not comparable."
    elif not (old.losses and new.losses and 0 < len(old.tested_losses) == len(new.tested_losses)):
        yield "One of them has no honest losses to test."
    else:
        a, b = (np.array([entry.tested_losses]) for entry in (old, new))
        overlap = max(old.losses.overlap, new.losses.overlap)
        (statistic,), (p,), (reason,) = statistics.equal_loss_test(a, b, overlap)
        better = "second" if statistic > 0 else "first"
        test = f"tested by {old.basis.unit}, p: {p_value(p)}"
        if reason:
            yield f"No test: {reason}."
        else:
            yield f"The {better} has lower {old.metric.loss} losses ({test})."
