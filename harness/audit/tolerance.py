"""Compare printed figures with a replay's, allowing for rounding, solvers and seeds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from outsample.audit.checks.figures import Figure
from outsample.audit.checks.printed import PrintedTable, given
from outsample.audit.claim import pair_of
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest
from outsample.scoring.scores import score
from outsample.scoring.statistics import diebold_mariano

# What solvers' tolerances may move, as a share of a figure's natural size.
SOLVER_SLACK = 2e-4
SIZES = {"r": 1, "r2": 1, "nse": 1, "statistic": 5, "p": 5}
"""For each figure with no unit, such as R², the magnitude that its tolerance is a fraction of."""
UNITS = {"mse": 2, "rmse": 1, "mae": 1, "mbe": 1}
"""The power of the target's unit in each score: MSE is in squared units, and RMSE in plain ones."""
LOOSE = 0.25
"""A match is too weak to count if its tolerance would accept an error off by this fraction."""
UNSIGNED = ("mbe", "statistic")
"""The figures that are compared without their sign, since papers differ on its convention."""


@dataclass(frozen=True)
class Match:
    """One printed figure, compared with its replayed values."""

    row: str
    figure: str
    printed: Figure
    mean: float
    sd: float
    """The standard deviation over seeds, or 0 for a result that does not vary."""
    seeds: int
    allowed: float
    """The tolerance: how far the replayed mean may be from values that round to the printed one."""
    size: float = 0
    """The figure's typical magnitude, against which a change is judged to be small or large."""
    loss: str = ""
    """The loss, if the figure is from a Diebold–Mariano test."""
    feature: str = ""
    """The feature, if the figure is a mean |SHAP|."""

    @property
    def distance(self) -> float:
        """How far the replayed mean is from the values that round to the printed figure."""
        printed = self.printed.size() if self.figure in UNSIGNED else self.printed
        mean = abs(self.mean) if self.figure in UNSIGNED else self.mean
        return math.inf if math.isnan(mean) else max(printed.low - mean, mean - printed.high, 0)

    @property
    def matches(self) -> bool:
        return self.distance <= self.allowed

    @property
    def sensitivity(self) -> float:
        """How much this figure moves when the model's errors change by a given fraction.

        If the errors grow by 1%, the figure moves by about 0.01 times this value.
        """
        if self.figure in ("r", "r2", "nse"):
            return 2 * (1 - self.mean)
        if self.figure == "p":  # That of its statistic, times the normal density in both tails.
            statistic = special.ndtri(self.mean / 2)
            return self.size * math.sqrt(2 / math.pi) * math.exp(-(statistic**2) / 2)
        return self.size * UNITS.get(self.figure, 1)

    @property
    def loose(self) -> bool:
        """Whether seeds vary so much that an error 25% larger or smaller would also match."""
        size = 1 - self.mean if self.figure in ("r2", "nse") else self.mean
        power = {"rmse": 1, "mae": 1, "mse": 2, "r2": 2, "nse": 2}.get(self.figure)
        return bool(self.sd and power and self.allowed > LOOSE * power * size)

    @property
    def far(self) -> bool:
        """Whether the rerun's mean is too far from the printed figure for a near miss.

        It must miss by more than 1.5 times the tolerance, plus half a unit of the last printed
        digit, in case the paper cut off digits instead of rounding.
        """
        return self.distance > 1.5 * self.allowed + (self.printed.high - self.printed.low) / 2


def seed_scores(predictions: pd.DataFrame, pooled: bool = True) -> pd.DataFrame:
    """Compute each model's standard scores, such as RMSE, with a row per model and seed.

    If `pooled`, a score is computed over all test rows at once. Otherwise it is a mean over folds.
    """
    keys = ["model", "seed", "shuffle", *([] if pooled else ["fold"])]
    actual, predicted = (predictions[name].to_numpy() for name in ("actual", "predicted"))
    scores = {
        key: score(actual[rows], predicted[rows], np.full(len(rows), 1 / len(rows)))[0]
        for key, rows in predictions.groupby(keys).indices.items()
    }
    return pd.DataFrame.from_dict(scores, orient="index").groupby(level=[0, 1]).mean()


