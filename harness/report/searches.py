"""What the searches found, as small tables and sentences."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator

from outsample.data_contracts.wording import listed
from outsample.report.verdict import (
    SIGNIFICANT,
    entrant,
    maybe,
    number,
    p_value,
    percent,
    shown_scheme,
)
from outsample.scoring.answers import Answer
from outsample.scoring.compare import Row
from outsample.scoring.searches import CONTROL

MOST_CHOICES = 6
Cells = tuple[list[str], list[list[str]]]
"""Headings, and rows of text."""


def search_tables(answer: Answer) -> Iterator[Cells]:
    rows = _shown(answer, answer.searches.optimizers)
    # Of a search that selects and then tunes, the last step.
    rows = list({entrant(row): row for row in rows}.values())
    if not rows:
        return
    like = min(row["average_fitness"] for row in rows)
    columns = {
        "Inner\nloss": ("average_fitness", lambda value: number(value, like)),
        "Outer\nloss": ("outer", lambda value: number(value, like)),
        "Features": ("average_size", "{:.1f}".format),
        "Above\noptimum": ("distance", lambda value: number(value, like)),
        "At\noptimum": ("at_optimum", percent),
        "Mean\nrank": ("rank_inner", "{:.1f}".format),
    }
    cells = {heading: [maybe(row, *how) for row in rows] for heading, how in columns.items()}
    cells[f"Against {CONTROL}\n(p)"] = [against_control(row) for row in rows]
    if len({row["optimizer"] for row in rows}) == 1:
        del cells["Mean\nrank"]
    cells = {"Search": [f"{entrant(row)}, {row['stage']}" for row in rows]} | cells
    cells = {heading: values for heading, values in cells.items() if any(values)}
    yield list(cells), [list(row) for row in zip(*cells.values(), strict=True)]

    settings = [
        row for row in _shown(answer, answer.searches.stability) if row["stage"] == "settings"
    ]
    settings = [
        row for row in settings if row["value"] != row["configured"] or row["name"] != "stop_early"
    ]
    if 0 < len(set(map(entrant, settings))) <= MOST_CHOICES:
        yield (
            ["Search", "Setting", "Chosen", "Across searches", "Untuned"],
            [
                [
                    entrant(row),
                    row["name"],
                    setting_text(row["value"]),
                    steadiness(row),
                    setting_text(row["configured"]),
                ]
                for row in settings
            ],
        )


def search_sentences(answer: Answer) -> Iterator[str]:
    families: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in _shown(answer, answer.searches.optimizers):
        if not math.isnan(row.get("p_inner", math.nan)):
            families[row["model"], row["stage"]].append(row)
    for (model, stage), rows in families.items():
        found = [
            listed(
                [
                    r["optimizer"]
                    for r in rows
                    if r[f"p_{loss}"] < SIGNIFICANT and r[f"gain_{loss}"] > 0
                ],
                12,
            )
            for loss in ("inner", "outer")
        ]
        yield (
            f"For the {stage} of {model} over {rows[0]['seeds']} seeds, significantly better than "
            f"random search: {found[0] or 'none'} on the inner loss; "
            f"{found[1] or 'none'} on the test rows."
        )
    kept: dict[str, list[str]] = defaultdict(list)
    for row in _shown(answer, answer.searches.stability):
        if row["stage"] == "features" and row["share"] >= 0.5:
            kept[entrant(row)].append(f"{row['name']} ({percent(row['share'])})")
    for name, features in kept.items() if len(kept) <= MOST_CHOICES else ():
        yield f"{name} mostly keeps {listed(features, most=10)}."


def against_control(row: Row) -> str:
    if not (p := maybe(row, "p_inner", p_value)):
        return ""
    side = "better" if row["gain_inner"] > 0 else "worse"
    return f"{side if row['p_inner'] < SIGNIFICANT else 'unclear'} ({p})"


def _shown(answer: Answer, rows: list[Row]) -> list[Row]:
    scheme = shown_scheme(answer)
    return [row for row in rows if row["validation"] == scheme]


def setting_text(text: str) -> str:
    value = json.loads(text)
    return f"{value:.3g}" if isinstance(value, float) else text.strip('"')


def steadiness(row: Row) -> str:
    if row["searches"] == 1:
        return "one search"
    if math.isnan(row["share"]):
        return f"{row['lowest']:.3g} to {row['highest']:.3g}"
    return f"in {percent(row['share'])} of {row['searches']:,}"
