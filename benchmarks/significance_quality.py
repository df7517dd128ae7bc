"""How often the tests, intervals and confidence sets raise a false alarm, and what they find.

    python benchmarks/significance_quality.py [--seed 0] [--runs N] [size] [power] [sets] [optimism]

prints Markdown tables from simulated losses. It exits 1 if a figure misses its target.
"""

import argparse
import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import signal

from outsample.scoring import statistics

ORIGINS = [3, 4, 6, 8, 12, 24, 36, 48, 60, 120, 365]
SERIES = [3, 5, 10, 30, 100, 750]
CORRELATIONS = [0, 0.5, 0.8, 0.95]
"""The correlations between the errors of two models."""
POWERS = {"squared": 2, "absolute": 1}
PANEL = 5
BATCH = 250
"""How many runs are simulated at once."""

ERRORS = {
    "random walk": (1, 0),
    "AR(0.6) series": (0.6, 0),
    "one-step errors AR(0.5)": (1, 0.5),
    "one-step errors AR(0.8)": (1, 0.8),
}
"""For each kind: the share of a shock that lasts to the next step, and the shocks' autocorrelation.

The first two are the errors of a well specified model, which correlate only where they overlap.
The others are those of a model that misses something, and correlate from any origin to the next.
"""


@dataclass(frozen=True)
class Design:
    """Forecasts of `horizon` steps ahead, or of the whole path up to it, every `stride` periods."""

    horizon: int
    stride: int = 1
    path: bool = False

    @property
    def overlap(self) -> int:
        return math.ceil(self.horizon / self.stride)

    def __str__(self) -> str:
        return f"{'path of' if self.path else 'step'} {self.horizon}, overlap {self.overlap}"


DESIGNS = [Design(1)] + [
    Design(horizon, stride, path)
    for horizon in (3, 12)
    for stride in (1, horizon)
    for path in (False, True)
]


def autoregressions(random, shape: tuple[int, ...], phi: float) -> np.ndarray:
    """Draw stationary AR(1) series along the last axis, with shocks of variance 1."""
    shocks = random.standard_normal(shape)
    shocks[..., 0] /= math.sqrt(1 - phi**2)
    return signal.lfilter([1], [1, -phi], shocks) if phi else shocks


def forecast_errors(random, shape: tuple[int, ...], origins: int, design: Design, kind: str):
    """Draw independent forecast errors, as step × `shape` × origin."""
    lasting, phi = ERRORS[kind]
    periods = (origins - 1) * design.stride + design.horizon
    shocks = autoregressions(random, (*shape, periods), phi).astype(np.float32)
    steps = [shocks[..., :: design.stride][..., :origins]]
    for step in range(1, design.horizon):
        steps.append(lasting * steps[-1] + shocks[..., step :: design.stride][..., :origins])
    return np.stack(steps if design.path else steps[-1:])


def correlated(first: np.ndarray, second: np.ndarray, correlation: float) -> np.ndarray:
    """Mix two independent sets of errors into one that has this correlation with the first."""
    return correlation * first + math.sqrt(1 - correlation**2) * second


def rejected(a: np.ndarray, b: np.ndarray, overlap: int, test=statistics.equal_loss_test) -> float:
    return float(np.mean(test(a, b, overlap)[1] < statistics.SIGNIFICANT))


def sizes_on_origins(random, runs: int, design: Design, kind: str) -> dict[tuple, float]:
    """Return the share of equal pairs called different, by origins, data, correlation and loss."""
    shares, batches = defaultdict(float), math.ceil(runs / BATCH)
    counts = [n for n in ORIGINS if statistics.testable(n, design.overlap)]
    for _ in range(batches):
        errors = forecast_errors(random, (2, PANEL + 1, BATCH), max(ORIGINS), design, kind)
        common, separate = errors[:, :, :1], errors[:, :, 1:]
        layouts = {"one series": common, "panel": separate, "common shocks": common + separate}
        for layout, both in layouts.items():
            first = {loss: mean_loss(both[:, 0], power) for loss, power in POWERS.items()}
            for correlation in CORRELATIONS:
                second = correlated(both[:, 0], both[:, 1], correlation)
                for loss, power in POWERS.items():
                    a, b = first[loss], mean_loss(second, power)
                    for n in counts:
                        share = rejected(a[:, :n], b[:, :n], design.overlap)
                        shares[n, layout, correlation, loss] += share / batches
    return shares


def mean_loss(errors: np.ndarray, power: int) -> np.ndarray:
    """Average the losses of step × series × run × origin errors over the steps and the series."""
    return (np.abs(errors) if power == 1 else np.square(errors)).mean(axis=(0, 1)).astype(float)


