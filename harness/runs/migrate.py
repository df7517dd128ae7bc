"""Read the runs and leaderboard entries of formats 1 and 2, and say what has changed since.

They are converted to the current format in memory. Their configs are completed by `ADDED_KEYS`.
Format 1 named no metric, did not record the kind of each scheme, and kept its notes as plain
sentences. So this is the one module that classifies a note by matching its text.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import pandas as pd

from outsample.config.options import Option, merged
from outsample.data_contracts.dataset import as_list
from outsample.runs.reload import stored_study
from outsample.scoring.task_result import Outline

WARNINGS = {
    "restates the target": "target_restated",
    "looks like a time, which a random split ignores": "undeclared_time",
    "decides this ranking": "dominant_series",
}
REWRITTEN_FOOTNOTES = ("Optimism is on ", "Ranks are among ", "* ")
"""The prefixes of stored footnotes to drop, because a report now generates them from the tables."""
UNIT_COLUMN = {"origin": "time", "period": "time", "group": "group", "row": "row"}
"""For each unit that an earlier entry can have, the column that its losses were averaged by."""
ALL = ("*",)
"""Stands for every column of a table."""
MASE, MEAN = "outsample.metrics.MASE", "outsample.models.baselines.Mean"
Tables = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Redefined:
    """Stored figures that are now computed in another way, so that a replay cannot check them."""

    what: str
    """The figures and the reason, in words."""
    columns: Mapping[str, Sequence[str]]
    """By the name of a run's table, the columns that hold them."""
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Limits it to the rows that have one of the listed labels in each of these columns."""

    def covers(self, table: str, column: str) -> bool:
        columns = self.columns.get(table, ())
        return columns == ALL or column in columns


def is_earlier(manifest: Mapping[str, Any]) -> bool:
    """Tell whether the manifest of a run or a leaderboard entry has the older format 1 or 2."""
    return manifest.get("format") in (1, 2)


def redefined(manifest: Mapping[str, Any], outline: Outline) -> Iterator[Redefined]:
    """Yield the figures of one stored task whose definitions have changed since it ran.

    `manifest` is that of the stored run or leaderboard entry, and `outline` summarises the task.
    """
    if not is_earlier(manifest):
        return
    study = stored_study(manifest)
    ranks = {"summary": ["rank"], "contrast": ["rank_honest", "rank_random", "rank_change"]}
    standings = ranks | {"summary": ["rank", "skill", "skill_sd", "beats_baselines"]}
    yield Redefined(
        "the tests and confidence sets, apart from the Diebold–Mariano statistic and its p-value",
        {"tests": ["n", "p", "p_holm"], "summary": ["p_baselines", "mcs_p", "in_mcs"]},
    )
    yield Redefined("the interval around optimism", {"contrast": ["low", "high"]})
    if manifest["format"] == 1 and len(study.seeds) > 1:
        yield Redefined("ranks and skill, which now follow the mean over seeds", standings)
    if study.interval:
        scores = ["coverage", "width", "winkler", "coverage_sd", "winkler_sd"]
        yield Redefined(
            "the prediction intervals and their scores, which now come from signed errors",
            {"predictions": ["low", "high"], "scores": scores, "summary": scores},
        )
    if outline.scaled:
        what = "mase on a panel, which is now the mean of each series' own"
        yield Redefined(what, {"scores": ["mase"], "summary": ["mase", "mase_sd"]})
        if any(option.values["_target_"] == MASE for option in study.options.get("metric", ())):
            scores = ["score", "score_sd", "skill", outline.metric.name]
            columns = {"predictions": ["loss"], "scores": scores, "summary": scores}
            columns["contrast"] = ["score_honest", "score_random", "optimism"]
            yield Redefined(what, columns)
            yield Redefined(what, standings)
            yield Redefined(
                what, {"tests": ["statistic", "p_hln"]}, {"loss": [outline.metric.loss]}
            )
    means = [option.name for option in study.options["model"] if _uses_mean(option)]
    if means and outline.first_step < outline.horizon:
        what = "the model mean on a path, which drifted with the step, and the ranks beside it"
        temporal = [name for name, scheme in outline.schemes.items() if scheme.kind == "temporal"]
        everything = dict.fromkeys(("predictions", "scores", "summary"), ALL)
        yield Redefined(what, everything, {"model": means, "validation": temporal})
        yield Redefined(what, {"contrast": ALL}, {"model": means})
        for side in ("model_a", "model_b"):
            yield Redefined(what, {"tests": ALL}, {side: means, "validation": temporal})
        yield Redefined(what, ranks)


def _uses_mean(model: Option) -> bool:
    return model.values.get("_target_") == MEAN or any(map(_uses_mean, model.members))


def upgraded_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """Convert the table of tests of a format 1 or 2 run, by copying its column `p` to `p_hln`.

    `p_hln` is now the column of the Diebold–Mariano p-value. `p` stays, since the run's verdict
    used it.
    """
    return tests.assign(p_hln=tests["p"])


def upgraded_run(
    manifest: Mapping[str, Any], tables: Tables
) -> tuple[dict[str, pd.DataFrame], list[dict[str, Any]]]:
    """Convert a format 1 or 2 run's tables, and its manifest's `questions`, to the current format.

    Returns the tables, and a dict of `Outline` fields for each task.
    """
    questions = manifest["questions"]
    if manifest["format"] == 1:
        tables, questions = _run_of_format_1(manifest, tables)
    config = manifest["config"]

    def upgraded(question: Mapping[str, Any]) -> dict[str, Any]:
        names = set(map(_option, question["validations"]))
        schemes = [option for option in config["options"]["validation"] if option["name"] in names]
        first_step = 1 if config["path"] else question["horizon"]
        return {**question, "first_step": first_step, "spacing": _spacing(schemes)}

    return {**tables, "tests": upgraded_tests(tables["tests"])}, list(map(upgraded, questions))


def upgraded_predictions(predictions: pd.DataFrame) -> pd.DataFrame:
    """Add `series_weight` to the predictions of a format 1 or 2 run, where every series had 1."""
    return predictions.assign(series_weight=1.0)


def upgraded_entry(result: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the parsed JSON of a leaderboard entry of format 1 or 2 to the current format.

    Its losses were means per target period, group or row, and the entry's `unit` now records which.
    At a single step a target period stands for an origin, so the unit is "origin". On a path it
    does not, and the unit is "period".
    """
    upgraded = _entry_of_format_1(result) if result["format"] == 1 else dict(result)
    basis = result["basis"]
    in_time = "period" if basis["task"]["path"] else "origin"
    unit = {"temporal": in_time, "grouped": "group", "random": "row"}[basis["split"]["kind"]]
    upgraded["basis"] = basis | {"unit": unit}
    if result["losses"]:
        losses = {key: value for key, value in result["losses"].items() if key != "block"}
        usual = fmean(losses["counts"])
        for name in losses.keys() & {"squared", "absolute", "metric"}:
            pairs = zip(losses[name], losses["counts"], strict=False)
            losses[name] = [mean * (count / usual) for mean, count in pairs]
        if unit == "origin":
            losses["overlap"] = math.ceil(losses["overlap"] / result["asked"]["step"])
        elif unit != "period":
            losses["overlap"] = 0
        upgraded["losses"] = losses
    return upgraded


