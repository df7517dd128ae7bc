"""Define `Option`, one config choice such as `model=ridge`, and apply overrides to it."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from outsample.config.catalog import MAX_CELLS, Override
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest
from outsample.specs import BASELINES

# Their keys are the user's own names, so an override may add any.
OPEN_MAPPINGS = ("columns", "delay", "filter", "space")
ADDED_KEYS: dict[str, dict[str, Any]] = {
    "dataset": {
        **{"shuffle_by": "all", "metric": "scaled_rmse", "floor": "none", "flat_series": "keep"},
        **{"weight": None, "steps": None, "align": "calendar", "lags_from_target": []},
    },
    "model": {"depends_on": None, "bounded": False, "quantile_source": "conformal"},
    "validation": {"depends_on": None, "align": None},
    "optimizer": {"depends_on": None},
}
"""The config keys added since outsample 0.1.0, by config group.

Each has the value to fill in when a config stored by 0.1.0 is loaded, so that its results repeat.
"""


@dataclass(frozen=True)
class Option:
    """One config choice, such as `model=ridge`, with its settings and defaults as plain values."""

    name: str
    """The option's label in the result tables: its file's name, followed by any swept settings."""
    values: dict[str, Any]
    folders: tuple[str, ...] = ()
    """The folders searched for the option's Python code. Empty for a built-in option."""
    members: tuple["Option", ...] = ()
    literal: dict[str, Any] = field(default_factory=dict)
    """Values from flags and Python arguments, which override `values`.

    They are not interpolated, so `${` in them is plain text.
    """
    instance: Any = None
    file: str = ""
    """The path of the option's YAML file if the user wrote it, and otherwise empty."""
    group: str = "model"
    stage: str = ""
    """The name of the stage (one of an experiment's sweeps) that uses it. Empty if all do."""
    suffix: str = ""
    """The end of `name` that gives its stage and swept settings, such as "(alpha=10)"."""

    @property
    def base_name(self) -> str:
        """The option's name without its bracketed suffix: "ridge" for "ridge(alpha=10)"."""
        return self.name.removesuffix(self.suffix)

    def with_suffix(self, words: str) -> "Option":
        """Return a copy with `words` appended to its name in brackets, as in "ridge(alpha=10)"."""
        return replace(self, name=f"{self.name}({words})", suffix=f"{self.suffix}({words})")

    @property
    def inert(self) -> bool:
        """Whether overrides skip this option. True for baselines and `optimizer=none`."""
        is_baseline = self.group == "model" and self.base_name in BASELINES
        return is_baseline or self.values.get("_target_", "") is None

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Option":
        """Rebuild an option from the result of `Option.stored`, in this or an earlier release."""
        members = tuple(map(cls.from_stored, stored["members"]))
        option = cls(**{**stored, "folders": tuple(stored["folders"]), "members": members})
        if "suffix" not in stored:  # Format 1 had only the label.
            option = replace(option, suffix="".join(option.name.partition("(")[1:]))
        return replace(option, values=ADDED_KEYS.get(option.group, {}) | option.values)

    def stored(self) -> dict[str, Any]:
        """Return the option as a dict of plain values, for a run's manifest.

        An estimator object is recorded only as text, so it cannot be rebuilt from the dict.
        """
        plain = {key: value for key, value in vars(self).items() if key != "instance"}
        if self.instance is not None:
            plain["values"] = self.values | {"_target_": f"the Python object {self.instance!r}"}
        return plain | {"members": [member.stored() for member in self.members]}


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `changes`, merging nested mappings key by key.

    A search space, under the key "space", is replaced as a whole.
    """
    result = dict(base)
    for key, value in ((str(key), value) for key, value in changes.items()):
        if isinstance(value, Mapping) and key != "space":
            value = merged(base[key] if isinstance(base.get(key), Mapping) else {}, value)
        result[key] = value
    return result


def require_keys(group: str, options: Sequence[Option], overrides: Sequence[Override]) -> None:
    """Raise `InputError` if an override sets a key that none of the group's options has.

    An override that adds a key, written `+key=value`, is exempt.
    """
    for override in overrides:
        if not override.add and not any(_has(option.values, override.key) for option in options):
            prefix = "" if override.key.startswith("search.") else f"{group}."
            keys = sorted({key for option in options for key in dotted(option.values)})
            hint = f" To add a setting, write +model.{override.key}=…" if group == "model" else ""
            raise InputError(
                f'There is no key "{prefix}{override.key}". {suggest(override.key, keys)}{hint}'
            )


def variants(options: Sequence[Option], overrides: Sequence[Override]) -> list[Option]:
    """Return copies of the options with the overrides applied, each only where its key exists.

    A `+key=value` override needs no existing key. An override with several values, such as
    `alpha=1,10`, gives a copy for each, named like "ridge(alpha=10)". Baselines and
    `optimizer=none` are left unchanged.
    """
    results: list[Option] = []
    for option in options:
        relevant = [
            o for o in overrides if not option.inert and (o.add or _has(option.values, o.key))
        ]
        for combination in product(*(override.values for override in relevant)):
            values = deepcopy(option.values) if relevant else option.values
            swept = []
            for override, value in zip(relevant, combination, strict=True):
                _put(values, override, value)
                if len(override.values) > 1:
                    swept.append(f"{override.key.removeprefix('search.')}={_short(value)}")
            variant = replace(option, values=values)
            results.append(variant.with_suffix(", ".join(swept)) if swept else variant)
            if len(results) > MAX_CELLS:
                raise InputError(f"The sweep is past the limit of {MAX_CELLS:,} cells.")
    return list({(option.stage, option.name): option for option in results}.values())


def dotted(values: Mapping[str, Any]) -> Iterator[str]:
    """Yield every key of a nested config, with nested keys joined by dots, as in `prepare.scale`.

    Keys that the user chooses, such as the column names under `columns`, are skipped.
    """
    for key, value in values.items():
        yield key
        if isinstance(value, Mapping) and key not in OPEN_MAPPINGS:
            yield from (f"{key}.{inner}" for inner in dotted(value))


def _has(values: Any, key: str) -> bool:
    """Tell whether a dotted key, such as `prepare.scale`, exists in the nested `values`.

    Under a mapping whose keys the user chooses (`OPEN_MAPPINGS`), any key counts as existing.
    """
    parts = key.split(".")
    for part in parts[:1] if parts[0] in OPEN_MAPPINGS else parts:
        if not isinstance(values, Mapping) or part not in values:
            return False
        values = values[part]
    return True


def _put(values: dict[str, Any], override: Override, value: Any) -> None:
    """Set an override's dotted key to `value` in the nested config `values`, in place.

    `value` is one of the override's values, of which a sweep has several. An override written
    `~key` deletes the key instead.
    """
    *parents, last = override.key.split(".")
    for part in parents:
        if not isinstance(values.get(part), dict):
            values[part] = {}
        values = values[part]
    if override.delete:
        values.pop(last, None)
    elif parents == ["space"]:  # Half of two ranges is neither.
        values[last] = value
    else:
        values.update(merged(values, {last: value}))


def _short(value: Any) -> str:
    """Format a setting's value as it is typed on the command line, such as `null` or `[1,2]`."""
    if isinstance(value, list):
        return f"[{','.join(map(_short, value))}]"
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)
