"""`impossible_numbers`: test whether a source's printed figures can all be true.

Each figure stands for the interval of values that round to it, so a rule is broken only if no
rounding can mend it. There are three kinds of test:

1. Relations within a row of a table, such as MAE ≤ RMSE, or a mean between the best and the worst
   run.
2. The target's standard deviation, which RMSE and R² imply. It must agree between rows and tables
   with one test set, and be possible for the data or for its printed summary.
3. Sample sizes. The parts of the split and each table's n must fit the total.

Many rules rest on assumptions, which their findings list. A claim turns one off with `lift`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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

_MOST_SHOWN = 12
_POSITIVE = Interval(0, math.inf)
_RANGES = {
    "mse": _POSITIVE,
    "rmse": _POSITIVE,
    "mae": _POSITIVE,
    "mbe": Interval(-math.inf, math.inf),
    "r": Interval(-1, 1),
    "r2": Interval(-math.inf, 1),
    "nse": Interval(-math.inf, 1),
}
_SD_RULE = "RMSE / √(1 − R²) is the target's standard deviation on the scored rows"
_REFITTED = 10
"""The factor that widens the bounds on the standard deviation of a min-max or z-scored target.

It allows for a scaler that was fitted on the training rows only. The upper bound is multiplied by
it, and the lower bound is divided by its square root.
"""
_OTHER_PART = re.compile(r"(?i)(?<![a-z])(train|(?<!cross.)valid|calib)")
"""Matches a table or row name that suggests training, validation or calibration scores."""
_ON_LEVELS = "the scores are of the target itself, and not of its changes"


@dataclass(frozen=True)
class _Relation:
    """The result of testing one rule, such as MAE ≤ RMSE, on one row of a paper's table."""

    rule: str
    broken: bool
    shown: str
    """The row's figures that the rule is about, as text for the finding."""
    assumes: tuple[Assumption, ...] = ()
    certain: bool = True
    """Whether breaking the rule proves an error. If False, the status is `needs_judgement`."""
    hint: str = ""
    """A sentence on how the claim may have been mistyped."""


@dataclass(frozen=True)
class _ImpliedSD:
    """The target's standard deviation that one row's RMSE and R² (or NSE) imply."""

    table: str
    row: str
    sd: Interval
    value: float
    """A point estimate within `sd`, to show in the finding."""
    assumes: tuple[Assumption, ...]


def check_numbers(
    tables: Mapping[str, PrintedTable],
    sizes: Sizes,
    target: Target,
    values: Floats | None = None,
) -> list[Finding]:
    """Test whether the scores and sample sizes that a paper prints can all be true.

    Returns a finding for each rule that a table breaks. If none is broken, a single finding says
    how many tests passed, or that nothing could be tested. `values` holds the target's values, if
    the data is at hand.
    """
    from_split = sizes.parts if sizes.test else None
    max_n = sizes.total or (from_split if values is None else len(values))
    tested: list[Finding] = []
    for name, table in tables.items():
        tested += _within_rows(name, table, max_n, sizes.test)
    tested += _across_rows(tables, sizes.test)
    tested += _against_target(tables, sizes, target, values)
    tested += _sample_sizes(sizes, tables)
    if broken := [finding for finding in tested if finding.status != "clear"]:
        return broken
    if not tested:
        needs = "a claim with two related figures, such as RMSE and MAE, or with the split's sizes"
        return [_finding("not_checked", f"Needs {needs}.")]
    evidence = f"The figures pass {counted(len(tested), 'test')} of consistency, within rounding."
    return [_finding("clear", evidence, tests=len(tested))]


def _finding(status: Status, evidence: str, assumes: Sequence[str] = (), **figures: Any) -> Finding:
    return Finding("impossible_numbers", status, evidence, (), tuple(assumes), figures)


# Relations within a row.


