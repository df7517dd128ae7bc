"""Compose a study from a command's arguments, and load the options that it names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from outsample.components import forget_loaded_files, named_paths
from outsample.config.catalog import BUILT_IN, Catalog, Override, resolve
from outsample.config.options import Option, dotted, merged, require_keys, variants
from outsample.config.study import GROUPS, SPECS, Request, Study
from outsample.config.validate import defaults, typed
from outsample.data_contracts.dataset import as_list
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest
from outsample.specs import BASELINES, Level, RunSettings, Search

AXES = (*GROUPS, "horizon", "steps", "seed")
ROOT_KEYS = (
    *AXES,
    "metric",
    "baselines",
    "interval",
    "quantiles",
    "search",
    *defaults(RunSettings),
)
STAGE_KEYS = (*GROUPS, "seed", "search", "about", "settings")
AUTOMATIC_SCHEMES = ("rolling", "grouped", "random")
MOST_QUANTILES = 99
DEFAULT_EXPERIMENT = "demo"
OWN_DATA = "--data"
"""The placeholder name of a dataset that comes from `--data` or a data frame, not a YAML file."""


def compose(request: Request) -> tuple[Study, RunSettings]:
    """Turn a request into a study, and the settings for running it. No data is read."""
    forget_loaded_files()
    catalog = Catalog.here(request.config_dirs)
    experiment, given, nested = _overrides(catalog, request)
    root = experiment | given
    stages = _mapping_at(root, "stages")
    for name in stages:
        _require_known(_mapping_at(stages, name), STAGE_KEYS, f"Stage {name}")
    roots = {
        name: merged(experiment, stage) | given for name, stage in (stages or {"": {}}).items()
    }
    automatic = all(_axis(stage_root, "validation") == ["auto"] for stage_root in roots.values())
    for stage_root in roots.values():
        _check_settings(catalog, request, _mapping_at(stage_root, "settings"))
    options = _options(catalog, request, roots, nested, automatic)

    if root["horizon"] is not None and root["steps"] is not None:
        raise InputError(
            "Give horizon (one step, that far ahead) or steps (the whole path), not both."
        )
    paths = _paths(_axis(root, "steps"))
    horizons = list(paths)
    horizons += [typed(NonNegativeInt, horizon, "horizon") for horizon in _axis(root, "horizon")]
    seeds = {name: _seeds(catalog, stage_root) for name, stage_root in roots.items()}
    study = Study(
        options,
        automatic,
        horizons or [None],
        path=root["steps"] is not None,
        seeds=list(dict.fromkeys(seed for in_stage in seeds.values() for seed in in_stage)),
        interval=typed(Level | None, root["interval"], "interval"),
        stages={name: {"about": roots[name]["about"], "seeds": seeds[name]} for name in stages},
        quantiles=quantile_levels(root["quantiles"]),
        first_steps=list(paths.values()),
    )
    settings = {key: root[key] for key in defaults(RunSettings)}
    return study, typed(RunSettings, resolve(settings) if "${" in str(settings) else settings, "")


def _paths(steps: Sequence[Any]) -> dict[int, int]:
    """Parse the values of `steps`, and map the last step of each forecast path to its first.

    So 12 gives `{12: 1}`, and "13-36" gives `{36: 13}`.
    """
    paths: dict[int, int] = {}
    for value in steps:
        if match := re.fullmatch(r"(\d+) *[-–] *(\d+)", str(value)):
            first, last = map(int, match.groups())
            if not 1 <= first <= last:
                raise InputError(f"steps cannot be {value}. A range goes up from 1 or more: 13-36.")
        else:
            first, last = 1, typed(PositiveInt, value, "steps")
        if paths.setdefault(last, first) != first:
            raise InputError(f"steps has two paths that end at step {last}. Run each by itself.")
    return paths


def quantile_levels(value: Any) -> list[float]:
    """Validate the config's `quantiles`, one level or a list, and return them sorted, once each."""
    levels = sorted({round(typed(Level, level, "quantiles"), 12) for level in as_list(value)})
    if len(levels) > MOST_QUANTILES:
        raise InputError(
            f"quantiles has {len(levels):,} levels, and the limit is {MOST_QUANTILES}."
        )
    return levels


