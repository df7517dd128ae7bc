"""Compare the predictions of one task: models with each other, and schemes with each other."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats
from outsample.data_contracts.notes import Note
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import listed
from outsample.metrics import ABSOLUTE, SQUARED
from outsample.schemes import judging_schemes
from outsample.scoring import standings, statistics
from outsample.scoring.losses import Units, sample_losses, without_noise
from outsample.scoring.results import CellResult, MetricFailed, cell_scores, checked_score
from outsample.scoring.task_result import MetricLabel, Row, entrant_name
from outsample.specs import MetricSpec, Validation, baselines

FEWEST_TO_DOMINATE = 5
SUMMARISED = ["rmse", "mae", "r2", "mase", "scaled_rmse", "skill", "coverage", "winkler", "score"]
FOOTNOTED = ("not_applicable", "untrained", "no_interval", "no_skill")
"""The codes of the notes on a cell that a reader of the whole task needs too."""

Entrant = tuple[str, str]
"""What is ranked: a model, and the optimizer that tuned it."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of comparing one task's models and schemes: score tables, tests and notes."""

    metric: MetricLabel
    tables: Mapping[str, list[Row]]
    """The task's rows of the tables `scores`, `summary`, `tests` and `contrast`."""
    judges: list[str]
    """The schemes whose ranking counts, or would count but for a leak switch."""
    honest: list[str]
    """The judges without a leak. The first of them decides the winner."""
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class SchemeLosses:
    """The per-sample losses of every entrant (a model with its optimizer) under one scheme.

    An entrant is left out if any of its seeds failed, since scoring only the successful seeds could
    make it look too good.
    """

    task: Task
    validation: Validation
    metric: MetricSpec
    seeds: Mapping[Entrant, Sequence[CellResult]]
    losses: Mapping[str, Floats]
    """By the name of the loss: entrant × test sample, averaged over seeds and shuffles."""
    tested: Bools
    """The task's test samples that this scheme tested for every entrant."""

    @property
    def is_baseline(self) -> Bools:
        names = baselines(self.task.table.cross_section, self.task.table.season)
        return np.array([model in names for model, _ in self.seeds])

    @cached_property
    def scores(self) -> Floats:
        """Each model's score on the samples that this scheme tested, averaged over seeds."""

        def score(result: CellResult) -> float:
            if self.tested.all():
                return result.score
            kept = self.tested[np.searchsorted(self.task.test, result.rows["sample"])]
            rows = {name: values[kept] for name, values in without_noise(result.rows).items()}
            return self.metric.metric.score(rows) if kept.any() else math.nan

        return np.array([np.nanmean(list(map(score, results))) for results in self.seeds.values()])

    def rescore(
        self, entrant: Entrant, samples: Bools, mase_scale: Floats
    ) -> tuple[float, Floats | None]:
        """Score one model and optimizer (`entrant`) on the test samples in the mask `samples`.

        Returns the score averaged over seeds, and each sample's loss, or None if the metric has no
        losses. `mase_scale` gives the MASE denominator for every test sample of the task, so that
        two schemes can be compared with the same denominators.
        """
        test, metric, seeds = self.task.test, self.metric.metric, []
        for result in self.seeds[entrant]:
            position = np.searchsorted(test, result.rows["sample"])
            rows = {**without_noise(result.rows), "mase_scale": mase_scale[position]}
            if (kept := samples[position]).any():
                seeds.append({name: values[kept] for name, values in rows.items()})
        score = fmean(checked_score(metric, rows)[0] for rows in seeds)
        return score, sample_losses(seeds, metric, test[samples])

    def mase_scale(self) -> Floats:
        """Return each test sample's MASE denominator under this scheme, or NaN if untested."""
        rows, scale = next(iter(self.seeds.values()))[0].rows, np.full(len(self.task.test), np.nan)
        scale[np.searchsorted(self.task.test, rows["sample"])] = rows["mase_scale"]
        return scale

    def units(self, samples: Bools) -> Units:
        """Group the test samples in the mask `samples` into observations for significance tests.

        They are grouped by period if the data has times and the scheme is not grouped. Otherwise
        they are grouped by the group column, or each stands alone if there is just one group.
        """
        task, sample = self.task, self.task.test[samples]
        if task.table.calendar is not None and self.validation.kind != "grouped":
            return Units.of_periods(task.samples.time[sample], task.overlap)
        if len(task.table.series_names) > 1:
            return Units.of_groups(task.samples.series[sample])
        return Units(np.arange(len(sample)))