def _within_rows(
    name: str, table: PrintedTable, max_n: int | None, test_n: int | None
) -> Iterator[Finding]:
    """Test rules such as MAE ≤ RMSE on each row of a paper's table, and yield a finding per rule.

    `name` is the table's title. `max_n` is the largest number of samples that the claim allows, and
    `test_n` the size of its test set. If the table states its own number of samples, that overrides
    both.
    """
    if table.n:
        max_n, test_n = table.n, None
    relations = []
    for label, row in table.rows.items():
        relations += [(label, relation) for relation in _error_relations(row)]
        relations += [(label, relation) for relation in _ratio_relations(row, max_n, test_n)]
        relations += [(label, relation) for relation in _fit_relations(row)]
    for label, runs in table.runs.items():
        relations += [(label, relation) for relation in _run_relations(runs, table.n_runs)]
    by_rule: dict[str, list[tuple[str, _Relation]]] = defaultdict(list)
    for label, relation in relations:
        if table.holds(*relation.assumes):
            by_rule[relation.rule].append((label, relation))
    for rule, results in by_rule.items():
        broken = [(label, relation) for label, relation in results if relation.broken]
        rows = listed([f"{label} ({relation.shown})" for label, relation in broken], _MOST_SHOWN)
        status: Status = "clear"
        if broken:
            status = "found" if broken[0][1].certain else "needs_judgement"
        hint = next((relation.hint for _, relation in broken if relation.hint), "")
        evidence = f"{name}: {rule}. This fails for {rows}. {hint}".rstrip()
        assumptions = assumed(*(a for _, relation in broken for a in relation.assumes))
        labels = [label for label, _ in broken]
        yield _finding(status, evidence, assumptions, table=name, relation=rule, rows=labels)


def _error_relations(row: Scores) -> Iterator[_Relation]:
    """Test that the scores in one row of a paper's table are possible, and yield each result.

    Each must be in its valid range, MSE must equal RMSE², and |MBE| ≤ MAE ≤ RMSE must hold. MBE is
    the mean bias error.
    """
    for name, figure in given(row).items():
        if not figure.meets(_RANGES[name]):
            rule = "An error cannot be negative, r is within ±1, and R² and NSE are at most 1"
            like_percentage = _RANGES[name].high == 1 < figure.low <= 100 and "%" not in figure.text
            hint = f"If {figure} is a percentage, write {figure}%." if like_percentage else ""
            yield _Relation(rule, True, _show(row, name), hint=hint)
    units: tuple[Assumption, ...] = ("one_scale",)
    if row.mse and row.rmse:
        square = row.rmse.squared()
        both = _show(row, "rmse", "mse")
        # A mean of RMSEs over folds falls short of the root of the mean MSE, but never exceeds it.
        above = square.low > row.mse.high
        assumes = units if above else (*units, "pooled")
        yield _Relation("MSE is the square of RMSE", not square.meets(row.mse), both, assumes)
    rmse = _rmse(row)
    rmse_name = "rmse" if row.rmse else "mse"
    if rmse and row.mae:
        broken = row.mae.low > rmse.high
        yield _Relation("MAE cannot exceed RMSE", broken, _show(row, "mae", rmse_name), units)
    if row.mbe and (limit := row.mae or rmse):
        figures = _show(row, "mbe", "mae" if row.mae else rmse_name)
        broken = row.mbe.size().low > limit.high
        yield _Relation("The size of MBE cannot exceed MAE or RMSE", broken, figures, units)