def sizes_across_series(random, runs: int, alike: bool) -> dict[tuple, float]:
    """Return the share of equal pairs called different, on series of lognormal sizes.

    Unless the models are `alike`, the second is erratic: it has the same expected loss, but does
    better on most series and far worse on a few.
    """
    shares = {}
    for n, spread, correlation, loss in product(SERIES, (0.5, 1), CORRELATIONS, POWERS):
        first, second = random.standard_normal((2, runs, n))
        errors = np.stack([first, correlated(first, second, correlation)])
        a, b = np.abs(errors * random.lognormal(0, spread, (runs, n))) ** POWERS[loss]
        if not alike:
            b *= random.lognormal(-(0.5**2) / 2, 0.5, (runs, n))
        shares[n, f"spread {spread}", correlation, loss] = rejected(a, b, 0)
    return shares


def size(random, runs: int) -> bool:
    print("\nEqual models called different at 5%. The target is at most 8%.")
    header("Errors", "Cells", "Median", "Worst", "Worst cell", "Cells over 8%", "Their units")
    groups = {
        kind: {
            (*cell, design): share
            for design in DESIGNS
            for cell, share in sizes_on_origins(random, runs, design, kind).items()
        }
        for kind in ERRORS
    }
    groups["across series"] = sizes_across_series(random, runs, alike=True)
    groups["across series, one model erratic"] = sizes_across_series(random, runs, alike=False)
    for name, shares in groups.items():
        worst, over = max(shares, key=shares.get), [cell for cell in shares if shares[cell] > 0.08]
        units = sorted({cell[0] for cell in over})
        median = np.median(list(shares.values()))
        row(name, len(shares), median, shares[worst], listed(worst), len(over), listed(units))
    return all(max(shares.values()) <= 0.08 for shares in groups.values())


def detections(random, runs: int, between: float, serial: float, power: int) -> list[float]:
    """Return how often each test finds a 20% lower error on 60 origins, then its false alarms.

    `between` is the correlation between the models' errors, and `serial` that from one origin to
    the next. The last figure is what Diebold–Mariano finds with a true 5% critical value.
    """
    first, second = autoregressions(random, (2, runs, 60), serial)
    a, equal = np.abs([first, correlated(first, second, between)]) ** power
    tests, better = (statistics.equal_loss_test, statistics.diebold_mariano), equal * 0.8**power
    results = [test(a, better, 1) for test in tests]
    critical = np.quantile(np.abs(statistics.diebold_mariano(a, equal, 1)[0]), 0.95)
    return [
        *(np.mean((t > 0) & (p < statistics.SIGNIFICANT)) for t, p, _ in results),
        *(rejected(a, equal, 1, test) for test in tests),
        np.mean(results[1][0] > critical),
    ]


def power(random, runs: int) -> bool:
    print("\nA 20% lower error found on 60 origins. The target is a ratio of at least 75%.")
    names = ["Found", "By DM", "False alarms", "By DM", "Found by DM at a true 5%", "Ratio"]
    header("Between models", "Between origins", "Loss", *names)
    ratios = []
    for (between, serial), loss in product([(0.8, 0), (0, 0.8), (0.8, 0.8)], POWERS):
        figures = detections(random, runs, between, serial, POWERS[loss])
        ratios.append(figures[0] / figures[1])
        row(str(between), str(serial), loss, *figures, ratios[-1])
    return min(ratios) >= 0.75


def set_shares(random, runs: int, models: int, units: int, overlap: int, kind: str):
    """Return how often the 90% set holds all equal models, and drops one with twice their error.

    The losses are squared errors, and the models' errors correlate at 0.25 to 0.9. At an `overlap`
    of 0, the units are series of lognormal sizes.
    """
    errors = forecast_errors(random, (models + 2, runs), units, Design(max(overlap, 1)), kind)[0]
    weights = np.linspace(0.5, 0.95, models + 1)
    losses = np.array([correlated(errors[-1], errors[i], w) for i, w in enumerate(weights)]) ** 2
    losses = losses * (1.0 if overlap else random.lognormal(0, 1, (runs, units)))
    losses[-1] *= 4
    held = dropped = 0
    for run in losses.astype(float).swapaxes(0, 1):
        held += (statistics.confidence_set(run[:-1], overlap) > 0.1).all()
        dropped += statistics.confidence_set(run, overlap)[-1] <= 0.1
    return held / runs, dropped / runs


def sets(random, runs: int) -> bool:
    print("\nThe 90% set holds all equal models (target 87%), and drops one with twice the error.")
    counts = (2, 5, 10)
    names = [f"{what}, of {models}" for what in ("Holds", "Drops") for models in counts]
    header("Errors", "Units", "Overlap", *names)
    shapes = [(3, 1), (12, 1), (60, 1), (365, 1), (12, 3), (60, 3), (24, 12), (60, 12), (365, 12)]
    cells = [(kind, *shape) for kind in ERRORS if kind != "AR(0.6) series" for shape in shapes]
    lowest = 1.0
    for kind, units, overlap in cells + [("random walk", n, 0) for n in (5, 30, 750)]:
        shares = [set_shares(random, runs, models, units, overlap, kind) for models in counts]
        held, dropped = zip(*shares, strict=True)
        row(kind if overlap else "across series", units, overlap, *held, *dropped)
        lowest = min(lowest, *held)
    return lowest >= 0.87


