"""Comparing the results of one task: models with each other, and schemes with each other."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample.data_contracts.task import Task
from outsample.scoring import statistics
from outsample.scoring.losses import EXACT, Losses, scheme_losses, units_for
from outsample.scoring.results import Result, cell_scores
from outsample.specs import baselines

Row = dict[str, Any]
CONFIDENCE = 0.9
FEWEST_TO_DOMINATE = 5
DOMINATES = "decides this ranking"
MOST_PAIRED = 150
"""Past this many entrants, the work of comparing each with each would dwarf the fits."""
SUMMARISED = ["rmse", "mae", "r2", "mase", "scaled_rmse", "skill", "coverage", "winkler"]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The rows that one task adds to each table."""

    scores: list[Row]
    summary: list[Row]
    tests: list[Row]
    contrast: list[Row]
    leading: str | None
    """The honest scheme that ranks the models."""
    notes: tuple[str, ...] = ()


def compare(task: Task, results: Sequence[Result]) -> Comparison:
    scores = [cell_scores(task, result) for result in results]
    _add_skill(task, scores)
    schemes: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        schemes[result.cell.validation.name].append(result)
    losses = [scheme_losses(task, own) for own in schemes.values()]
    common = {key: results[0].cell.labels[key] for key in ("dataset", "horizon")}

    standings, tests = {}, list[Row]()
    for scheme in (scheme for scheme in losses if scheme.entrants):
        name = scheme.validation.name
        standings[name] = dict(zip(scheme.entrants, _standings(task, scheme), strict=True))
        labels = {**common, "validation": name, "leaky": scheme.validation.leaky}
        tests += [labels | row for row in _tests(task, scheme)]
    summary = _summary(scores, standings)
    honest = _honest_schemes(task, losses)
    sizes = {(row["model"], row["optimizer"], row["validation"]): row["n_train"] for row in summary}
    contrast = [
        common
        | row
        | {
            "n_train_honest": sizes[row["model"], row["optimizer"], row["honest"]],
            "n_train_random": sizes[row["model"], row["optimizer"], row["validation"]],
        }
        for first in honest
        for second in losses
        if second.validation.kind == "random"
        for row in _contrast(task, first, second)
    ]
    leading = honest[0].validation.name if honest else None
    notes = tuple(note for scheme in (honest or losses)[:1] for note in _dominance(task, scheme))
    return Comparison(scores, summary, tests, contrast, leading, notes)


def _dominance(task: Task, scheme: Losses) -> Iterator[str]:
    """A note if one series of many decides the ranking, as a flat one that jumps does."""
    names = task.table.series_names
    if not task.table.panel or len(names) < FEWEST_TO_DOMINATE or not scheme.entrants:
        return
    best = scheme.squared[scheme.squared.sum(axis=1).argmin()]
    totals = np.bincount(task.samples.series[task.test], best)
    if totals.max() > totals.sum() / 2:
        yield (
            f'Series "{names[totals.argmax()]}" {DOMINATES}: it has '
            f"{totals.max() / totals.sum():.0%} of the scaled squared error. See series.csv, or "
            "leave it out with dataset.filter."
        )


def _is_baseline(task: Task, model: str) -> bool:
    return model in baselines(task.table.cross_section, task.table.season)


def _add_skill(task: Task, scores: list[Row]) -> None:
    best: dict[tuple[str, int], float] = defaultdict(lambda: math.inf)
    scored = [row for row in scores if row["status"] == "ok"]
    for row in scored:
        if _is_baseline(task, row["model"]):
            key = row["validation"], row["seed"]
            best[key] = min(best[key], row["scaled_rmse"])
    noise = EXACT * np.abs(task.samples.actual[task.test] / task.samples.scale[task.test]).max()
    for row in scored:
        if noise < (lowest := best[row["validation"], row["seed"]]) < math.inf:
            row["skill"] = 1 - row["scaled_rmse"] / lowest
        else:
            why = "a baseline makes no error" if lowest <= noise else "no baseline ran"
            row["reason"] = "; ".join(filter(None, [row["reason"], f"skill is empty: {why}"]))


def _honest_schemes(task: Task, losses: Sequence[Losses]) -> list[Losses]:
    """The schemes that a random one is set against, the leading one first."""
    sound = [scheme for scheme in losses if scheme.entrants and not scheme.validation.leaky]
    temporal, grouped = (
        [scheme for scheme in sound if scheme.validation.kind == kind]
        for kind in ("temporal", "grouped")
    )
    if not (temporal and grouped and task.table.cross_section):
        return temporal or grouped
    lowest = [own[0].squared[:, own[0].tested].mean(axis=1).min() for own in (temporal, grouped)]
    return temporal + grouped if lowest[0] >= lowest[1] else grouped + temporal


