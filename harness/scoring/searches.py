"""What a task's searches found: trials, choices, their stability, and optimizers compared."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.task import Task
from outsample.fit.search import Searched, losses, make_space
from outsample.optimizers.loop import keys
from outsample.scoring.compare import Row
from outsample.scoring.results import Result
from outsample.scoring.statistics import ROUNDING, holm

CONTROL = "random"
CURVE_POINTS = 50
ENTRANT = ("dataset", "model", "validation", "optimizer", "horizon", "leaky")


@dataclass(frozen=True, eq=False)
class Searches:
    trials: pd.DataFrame
    choices: list[Row]
    stability: list[Row]
    optimizers: list[Row]
    convergence: list[Row]


def compare_searches(task: Task, results: Sequence[Result]) -> Searches:
    found = [(result, record) for result in results for record in result.searches]
    choices = [_choice(task, result, record) for result, record in found]
    # Over the whole cell: an average of small folds' RMSEs would understate it.
    whole = {id(result): _outer(task, result) for result in results if result.searches}
    pooled = [
        row | {"outer": whole[id(result)]} for row, (result, _) in zip(choices, found, strict=True)
    ]
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for at, row in enumerate(choices):
        groups[tuple(row[key] for key in (*ENTRANT, "stage"))].append(at)
    stability, convergence, optimizers = [], [], []
    for key, members in groups.items():
        labels = dict(zip((*ENTRANT, "stage"), key, strict=True))
        records = [found[at][1] for at in members]
        stability += [labels | row for row in _stability(found[members[0]][0], records)]
        convergence += [labels | row for row in _convergence(records)]
        optimizers.append(labels | _measures([pooled[at] for at in members], records))
    _add_ranks(optimizers, pooled)
    return Searches(_trials(found), choices, stability, optimizers, convergence)


def _text(stage: str, candidate: dict[str, Any]) -> str:
    """JSON: a list of features, or a mapping of settings."""
    shown = [name for name, kept in candidate.items() if kept] if stage == "features" else candidate
    return json.dumps(shown, ensure_ascii=False)


def _labels(result: Result) -> Row:
    return result.cell.labels | {"leaky": result.cell.validation.leaky}


def _outer(task: Task, result: Result, first: float = 0, end: float = math.inf) -> float:
    """The search's own loss function, on the test samples of some outer folds."""
    made = result.predictions
    assert made is not None
    own = slice(*np.searchsorted(made.fold, [first, end]))
    sample = made.sample[own]
    rmse, mae = losses(task, sample, task.samples.actual[sample], made.predicted[own])
    return rmse if result.cell.optimizer.search.loss == "rmse" else mae