def compare(task: Task, results: Sequence[CellResult]) -> Comparison:
    """Rank the models under each scheme, test their differences, and measure optimism.

    Optimism is how much lower a model's error looks under a random scheme than under an honest one.
    """
    table, cell = task.table, results[0].cell
    metric = MetricLabel(cell.metric.name, cell.metric.heading, cell.metric.loss_name(table.panel))
    common = {"dataset": cell.dataset.name, "horizon": cell.question.horizon}
    schemes = losses_by_scheme(task, results)

    scores, cell_notes = _scores(task, results)
    places = {name: _standings(scheme, metric) for name, scheme in schemes.items()}
    summary = _summary(scores, places, metric)
    tests = [
        common | {"validation": name, "leaky": scheme.validation.leaky} | row
        for name, scheme in schemes.items()
        for row in _tests(scheme)
    ]

    kinds = {name: scheme.validation.kind for name, scheme in schemes.items()}
    judges = judging_schemes(kinds, table)
    honest = _harshest_first(
        [schemes[name] for name in judges if not schemes[name].validation.leaky]
    )
    sizes = {(row["model"], row["optimizer"], row["validation"]): row["n_train"] for row in summary}
    notes = [
        note for scheme in [*honest, *schemes.values()][:1] for note in _dominance(scheme, metric)
    ]
    contrast = []
    for first, second in product(honest, schemes.values()):
        if second.validation.kind == "random" != first.validation.kind:
            try:
                contrast += [common | row for row in _contrast(first, second, metric, sizes)]
            except MetricFailed as error:
                text = (
                    f"There is no optimism for {second.validation.name} against "
                    f"{first.validation.name}, on the rows that both tested. "
                    f"The metric {metric.name} failed. {error}"
                )
                notes.append(Note("no_optimism", text, "warning"))

    tables = {"scores": scores, "summary": summary, "tests": tests, "contrast": contrast}
    honest_names = [scheme.validation.name for scheme in honest]
    return Comparison(metric, tables, judges, honest_names, notes + _footnotes(results, cell_notes))


