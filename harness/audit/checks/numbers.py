"""`impossible_numbers`: whether printed figures can all be true, allowing for rounding."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outsample.audit.checks.figures import NOISE, Interval
from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.printed import (
    LABELS,
    Assumption,
    PrintedTable,
    Runs,
    Scores,
    Sizes,
    Target,
    assumed,
    given,
)
from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.wording import counted, listed

MOST_SHOWN = 12
_ANY, _POSITIVE = math.inf, Interval(0, math.inf)
RANGES = {
    "mse": _POSITIVE,
    "rmse": _POSITIVE,
    "mae": _POSITIVE,
    "mbe": Interval(-_ANY, _ANY),
    "r": Interval(-1, 1),
    "r2": Interval(-_ANY, 1),
    "nse": Interval(-_ANY, 1),
}
RULE = "RMSE / √(1 − R²) is the target's standard deviation on the scored rows"
# A scaler fitted on the training rows alone gives other units than one fitted on all rows.
REFITTED = 10
OTHER_PART = re.compile(r"(?i)(?<![a-z])(train|(?<!cross.)valid|calib)")
"""In the name of a table or a row whose scores may not be the test set's."""
LEVELS = "the scores are of the target itself, and not of its changes"


@dataclass(frozen=True)
class Relation:
    """A rule that was tested on one row."""

    rule: str
    broken: bool
    shown: str
    """The row's side of it."""
    assumes: tuple[Assumption, ...] = ()
    certain: bool = True


@dataclass(frozen=True)
class Implied:
    """A standard deviation, and the row that it follows from."""

    table: str
    row: str
    sd: Interval
    value: float
    assumes: tuple[Assumption, ...]


def check_numbers(
    tables: Mapping[str, PrintedTable],
    sizes: Sizes,
    target: Target,
    values: Floats | None = None,
) -> list[Finding]:
    """A finding per broken relation and table, or else one that says what was tested.

    `values` are the target's in the data, if there is any.
    """
    most = sizes.total or (len(values) if values is not None else sizes.test and sizes.parts)
    tested = [
        *(one for name, table in tables.items() for one in _by_row(name, table, most, sizes.test)),
        *across_rows(tables, sizes.test),
        *against_target(tables, sizes, target, values),
        *_sizes(sizes, tables),
    ]
    if broken := [finding for finding in tested if finding.status != "clear"]:
        return broken
    if not tested:
        needs = "a claim with two related figures, such as RMSE and MAE, or with the split's sizes"
        return [Finding("impossible_numbers", "not_checked", f"Needs {needs}.")]
    evidence = f"The figures pass {counted(len(tested), 'test')} of consistency, within rounding."
    return [Finding("impossible_numbers", "clear", evidence, figures={"tests": len(tested)})]


def _by_row(
    name: str, table: PrintedTable, most: int | None, test: int | None
) -> Iterator[Finding]:
    most, test = (table.n, None) if table.n else (most, test)
    relations = [
        (label, relation)
        for label, row in table.rows.items()
        for relation in (
            *error_relations(row),
            *ratio_relations(row, most, test),
            *fit_relations(row),
        )
    ]
    relations += [
        (label, relation)
        for label, runs in table.runs.items()
        for relation in run_relations(runs, table.n_runs)
    ]
    by_rule: dict[str, list[tuple[str, Relation]]] = defaultdict(list)
    for label, relation in relations:
        if table.holds(*relation.assumes):
            by_rule[relation.rule].append((label, relation))
    for rule, own in by_rule.items():
        broken = [(label, relation) for label, relation in own if relation.broken]
        rows = listed([f"{label} ({relation.shown})" for label, relation in broken], MOST_SHOWN)
        yield Finding(
            "impossible_numbers",
            "clear" if not broken else "found" if broken[0][1].certain else "needs_judgement",
            f"{name}: {rule}. This fails for {rows}.{_percent_hint(table, broken)}",
            assumptions=assumed(*dict.fromkeys(a for _, one in broken for a in one.assumes)),
            figures={"table": name, "relation": rule, "rows": [label for label, _ in broken]},
        )


def _percent_hint(table: PrintedTable, broken: Sequence[tuple[str, Relation]]) -> str:
    for label, relation in (pair for pair in broken if pair[0] in table.rows):
        row = table.rows[label]
        for figure in filter(None, (row.r2, row.nse, row.r)):
            if 1 < figure.low <= 100 and "%" not in figure.text and figure.text in relation.shown:
                return f" If {figure} is a percentage, write {figure}%."
    return ""