def _ratio_relations(row: Scores, max_n: int | None, test_n: int | None) -> Iterator[_Relation]:
    """Test a printed RMSE against the limits that hold for n samples, such as RMSE ≤ √n × MAE.

    A second limit also uses the mean bias error (MBE). `max_n` is the largest n that the claim
    allows, and `test_n` is the size of its test set. Yields a result per limit tested.
    """
    rmse, mae = _rmse(row), row.mae
    if not (rmse and mae and max_n) or mae.high <= 0:
        return
    assumes: tuple[Assumption, ...] = ("one_scale",) if row.rmse else ("one_scale", "pooled")
    least_ratio = rmse.low / mae.high
    printed = row.rmse.value if row.rmse else (rmse.low + rmse.high) / 2
    ratio = f"{printed / mae.value if mae.value > 0 else least_ratio:.2f}"
    rule = "RMSE / MAE is at most √n, which is "
    if test_n and test_n < max_n:
        rule += f"{math.sqrt(test_n):.2f} for the {test_n:,} test rows"
        if math.sqrt(test_n) < least_ratio <= math.sqrt(max_n):
            rule += ", if the table scores those"
            yield _Relation(rule, True, ratio, assumes, certain=False)
            return
        rule += f" and {math.sqrt(max_n):.2f} even for all {max_n:,}"
    else:
        rule += f"{math.sqrt(max_n):.2f} for {max_n:,} rows"
    yield _Relation(rule, least_ratio > math.sqrt(max_n), ratio, assumes)
    if row.mbe and least_ratio <= math.sqrt(max_n):
        # The extreme is one error that holds all that is positive, and one all that is negative.
        limit = max_n * (mae.high**2 + row.mbe.size().high ** 2) / 2
        yield _Relation(
            f"MSE is at most n (MAE² + MBE²) / 2, and n is at most {max_n:,}",
            rmse.size().low ** 2 > limit,
            _show(row, "rmse", "mse", "mae", "mbe"),
            ("one_scale", "pooled"),
        )


def _fit_relations(row: Scores) -> Iterator[_Relation]:
    """Test whether the goodness-of-fit scores in one row of a paper's table can all be true.

    They are R², the Nash–Sutcliffe efficiency (NSE) and the correlation r. For example, NSE cannot
    exceed r², and must fall below it if the mean bias error is not 0. Yields a result per rule.
    """
    fit, assumes = _efficiency(row)
    name = "nse" if row.nse else "r2"
    if row.r2 and row.nse:
        both = _show(row, "r2", "nse", "r")
        rule = "R² is either NSE or r², and so at least NSE"
        yield _Relation(rule, row.r2.high < row.nse.low, both, ("r2_from_sse",))
        if row.r and row.r2.high >= row.nse.low:
            broken = not (row.r2.meets(row.nse) or row.r2.meets(row.r.squared()))
            yield _Relation(rule, broken, both, ("r2_from_sse", "pooled"))
    if not (fit and row.r):
        return
    ceiling = row.r.size().high ** 2
    assumes = (*assumes, "pooled")
    figures = f"{_show(row, name, 'r')}, so r² {row.r.value**2:.4f}"
    yield _Relation(f"{LABELS[name]} cannot exceed r²", fit.low > ceiling, figures, assumes)
    if fit.low > ceiling:
        return
    if row.r.high < 0 and row.nse:  # Without NSE beside it, this R² is evidently r².
        yield _Relation("With a negative r, NSE cannot be positive", fit.low > 0, figures, assumes)
    rmse = _rmse(row)
    if row.mbe and rmse and rmse.high > 0 and (row.nse or not fit.meets(row.r.squared())):
        # From MSE ≥ MBE² + variance × (1 − r²), with variance = MSE / (1 − R²).
        bias = min(row.mbe.size().low / rmse.high, 1) ** 2
        yield _Relation(
            f"Bias lowers {LABELS[name]} below r² by at least MBE² over the target's variance",
            (1 - fit.low) * (1 - bias) < 1 - ceiling,
            _show(row, name, "r", "mbe", "rmse", "mse"),
            (*assumes, "one_scale"),
        )


