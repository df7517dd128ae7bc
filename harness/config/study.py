"""What is asked for, and the study that it comes to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from outsample.config.catalog import Override
from outsample.config.options import Option, merged
from outsample.data_contracts.dataset import Dataset
from outsample.specs import Model, Optimizer, Validation

GROUPS: dict[str, type] = {
    "dataset": Dataset,
    "model": Model,
    "validation": Validation,
    "optimizer": Optimizer,
}


@dataclass(frozen=True)
class Request:
    """What the command line or the Python API asks for."""

    overrides: Sequence[str | Override] = ()
    multirun: bool = False
    config_dirs: Sequence[str] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    """Dataset keys given as flags. With a `name`, they describe a dataset of their own."""
    estimators: Mapping[str, Any] = field(default_factory=dict)
    """Model objects by name, for `model=` to choose from."""


@dataclass(frozen=True)
class Study:
    """Everything that decides a run's results, apart from the data and the code."""

    options: Mapping[str, Sequence[Option]]
    """By group, and under `baseline` the models that run unasked."""
    automatic_validation: bool
    horizons: Sequence[int | None]
    path: bool
    seeds: Sequence[int]
    interval: float | None
    stages: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """For an experiment with several grids, each one's `about` and `seeds`."""

    def grids(self) -> Iterator[tuple[str, "Study"]]:
        """Each stage as a study of its own. Without stages, this one."""
        for name, stage in (self.stages or {"": {"seeds": self.seeds}}).items():
            options = {
                group: [replace(o, stage="") for o in own if o.stage in ("", name)]
                for group, own in self.options.items()
            }
            yield name, replace(self, options=options, seeds=stage["seeds"], stages={})

    def with_options(self, group: str, options: Sequence[Option]) -> "Study":
        return replace(self, options={**self.options, group: options})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Study":
        options = {
            key: list(map(Option.from_stored, own)) for key, own in stored["options"].items()
        }
        return cls(**{**stored, "options": options})

    def stored(self) -> dict[str, Any]:
        options = {key: [option.stored() for option in own] for key, own in self.options.items()}
        return {**vars(self), "options": options}

    def shown(self) -> dict[str, Any]:
        """As `--cfg job` prints it. An axis with several values is a list."""
        if self.stages:
            return {"stages": {name: grid.shown() for name, grid in self.grids()}}
        axes: dict[str, list[Any]] = {
            group: [{"name": o.name} | merged(o.values, o.literal) for o in self.options[group]]
            for group in GROUPS
        }
        axes |= {"steps" if self.path else "horizon": [*self.horizons], "seed": [*self.seeds]}
        shown = {key: values[0] if len(values) == 1 else values for key, values in axes.items()}
        return shown | {"interval": self.interval}
