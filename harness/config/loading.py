"""Options by name: the defaults, then the option's file, then the experiment's `settings`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from outsample.config.catalog import BUILT_IN, Catalog
from outsample.config.options import Option, merged
from outsample.config.study import GROUPS, Request
from outsample.config.typed import defaults
from outsample.data_contracts.dataset import as_list
from outsample.data_contracts.errors import InputError

OWN_DATA = "--data"
"""The name that stands for a dataset given by flags or as a data frame."""


@dataclass(frozen=True)
class Loader:
    catalog: Catalog
    request: Request
    root: Mapping[str, Any]

    def load(self, wanted: Sequence[tuple[str, str]]) -> list[Option]:
        """An option for each (group, name)."""
        supplied = {("model", name) for name in self.request.estimators} | {("dataset", OWN_DATA)}
        in_files = sorted(set(wanted) - supplied)
        files = dict(zip(in_files, self.catalog.options(in_files), strict=True))
        return [self._option(group, name, files.get((group, name))) for group, name in wanted]

    def with_members(self, option: Option, inside: tuple[str, ...] = ()) -> Option:
        """With the options that it names: an ensemble's members, or what a search selects with."""
        wanted = [("model", str(name)) for name in as_list(option.values.get("members"))]
        if option.group == "optimizer" and not inside:
            select = as_mapping(as_mapping(option.values, "search"), "select")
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
        values = defaults(GROUPS[group])
        if group == "optimizer":
            values = values | {"search": self.root["search"]}
        settings = as_mapping(as_mapping(as_mapping(self.root, "settings"), group), name)
        values = merged(merged(values, content or {}), settings)
        file = self.catalog.file(group, name) if content is not None else None
        own = file is not None and len(self.catalog.folders) > 1 and file.parents[1] != BUILT_IN
        folders = (str(file.parent), str(Path.cwd())) if file and own else ()
        literal = dict(self.request.data) if group == "dataset" else {}
        given = literal.pop("name", None)
        instance = self.request.estimators.get(name) if group == "model" else None
        if instance is not None:
            kind = instance if isinstance(instance, type) else type(instance)
            values["_target_"] = f"{kind.__module__}.{kind.__qualname__}"
        label = given if name == OWN_DATA else name
        return Option(label, values, folders, (), literal, instance, str(file) * own, group)


def as_mapping(values: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """What a key holds, which must be further keys, if anything."""
    if not isinstance(found := values.get(key) or {}, Mapping):
        raise InputError(f"{key} is {found!r}, but must hold keys and their values.")
    return found