def _run_relations(runs: Runs, count: int | None) -> Iterator[_Relation]:
    """Test whether the printed mean and standard deviation of `count` runs' scores are possible.

    They must be consistent with the printed best and worst scores. The best may be the lowest or
    the highest, and the standard deviation may divide by n or by n − 1.
    """
    if runs.sd and runs.sd.high < 0:
        yield _Relation("A standard deviation cannot be negative", True, _show(runs, "sd"))
    if not (runs.best and runs.worst):
        return
    lowest = Interval(min(runs.best.low, runs.worst.low), min(runs.best.high, runs.worst.high))
    highest = Interval(max(runs.best.low, runs.worst.low), max(runs.best.high, runs.worst.high))
    widest, narrowest = highest.high - lowest.low, max(highest.low - lowest.high, 0)
    ends = f"{runs.best} to {runs.worst}"
    if runs.mean:
        figures = f"{runs.mean} against {ends}"
        outside = not runs.mean.meets(Interval(lowest.low, highest.high))
        yield _Relation("A mean lies between the best and the worst run", outside, figures)
        if count and count > 1 and not outside:
            possible = Interval(
                (lowest.low * (count - 1) + highest.low) / count,
                (highest.high * (count - 1) + lowest.high) / count,
            )
            rule = f"A mean of {count:,} runs is at least 1/{count} of their range from either end"
            yield _Relation(rule, not runs.mean.meets(possible), figures)
    if not runs.sd:
        return
    figures = f"sd {runs.sd}, range {abs(runs.worst.value - runs.best.value):.4g}"
    if runs.sd.low > widest:
        rule = "A standard deviation cannot exceed the whole range from best to worst"
        yield _Relation(rule, True, figures)
        return
    k = max(count or 2, 2)
    share = math.sqrt(k / (k - 1)) / 2
    rule = f"A standard deviation is at most {share:.3f} of the range from best to worst"
    yield _Relation(rule, runs.sd.low > share * widest, figures)
    if count:
        rule = f"The standard deviation of {count:,} runs is at least their range / √{2 * count}"
        yield _Relation(rule, runs.sd.high < narrowest / math.sqrt(2 * count), figures)


def _rmse(row: Scores) -> Interval | None:
    """Return the row's RMSE, as printed or as the root of its MSE."""
    return row.rmse or (row.mse and row.mse.root())


def _efficiency(row: Scores) -> tuple[Interval | None, tuple[Assumption, ...]]:
    """Return the 1 − SSE/SST that one row of a paper's table prints, and what that assumes.

    It is the row's NSE (Nash–Sutcliffe efficiency), or else its R². NSE is preferred, since an R²
    that is printed beside it often means the squared correlation, r².
    """
    return (row.nse, ()) if row.nse else (row.r2, ("r2_from_sse",))


def _show(row: Scores | Runs, *names: str) -> str:
    """Format those of the named figures that the row prints, as in `RMSE 4.10, MAE 3.25`."""
    figures = given(row)
    return ", ".join(f"{LABELS.get(n, n)} {figures[n]}" for n in names if n in figures)


# The target's standard deviation.


def _implied_sds(name: str, table: PrintedTable) -> list[_ImpliedSD]:
    """Compute the target's standard deviation, RMSE / √(1 − R²), from each row of a paper's table.

    `name` is the table's title. Rows without the scores for it are skipped. R² is not used if it
    equals the squared correlation, r², wherever the table prints both.
    """
    pairs = [(row.r2, row.r) for row in table.rows.values() if row.r2 and row.r]
    r2_is_r_squared = bool(pairs) and all(r2.meets(r.squared()) for r2, r in pairs)
    implied = []
    for label, row in table.rows.items():
        rmse = _rmse(row)
        fit, assumes = _efficiency(row)
        assumes = (*assumes, "one_scale", "pooled")
        if not (rmse and fit and table.holds(*assumes)) or (r2_is_r_squared and not row.nse):
            continue
        if fit.low < 1 and rmse.high > 0:
            high = rmse.high / math.sqrt(1 - fit.high) if fit.high < 1 else math.inf
            sd = Interval(max(rmse.low, 0) / math.sqrt(1 - fit.low), high)
            mid_rmse = (rmse.low + rmse.high) / 2
            unexplained = 1 - (fit.low + fit.high) / 2
            value = mid_rmse / math.sqrt(unexplained) if unexplained > NOISE else sd.low
            implied.append(_ImpliedSD(name, label, sd, value, assumes))
    return implied


