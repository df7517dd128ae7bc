"""What a task's searches found: trials, choices, their stability, and optimizers compared."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.fit.actuals import weighted_rows
from outsample.fit.search import SearchRecord, make_space, search_metric
from outsample.metrics import Rows, Undefined
from outsample.optimizers.loop import keys
from outsample.scoring.results import CellResult
from outsample.scoring.statistics import ROUNDING, holm
from outsample.scoring.task_result import Row

CONTROL = "random"
CURVE_POINTS = 50
ENTRANT = ("dataset", "model", "validation", "optimizer", "horizon", "leaky")


def search_tables(results: Sequence[CellResult]) -> dict[str, pd.DataFrame]:
    """Build the tables that report on a task's hyperparameter and feature searches, by name.

    `trials` has each candidate tried, `choices` each search's winner, `stability` how often each
    value was chosen, `optimizers` a comparison of the optimizers, and `convergence` the best loss
    against the number of evaluations.
    """
    searches = [(result, record) for result in results for record in result.searches]
    choices = [_choice(result, record) for result, record in searches]
    # Over the whole cell: an average of small folds' RMSEs would understate it.
    outer = {result: _outer_loss(result) for result in results if result.searches}
    pooled = [
        row | {"outer": outer[result]} for row, (result, _) in zip(choices, searches, strict=True)
    ]
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for position, row in enumerate(choices):
        groups[tuple(row[key] for key in (*ENTRANT, "stage"))].append(position)
    stability, convergence, optimizers = [], [], []
    for key, positions in groups.items():
        labels = dict(zip((*ENTRANT, "stage"), key, strict=True))
        records = [searches[position][1] for position in positions]
        stability += [labels | row for row in _stability(searches[positions[0]][0], records)]
        convergence += [labels | row for row in _convergence(records)]
        optimizers.append(labels | _measures([pooled[position] for position in positions], records))
    # An optimizer's control is random search with the same stage and swept search settings.
    controls = {r.cell.optimizer.name: CONTROL + r.cell.optimizer.suffix for r in results}
    _add_ranks(optimizers, pooled, controls)
    rows = {
        "choices": choices,
        "stability": stability,
        "optimizers": optimizers,
        "convergence": convergence,
    }
    return {"trials": _trials(searches)} | {name: pd.DataFrame(rows[name]) for name in rows}


def _text(stage: str, candidate: dict[str, Any]) -> str:
    """Write a candidate of a search as JSON.

    If `stage` is "features", that is a list of the features kept. If it is "settings", it is a
    mapping of their values.
    """
    shown = [name for name, kept in candidate.items() if kept] if stage == "features" else candidate
    return json.dumps(shown, ensure_ascii=False)


def _outer_loss(result: CellResult, first: float = 0, end: float = math.inf) -> float:
    """Return the test error on outer folds `first` to `end` (exclusive), in the tuning metric.

    This is the metric that the search minimised, so the result is comparable with its inner loss.
    """
    span = slice(*np.searchsorted(result.rows["fold"], [first, end]))
    rows: Rows = {name: values[span] for name, values in result.rows.items()}
    rows = weighted_rows({**rows, "weight": np.ones(len(rows["actual"]))})
    try:
        return search_metric(result.cell).score(rows) if len(rows["actual"]) else math.nan
    except Undefined:
        return math.nan


def _choice(result: CellResult, record: SearchRecord) -> Row:
    inner = record.losses.min()
    outer = _outer_loss(result, record.fold, record.fold + record.folds)
    return result.cell.table_labels | {
        "fold": record.fold,
        "stage": record.stage,
        "choice": _text(record.stage, record.choice),
        "size": sum(record.choice.values()) if record.stage == "features" else math.nan,
        "inner": inner,
        "outer": outer,
        "gap": outer - inner,
        "inner_mae": record.mae,
        "evaluations": int(record.counts.sum()),
        "distinct": len(record.losses),
        "failed": len(record.reasons),
        "optimum": record.optimum,
        "distance": inner - record.optimum,
    }


def _trials(searches: Sequence[tuple[CellResult, SearchRecord]]) -> pd.DataFrame:
    if not searches:
        return pd.DataFrame()
    numbers: dict[str, dict[bytes, int]] = defaultdict(dict)
    texts: dict[str, int] = {}
    candidates = []
    for _, record in searches:
        space, known, names = (
            make_space(record.space),
            numbers[repr(record.space)],
            keys(record.codes),
        )
        for row in [row for row, name in enumerate(names) if name not in known]:
            text = _text(record.stage, space.candidate(record.codes[row]))
            known[names[row]] = texts.setdefault(text, len(texts))
        candidates.append(np.fromiter(map(known.__getitem__, names), np.int32, len(names)))
    records = [record for _, record in searches]
    labels = pd.DataFrame(
        [
            result.cell.table_labels | {"fold": record.fold, "stage": record.stage}
            for result, record in searches
        ]
    )
    labels = labels.astype(dict.fromkeys(labels.select_dtypes("str"), "category"))
    loss = np.concatenate([record.losses for record in records])
    reasons = pd.Series(
        [why for r in records for why in r.reasons], np.flatnonzero(np.isinf(loss)), "category"
    )
    frame = labels.take(np.repeat(np.arange(len(searches)), list(map(len, candidates))))
    return frame.reset_index(drop=True).assign(
        evaluation=np.concatenate([record.first for record in records]),
        asked=np.concatenate([record.counts for record in records]),
        candidate=pd.Categorical.from_codes(np.concatenate(candidates), list(texts)),
        loss=np.where(np.isinf(loss), np.nan, loss),
        reason=reasons,
    )


def _stability(result: CellResult, records: Sequence[SearchRecord]) -> Iterator[Row]:
    """Yield a row per feature or setting, which shows how consistently the searches chose it.

    A feature gets the share of searches that kept it. A setting gets its most common value and that
    value's share, or its median if it is continuous.
    """
    model, axes = result.cell.model, {axis.name: axis for axis in make_space(records[0].space).axes}
    for name in records[0].choice:
        values = [record.choice[name] for record in records]
        row: Row = {"name": name, "searches": len(values)}
        if records[0].stage == "features":
            yield row | {"value": "true", "share": np.mean(values)}
            continue
        row["configured"] = json.dumps(
            model.component.settings.get(name, getattr(model, name, None))
        )
        if all(type(value) in (int, float) for value in values):
            row |= {"lowest": min(values), "highest": max(values)}
        if name in axes and axes[name].size is None:
            yield row | {"value": json.dumps(float(np.median(values))), "share": math.nan}
        else:
            ((value, count),) = Counter(map(json.dumps, values)).most_common(1)
            yield row | {"value": value, "share": count / len(values)}


def _convergence(records: Sequence[SearchRecord]) -> Iterator[Row]:
    """Yield the points of a convergence curve: the lowest loss found after n evaluations.

    The loss is averaged over the searches in `records`. The values of n run from 1 to the budget,
    on both a linear and a logarithmic grid.
    """
    budget = int(records[0].counts.sum())
    spread = (spacing(1, budget, CURVE_POINTS // 2) for spacing in (np.linspace, np.geomspace))
    points = np.unique(np.concatenate(list(spread)).round()).astype(int)
    curves = [
        np.minimum.accumulate(record.losses)[
            np.searchsorted(record.first, points, side="right") - 1
        ]
        for record in records
    ]
    for evaluation, best in zip(points, np.mean(curves, axis=0), strict=True):
        yield {"evaluation": int(evaluation), "best": best if np.isfinite(best) else math.nan}


def _measures(choices: Sequence[Row], records: Sequence[SearchRecord]) -> Row:
    """Summarise one optimizer's searches as a row of optimizers.csv.

    `choices` and `records` have an item per search: its chosen candidate's losses, and its full
    record. "Fitness" is the chosen candidate's loss on the inner folds, so lower is better. The
    measures follow Table 6 of the paper that `docs/studies/vehicles.md` replays.
    """
    inner, outer, distance = (
        np.array([row[key] for row in choices]) for key in ("inner", "outer", "distance")
    )
    return {
        "searches": len(choices),
        "average_error": np.mean([row["inner_mae"] for row in choices]),
        "average_size": np.mean([row["size"] for row in choices]),
        "best_fitness": inner.min(),
        "worst_fitness": inner.max(),
        "average_fitness": inner.mean(),
        "sd_fitness": (inner - inner[0]).std(),
        "outer": outer.mean(),
        "gap": (outer - inner).mean(),
        "distance": distance.mean(),
        "at_optimum": math.nan
        if np.isnan(distance).any()
        else (distance <= ROUNDING * inner).mean(),
        "agreement": _agreement(records),
    }


def _agreement(records: Sequence[SearchRecord]) -> float:
    """Measure how far repeated feature searches agree, from 0 (no overlap) to 1 (identical).

    It is the mean number of features that two searches share, divided by the mean number that one
    keeps. It is NaN for searches over settings, or if there is only one search.
    """
    if records[0].stage != "features" or len(records) < 2:
        return math.nan
    kept = np.array([list(record.choice.values()) for record in records]).sum(axis=0)
    return float((kept * (kept - 1)).sum() / (kept.sum() * (len(records) - 1)))


def _add_ranks(optimizers: list[Row], choices: Sequence[Row], controls: Mapping[str, str]) -> None:
    """Add each optimizer's mean rank, and its gain and p-value against random search, to its row.

    The rows in `optimizers` are changed in place. Optimizers are compared seed by seed, for the
    same model, scheme and kind of search. `choices` has a row of losses per search, and `controls`
    maps each optimizer's name to that of the random search it is compared with.
    """
    family = ["model", "validation", "stage"]
    rows = {(*(row[key] for key in family), row["optimizer"]): row for row in optimizers}
    families: dict[tuple[Any, ...], dict[str, dict[int, list[Row]]]] = defaultdict(dict)
    for row in choices:
        runs = families[tuple(row[key] for key in family)].setdefault(row["optimizer"], {})
        runs.setdefault(row["seed"], []).append(row)
    for key, runs_of in families.items():
        names, seeds = sorted(runs_of), sorted(set.intersection(*map(set, runs_of.values())))
        for loss in ("inner", "outer") if seeds else ():
            means = [
                [fmean(row[loss] for row in runs_of[name][s]) for name in names] for s in seeds
            ]
            for name, figures in zip(names, _ranked(names, np.array(means), controls), strict=True):
                rows[(*key, name)] |= {f"{what}_{loss}": value for what, value in figures.items()}
                rows[(*key, name)]["seeds"] = len(seeds)


def _ranked(names: Sequence[str], losses: Floats, controls: Mapping[str, str]) -> Iterator[Row]:
    """Yield each optimizer's mean rank, and its mean gain and p-value against random search.

    `losses` is seed × optimizer. `controls` maps each optimizer's name to that of the random search
    it is compared with. The p-values are from Wilcoxon tests, Holm-adjusted.
    """
    losses = _without_noise(losses)
    by_name = dict(zip(names, losses.T, strict=True))
    gains = [by_name.get(controls[name], math.nan) - by_name[name] for name in names]
    tested = [controls[name] in by_name and name != controls[name] for name in names]
    p = [_wilcoxon(gain) if test else math.nan for gain, test in zip(gains, tested, strict=True)]
    # Equal losses share the mean of their ranks.
    ranks = (np.sign(losses[:, :, None] - losses[:, None, :]).sum(axis=2) + len(names) + 1) / 2
    for rank, gain, adjusted in zip(ranks.mean(axis=0), gains, holm(np.array(p)), strict=True):
        yield {"rank": rank, "gain": gain.mean(), "p": adjusted}


def _without_noise(losses: Floats) -> Floats:
    """Return the losses with near-equal values made equal, so that rounding cannot break a tie."""
    ordered = np.sort(losses, axis=None)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > ROUNDING * ordered]
    return distinct[np.searchsorted(distinct, losses, side="right") - 1]


def _wilcoxon(differences: Floats) -> float:
    if len(differences) < 2:
        return math.nan
    from scipy.stats import wilcoxon

    return float(wilcoxon(differences).pvalue) if differences.any() else 1.0