def load_option(
    group: str, name: str, config_dirs: Sequence[str] = (), instance: Any = None
) -> Option:
    """Load one option of a config group, such as the model "ridge", outside any study.

    If `instance` is given, the option wraps that model object and no YAML file is read for it.
    """
    request = Request(estimators={} if instance is None else {name: instance})
    loader = Loader(Catalog.here(config_dirs), request, {"search": defaults(Search)})
    return loader.with_members(loader.load([(group, name)])[0])


@dataclass(frozen=True)
class Loader:
    """Loads config options, such as `model=ridge`, from their YAML files.

    An option's file overrides the defaults, and the experiment's `settings` override the file.
    """

    catalog: Catalog
    request: Request
    root: Mapping[str, Any]

    def load(self, wanted: Sequence[tuple[str, str]]) -> list[Option]:
        """Load an option for each (group, name)."""
        supplied = {("model", name) for name in self.request.estimators} | {("dataset", OWN_DATA)}
        in_files = sorted(set(wanted) - supplied)
        files = dict(zip(in_files, self.catalog.options(in_files), strict=True))
        return [self._option(group, name, files.get((group, name))) for group, name in wanted]

    def with_members(self, option: Option, inside: tuple[str, ...] = ()) -> Option:
        """Return the option with its `members` loaded: the other options that it refers to by name.

        Those are an ensemble's models, or the model and optimizer that a search uses to select
        features. `inside` names the enclosing options, to detect an ensemble that contains itself.
        """
        wanted = [("model", str(name)) for name in as_list(option.values.get("members"))]
        if option.group == "optimizer" and not inside:
            select = _mapping_at(_mapping_at(option.values, "search"), "select")
            wanted = [(key, str(select[key])) for key in ("model", "optimizer") if select.get(key)]
        if not wanted:
            return option
        if option.name in inside:
            raise InputError(f"Model {option.name} is among its own members.")
        within = (*inside, option.name if option.group == "model" else "")
        return replace(
            option, members=tuple(self.with_members(m, within) for m in self.load(wanted))
        )

    def _option(self, group: str, name: str, content: Mapping[str, Any] | None) -> Option:
        values = defaults(SPECS[group])
        if group == "optimizer":
            values = values | {"search": self.root["search"]}
        settings = _mapping_at(_mapping_at(_mapping_at(self.root, "settings"), group), name)
        values = merged(merged(values, content or {}), settings)
        file = self.catalog.file(group, name) if content is not None else None
        user_file = file if file and not file.is_relative_to(BUILT_IN) else None
        folders = (str(user_file.parent), str(Path.cwd())) if user_file else ()
        literal = dict(self.request.data) if group == "dataset" else {}
        given = literal.pop("name", None)
        instance = self.request.estimators.get(name) if group == "model" else None
        if instance is not None:
            kind = instance if isinstance(instance, type) else type(instance)
            values["_target_"] = f"{kind.__module__}.{kind.__qualname__}"
        label = given if name == OWN_DATA else name
        return Option(label, values, folders, (), literal, instance, str(user_file or ""), group)


