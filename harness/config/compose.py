"""From a command's arguments to a study: every axis of the grid, as plain values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from outsample.config.catalog import BUILT_IN, Catalog, Override, resolve
from outsample.config.options import Option, dotted, merged, variants
from outsample.config.typed import defaults, typed
from outsample.data_contracts.dataset import Dataset, as_list
from outsample.data_contracts.errors import InputError, suggest
from outsample.specs import BASELINES, Level, Model, Optimizer, RunSettings, Search, Validation

GROUPS: dict[str, type] = {
    "dataset": Dataset,
    "model": Model,
    "validation": Validation,
    "optimizer": Optimizer,
}
AXES = (*GROUPS, "horizon", "steps", "seed")
AUTOMATIC_SCHEMES = ("rolling", "grouped", "random")
DEFAULT_EXPERIMENT = "demo"
OWN_DATA = "--data"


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
        axes: dict[str, list[Any]] = {
            group: [{"name": o.name} | merged(o.values, o.literal) for o in self.options[group]]
            for group in GROUPS
        }
        axes |= {"steps" if self.path else "horizon": [*self.horizons], "seed": [*self.seeds]}
        shown = {key: values[0] if len(values) == 1 else values for key, values in axes.items()}
        return shown | {"interval": self.interval}


def compose(request: Request) -> tuple[Study, RunSettings]:
    catalog = Catalog.here(request.config_dirs)
    root, overrides = _root(catalog, request)
    axes = {key: list(dict.fromkeys(map(_hashable, as_list(root[key])))) for key in AXES}
    for key in (*GROUPS, "seed"):
        if not axes[key]:
            raise InputError(f"{key} is empty, so there is nothing to run.")
    if axes["horizon"] and axes["steps"]:
        raise InputError(
            "Give horizon (one step, that far ahead) or steps (the whole path), not both."
        )
    automatic = axes["validation"] == ["auto"]
    names = {group: [str(name) for name in axes[group]] for group in GROUPS}
    names["validation"] = list(AUTOMATIC_SCHEMES) if automatic else names["validation"]
    names["baseline"] = list(BASELINES)

    options = _load(catalog, request, root, names)
    for group in GROUPS:
        own = [
            replace(o, key=o.key.removeprefix(f"{group}.")) for o in overrides if _group(o) == group
        ]
        options[group] = variants(group, options[group], own)
    options["model"] = [
        _with_members(catalog, request, root, option, ()) for option in options["model"]
    ]

    settings = {key: root[key] for key in defaults(RunSettings)}
    settings = resolve(settings) if "${" in str(settings) else settings
    run = typed(RunSettings, settings, "")
    horizons = [typed(PositiveInt, steps, "steps") for steps in axes["steps"]]
    horizons += [typed(NonNegativeInt, horizon, "horizon") for horizon in axes["horizon"]]
    seeds = [typed(NonNegativeInt, seed, "seed") for seed in axes["seed"]]
    interval = typed(Level | None, root["interval"], "interval")
    return Study(options, automatic, horizons or [None], bool(axes["steps"]), seeds, interval), run


def _root(catalog: Catalog, request: Request) -> tuple[dict[str, Any], list[Override]]:
    """The top-level keys with their overrides applied, and the overrides inside groups."""
    asked = [catalog.parse(item) if isinstance(item, str) else item for item in request.overrides]
    for override in asked:
        if override.sweep and not request.multirun:
            raise InputError(f"{override.key} has several values. Add -m to sweep over them.")
    chosen = {override.key: override for override in asked}
    experiment = chosen.pop("experiment", None)
    if experiment and len(experiment.values) > 1:
        raise InputError("Run one experiment at a time.")
    name = experiment.values[0] if experiment else None
    if request.data.get("name"):
        chosen.setdefault("dataset", Override("dataset", (OWN_DATA,)))
    if not experiment and "dataset" not in chosen:
        name = DEFAULT_EXPERIMENT
    root = catalog.root(None if name is None else str(name))
    root = merged({"search": defaults(Search), **defaults(RunSettings)}, root)
    known = [*AXES, "interval", "search", *defaults(RunSettings)]
    for key in root.keys() - {*known, "about", "settings", "overrides"}:
        raise InputError(f'Experiment {name} has no key "{key}". {suggest(key, known)}')

    preset = {o.key: o for o in map(catalog.parse, as_list(root["overrides"]))}
    inner = []
    for override in (*(o for key, o in preset.items() if key not in chosen), *chosen.values()):
        key = override.key
        if _group(override):
            inner.append(override)
        elif key not in known or key == "search":
            raise InputError(f'There is no key "{key}". {_near_keys(key, known)}')
        elif len(override.values) > 1 and key not in AXES:
            raise InputError(f"{key} cannot be swept. Give it one value.")
        else:
            root[key] = list(override.values) if len(override.values) > 1 else override.values[0]
            if key in ("horizon", "steps") and not {"horizon", "steps"} <= chosen.keys():
                root["steps" if key == "horizon" else "horizon"] = None
    return root, inner


def _near_keys(key: str, known: list[str]) -> str:
    nested = [f"{group}.{k}" for group, kind in GROUPS.items() for k in dotted(defaults(kind))]
    nested = [name.replace("optimizer.search", "search") for name in nested]
    if misplaced := [name for name in nested if name.endswith(f".{key}")]:
        return "Did you mean " + " or ".join(f'"{name}"' for name in misplaced) + "?"
    return suggest(key, ["experiment", *known, *(nested if "." in key else ())])


def _group(override: Override) -> str | None:
    """The group whose options an override reaches into."""
    first, dot, _ = override.key.partition(".")
    group = "optimizer" if first == "search" else first
    return group if dot and group in GROUPS else None


def _load(
    catalog: Catalog, request: Request, root: Mapping[str, Any], names: Mapping[str, list[str]]
) -> dict[str, list[Option]]:
    """Each named option: the defaults, then its file, then the experiment's `settings` for it."""
    groups = {key: "model" if key == "baseline" else key for key in names}
    supplied = {("model", name) for name in request.estimators} | {("dataset", OWN_DATA)}
    wanted = sorted({(groups[key], name) for key, own in names.items() for name in own} - supplied)
    files = dict(zip(wanted, catalog.options(wanted), strict=True))

    def option(group: str, name: str) -> Option:
        values = merged(defaults(GROUPS[group]), files.get((group, name), {}))
        values.pop("name", None)
        if group == "optimizer":
            values["search"] = merged(root["search"], files[group, name].get("search", {}))
        values = merged(values, root["settings"].get(group, {}).get(name, {}))
        folders: tuple[str, ...] = ()
        if (group, name) in files and (file := catalog.file(group, name)).parents[1] != BUILT_IN:
            folders = (str(file.parent), str(Path.cwd()))
        literal = dict(request.data) if group == "dataset" else {}
        given = literal.pop("name", None)
        instance = request.estimators.get(name) if group == "model" else None
        if instance is not None:
            kind = instance if isinstance(instance, type) else type(instance)
            values["_target_"] = f"{kind.__module__}.{kind.__qualname__}"
        return Option(
            given if name == OWN_DATA else name, values, folders, literal=literal, instance=instance
        )

    return {key: [option(groups[key], name) for name in own] for key, own in names.items()}


def _with_members(
    catalog: Catalog,
    request: Request,
    root: Mapping[str, Any],
    option: Option,
    inside: tuple[str, ...],
) -> Option:
    """An ensemble with the options that its `members` name."""
    names = [str(name) for name in as_list(option.values.get("members"))]
    if not names:
        return option
    if option.name in inside:
        raise InputError(f"Model {option.name} is among its own members.")
    members = _load(catalog, request, root, {"model": names})["model"]
    within = (*inside, option.name)
    return replace(
        option, members=tuple(_with_members(catalog, request, root, m, within) for m in members)
    )


def _hashable(value: Any) -> Any:
    return str(value) if isinstance(value, dict | list) else value