def _entry_of_format_1(result: Mapping[str, Any]) -> dict[str, Any]:
    """Add `family`, `scheme` and `metric` to a result entry of format 1.

    The names of the model and the scheme are their labels, without any settings in brackets.
    """
    return {
        **result,
        "family": result["model"].partition("(")[0],
        "scheme": result["honest"]["name"].partition("(")[0],
        "metric": _only_metric(result["scaled"]),
    }


def _only_metric(panel: bool) -> dict[str, str]:
    """Return the `MetricLabel` fields of the metric that ranked every result in format 1.

    That is scaled RMSE if the data is a `panel`, and otherwise RMSE.
    """
    name, title = ("scaled_rmse", "Scaled RMSE") if panel else ("rmse", "RMSE")
    return {"name": name, "title": title, "loss": "squared"}


def _spacing(schemes: Sequence[Mapping[str, Any]]) -> int:
    """Give the periods between a task's origins, from the stored options of its schemes."""
    return max(int(merged(scheme["values"], scheme["literal"])["step"]) for scheme in schemes)


def _run_of_format_1(
    manifest: Mapping[str, Any], tables: Tables
) -> tuple[dict[str, pd.DataFrame], list[dict[str, Any]]]:
    """Convert a format 1 run to format 2: add the `score` columns, and outline each task."""
    copies = {
        "scores": {"score": "scaled_rmse"},
        "summary": {"score": "scaled_rmse", "score_sd": "scaled_rmse_sd"},
        "contrast": {"score_honest": "rmse_honest", "score_random": "rmse_random"},
    }
    tables = dict(tables)
    for name, columns in copies.items():
        tables[name] = tables[name].assign(
            **{new: tables[name].get(old) for new, old in columns.items()}
        )
    return tables, [_outline(manifest, tables, question) for question in manifest["questions"]]