def _standings(task: Task, scheme: Losses) -> list[Row]:
    """Each entrant's rank, its test against the baselines, and its place in the confidence set."""
    units = units_for(task, scheme.validation, scheme.tested)
    squared = scheme.squared[:, scheme.tested]
    errors, means = squared.mean(axis=1), units.means(squared)
    baseline = np.array([_is_baseline(task, model) for model, _ in scheme.entrants])
    p = statistics.against_baselines(means, errors, baseline, units.overlap)
    beats = statistics.beats_baselines(errors, baseline)
    membership = np.full(len(errors), np.nan)
    best = np.union1d(np.argsort(errors, kind="stable")[:MOST_PAIRED], np.flatnonzero(baseline))
    membership[best] = statistics.confidence_set(means[best], units.block)
    return [
        {
            "baseline": bool(baseline[at]),
            "rank": int(rank),
            "beats_baselines": bool(beats[at]),
            "p_baselines": adjusted,
            "mcs_p": membership[at],
            "in_mcs": None if np.isnan(membership[at]) else bool(membership[at] > 1 - CONFIDENCE),
        }
        for at, (rank, adjusted) in enumerate(zip(statistics.ranks(errors), p, strict=True))
    ]


def _tests(task: Task, scheme: Losses) -> Iterator[Row]:
    """Every pair; or in a very large sweep, each entrant against the best and the baselines."""
    units, names = units_for(task, scheme.validation, scheme.tested), scheme.entrants
    rivals = np.array(
        [len(names) <= MOST_PAIRED or _is_baseline(task, model) for model, _ in names]
    )
    rivals[scheme.squared[:, scheme.tested].mean(axis=1).argmin()] = True
    others = np.flatnonzero(~rivals)
    # Each rival, with the entrants that it has not met yet.
    rounds = [
        (a, np.union1d(others, np.flatnonzero(rivals[a + 1 :]) + a + 1))
        for a in np.flatnonzero(rivals)
    ]
    pairs = [(names[a], names[b]) for a, rest in rounds for b in rest]
    for loss, values in (("squared", scheme.squared), ("absolute", scheme.absolute)):
        means = units.means(values[:, scheme.tested])
        found = [statistics.diebold_mariano(means[[a]], means[b], units.overlap) for a, b in rounds]
        statistic, p, reasons = (np.concatenate(parts) for parts in zip(*found, strict=True))
        columns = (own.tolist() for own in (statistic, p, statistics.holm(p), reasons))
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


def _contrast(task: Task, honest: Losses, random: Losses) -> Iterator[Row]:
    """Optimism on the samples that both schemes tested, and ranks among the entrants of both."""
    shared = honest.tested & random.tested
    places = [{name: at for at, name in enumerate(own.entrants)} for own in (honest, random)]
    entrants = [entrant for entrant in honest.entrants if entrant in places[1]]
    if not entrants or not shared.any():
        return
    units = units_for(task, honest.validation, shared)
    sums = [
        units.sums(scheme.squared[[place[name] for name in entrants]][:, shared])
        for scheme, place in zip((honest, random), places, strict=True)
    ]
    errors = [np.sqrt(own.sum(axis=1) / shared.sum()) for own in sums]
    ranks = [statistics.ranks(own) for own in errors]
    for at, (model, optimizer) in enumerate(entrants):
        optimism, low, high, reason = math.nan, math.nan, math.nan, "the honest error is zero"
        if errors[0][at]:
            optimism = 1 - errors[1][at] / errors[0][at]
            low, high, reason = statistics.optimism_interval(sums[0][at], sums[1][at], units.block)
        yield {
            "model": model,
            "validation": random.validation.name,
            "optimizer": optimizer,
            "honest": honest.validation.name,
            "leaky": random.validation.leaky,
            "scaled": task.table.panel,
            "n": int(shared.sum()),
            "rmse_honest": errors[0][at],
            "rmse_random": errors[1][at],
            "optimism": optimism,
            "low": low,
            "high": high,
            "reason": reason,
            "rank_honest": int(ranks[0][at]),
            "rank_random": int(ranks[1][at]),
            "rank_change": int(ranks[0][at] - ranks[1][at]),
        }


def _summary(scores: list[Row], standings: dict[str, dict[tuple[str, str], Row]]) -> list[Row]:
    """A row per entrant and scheme, with the mean and standard deviation over seeds."""
    seeds: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in scores:
        seeds[row["model"], row["optimizer"], row["validation"]].append(row)
    summary = []
    for (model, optimizer, validation), rows in seeds.items():
        shown = next((row for row in rows if row["status"] != "ok"), rows[0])
        keys = (
            "dataset",
            "model",
            "validation",
            "optimizer",
            "horizon",
            "status",
            "reason",
            "leaky",
        )
        row = {key: shown[key] for key in (*keys, "marks")} | {
            "seeds": len(rows),
            "n_train": math.nan,
        }
        if shown["status"] == "ok":
            row |= {key: shown[key] for key in ("n", "n_train", "fits")}
            for name in SUMMARISED:
                values = np.array([own.get(name, math.nan) for own in rows])
                row[name] = values.mean()
                row[f"{name}_sd"] = (values - values[0]).std(ddof=1) if len(rows) > 1 else math.nan
            row |= standings[validation][model, optimizer]
        summary.append(row)
    return summary
