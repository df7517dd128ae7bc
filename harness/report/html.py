"""The page of a run, or of several."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from outsample.data_contracts.wording import counted, listed
from outsample.report import listings
from outsample.report.asked import Asked, PredictionsOf, questions
from outsample.report.charts import Chart
from outsample.report.page import ALARMS, Listing, Section, render_page
from outsample.report.prediction_charts import prediction_charts
from outsample.report.score_charts import certainty_charts, contrast_charts, horizon_chart
from outsample.report.search_charts import search_charts
from outsample.report.verdict import NEGLIGIBLE, SIGNIFICANT

MOST_CHARTED = 12
"""Questions that get charts in a run's own page, which every run has to wait for."""
MOST_OPEN = 3


def run_page(
    tables: Mapping[str, pd.DataFrame], manifest: Mapping[str, Any], predictions: PredictionsOf
) -> str:
    """`tables` are the run's, by file stem. The page asks for only a few cells' predictions."""
    asked = questions(tables, manifest, predictions=predictions)
    return report_page(asked, [*result_sections(asked, MOST_CHARTED), sources([manifest])])


def report_page(asked: Sequence[Asked], sections: Sequence[Section]) -> str:
    datasets = listed(list({own.entry["dataset"]: 0 for own in asked}))
    return render_page(f"{datasets}: outsample report", sections, f"outsample report: {datasets}")


def result_sections(asked: Sequence[Asked], charted: int) -> list[Section]:
    """An overview if there are several questions, and then a section for each."""
    several = len(asked) > 1
    sections = [_overview(asked, charted)] if several else []
    for at, own in enumerate(asked):
        title = f"{at + 1}. " * several + f"{own.run}: " * bool(own.run) + own.entry["question"]
        notes = list(own.entry["footnotes"])
        blocks = list(_blocks(own, at < charted))
        notes = [note for note in notes if note not in blocks[0].caption]
        if at >= charted:
            notes.append("`outsample report` draws the charts of every question.")
        sentences = own.entry["verdict"]
        sections.append(Section(title, sentences, blocks, notes, len(asked) > MOST_OPEN))
    return sections


def sources(manifests: Sequence[Mapping[str, Any]]) -> Section:
    notes = []
    for manifest in manifests:
        for data in manifest["data"]:
            size = f"{counted(data['rows'], 'row')}, SHA-256 {data['sha256'][:12]}"
            notes.append(f"{data['dataset']}: {size}. {data['credit']}".strip())
        packages = ", ".join(f"{name} {own}" for name, own in manifest["packages"].items())
        notes += [
            f"Seeds: {listed(manifest['seeds'])}.",
            f"Python {manifest['python']}, {packages}",
        ]
    return Section("Data and versions", notes=list(dict.fromkeys(notes)))


def _blocks(asked: Asked, charted: bool) -> Iterator[Chart | Listing]:
    yield listings.results_listing(asked)
    if not asked.ranked:
        return
    if charted:
        yield from contrast_charts(asked)
        yield from prediction_charts(asked)
        yield from certainty_charts(asked)
    yield listings.scores_listing(asked)
    yield from listings.contrast_listing(asked)
    yield from listings.search_listings(asked)
    if charted:
        yield from search_charts(asked)


def _overview(asked: Sequence[Asked], charted: int) -> Section:
    same: dict[tuple[str, ...], list[Asked]] = defaultdict(list)
    ahead: dict[tuple[str, ...], list[Asked]] = defaultdict(list)
    for own in (own for own in asked if own.ranked):
        same[own.data, own.entry["question"], own.under].append(own)
        if own.entry["horizon"]:
            ahead[own.run, own.entry["dataset"], own.under].append(own)
    blocks: list[Chart | Listing] = [listings.overview_listing(asked)]
    blocks += [
        listings.merged_listing(own) for own in same.values() if len({o.run for o in own}) > 1
    ]
    blocks += [horizon_chart(own) for own in ahead.values() if len(own) > 1][:charted]
    return Section(counted(len(asked), "question"), list(_tally(asked)), blocks)


def _tally(asked: Sequence[Asked]) -> Iterator[str]:
    """What the questions' own verdicts add up to."""
    summaries = [own.rows("summary") for own in asked]

    def where(flags: Sequence[bool]) -> str:
        numbers = [at + 1 for at, flag in enumerate(flags) if flag]
        return f"question{'s' * (len(numbers) > 1)} {listed(numbers)}" if numbers else ""

    if found := where([any(row["leaky"] for row in rows) for rows in summaries]):
        yield f"LEAKY: a leak is switched on in {found}, so those scores are not honest."
    if found := where([any(row["status"] == "failed" for row in rows) for rows in summaries]):
        yield f"FAILED: some cells of {found}."
    yield from {
        sentence.replace(":", f" for {own.entry['dataset']}:", 1): 0
        for own in asked
        for sentence in own.entry["verdict"]
        if sentence.startswith("WARNING")
    }
    if len(asked) <= MOST_OPEN:
        for at, own in enumerate(asked):
            sentences = [s for s in own.entry["verdict"] if not s.startswith(ALARMS)]
            subject = (
                f"{own.run}: " * bool(own.run)
                + f"{own.entry['dataset']} at horizon {own.entry['horizon']}"
            )
            yield f"{at + 1}. {subject}. {' '.join(sentences)}"
        return
    judged = [own.ranked if own.entry["ranking"] else [] for own in asked]
    if found := where([not rows for rows in judged]):
        yield f"There is no honest score in {found}."
    if not any(judged):
        return
    beaten = where([any(row["beats_baselines"] for row in rows) for rows in judged])
    sure = where([any(row["p_baselines"] < SIGNIFICANT for row in rows) for rows in judged])
    if beaten:
        yield f"A model beats the best baseline in {beaten}, and significantly in {sure or 'none'}."
    else:
        yield "No model beats the best baseline in any question."
    if any(own.contrast for own in asked):
        clear = where([any(row["low"] > NEGLIGIBLE for row in own.contrast) for own in asked])
        yield f"A random split clearly flatters some model in {clear or 'no question'}."
