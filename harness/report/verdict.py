"""A task's results in plain sentences."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from outsample.data_contracts.columns import LOOKS_LIKE_TIME
from outsample.data_contracts.task import RESTATES
from outsample.data_contracts.wording import listed
from outsample.scoring.answers import Answer
from outsample.scoring.compare import DOMINATES, Row
from outsample.specs import BASELINES

SIGNIFICANT = 0.05
NEGLIGIBLE = 0.005
MARKS = {
    "row_order_as_time": "read the rows in order as if they were periods (row_order_as_time)",
    "pretrained": "pretrained, and its training data may include the test period",
}


def entrant(row: Row) -> str:
    return row["model"] + ("" if row["optimizer"] == "none" else f" + {row['optimizer']}")


def number(value: float, like: float | None = None) -> str:
    """With the decimals that give `like`, or the value itself, four significant digits."""
    size = abs(value if like is None else like)
    if not size or not 1e-4 <= size < 1e9:
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(size)))}f}"


def percent(share: float) -> str:
    return "<-999%" if share < -9.99 else f"{round(100 * share):d}%"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def maybe(row: Row, key: str, write: Callable[[float], str]) -> str:
    return "" if math.isnan(row.get(key, math.nan)) else write(row[key])


def shown_scheme(answer: Answer) -> str:
    """The leading honest scheme, or else the first that has results."""
    rows = answer.comparison.summary
    ran = next((row for row in rows if row["status"] == "ok"), rows[0])
    return answer.comparison.leading or ran["validation"]


def leading_contrast(answer: Answer) -> list[Row]:
    """The leading scheme against the first random one."""
    rows = [row for row in answer.comparison.contrast if row["honest"] == answer.comparison.leading]
    return [row for row in rows if row["validation"] == rows[0]["validation"]]


def verdict(answer: Answer) -> list[str]:
    scheme = shown_scheme(answer)
    rows = [row for row in answer.comparison.summary if row["validation"] == scheme]
    ranked = sorted((row for row in rows if row["status"] == "ok"), key=lambda row: row["rank"])
    return [
        *_leaks(answer),
        *(f"WARNING: {note}" for note in answer.notes if _warns(note)),
        *_skill(ranked, scheme, answer.comparison.leading is not None or answer.unordered),
        *_optimism(leading_contrast(answer)),
        *_failures(answer.comparison.scores),
    ]


def footnotes(answer: Answer) -> list[str]:
    """What a careful reader also needs: sizes, and whatever was left out and why."""
    notes = [note for note in answer.notes if not _warns(note)]
    for row in leading_contrast(answer)[:1]:
        notes.append(
            f"Optimism is on {row['n']:,} shared test samples. A fit trains on "
            f"{row['n_train_honest']:,.0f} samples under {row['honest']} and "
            f"{row['n_train_random']:,.0f} under {row['validation']} on average."
            + " More data alone lowers the error."
            * int(row["n_train_random"] > row["n_train_honest"])
        )
    ranked = [r for r in answer.comparison.summary if r["validation"] == answer.comparison.leading]
    if 0 < len(leading_contrast(answer)) < sum(row["status"] == "ok" for row in ranked):
        notes.append("Ranks are among the models that ran under both schemes.")
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for row in answer.comparison.summary:
        for reason in row["reason"].split("; ") if row["status"] != "failed" else ():
            if (
                row["status"] != "ok"
                or reason.startswith(("skill", "no interval"))
                or "kept" in reason
            ):
                reasons[reason][entrant(row)] = None
    for mark, meaning in MARKS.items():
        if marked := {row["model"]: 0 for row in answer.comparison.summary if mark in row["marks"]}:
            notes.append(f"* {listed(list(marked))}: {meaning}.")
    return notes + [f"{listed(list(names))}: {reason}." for reason, names in reasons.items()]


def _warns(note: str) -> bool:
    """Whether a note puts the verdict itself in doubt."""
    return any(words in note for words in (RESTATES, LOOKS_LIKE_TIME, DOMINATES))


def _leaks(answer: Answer) -> Iterator[str]:
    if leaky := list({row["validation"]: None for row in answer.comparison.scores if row["leaky"]}):
        yield f"LEAKY: a leak is switched on in {listed(leaky)}, so those scores are not honest."


def _skill(ranked: Sequence[Row], scheme: str, honest: bool) -> Iterator[str]:
    baselines = [row for row in ranked if row["baseline"]]
    if not baselines:
        return
    under = f"Under {scheme}" if honest else f"Under {scheme}, with no honest scheme to check it"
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
        yield "Whether that is significant cannot be tested: see tests.csv."
        return
    if untested:
        yield f"The gain of {listed(untested)} cannot be tested: see tests.csv."
    if significant:
        yield f"Significantly better than every baseline: {listed(significant)}."
    else:
        lowest = f"lowest adjusted p {p_value(min(tested))}"
        yield f"No {'other ' * bool(untested)}gain is significant ({lowest}): it may be luck."


def _gain(skill: float) -> str:
    return percent(skill) if skill > NEGLIGIBLE else "under 1%"


def _optimism(rows: Sequence[Row]) -> Iterator[str]:
    measured = [row for row in rows if not math.isnan(row["optimism"])]
    if not measured:
        return
    # Among real models, if there are any: a baseline has little to overfit.
    measured = [row for row in measured if row["model"] not in BASELINES] or measured
    certain = [row for row in measured if row["low"] > 0]
    most = max(certain or measured, key=lambda row: row["optimism"])
    if most["optimism"] < NEGLIGIBLE:
        highest = max(math.inf if row["reason"] else row["high"] for row in measured)
        doubt = f", though the intervals allow up to {percent(highest)}" if highest < 1 else ""
        doubt = ", but there are too few test rows to tell" if highest >= 1 else doubt
        yield f"No model scores better under a random split{doubt * (highest > NEGLIGIBLE)}."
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
    honest, random = (
        min(rows, key=lambda row: row[rank]) for rank in ("rank_honest", "rank_random")
    )
    if random["rank_honest"] > 1 and honest["rank_random"] > 1:
        yield (
            f"It would pick {entrant(random)}, which honestly ranks {random['rank_honest']} of "
            f"{len(rows)}, over {entrant(honest)}."
        )


def _failures(scores: Sequence[Row]) -> Iterator[str]:
    reasons: dict[str, dict[str, None]] = defaultdict(dict)
    for row in scores:
        if row["status"] == "failed":
            reasons[row["reason"]][f"{entrant(row)} under {row['validation']}"] = None
    for reason, names in list(reasons.items())[:5]:
        yield f"FAILED: {listed(list(names), most=3)}. {reason}"
    if len(reasons) > 5:
        yield "More cells failed: see scores.csv."
