"""Run a stored config again."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from outsample.board import build
from outsample.board.entry import ResultEntry
from outsample.board.recipe import settings
from outsample.config import Study
from outsample.config.compose import load_option
from outsample.config.options import Option
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources.folders import find_local
from outsample.data_contracts.wording import listed
from outsample.execution.workspace import Workspace
from outsample.runs.evaluation import Evaluation, run_study
from outsample.runs.reload import require_allowed, stored_study, trusted_study
from outsample.runs.run import Watcher
from outsample.specs import BASELINES, RunSettings


@dataclass(frozen=True)
class Replayer:
    """Reruns the configs of stored runs and leaderboard entries on this machine.

    A config may use code from outside outsample and its trusted libraries only if `allow` lists
    that code, or `allow_all` is set.
    """

    settings: RunSettings
    workspace: Workspace
    allow: Collection[str] = ()
    allow_all: bool = False
    data: str | None = None
    """A file to use in place of the stored one."""
    watcher: Watcher | None = None

    def study(self, manifest: Mapping[str, Any], folder: Path | None = None) -> Study:
        """Rebuild a study from a manifest, the stored record of a run, so that it can be run again.

        Its datasets are pointed at the data files on this machine. `folder` is the stored run's
        folder, if it has one.
        """
        for option in stored_study(manifest).all_options():
            if " " in str(option.values.get("_target_")):  # No dotted path, but an object's repr.
                raise InputError(
                    f"{option.name} was a Python object, which a manifest cannot rebuild. "
                    "Name its class with _target_ in a YAML file, and run it from there."
                )
        study = trusted_study(manifest, folder, self.allow, self.allow_all)
        if "baseline" not in study.options:  # An entry holds its own model alone.
            study = study.with_options("baseline", _baselines_beside(study.options["model"][0]))
        paths = {table["dataset"]: table.get("path") for table in manifest["data"]}
        datasets = [
            self._with_data(option, paths.get(option.name)) for option in study.options["dataset"]
        ]
        if self.data and len(datasets) > 1:
            raise InputError("--data replaces the file of one dataset, and the run has several.")
        return study.with_options("dataset", datasets)

    def require_trusted(self, manifests: Iterable[Mapping[str, Any]]) -> None:
        """Raise an error if the manifests name code that the user has not allowed to be imported.

        Called before any of them runs, it lists all such code in one message.
        """
        options = (o for manifest in manifests for o in stored_study(manifest).all_options())
        if not self.allow_all:
            require_allowed(options, self.allow)

    def run(self, study: Study) -> Evaluation:
        return run_study(study, self.settings, self.workspace, save=False, watcher=self.watcher)

    def again(self, entry: ResultEntry) -> tuple[ResultEntry, list[ResultEntry], Evaluation]:
        """Rerun an entry, and return its new entry, the baselines' entries, and the whole run."""
        evaluation = self.run(self.study(entry.manifest))
        entries = build.result_entries(build.stored_manifest(evaluation), evaluation.tasks)
        fresh = [other for other in entries if other.honest.name == entry.honest.name]
        if not (same := [other for other in fresh if other.label == entry.label]):
            reasons = evaluation.scores["reason"]
            raise InputError(f"No cell of {entry.label} ran: {listed(list(set(reasons)), 2)}")
        return same[0], [other for other in fresh if other.baseline], evaluation

    def _with_data(self, dataset: Option, stored: str | None) -> Option:
        """Copy a dataset's config, with its path set to the data file on this machine.

        `stored` is the path that the original run read, or None if it recorded none.
        """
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


def _baselines_beside(model: Option) -> list[Option]:
    """Load the options of the built-in baselines, to run beside a stored entry's `model`.

    A baseline is left out if `model` has its name but another `_target_`. That happens if a user
    named a model before outsample had a baseline of that name.
    """
    baselines = [load_option("model", name) for name in BASELINES]
    target = model.values.get("_target_")
    return [b for b in baselines if b.name != model.name or b.values["_target_"] == target]