def _sizes(sizes: Sizes, tables: Mapping[str, PrintedTable]) -> Iterator[Finding]:
    def tested(broken: bool, evidence: str, *assumptions: str) -> Finding:
        status: Status = "found" if broken else "clear"
        figures = {"relation": "sample sizes"}
        return Finding("impossible_numbers", status, evidence, (), assumptions, figures)

    if not (total := sizes.total):
        return
    if sizes.parts:
        # Lags may use up samples, and validation rows may be counted among the training rows.
        inside = sizes.parts - (sizes.validation or 0) == total
        yield tested(
            sizes.parts > total and not inside,
            f"The parts of the split add up to {sizes.parts:,} samples, and there are {total:,}.",
            "no sample is in two parts",
        )
    if sizes.test and (share := sizes.test_share):
        split = sizes.parts if sizes.train else total
        shares = Interval(
            (sizes.test - 1) / max(total, split), (sizes.test + 1) / min(total, split)
        )
        yield tested(
            not share.meets(shares),
            f"{sizes.test:,} of {total:,} samples are {sizes.test / total:.1%}, not {share}.",
        )
    for name, table in tables.items():
        if table.n:
            yield tested(
                table.n > total,
                f"{name} scores {table.n:,} samples, and there are {total:,}.",
                "each sample is scored once",
            )


def root_error(row: Scores) -> Interval | None:
    """RMSE, as printed or from MSE."""
    return row.rmse or (row.mse and row.mse.root())


def efficiency(row: Scores) -> tuple[Interval | None, tuple[Assumption, ...]]:
    """1 − SSE/SST, and what that assumes. Beside NSE, R² often means r², so NSE comes first."""
    return (row.nse, ()) if row.nse else (row.r2, ("r2_from_sse",))


def shown(row: Scores | Runs, *names: str) -> str:
    figures = given(row)
    return ", ".join(f"{LABELS.get(n, n)} {figures[n]}" for n in names if n in figures)


def error_relations(row: Scores) -> Iterator[Relation]:
    for name, figure in given(row).items():
        if not figure.meets(RANGES[name]):
            rule = "An error cannot be negative, r is within ±1, and R² and NSE are at most 1"
            yield Relation(rule, True, shown(row, name))
    units: tuple[Assumption, ...] = ("one_scale",)
    if row.mse and row.rmse:
        square, both = row.rmse.squared(), shown(row, "rmse", "mse")
        # A mean of RMSEs over folds falls short of the root of the mean MSE, but never exceeds it.
        above = square.low > row.mse.high
        assumes = units if above else (*units, "pooled")
        yield Relation("MSE is the square of RMSE", not square.meets(row.mse), both, assumes)
    rmse, error = root_error(row), "rmse" if row.rmse else "mse"
    if rmse and row.mae:
        broken = row.mae.low > rmse.high
        yield Relation("MAE cannot exceed RMSE", broken, shown(row, "mae", error), units)
    if row.mbe and (limit := row.mae or rmse):
        figures = shown(row, "mbe", "mae" if row.mae else error)
        broken = row.mbe.size().low > limit.high
        yield Relation("The size of MBE cannot exceed MAE or RMSE", broken, figures, units)


def ratio_relations(row: Scores, most: int | None, tested: int | None) -> Iterator[Relation]:
    """`most` is the largest n that the claim allows, and `tested` the size of its test set."""
    rmse, mae = root_error(row), row.mae
    if not (rmse and mae and most) or mae.high <= 0:
        return
    assumes: tuple[Assumption, ...] = ("one_scale",) if row.rmse else ("one_scale", "pooled")
    least = rmse.low / mae.high
    printed = row.rmse.value if row.rmse else (rmse.low + rmse.high) / 2
    ratio = f"{printed / mae.value if mae.value > 0 else least:.2f}"
    rule = "RMSE / MAE is at most √n, which is "
    if tested and tested < most:
        rule += f"{math.sqrt(tested):.2f} for the {tested:,} test rows"
        if math.sqrt(tested) < least <= math.sqrt(most):
            rule += ", if the table scores those"
            yield Relation(rule, True, ratio, assumes, certain=False)
            return
        rule += f" and {math.sqrt(most):.2f} even for all {most:,}"
    else:
        rule += f"{math.sqrt(most):.2f} for {most:,} rows"
    yield Relation(rule, least > math.sqrt(most), ratio, assumes)
    if row.mbe and least <= math.sqrt(most):
        # The extreme is one error that holds all that is positive, and one all that is negative.
        limit = most * (mae.high**2 + row.mbe.size().high ** 2) / 2
        yield Relation(
            f"MSE is at most n (MAE² + MBE²) / 2, and n is at most {most:,}",
            rmse.size().low ** 2 > limit,
            shown(row, "rmse", "mse", "mae", "mbe"),
            ("one_scale", "pooled"),
        )


