"""Write the results of each stage of an experiment as Markdown tables, in a paper's layout."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from outsample.report.document import Columns, figure, listing
from outsample.report.listings import SCORE_HEADINGS, mean_and_spread
from outsample.report.markdown import markdown_table, markdown_text
from outsample.report.numbers import number
from outsample.scoring.task_result import entrant

SCORES = {"rmse": "RMSE", "mae": "MAE", "r2": "R²"}
SELECTION = {
    "average_error": "Average error (MAE)",
    "average_size": "Average select size",
    "average_fitness": "Average fitness",
    "best_fitness": "Best fitness",
    "worst_fitness": "Worst fitness",
    "sd_fitness": "Standard deviation of fitness",
    "distance": "Distance from the best subset",
}
LABELS = ["dataset", "model", "validation", "optimizer"]


def stages_text(
    stages: Mapping[str, Mapping[str, Any]], summary: pd.DataFrame, optimizers: pd.DataFrame
) -> str:
    """Return Markdown with a heading and result tables for each stage of an experiment.

    `stages` maps a stage's name to its description (`about`) and its `cells`. Each cell names a
    dataset, model, scheme and optimizer. The stage's tables show the matching rows of `summary`
    (the models' scores) or `optimizers` (the searches' statistics).
    """
    paragraphs = []
    for name, stage in stages.items():
        paragraphs += [f"## {markdown_text(name)}", markdown_text(stage["about"])]
        in_stage = summary.merge(pd.DataFrame(stage["cells"], columns=LABELS))
        for key, rows in in_stage.groupby(["dataset", "horizon", "validation"], sort=False):
            leaky = ", LEAKY" if rows["leaky"].any() else ""
            paragraphs.append(markdown_text("{}, horizon {}, {}{}:".format(*key, leaky)))
            searches = (
                optimizers.merge(rows[[*LABELS, "horizon"]]) if len(optimizers) else optimizers
            )
            selects = len(searches) > 1 and set(searches["stage"]) == {"features"}
            compares_selectors = selects and searches["model"].nunique() == 1
            shown = searches if compares_selectors else rows
            # Under the stage's heading, an optimizer's label need not repeat the stage.
            shown = shown.assign(optimizer=shown["optimizer"].str.replace(f"({name})", ""))
            columns = _selection(shown) if compares_selectors else _scores(shown)
            paragraphs.append(markdown_table(listing("", "", columns)))
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _scores(summary: pd.DataFrame) -> Columns:
    rows, headings = summary.sort_values("rank").to_dict("records"), dict(SCORES)
    if "rmse" in summary and not summary["scaled_rmse"].equals(summary["rmse"]):
        headings["scaled_rmse"] = "Scaled RMSE"
    metric = rows[0].get("metric", "rmse")
    if "score" in summary and metric not in (*SCORES, "scaled_rmse"):  # It orders the rows.
        headings = {"score": SCORE_HEADINGS.get(metric, metric), **headings}
    columns: Columns = {"Model": list(map(entrant, rows))}
    for key, heading in headings.items():
        columns[heading] = [
            mean_and_spread(row, key, row[key]) if row["status"] == "ok" else "" for row in rows
        ]
    columns["Note"] = list(map(_remark, rows))
    return columns


def _remark(row: dict[str, Any]) -> str:
    if row["status"] != "ok":
        return f"{row['status']}: {row['reason']}"
    return "baseline" if row["baseline"] else row["marks"]


def _selection(searches: pd.DataFrame) -> Columns:
    rows = searches.to_dict("records")
    like = dict.fromkeys(SELECTION, rows[0]["average_fitness"]) | {
        "average_size": rows[0]["average_size"]
    }
    columns: Columns = {"Measure": list(SELECTION.values())}
    for row in rows:
        columns[row["optimizer"]] = [
            figure(row[key], partial(number, like=like[key])) for key in SELECTION
        ]
    return columns