def losses_by_scheme(task: Task, results: Sequence[CellResult]) -> dict[str, SchemeLosses]:
    """Collect every model's per-sample losses under each scheme, keyed by the scheme's name.

    A model is included only if all its seeds ran successfully. A scheme with no such model is left
    out.
    """
    by_scheme: dict[str, dict[Entrant, list[CellResult]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        by_scheme[result.cell.validation.name][result.cell.entrant].append(result)
    spec = results[0].cell.metric
    metrics = {
        spec.loss_name(task.table.panel): spec.metric,
        "squared": SQUARED,
        "absolute": ABSOLUTE,
    }
    schemes = {}
    for name, entrants in by_scheme.items():
        complete = {
            entrant: seeds
            for entrant, seeds in entrants.items()
            if all(result.status == "ok" for result in seeds)
        }
        if not complete:
            continue
        rows = [[without_noise(result.rows) for result in seeds] for seeds in complete.values()]
        losses = {}
        for loss in dict.fromkeys(["squared", "absolute", *metrics]):
            by_entrant = [sample_losses(seeds, metrics[loss], task.test) for seeds in rows]
            if all(values is not None for values in by_entrant):
                losses[loss] = np.array(by_entrant)
        tested = np.atleast_1d(~np.isnan(losses["squared"]).any(axis=0))
        validation = next(iter(complete.values()))[0].cell.validation
        schemes[name] = SchemeLosses(task, validation, spec, complete, losses, tested)
    return schemes


def _scores(task: Task, results: Sequence[CellResult]) -> tuple[list[Row], list[list[Note]]]:
    """Return each cell's row of scores.csv, and each cell's list of notes.

    The notes explain failures and missing scores. Their text also fills the row's `reason` column.
    """
    baseline_scores = defaultdict(list)
    for result in results:
        cell = result.cell
        is_baseline = cell.model.name in baselines(task.table.cross_section, task.table.season)
        if is_baseline and result.status == "ok":
            baseline_scores[cell.validation.name, cell.seed].append(result.score)

    rows, cell_notes = [], []
    for result in results:
        cell, notes = result.cell, list(result.notes)
        row: Row = cell.table_labels | {"status": result.status}
        row |= {"marks": " ".join(cell.model.marks(task.table)), "seconds": result.seconds}
        if result.folds is not None:
            values, score_notes = cell_scores(result)
            rivals = baseline_scores[cell.validation.name, cell.seed]
            row |= values | {
                "score": result.score,
                "skill": standings.skill(result.score, min(rivals, default=0)),
                "fits": len(result.folds),
                "n_train": result.training_size,
            }
            row.setdefault(cell.metric.name, result.score)
            notes += score_notes
            if math.isnan(row["skill"]):
                why = "a baseline makes no error" if rivals else "no baseline ran"
                notes.append(Note("no_skill", f"skill is empty: {why}"))
        rows.append(row | {"reason": "; ".join(map(str, notes))})
        cell_notes.append(notes)
    return rows, cell_notes


def _standings(scheme: SchemeLosses, metric: MetricLabel) -> dict[Entrant, standings.Standing]:
    units, losses = scheme.units(scheme.tested), scheme.losses.get(metric.loss)
    unit_losses = None if losses is None else units.means(losses[:, scheme.tested])
    places = standings.standings(
        scheme.scores, scheme.is_baseline, unit_losses, units.overlap, units.block
    )
    return dict(zip(scheme.seeds, places, strict=True))


def _summary(
    scores: list[Row],
    places: Mapping[str, Mapping[Entrant, standings.Standing]],
    metric: MetricLabel,
) -> list[Row]:
    """Return a summary row per model, optimizer and scheme, with means and deviations over seeds.

    `scores` has a row per cell. `places` supplies the rank and test results, by scheme and then by
    (model, optimizer).
    """
    seeds: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in scores:
        seeds[row["model"], row["optimizer"], row["validation"]].append(row)
    copied = ("dataset", "model", "validation", "optimizer", "horizon", "status", "reason")
    summary = []
    for (model, optimizer, validation), rows in seeds.items():
        first = next((row for row in rows if row["status"] != "ok"), rows[0])
        row = {key: first[key] for key in (*copied, "leaky", "marks")}
        row |= {"seeds": len(rows), "n_train": math.nan, "metric": metric.name}
        if first["status"] == "ok":
            row |= {key: first[key] for key in ("n", "n_train", "fits")}
            for name in SUMMARISED:
                values = np.array([seed.get(name, math.nan) for seed in rows])
                row[name] = values.mean()
                row[f"{name}_sd"] = (values - values[0]).std(ddof=1) if len(rows) > 1 else math.nan
            row |= vars(places[validation][model, optimizer])
        summary.append(row)
    return summary


def _tests(scheme: SchemeLosses) -> Iterator[Row]:
    """Yield Diebold–Mariano tests of equal accuracy, as a row per pair of models and kind of loss.

    Every pair is tested, unless there are more than `MOST_PAIRED` models. Then each is tested only
    against the best model and the baselines.
    """
    units, entrants = scheme.units(scheme.tested), list(scheme.seeds)
    is_rival = scheme.is_baseline | (len(entrants) <= standings.MOST_PAIRED)
    is_rival[scheme.scores.argmin()] = True
    others = np.flatnonzero(~is_rival)
    # Each rival, with the entrants that it has not met yet.
    rounds = [
        (a, np.union1d(others, np.flatnonzero(is_rival[a + 1 :]) + a + 1))
        for a in np.flatnonzero(is_rival)
    ]
    pairs = [(entrants[a], entrants[b]) for a, rest in rounds for b in rest]
    for loss, values in scheme.losses.items():
        means = units.means(values[:, scheme.tested])
        tests = [statistics.diebold_mariano(means[[a]], means[b], units.overlap) for a, b in rounds]
        statistic, p, reasons = (np.concatenate(parts) for parts in zip(*tests, strict=True))
        columns = (column.tolist() for column in (statistic, p, statistics.holm(p), reasons))
        for (first, second), *test in zip(pairs, *columns, strict=True):
            yield {
                "model_a": first[0],
                "model_b": second[0],
                "optimizer_a": first[1],
                "optimizer_b": second[1],
                "loss": loss,
                "n": means.shape[1],
                **dict(zip(("statistic", "p", "p_holm", "reason"), test, strict=True)),
            }


def _harshest_first(honest: Sequence[SchemeLosses]) -> list[SchemeLosses]:
    """Sort honest schemes so that the harder kind, temporal or grouped, comes first.

    The harder kind is the one whose first scheme gives its best model the higher error. The scheme
    that ends up first decides the winner.
    """
    best_score: dict[str, float] = {}
    for scheme in honest:
        best_score.setdefault(scheme.validation.kind, scheme.scores.min())
    return sorted(honest, key=lambda scheme: -best_score[scheme.validation.kind])


def _contrast(
    honest: SchemeLosses,
    random: SchemeLosses,
    metric: MetricLabel,
    training_sizes: Mapping[tuple[str, str, str], float],
) -> Iterator[Row]:
    """Yield a row per model with its optimism: how much lower its error is under `random`.

    The errors under the two schemes are compared on the samples that both tested, and only for
    models that ran under both.
    """
    shared = honest.tested & random.tested
    entrants = [entrant for entrant in honest.seeds if entrant in random.seeds]
    if not entrants or not shared.any():
        return
    units, power = honest.units(shared), honest.metric.metric.power
    figures: dict[str, Any] = {}
    # Each scheme scales MASE by its own training data, and that difference is no optimism.
    sums, mase_scale = [], honest.mase_scale()
    for side, scheme in (("honest", honest), ("random", random)):
        row_of = {entrant: row for row, entrant in enumerate(scheme.seeds)}
        rows = [row_of[entrant] for entrant in entrants]
        rescored = [scheme.rescore(entrant, shared, mase_scale) for entrant in entrants]
        scores = np.array([score for score, _ in rescored])
        figures[f"rank_{side}"] = statistics.ranks(scores).tolist()
        figures[f"rmse_{side}"] = np.sqrt(scheme.losses["squared"][rows][:, shared].mean(axis=1))
        if metric.loss in scheme.losses:  # The interval is about the losses of all seeds together.
            sums.append(units.sums(np.array([losses for _, losses in rescored])))
            scores = (sums[-1].sum(axis=1) / shared.sum()) ** power
        figures[f"score_{side}"] = scores
        figures[f"n_train_{side}"] = [training_sizes[*e, scheme.validation.name] for e in entrants]

    for position, (model, optimizer) in enumerate(entrants):
        row = {name: values[position] for name, values in figures.items()}
        low, high, reason = math.nan, math.nan, "the metric has no loss per sample"
        if not row["score_honest"]:
            reason = "the honest error is zero"
        elif len(sums) == 2:
            low, high, reason = statistics.optimism_interval(
                sums[0][position], sums[1][position], units.block, power
            )
        yield row | {
            "model": model,
            "validation": random.validation.name,
            "optimizer": optimizer,
            "honest": honest.validation.name,
            "leaky": random.validation.leaky,
            "scaled": honest.task.table.panel,
            "metric": metric.name,
            "n": int(shared.sum()),
            "optimism": standings.skill(row["score_random"], row["score_honest"]),
            "low": low,
            "high": high,
            "reason": reason,
            "rank_change": row["rank_honest"] - row["rank_random"],
        }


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


def _footnotes(results: Sequence[CellResult], cell_notes: Sequence[Sequence[Note]]) -> list[Note]:
    """Merge the cells' identical notes into one footnote each, which names the models concerned.

    Only notes whose code is in `FOOTNOTED` are kept.
    """
    entrants: dict[Note, dict[str, None]] = defaultdict(dict)
    for result, notes in zip(results, cell_notes, strict=True):
        for note in notes:
            if note.code in FOOTNOTED:
                entrants[note][entrant_name(*result.cell.entrant)] = None
    return [Note(note.code, f"{listed(list(names))}: {note}.") for note, names in entrants.items()]
