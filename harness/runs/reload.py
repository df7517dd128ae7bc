"""A stored config is data. This decides what of it may be built, and from whose files."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from outsample.config import Study
from outsample.config.catalog import BUILT_IN, Catalog
from outsample.config.options import Option
from outsample.config.study import GROUPS, SPECS
from outsample.config.validate import typed
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import describe_error

ALSO_TRUSTED = (
    *("sklearn.pipeline.make_pipeline", "sklearn.pipeline.make_union"),
    *("xgboost.XGBRegressor", "xgboost.XGBRFRegressor"),
)
# Any unescaped `${` but that of a plain key, such as ${seed}.
_RESOLVER = re.compile(r"(?<!\\)(?:\\\\)*\$\{(?![\w.]+\})")


def stored_study(manifest: Mapping[str, Any]) -> Study:
    """A manifest's config as plain values. Nothing is imported, built or resolved."""
    check_manifest(manifest)
    try:
        study = typed(Study, Study.from_stored(manifest["config"]).stored(), "config")
        for stage in study.stages.values():
            typed(list[int], stage["seeds"], "config.stages.seeds")
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The stored config is damaged ({describe_error(error)}).") from None
    if lacking := [group for group in GROUPS if not study.options.get(group)]:
        raise InputError(f"The stored config is damaged: it has no {lacking[0]}.")
    return study


def trusted_study(
    manifest: Mapping[str, Any],
    folder: Path | None = None,
    allow: Collection[str] = (),
    allow_all: bool = False,
) -> Study:
    """A manifest's study, if it is safe to run. Otherwise the error lists what needs allowing.

    `folder` is the run's, whose kept copies then stand for the user's own files. An installed
    module is never taken from those files, unless `allow_all` is set.
    """
    study, kept = stored_study(manifest), manifest.get("kept", {})

    def moved(option: Option) -> Option:
        places = (
            folder / kept[own] if folder and own in kept else Path(own) for own in option.folders
        )
        folders = tuple(str(place.absolute()) for place in places)
        return replace(option, folders=folders, members=tuple(map(moved, option.members)), file="")

    options = {group: list(map(moved, own)) for group, own in study.options.items()}
    if allow_all:
        return replace(study, options=options)
    require_allowed([option for own in options.values() for option in own], allow)
    return replace(study, options={g: list(map(_confined, own)) for g, own in options.items()})


def own_study(manifest: Mapping[str, Any], allow: Collection[str], allow_all: bool) -> Study:
    """The study of a run that is being carried on with, from the user's files as they are now.

    Whatever the same files in `./conf` name today needs no allowing: `run` would build it too.
    """
    catalog, options = Catalog.here(), [*chain(*stored_study(manifest).options.values())]
    for option in options:
        options += option.members
    files = {str(file): file for own in catalog.folders for file in own.glob("*/*.yaml")}
    own = [o for o in options if o.file in files and o.folders[:1] == (str(files[o.file].parent),)]
    today = catalog.options([(files[o.file].parent.name, files[o.file].stem) for o in own])
    named = [Option(option.name, values) for option, values in zip(own, today, strict=True)]
    return trusted_study(
        manifest, None, [*allow, *(w for o in named for w, _ in _needs(o))], allow_all
    )


def require_allowed(options: Iterable[Option], allow: Collection[str]) -> None:
    needed = dict(need for option in options for need in _needs(option))
    if refused := [f"  {what}  ({why})" for what, why in needed.items() if what not in allow]:
        first = "The stored config would use these, from outside outsample and its libraries:"
        last = "If you trust them, name each with --allow, or give --allow-all."
        raise InputError("\n".join([first, *refused, last]))


def foreign_targets(option: Option) -> list[str]:
    """Each `_target_`, at any depth, that is not built in or a declared library's estimator."""
    own = [target for target in _targets(option) if not _trusted(target)]
    return own + [target for member in option.members for target in foreign_targets(member)]


def _needs(option: Option) -> Iterator[tuple[str, str]]:
    """What the user must allow, and where it is."""
    where = f"{option.group} {option.name}"
    for target in (target for target in _targets(option) if not _trusted(target)):
        own_files = option.folders and not _installed(target)
        yield (
            target,
            f"a _target_ of {where}" + (f", from {option.folders[0]}" if own_files else ""),
        )
    for _, value in _leaves([option.name, option.values]):
        if isinstance(value, str) and _RESOLVER.search(value):
            yield value, f"a resolver in {where}"
    for key, value in _leaves([option.values, option.literal]):
        if str(key).endswith("memory") and isinstance(value, str):
            yield value, f"a folder that a pipeline of {where} would unpickle from"
    for member in option.members:
        yield from _needs(member)


def _confined(option: Option) -> Option:
    """With its folders only if a target needs them, and then with no file that shadows another."""
    installed = [target for target in _targets(option) if _trusted(target) or _installed(target)]
    folders = option.folders if set(_targets(option)) - set(installed) else ()
    for target in installed if folders else ():
        if (file := Path(folders[0], f"{target.rpartition('.')[0]}.py")).exists():
            raise InputError(
                f"{file} would stand in for the installed module of {target}. "
                "If you trust that file, give --allow-all."
            )
    return replace(option, folders=folders, members=tuple(map(_confined, option.members)))


def _targets(option: Option) -> list[str]:
    """A model's target of null counts too, since only `optimizer=none` builds nothing."""
    found = [value for key, value in _leaves([option.values, option.literal]) if key == "_target_"]
    return [str(target) for target in found if target is not None or option.group != "optimizer"]


def _leaves(value: Any, key: object = None) -> Iterator[tuple[object, Any]]:
    """Each plain value with its key. A `_target_` is one whatever it holds."""
    if key == "_target_" or not isinstance(value, Mapping | list | tuple):
        yield key, value
        return
    items = value.items() if isinstance(value, Mapping) else ((key, item) for item in value)
    for name, item in items:
        yield from _leaves(item, name)


@cache
def _trusted(target: str) -> bool:
    """Only scikit-learn's own public packages are imported to decide."""
    if target in ALSO_TRUSTED or target in _built_in_targets():
        return True
    if not (named := re.fullmatch(r"sklearn\.([a-z]\w*)\.([A-Z]\w*)", target)):
        return False
    import sklearn.base

    package, name = named.groups()
    if package not in sklearn.__all__ or find_spec(f"sklearn.{package}") is None:
        return False
    found = vars(import_module(f"sklearn.{package}")).get(name)
    return isinstance(found, type) and issubclass(found, sklearn.base.BaseEstimator)


@cache
def _built_in_targets() -> frozenset[str]:
    files = [file for group in SPECS for file in (BUILT_IN / group).glob("*.yaml")]
    values = _leaves([yaml.safe_load(file.read_bytes()) for file in files])
    return frozenset(value for key, value in values if key == "_target_" and value)


def _installed(target: str) -> bool:
    return re.split("[.:]", target)[0] in _top_level_modules()


@cache
def _top_level_modules() -> frozenset[str]:
    return frozenset({"outsample", *sys.stdlib_module_names, *packages_distributions()})


def check_manifest(manifest: Mapping[str, Any]) -> None:
    """The parts beside the config, of a run's manifest or an entry's."""
    for key in ("code", "packages"):
        typed(dict[str, str], manifest.get(key), key)
    typed(dict[str, str], manifest.get("kept", {}), "kept")
    for table in typed(list[dict[str, Any]], manifest.get("data"), "data"):
        for key, kind in {"dataset": str, "rows": int, "sha256": str, "path": str | None}.items():
            typed(kind, table.get(key), f"data.{key}")
