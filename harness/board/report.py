"""Lay out a leaderboard as sections, for the terminal, Markdown and HTML."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from outsample.board.differences import as_word, basis_changes
from outsample.board.entry import ResultEntry
from outsample.board.fill import DatasetPlan, Plan, read_plan
from outsample.board.folder import Board
from outsample.board.overall import FEWEST_DATASETS, Estimate, overall
from outsample.board.standings import Place, Ranking, Unranked, divisor_refits, rankings
from outsample.data_contracts.dataset import as_list
from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import counted, listed
from outsample.report.document import Columns, Entry, Listing, Section, Sentence, figure, listing
from outsample.report.numbers import number, percent, with_interval
from outsample.report.verdict import MARKS
from outsample.scoring.standings import CONFIDENCE
from outsample.scoring.statistics import SIGNIFICANT

SHORT = 8
"""How many characters of an entry's name are shown."""
NARROW_WITHOUT = ("Added", "Seconds", "Seeds", "Fits", "Under random", "Own choices", "Optimism")
"""The columns of a ranking that are dropped, in this order, to fit a narrow terminal."""
LEGEND = (
    "Rank is by the honest score, averaged over seeds. Unless a question names its metric, that is "
    "the RMSE, and on a panel errors are scaled per series.",
    "Skill is the error saved against the best baseline. † marks a model that is significantly "
    f"better than every baseline (Holm-adjusted p < {SIGNIFICANT}).",
    f"Set is the {CONFIDENCE:.0%} model confidence set: those that cannot be told from the best.",
    "Optimism is how much lower a random split makes the error look, with its 95% interval. "
    "Rank → random is among the models that ran under both schemes.",
    "Variants counts the configs of that model that were added for the question, retracted ones "
    "too. The best of many flatters it.",
    "Own choices are the settings that differ from the built-in ones, such as fewer refits for a "
    "slow model. Seconds are those of the honest cells, on the author's machine.",
    "A version is the fingerprint of the data, task, splits and metric definitions. Only entries "
    "of one version rank together.",
)


def board_sections(board: Board, dataset: str | None = None) -> list[Section]:
    """Lay out a whole board, or only the questions and claims on one dataset."""
    plan = read_plan(board.folder) or Plan()
    shown = [r for r in rankings(board) if dataset in (None, r.first.basis.dataset)]
    current = [ranking for ranking in shown if not ranking.newer]
    sections = [] if dataset else [_overview(current, plan)]
    older = [ranking for ranking in shown if ranking.newer]
    sections += [_version(ranking, plan) for ranking in (*current, *older)]
    sections += _claims(board, dataset)
    return [*sections, Section("How to read the tables", notes=LEGEND)] if shown else sections


def _overview(current: Sequence[Ranking], plan: Plan) -> Section:
    """Build a leaderboard's opening section from each question's current ranking.

    It shows the best model on each question, and each model's results averaged across datasets.
    """
    ranked = [ranking for ranking in current if ranking.places]
    if not ranked:
        sentence = "No results rank yet. Add a run with `outsample leaderboard add DIR`."
        return Section("Leaderboard", [sentence])
    significant = sum(any(_significant(place) for place in ranking.places) for ranking in ranked)
    sentences = [
        f"On {significant} of {counted(len(ranked), 'question')}, a model is significantly better "
        "than every baseline."
    ]
    sentences += dict.fromkeys(
        f"{ranking.first.basis.dataset}: {caution}"
        for ranking in ranked
        for caution in _cautions(ranking, plan)
    )
    blocks = [_leaders(ranked)]
    for title, is_forecast in (("Forecasting", True), ("Estimating separate rows", False)):
        alike = [r for r in ranked if bool(r.first.basis.task.get("horizon")) == is_forecast]
        if len({ranking.first.basis.dataset for ranking in alike}) > 1:
            blocks.append(_across(f"{title}, across datasets", alike))
    return Section("Leaderboard", sentences, blocks)


def _leaders(ranked: Sequence[Ranking]) -> Listing:
    leaders = [ranking.places[0] for ranking in ranked]
    columns: Columns = {
        "Question": [title_of(ranking) for ranking in ranked],
        "Lowest honest error": [_model(place) for place in leaders],
        "Skill": [_skill(place) for place in leaders],
        "In the set": [
            Entry(f"{count} of {len(ranking.places)}" if count else "", count)
            for ranking in ranked
            for count in [sum(bool(place.standing.in_mcs) for place in ranking.places)]
        ],
        "First under a random split": [
            next((p.entry.label for p in ranking.places if p.ranks and p.ranks[1] == 1), "")
            for ranking in ranked
        ],
    }
    return listing("leaders", "Leaders", columns)