def _outline(
    manifest: Mapping[str, Any], tables: Tables, question: Mapping[str, Any]
) -> dict[str, Any]:
    dataset, horizon = question["dataset"], question["horizon"]
    options = manifest["config"]["options"]
    option = next(option for option in options["dataset"] if option["name"] == dataset)
    settings = merged(option["values"], option["literal"])
    delay = max(int(settings["delay"].get(name, 0)) for name in as_list(settings["target"]))

    kinds = dict(_kinds(manifest, tables, question))
    temporal, grouped, random = (
        [name for name in kinds if kinds[name] == kind]
        for kind in ("temporal", "grouped", "random")
    )
    judges = (temporal or grouped) if horizon else temporal + grouped
    if not (settings["time"] or settings["group"]):
        judges = random
    return {
        **question,
        "data": _checksum(manifest, dataset, horizon),
        "overlap": max(horizon + delay, 1),
        "metric": _only_metric(question["scaled"]),
        "baselines": ["naive", "seasonal_naive", "drift"] if horizon else ["mean"],
        "schemes": {name: {"kind": kinds[name], "option": _option(name)} for name in kinds},
        "judges": judges,
        "notes": list(_notes(question)),
    }


def _kinds(
    manifest: Mapping[str, Any], tables: Tables, question: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Yield the name and kind ("temporal", "grouped" or "random") of each scheme that a task ran.

    The kind is inferred from the stored tables and config, so that no user code is imported.
    """
    folds = tables["folds"]
    if not len(folds):
        return
    folds = folds[
        (folds["dataset"] == question["dataset"]) & (folds["horizon"] == question["horizon"])
    ]
    targets = {
        o["name"]: o["values"]["_target_"] for o in manifest["config"]["options"]["validation"]
    }
    honest = {question["leading"], *tables["contrast"]["honest"]}
    for name in question["validations"]:
        if not len(cutoffs := folds.loc[folds["validation"] == name, "cutoff"]):
            continue
        if (cutoffs != "").any():
            yield name, "temporal"
        elif name in honest or targets[_option(name)] == "outsample.schemes.Grouped":
            yield name, "grouped"
        else:
            yield name, "random"


def _option(scheme: str) -> str:
    return scheme.partition(" beside ")[0]


def _checksum(manifest: Mapping[str, Any], dataset: str, horizon: int) -> str:
    """Return the checksum that the manifest records for a dataset's table at this horizon.

    A dataset can have two tables: one for horizon 0, and one for all other horizons.
    """
    tables = [table["sha256"] for table in manifest["data"] if table["dataset"] == dataset]
    horizons = [q["horizon"] for q in manifest["questions"] if q["dataset"] == dataset]
    if len(tables) == len(distinct := list(dict.fromkeys(horizons))):
        return tables[distinct.index(horizon)]
    return tables[(horizon == 0) != (horizons[0] == 0)]


def _notes(question: Mapping[str, Any]) -> Iterator[dict[str, str]]:
    for text in question["notes"]:
        for words, code in WARNINGS.items():
            if words in text:
                yield {"code": code, "text": text, "severity": "warning"}
    for text in question["footnotes"]:
        if not text.startswith(REWRITTEN_FOOTNOTES):
            yield {"code": "footnote", "text": text, "severity": "info"}