def _across_rows(tables: Mapping[str, PrintedTable], test_n: int | None) -> Iterator[Finding]:
    """Test that the rows of a paper's tables imply the same standard deviation of the target.

    Each row implies RMSE / √(1 − R²). Rows are compared within each table, and then between tables
    with the same horizon and number of samples. Yields one finding per comparison. `test_n` is the
    size of the claim's test set, if it gives one.
    """
    by_test_set: dict[tuple[int | None, int | None], list[_ImpliedSD]] = {}
    for name, table in tables.items():
        spreads = _implied_sds(name, table)
        if not spreads or not table.holds("one_test_set"):
            continue
        if len(spreads) > 1:
            values = listed([f"{s.value:.4g} for {s.row}" for s in spreads], _MOST_SHOWN)
            evidence = f"{name}: {_SD_RULE}, the same in every row. It is {values}."
            yield _agreement(spreads, evidence, sized=True)
        if table.holds("shared_test_set"):
            sharpest = min(spreads, key=lambda s: s.sd.high - s.sd.low)
            representative = sharpest if _agree(spreads) else spreads[0]
            by_test_set.setdefault((table.horizon, table.n or test_n), []).append(representative)
    for (_, n), spreads in by_test_set.items():
        if len(spreads) < 2:
            continue
        values = listed([f"{s.value:.3g} for {s.row} in {s.table}" for s in spreads], _MOST_SHOWN)
        evidence = f"{_SD_RULE}, the same in every table on one test set. It is {values}."
        yield _agreement(spreads, evidence, "shared_test_set", sized=n is not None)


def _agree(spreads: list[_ImpliedSD]) -> bool:
    """Test whether the intervals of all these standard deviations have a value in common."""
    return max(s.sd.low for s in spreads) <= min(s.sd.high for s in spreads)


def _agreement(spreads: list[_ImpliedSD], evidence: str, *more: Assumption, sized: bool) -> Finding:
    """Return a finding on whether several rows imply the same standard deviation of the target.

    `spreads` holds the standard deviation that each printed row's RMSE and R² imply. `more` lists
    further assumptions to state. `sized` says whether the rows are known to be scored on equally
    many samples. If they are not, or if their names suggest different parts of the split, such as
    training and test, a disagreement gets the status `needs_judgement`.
    """
    parts = {tuple(_OTHER_PART.findall(f"{s.table} {s.row}".lower())) for s in spreads}
    status: Status = "clear" if _agree(spreads) else "found"
    if status == "found" and (not sized or len(parts) > 1):
        status = "needs_judgement"
        evidence += " They may be scored on different samples: give each table its n."
    assumptions = assumed("one_test_set", *more, *(a for s in spreads for a in s.assumes))
    implied = [{"table": s.table, "row": s.row, "sd": s.value} for s in spreads]
    return _finding(status, evidence, assumptions, relation=_SD_RULE, implied=implied)


def _against_target(
    tables: Mapping[str, PrintedTable], sizes: Sizes, target: Target, values: Floats | None
) -> Iterator[Finding]:
    """Test whether the target's standard deviation implied by each RMSE and R² is possible.

    It must lie within the bounds for any choice of test rows. The bounds come from `values`, the
    target in the data, or else from the target's printed summary. Yields a finding per table that
    can be tested.
    """
    for name, table in tables.items():
        spreads = _implied_sds(name, table)
        fewest = table.n or sizes.test
        if values is not None and len(values) > 1:
            bounds, source = _data_bounds(values, fewest, target.scale), "the data"
        else:
            bounds, source = _summary_bounds(target, fewest, sizes.total), "the printed summary"
        if not spreads or not bounds:
            continue
        beyond = [s for s in spreads if not any(s.sd.meets(sd) for sd in bounds.values())]
        implied = listed([f"{s.value:.4g} for {s.row}" for s in beyond or spreads])
        ranges = [f"{sd.low:.3g} to {sd.high:.3g} {units}" for units, sd in bounds.items()]
        evidence = f"{name}: {_SD_RULE}. It is {implied}, and {source} allows {listed(ranges, 9)}."
        status: Status = "found" if beyond else "clear"
        assumptions = (*assumed(*(a for s in spreads for a in s.assumes)), _ON_LEVELS)
        labels = [s.row for s in beyond]
        yield _finding(status, evidence, assumptions, table=name, relation=_SD_RULE, rows=labels)


