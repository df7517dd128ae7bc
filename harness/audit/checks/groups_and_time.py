"""`group_overlap` and `temporal`: test whether a random split makes the error look too low.

A probe is scored under an honest split, by group or by time, and under a random split with as many
training rows. Both are scored on the same test rows.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from outsample.audit.checks import probe
from outsample.audit.checks.finding import Check, Finding, Status
from outsample.audit.checks.probe import Key, Rows
from outsample.data_contracts.arrays import uniques
from outsample.scoring.statistics import optimism_interval

LEAST_OPTIMISM = 0.05
LARGE_OPTIMISM = 0.15
# Errors this small beside the target's spread are rounding, and their ratio means nothing.
NEGLIGIBLE = 0.005


@dataclass(frozen=True)
class Contrast:
    """One probe's RMSE under an honest split, and under a random one with as many training rows.

    `optimism` is 1 − `rmse_matched` / `rmse_honest`, and `low` to `high` is its 95% interval.
    """

    model: str
    n: int
    n_train: int
    """The number of training rows, which is the same in the honest split and the random one."""
    rmse_honest: float
    rmse_matched: float
    optimism: float
    low: float | None
    high: float | None
    status: Status


def check_keys(check: Check, rows: Rows, keys: Sequence[Key], seed: int) -> list[Finding]:
    """Test, for each group or time column in `keys`, whether a random split understates the error.

    `check` names the findings: `group_overlap` for groups, or `temporal` for times. Returns a
    finding for each column that the user declared, and for each guessed column that shows a
    problem. If that leaves none, it returns the finding for the first column.
    """
    findings = [_check_key(check, rows, key, seed) for key in keys]
    shown = [
        finding
        for key, finding in zip(keys, findings, strict=True)
        if key.declared or finding.status in ("found", "needs_judgement")
    ]
    return shown or findings[:1]


def contrast(rows: Rows, key: Key, seed: int) -> Contrast | None:
    """Compare a probe's RMSE under a random split with its RMSE under a split by group or time.

    `key` gives each row's group or period. The probe is the one that does best under the random
    split. Returns None if there are too few groups or periods to make folds.
    """
    positions = probe.sample(len(rows), seed, key)
    rows, key = rows.take(positions), key.take(positions)
    if not (folds := probe.honest_folds(key, seed)):
        return None
    test, size = probe.tested(folds), probe.training_size(folds)
    control = probe.predictions(rows, probe.random_folds(len(rows), seed, size))
    errors = probe.squared_errors(rows, control)
    # Chosen on all rows, not on those that are compared, so the choice favours the control less.
    best = errors[:, probe.without_rare_gaps(rows.values)].mean(axis=1).argmin()
    # A model that leans on the key fails on new values of it. An honest study could leave it out.
    can_drop_key = key.name in rows.names and not key.ordered
    choices = [rows, rows.without([key.name])] if can_drop_key else [rows]
    predicted = np.vstack([probe.predictions(one, folds, [probe.PROBES[best]]) for one in choices])
    honest = min(probe.squared_errors(rows, predicted)[:, test], key=np.sum)
    pair = np.stack([honest, errors[best, test]])
    rmse_honest, rmse_matched = map(math.sqrt, pair.mean(axis=1))

    status: Status = "clear"
    optimism, low, high = 0.0, math.nan, math.nan
    if rmse_matched and rmse_honest > NEGLIGIBLE * np.std((rows.target - rows.last) / rows.scale):
        optimism, units = 1 - rmse_matched / rmse_honest, key.units(rows, test)
        losses = units.losses(pair)
        low, high, _ = optimism_interval(losses[0], losses[1], units.overlap)
        if optimism >= LEAST_OPTIMISM and low > 0:
            status = "found" if key.certain else "needs_judgement"
        elif optimism >= LARGE_OPTIMISM and optimism_interval(pair[0], pair[1], overlap=0)[0] > 0:
            status = "needs_judgement"
    lower, upper = (None, None) if math.isnan(low) else (low, high)
    model = probe.PROBES[best]
    return Contrast(
        model, len(test), size, rmse_honest, rmse_matched, optimism, lower, upper, status
    )


def _check_key(check: Check, rows: Rows, key: Key, seed: int) -> Finding:
    what = "periods" if key.ordered else "groups"
    distinct = len(uniques(key.codes))
    if distinct == 1:
        evidence = f'Every row has the same "{key.name}". The check needs several {what}.'
        return Finding(check, "not_checked", evidence, key.columns)
    if not key.ordered and distinct == len(rows):
        evidence = f'No value of "{key.name}" repeats, so none is on both sides of a split.'
        return Finding(check, "clear", evidence, key.columns)
    if (result := contrast(rows, key, seed)) is None:
        return Finding(check, "not_checked", f"The check needs more {what}.", key.columns)
    assumptions = []
    # A table's time or subject is often given to the model too, which can then recall it.
    given = any(
        column.name == key.name and key.ordered == (column.levels is None)
        for column in rows.columns
    )
    settled = result.status == "found" and (key.declared or key.ordered)
    if not (settled or given) and rows.task is None:
        other = contrast(rows.with_key(key), key, seed)
        if (
            other
            and other.status != "clear"
            and (other.status == "found" or result.status == "clear")
        ):
            result = other
            assumptions.append(
                f'The model is given "{key.name}" as {"a number" if key.ordered else "a label"}.'
            )
    if not key.declared:
        assumptions.append(f'The result is meant to hold for new values of "{key.name}".')
    figures = asdict(result) | {"declared": key.declared, what: distinct}
    del figures["status"]
    evidence = _in_words(result, key, distinct, scaled=bool((rows.scale != 1).any()))
    return Finding(check, result.status, evidence, key.columns, tuple(assumptions), figures)


def _in_words(result: Contrast, key: Key, distinct: int, scaled: bool) -> str:
    kind, flag = ("time", "--time") if key.ordered else ("subject", "--group")
    opening = f'Column "{key.name}" looks like a {kind}, and was not declared with {flag}. '
    honest = (
        f'Trained only on earlier values of "{key.name}"'
        if key.ordered
        else f'With each of the {distinct:,} values of "{key.name}" on one side of the split'
    )
    units = "periods" if key.ordered else "groups"
    interval = f"too few {units} for an interval"
    if result.low is not None:
        interval = f"95% interval {result.low:.0%} to {result.high:.0%}"
    if result.status == "clear":
        verdict = "That does not show that a random split flatters the score."
    elif result.low is None or result.low <= 0:
        verdict = f"The gap is large on these rows, but may not hold for other {units}."
    else:
        verdict = "A random split flatters the score, and not through more training data."
    return (
        f"{'' if key.declared else opening}{honest}, {result.model} "
        f"{'has' if result.model == 'ridge' else 'have'} {'scaled ' if scaled else ''}RMSE "
        f"{result.rmse_honest:.4g} on {result.n:,} test rows. A random split with as many "
        f"training rows ({result.n_train:,}) gives {result.rmse_matched:.4g} on the same rows: "
        f"an optimism of {result.optimism:.0%} ({interval}). {verdict}"
    )
