"""A task's results as tables for people to read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from outsample.report.document import Columns, Entry, Listing, figure, listing
from outsample.report.numbers import level_percent, number, p_value, percent, with_interval
from outsample.report.terminal import MOST_ROWS
from outsample.report.verdict import mark_legend
from outsample.scoring.statistics import ROUNDING, SIGNIFICANT
from outsample.scoring.task_result import Row, TaskResult, entrant

VERY_SIGNIFICANT = 0.01
SIGNS = (
    f"† p < {SIGNIFICANT} and ‡ p < {VERY_SIGNIFICANT} for being better than every baseline "
    "(Holm-adjusted)."
)
SPREAD = "Mean ± standard deviation over seeds."
SCORE_HEADINGS = {
    **{"rmse": "RMSE", "mae": "MAE", "mase": "MASE", "rmsse": "RMSSE", "wape": "WAPE"},
    **{"smape": "sMAPE", "bias": "Bias", "r2": "R²", "wql": "WQL", "sql": "SQL"},
    "winkler": "Winkler",
}
"""The heading of each column of summary.csv that the table of scores shows."""


def results_listing(result: TaskResult, brief: bool = False) -> Listing:
    """Tabulate each model's score under every scheme, with its skill and its optimism.

    `brief` shortens the table for a terminal. It keeps only the best models and the baselines, and
    drops the confidence set column, the scores' footnote marks and the explanatory caption.
    """
    summary = {(entrant(row), row["validation"]): row for row in result.rows("summary")}
    ranked = {entrant(row): row for row in result.ranked}
    # The ranked models first, and then any that ran only under other schemes.
    models = {entrant(row): row for row in result.rows("summary")}
    names = list(dict.fromkeys([*ranked, *models]))
    if brief:
        names = [
            n for place, n in enumerate(names) if place < MOST_ROWS or models[n]["baseline"] is True
        ]
    leaders = [ranked.get(name, {}) for name in names]
    contrast = {entrant(row): row for row in result.contrast}
    like, line_break = _like(result.ranked, "score"), "\n" if brief else ", "

    columns: Columns = {"Model": [_model(result, ranked.get(name, models[name])) for name in names]}
    for scheme, label in result.schemes.items():
        scores = [_score(result, summary.get((name, scheme)), like) for name in names]
        if brief:
            scores = [replace(score, mark="", legend=()) for score in scores]
        columns[f"{result.outline.metric.title}{line_break}{label}"] = scores
    columns["Skill"] = [figure(row.get("skill"), percent) for row in leaders]
    columns["p"] = [
        figure(row["p_baselines"], p_value) if row.get("beats_baselines") else "" for row in leaders
    ]
    if not brief:
        membership = {True: "in", False: "out"}
        columns["Confidence set"] = [membership.get(row.get("in_mcs", ""), "") for row in leaders]
    nominal = next((row.get("nominal_coverage") for row in result.ranked), None)
    of_nominal = f"{line_break.strip(',')}of {level_percent(nominal)}" if nominal else ""
    columns[f"Coverage{of_nominal}"] = [figure(row.get("coverage"), percent) for row in leaders]
    columns |= _optimism([contrast.get(name) for name in names], "\n" if brief else " ")

    if brief:
        more = len(models) - len(names)
        return listing("results", "", columns, f"{more:,} more in summary.csv." if more else "")
    caption = f"Skill is the error saved against the best baseline {result.under}."
    if result.contrast:
        random = result.schemes[result.contrast[0]["validation"]]
        caption += f" Optimism is how much lower {random} makes the error look."
    return listing("results", "Results", columns, caption)


def scores_listing(result: TaskResult) -> Listing:
    """Tabulate each model's standard scores, such as RMSE, under the scheme that ranks them."""
    rows, metric = result.ranked, result.outline.metric.name
    columns: Columns = {"Model": [_model(result, row) for row in rows]}
    for key in (key for key in SCORE_HEADINGS if key in rows[0]):
        like = 1.0 if key in ("r2", "bias") else _like(rows, key)
        columns[SCORE_HEADINGS[key]] = [mean_and_spread(row, key, like) for row in rows]
    notes = []
    if "bias" in rows[0]:
        notes.append("WAPE, sMAPE and bias are shares: a bias of 0.1 means 10% too high in total.")
    is_shown = result.outline.scaled and metric in SCORE_HEADINGS and metric in rows[0]
    if is_shown and not all(math.isclose(r[metric], r["score"], abs_tol=ROUNDING) for r in rows):
        differs = f"{SCORE_HEADINGS[metric]} differs from the one that ranks the models"
        notes.append(f"No series is weighted or set aside here, so {differs}.")
    return listing("scores", f"Scores {result.under}", columns | _counts(rows), " ".join(notes))


def contrast_listing(result: TaskResult) -> Iterator[Listing]:
    """Yield a table of each model's optimism for every pair of an honest and a random scheme.

    Nothing is yielded if the main results table already shows the only pair.
    """
    rows, title = result.rows("contrast"), result.outline.metric.title
    if len(rows) > len(result.contrast):
        write = partial(number, like=_like(rows, "score_honest"))
        columns = {
            "Model": [_model(result, row) for row in rows],
            "Honest scheme": [row["honest"] for row in rows],
            "Random scheme": [result.schemes[row["validation"]] for row in rows],
            "Shared samples": [figure(row["n"], "{:,.0f}".format) for row in rows],
            f"{title}, honest": [figure(row["score_honest"], write) for row in rows],
            f"{title}, random": [figure(row["score_random"], write) for row in rows],
            **_optimism(rows),
        }
        yield listing("contrast", "Every pair of schemes", columns)


