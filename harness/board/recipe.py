"""Extract the settings and hashes that describe an entry, and decide what it is ranked with.

They come from a run's config and manifest. Local file paths are removed.
"""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from outsample import metrics
from outsample.board.entry import fingerprint
from outsample.board.scoring import metrics_fingerprint
from outsample.config import Study
from outsample.config.catalog import BUILT_IN
from outsample.config.defaults import built_in_metric
from outsample.config.options import ADDED_KEYS, Option, merged
from outsample.config.study import GROUPS
from outsample.config.validate import defaults
from outsample.data_contracts.dataset import as_list
from outsample.runs.reload import foreign_targets
from outsample.scoring.task_result import MetricLabel, Outline

MODEL_CHOICES = ("lags", "rolling", "calendar", "learn", "lags_from_target", "floor")
"""The dataset settings that change what a model is trained on, but not the task it is scored on."""
NO_EFFECT = ("about", "depends_on")
"""The keys of an option that change no result."""
PERIOD_KEYS = ("start", "last", "step", "align")
_PATH = re.compile(r"""(?<![^\s"'(=])(?:[A-Za-z]:)?(?:[/\\][^\s"'/\\]+)+[/\\](?=[^\s/\\])""")


def settings(option: Option) -> dict[str, Any]:
    """Return an option's values, with those from flags and Python arguments laid over them."""
    return merged(option.values, option.literal)


def find_options(study: Study, names: Mapping[str, str]) -> dict[str, Option]:
    """Find the dataset, model, scheme and optimizer configs that a cell ran with, by group.

    `names` gives the name of each. If the study has stages, all four come from the same stage.
    """
    for _, grid in study.grids():
        known = {group: list(grid.options[group]) for group in GROUPS}
        known["model"] = list(filter(None, [grid.model_option(names["model"])]))
        options = {g: o for g, in_group in known.items() for o in in_group if o.name == names[g]}
        if names["optimizer"] == "none" and "model" in options and options["model"].inert:
            plain = defaults(GROUPS["optimizer"]) | {"_target_": None}
            # Nothing is searched, but the loss is hashed, and must not follow the default.
            plain = merged(plain, {"search": {"loss": "rmse"}})
            options["optimizer"] = Option("none", plain, group="optimizer")
        if len(options) == len(GROUPS):
            return options
    raise KeyError(f"no config for {names['model']} under {names['validation']}")


def periods_of(dataset: Option, schemes: Sequence[Option]) -> dict[str, Any]:
    """Return the `start`, `last`, `step` and `align` settings that choose the test periods.

    Any of the schemes, or the dataset, may set them. `align` is None if the dataset decides it.
    """
    configs = [settings(option) for option in (*schemes, dataset)]
    ends = next((s for s in configs if (s.get("start"), s.get("last")) != (None, None)), {})
    start = None if ends.get("start") is None else str(ends["start"])
    step = next((config["step"] for config in configs[:-1] if config["step"] != 1), 1)
    align = next((config["align"] for config in configs[:-1] if config["align"]), None)
    return {"start": start, "last": ends.get("last"), "step": step, "align": align}


def task_of(dataset: Option, outline: Outline, align: str | None) -> dict[str, Any]:
    """Return the task's settings, such as target and horizon, that entries must share to compete.

    `align` is the value of `validation.align`: "end" tests each series on its own last periods, and
    None leaves it to the dataset. A path's first step, the alignment and the column of weights are
    included only if they are not the usual ones. Of several seasons only the main one is, since the
    others add baselines and lags but change no score.
    """
    config, path = settings(dataset), outline.first_step < outline.horizon
    task: dict[str, Any] = {
        key: list(map(str, as_list(config.get(key)))) for key in ("target", "time", "group")
    }
    task |= {key: sorted(map(str, as_list(config.get(key)))) for key in ("known", "static")}
    task |= {key: config.get(key) for key in ("delay", "release")}
    seasons = [] if config["season"] == "auto" else as_list(config["season"])
    task |= {"season": next(iter(seasons), None), "horizon": outline.horizon, "path": path}
    if path and outline.first_step > 1:
        task["first_step"] = outline.first_step
    if outline.scaled and (align or config["align"]) == "end":
        task["align"] = "end"
    if config["weight"]:
        task["weight"] = config["weight"]
    return task