def _summary_bounds(target: Target, fewest: int | None, total: int | None) -> dict[str, Interval]:
    """Bound the target's standard deviation on any subset of at least `fewest` of `total` samples.

    The bound comes from the minimum, maximum and standard deviation that the paper prints. Returns
    `{"in original units": bounds}`, or an empty dict if those figures give no bound or the errors
    are not stated to be in the original units.
    """
    limits = []
    if target.min and target.max:
        limits.append((target.max.high - target.min.low) / 2)
    if target.sd and fewest and total:  # A subset's sum of squares is at most the whole's.
        limits.append(target.sd.high * math.sqrt(total / fewest))
    stated = limits and target.scale == "original"
    return {"in original units": Interval(0, min(limits))} if stated else {}


def _data_bounds(values: Floats, fewest: int | None, scale: str | None) -> dict[str, Interval]:
    """Bound the standard deviation of any subset of at least `fewest` of the target's `values`.

    `scale` is the scale on which the paper reports its errors, or None to try every usual scale.
    The result maps a description of each scale, such as "as z-scores", to the bounds on that scale.
    """
    raw = _subset_bounds(values, fewest)

    def divided(by: float, slack: float = 1) -> Interval:
        return Interval(raw.low / by / math.sqrt(slack), raw.high / by * slack)

    scales = {"original": {"in original units": raw}}
    if np.ptp(values):
        scales["minmax"] = {"scaled to 0–1": divided(float(np.ptp(values)), _REFITTED)}
        scales["zscore"] = {"as z-scores": divided(float(values.std(ddof=1)), _REFITTED)}
    if values.min() >= 0:
        logs = [_subset_bounds(np.log1p(values), fewest)]
        if values.min() > 0:
            logs.append(_subset_bounds(np.log(values), fewest))
        lowest = min(sd.low for sd in logs) / math.log(10)
        scales["log"] = {"as logarithms": Interval(lowest, max(sd.high for sd in logs))}
    if scale is not None:
        return scales.get(scale, {})
    units = {"in thousands": divided(1e3), "in percent": divided(1e-2)}
    return {phrase: sd for bounds in scales.values() for phrase, sd in bounds.items()} | units


def _subset_bounds(values: Floats, fewest: int | None) -> Interval:
    """Bound the standard deviation of any subset of `fewest` or more of the values."""
    ordered = np.sort(values - values.mean())
    count = min(fewest or 1, len(values))
    sums, squares = (np.append(0, np.cumsum(ordered**power)) for power in (1, 2))
    # The tightest subset is a run of neighbours in sorted order.
    means = (sums[count:] - sums[:-count]) / count
    tightest = ((squares[count:] - squares[:-count]) / count - means**2).min()
    low = math.sqrt(max(tightest - NOISE * squares[-1] / count, 0))
    return Interval(low, min(float(np.ptp(values)) / 2, math.sqrt(squares[-1] / count)))


# Sample sizes.


def _sample_sizes(sizes: Sizes, tables: Mapping[str, PrintedTable]) -> Iterator[Finding]:
    """Test whether the sample counts that a paper prints agree, and yield a finding per test.

    The training, validation and test sizes must not add up to more than the total. The test size
    must match the printed test share, and no table may score more samples than the total.
    """

    def outcome(broken: bool, evidence: str, *assumes: str) -> Finding:
        return _finding("found" if broken else "clear", evidence, assumes, relation="sample sizes")

    if not (total := sizes.total):
        return
    if sizes.parts:
        # Lags may use up samples, and validation rows may be counted among the training rows.
        validation_in_train = sizes.parts - (sizes.validation or 0) == total
        yield outcome(
            sizes.parts > total and not validation_in_train,
            f"The parts of the split add up to {sizes.parts:,} samples, and there are {total:,}.",
            "no sample is in two parts",
        )
    if sizes.test and (share := sizes.test_share):
        split = sizes.parts if sizes.train else total
        lowest = (sizes.test - 1) / max(total, split)
        highest = (sizes.test + 1) / min(total, split)
        yield outcome(
            not share.meets(Interval(lowest, highest)),
            f"{sizes.test:,} of {total:,} samples are {sizes.test / total:.1%}, not {share}.",
        )
    for name, table in tables.items():
        if table.n:
            yield outcome(
                table.n > total,
                f"{name} scores {table.n:,} samples, and there are {total:,}.",
                "each sample is scored once",
            )
