"""A leaderboard as sections of sentences and tables, for the terminal, Markdown and HTML."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from outsample.board.differences import as_word, basis_changes
from outsample.board.entry import Result
from outsample.board.fill import Plan
from outsample.board.folder import Board
from outsample.board.overall import FEWEST_DATASETS, Estimate, overall
from outsample.board.standings import Place, Ranking, rankings
from outsample.data_contracts.wording import counted, listed
from outsample.report.page import Columns, Entry, Listing, Section, figure, listing
from outsample.report.verdict import MARKS, SIGNIFICANT, number, percent
from outsample.scoring.compare import CONFIDENCE

SHORT = 8
"""Characters of an entry's name that are shown."""
LEGEND = (
    "Rank is by the honest RMSE, averaged over seeds; on a panel errors are scaled per series.",
    "Skill is the error saved against the best baseline. † marks a model that is significantly "
    f"better than every baseline (Diebold–Mariano, Holm-adjusted, p < {SIGNIFICANT}).",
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


def board_sections(board: Board, plan: Plan | None, dataset: str | None = None) -> list[Section]:
    """With `dataset`, only its questions and claims."""
    every = rankings(board)
    shown = [own for own in every if dataset in (None, own.first.basis.dataset)]
    current = [own for own in shown if not own.newer]
    sections = [] if dataset else [_overview(current, plan)]
    sections += [_version(own, plan) for own in sorted(shown, key=lambda own: bool(own.newer))]
    sections += _claims(board, dataset)
    return sections + [Section("How to read the tables", notes=LEGEND)] * bool(shown)


def _overview(current: Sequence[Ranking], plan: Plan | None) -> Section:
    ranked = [own for own in current if own.places]
    if not ranked:
        sentence = "No results rank yet. Add a run with `outsample leaderboard add DIR`."
        return Section("Leaderboard", [sentence])
    sure = sum(any(_significant(place) for place in own.places) for own in ranked)
    sentences = [
        f"On {sure} of {counted(len(ranked), 'question')}, a model is significantly better than "
        "every baseline."
    ]
    sentences += {
        f"{own.first.basis.dataset}: {caution}": 0
        for own in ranked
        for caution in _cautions(own, plan)
    }
    blocks = [_leaders(ranked)]
    for title, ahead in (("Forecasting", True), ("Estimating separate rows", False)):
        own = [r for r in ranked if bool(r.first.basis.task.get("horizon")) == ahead]
        if len({ranking.first.basis.dataset for ranking in own}) > 1:
            blocks.append(_across(f"{title}, across datasets", own))
    return Section("Leaderboard", sentences, blocks)


def _leaders(ranked: Sequence[Ranking]) -> Listing:
    firsts = [own.places[0] for own in ranked]
    columns: Columns = {
        "Question": [title_of(own) for own in ranked],
        "Lowest honest error": [_model(place) for place in firsts],
        "Skill": [_skill(place) for place in firsts],
        "In the set": [
            Entry(f"{count} of {len(own.places)}" * bool(count), count)
            for own in ranked
            for count in [sum(bool(place.in_set) for place in own.places)]
        ],
        "First under a random split": [
            next((p.entry.label for p in own.places if p.ranks and p.ranks[1] == 1), "")
            for own in ranked
        ],
    }
    return listing("leaders", "Leaders", columns, " ".join(_marks(firsts)))


def _across(title: str, ranked: Sequence[Ranking]) -> Listing:
    rows, total = overall(ranked), len({own.first.basis.dataset for own in ranked})
    marked = [place for own in ranked for place in own.places if place.entry.marks]
    starred = {place.entry.family for place in marked}
    columns: Columns = {
        "Model": [row.model + " *" * (row.model in starred) for row in rows],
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
    return listing("across", title, columns, " ".join([caption, *_marks(marked)]))


def _version(ranking: Ranking, plan: Plan | None) -> Section:
    first, title = ranking.first, f"{title_of(ranking)}, version {ranking.version}"
    sentences = [first.question, *_cautions(ranking, plan)]
    if newer := ranking.newer:
        title = f"Older: {title}"
        what = ["data"] * (first.basis.data != newer.first.basis.data)
        what += [change.partition(":")[0] for change in basis_changes(first, newer.first)]
        sentences.append(
            f"These entries do not rank with those of version {newer.version}, which has other "
            f"{listed(what)}."
        )
    notes = list(_unranked(ranking))
    if plan and not newer and (planned := plan.datasets.get(first.basis.dataset)):
        present = {entry.family for entry in ranking.entries.values()}
        for part in planned.left_out:
            if lacking := [model for model in part.models if model not in present]:
                notes.append(f"Left out: {listed(lacking, 20)}. {part.why}")
    signed: dict[str, list[str]] = defaultdict(list)
    for own in ranking.places:
        words = [own.entry.author and f"Added by {own.entry.author}", own.entry.note]
        signed[". ".join(filter(None, words))].append(f"{own.entry.label} ({own.name[:SHORT]})")
    notes += [f"{listed(labels, 100)}: {words}" for words, labels in signed.items() if words]
    notes += [t["credit"] for t in first.manifest.get("data", ()) if t.get("credit")]
    blocks = [_places(ranking)] if ranking.places else []
    return Section(title, sentences, blocks, notes, folded=bool(newer))


def _cautions(ranking: Ranking, plan: Plan | None) -> list[str]:
    planned = plan.datasets.get(ranking.first.basis.dataset) if plan else None
    return [*ranking.first.warnings, *([planned.caution] if planned and planned.caution else [])]


def _places(ranking: Ranking) -> Listing:
    places = ranking.places
    entries, score = [p.entry for p in places], "Scaled RMSE" if ranking.first.scaled else "RMSE"
    write = partial(number, like=places[0].error or None)
    columns: Columns = {
        "Rank": [figure(place.rank, str) for place in places],
        "Model": [_model(place) for place in places],
        score: [figure(place.error, write) for place in places],
        "Skill": [_skill(place) for place in places],
        "Set": [{True: "in", False: "out", None: ""}[place.in_set] for place in places],
        "Under random": [
            figure(e.random.error, write)
            if e.random and e.random.status != "failed"
            else Entry("failed" if e.random else "", alarm=True)
            for e in entries
        ],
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
    return listing("ranking", "Ranking", columns, " ".join(_marks(places)))


def _unranked(ranking: Ranking) -> Iterator[str]:
    together: dict[str, list[str]] = defaultdict(list)
    for name, why in ranking.unranked.items():
        entry = ranking.entries[name]
        error = "" if entry.honest.error is None else f", RMSE {number(entry.honest.error)}"
        named = f" ({name[:SHORT]}{error})" * (entry.honest.status != "not_applicable")
        together[why].append(entry.label + named)
    for why, labels in sorted(together.items()):
        what, _, reason = why.partition(": ")
        what = what.upper() if what == "Failed" else what
        yield f"{what}: {listed(sorted(set(labels)), 100)}" + f" — {reason}" * bool(reason)


def _claims(board: Board, dataset: str | None) -> list[Section]:
    retracted = board.retractions
    claims = {name: own for name, own in board.claims.items() if dataset in (None, own.dataset)}
    newest = {own.title: name for name, own in claims.items() if name not in retracted}
    verdicts = [
        f"retracted: {retracted[name].note}"
        if name in retracted
        else claim.verdict.replace("_", " ") + " (an earlier audit)" * (newest[claim.title] != name)
        for name, claim in claims.items()
    ]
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
    entry = ranking.first
    horizon = entry.basis.task.get("horizon")
    ahead = f"{'steps 1 to' if entry.basis.task.get('path') else 'horizon'} {horizon}, "
    return f"{entry.basis.dataset}, {ahead * bool(horizon)}{entry.honest.name.partition('(')[0]}"


def _model(place: Place) -> Entry:
    entry = place.entry
    label = entry.label + " (baseline)" * entry.baseline + " *" * bool(entry.marks)
    return Entry(label, strong=place.rank == 1)


def _marks(places: Sequence[Place]) -> list[str]:
    found = {(p.entry.family, mark): 0 for p in places for mark in p.entry.marks}
    return [f"* {model}: {MARKS.get(mark, mark)}." for model, mark in found]


def _significant(place: Place) -> bool:
    return bool(place.p is not None and place.p < SIGNIFICANT)


def _skill(place: Place) -> Entry:
    return figure(place.skill, percent, mark="†" * _significant(place))


def _estimate(own: Estimate) -> Entry:
    interval = f" ({percent(own.low)}, {percent(own.high)})" if own.low < own.high - 1e-9 else ""
    return figure(own.mean, lambda mean: percent(mean) + interval)


def _optimism(entry: Result) -> Entry:
    figures = [getattr(entry.optimism, key, None) for key in ("optimism", "low", "high")]
    return _estimate(Estimate(*(math.nan if value is None else value for value in figures)))


def _since(entry: Result, write: partial[str]) -> Entry:
    if not (since := entry.since) or since.error is None:
        return Entry("")
    skill = "" if since.skill is None else f"{percent(since.skill)}, "
    return Entry(f"{write(since.error)} ({skill}{since.n:,})", since.error)


def _choices(choices: Mapping[str, object]) -> str:
    return ", ".join(f"{key}={as_word(value)}" for key, value in choices.items())
