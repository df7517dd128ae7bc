"""A task's results in plain sentences."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import listed
from outsample.report.document import Sentence
from outsample.report.numbers import p_value, percent
from outsample.report.searches import search_sentences
from outsample.scoring.statistics import SIGNIFICANT
from outsample.scoring.task_result import Row, TaskResult, entrant

NEGLIGIBLE = 0.005
MOST_FAILURES = 5
MARKS = {
    "row_order_as_time": "read the rows in order as if they were periods (row_order_as_time)",
    "pretrained": "pretrained, and its training data may include the test period",
    "pooled_across_dates": "pooled over series that end on different dates, so it may learn from "
    "one series about another's test period",
}


def verdict(result: TaskResult) -> list[Sentence]:
    """Say what to conclude: any warnings, who beats the baselines, and the optimism."""
    warnings = [note for note in result.outline.notes if note.severity == "warning"]
    return [
        *_leaks(result),
        *(replace(note, text=f"WARNING: {note}") for note in warnings),
        *_skill(result),
        *_optimism(result.contrast, result.outline.baselines),
        *_failures(result.rows("scores")),
        *search_sentences(result),
    ]


def footnotes(result: TaskResult) -> list[Note]:
    """List the footnotes to a task's results, such as sample sizes and what was left out."""
    notes = [note for note in result.outline.notes if note.severity == "info"]
    for row in result.contrast[:1]:
        text = (
            f"Optimism is on {row['n']:,} shared test samples. A fit trains on "
            f"{row['n_train_honest']:,.0f} samples under {row['honest']} and "
            f"{row['n_train_random']:,.0f} under {row['validation']} on average."
        )
        if row["n_train_random"] > row["n_train_honest"]:
            text += " More data alone lowers the error."
        notes.append(Note("training_sizes", text))
    if 0 < len(result.contrast) < len(result.ranked):
        notes.append(
            Note("shared_ranks", "Ranks are among the models that ran under both schemes.")
        )
    return notes


def mark_legend(result: TaskResult, model: str) -> tuple[str, ...]:
    """Return the footnotes that explain the star after a model's name, or none if it has no star.

    There is one per caveat, such as being pretrained, and it names all the models with that caveat.
    """
    return tuple(
        f"* {listed([name for name in result.marks if mark in result.marks[name]])}: {MARKS[mark]}."
        for mark in result.marks.get(model, ())
    )


def _leaks(result: TaskResult) -> Iterator[Note]:
    if leaky := list(
        dict.fromkeys(row["validation"] for row in result.rows("summary") if row["leaky"])
    ):
        text = f"LEAKY: a leak is switched on in {listed(leaky)}, so those scores are not honest."
        yield Note("leaky", text, "warning")


def _skill(result: TaskResult) -> Iterator[str]:
    ranked, outline = result.ranked, result.outline
    baselines = [row for row in ranked if row["baseline"]]
    if not baselines:
        return
    under = f"Under {result.scheme}"
    if not outline.ranking or any(note.code == "undeclared_time" for note in outline.notes):
        under += "" if outline.leading else ", with no honest scheme to check it"
    best = baselines[0]["model"]
    winners = [row for row in ranked if row["beats_baselines"]]
    if not winners:
        if len(baselines) == len(ranked):
            yield f"{under}, the best baseline is {best}."
        else:
            yield f"{under}, no model beats the best baseline, {best}."
        return
    gains = listed([f"{entrant(row)} (by {_gain(row['skill'])})" for row in winners], most=4)
    yield f"{under}, the best baseline, {best}, is beaten by {gains}."
    significant = [entrant(row) for row in winners if row["p_baselines"] < SIGNIFICANT]
    tested = [row["p_baselines"] for row in winners if not math.isnan(row["p_baselines"])]
    untested = [entrant(row) for row in winners if math.isnan(row["p_baselines"])]
    if not tested:
        has_losses = any(row["loss"] == outline.metric.loss for row in result.rows("tests"))
        why = "see tests.csv" if has_losses else f"{outline.metric.name} has no loss per sample"
        yield f"Whether that is significant cannot be tested: {why}."
        return
    if untested:
        yield f"The gain of {listed(untested)} cannot be tested: see tests.csv."
    if significant:
        is_across = any(note.code == "across_series" for note in outline.notes)
        when = " in this test period" if is_across else ""
        yield f"Significantly better than every baseline{when}: {listed(significant)}."
    else:
        subject = "No other gain" if untested else "No gain"
        lowest = p_value(min(tested))
        yield f"{subject} is significant (lowest adjusted p {lowest}): it may be luck."


def _gain(skill: float) -> str:
    return percent(skill) if skill > NEGLIGIBLE else "under 1%"


def _optimism(rows: Sequence[Row], baselines: Sequence[str]) -> Iterator[str]:
    measured = [row for row in rows if not math.isnan(row["optimism"])]
    if not measured:
        return
    # Among real models, if there are any: a baseline has little to overfit.
    measured = [row for row in measured if row["model"] not in baselines] or measured
    certain = [row for row in measured if row["low"] > 0]
    most = max(certain or measured, key=lambda row: row["optimism"])
    if most["optimism"] < NEGLIGIBLE:
        highest = max(math.inf if row["reason"] else row["high"] for row in measured)
        doubt = ""
        if highest >= 1:
            doubt = ", but there are too few test rows to tell"
        elif highest > NEGLIGIBLE:
            doubt = f", though the intervals allow up to {percent(highest)}"
        yield f"No model scores better under a random split{doubt}."
    else:
        spread = f"no interval: {most['reason']}"
        if not most["reason"]:
            spread = f"95% interval {percent(most['low'])} to {percent(most['high'])}"
        chance = "" if certain or most["reason"] else ", which may be chance"
        others = [entrant(row) for row in certain if row is not most]
        yield (
            f"A random split makes the error of {entrant(most)} look {percent(most['optimism'])} "
            f"lower ({spread}){chance}."
            + (f" It also flatters {listed(others)}." if others else "")
        )
    honest = min(rows, key=lambda row: row["rank_honest"])
    random = min(rows, key=lambda row: row["rank_random"])
    if random["rank_honest"] > 1 and honest["rank_random"] > 1:
        yield (
            f"It would pick {entrant(random)}, which honestly ranks {random['rank_honest']} of "
            f"{len(rows)}, over {entrant(honest)}."
        )


def _failures(scores: Sequence[Row]) -> Iterator[Sentence]:
    cells: dict[str, dict[str, None]] = defaultdict(dict)
    for row in scores:
        if row["status"] == "failed":
            cells[row["reason"]][f"{entrant(row)} under {row['validation']}"] = None
    for reason, names in list(cells.items())[:MOST_FAILURES]:
        yield Note("failed", f"FAILED: {listed(list(names), most=3)}. {reason}", "warning")
    if len(cells) > MOST_FAILURES:
        yield "More cells failed: see scores.csv."
