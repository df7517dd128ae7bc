"""Describe what differs between two manifests or two entries."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from outsample.board.entry import ResultEntry
from outsample.board.recipe import metric_option, settings
from outsample.config.options import Option
from outsample.runs.reload import stored_study

UNSET = "(unset)"


@dataclass(frozen=True)
class Change:
    """A value that differs between two nested dicts. `key` is its path, such as `model.name`."""

    key: str
    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{self.key}: {as_word(self.old)} → {as_word(self.new)}"


def changes(old: Any, new: Any, key: str = "") -> Iterator[Change]:
    """Yield each value that differs between two nested mappings.

    `key` is the dotted path to the two mappings, if they are part of larger ones.
    """
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for name in {**old, **new}:
            inner = f"{key}.{name}" if key else str(name)
            yield from changes(old.get(name, UNSET), new.get(name, UNSET), inner)
    elif old != new:
        yield Change(key, old, new)


def as_word(value: Any) -> str:
    """Write a config value as text: a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def environment_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """List what differs between two manifests in the data, the code and the packages."""
    sides = [
        {
            "data": _data(manifest),
            "code": {
                file: checksum[:12]
                for file, checksum in manifest.get("code", {}).items()
                if file.endswith(".py")
            },
            "packages": {"python": manifest.get("python"), **manifest.get("packages", {})},
        }
        for manifest in (old, new)
    ]
    for name in old.get("packages", {}).keys() - new.get("packages", {}).keys():
        del sides[0]["packages"][name]  # The replay did not need it.
    if old.get("source") and new.get("source"):
        for side, manifest in zip(sides, (old, new), strict=True):
            side["code"]["outsample's own"] = manifest["source"][:12]
    before, after = sides
    return [f"{kind}: {change}" for kind in before for change in changes(before[kind], after[kind])]


def basis_changes(old: ResultEntry, new: ResultEntry) -> list[Change]:
    """List the differences that keep two entries from being ranked together.

    They may be in the dataset's name, the task, the split, the test samples, their weights, the
    tests' unit or the metric definitions. A change in the data's checksum is not listed.
    """
    names = {"tested": "test samples or folds", "metrics": "metric definitions"}
    names |= {"unit": "units for the tests", "weighting": "weights or divisors"}
    sides = [
        {names.get(key, key): value for key, value in vars(entry.basis).items() if key != "data"}
        for entry in (old, new)
    ]
    return list(changes(sides[0], sides[1]))


def config_changes(old: ResultEntry, new: ResultEntry) -> list[str]:
    return [f"config: {change}" for change in changes(_config(old), _config(new))]


def _config(entry: ResultEntry) -> dict[str, Any]:
    """Return an entry's options and seeds as nested plain values, for comparing."""

    def shown(option: Option) -> dict[str, Any]:
        values = {key: value for key, value in settings(option).items() if key != "about"}
        return {"name": option.name, **values, **{m.name: shown(m) for m in option.members}}

    study = stored_study(entry.manifest)
    options = {
        group if position == 0 else "random": shown(option)
        for group, in_group in study.options.items()
        for position, option in enumerate(in_group)
    }
    options.setdefault("metric", shown(metric_option(study, entry.metric)))
    return {**options, "seeds": list(study.seeds), "quantiles": list(study.quantiles)}


def _data(manifest: Mapping[str, Any]) -> dict[str, str]:
    """Describe each dataset of a manifest by its number of rows and its checksum."""
    tables: dict[str, list[str]] = {}
    for table in manifest.get("data", ()):
        size = f"{table['rows']:,} rows with checksum {table['sha256'][:12]}"
        tables.setdefault(table["dataset"], []).append(size)
    return {name: ", ".join(sizes) for name, sizes in tables.items()}