def _overrides(
    catalog: Catalog, request: Request
) -> tuple[dict[str, Any], dict[str, Any], list[Override]]:
    """Parse a request's overrides, and load the experiment that they choose.

    Returns the experiment's top-level config, the top-level values that the overrides set (such as
    `horizon=2`), and the overrides of keys inside an option (such as `model.alpha=1`).
    """
    parsed = [catalog.parse(item) if isinstance(item, str) else item for item in request.overrides]
    for override in parsed:
        if override.sweep and override.key in ("quantiles", "baselines"):
            typed_in = ",".join(map(str, override.values))
            raise InputError(
                f"{override.key} takes a list in brackets: '{override.key}=[{typed_in}]'."
            )
        if override.sweep and not request.multirun:
            raise InputError(f"{override.key} has several values. Add -m to sweep over them.")
    chosen = {override.key: override for override in parsed}
    if request.data.get("name"):
        chosen.setdefault("dataset", Override("dataset", (OWN_DATA,)))
    default = Override("experiment", (None if "dataset" in chosen else DEFAULT_EXPERIMENT,))
    name, *others = chosen.pop("experiment", default).values
    if others:
        raise InputError("Run one experiment at a time.")
    experiment = catalog.root(None if name is None else str(name))
    experiment = merged(defaults(RunSettings), experiment)
    _require_known(
        experiment, (*ROOT_KEYS, "about", "settings", "overrides", "stages"), f"Experiment {name}"
    )

    preset = [
        o for o in map(catalog.parse, as_list(experiment["overrides"])) if o.key not in chosen
    ]
    given, nested = {}, []
    for override in (*preset, *chosen.values()):
        key, values = override.key, override.values
        if _group(override):
            nested.append(override)
        elif key not in ROOT_KEYS or key == "search":
            raise InputError(f'There is no key "{key}". {_near_keys(key)}')
        elif len(values) > 1 and key not in AXES:
            raise InputError(f"{key} cannot be swept. Give it one value.")
        else:
            given[key] = list(values) if len(values) > 1 else values[0]
    if given.keys() & {"horizon", "steps"}:  # Either one replaces the experiment's other.
        given = {"horizon": None, "steps": None} | given
    return merged({"search": defaults(Search)}, experiment), given, nested


def _group(override: Override) -> str | None:
    """Return the config group of a dotted override, such as "model" for `model.alpha=1`.

    `search.*` keys belong to "optimizer". Returns None if the key is not inside any group.
    """
    first, dot, _ = override.key.partition(".")
    group = "optimizer" if first == "search" else first
    return group if dot and group in SPECS else None


def _near_keys(key: str) -> str:
    """Return a hint for the error about an unknown config key, naming the keys probably meant."""
    nested = [f"{group}.{k}" for group, kind in GROUPS.items() for k in dotted(defaults(kind))]
    nested = [name.replace("optimizer.search", "search") for name in nested]
    if misplaced := [name for name in nested if name.endswith(f".{key}")]:
        return "Did you mean " + " or ".join(f'"{name}"' for name in misplaced) + "?"
    return suggest(key, ["experiment", *ROOT_KEYS, *(nested if "." in key else ())])


def _options(
    catalog: Catalog,
    request: Request,
    roots: Mapping[str, Mapping[str, Any]],
    overrides: Sequence[Override],
    automatic: bool,
) -> dict[str, list[Option]]:
    """Load the study's datasets, models and other options, apply the overrides, and group them.

    `roots` has the top-level config of each stage, which is one of an experiment's sweeps. With
    `automatic`, the rolling, grouped and random schemes are all loaded. The result is keyed by
    config group, and has the baselines under "baseline".
    """
    loaders = {stage: Loader(catalog, request, root) for stage, root in roots.items()}
    loaded: list[Option] = []
    for stage, root in roots.items():
        names = {group: _axis(root, group) for group in GROUPS}
        names["validation"] = list(AUTOMATIC_SCHEMES) if automatic else names["validation"]
        if root["metric"] != "auto" and not loaded:
            names["metric"] = _axis(root, "metric")
        if empty := [group for group in names if not names[group]]:
            raise InputError(f"{empty[0]} is empty, so there is nothing to run.")
        wanted = [(group, str(name)) for group in names for name in names[group]]
        baselines = [("model", name) for name in _baseline_names(root)]
        stage_options = loaders[stage].load([*wanted, *baselines])
        loaded += [_in_stage(option, stage) for option in stage_options[: len(wanted)]]
    options = {"baseline": stage_options[len(wanted) :]}
    for group in SPECS:
        in_group = [option for option in loaded if option.group == group]
        keys = [
            replace(o, key=o.key.removeprefix(f"{group}.")) for o in overrides if _group(o) == group
        ]
        require_keys(group, in_group, keys)
        for option in variants(in_group, keys):
            options.setdefault(group, []).append(loaders[option.stage].with_members(option))
            _check_dependencies(options[group][-1])
    if "metric" in options:
        if len(options["metric"]) > 1:
            raise InputError(
                "metric cannot be swept. Give it one value. scores.csv has every built-in metric."
            )
        options["metric"] = [replace(options["metric"][0], stage="")]  # It serves every stage.
    return options


