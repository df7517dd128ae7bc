"""Load a stored run's config without running its code.

Also decide which of its `_target_`s may be imported, and from which folders.
"""

import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.metadata import packages_distributions
from importlib.util import find_spec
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
    """Read a manifest's config as plain values. Nothing is imported, built or resolved."""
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
    """Return the study stored in a manifest, after checking that it is safe to run.

    Raises `InputError` with a list of anything untrusted that the config uses and `allow` does not
    name. `allow_all` skips the check. If the run's `folder` is given, the user's code is loaded
    from the copies saved there. Those files cannot shadow an installed module, unless `allow_all`
    is set.
    """
    study = stored_study(manifest)
    copies = manifest.get("kept", {})

    def moved(option: Option) -> Option:
        places = (folder / copies[f] if folder and f in copies else Path(f) for f in option.folders)
        folders = tuple(str(place.absolute()) for place in places)
        return replace(option, folders=folders, members=tuple(map(moved, option.members)), file="")

    study = study.map_options(moved)
    if allow_all:
        return study
    require_allowed(study.all_options(), allow)
    return study.map_options(_confined)


def own_study(manifest: Mapping[str, Any], allow: Collection[str], allow_all: bool) -> Study:
    """Load a finished run's config to forecast or explain, with the user's current code.

    Raises `InputError` if the config uses code that is not built in or on the trusted list, unless
    `allow` names that code or `allow_all` is set. Code is also allowed if the run's own YAML files
    in `./conf` still name it.
    """
    catalog = Catalog.here()
    options = stored_study(manifest).all_options(members=True)
    files = {str(file): file for folder in catalog.folders for file in folder.glob("*/*.yaml")}
    local = [
        o for o in options if o.file in files and o.folders[:1] == (str(files[o.file].parent),)
    ]
    today = catalog.options([(files[o.file].parent.name, files[o.file].stem) for o in local])
    current = [Option(option.name, values) for option, values in zip(local, today, strict=True)]
    implied = [what for option in current for what, _ in _needs(option)]
    return trusted_study(manifest, None, [*allow, *implied], allow_all)


def require_allowed(options: Iterable[Option], allow: Collection[str]) -> None:
    """Raise `InputError` if the options use anything untrusted that `allow` does not name.

    The message lists every such item, such as a `_target_` in the user's code.
    """
    needed = dict(need for option in options for need in _needs(option))
    if refused := [f"  {what}  ({why})" for what, why in needed.items() if what not in allow]:
        heading = "The stored config would use these, from outside outsample and its libraries:"
        remedy = "If you trust them, name each with --allow, or give --allow-all."
        raise InputError("\n".join([heading, *refused, remedy]))


def foreign_targets(option: Option) -> list[str]:
    """List the import paths (`_target_` values) in an option that point to untrusted code.

    Built-in targets, scikit-learn's estimators and those in `ALSO_TRUSTED` are trusted. Nested
    settings and options, such as an ensemble's models, are searched too.
    """
    foreign = [target for target in _targets(option) if not _trusted(target)]
    return foreign + [target for member in option.members for target in foreign_targets(member)]


def _needs(option: Option) -> Iterator[tuple[str, str]]:
    """Yield each untrusted item in a config option, with a description of where it occurs.

    These need `--allow`: an untrusted `_target_`, a resolver such as `${oc.env:NAME}`, and a
    pipeline's `memory` folder, from which pickles would be loaded.
    """
    where = f"{option.group} {option.name}"
    for target in (target for target in _targets(option) if not _trusted(target)):
        origin = f", from {option.folders[0]}" if option.folders and not _installed(target) else ""
        yield target, f"a _target_ of {where}{origin}"
    for _, value in _leaves([option.name, option.values]):
        if isinstance(value, str) and _RESOLVER.search(value):
            yield value, f"a resolver in {where}"
    for key, value in _leaves([option.values, option.literal]):
        if str(key).endswith("memory") and isinstance(value, str):
            yield value, f"a folder that a pipeline of {where} would unpickle from"
    for member in option.members:
        yield from _needs(member)


def _confined(option: Option) -> Option:
    """Stop a stored config from importing user code that it does not need.

    Returns the option with its code folders removed, unless one of its `_target_`s is not installed
    and so must be imported from them. In that case, raises `InputError` if a file in the first
    folder would shadow the installed module of another `_target_`.
    """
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
    """List every `_target_` in an option's values, at any depth, as strings.

    A null target is listed as "None", except in an optimizer, where it means that no search runs.
    """
    named = [value for key, value in _leaves([option.values, option.literal]) if key == "_target_"]
    return [str(target) for target in named if target is not None or option.group != "optimizer"]


def _leaves(value: Any, key: object = None) -> Iterator[tuple[object, Any]]:
    """Yield each scalar in nested mappings and lists, as a pair of its nearest key and the value.

    The value of a `_target_` key is yielded whole, even if it is a list or a mapping.
    """
    if key == "_target_" or not isinstance(value, Mapping | list | tuple):
        yield key, value
        return
    items = value.items() if isinstance(value, Mapping) else ((key, item) for item in value)
    for name, item in items:
        yield from _leaves(item, name)


@cache
def _trusted(target: str) -> bool:
    """Tell whether a stored config may import this `_target_` without the user's permission.

    It may if a built-in YAML file or `ALSO_TRUSTED` lists it, or if it is a scikit-learn estimator.
    Only scikit-learn's own public packages are imported to decide.
    """
    if target in ALSO_TRUSTED or target in _built_in_targets():
        return True
    if not (match := re.fullmatch(r"sklearn\.([a-z]\w*)\.([A-Z]\w*)", target)):
        return False
    import sklearn.base

    package, name = match.groups()
    if package not in sklearn.__all__ or find_spec(f"sklearn.{package}") is None:
        return False
    estimator = vars(import_module(f"sklearn.{package}")).get(name)
    return isinstance(estimator, type) and issubclass(estimator, sklearn.base.BaseEstimator)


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
    """Check the types of a manifest's fields, and raise `InputError` if one is wrong.

    The fields are `code` (checksums of the user's files), `kept` (the folders of their copies),
    `packages` and `data`, but not `config`. The manifest may be a run's or a leaderboard entry's.
    """
    for key in ("code", "packages"):
        typed(dict[str, str], manifest.get(key), key)
    typed(dict[str, str], manifest.get("kept", {}), "kept")
    for table in typed(list[dict[str, Any]], manifest.get("data"), "data"):
        for key, kind in {"dataset": str, "rows": int, "sha256": str, "path": str | None}.items():
            typed(kind, table.get(key), f"data.{key}")
