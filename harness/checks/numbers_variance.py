"""The target's standard deviation that a row implies, against other rows and against the data."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from outsample.checks.finding import Finding, Status
from outsample.checks.intervals import NOISE, Interval
from outsample.checks.numbers_printed import Assumption, PrintedTable, Sizes, Target, assumed
from outsample.checks.numbers_relations import efficiency, root_error
from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import listed

RULE = "RMSE / √(1 − R²) is the target's standard deviation on the scored rows"
# A scaler fitted on the training rows alone gives other units than one fitted on all rows.
REFITTED = 10
OTHER_PART = re.compile(r"(?i)(?<![a-z])(train|(?<!cross.)valid|calib)")
"""In the name of a table or a row whose scores may not be the test set's."""
LEVELS = "the scores are of the target itself, and not of its changes"


@dataclass(frozen=True)
class Implied:
    """A standard deviation, and the row that it follows from."""

    table: str
    row: str
    sd: Interval
    value: float
    assumes: tuple[Assumption, ...]


def implied_spreads(name: str, table: PrintedTable) -> list[Implied]:
    both = [(row.r2, row.r) for row in table.rows.values() if row.r2 and row.r]
    squares = bool(both) and all(r2.meets(r.squared()) for r2, r in both)
    found = []
    for label, row in table.rows.items():
        rmse, (fit, assumes) = root_error(row), efficiency(row)
        assumes = (*assumes, "one_scale", "pooled")
        if not (rmse and fit and table.holds(*assumes)) or (squares and not row.nse):
            continue
        if fit.low < 1 and rmse.high > 0:
            high = rmse.high / math.sqrt(1 - fit.high) if fit.high < 1 else math.inf
            sd = Interval(max(rmse.low, 0) / math.sqrt(1 - fit.low), high)
            rest = 1 - (fit.low + fit.high) / 2
            value = (rmse.low + rmse.high) / 2 / math.sqrt(rest) if rest > NOISE else sd.low
            found.append(Implied(name, label, sd, value, assumes))
    return found


def across_rows(tables: Mapping[str, PrintedTable], test: int | None) -> Iterator[Finding]:
    """One finding per comparison. `test` is the size of the claim's test set, if it gives one."""
    leaders: dict[tuple[int | None, int | None], list[Implied]] = {}
    for name, table in tables.items():
        own = implied_spreads(name, table)
        if not own or not table.holds("one_test_set"):
            continue
        if len(own) > 1:
            values = listed([f"{one.value:.4g} for {one.row}" for one in own], most=12)
            evidence = f"{name}: {RULE}, the same in every row. It is {values}."
            yield _agreement(own, evidence, sized=True)
        if table.holds("shared_test_set"):
            sharpest = min(own, key=lambda one: one.sd.high - one.sd.low)
            leader = sharpest if _agree(own) else own[0]
            leaders.setdefault((table.horizon, table.n or test), []).append(leader)
    for (_, n), own in leaders.items():
        if len(own) < 2:
            continue
        values = listed([f"{one.value:.3g} for {one.row} in {one.table}" for one in own], most=12)
        evidence = f"{RULE}, the same in every table on one test set. It is {values}."
        yield _agreement(own, evidence, "shared_test_set", sized=n is not None)


def against_target(
    tables: Mapping[str, PrintedTable], sizes: Sizes, target: Target, values: Floats | None
) -> Iterator[Finding]:
    """Against the spread that any choice of test rows could have. `values` is the data's target."""
    for name, table in tables.items():
        own, fewest = implied_spreads(name, table), table.n or sizes.test
        if values is not None and len(values) > 1:
            reach, source = _reach_by_scale(values, fewest, target.scale), "the data"
        else:
            reach, source = _printed_reach(target, fewest, sizes.total), "the printed summary"
        if not own or not reach:
            continue
        beyond = [one for one in own if not any(one.sd.meets(sd) for sd in reach.values())]
        implied = listed([f"{one.value:.4g} for {one.row}" for one in beyond or own])
        ranges = listed([f"{sd.low:.3g} to {sd.high:.3g} {how}" for how, sd in reach.items()], 9)
        yield Finding(
            "impossible_numbers",
            "found" if beyond else "clear",
            f"{name}: {RULE}. It is {implied}, and {source} allows {ranges}.",
            assumptions=(*assumed(*dict.fromkeys(a for one in own for a in one.assumes)), LEVELS),
            figures={"table": name, "relation": RULE, "rows": [one.row for one in beyond]},
        )


