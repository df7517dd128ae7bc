"""The part of a run's manifest that one entry needs, without the paths of the machine."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from outsample.board.entry import fingerprint
from outsample.board.scoring import metrics_fingerprint
from outsample.config import Study
from outsample.config.catalog import BUILT_IN
from outsample.config.options import Option, merged
from outsample.config.study import GROUPS
from outsample.config.validate import defaults
from outsample.data_contracts.dataset import as_list
from outsample.runs.reload import foreign_targets

MODEL_CHOICES = ("lags", "rolling", "calendar", "learn")
"""The keys of a dataset that only shape what a model is given."""
NO_EFFECT = ("about", "depends_on")
"""The keys of an option that change no result."""
PERIOD_KEYS = ("start", "last", "step")
_PATH = re.compile(r"""(?<![^\s"'(=])(?:[A-Za-z]:)?(?:[/\\][^\s"'/\\]+)+[/\\](?=[^\s/\\])""")


def settings(option: Option) -> dict[str, Any]:
    return merged(option.values, option.literal)


def find_options(study: Study, names: Mapping[str, str]) -> dict[str, Option]:
    """Find a cell's option of each group, by the names in its row, from the stage that ran it."""
    for _, grid in study.grids():
        known = {group: list(grid.options[group]) for group in GROUPS}
        known["model"] = [*grid.options["baseline"], *known["model"]]
        found = {g: o for g, own in known.items() for o in own if o.name == names[g]}
        if names["optimizer"] == "none" and "model" in found and found["model"].inert:
            plain = defaults(GROUPS["optimizer"]) | {"_target_": None}
            found["optimizer"] = Option("none", plain, group="optimizer")
        if len(found) == len(GROUPS):
            return found
    raise KeyError(f"no config for {names['model']} under {names['validation']}")


def periods_of(dataset: Option, schemes: Sequence[Option]) -> dict[str, Any]:
    """Find a question's `start`, `last` and `step`, which any scheme or the dataset may set."""
    own = [settings(option) for option in (*schemes, dataset)]
    ends = next((s for s in own if (s.get("start"), s.get("last")) != (None, None)), {})
    start = None if ends.get("start") is None else str(ends["start"])
    return {"start": start, "last": ends.get("last"), "step": max(s.get("step", 1) for s in own)}


def task_of(dataset: Option, horizon: int, path: bool) -> dict[str, Any]:
    own = settings(dataset)
    task = {key: list(map(str, as_list(own.get(key)))) for key in ("target", "time", "group")}
    task |= {key: sorted(map(str, as_list(own.get(key)))) for key in ("known", "static")}
    others = {key: own.get(key) for key in ("delay", "release", "season")}
    return {**task, **others, "horizon": horizon, "path": path and horizon > 1}


def split_of(scheme: Option, kind: str, seeds: Sequence[int]) -> dict[str, Any]:
    own = settings(scheme)
    apart = (*PERIOD_KEYS, *NO_EFFECT, "refit", "leaks", "seed")
    split = {key: value for key, value in own.items() if key not in apart} | {"kind": kind}
    if kind != "temporal":
        split["seeds"] = sorted(seeds) if own.get("seed") is None else [own["seed"]]
    return portable(split)


def choices_of(options: Mapping[str, Option], random: Option | None) -> dict[str, Any]:
    """List the model's settings that differ from those of the built-in option of its name."""
    found = {k: v for k, v in _changed(options["model"]).items() if k not in (*NO_EFFECT, "space")}
    found |= {k: v for k, v in _changed(options["dataset"]).items() if k in MODEL_CHOICES}
    found |= {k: v for k, v in _changed(options["validation"]).items() if k == "refit"}
    if not options["optimizer"].inert:
        found |= {
            f"search.{k}": v for k, v in _changed(options["optimizer"]).get("search", {}).items()
        }
    if random:
        own = _changed(random)
        found |= {f"{random.name}.{k}": own[k] for k in ("folds", "shuffles") if k in own}
    return portable({key: value for key, value in found.items() if key != "_target_"})


def entry_manifest(
    manifest: Mapping[str, Any], study: Study, data: Mapping[str, Any]
) -> dict[str, Any]:
    """Cut a run's manifest down to `study`. Of a user's code it keeps each file's checksum."""
    options = {group: list(map(_moved, own)) for group, own in study.options.items()}
    config = portable(replace(study, options=options).stored())
    own_code = any(foreign_targets(option) for own in options.values() for option in own)
    code = sorted(
        (file.split("/", 2)[-1], checksum)
        for file, checksum in manifest["code"].items()
        if own_code and file.endswith(".py")
    )
    kept = {
        key: manifest[key]
        for key in ("python", "packages", "source", "metric_code")
        if key in manifest
    }
    return {
        "format": manifest["format"],
        **kept,
        "data": [portable(dict(data))],
        "code": dict(code),
        "config": config,
    }


def metrics_version(study: Study, manifest: Mapping[str, Any]) -> str:
    """Hash the definitions of the standard scores, and a chosen metric's config and code."""
    if "metric" not in study.options:
        return metrics_fingerprint()
    (option,) = study.options["metric"]
    config = {
        key: value for key, value in settings(option).items() if key not in (*NO_EFFECT, "title")
    }
    code = sorted(manifest.get("metric_code", {}).values())
    return fingerprint([metrics_fingerprint(), portable(config), code])


def variant_of(study: Study, code: Mapping[str, str]) -> str:
    """Hash what an entry's author chose, apart from the data and the question."""

    def chosen(option: Option) -> list[Any]:
        own = {k: v for k, v in settings(option).items() if k not in NO_EFFECT}
        return [option.name, own, list(map(chosen, option.members))]

    dataset = settings(study.options["dataset"][0])
    parts = [*study.options["model"], *study.options["optimizer"], study.options["validation"][0]]
    inputs = [dataset.get(key) for key in MODEL_CHOICES]
    return fingerprint(portable([list(map(chosen, parts)), inputs, study.seeds, code]))


def portable(value: Any, key: object = None) -> Any:
    """Make each absolute path relative to the working folder, or else cut it to its last part."""
    if isinstance(value, Mapping):
        return {key: portable(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(portable, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if not isinstance(value, str) or not (path := Path(value)).is_absolute():
        return value
    # A group may be called /blog/news.
    if key != "path" and not (path.parent.name and os.path.lexists(Path(*path.parts[:2]))):
        return value
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


def without_paths(text: str) -> str:
    """Cut each path in a message to its last part."""
    return _PATH.sub("", text)


def _moved(option: Option) -> Option:
    folders = (f"conf/{option.group}", ".") if option.folders else ()
    members = tuple(map(_moved, option.members))
    return replace(option, folders=folders, members=members, file="", stage="")


def _changed(option: Option) -> dict[str, Any]:
    return _differing(settings(option), _built_in(option.group, option.base_name))


def _differing(own: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _differing(value, usual[key])
        if isinstance(value, dict) and isinstance(usual.get(key), dict)
        else value
        for key, value in own.items()
        if value != usual.get(key)
    }


@cache
def _built_in(group: str, name: str) -> dict[str, Any]:
    files = [path for path in (BUILT_IN / group).glob("*.yaml") if path.stem == name]
    return merged(defaults(GROUPS[group]), yaml.safe_load(files[0].read_bytes()) if files else {})
