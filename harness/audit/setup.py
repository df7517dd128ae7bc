"""From a claim's names to ordinary cells, and their results."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from outsample.audit.claim import Claim, Entrant, settings_of
from outsample.config import Catalog, Override, Request, Study, compose, expand
from outsample.config.options import Option, merged
from outsample.config.plan import spec_of
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import Kind
from outsample.data_contracts.sources import pins
from outsample.data_contracts.sources.fetch import fetch
from outsample.data_contracts.sources.folders import find_local
from outsample.data_contracts.table import Table
from outsample.data_contracts.wording import suggest
from outsample.execution.executor import executor_for
from outsample.execution.workspace import Workspace
from outsample.runs.run import Watcher, run_cells
from outsample.scoring.answers import Answer
from outsample.specs import BASELINES, Cell, RunSettings, Validation

COLUMN_KEYS = ("target", "time", "group", "features", "drop", "known")
OWN_KEYS = ("model", "validation", "optimizer", "search", "experiment", "steps", "interval")


@dataclass(frozen=True, eq=False)
class Setup:
    """A claim, with the data and the settings that its checks run under."""

    claim: Claim
    request: Request
    study: Study
    settings: RunSettings
    workspace: Workspace
    dataset: Dataset | None
    published: Path | None
    """The file whose rows the source counted, if it is not the dataset's own."""
    watching: Callable[[int], Watcher] | None = None
    """Makes a watcher for a number of cells."""
    _options: dict[tuple[str, str], Option] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return self.study.seeds[0]

    def horizon(self, printed: int | None = None) -> int | None:
        """A table's own, or else the command's or the dataset's. None lets the data decide."""
        choices = (printed, self.study.horizons[0], self.dataset and self.dataset.horizon)
        return next((choice for choice in choices if isinstance(choice, int)), None)

    def table(self, horizon: int | None) -> Table:
        assert self.dataset is not None
        return self.workspace.table(self.dataset, horizon)

    def cells(
        self, entrants: Mapping[str, Entrant], horizon: int | None, scheme: Option
    ) -> list[Cell]:
        """A cell for each baseline and each entrant, which takes its name from `model_name`."""
        names = [("model", e.model) for e in entrants.values()]
        self._load([*names, *(("optimizer", e.optimizer) for e in entrants.values())])
        cells: dict[str, Cell] = {}
        for label, entrant in entrants.items():
            model = self.option("model", entrant.model, entrant.settings)
            search = {"search": entrant.search} if entrant.search else {}
            options = {
                "model": [replace(model, name=model_name(label, entrant))],
                "optimizer": [self.option("optimizer", entrant.optimizer, search)],
                "validation": [scheme],
            }
            study = replace(
                self.study,
                options={**self.study.options, **options},
                automatic_validation=False,
                horizons=[horizon],
                seeds=[self.seed],
            )
            try:
                cells |= {c.model.name: c for c in expand(study, lambda _, h: self.table(h))}
            except InputError as error:
                raise InputError(f"To replay {label}: {error}") from None
        return list(cells.values())

    def option(self, group: str, name: str, settings: Mapping[str, Any] | None = None) -> Option:
        """A configured option. The claim's settings are literal: they interpolate nothing."""
        self._load([(group, name)])
        return replace(self._options[group, name], literal=settings_of(dict(settings or {})))

    def claimed_scheme(self) -> Option:
        """The protocol's scheme. What it leaves unsaid comes from the sample sizes.

        Its seed is left out, since another program draws another split from the same seed.
        """
        protocol, sizes = self.claim.protocol, self.claim.samples
        settings = {key: value for key, value in protocol.settings.items() if key != "seed"}
        scheme = self.option("validation", protocol.validation or "random", settings)
        implied: dict[str, Any] = {"shuffles": 1}
        if sizes.test and (sizes.total or sizes.train):
            total = sizes.total or sizes.parts
            implied |= {"test": sizes.test / total, "validation": (sizes.validation or 0) / total}
        elif sizes.test_share:
            implied |= {"test": sizes.test_share.value, "validation": 0}
        implied = {key: value for key, value in implied.items() if key in scheme.values}
        return replace(scheme, literal=implied | scheme.literal)

    def scheme_kind(self) -> Kind:
        return spec_of(self.claimed_scheme()).kind

    def keyed(self, keys: Mapping[str, Any]) -> "Setup":
        """With columns declared as the `time` or the `group` of separate rows."""
        if self.dataset is None or self.dataset.time or not any(keys.values()):
            return self
        features = tuple(self.table(0).features)
        dataset = replace(self.dataset, features=features, horizon=0, **keys)
        return replace(self, dataset=dataset)

    def run(self, cells: Sequence[Cell], seeds: int) -> Answer:
        """The cells of one task. Each that draws at random runs under so many seeds."""
        seeded = [
            replace(cell, seed=self.seed + more)
            for cell in cells
            for more in range(seeds if _draws(cell) else 1)
        ]
        executor = executor_for(self.settings)
        with closing(self.watching(len(seeded))) if self.watching else nullcontext() as watcher:
            (answer,) = run_cells(seeded, self.workspace, executor, watcher).answers
        return answer

    def _load(self, wanted: Sequence[tuple[str, str]]) -> None:
        if not (wanted := [pair for pair in dict.fromkeys(wanted) if pair not in self._options]):
            return
        groups: dict[str, list[str]] = {}
        for group, name in wanted:
            groups.setdefault(group, []).append(_configured(self.request, group, name))
        asked = [Override(group, tuple(names)) for group, names in groups.items()]
        asked.append(Override("dataset", (Catalog.here().names("dataset")[0],)))
        options = compose(Request(asked, True, self.request.config_dirs))[0].options
        for group, names in groups.items():
            self._options.update(zip(((group, n) for n in names), options[group], strict=True))