def _across(title: str, ranked: Sequence[Ranking]) -> Listing:
    """Tabulate each model's win rate and mean skill across datasets.

    `ranked` has a ranking for each question to include.
    """
    rows = overall(ranked)
    total = len({ranking.first.basis.dataset for ranking in ranked})
    marked = {
        p.entry.family: p.entry for ranking in ranked for p in ranking.places if p.entry.marks
    }
    columns: Columns = {
        "Model": [
            _starred(row.model, marked[row.model]) if row.model in marked else row.model
            for row in rows
        ],
        "Win rate (95% interval)": [_estimate(row.wins) for row in rows],
        "Mean skill (95% interval)": [_estimate(row.skill) for row in rows],
        "Datasets": [Entry(f"{len(row.datasets)} of {total}", len(row.datasets)) for row in rows],
        "Failures": [figure(row.failures or None, str, alarm=True) for row in rows],
    }
    caption = (
        "Each model by its best variant. The win rate is its share of pairwise wins, and a failure "
        f"loses. Intervals resample whole datasets, and need {FEWEST_DATASETS}. Means over "
        "different datasets are not comparable."
    )
    return listing("across", title, columns, caption)


def _version(ranking: Ranking, plan: Plan) -> Section:
    """Build the section for one ranking: its table, its warnings and its notes.

    A ranking on superseded data or metric definitions is titled "Older", and is collapsed.
    """
    first, title = ranking.first, f"{title_of(ranking)}, version {ranking.version}"
    sentences = [first.question, *_cautions(ranking, plan)]
    if first.basis.unit == "series":
        sentences.append("The tests are across series, so they speak only of this test period.")
    if newer := ranking.newer:
        title = f"Older: {title}"
        changed = ["data"] if first.basis.data != newer.first.basis.data else []
        changed += [change.key for change in basis_changes(first, newer.first)]
        sentences.append(
            f"These entries do not rank with those of version {newer.version}, which has other "
            f"{listed(changed)}."
        )
    notes: list[Sentence] = list(_unranked(ranking))
    if not newer and (dataset_plan := plan.datasets.get(first.basis.dataset)):
        present = {entry.family for entry in ranking.entries.values()}
        for part in dataset_plan.left_out:
            if lacking := [model for model in part.models if model not in present]:
                notes.append(f"Left out: {listed(lacking, 20)}. {part.why}")
    signed: dict[str, list[str]] = defaultdict(list)
    for place in ranking.places:
        words = [place.entry.author and f"Added by {place.entry.author}", place.entry.note]
        signed[". ".join(filter(None, words))].append(f"{place.entry.label} ({place.name[:SHORT]})")
    notes += [f"{listed(labels, 100)}: {words}" for words, labels in signed.items() if words]
    notes += [t["credit"] for t in first.manifest.get("data", ()) if t.get("credit")]
    blocks = [_places(ranking)] if ranking.places else []
    return Section(title, sentences, blocks, notes, folded=bool(newer))


def _cautions(ranking: Ranking, plan: Plan) -> list[str]:
    caution = plan.datasets.get(ranking.first.basis.dataset, DatasetPlan()).caution
    return [*ranking.first.warnings, caution] if caution else ranking.first.warnings


def _places(ranking: Ranking) -> Listing:
    """Build the table of a ranking, with a row for each ranked entry."""
    places = ranking.places
    entries, score = [p.entry for p in places], ranking.first.metric.title
    write = partial(number, like=places[0].standing.score or None)
    columns: Columns = {
        "Rank": [figure(place.standing.rank, str) for place in places],
        "Model": [_model(place) for place in places],
        score: [figure(place.standing.score, write) for place in places],
        "Skill": [_skill(place) for place in places],
        "Set": [{True: "in", False: "out", None: ""}[place.standing.in_mcs] for place in places],
        "Under random": [_random_error(entry, write) for entry in entries],
        "Rank → random": [
            Entry("{} → {}".format(*p.ranks), p.ranks[1]) if p.ranks else "" for p in places
        ],
        "Optimism": [_optimism(entry) for entry in entries],
        "On later periods (skill, samples)": [_since(entry, write) for entry in entries],
        "Variants": [figure(place.variants, str) for place in places],
        "Seeds": [figure(len(entry.honest.seeds), str) for entry in entries],
        "Fits": [figure(entry.honest.fits, "{:,}".format) for entry in entries],
        "Seconds": [figure(entry.honest.seconds, "{:,.1f}".format) for entry in entries],
        "Own choices": [_choices(entry.choices) for entry in entries],
        "Entry": [place.name[:SHORT] for place in places],
        "Added": [entry.added[:10] for entry in entries],
    }
    return replace(listing("ranking", "Ranking", columns), expendable=NARROW_WITHOUT)