def asked_of(study: Study, outline: Outline) -> dict[str, Any]:
    """Return the settings, besides those of `task_of`, that define an entry's question.

    They are the test periods, the features and the row filter. Where they apply, so are the metric,
    its quantiles and the treatment of flat series.
    """
    dataset, scheme = (settings(study.options[group][0]) for group in ("dataset", "validation"))
    asked = {key: scheme[key] for key in ("start", "last", "step")}
    asked |= {key: dataset.get(key) for key in ("features", "drop", "filter")}
    if outline.metric.loss != "squared":
        asked["metric"] = outline.metric.name
    if levels := scored_levels(study):
        asked["quantiles"] = levels
    if outline.scaled and dataset["flat_series"] != "keep":
        asked["flat_series"] = dataset["flat_series"]
    return asked


def metric_option(study: Study, metric: MetricLabel) -> Option:
    """Return the config of a task's metric: the one that was chosen, or else a built-in one."""
    chosen = study.options.get("metric")
    return chosen[0] if chosen else built_in_metric(metric.name)


def scored_levels(study: Study) -> list[float]:
    """List the quantiles that an entry's metric may depend on. A user's own may read any."""
    for option in study.options.get("metric", ()):
        name = str(option.values["_target_"]).removeprefix(f"{metrics.__name__}.")
        if getattr(getattr(metrics, name, None), "needs_quantiles", True):
            return list(study.quantiles)
    return []


def split_of(scheme: Option, kind: str, seeds: Sequence[int]) -> dict[str, Any]:
    """Return the scheme's settings that entries must share to be ranked together.

    `kind` is the type of split, such as `temporal`. For other kinds the seeds are included, since
    they decide the folds.
    """
    config = settings(scheme)
    ignored = (*PERIOD_KEYS, *NO_EFFECT, "refit", "leaks", "seed")
    split = {key: value for key, value in config.items() if key not in ignored} | {"kind": kind}
    if kind != "temporal":
        split["seeds"] = sorted(seeds) if config.get("seed") is None else [config["seed"]]
    return portable(split)


def choices_of(
    options: Mapping[str, Option], random: Option | None, scores_quantiles: bool
) -> dict[str, Any]:
    """Collect an entry's settings that differ from the built-in ones, to show on the leaderboard.

    They cover the model, its features, how often it is refitted, its hyperparameter search, and the
    folds and shuffles of the `random` scheme. `options` has the entry's option in each config
    group. The model's `quantile_source` counts only if the metric `scores_quantiles`.
    """
    ignored = (*NO_EFFECT, "space", *([] if scores_quantiles else ["quantile_source"]))
    choices = {k: v for k, v in _changed(options["model"]).items() if k not in ignored}
    choices |= {k: v for k, v in _changed(options["dataset"]).items() if k in MODEL_CHOICES}
    choices |= {k: v for k, v in _changed(options["validation"]).items() if k == "refit"}
    if not options["optimizer"].inert:
        search = _changed(options["optimizer"]).get("search", {})
        choices |= {f"search.{k}": v for k, v in search.items()}
    if random:
        changed = _changed(random)
        choices |= {f"{random.name}.{k}": changed[k] for k in ("folds", "shuffles") if k in changed}
    return portable({key: value for key, value in choices.items() if key != "_target_"})