def _baseline_names(root: Mapping[str, Any]) -> list[str]:
    """List the baselines that the top-level config `root` allows. The data decides which run."""
    if root["baselines"] == "auto":
        return list(BASELINES)
    for name in (names := _axis(root, "baselines")):
        if name not in BASELINES:
            raise InputError(f'There is no baseline "{name}". {suggest(name, BASELINES)}')
    if not names:
        raise InputError("baselines is empty, so there is nothing to measure skill against.")
    return [name for name in BASELINES if name in names]


def _in_stage(option: Option, stage: str) -> Option:
    """Return the option marked as belonging to `stage`, one of an experiment's named sweeps.

    An optimizer also gets the stage's name in its label, because each stage runs its own search.
    """
    searches = stage and option.group == "optimizer" and not option.inert
    return replace(option.with_suffix(stage) if searches else option, stage=stage)


def _axis(root: Mapping[str, Any], key: str) -> list[Any]:
    """List the distinct values that the config `root` gives for `key`, such as the models to run.

    They keep their order. A single value becomes a list of one.
    """
    return list({repr(value): value for value in as_list(root[key])}.values())


def _seeds(catalog: Catalog, root: Mapping[str, Any]) -> list[int]:
    """List the seeds in the config `root`: one number, a list, or a string such as `range(30)`."""
    seed = root["seed"]
    values = catalog.parse(f"seed={seed}").values if isinstance(seed, str) else _axis(root, "seed")
    if not values:
        raise InputError("seed is empty, so there is nothing to run.")
    return [typed(NonNegativeInt, value, "seed") for value in values]


def _check_settings(catalog: Catalog, request: Request, settings: Mapping[str, Any]) -> None:
    """Raise `InputError` if an experiment's `settings` name an unknown config group or option.

    Settings under a mistyped name would otherwise be ignored silently.
    """
    _require_known(settings, list(SPECS), "settings")
    for group in settings:
        for name in _mapping_at(settings, group):
            if name not in (OWN_DATA, *request.estimators):
                catalog.file(group, name)


def _check_dependencies(option: Option) -> None:
    """Raise `InputError` if a path in an option's `depends_on` does not exist.

    The cache watches those paths, so with a mistyped one it would miss changes to the real file.
    """
    for entry in map(str, as_list(option.values.get("depends_on"))):
        if "${" not in entry and not named_paths(entry, option.folders):
            raise InputError(
                f'{option.name} lists "{entry}" in depends_on, but there is no such file or folder '
                "here or beside its YAML. For an environment variable, write '${oc.env:NAME}'."
            )
    for member in option.members:
        _check_dependencies(member)


def _require_known(values: Mapping[str, Any], known: Sequence[str], owner: str) -> None:
    for key in values:
        if key not in known:
            raise InputError(f'{owner} has no key "{key}". {suggest(key, known)}')


def _mapping_at(values: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """Return `values[key]`, or {} if it is unset. Raise `InputError` if it is not a mapping."""
    if not isinstance(mapping := values.get(key) or {}, Mapping):
        raise InputError(f"{key} is {mapping!r}, but must hold keys and their values.")
    return mapping