def _agree(own: list[Implied]) -> bool:
    return max(one.sd.low for one in own) <= min(one.sd.high for one in own)


def _agreement(own: list[Implied], evidence: str, *more: Assumption, sized: bool) -> Finding:
    """`sized` says whether the claim gives these rows one number of samples."""
    parts = {tuple(OTHER_PART.findall(f"{one.table} {one.row}".lower())) for one in own}
    status: Status = "clear" if _agree(own) else "found"
    if status == "found" and (not sized or len(parts) > 1):
        status = "needs_judgement"
        evidence += " They may be scored on different samples: give each table its n."
    assumes = dict.fromkeys(("one_test_set", *more, *(a for one in own for a in one.assumes)))
    spreads = [{"table": one.table, "row": one.row, "sd": one.value} for one in own]
    return Finding(
        "impossible_numbers",
        status,
        evidence,
        assumptions=assumed(*assumes),
        figures={"relation": RULE, "implied": spreads},
    )


def _printed_reach(target: Target, fewest: int | None, total: int | None) -> dict[str, Interval]:
    limits = []
    if target.min and target.max:
        limits.append((target.max.high - target.min.low) / 2)
    if target.sd and fewest and total:  # A subset's sum of squares is at most the whole's.
        limits.append(target.sd.high * math.sqrt(total / fewest))
    stated = limits and target.scale == "original"
    return {"in original units": Interval(0, min(limits))} if stated else {}


def _reach_by_scale(values: Floats, fewest: int | None, scale: str | None) -> dict[str, Interval]:
    raw = _reach(values, fewest)

    def divided(by: float, slack: float = 1) -> Interval:
        return Interval(raw.low / by / math.sqrt(slack), raw.high / by * slack)

    scales = {"original": {"in original units": raw}}
    if np.ptp(values):
        scales["minmax"] = {"scaled to 0–1": divided(float(np.ptp(values)), REFITTED)}
        scales["zscore"] = {"as z-scores": divided(float(values.std(ddof=1)), REFITTED)}
    if values.min() >= 0:
        logs = [_reach(np.log1p(values), fewest)]
        logs += [_reach(np.log(values), fewest)] if values.min() > 0 else []
        lowest = min(one.low for one in logs) / math.log(10)
        scales["log"] = {"as logarithms": Interval(lowest, max(one.high for one in logs))}
    if scale is not None:
        return scales.get(scale, {})
    units = {"in thousands": divided(1e3), "in percent": divided(1e-2)}
    return {how: sd for one in scales.values() for how, sd in one.items()} | units


def _reach(values: Floats, fewest: int | None) -> Interval:
    """Bounds on the standard deviation of any `fewest` or more of the values."""
    ordered, count = np.sort(values - values.mean()), min(fewest or 1, len(values))
    sums, squares = (np.append(0, np.cumsum(ordered**power)) for power in (1, 2))
    # The tightest subset is a run of neighbours in sorted order.
    means = (sums[count:] - sums[:-count]) / count
    tightest = ((squares[count:] - squares[:-count]) / count - means**2).min()
    low = math.sqrt(max(tightest - NOISE * squares[-1] / count, 0))
    return Interval(low, min(float(np.ptp(values)) / 2, math.sqrt(squares[-1] / count)))
