"""The relations among one row's figures. Each is broken only if no rounding can mend it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from outsample.checks.intervals import Interval
from outsample.checks.numbers_printed import LABELS, Assumption, Runs, Scores, given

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


@dataclass(frozen=True)
class Relation:
    """A rule that was tested on one row."""

    rule: str
    broken: bool
    shown: str
    """The row's side of it."""
    assumes: tuple[Assumption, ...] = ()
    certain: bool = True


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
