"""Rerun a board's entries on the data and the metric definitions as they are now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from outsample.board import scoring
from outsample.board.entry import DIVISORS, ResultEntry, Since, rounded
from outsample.board.folder import Board
from outsample.board.recipe import metric_option, metrics_version
from outsample.board.replay import Replayer
from outsample.board.standings import question_of, rankings
from outsample.config import expand
from outsample.config.plan import spec_of
from outsample.data_contracts.task import Task
from outsample.metrics import Undefined
from outsample.runs import migrate
from outsample.runs.evaluation import Evaluation
from outsample.runs.manifest import describe_study
from outsample.scoring.losses import Unit, Units
from outsample.scoring.standings import skill


@dataclass(frozen=True)
class Variant:
    """One model config on one question, followed across reruns as the data or metrics change."""

    name: str
    newest: ResultEntry
    since: Since
    """The name of the config's original entry and the last period that it tested, with no score."""
    settled: bool
    """Whether the question's current ranking already has this config's original entry or a rerun.

    A rerun counts only if it is linked to the original by its `since`.
    """


def variants(board: Board, datasets: Sequence[str]) -> list[Variant]:
    """List the model configs on a board to rerun, only on `datasets` if any are given.

    Baselines, leaky entries, and configs whose latest entry was retracted are left out.
    """
    for dataset in datasets:
        board.require_dataset(dataset)
    results, retracted = board.results, board.retractions
    current = {ranking.version for ranking in rankings(board) if not ranking.newer}
    histories: dict[object, list[str]] = defaultdict(list)
    for name, entry in results.items():
        is_wanted = not datasets or entry.basis.dataset in datasets
        if is_wanted and not (entry.leaky or entry.baseline):
            histories[question_of(entry), entry.variant].append(name)
    to_rerun = []
    for names in (names for names in histories.values() if names[-1] not in retracted):
        entries = {name: results[name] for name in names if name not in retracted}
        name, first = next(iter(entries.items()))
        start = first.since or Since(name, first.last)
        settled = any(
            entry.basis.version in current and (entry.since or entry is first)
            for entry in entries.values()
        )
        to_rerun.append(
            Variant(names[-1], entries[names[-1]], Since(start.first, start.after), settled)
        )
    return to_rerun


def carried(variant: Variant, replayer: Replayer) -> Iterator[ResultEntry]:
    """Rerun a leaderboard model on the current data, and yield new entries for it and baselines.

    Yield nothing if it is already ranked on the current data and metric definitions. The model is
    also scored separately on the periods that came after its original run, unless its code has been
    edited since, when its author may have seen those periods.
    """
    entry = variant.newest
    if variant.settled and _unchanged(entry, replayer):
        return
    fresh, baselines, evaluation = replayer.again(entry)
    yield from baselines
    fresh = replace(fresh, author=entry.author, note=entry.note)
    # Code that was edited may have seen the later periods, so it starts afresh.
    if fresh.manifest["code"].items() <= entry.manifest["code"].items():
        since = _scored_since(variant.since, fresh, evaluation)
        fresh = replace(fresh, variant=entry.variant, since=since)
    yield fresh


def _unchanged(entry: ResultEntry, replayer: Replayer) -> bool:
    """Tell whether a rerun would use the same data and metric definitions as the entry did.

    For an entry from an earlier release, significance tests must also still count the same thing,
    such as an origin or a series, as one observation, and its metric must not be among `DIVISORS`.
    """
    study = replayer.study(entry.manifest)
    cells = expand(study, replayer.workspace.table)
    manifest, _ = describe_study(study, cells, replayer.workspace)
    now = manifest["data"][0]["sha256"], metrics_version(study, manifest, entry.metric)
    if now != (entry.basis.data, entry.basis.metrics):
        return False
    if not migrate.is_earlier(entry.manifest):
        return True
    # It has no hash of its divisors, and its unit may not be the one that is chosen now.
    unit = _unit(replayer.workspace.task(cells[0]), entry.basis.split["kind"] == "temporal")
    return entry.metric.name not in DIVISORS and unit == entry.basis.unit


def _unit(task: Task, temporal: bool) -> Unit:
    origin, series = task.samples.origin[task.test], task.samples.series[task.test]
    origins = origin if temporal else None
    return Units.choose(origins, series, task.table.panel, task.overlap, task.spacing).kind


def _scored_since(since: Since, entry: ResultEntry, evaluation: Evaluation) -> Since:
    """Copy `since`, with the entry's error, skill and sample count on periods after `since.after`.

    Return it unchanged if the entry failed, or if its metric has no value on such periods.
    """
    if since.after is None or entry.honest.status != "ok":
        return since
    (task,) = (task for task in evaluation.tasks if entry.honest.name in task.outline.schemes)
    rows = scoring.with_times(task.predictions(validation=entry.honest.name))
    after = pd.Timestamp(since.after) if isinstance(since.after, str) else since.after
    rows = rows[(rows["time"] > after) & (rows["series_weight"] > 0)]
    metric = spec_of(metric_option(evaluation.study, entry.metric), task.outline.horizon).metric
    try:
        scores = {
            model: scoring.mean_score(part, metric, entry.scaled)
            for model, part in rows.groupby("model")
        }
    except Undefined:
        return since
    if entry.model not in scores:
        return since
    lowest = min((scores[model] for model in task.outline.baselines if model in scores), default=0)
    return replace(
        since,
        n=len(rows[["group", "row", "step"]].drop_duplicates()),
        error=rounded(scores[entry.model]),
        skill=rounded(skill(scores[entry.model], lowest)),
    )