def entry_manifest(
    manifest: Mapping[str, Any], study: Study, data: Mapping[str, Any]
) -> dict[str, Any]:
    """Build the manifest that an entry stores: the run's, cut down to `study` and its `data`.

    `study` reproduces that one entry, and `data` is the run's record of the table that it used. Of
    a user's code, the result keeps only each file's name and checksum.
    """
    config = portable(study.map_options(_without_folders).stored())
    has_user_code = any(map(foreign_targets, study.all_options()))
    code = sorted(
        (file.split("/", 2)[-1], checksum)
        for file, checksum in manifest["code"].items()
        if has_user_code and file.endswith(".py")
    )
    environment = ("python", "packages", "source", "metric_code")
    return {
        "format": manifest["format"],
        **{key: manifest[key] for key in environment if key in manifest},
        "data": [portable(dict(data))],
        "code": dict(code),
        "config": config,
    }


def metrics_version(study: Study, manifest: Mapping[str, Any], metric: MetricLabel) -> str:
    """Return a hash of how a study is scored, so that only entries scored alike rank together.

    It covers the definitions of the standard scores, such as RMSE. If another `metric` ranks the
    models, it also covers that metric's config and code, and the quantiles that it scores.
    """
    if metric.loss == "squared":
        return metrics_fingerprint()
    (option,) = study.options["metric"]
    config = {
        key: value for key, value in settings(option).items() if key not in (*NO_EFFECT, "title")
    }
    code = sorted(manifest.get("metric_code", {}).values())
    return fingerprint([metrics_fingerprint(), portable(config), code, *scored_levels(study)])


def variant_of(study: Study, code: Mapping[str, str]) -> str:
    """Hash a model's config, optimizer, scheme, feature settings, seeds and code.

    The data and the horizon are left out, so the hash identifies the same config on newer data. So
    is a setting that has the value which it implicitly had before it existed, so that a config from
    an earlier release keeps its hash.
    """

    def stated(option: Option) -> dict[str, Any]:
        implied = ADDED_KEYS.get(option.group, {}).items()
        return {
            k: v
            for k, v in settings(option).items()
            if k not in NO_EFFECT and (k, v) not in implied
        }

    def chosen(option: Option) -> list[Any]:
        return [option.name, stated(option), list(map(chosen, option.members))]

    dataset = stated(study.options["dataset"][0])
    parts = [*study.options["model"], *study.options["optimizer"], study.options["validation"][0]]
    inputs = [dataset[key] for key in MODEL_CHOICES if key in dataset]
    if dataset["season"] == "auto" or len(as_list(dataset["season"])) > 1:
        inputs.append({"season": dataset["season"]})
    return fingerprint(portable([list(map(chosen, parts)), inputs, study.seeds, code]))


def portable(value: Any, key: object = None) -> Any:
    """Copy a nested config value without this machine's absolute paths, so that it can be shared.

    A path inside the working folder becomes relative, and any other is cut to its file name. NaN
    and infinity become text. `key` is the dict key that holds `value`: unless it is `path`, text
    counts as a path only if its top folder exists.
    """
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
    """Remove the folders from each file path in a message, leaving only the file's name."""
    return _PATH.sub("", text)


def _without_folders(option: Option) -> Option:
    """Copy an option without its local paths, so that it can be stored in an entry.

    The folders searched for a user's code become `conf/<group>` and `.`. The path of its YAML file
    and the name of its experiment stage are cleared.
    """
    folders = (f"conf/{option.group}", ".") if option.folders else ()
    members = tuple(map(_without_folders, option.members))
    return replace(option, folders=folders, members=members, file="", stage="")


def _changed(option: Option) -> dict[str, Any]:
    """Return an option's settings that differ from those of the built-in option of its name."""
    return _differing(settings(option), _built_in(option.group, option.base_name))


def _differing(values: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _differing(value, usual[key])
        if isinstance(value, dict) and isinstance(usual.get(key), dict)
        else value
        for key, value in values.items()
        if value != usual.get(key)
    }


@cache
def _built_in(group: str, name: str) -> dict[str, Any]:
    """Return the settings of the built-in option `name` in a config group, such as `model`.

    If there is no such built-in option, return the group's default settings.
    """
    files = [path for path in (BUILT_IN / group).glob("*.yaml") if path.stem == name]
    return merged(defaults(GROUPS[group]), yaml.safe_load(files[0].read_bytes()) if files else {})