def _choice(task: Task, result: Result, record: Searched) -> Row:
    inner = record.losses.min()
    outer = _outer(task, result, record.fold, record.fold + record.folds)
    return _labels(result) | {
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


def _trials(found: Sequence[tuple[Result, Searched]]) -> pd.DataFrame:
    if not found:
        return pd.DataFrame()
    numbers: dict[str, dict[bytes, int]] = defaultdict(dict)
    texts: dict[str, int] = {}
    candidates = []
    for _, record in found:
        space, known, names = (
            make_space(record.space),
            numbers[repr(record.space)],
            keys(record.codes),
        )
        for at in [at for at, name in enumerate(names) if name not in known]:
            text = _text(record.stage, space.candidate(record.codes[at]))
            known[names[at]] = texts.setdefault(text, len(texts))
        candidates.append(np.fromiter(map(known.__getitem__, names), np.int32, len(names)))
    records = [record for _, record in found]
    labels = pd.DataFrame(
        [_labels(result) | {"fold": record.fold, "stage": record.stage} for result, record in found]
    )
    labels = labels.astype(dict.fromkeys(labels.select_dtypes("str"), "category"))
    loss = np.concatenate([record.losses for record in records])
    reasons = pd.Series(
        [why for r in records for why in r.reasons], np.flatnonzero(np.isinf(loss)), "category"
    )
    frame = labels.take(np.repeat(np.arange(len(found)), list(map(len, candidates))))
    return frame.reset_index(drop=True).assign(
        evaluation=np.concatenate([record.first for record in records]),
        asked=np.concatenate([record.counts for record in records]),
        candidate=pd.Categorical.from_codes(np.concatenate(candidates), list(texts)),
        loss=np.where(np.isinf(loss), np.nan, loss),
        reason=reasons,
    )


def _stability(result: Result, records: Sequence[Searched]) -> Iterator[Row]:
    """For each feature, how often it was kept. For each setting, its commonest value, or the
    median and range of a real one."""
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


def _convergence(records: Sequence[Searched]) -> Iterator[Row]:
    """The best loss so far, averaged over the searches, at evenly spread evaluations."""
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


def _measures(choices: Sequence[Row], records: Sequence[Searched]) -> Row:
    """The vehicle study's Table 6 over repeated searches. Fitness is the inner loss."""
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


def _agreement(records: Sequence[Searched]) -> float:
    """For selection, the features that two searches both kept, as a share of those each kept."""
    if records[0].stage != "features" or len(records) < 2:
        return math.nan
    kept = np.array([list(record.choice.values()) for record in records]).sum(axis=0)
    return float((kept * (kept - 1)).sum() / (kept.sum() * (len(records) - 1)))


def _add_ranks(optimizers: list[Row], choices: Sequence[Row]) -> None:
    """Mean ranks over seeds, and Wilcoxon tests against random search with Holm's correction."""
    family = ["model", "validation", "stage"]
    rows = {(*(row[key] for key in family), row["optimizer"]): row for row in optimizers}
    families: dict[tuple[Any, ...], dict[str, dict[int, list[Row]]]] = defaultdict(dict)
    for row in choices:
        runs = families[tuple(row[key] for key in family)].setdefault(row["optimizer"], {})
        runs.setdefault(row["seed"], []).append(row)
    for key, own in families.items():
        names, seeds = sorted(own), sorted(set.intersection(*map(set, own.values())))
        for loss in ("inner", "outer") if seeds else ():
            means = [[fmean(row[loss] for row in own[name][s]) for name in names] for s in seeds]
            for name, found in zip(names, _ranked(names, np.array(means)), strict=True):
                rows[(*key, name)] |= {f"{what}_{loss}": value for what, value in found.items()}
                rows[(*key, name)]["seeds"] = len(seeds)


def _ranked(names: Sequence[str], losses: Floats) -> Iterator[Row]:
    """From seed × optimizer: each one's mean rank, and its gain and p against its control."""
    losses = _without_noise(losses)
    by_name = dict(zip(names, losses.T, strict=True))
    gains = [by_name.get(_control(name), math.nan) - own for name, own in by_name.items()]
    tested = [_control(name) in by_name and name != _control(name) for name in names]
    p = [_wilcoxon(gain) if test else math.nan for gain, test in zip(gains, tested, strict=True)]
    # Equal losses share the mean of their ranks.
    ranks = (np.sign(losses[:, :, None] - losses[:, None, :]).sum(axis=2) + len(names) + 1) / 2
    for rank, gain, adjusted in zip(ranks.mean(axis=0), gains, holm(np.array(p)), strict=True):
        yield {"rank": rank, "gain": gain.mean(), "p": adjusted}


def _without_noise(losses: Floats) -> Floats:
    """Losses that differ only by rounding become equal, as those of two equivalent subsets are."""
    ordered = np.sort(losses, axis=None)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > ROUNDING * ordered]
    return distinct[np.searchsorted(distinct, losses, side="right") - 1]


def _control(optimizer: str) -> str:
    """Random search with the same swept search settings, such as `random(budget=20)`."""
    _, bracket, settings = optimizer.partition("(")
    return CONTROL + bracket + settings


def _wilcoxon(differences: Floats) -> float:
    if len(differences) < 2:
        return math.nan
    from scipy.stats import wilcoxon

    return float(wilcoxon(differences).pvalue) if differences.any() else 1.0
