"""A question's results as tables for people to read."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from outsample.report.asked import Asked
from outsample.report.page import Columns, Entry, Listing, figure, listing
from outsample.report.searches import against_control, setting_text, steadiness
from outsample.report.terminal import error_text, flattery_texts
from outsample.report.verdict import SIGNIFICANT, entrant, number, p_value, percent
from outsample.scoring.compare import Row
from outsample.scoring.searches import CONTROL

VERY_SIGNIFICANT = 0.01
SIGNS = (
    f"† p < {SIGNIFICANT} and ‡ p < {VERY_SIGNIFICANT} for being better than every baseline "
    "(Diebold–Mariano, Holm-adjusted)."
)


def results_listing(asked: Asked) -> Listing:
    cells = {(entrant(row), row["validation"]): row for row in asked.rows("summary")}
    anywhere = {entrant(row): row for row in (*asked.ranked, *asked.rows("summary"))}
    ranked = {entrant(row): row for row in asked.ranked}
    leaders = [ranked.get(name, {}) for name in anywhere]
    contrast = {entrant(row): row for row in asked.contrast}
    pairs = [contrast.get(name) for name in anywhere]
    like = _like(asked.ranked, asked.score)
    columns: Columns = {"Model": [Entry(asked.label(row)) for row in anywhere.values()]}
    for scheme, label in asked.schemes.items():
        own = [cells.get((name, scheme)) for name in anywhere]
        columns[f"{asked.score_name}, {label}"] = [_score(asked, row, like) for row in own]
    columns |= {
        "Skill": [figure(row.get("skill"), percent) for row in leaders],
        "p": [
            figure(row["p_baselines"], p_value) if row.get("beats_baselines") else ""
            for row in leaders
        ],
        "Confidence set": [
            {True: "in", False: "out"}.get(row.get("in_mcs", ""), "") for row in leaders
        ],
        "Coverage": [figure(row.get("coverage"), percent) for row in leaders],
        **_optimism(pairs),
    }
    caption = f"Skill is the error saved against the best baseline {asked.under}."
    if asked.contrast:
        random = asked.schemes[asked.contrast[0]["validation"]]
        caption += f" Optimism is how much lower {random} makes the error look."
    return _with_legend(listing("results", "Results", columns, caption), asked)


def scores_listing(asked: Asked) -> Listing:
    """The other scores, under the leading scheme."""
    rows = asked.ranked
    columns: Columns = {"Model": list(map(asked.label, rows))}
    headings = {"rmse": "RMSE", "mae": "MAE", "mase": "MASE", "r2": "R²", "winkler": "Winkler"}
    for key, heading in headings.items():
        like = 1.0 if key == "r2" else _like(rows, key)
        columns[heading] = [
            "" if math.isnan(row[key]) else Entry(error_text(row, key, like), row[key])
            for row in rows
        ]
    for key, heading in {"n": "Test samples", "fits": "Fits", "seeds": "Seeds"}.items():
        columns[heading] = [figure(row[key], "{:,.0f}".format) for row in rows]
    return _with_legend(listing("scores", f"Scores {asked.under}", columns), asked)


def contrast_listing(asked: Asked) -> Iterator[Listing]:
    """Every pair of schemes, if there are more than the results show."""
    rows = asked.rows("contrast")
    if len(rows) > len(asked.contrast):
        write = partial(number, like=_like(rows, "rmse_honest"))
        columns = {
            "Model": list(map(asked.label, rows)),
            "Honest scheme": [row["honest"] for row in rows],
            "Random scheme": [asked.schemes[row["validation"]] for row in rows],
            "Shared samples": [figure(row["n"], "{:,.0f}".format) for row in rows],
            f"{asked.score_name}, honest": [figure(row["rmse_honest"], write) for row in rows],
            f"{asked.score_name}, random": [figure(row["rmse_random"], write) for row in rows],
            **_optimism(rows),
        }
        yield _with_legend(listing("contrast", "Every pair of schemes", columns), asked)


def search_listings(asked: Asked) -> Iterator[Listing]:
    if rows := asked.rows("optimizers", asked.scheme):
        loss = partial(number, like=_like(rows, "average_fitness"))
        measures: dict[str, tuple[str, Callable[[float], str]]] = {
            "Inner loss": ("average_fitness", loss),
            "Best": ("best_fitness", loss),
            "Worst": ("worst_fitness", loss),
            "SD": ("sd_fitness", loss),
            "Outer loss": ("outer", loss),
            "Features": ("average_size", "{:.1f}".format),
            "At optimum": ("at_optimum", percent),
            "Mean rank": ("rank_inner", "{:.1f}".format),
        }
        columns: Columns = {
            "Search": [f"{asked.label(row)}, {row['stage']}" for row in rows],
            **{
                heading: [figure(row.get(key), write) for row in rows]
                for heading, (key, write) in measures.items()
            },
            f"Against {CONTROL} (p)": list(map(against_control, rows)),
        }
        caption = (
            "The inner loss is the one that a search lowers, and the outer loss is on the test "
            "rows. Means over searches; p is Wilcoxon's, Holm-adjusted."
        )
        yield listing("searches", f"Searches {asked.under}", columns, caption)
    if rows := [r for r in asked.rows("stability", asked.scheme) if r["stage"] == "settings"]:
        settings: Columns = {
            "Search": list(map(asked.label, rows)),
            "Setting": [row["name"] for row in rows],
            "Chosen": [setting_text(row["value"]) for row in rows],
            "Across searches": list(map(steadiness, rows)),
            "Untuned": [setting_text(row["configured"]) for row in rows],
        }
        yield listing("settings", f"Settings chosen {asked.under}", settings)


def overview_listing(asked: Sequence[Asked]) -> Listing:
    """A row per question, with its winner."""
    winners = [own.ranked[0] if own.ranked else {} for own in asked]
    pairs = list(zip(asked, winners, strict=True))
    contrasts = [
        next((c for c in own.contrast if entrant(c) == entrant(row)), None) for own, row in pairs
    ]
    columns: Columns = {
        "Question": [figure(at, str) for at in range(1, len(asked) + 1)],
        "Run": [own.run for own in asked],
        "Dataset": [own.entry["dataset"] for own in asked],
        "Horizon": [figure(own.entry["horizon"], str) for own in asked],
        "Scheme": [_scheme(own) for own in asked],
        "Best": [own.label(row) if row else "" for own, row in pairs],
        "RMSE": [_score(own, None if own.entry["scaled"] else row, None) for own, row in pairs],
        "Scaled RMSE": [
            _score(own, row if own.entry["scaled"] else None, None) for own, row in pairs
        ],
        "Skill": [figure(row.get("skill"), percent) for row in winners],
        **_optimism(contrasts),
    }
    return _with_legend(listing("overview", "The best of each question", columns), *asked)


def merged_listing(asked: Sequence[Asked]) -> Listing:
    """The entrants of several runs that asked the same of the same data."""
    first = asked[0]
    pairs = [(own, row) for own in asked for row in own.ranked]
    pairs.sort(key=lambda pair: pair[1][first.score])
    like = _like([row for _, row in pairs], first.score)
    columns: Columns = {
        "Model": [own.label(row) for own, row in pairs],
        "Run": [own.run for own, _ in pairs],
        first.score_name: [_score(own, row, like, bold=False) for own, row in pairs],
        "Skill": [figure(row["skill"], percent) for _, row in pairs],
        **{
            heading: [figure(row[key], "{:,.0f}".format) for _, row in pairs]
            for heading, key in (("Test samples", "n"), ("Fits", "fits"), ("Seeds", "seeds"))
        },
    }
    caption = f"Across runs {first.under}, whose settings may differ. Tests are within each run."
    return _with_legend(listing("merged", first.entry["question"], columns, caption), *asked)


def _like(rows: Sequence[Row], key: str) -> float | None:
    """The value whose digits a column follows."""
    return min((row[key] for row in rows if row[key] > 0), default=None)


def _scheme(asked: Asked) -> Entry:
    label = asked.schemes[asked.scheme]
    unchecked = " (no honest scheme)" * (not asked.entry["ranking"] and label == asked.scheme)
    return Entry(label + unchecked, alarm=label != asked.scheme)


def _score(asked: Asked, row: Row | None, like: float | None, bold: bool = True) -> Entry:
    if not row or row["status"] != "ok":
        text = error_text(row or None, asked.score, like)
        return Entry(text, alarm=text == "failed")
    leads = row["validation"] == asked.scheme and not row["leaky"]
    p = row["p_baselines"] if leads else math.nan
    return Entry(
        error_text(row, asked.score, like or row[asked.score]),
        row[asked.score],
        "‡" if p < VERY_SIGNIFICANT else "†" if p < SIGNIFICANT else "",
        strong=bold and leads and row["rank"] == 1,
        alarm=row["leaky"],
    )


def _optimism(rows: Sequence[Row | None]) -> Columns:
    texts = list(zip(rows, map(flattery_texts, rows), strict=True))
    return {
        "Optimism (95% interval)": [
            Entry(t[0], row["optimism"]) if row else "" for row, t in texts
        ],
        "Rank → random": [Entry(t[1], row["rank_honest"]) if row else "" for row, t in texts],
    }


def _with_legend(table: Listing, *asked: Asked) -> Listing:
    """The caption also explains each sign in the table, so that an exported one stands alone."""
    entries = [entry for row in table.rows for entry in row]
    parts = [table.caption]
    parts += ["Mean ± standard deviation over seeds."] * any("±" in e.text for e in entries)
    parts += [SIGNS] * any(entry.mark for entry in entries)
    if any(entry.text.endswith(" *") for entry in entries):
        parts += {n: 0 for own in asked for n in own.entry["footnotes"] if n.startswith("* ")}
    return Listing(table.name, table.title, table.headings, table.rows, " ".join(parts).strip())
