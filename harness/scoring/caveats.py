"""Notes on what a ranking rests on, and on what it leaves out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from outsample.data_contracts.arrays import uniques
from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import counted, listed
from outsample.fit.baselines import baseline_names
from outsample.metrics import MeanOfTerms
from outsample.scoring.results import CellResult
from outsample.scoring.scheme_losses import SchemeLosses
from outsample.scoring.task_result import MetricLabel, entrant_name

FEWEST_TO_DOMINATE = 5
FOOTNOTED = ("not_applicable", "untrained", "clipped", "no_interval", "no_quantiles", "no_skill")
"""The codes of the notes on a cell that a reader of the whole task needs too."""


def ranking_notes(scheme: SchemeLosses, metric: MetricLabel) -> Iterator[Note]:
    """Yield notes for the report that qualify the ranking of models under one scheme.

    They say which series or samples it leaves out, whether one series dominates it, and whether its
    tests are across series.
    """
    yield from _left_out(scheme, metric)
    yield from _dominance(scheme, metric)
    ran = [model for (model, _), cells in scheme.seeds.items() if cells[0].cell.is_baseline]
    if unrun := [n for n in baseline_names(scheme.task.table, scheme.task.past) if n not in ran]:
        text = f"The baselines are {listed(ran) or 'none'}, without the usual {listed(unrun)}."
        yield Note("fewer_baselines", text)
    if metric.loss in scheme.losses and (units := scheme.units(scheme.tested)).kind == "series":
        text = (
            f"Tests and intervals are across {units.count:,} series. They say which model did "
            "better in this test period, including any shock that the series shared."
        )
        yield Note("across_series", text)


def _left_out(scheme: SchemeLosses, metric: MetricLabel) -> Iterator[Note]:
    """Yield notes on what a ranking omits: series too flat to scale, and samples with no score."""
    task, scorer = scheme.task, scheme.metric.metric
    names, rows = task.table.series_names, next(iter(scheme.seeds.values()))[0].rows
    set_aside = np.flatnonzero(task.series_weights(scorer.scaled) < task.series_weights(False))
    if len(set_aside):
        text = (
            f"The ranking leaves out {len(set_aside):,} series that hardly moved before the "
            f"origin, and so cannot be scaled: {listed(names[set_aside])}. See series.csv for the "
            "scores, or set dataset.flat_series=keep."
        )
        yield Note("flat_series", text)
    if isinstance(scorer, MeanOfTerms):
        skipped = uniques(
            rows["sample"][np.isnan(scorer.terms(rows)) & (rows["series_weight"] > 0)]
        )
        if len(skipped):
            whose = listed(names[uniques(task.samples.series[skipped])])
            text = (
                f"{metric.title} leaves out {counted(len(skipped), 'sample')}"
                f"{f' of {whose}' if task.table.panel else ''}, since {scorer.why_undefined}."
            )
            is_most = 2 * len(skipped) > scheme.tested.sum()
            yield Note("partial_score", text, "warning" if is_most else "info")


def _dominance(scheme: SchemeLosses, metric: MetricLabel) -> Iterator[Note]:
    """Yield a warning if one series of a panel has over half of the best model's total loss.

    The ranking then depends mostly on that series. Panels with fewer than `FEWEST_TO_DOMINATE`
    series are not checked.
    """
    task, losses = scheme.task, scheme.losses.get(metric.loss)
    names = task.table.series_names
    if losses is None or not task.table.panel or len(names) < FEWEST_TO_DOMINATE:
        return
    best = losses[scheme.scores.argmin(), scheme.tested]
    totals = np.bincount(task.samples.series[task.test[scheme.tested]], best)
    if totals.max() > totals.sum() / 2:
        what = "scaled squared error" if metric.loss == "squared" else f"loss in {metric.name}"
        text = (
            f'Series "{names[totals.argmax()]}" decides this ranking: it has '
            f"{totals.max() / totals.sum():.0%} of the {what}. See series.csv, or leave it out "
            "with dataset.filter."
        )
        yield Note("dominant_series", text, "warning")


def footnotes(results: Sequence[CellResult], cell_notes: Sequence[Sequence[Note]]) -> list[Note]:
    """Merge the cells' identical notes into one footnote each, which names the models concerned.

    Only notes whose code is in `FOOTNOTED` are kept.
    """
    entrants: dict[Note, dict[str, None]] = defaultdict(dict)
    for result, notes in zip(results, cell_notes, strict=True):
        for note in notes:
            if note.code in FOOTNOTED:
                entrants[note][entrant_name(*result.cell.entrant)] = None
    return [Note(note.code, f"{listed(list(names))}: {note}.") for note, names in entrants.items()]
