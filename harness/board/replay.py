"""Running a stored config again, and carrying a board's entries to the data as it is now."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from outsample.board import making, scoring
from outsample.board.entry import Result, Scored, Since, rounded
from outsample.board.folder import Board
from outsample.board.recipe import settings
from outsample.board.standings import rankings
from outsample.board.trust import stored_study, trusted_study
from outsample.config import Request, Study, compose
from outsample.config.options import Option
from outsample.data_contracts.errors import InputError, listed, suggest
from outsample.data_contracts.sources.folders import find_local
from outsample.evaluation import Evaluation, run_study
from outsample.run import Watcher
from outsample.specs import RunSettings
from outsample.workspace import Workspace


@dataclass(frozen=True)
class Replayer:
    """How stored configs are run here, and what the user allows them."""

    settings: RunSettings
    workspace: Workspace
    allow: Collection[str] = ()
    allow_all: bool = False
    data: str | None = None
    """A file to use in place of the stored one."""
    watching: Callable[[int], Watcher] | None = None

    def study(self, manifest: Mapping[str, Any], folder: Path | None = None) -> Study:
        study = trusted_study(manifest, folder, self.allow, self.allow_all)
        if not study.options.get("dataset"):
            raise InputError("The stored config is damaged: it has no dataset.")
        if "baseline" not in study.options:  # An entry holds its own model alone.
            study = study.with_options("baseline", compose(Request())[0].options["baseline"])
        return study.with_options("dataset", list(map(self._found, study.options["dataset"])))

    def require_trusted(self, manifests: Iterable[Mapping[str, Any]]) -> None:
        """One refusal that lists everything, before any of them runs."""
        options = [own for one in manifests for own in stored_study(one).options.values()]
        together = Study({"all": [o for own in options for o in own]}, False, [], False, [], None)
        trusted_study({"config": together.stored()}, None, self.allow, self.allow_all)

    def run(self, study: Study) -> Evaluation:
        return run_study(study, self.settings, self.workspace, save=False, watching=self.watching)

    def again(self, entry: Result) -> tuple[Result, list[Result], making.Tables]:
        """The entry as it comes out now, the baselines beside it, and the run's tables."""
        evaluation = self.run(self.study(entry.manifest))
        tables, manifest = making.as_stored(evaluation)
        made = [
            own
            for own in making.result_entries(tables, manifest)
            if own.honest.name == entry.honest.name
        ]
        if not (same := [own for own in made if own.label == entry.label]):
            reasons = evaluation.scores["reason"]
            raise InputError(f"No cell of {entry.label} ran: {listed(list(set(reasons)), 2)}")
        # The stored config, since the one that ran has lost the folders that it did not need.
        config = entry.manifest["config"] if self.data is None else same[0].manifest["config"]
        fresh = replace(same[0], manifest=same[0].manifest | {"config": config})
        return fresh, [own for own in made if own.baseline], tables

    def _found(self, dataset: Option) -> Option:
        own = settings(dataset)
        if self.data is None and (own.get("path") is None or "${" in str(own["path"])):
            if own.get("path") is None and own.get("source") is None:
                raise InputError(f"{dataset.name} was a data frame. Give it as a file with --data.")
            return dataset
        path = Path(self.data or str(own["path"])).expanduser()
        if self.data is None and not path.exists():
            near = Path(path.name) if Path(path.name).exists() else find_local(path.name)
            if near is None:
                raise InputError(f"The data file {path} is not here. Name it with --data FILE.")
            path = near
        return replace(dataset, literal=dataset.literal | {"path": str(path.absolute())})


def to_carry(board: Board, dataset: str | None) -> dict[str, Result]:
    """By name, the newest entry of each variant on each question, but none that is leaky or was
    retracted."""
    names = sorted({entry.basis.dataset for entry in board.results.values()})
    if dataset is not None and dataset not in names:
        raise InputError(f'The board has no dataset "{dataset}". {suggest(dataset, names)}')
    newest: dict[tuple[str, str], tuple[str, Result]] = {}
    for ranking in rankings(board):
        question = (ranking.newer or ranking).version
        standing = {place.name for place in ranking.places}
        for name in sorted(list(ranking.entries)[::-1], key=lambda name: name not in standing):
            entry = ranking.entries[name]
            if not (entry.leaky or entry.baseline) and dataset in (None, entry.basis.dataset):
                newest.setdefault((question, entry.variant), (name, entry))
    return {name: entry for name, entry in newest.values() if name not in board.retractions}


def carried(name: str, entry: Result, replayer: Replayer) -> Iterator[Result]:
    """The entry and the baselines on today's version. Nothing, if that is the entry's own."""
    fresh, baselines, tables = replayer.again(entry)
    if fresh.basis == entry.basis:
        return
    first, after = (entry.since.first, entry.since.after) if entry.since else (name, entry.last)
    if fresh.manifest["code"] != entry.manifest.get("code"):  # Edited code saw the new periods.
        yield from (*baselines, replace(fresh, author=entry.author, note=entry.note))
        return
    since = Since(first, after, 0, None, None)
    if after is not None and fresh.honest.status == "ok":
        rows = scoring.after(scoring.with_times(tables["predictions"]), after)
        rows = rows[rows["validation"] == fresh.honest.name]
        errors = {
            model: Scored("", "ok", "", 0, [], scoring.seed_scores(own)).error or 0.0
            for model, own in rows.groupby("model")
        }
        if (error := errors.get(fresh.model)) is not None:
            lowest = min((errors.get(own.model, 0.0) for own in baselines), default=0.0)
            skill = rounded(1 - error / lowest) if lowest else None
            n = len(rows[["row", "step"]].drop_duplicates())
            since = Since(first, after, n, rounded(error), skill)
    yield from baselines
    yield replace(fresh, variant=entry.variant, since=since, author=entry.author, note=entry.note)
