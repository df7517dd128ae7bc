"""The results of one or several runs as a document: in full for a page, in brief for a terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from io import StringIO
from typing import Any

from rich.console import Console

from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import counted, listed
from outsample.report import listings
from outsample.report.document import Block, Section, Sentence, is_warning
from outsample.report.page import render_page
from outsample.report.prediction_charts import prediction_charts
from outsample.report.score_charts import certainty_charts, contrast_charts, horizon_chart
from outsample.report.search_charts import search_charts
from outsample.report.searches import search_listings
from outsample.report.terminal import FILE_WIDTH, print_sections
from outsample.report.verdict import NEGLIGIBLE, footnotes, verdict
from outsample.scoring.statistics import SIGNIFICANT
from outsample.scoring.task_result import TaskResult

MOST_CHARTED = 12
"""The most tasks that get charts in the HTML report that a run writes. Charts slow the run."""
MOST_OPEN = 3


def brief_section(result: TaskResult) -> Section:
    """Build one task's short report for a terminal.

    It has the table of models, the results of any tuning or feature selection, and the conclusions.
    """
    blocks = [listings.results_listing(result, brief=True), *search_listings(result, brief=True)]
    return Section(result.outline.question, verdict(result), blocks, footnotes(result))


def results_text(results: Sequence[TaskResult]) -> str:
    """Write what a terminal would show as plain text."""
    text = StringIO()
    console = Console(file=text, width=FILE_WIDTH, force_jupyter=False, color_system=None)
    print_sections(console, list(map(brief_section, results)))
    return text.getvalue().rstrip()


def results_page(
    results: Sequence[TaskResult],
    manifests: Sequence[Mapping[str, Any]],
    sections: Sequence[Section] | None = None,
) -> str:
    """Render the HTML report of some tasks, ending with the runs' data sources and versions.

    If `sections` is not given, they are built from `results`, with charts for the first
    `MOST_CHARTED` tasks.
    """
    datasets = listed(list(dict.fromkeys(result.outline.dataset for result in results)))
    sections = [*(sections or result_sections(results, MOST_CHARTED)), _sources(manifests)]
    return render_page(f"{datasets}: outsample report", sections, f"outsample report: {datasets}")


def result_sections(results: Sequence[TaskResult], charted: int) -> list[Section]:
    """Build a report section per task, preceded by an overview if there are several tasks.

    Only the first `charted` tasks get charts.
    """
    sections = [_overview(results, charted)] if len(results) > 1 else []
    for number, result in enumerate(results, start=1):
        title = _in_run(result, result.outline.question)
        notes: list[Sentence] = list(footnotes(result))
        if number > charted:
            notes.append("`outsample report` draws the charts of every question.")
        blocks = list(_blocks(result, with_charts=number <= charted))
        title = f"{number}. {title}" if len(results) > 1 else title
        sections.append(Section(title, verdict(result), blocks, notes, len(results) > MOST_OPEN))
    return sections


def _sources(manifests: Sequence[Mapping[str, Any]]) -> Section:
    notes = []
    for manifest in manifests:
        for data in manifest["data"]:
            size = f"{counted(data['rows'], 'row')}, SHA-256 {data['sha256'][:12]}"
            notes.append(f"{data['dataset']}: {size}. {data['credit']}".strip())
        packages = ", ".join(f"{name} {version}" for name, version in manifest["packages"].items())
        notes.append(f"Seeds: {listed(manifest['seeds'])}.")
        notes.append(f"Python {manifest['python']}, {packages}")
    return Section("Data and versions", notes=list(dict.fromkeys(notes)))


def _in_run(result: TaskResult, text: str) -> str:
    return f"{result.run}: {text}" if result.run else text


def _blocks(result: TaskResult, with_charts: bool) -> Iterator[Block]:
    yield listings.results_listing(result)
    if not result.ranked:
        return
    if with_charts:
        yield from contrast_charts(result)
        yield from prediction_charts(result)
        yield from certainty_charts(result)
    yield listings.scores_listing(result)
    yield from listings.contrast_listing(result)
    yield from search_listings(result)
    if with_charts:
        yield from search_charts(result)


def _overview(results: Sequence[TaskResult], charted: int) -> Section:
    same_question: dict[tuple[object, ...], list[TaskResult]] = defaultdict(list)
    by_horizon: dict[tuple[object, ...], list[TaskResult]] = defaultdict(list)
    for result in (result for result in results if result.ranked):
        outline = result.outline
        scoring = outline.metric, _scored_levels(result), result.under
        same_question[outline.data, outline.question, scoring].append(result)
        if outline.horizon:
            by_horizon[result.run, outline.dataset, scoring].append(result)
    blocks: list[Block] = [listings.overview_listing(results)]
    for group in same_question.values():
        if len({result.run for result in group}) > 1:
            blocks.append(listings.merged_listing(group))
    blocks += [horizon_chart(group) for group in by_horizon.values() if len(group) > 1][:charted]
    return Section(counted(len(results), "question"), list(_tally(results)), blocks)


def _scored_levels(result: TaskResult) -> tuple[str, ...]:
    """Name the quantiles that the metric scores. Scores on other levels are not comparable."""
    if result.outline.metric.name not in ("pinball", "wql", "sql"):
        return ()
    filled = result.tables["scores"].dropna(axis="columns", how="all")
    return tuple(name for name in filled if name.startswith("coverage_q"))


def _tally(results: Sequence[TaskResult]) -> Iterator[Sentence]:
    """Yield the overview's sentences, which sum up the warnings and conclusions of all tasks."""

    def questions(flags: Sequence[bool]) -> str:
        numbers = [number for number, flag in enumerate(flags, start=1) if flag]
        noun = "questions" if len(numbers) > 1 else "question"
        return f"{noun} {listed(numbers)}" if numbers else ""

    summaries = [result.rows("summary") for result in results]
    if leaky := questions([any(row["leaky"] for row in rows) for rows in summaries]):
        text = f"LEAKY: a leak is switched on in {leaky}, so those scores are not honest."
        yield Note("leaky", text, "warning")
    if failed := questions([any(row["status"] == "failed" for row in rows) for rows in summaries]):
        yield Note("failed", f"FAILED: some cells of {failed}.", "warning")
    yield from dict.fromkeys(
        replace(note, text=f"WARNING for {result.outline.dataset}: {note}")
        for result in results
        for note in result.outline.notes
        if is_warning(note)
    )
    if len(results) <= MOST_OPEN:
        for number, result in enumerate(results, start=1):
            outline = result.outline
            noun = "steps" if outline.first_step < outline.horizon else "horizon"
            subject = _in_run(result, f"{outline.dataset} at {noun} {listings.steps_text(result)}")
            sentences = [str(sentence) for sentence in verdict(result) if not is_warning(sentence)]
            yield f"{number}. {subject}. {' '.join(sentences)}"
        return

    judged = [result.ranked if result.outline.ranking else [] for result in results]
    if unjudged := questions([not rows for rows in judged]):
        yield f"There is no honest score in {unjudged}."
    if not any(judged):
        return
    beaten = questions([any(row["beats_baselines"] for row in rows) for rows in judged])
    sure = questions([any(row["p_baselines"] < SIGNIFICANT for row in rows) for rows in judged])
    if beaten:
        yield f"A model beats the best baseline in {beaten}, and significantly in {sure or 'none'}."
    else:
        yield "No model beats the best baseline in any question."
    if any(result.contrast for result in results):
        flattered = [any(row["low"] > NEGLIGIBLE for row in result.contrast) for result in results]
        where = questions(flattered) or "no question"
        yield f"A random split clearly flatters some model in {where}."