def fit_relations(row: Scores) -> Iterator[Relation]:
    fit, assumes = efficiency(row)
    name = "nse" if row.nse else "r2"
    if row.r2 and row.nse:
        both = shown(row, "r2", "nse", "r")
        rule = "R² is either NSE or r², and so at least NSE"
        yield Relation(rule, row.r2.high < row.nse.low, both, ("r2_from_sse",))
        if row.r and row.r2.high >= row.nse.low:
            broken = not (row.r2.meets(row.nse) or row.r2.meets(row.r.squared()))
            yield Relation(rule, broken, both, ("r2_from_sse", "pooled"))
    if not (fit and row.r):
        return
    ceiling, assumes = row.r.size().high ** 2, (*assumes, "pooled")
    figures = f"{shown(row, name, 'r')}, so r² {row.r.value**2:.4f}"
    yield Relation(f"{LABELS[name]} cannot exceed r²", fit.low > ceiling, figures, assumes)
    if fit.low > ceiling:
        return
    if row.r.high < 0 and row.nse:  # Without NSE beside it, this R² is evidently r².
        yield Relation("With a negative r, NSE cannot be positive", fit.low > 0, figures, assumes)
    rmse = root_error(row)
    if row.mbe and rmse and rmse.high > 0 and (row.nse or not fit.meets(row.r.squared())):
        # From MSE ≥ MBE² + variance × (1 − r²), with variance = MSE / (1 − R²).
        bias = min(row.mbe.size().low / rmse.high, 1) ** 2
        yield Relation(
            f"Bias lowers {LABELS[name]} below r² by at least MBE² over the target's variance",
            (1 - fit.low) * (1 - bias) < 1 - ceiling,
            shown(row, name, "r", "mbe", "rmse", "mse"),
            (*assumes, "one_scale"),
        )


def run_relations(runs: Runs, count: int | None) -> Iterator[Relation]:
    """Best and worst are unordered, and the standard deviation may divide by n or by n − 1."""
    if runs.sd and runs.sd.high < 0:
        yield Relation("A standard deviation cannot be negative", True, shown(runs, "sd"))
    if not (runs.best and runs.worst):
        return
    lowest = Interval(min(runs.best.low, runs.worst.low), min(runs.best.high, runs.worst.high))
    highest = Interval(max(runs.best.low, runs.worst.low), max(runs.best.high, runs.worst.high))
    widest, narrowest = highest.high - lowest.low, max(highest.low - lowest.high, 0)
    ends = f"{runs.best} to {runs.worst}"
    if runs.mean:
        figures = f"{runs.mean} against {ends}"
        outside = not runs.mean.meets(Interval(lowest.low, highest.high))
        yield Relation("A mean lies between the best and the worst run", outside, figures)
        if count and count > 1 and not outside:
            reach = Interval(
                (lowest.low * (count - 1) + highest.low) / count,
                (highest.high * (count - 1) + lowest.high) / count,
            )
            rule = f"A mean of {count:,} runs is at least 1/{count} of their range from either end"
            yield Relation(rule, not runs.mean.meets(reach), figures)
    if not runs.sd:
        return
    figures = f"sd {runs.sd}, range {abs(runs.worst.value - runs.best.value):.4g}"
    if runs.sd.low > widest:
        rule = "A standard deviation cannot exceed the whole range from best to worst"
        yield Relation(rule, True, figures)
        return
    k = max(count or 2, 2)
    share = math.sqrt(k / (k - 1)) / 2
    rule = f"A standard deviation is at most {share:.3f} of the range from best to worst"
    yield Relation(rule, runs.sd.low > share * widest, figures)
    if count:
        rule = f"The standard deviation of {count:,} runs is at least their range / √{2 * count}"
        yield Relation(rule, runs.sd.high < narrowest / math.sqrt(2 * count), figures)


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