def match_rows(
    table: PrintedTable, scores: pd.DataFrame, models: Mapping[str, str], unit: float = 1
) -> list[Match]:
    """Compare each score in a paper's table with its replayed values.

    Return a `Match` for each. `scores` is indexed by model and seed. `models` maps the name of a
    printed row to its replayed model. Replayed errors are divided by `unit` (squared for MSE) to
    put them on the paper's scale.
    """
    matches = []
    for row, model in models.items():
        printed, by_seed = table.rows[row], scores.loc[model]
        for name, figure in given(printed).items():
            values = by_seed[name] / unit ** UNITS.get(name, 0)
            size = SIZES.get(name) or (by_seed["rmse"] / unit if name == "mbe" else values).mean()
            match = _match(row, name, figure, values.to_numpy(), size)
            if name == "r2" and (printed.nse or not table.holds("r2_from_sse")):
                squared = _match(row, name, figure, by_seed["r"].to_numpy() ** 2, size)
                match = min(match, squared, key=lambda option: option.distance)
            matches.append(match)
    return _with_spread(matches)


def match_tests(
    table: PrintedTable, predictions: pd.DataFrame, models: Mapping[str, str], overlap: int
) -> list[Match]:
    """Compare a paper's Diebold–Mariano statistics and p-values with those from `predictions`.

    `models` maps each replayed row of the table to its model, and a test is skipped unless both its
    rows are there. `overlap` is the number of periods over which forecast errors overlap.
    """

    def matches() -> Iterator[Match]:
        for name, pair in table.tests.items():
            if not set(rows := pair_of(name)) <= models.keys():
                continue
            for loss, power in (("squared", 2), ("absolute", 1)):
                a, b = (_losses(predictions, models[row], power) for row in rows)
                statistic, p, _ = diebold_mariano(a, b, overlap)
                replayed = {"statistic": statistic, "p": p}
                for key, figure in given(getattr(pair, loss)).items():
                    match = _match(name, key, figure, np.asarray(replayed[key]), SIZES[key])
                    yield replace(match, loss=loss)

    return _with_spread(list(matches()))


def match_shap(
    row: str, printed: Mapping[str, Figure | None], by_seed: pd.DataFrame
) -> list[Match]:
    """Compare the feature importances (mean |SHAP|) that a paper prints with those of a rerun.

    `row` is the model's label in the paper's table, and `printed` maps features to printed values.
    `by_seed` holds the rerun's values, with a row per seed and a column per feature.
    """
    for name in (name for name in printed if name not in by_seed):
        raise InputError(f'shap: {row} has no feature "{name}". {suggest(name, by_seed.columns)}')
    size = by_seed.mean().max()
    matches = [
        replace(_match(row, "shap", figure, by_seed[name].to_numpy(), size), feature=name)
        for name, figure in printed.items()
        if figure is not None
    ]
    return _with_spread(matches)


def _losses(predictions: pd.DataFrame, model: str, power: int) -> np.ndarray:
    """Return a model's mean of |error| ** `power`, with a row per seed and a column per period.

    If the predictions have no times, there is a column per row of the data instead.
    """
    rows = predictions[predictions["model"] == model]
    loss = (rows["actual"] - rows["predicted"]).abs() ** power
    unit = rows["row" if rows["time"].isna().all() else "time"]
    means = loss.groupby([rows["seed"], unit]).mean()
    return np.array([of_seed.to_numpy() for _, of_seed in means.groupby(level=0)])


def _match(row: str, name: str, printed: Figure, values: np.ndarray, size: float) -> Match:
    """Compare a score that a paper prints with the `values` from rerunning it, one per seed.

    `row` labels the model or test, and `name` the score. `size` is the score's typical magnitude:
    the tolerance is a small fraction of it.
    """
    values = values[~np.isnan(values)]
    if not len(values):
        return Match(row, name, printed, math.nan, 0, 0, 0)
    sd = float(values.std(ddof=1)) if np.ptp(values) > 1e-9 * size else 0.0
    mean = float(values.mean())
    return Match(row, name, printed, mean, sd, len(values), SOLVER_SLACK * size, size)


def _with_spread(matches: Sequence[Match]) -> list[Match]:
    """Widen the tolerance of each figure that varies over seeds, to allow for the paper's seed.

    The half-width of a 99% prediction interval for one more seed is added. With many figures the
    level is raised, to keep the chance of any false mismatch below 5% (Bonferroni).
    """
    miss = min(0.01, 0.05 / max(sum(match.sd > 0 for match in matches), 1))

    def spread(match: Match) -> float:
        t = special.stdtrit(match.seeds - 1, 1 - miss / 2)
        return float(t * match.sd * math.sqrt(1 + 1 / match.seeds))

    return [replace(m, allowed=m.allowed + spread(m)) if m.sd else m for m in matches]