def overview_listing(results: Sequence[TaskResult]) -> Listing:
    """Tabulate the winner of each task."""
    winners = [(result, result.ranked[0] if result.ranked else {}) for result in results]
    columns: Columns = {
        "Question": [figure(number, str) for number in range(1, len(results) + 1)],
        "Run": [result.run for result in results],
        "Dataset": [result.outline.dataset for result in results],
        "Horizon": [Entry(steps_text(result), result.outline.horizon) for result in results],
        "Scheme": list(map(_scheme, results)),
        "Best": [_model(result, row) if row else "" for result, row in winners],
    }
    for title in dict.fromkeys(result.outline.metric.title for result in results):
        columns[title] = [
            _score(result, row, None) if result.outline.metric.title == title else ""
            for result, row in winners
        ]
    columns["Skill"] = [figure(row.get("skill"), percent) for _, row in winners]
    columns |= _optimism(
        [
            next((pair for pair in result.contrast if entrant(pair) == entrant(row)), None)
            for result, row in winners
        ]
    )
    return listing("overview", "The best of each question", columns)


def merged_listing(results: Sequence[TaskResult]) -> Listing:
    """Rank the models of several runs in one table. The runs must share a task and a metric."""
    first = results[0]
    pairs = [(result, row) for result in results for row in result.ranked]
    pairs.sort(key=lambda pair: pair[1]["score"])
    rows = [row for _, row in pairs]
    like = _like(rows, "score")
    columns: Columns = {
        "Model": [_model(result, row) for result, row in pairs],
        "Run": [result.run for result, _ in pairs],
        first.outline.metric.title: [
            replace(_score(result, row, like), strong=False) for result, row in pairs
        ],
        "Skill": [figure(row["skill"], percent) for row in rows],
        **_counts(rows),
    }
    caption = f"Across runs {first.under}, whose settings may differ. Tests are within each run."
    return listing("merged", first.outline.question, columns, caption)


def steps_text(result: TaskResult) -> str:
    """Write the steps that a task scores, as in "6" or, for a path, "13 to 36"."""
    first, horizon = result.outline.first_step, result.outline.horizon
    return f"{first} to {horizon}" if first < horizon else str(horizon)


def mean_and_spread(row: Row, key: str, like: float | None) -> Entry:
    """Make a table cell for the score `key` of a summary row, as "mean ± SD" over seeds.

    The SD is left out if the seeds agree. The decimals are those that would show `like` to four
    significant digits.
    """
    if not row[f"{key}_sd"] > ROUNDING * abs(row[key]):
        return figure(row[key], partial(number, like=like))
    text = f"{number(row[key], like)} ± {number(row[f'{key}_sd'], like)}"
    return Entry(text, row[key], legend=(SPREAD,))


def _like(rows: Sequence[Row], key: str) -> float | None:
    """Return the smallest positive value in column `key`, or None if there is none.

    Callers use it to choose how many decimals to show for the whole column.
    """
    return min((row[key] for row in rows if row[key] > 0), default=None)


def _model(result: TaskResult, row: Row) -> Entry:
    legend = mark_legend(result, row["model"])
    return Entry(result.label(row), faint=row["model"] in result.outline.baselines, legend=legend)


def _scheme(result: TaskResult) -> Entry:
    label = result.schemes[result.scheme]
    is_leaky = label != result.scheme
    if not (result.outline.ranking or is_leaky):
        label += " (no honest scheme)"
    return Entry(label, alarm=is_leaky)


def _score(result: TaskResult, row: Row | None, like: float | None) -> Entry:
    if not row:
        return Entry("")
    if row["status"] != "ok":
        return Entry("failed", alarm=True) if row["status"] == "failed" else Entry("n/a")
    entry = replace(mean_and_spread(row, "score", like or row["score"]), alarm=row["leaky"])
    if row["validation"] != result.scheme or row["leaky"]:
        return entry
    if row["p_baselines"] < SIGNIFICANT:
        mark = "‡" if row["p_baselines"] < VERY_SIGNIFICANT else "†"
        entry = replace(entry, mark=mark, legend=(*entry.legend, SIGNS))
    return replace(entry, strong=row["rank"] == 1)


def _counts(rows: Sequence[Row]) -> Columns:
    headings = {"n": "Test samples", "fits": "Fits", "seeds": "Seeds"}
    return {
        heading: [figure(row[key], "{:,.0f}".format) for row in rows]
        for key, heading in headings.items()
    }


def _optimism(rows: Sequence[Row | None], space: str = " ") -> Columns:
    """Make the table columns for optimism and for the change of rank under a random split.

    `space` joins the two halves of each heading, and may be a line break.
    """

    def optimism(row: Row) -> Entry:
        return figure(row["optimism"], partial(with_interval, low=row["low"], high=row["high"]))

    def ranks(row: Row) -> Entry:
        return Entry(f"{row['rank_honest']} → {row['rank_random']}", row["rank_honest"])

    return {
        f"Optimism{space}(95% interval)": [optimism(row) if row else "" for row in rows],
        f"Rank →{space}random": [ranks(row) if row else "" for row in rows],
    }
