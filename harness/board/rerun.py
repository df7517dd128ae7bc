"""Carrying a board's entries to the data and the metric definitions as they are now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from outsample.board import scoring
from outsample.board.entry import Result, Since, rounded
from outsample.board.folder import Board
from outsample.board.replay import Replayer
from outsample.board.standings import question_of, rankings
from outsample.config import expand
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest


@dataclass(frozen=True)
class Variant:
    """One config on one question, through the versions that it has been run on."""

    name: str
    newest: Result
    since: Since
    """Where it began, with no score yet."""
    settled: bool
    """Whether the board's current version has it in full."""


def variants(board: Board, datasets: Sequence[str]) -> list[Variant]:
    """Of `datasets`, if any are given. Leaky and retracted ones are left behind."""
    known = sorted({entry.basis.dataset for entry in board.results.values()})
    for dataset in set(datasets) - set(known):
        raise InputError(f'The board has no dataset "{dataset}". {suggest(dataset, known)}')
    results, retracted = board.results, board.retractions
    current = {own.version for own in rankings(board) if not own.newer}
    lines: dict[object, list[str]] = defaultdict(list)
    for name, entry in results.items():
        if not (entry.leaky or entry.baseline) and entry.basis.dataset in (datasets or known):
            lines[question_of(entry), entry.variant].append(name)
    found = []
    for names in (names for names in lines.values() if names[-1] not in retracted):
        own = {name: results[name] for name in names if name not in retracted}
        name, first = next(iter(own.items()))
        start = first.since or Since(name, first.last)
        settled = any(
            entry.basis.version in current and (entry.since or entry is first)
            for entry in own.values()
        )
        found.append(Variant(names[-1], own[names[-1]], Since(start.first, start.after), settled))
    return found


def carried(variant: Variant, replayer: Replayer) -> Iterator[Result]:
    """The variant and the baselines on today's version. Nothing, if the board has them."""
    entry = variant.newest
    if variant.settled and _unchanged(entry, replayer):
        return
    fresh, baselines, tables = replayer.again(entry)
    yield from baselines
    fresh = replace(fresh, author=entry.author, note=entry.note)
    # Code that was edited may have seen the later periods, so it starts afresh.
    if fresh.manifest["code"].items() <= entry.manifest["code"].items():
        since = _scored_since(variant.since, fresh, baselines, tables["predictions"])
        fresh = replace(fresh, variant=entry.variant, since=since)
    yield fresh


def _unchanged(entry: Result, replayer: Replayer) -> bool:
    cell = expand(replayer.study(entry.manifest), replayer.workspace.table)[0]
    data = replayer.workspace.table(cell.dataset, cell.question.horizon).checksum
    return (data, scoring.metrics_fingerprint()) == (entry.basis.data, entry.basis.metrics)


def _scored_since(
    since: Since, entry: Result, baselines: Sequence[Result], predictions: pd.DataFrame
) -> Since:
    if since.after is None or entry.honest.status != "ok":
        return since
    rows = scoring.after(scoring.with_times(predictions), since.after)
    rows = rows[rows["validation"] == entry.honest.name]
    errors = {
        model: pd.Series(scoring.seed_scores(own)["scaled_rmse"], dtype=float).mean()
        for model, own in rows.groupby("model")
    }
    if entry.model not in errors:
        return since
    lowest = min((errors[own.model] for own in baselines if own.model in errors), default=0)
    return replace(
        since,
        n=len(rows[["row", "step"]].drop_duplicates()),
        error=rounded(errors[entry.model]),
        skill=rounded(1 - errors[entry.model] / lowest) if lowest else None,
    )
