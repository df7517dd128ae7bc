"""Find a claim's data, models and scheme, and turn them into ordinary cells that can be run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from outsample.audit.claim import Claim, ReplayModel, parse_settings
from outsample.config import Catalog, Override, Request, Study, compose, expand
from outsample.config.compose import load_option
from outsample.config.options import Option, merged
from outsample.config.plan import spec_of
from outsample.data_contracts.columns import choose_features
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import Kind
from outsample.data_contracts.sources import pins
from outsample.data_contracts.sources.fetch import fetch
from outsample.data_contracts.sources.folders import find_local
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import suggest
from outsample.execution.workspace import Workspace
from outsample.runs.run import Watcher, run_tasks
from outsample.scoring.results import CellResult
from outsample.specs import BASELINES, Cell, RunSettings

COLUMN_KEYS = ("target", "time", "group", "features", "drop", "known")
PROTOCOL_KEYS = (
    *("model", "validation", "optimizer", "search"),
    *("experiment", "steps", "interval", "quantiles", "metric", "baselines"),
)
"""The keys that an audit's command line may not set, since the claim's protocol decides."""
SCORING_KEYS = ("dataset.metric", "dataset.weight", "dataset.steps")
"""The keys of a dataset that have no effect on an audit, and so may not be given to one."""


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
    """The data file as the paper published it, for counting rows, if not the dataset's own."""
    watcher: Watcher | None = None

    @property
    def seed(self) -> int:
        return self.study.seeds[0]

    def horizon(self, printed: int | None = None) -> int | None:
        """Return the forecast horizon to audit, or None if none is set.

        Use `printed`, the horizon that the paper reports, if given. Otherwise use the first horizon
        on the audit's command line, and failing that the dataset's default.
        """
        choices = (printed, self.study.horizons[0], self.dataset and self.dataset.horizon)
        return next((choice for choice in choices if isinstance(choice, int)), None)

    @cached_property
    def replayed(self) -> Dataset:
        """The dataset as a replay gets it, without the defaults that a paper's program lacks.

        Every series counts alike, and lags go back by one season unless the dataset lists more. The
        metric is RMSE, scaled on a panel, so models aim at the mean and searches minimise RMSE.
        """
        dataset = self.dataset
        assert dataset is not None
        return replace(
            dataset,
            features=choose_features(dataset, self.workspace.sheet(dataset)),
            weight=None,
            flat_series="keep",
            metric="scaled_rmse",
            season=() if dataset.season == "auto" else dataset.season,
        )

    def table(self, horizon: int | None) -> Table:
        return self.workspace.table(self.replayed, horizon)

    def cells(
        self, entrants: Mapping[str, ReplayModel], horizon: int | None, scheme: Option
    ) -> list[Cell]:
        """Make a cell for each baseline, and for each model in `entrants`, under `scheme`.

        `entrants` maps the row labels of a paper's table to the models that rerun them. Each model
        is named after its row, by `model_name`. If `horizon` is None, it is 1 for series and 0 for
        separate rows. No prediction is stopped at a limit, unless the entrant sets `bounded`.
        """
        assert self.dataset is not None
        table = self.table(horizon)
        horizon = int(not table.cross_section) if horizon is None else horizon
        # The baselines are not the paper's, so they get every season.
        table = replace(table, dataset=replace(self.replayed, season=self.dataset.season))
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
                expanded = expand(study.map_options(_unbounded), lambda *_: table)
            except InputError as error:
                raise InputError(f"To replay {label}: {error}") from None
            cells |= {cell.model.name: replace(cell, dataset=self.replayed) for cell in expanded}
        return list(cells.values())

    def option(self, group: str, name: str, settings: Mapping[str, Any] | None = None) -> Option:
        """Load the config `name` of a group, such as `model`, with a claim's `settings` on top.

        A `${...}` in those settings stays plain text, and is not interpolated.
        """
        option = load_option(
            group, _configured(self.request, group, name), self.request.config_dirs
        )
        return replace(option, literal=parse_settings(dict(settings or {})))

    def claimed_scheme(self) -> Option:
        """Load the validation scheme that the claim states, or a random split if it states none.

        Test and validation shares that it does not set are worked out from the reported sample
        counts. Its seed is ignored, since another program draws a different split from the same
        seed.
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
        """Copy the setup, with the `time` and `group` columns in `keys` declared in its dataset.

        The horizon becomes 0, so that each row is still estimated from its own features. The setup
        is returned as it is if its dataset already has a time column, or `keys` names no column.
        """
        if self.dataset is None or self.dataset.time or not any(keys.values()):
            return self
        features = tuple(self.table(0).features)
        dataset = replace(self.dataset, features=features, horizon=0, **keys)
        return replace(self, dataset=dataset)

    def run(self, cells: Sequence[Cell], seeds: int) -> tuple[Task, list[CellResult]]:
        """Run cells that share one task, and return the task and the cells' results.

        A cell whose result depends on the seed is run `seeds` times, each with a different seed.
        """
        seeded = [
            replace(cell, seed=self.seed + offset)
            for cell in cells
            for offset in range(1 if cell.ignores_seed else seeds)
        ]
        (finished,) = run_tasks(seeded, self.workspace, self.settings, self.watcher)
        return finished


def make_setup(claim: Claim, folder: Path, request: Request, workspace: Workspace) -> Setup:
    """Build the `Setup` for a claim's audit, by finding its data and composing its settings.

    `folder` holds the claim's file. Flags and overrides in `request` take precedence over the
    claim.
    """
    catalog = Catalog.here(request.config_dirs)
    parsed = [catalog.parse(item) if isinstance(item, str) else item for item in request.overrides]
    for override in parsed:
        if override.key.partition(".")[0] in PROTOCOL_KEYS or override.sweep:
            raise InputError(
                f"An audit cannot {'sweep' if override.sweep else 'take'} {override.key}. "
                "It replays the models and the scheme under the claim's `protocol`."
            )
    data, overridden = claim.data, {override.key for override in parsed}
    keys = parse_settings(data.settings) | {key: list(getattr(data, key)) for key in COLUMN_KEYS}
    for key in SCORING_KEYS:
        if key in overridden or key.removeprefix("dataset.") in keys:
            raise InputError(
                f"An audit cannot take {key}. It scores one horizon at a time by RMSE, and gives "
                "no series a weight. Leave the key out."
            )
    keys = {
        key: value
        for key, value in keys.items()
        if f"dataset.{key}" not in overridden and (value or key not in COLUMN_KEYS)
    }
    if data.sheet:
        keys = merged(keys, {"read": {"sheet": data.sheet}})
    published, supplied = None, "name" in request.data or "dataset" in overridden
    if not supplied and data.dataset:
        parsed.append(Override("dataset", (_configured(request, "dataset", data.dataset),)))
        published = _find_file(data.file, folder) if data.file else None
    elif not supplied and data.file:
        path = _find_file(data.file, folder)
        keys |= {"name": path.stem, "path": str(path.absolute())}
    has_data = supplied or data.dataset or data.file
    if not has_data:
        keys["name"] = "none"  # A dataset without a file, since only the run's settings are read.
    request = replace(request, overrides=parsed, data=merged(keys, request.data))
    study, settings = compose(request)
    # A user's own outsample.yaml may set these for runs.
    options = {group: chosen for group, chosen in study.options.items() if group != "metric"}
    study = replace(study, options=options, path=False, interval=None, quantiles=())
    dataset = spec_of(study.options["dataset"][0], study.horizons[0]) if has_data else None
    return Setup(claim, request, study, settings, workspace, dataset, published)


def model_name(label: str, entrant: ReplayModel) -> str:
    """Return the name under which to run `entrant`, the model of the paper's table row `label`.

    It is `label`, except that a baseline without settings keeps its own name. Any other model whose
    label is a baseline's name has its own name added in brackets.
    """
    if entrant.model in BASELINES and not entrant.settings:
        return entrant.model
    return f"{label} ({entrant.model})" if label in BASELINES else label


def periods_in(table: Table) -> int:
    """Count the periods from the first with a target to the last, gaps included."""
    return int(np.ptp(table.period[~np.isnan(table.target)])) + 1


def _unbounded(option: Option) -> Option:
    """Copy a config option, with `bounded` off in every model that it is or refers to."""
    values = option.values | {"bounded": False} if option.group == "model" else option.values
    return replace(option, values=values, members=tuple(map(_unbounded, option.members)))


def _configured(request: Request, group: str, name: str) -> str:
    """Return `name` if it is a config in `group`, such as a model, or else raise an InputError.

    This keeps a claim from loading an arbitrary file by giving a path as the name.
    """
    names = Catalog.here(request.config_dirs).names(group)
    if name not in names:
        raise InputError(f'The claim names a {group} "{name}". {suggest(name, names)}')
    return name


def _find_file(name: str, folder: Path) -> Path:
    """Find a file beside the claim, in the data folder, or among the built-in datasets' sources."""
    beside = folder / Path(name).expanduser()
    if beside.exists():
        return beside
    for source in vars(pins).values():
        if isinstance(source, pins.Source) and name in (source.name, source.path):
            return fetch([source])[source]
    return find_local(name) or beside
