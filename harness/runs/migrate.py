"""Convert the results of a run stored in the old format 1 to the current format, in memory.

Format 1 named no metric, did not record the kind of each scheme, and kept its notes as plain
sentences. So this is the one module that classifies a note by matching its text.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from outsample.config.options import merged
from outsample.data_contracts.dataset import as_list

WARNINGS = {
    "restates the target": "target_restated",
    "looks like a time, which a random split ignores": "undeclared_time",
    "decides this ranking": "dominant_series",
}
REWRITTEN_FOOTNOTES = ("Optimism is on ", "Ranks are among ", "* ")
"""The prefixes of stored footnotes to drop, because a report now generates them from the tables."""
Tables = Mapping[str, pd.DataFrame]


def run_of_format_1(
    manifest: Mapping[str, Any], tables: Tables
) -> tuple[dict[str, pd.DataFrame], list[dict[str, Any]]]:
    """Convert a format 1 run's tables, and its manifest's `questions`, to the current format.

    Returns the tables with the `score` columns added, and a dict of `Outline` fields for each task.
    """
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
    metric = {"name": "rmse", "title": "RMSE", "loss": "squared"}
    if question["scaled"]:
        metric |= {"name": "scaled_rmse", "title": "Scaled RMSE"}
    return {
        **question,
        "data": _checksum(manifest, dataset, horizon),
        "overlap": max(horizon + delay, 1),
        "metric": metric,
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