def _unranked(ranking: Ranking) -> Iterator[Note]:
    """Yield a note for each reason that entries have no rank, naming those entries."""
    by_reason: dict[Unranked, set[str]] = defaultdict(set)
    for name, why in ranking.unranked.items():
        entry = ranking.entries[name]
        error = ""
        if entry.honest.error is not None:
            error = f", {entry.metric.title} {number(entry.honest.error)}"
        applies = entry.honest.status != "not_applicable"
        by_reason[why].add(f"{entry.label} ({name[:SHORT]}{error})" if applies else entry.label)
    for why, labels in sorted(by_reason.items()):
        text = f"{why.heading}: {listed(sorted(labels), 100)}"
        text = f"{text} — {why.reason}" if why.reason else text
        yield Note(why.status, text, "warning" if why.status in ("failed", "leaky") else "info")


def _claims(board: Board, dataset: str | None) -> list[Section]:
    retracted = board.retractions
    claims = {
        name: claim for name, claim in board.claims.items() if dataset in (None, claim.dataset)
    }
    newest = {claim.title: name for name, claim in claims.items() if name not in retracted}
    verdicts = []
    for name, claim in claims.items():
        verdict = claim.verdict.replace("_", " ")
        if name in retracted:
            verdict = f"retracted: {retracted[name].note}"
        elif newest[claim.title] != name:
            verdict += " (an earlier audit)"
        verdicts.append(verdict)
    columns: Columns = {
        "Source": [claim.title for claim in claims.values()],
        "Dataset": [claim.dataset for claim in claims.values()],
        "Best printed figures": ["; ".join(claim.printed) for claim in claims.values()],
        "Audit's verdict": [Entry(verdict, strong=True) for verdict in verdicts],
        "Entry": [name[:SHORT] for name in claims],
    }
    caption = "The figures are as printed, under each source's own protocol, so they do not rank."
    blocks = [listing("claims", "Audits", columns, caption)]
    notes = [f"{name[:SHORT]}: {' '.join(claim.reasons)}" for name, claim in claims.items()]
    return [Section("Published claims", blocks=blocks, notes=notes)] if claims else []


def title_of(ranking: Ranking) -> str:
    """Name a ranking's question: its dataset, horizon and scheme, and any metric but RMSE."""
    entry = ranking.first
    task, parts = entry.basis.task, [entry.basis.dataset]
    if horizon := task.get("horizon"):
        steps = f"steps {task.get('first_step', 1)} to {horizon}"
        parts.append(steps if task.get("path") else f"horizon {horizon}")
    if "align" in task:
        parts.append("each series at its end")
    parts.append(entry.scheme)
    parts += [f"refit={as_word(refit)}" for refit in divisor_refits(entry)]
    if entry.metric.loss != "squared" or "weight" in task:
        levels = as_list(entry.asked.get("quantiles"))
        at = f" at {counted(len(levels), 'quantile')}" if levels else ""
        parts.append(f"by {entry.metric.title}{at}")
    return ", ".join(parts)


def _model(place: Place) -> Entry:
    entry = place.entry
    label = f"{entry.label} (baseline)" if entry.baseline else entry.label
    return replace(_starred(label, entry), strong=place.standing.rank == 1)


def _starred(label: str, entry: ResultEntry) -> Entry:
    """Make a table cell of a model's label, starred and with a footnote if the entry has caveats.

    The caveats are in `entry.marks`, such as that the model is pretrained.
    """
    legend = tuple(f"* {entry.family}: {MARKS.get(mark, mark)}." for mark in entry.marks)
    return Entry(f"{label} *" if legend else label, legend=legend)


def _significant(place: Place) -> bool:
    return bool(place.standing.p_baselines < SIGNIFICANT)


def _skill(place: Place) -> Entry:
    return figure(place.standing.skill, percent, mark="†" if _significant(place) else "")


def _estimate(estimate: Estimate) -> Entry:
    return figure(estimate.mean, partial(with_interval, low=estimate.low, high=estimate.high))


def _random_error(entry: ResultEntry, write: partial[str]) -> Entry:
    if entry.random and entry.random.status != "failed":
        return figure(entry.random_error, write)
    return Entry("failed" if entry.random else "", alarm=True)


def _optimism(entry: ResultEntry) -> Entry:
    figures = [getattr(entry.optimism, key, None) for key in ("optimism", "low", "high")]
    return _estimate(Estimate(*(math.nan if value is None else value for value in figures)))


def _since(entry: ResultEntry, write: partial[str]) -> Entry:
    """Make the table cell that shows how a model did on data newer than its original run.

    It holds the error, formatted by `write`, with the skill and the sample count. It is empty if
    the entry has no such score.
    """
    if not (since := entry.since) or since.error is None:
        return Entry("")
    skill = "" if since.skill is None else f"{percent(since.skill)}, "
    return Entry(f"{write(since.error)} ({skill}{since.n:,})", since.error)


def _choices(choices: Mapping[str, object]) -> str:
    return ", ".join(f"{key}={as_word(value)}" for key, value in choices.items())
