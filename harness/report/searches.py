"""Report the results of tuning and feature selection, as tables and sentences."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from outsample.data_contracts.wording import listed
from outsample.report.document import Columns, Listing, figure, listing
from outsample.report.numbers import number, p_value, percent
from outsample.scoring.searches import CONTROL
from outsample.scoring.statistics import SIGNIFICANT
from outsample.scoring.task_result import Row, TaskResult, entrant

MOST_CHOICES = 6
"""The most searches whose choices are spelled out in a terminal or a sentence."""


def search_listings(result: TaskResult, brief: bool = False) -> Iterator[Listing]:
    """Yield a table that compares a task's optimizers, and one of the settings that they chose.

    `brief` suits a terminal. It drops the caption and some columns, and omits the settings if there
    are many searches.
    """
    if not (rows := result.rows("optimizers", result.scheme)):
        return
    loss = partial(number, like=min(row["average_fitness"] for row in rows) or None)
    measures: dict[str, tuple[str, Callable[[float], str]]] = {
        "Inner loss": ("average_fitness", loss),
        "Best": ("best_fitness", loss),
        "Worst": ("worst_fitness", loss),
        "SD": ("sd_fitness", loss),
        "Outer loss": ("outer", loss),
        "Features": ("average_size", "{:.1f}".format),
        "Above optimum": ("distance", loss),
        "At optimum": ("at_optimum", percent),
        "Mean rank": ("rank_inner", "{:.1f}".format),
    }
    hidden = {"Best", "Worst", "SD"} if brief else set()
    if len({row["optimizer"] for row in rows}) == 1:
        hidden.add("Mean rank")
    columns: Columns = {"Search": [f"{result.label(row)}, {row['stage']}" for row in rows]}
    for heading, (key, write) in measures.items():
        if heading not in hidden:
            columns[heading] = [figure(row.get(key), write) for row in rows]
    columns[f"Against {CONTROL} (p)"] = list(map(_against_control, rows))
    caption = (
        "The inner loss is the one that a search lowers, and the outer loss is on the test rows. "
        "Means over searches; p is Wilcoxon's, Holm-adjusted."
    )
    yield listing("searches", f"Searches {result.under}", columns, "" if brief else caption)

    rows = [
        row
        for row in result.rows("stability", result.scheme)
        if row["stage"] == "settings"
        if row["name"] != "stop_early" or row["value"] != row["configured"]
    ]
    if rows and not (brief and len(set(map(entrant, rows))) > MOST_CHOICES):
        columns = {
            "Search": list(map(result.label, rows)),
            "Setting": [row["name"] for row in rows],
            "Chosen": [_setting(row["value"]) for row in rows],
            "Across searches": list(map(_steadiness, rows)),
            "Untuned": [_setting(row["configured"]) for row in rows],
        }
        yield listing("settings", f"Settings chosen {result.under}", columns)


def search_sentences(result: TaskResult) -> Iterator[str]:
    """Say which optimizers beat random search, and which features the searches keep."""
    tested: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in result.rows("optimizers", result.scheme):
        if not math.isnan(row.get("p_inner", math.nan)):
            tested[row["model"], row["stage"]].append(row)
    for (model, stage), rows in tested.items():
        yield (
            f"For the {stage} of {model} over {rows[0]['seeds']:.0f} seeds, significantly better "
            f"than random search: {_winners(rows, 'inner')} on the inner loss; "
            f"{_winners(rows, 'outer')} on the test rows."
        )
    kept: dict[str, list[str]] = defaultdict(list)
    for row in result.rows("stability", result.scheme):
        if row["stage"] == "features" and row["share"] >= 0.5:
            kept[entrant(row)].append(f"{row['name']} ({percent(row['share'])})")
    for name, features in kept.items() if len(kept) <= MOST_CHOICES else ():
        yield f"{name} mostly keeps {listed(features, most=10)}."


def _winners(rows: list[Row], loss: str) -> str:
    better = [row for row in rows if row[f"p_{loss}"] < SIGNIFICANT and row[f"gain_{loss}"] > 0]
    return listed([row["optimizer"] for row in better], 12) or "none"


def _against_control(row: Row) -> str:
    if math.isnan(p := row.get("p_inner", math.nan)):
        return ""
    side = "better" if row["gain_inner"] > 0 else "worse"
    return f"{side if p < SIGNIFICANT else 'unclear'} ({p_value(p)})"


def _setting(as_json: str) -> str:
    value = json.loads(as_json)
    return f"{value:.3g}" if isinstance(value, float) else as_json.strip('"')


def _steadiness(row: Row) -> str:
    if row["searches"] == 1:
        return "one search"
    if math.isnan(row["share"]):
        return f"{row['lowest']:.3g} to {row['highest']:.3g}"
    return f"in {percent(row['share'])} of {row['searches']:,}"