def scheme_losses(random, series, tested: int, steps: range, ridge: bool):
    """Return the squared errors of a rolling and a shuffled 5-fold scheme, as series × origin.

    The model is least squares on the last level, or `ridge` on the last three changes. It has a fit
    for each of `steps`, and the losses are averaged over those and over ten shuffles.
    """
    count, origins = len(series), np.arange(3 if ridge else 0, series.shape[1] - steps[-1])
    inputs = series[:, origins, None]
    targets = series[:, origins[:, None] + steps]
    if ridge:
        targets = targets - inputs
        inputs = np.diff(series)[:, origins[:, None] - [1, 2, 3]]
        inputs /= inputs.std(axis=1, keepdims=True)
    inputs = np.insert(inputs, 0, 1, axis=2)
    width, test = inputs.shape[2], np.arange(len(origins))[-tested:]
    moments = inputs[..., None] * np.concatenate([inputs, targets], axis=2)[:, :, None]
    penalty = np.diag([0] + [float(ridge)] * (width - 1))

    def fit(sums):
        return np.linalg.solve(sums[..., :width] + penalty, sums[..., width:])

    def squared_errors(coefficients):
        return (targets[:, test] - np.einsum("sow,sowh->soh", inputs[:, test], coefficients)) ** 2

    refit, running = math.ceil(tested / 60), moments.cumsum(axis=1)
    cutoffs = test[np.arange(tested) // refit * refit]
    fits = [
        fit(running[:, cutoffs - step][..., [*range(width), width + column]])
        for column, step in enumerate(steps)
    ]
    honest, shuffled = squared_errors(np.concatenate(fits, axis=3)), []
    for _ in range(10):
        folds = random.permuted(np.tile(np.arange(len(origins)) % 5, (count, 1)), axis=1)
        trained = (folds[:, None] != np.arange(5)[:, None]).astype(float)
        sums = (trained @ moments.reshape(count, len(origins), -1)).reshape(count, 5, width, -1)
        shuffled.append(squared_errors(fit(sums)[np.arange(count)[:, None], folds[:, test]]))
    return honest.mean(axis=2), np.mean(shuffled, axis=(0, 3))


def optimism_lows(random, runs, length, tested, steps, phi, ridge) -> Iterator[float]:
    """Yield the lower end of the optimism interval for each of `runs` stationary AR(1) series."""
    for _ in range(math.ceil(runs / BATCH)):
        series = autoregressions(random, (BATCH, length), phi)
        for pair in zip(*scheme_losses(random, series, tested, steps, ridge), strict=True):
            yield statistics.optimism_interval(*pair, steps[-1])[0]


def optimism(random, runs: int) -> bool:
    print("\nThe optimism interval lies above zero on AR(1) series. The target is at most 6%.")
    models = list(product((False, True), (0, 0.3, 0.6, 0.9)))
    header("Length", "Tested", "Steps", *(f"{'Ridge' if r else 'OLS'} {phi}" for r, phi in models))
    short = [(35, 15), (100, 40), (300, 120)]
    long = [(72, 24), (120, 36), (200, 60), (200, 120), (500, 120), (1000, 365)]
    cells = [(*shape, range(h, h + 1)) for h in (1, 2, 3) for shape in short]
    cells += [(*shape, range(first, 13)) for first in (12, 1) for shape in long]
    shares = []
    for length, tested, steps in cells:
        for ridge, phi in models:
            lows = np.fromiter(
                optimism_lows(random, runs, length, tested, steps, phi, ridge), float
            )
            shares.append(np.mean(lows > 0))
        row(length, tested, "–".join(map(str, sorted({steps[0], steps[-1]}))), *shares[-8:])
    print(f"\nOf {len(shares)} cells: median {np.median(shares):.1%}, worst {max(shares):.1%}.")
    return max(shares) <= 0.06


def listed(values) -> str:
    return ", ".join(map(str, values))


def row(*cells) -> None:
    shown = [f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(shown), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


PARTS = {
    "size": (size, 10_000),
    "power": (power, 20_000),
    "sets": (sets, 2_000),
    "optimism": (optimism, 2_000),
}
"""Each part's function, and its runs per cell. The worst of many cells needs many runs in each."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=listed(PARTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, help="runs per cell")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {listed(sorted(unknown))}. Choose from {listed(PARTS)}.")
    met = [
        measure(np.random.default_rng(options.seed), options.runs or runs)
        for name, (measure, runs) in PARTS.items()
        if name in options.parts
    ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
