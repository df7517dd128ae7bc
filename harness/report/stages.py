"""An experiment's stages, each as a table laid out as papers print them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from outsample.report.export import markdown_text
from outsample.report.terminal import error_text
from outsample.report.verdict import entrant, maybe, number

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
    """Markdown. Each stage has `about`, and `cells`: the `LABELS` of its entrants."""
    lines = []
    for name, stage in stages.items():
        lines += [f"## {markdown_text(name)}", "", markdown_text(stage["about"]), ""]
        cells = pd.DataFrame(stage["cells"], columns=LABELS)
        searched = optimizers.merge(cells) if len(optimizers) else optimizers
        for key, rows in summary.merge(cells).groupby(
            ["dataset", "horizon", "validation"], sort=False
        ):
            dataset, horizon, validation = key
            leaky = ", LEAKY" * bool(rows["leaky"].any())
            lines += [markdown_text(f"{dataset}, horizon {horizon}, {validation}{leaky}:"), ""]
            own = searched.merge(rows[[*LABELS, "horizon"]]) if len(searched) else searched
            selectors = (
                len(own) > 1 and set(own["stage"]) == {"features"} and own["model"].nunique() == 1
            )
            lines += [*_markdown(list(_selection(own) if selectors else _scores(rows))), ""]
    return "\n".join(lines)


def _scores(rows: pd.DataFrame) -> Iterator[list[str]]:
    scaled = not rows["scaled_rmse"].equals(rows["rmse"]) if "rmse" in rows else False
    shown = SCORES | ({"scaled_rmse": "Scaled RMSE"} if scaled else {})
    yield ["Model", *shown.values(), "Note"]
    for row in rows.sort_values("rank").to_dict("records"):
        if row["status"] != "ok":
            yield [_name(row), *[""] * len(shown), f"{row['status']}: {row['reason']}"]
            continue
        values = ["" if pd.isna(row[key]) else error_text(row, key, row[key]) for key in shown]
        yield [_name(row), *values, "baseline" if row["baseline"] else row["marks"]]


def _selection(rows: pd.DataFrame) -> Iterator[list[str]]:
    records = rows.to_dict("records")
    yield ["Measure", *(row["optimizer"].partition("(")[0] for row in records)]
    for key, label in SELECTION.items():
        like = records[0]["average_size" if key == "average_size" else "average_fitness"]
        yield [label, *(maybe(row, key, partial(number, like=like)) for row in records)]


def _name(row: dict[str, Any]) -> str:
    return entrant(row | {"optimizer": re.sub(r"\([^=()]*\)", "", row["optimizer"])})


def _markdown(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for at, row in enumerate(rows):
        yield "| " + " | ".join(map(markdown_text, row)) + " |"
        if not at:
            yield "|" + "---|" * len(row)
