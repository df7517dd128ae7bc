"""Running a stored config again."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from outsample.board import build
from outsample.board.entry import Result
from outsample.board.recipe import settings
from outsample.config import Request, Study, compose
from outsample.config.options import Option
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources.folders import find_local
from outsample.data_contracts.wording import listed
from outsample.execution.workspace import Workspace
from outsample.runs.evaluation import Evaluation, run_study
from outsample.runs.reload import require_allowed, stored_study, trusted_study
from outsample.runs.run import Watcher
from outsample.specs import RunSettings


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
        for option in (o for own in stored_study(manifest).options.values() for o in own):
            if str(option.values.get("_target_")).startswith("the Python object"):
                raise InputError(
                    f"{option.name} was a Python object, which a manifest cannot rebuild. "
                    "Name its class with _target_ in a YAML file, and run it from there."
                )
        study = trusted_study(manifest, folder, self.allow, self.allow_all)
        if "baseline" not in study.options:  # An entry holds its own model alone.
            study = study.with_options("baseline", compose(Request())[0].options["baseline"])
        paths = {table["dataset"]: table.get("path") for table in manifest["data"]}
        datasets = [self._found(own, paths.get(own.name)) for own in study.options["dataset"]]
        if self.data and len(datasets) > 1:
            raise InputError("--data replaces the file of one dataset, and the run has several.")
        return study.with_options("dataset", datasets)

    def require_trusted(self, manifests: Iterable[Mapping[str, Any]]) -> None:
        """One refusal that lists everything, before any of them runs."""
        groups = (own for manifest in manifests for own in stored_study(manifest).options.values())
        if not self.allow_all:
            require_allowed([option for own in groups for option in own], self.allow)

    def run(self, study: Study) -> Evaluation:
        return run_study(study, self.settings, self.workspace, save=False, watching=self.watching)

    def again(self, entry: Result) -> tuple[Result, list[Result], build.Tables]:
        """The entry as it comes out now, the baselines beside it, and the run's tables."""
        evaluation = self.run(self.study(entry.manifest))
        tables, manifest = build.as_stored(evaluation)
        made = [
            own
            for own in build.result_entries(tables, manifest)
            if own.honest.name == entry.honest.name
        ]
        if not (same := [own for own in made if own.label == entry.label]):
            reasons = evaluation.scores["reason"]
            raise InputError(f"No cell of {entry.label} ran: {listed(list(set(reasons)), 2)}")
        return same[0], [own for own in made if own.baseline], tables

    def _found(self, dataset: Option, stored: str | None) -> Option:
        """`stored` is the file that was read then."""
        if self.data is not None:
            path: Path | None = Path(self.data).expanduser()
        elif stored is None:
            if settings(dataset).get("source") is None:
                raise InputError(f"{dataset.name} was a data frame. Give it as a file with --data.")
            return dataset
        else:
            name = Path(stored).name
            path = next(filter(Path.exists, [Path(stored), Path(name)]), None) or find_local(name)
        if path is None:
            raise InputError(f"The data file {stored} is not here. Name it with --data FILE.")
        return replace(dataset, literal=dataset.literal | {"path": str(path.absolute())})