def make_setup(claim: Claim, folder: Path, request: Request, workspace: Workspace) -> Setup:
    """`folder` holds the claim. The command's flags and overrides come before the claim's data."""
    catalog = Catalog.here(request.config_dirs)
    asked = [catalog.parse(item) if isinstance(item, str) else item for item in request.overrides]
    for override in asked:
        if override.key.partition(".")[0] in OWN_KEYS or override.sweep:
            raise InputError(
                f"An audit cannot {'sweep' if override.sweep else 'take'} {override.key}. "
                "It replays the models and the scheme under the claim's `protocol`."
            )
    data, named = claim.data, {override.key for override in asked}
    keys = settings_of(data.settings) | {key: list(getattr(data, key)) for key in COLUMN_KEYS}
    keys = {
        key: value
        for key, value in keys.items()
        if f"dataset.{key}" not in named and (value or key not in COLUMN_KEYS)
    }
    if data.sheet:
        keys = merged(keys, {"read": {"sheet": data.sheet}})
    published, supplied = None, "name" in request.data or "dataset" in named
    if not supplied and data.dataset:
        asked.append(Override("dataset", (_configured(request, "dataset", data.dataset),)))
        published = _find_file(data.file, folder) if data.file else None
    elif not supplied and data.file:
        path = _find_file(data.file, folder)
        keys |= {"name": path.stem, "path": str(path.absolute())}
    has_data = supplied or data.dataset or data.file
    if not has_data:  # Any will do, since only the run's settings are read.
        asked.append(Override("dataset", (catalog.names("dataset")[0],)))
    request = replace(request, overrides=asked, data=merged(keys, request.data))
    study, settings = compose(request)
    dataset = spec_of(study.options["dataset"][0], study.horizons[0]) if has_data else None
    return Setup(claim, request, study, settings, workspace, dataset, published)


def model_name(label: str, entrant: Entrant) -> str:
    """The row's label, except that baselines are known by their own names."""
    if entrant.model in BASELINES:
        return entrant.model
    return f"{label} ({entrant.model})" if label in BASELINES else label


def under(cells: Sequence[Cell], validation: Validation) -> list[Cell]:
    return [replace(cell, validation=validation) for cell in cells]


def periods_in(table: Table) -> int:
    return int(np.ptp(table.period[~np.isnan(table.target)])) + 1


def _draws(cell: Cell) -> bool:
    validation, optimizer = cell.validation, cell.optimizer
    shuffled = validation.kind != "temporal" and validation.seed is None
    return shuffled or cell.model.draws or optimizer.component is not None


def _configured(request: Request, group: str, name: str) -> str:
    """A claim may choose among the configured options, but never reach another file by a path."""
    names = Catalog.here(request.config_dirs).names(group)
    if name not in names:
        raise InputError(f'The claim names a {group} "{name}". {suggest(name, names)}')
    return name


def _find_file(name: str, folder: Path) -> Path:
    """Beside the claim, in the data folder, or among the built-in datasets' sources."""
    beside = folder / Path(name).expanduser()
    if beside.exists():
        return beside
    for source in vars(pins).values():
        if isinstance(source, pins.Source) and name in (source.name, source.path):
            return fetch([source])[source]
    return find_local(name) or beside
