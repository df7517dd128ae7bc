"""Define a request, as the user makes it, and the study that is composed from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from outsample.config.catalog import Override
from outsample.config.options import Option, merged
from outsample.data_contracts.dataset import Dataset
from outsample.specs import MetricSpec, Model, Optimizer, Validation

GROUPS: dict[str, type] = {
    "dataset": Dataset,
    "model": Model,
    "validation": Validation,
    "optimizer": Optimizer,
}
"""The axes of a sweep that are config groups, each with the type of its options."""
SPECS = GROUPS | {"metric": MetricSpec}


@dataclass(frozen=True)
class Request:
    """What the command line or the Python API asks for."""

    overrides: Sequence[str | Override] = ()
    multirun: bool = False
    config_dirs: Sequence[str] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    """Dataset settings from flags such as `--target`.

    With a `name` they define a new dataset. Without one they modify the configured dataset.
    """
    estimators: Mapping[str, Any] = field(default_factory=dict)
    """Model objects by name, for `model=` to choose from."""


@dataclass(frozen=True)
class Study:
    """Everything that decides a run's results, apart from the data and the code."""

    options: Mapping[str, Sequence[Option]]
    """The datasets, models, schemes and optimizers to run, keyed by config group.

    The key "baseline" holds the baselines. The key "metric" is present only if one was chosen.
    """
    automatic_validation: bool
    horizons: Sequence[int | None]
    path: bool
    seeds: Sequence[int]
    interval: float | None
    stages: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The `about` text and `seeds` of each stage, by name. Empty if the study has no stages.

    A stage is one named sweep in an experiment that consists of several.
    """
    quantiles: Sequence[float] = ()
    first_steps: Sequence[int] = ()
    """With `path`, the first step of each horizon's path. If empty, all begin at step 1."""

    def first_step(self, horizon: int) -> int | None:
        """Return the first step of the path that ends at `horizon`. None if no path is scored."""
        if not self.path:
            return None
        return self.first_steps[self.horizons.index(horizon)] if self.first_steps else 1

    def model_option(self, name: str) -> Option | None:
        """Find one of the study's models or baselines by the name that it has in results."""
        options = {o.name: o for key in ("baseline", "model") for o in self.options.get(key, ())}
        stem, _, season = name.rpartition("_")
        if name in options or not (
            stem == "seasonal_naive" and season.isdigit() and stem in options
        ):
            return options.get(name)
        seasonal = options[stem]
        return replace(seasonal, name=name, values=seasonal.values | {"season": int(season)})

    def grids(self) -> Iterator[tuple[str, "Study"]]:
        """Yield the name of each stage, and a study of only that stage.

        A stage is one of an experiment's sweeps. A study without stages yields one pair, with an
        empty name.
        """
        for name, stage in (self.stages or {"": {"seeds": self.seeds}}).items():
            options = {
                group: [replace(o, stage="") for o in in_group if o.stage in ("", name)]
                for group, in_group in self.options.items()
            }
            yield name, replace(self, options=options, seeds=stage["seeds"], stages={})

    def all_options(self, members: bool = False) -> list[Option]:
        """List the study's datasets, models and other config options in one flat list.

        With `members`, also list the options nested in them at any depth, such as an ensemble's
        models.
        """
        options = [option for in_group in self.options.values() for option in in_group]
        if members:
            for option in options:  # The loop also visits what it appends.
                options += option.members
        return options

    def map_options(self, change: Callable[[Option], Option]) -> "Study":
        """Return a copy with `change` applied to the options of every group."""
        options = {group: list(map(change, in_group)) for group, in_group in self.options.items()}
        return replace(self, options=options)

    def with_options(self, group: str, options: Sequence[Option]) -> "Study":
        return replace(self, options={**self.options, group: options})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Study":
        options = {
            key: list(map(Option.from_stored, items)) for key, items in stored["options"].items()
        }
        return cls(**{**stored, "options": options})

    def stored(self) -> dict[str, Any]:
        options = {
            key: [option.stored() for option in in_group] for key, in_group in self.options.items()
        }
        return {**vars(self), "options": options}

    def shown(self) -> dict[str, Any]:
        """Return the study's config as a dict, for the `--cfg job` flag to print.

        A key that is swept, such as `model` or `seed`, holds a list. Otherwise it holds one value.
        """
        if self.stages:
            return {"stages": {name: grid.shown() for name, grid in self.grids()}}
        axes: dict[str, list[Any]] = {
            group: [{"name": o.name} | merged(o.values, o.literal) for o in self.options[group]]
            for group in SPECS
            if group in self.options
        }
        ranges = {
            h: f"{at}-{h}" for h, at in zip(self.horizons, self.first_steps, strict=False) if at > 1
        }
        horizons = [ranges.get(horizon, horizon) for horizon in self.horizons]
        axes |= {"steps" if self.path else "horizon": horizons, "seed": [*self.seeds]}
        shown = {key: values[0] if len(values) == 1 else values for key, values in axes.items()}
        return shown | {"interval": self.interval, "quantiles": list(self.quantiles)}
