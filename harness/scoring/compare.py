"""Compare the predictions of one task: models with each other, and schemes with each other."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from outsample.data_contracts.notes import Note
from outsample.data_contracts.task import Task
from outsample.schemes import judging_schemes
from outsample.scoring import caveats, standings, statistics
from outsample.scoring.results import CellResult, MetricFailed, cell_scores
from outsample.scoring.scheme_losses import Entrant, SchemeLosses, losses_by_scheme
from outsample.scoring.task_result import MetricLabel, Row

SUMMARISED = [
    *("rmse", "mae", "r2", "mase", "scaled_rmse", "skill", "coverage", "winkler", "score"),
    *("rmsse", "wape", "smape", "mape", "bias", "pinball", "wql", "sql"),
]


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


def compare(task: Task, results: Sequence[CellResult]) -> Comparison:
    """Rank the models under each scheme, test their differences, and measure optimism.

    Optimism is how much lower a model's error looks under a random scheme than under an honest one.
    """
    table, cell = task.table, results[0].cell
    title = cell.metric.heading if table.weights is None else f"Weighted {cell.metric.heading}"
    metric = MetricLabel(cell.metric.name, title, cell.metric.loss_name(table.panel))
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
        note
        for scheme in [*honest, *schemes.values()][:1]
        for note in caveats.ranking_notes(scheme, metric)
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
    return Comparison(
        metric, tables, judges, honest_names, notes + caveats.footnotes(results, cell_notes)
    )


def _scores(task: Task, results: Sequence[CellResult]) -> tuple[list[Row], list[list[Note]]]:
    """Return each cell's row of scores.csv, and each cell's list of notes.

    The notes explain failures and missing scores. Their text also fills the row's `reason` column.
    """
    baseline_scores = defaultdict(list)
    for result in results:
        cell = result.cell
        if cell.is_baseline and result.status == "ok":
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
    unit_losses = None if losses is None else units.losses(losses[:, scheme.tested])
    places = standings.standings(scheme.scores, scheme.is_baseline, unit_losses, units.overlap)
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
            row["nominal_coverage"] = first.get("nominal_coverage", math.nan)
            for name in SUMMARISED:
                values = np.array([seed.get(name, math.nan) for seed in rows])
                row[name] = values.mean()
                row[f"{name}_sd"] = (values - values[0]).std(ddof=1) if len(rows) > 1 else math.nan
            row |= vars(places[validation][model, optimizer])
        summary.append(row)
    return summary


def _tests(scheme: SchemeLosses) -> Iterator[Row]:
    """Yield tests of equal accuracy, as a row per pair of models and kind of loss.

    Every pair is tested, unless there are more than `MOST_PAIRED` models. Then each is tested only
    against the best model and the baselines. Beside the test that the verdict uses, each row has
    the classic Diebold–Mariano test with the Harvey–Leybourne–Newbold correction.
    """
    units, entrants = scheme.units(scheme.tested), list(scheme.seeds)
    classic_units = scheme.classic_units()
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
        losses, means = (
            units.losses(values[:, scheme.tested]),
            classic_units.means(values[:, scheme.tested]),
        )
        tests = [
            (
                *statistics.equal_loss_test(losses[[a]], losses[b], units.overlap),
                *statistics.diebold_mariano(means[[a]], means[b], classic_units.overlap),
            )
            for a, b in rounds
        ]
        t, p, reasons, statistic, p_hln, _ = map(np.concatenate, zip(*tests, strict=True))
        columns = {"statistic": statistic, "p": p, "p_holm": statistics.holm(p), "reason": reasons}
        columns |= {"t": t, "p_hln": p_hln}
        figures = (column.tolist() for column in columns.values())
        for (first, second), *test in zip(pairs, *figures, strict=True):
            yield {
                "model_a": first[0],
                "model_b": second[0],
                "optimizer_a": first[1],
                "optimizer_b": second[1],
                "loss": loss,
                "n": units.count,
                "unit": units.kind,
                **dict(zip(columns, test, strict=True)),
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

    `training_sizes` has the mean number of training samples, by (model, optimizer, scheme).
    """
    shared = honest.tested & random.tested
    entrants = [entrant for entrant in honest.seeds if entrant in random.seeds]
    if not entrants or not shared.any():
        return
    units, power = honest.units(shared), honest.metric.metric.power
    figures: dict[str, Any] = {}
    # Each scheme scales MASE by its own training data, and that difference is no optimism.
    unit_losses, scales = [], honest.training_scales()
    for side, scheme in (("honest", honest), ("random", random)):
        row_of = {entrant: row for row, entrant in enumerate(scheme.seeds)}
        rows = [row_of[entrant] for entrant in entrants]
        rescored = [scheme.rescore(entrant, shared, scales) for entrant in entrants]
        scores = np.array([score for score, _ in rescored])
        figures[f"rank_{side}"] = statistics.ranks(scores).tolist()
        figures[f"rmse_{side}"] = np.sqrt(scheme.losses["squared"][rows][:, shared].mean(axis=1))
        if metric.loss in scheme.losses:  # The interval is about the losses of all seeds together.
            unit_losses.append(units.losses(np.array([losses for _, losses in rescored])))
            scores = unit_losses[-1].mean(axis=1) ** power
        figures[f"score_{side}"] = scores
        figures[f"n_train_{side}"] = [training_sizes[*e, scheme.validation.name] for e in entrants]

    for position, (model, optimizer) in enumerate(entrants):
        row = {name: values[position] for name, values in figures.items()}
        low, high, reason = math.nan, math.nan, "the metric has no loss per sample"
        if not row["score_honest"]:
            reason = "the honest error is zero"
        elif len(unit_losses) == 2:
            low, high, reason = statistics.optimism_interval(
                unit_losses[0][position], unit_losses[1][position], units.overlap, power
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
