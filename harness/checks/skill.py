"""`no_skill`: whether a plain model beats the trivial baselines."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from outsample.checks import probe
from outsample.checks.finding import Finding, Status
from outsample.checks.probe import Key, Rows
from outsample.compare.statistics import diebold_mariano
from outsample.data_contracts.arrays import Floats
from outsample.models.baselines import Anchors, Drift, Mean, Naive, SeasonalNaive
from outsample.schemes import Split

BASELINES = {"mean": Mean, "naive": Naive, "drift": Drift, "seasonal_naive": SeasonalNaive}
LEAST_SKILL = 0.01
PLAIN_SKILL = 0.05
ASSUMPTION = "Ridge and boosted trees stand for the models. Another model may do better."


def check_skill(rows: Rows, key: Key | None, baselines: Sequence[str], seed: int) -> Finding:
    """Under the split that `key` makes honest, or a random one without a key."""
    at = probe.sample(len(rows), seed, key)
    rows, key = rows.take(at), key and key.take(at)
    splits = probe.honest_splits(key, seed) if key else probe.random_splits(len(rows), seed)
    if not splits or probe.training_size(splits) < probe.FEWEST_ROWS / 2:
        need = "A test of skill needs more rows to train on, from earlier periods or other groups."
        return Finding("no_skill", "not_checked", need)
    if not np.ptp(rows.target):
        need = f"A test of skill needs a target that varies in a sample of {len(rows):,} rows."
        return Finding("no_skill", "not_checked", need)
    test = probe.tested(splits)
    models, rivals = (
        probe.squared_errors(rows, made)[:, test]
        for made in (probe.predictions(rows, splits), _baselines(rows, splits, baselines))
    )
    model, rival = models.mean(axis=1).argmin(), rivals.mean(axis=1).argmin()
    pair = np.stack([rivals[rival], models[model]])
    trivial, error = map(math.sqrt, pair.mean(axis=1))
    skill = 1 - error / trivial if trivial else 0.0
    overlap = 1
    if key and (units := key.units(test)).member.max() >= probe.FEWEST_ROWS:
        pair, overlap = units.means(pair), units.overlap
    p = float(diebold_mariano(pair[:1], pair[1:], overlap)[1][0])

    status: Status = "clear"
    verdict = f"That is {skill:.0%} lower" + ("." if math.isnan(p) else f" (p = {p:.2g}).")
    if skill <= LEAST_SKILL:
        status, verdict = "found", "The baseline is as good, or within 1%."
    elif not p < (0.5 if skill >= PLAIN_SKILL else 0.1):
        status, verdict = "needs_judgement", f"{verdict} A gain of this size could be chance."
    how = "Under a random split"
    if key:
        how = "Trained on earlier periods" if key.ordered else f'On unseen values of "{key.name}"'
    evidence = (
        f"{how}, the best trivial baseline ({baselines[rival]}) has "
        f"{'RMSE' if (rows.scale == 1).all() else 'scaled RMSE'} {trivial:.4g} on {len(test):,} "
        f"test rows, and the better of two plain models ({probe.PROBES[model]}) has {error:.4g}. "
        f"{verdict}"
    )
    figures = {
        "baseline": baselines[rival],
        "model": probe.PROBES[model],
        "rmse_baseline": trivial,
        "rmse": error,
        "skill": skill,
        "p": None if math.isnan(p) else p,
        "n": len(test),
    }
    return Finding("no_skill", status, evidence, (), (ASSUMPTION,), figures)


def _baselines(rows: Rows, splits: Sequence[Split], names: Sequence[str]) -> Floats:
    inputs = np.zeros((len(rows), 4)) if rows.history is None else rows.history
    series, last, season, span = inputs.T[:4]
    anchors = Anchors(series.astype(np.int64), last, season, span.astype(np.int64))
    made = np.full((len(names), len(rows)), np.nan)
    for at, name in enumerate(names):
        for split in splits:
            model: Any = BASELINES[name]()
            if model.learns:
                model.partial_fit(anchors.take(split.train), rows.target[split.train])
            made[at, split.test] = model.predict(anchors.take(split.test))
    return made
