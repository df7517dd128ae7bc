"""Compute an entry's scores and losses from one model's rows of a run's predictions."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.board.entry import DIVISORS, Period, UnitLosses, fingerprint, rounded
from outsample.data_contracts.arrays import Floats, Ints
from outsample.data_contracts.folds import Kind
from outsample.metrics import ABSOLUTE, MAE, RMSE, SQUARED, Metric, Rows
from outsample.scoring import scores
from outsample.scoring.losses import Unit, Units, ranked_rows, sample_losses, without_noise
from outsample.scoring.task_result import Outline

MOST_UNITS = 2_000
"""The most losses, one per origin, series, group or row, that an entry stores for each metric.

If there are more, several are pooled into one, to keep the entry's file small.
"""


class _RecordedLoss(Metric):
    """A metric that reads back the `loss` column that a run stored with its predictions.

    With it, a run can be added to a board without importing the user's own metric.
    """

    def losses(self, rows: Rows) -> Floats | None:
        return rows["loss"] if "loss" in rows and not np.isnan(rows["loss"]).any() else None


def seed_scores(predictions: pd.DataFrame) -> dict[str, list[float | None]]:
    """Compute one model's RMSE, MAE, R² and scaled errors, unweighted, as lists by seed."""
    by_seed = []
    for rows in _seeds(predictions):
        r2 = scores.score(rows["actual"], rows["predicted"], rows["weight"])[0]["r2"]
        by_seed.append(
            {
                "rmse": RMSE().score(rows),
                "mae": MAE().score(rows),
                "r2": r2,
                "scaled_rmse": SQUARED.score(without_noise(rows)),
                "scaled_mae": ABSOLUTE.score(without_noise(rows)),
            }
        )
    return {name: [rounded(seed[name]) for seed in by_seed] for name in by_seed[0]}


def choose_units(predictions: pd.DataFrame, outline: Outline, kind: Kind, at_end: bool) -> Units:
    """Group one model's test samples into units, as its run's significance tests did.

    A unit, such as an origin or a series, counts as one observation. Series with no weight are left
    out. `kind` is the type of split, such as `temporal`. `at_end` says that each series was tested
    on its own last periods.
    """
    samples = _ranked_samples(predictions)
    origin: Ints | None = None
    if kind != "grouped" and samples["origin"].notna().any():
        origin = _origins_from_the_end(samples) if at_end else _codes(samples["origin"])
    series = _codes(samples["group"])
    return Units.choose(origin, series, outline.scaled, outline.overlap, outline.spacing)


def units_by(predictions: pd.DataFrame, column: str, kind: Unit) -> Units:
    """Group one model's test samples into units for significance tests, one per value of `column`.

    `kind` says what a unit stands for, such as "origin". Series with no weight are left out.
    """
    return Units.of(kind, _codes(_ranked_samples(predictions)[column]))


def unit_losses(
    predictions: pd.DataFrame, units: Units, own_metric: bool = False, dated: bool = False
) -> UnitLosses:
    """Compute the losses that an entry stores for significance tests, one for each of `units`.

    A unit is a set of samples, such as those of one origin, that counts as one observation. If
    there are too many, they are pooled. Besides squared and absolute losses, `own_metric` adds
    those that the run recorded for its metric. `dated` adds each unit's first period.
    """
    units, ranked = _pooled(units), predictions[predictions["series_weight"] > 0]
    seeds, samples = list(map(ranked_rows, _seeds(ranked))), np.arange(len(units.member))

    def per_unit(metric: Metric) -> list[float]:
        losses = sample_losses(seeds, metric, samples)
        return [] if losses is None else [rounded(x) or 0.0 for x in units.losses(losses[None])[0]]

    periods: list[Period] = []
    if dated:
        periods = as_periods(pd.Index(_ranked_samples(ranked)["time"].groupby(units.member).min()))
    return UnitLosses(
        squared=per_unit(SQUARED),
        absolute=per_unit(ABSOLUTE),
        counts=np.bincount(units.member).tolist(),
        periods=periods,
        overlap=units.overlap,
        metric=per_unit(_RecordedLoss()) if own_metric else [],
    )


def _pooled(units: Units) -> Units:
    """Merge the units that significance tests count, until `MOST_UNITS` or fewer are left.

    Series are merged at random, and other units, such as origins, with their neighbours.
    """
    if (size := math.ceil(units.count / MOST_UNITS)) == 1:
        return units
    member = units.member
    if units.kind == "series":
        # Series with like names often move together, and the run's test takes them as independent.
        # Unlike a Generator, a RandomState gives the same order in every release of NumPy.
        member = np.random.RandomState(0).permutation(units.count)[member]
    overlap = 1 + math.ceil((units.overlap - 1) / size) if units.overlap else 0
    return Units(units.kind, member // size, overlap)


def _origins_from_the_end(samples: pd.DataFrame) -> Ints:
    """Number each sample's origin, where each series is tested on its own last periods.

    The dates then differ between series. So origins are counted back from the end of their fold,
    which gives matching origins of all series the same number.
    """
    origins = samples.groupby(["group", "fold"])["origin"]
    back = origins.rank(method="dense", ascending=False).to_numpy(int)
    return samples["fold"].to_numpy() * back.max() - back


def as_periods(times: pd.Index) -> list[Period]:
    """Convert times to JSON values: ISO text for dates, and numbers as they are."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.tolist()
    return [time.isoformat().removesuffix("T00:00:00") for time in times]


def with_times(predictions: pd.DataFrame) -> pd.DataFrame:
    """Convert one task's `time` and `origin` columns to numbers, or to dates with no zone.

    A run whose tasks mix years and dates stores both as text.
    """

    def converted(times: pd.Series) -> pd.Series:
        if times.dtype == "str" and times.notna().any():
            numbers = pd.to_numeric(times, errors="coerce")
            times = numbers if numbers.notna().all() else pd.to_datetime(times, utc=True)
        return times.dt.tz_convert(None) if isinstance(times.dtype, pd.DatetimeTZDtype) else times

    return predictions.assign(**{name: converted(predictions[name]) for name in ("time", "origin")})


def mean_score(predictions: pd.DataFrame, metric: Metric, panel: bool) -> float:
    """Score one model's predictions as a run does: seed by seed, and then the mean.

    Unless the data is a `panel`, all rows are scored as one series, whatever their group.
    """
    seeds = ({**rows, "series": rows["series"] * panel} for rows in _seeds(predictions))
    return float(np.mean([metric.score(ranked_rows(rows)) for rows in seeds]))


def tested_fingerprint(predictions: pd.DataFrame, temporal: bool) -> str:
    """Hash a run's test samples, so that only entries tested on the same ones rank together.

    The hash covers each sample's row, step and fold, and the scale by which its error is divided.
    If the scheme is `temporal` the folds are left out, since they depend only on how often a model
    is refitted, and entries may differ in that.
    """
    keys = ["row", "step"] if temporal else ["row", "step", "shuffle", "fold"]
    return _rows_hash(predictions, keys, ["scale"])


def weighting_fingerprint(predictions: pd.DataFrame, metric: str) -> str:
    """Hash how much each sample's error counts: its series' weight, and the named metric's divisor.

    The result is empty if every weight is 1 and the metric is not among the `DIVISORS`.
    """
    columns = [DIVISORS[metric]] if metric in DIVISORS else []
    if (predictions["series_weight"] != 1).any():
        columns.append("series_weight")
    return _rows_hash(predictions, ["row", "step"], columns) if columns else ""


def _rows_hash(predictions: pd.DataFrame, keys: list[str], numbers: list[str]) -> str:
    # Single precision, so that a machine's last bits make no other version.
    rows = predictions[keys + numbers].astype(dict.fromkeys(numbers, "float32")).fillna(-1)
    values = rows.drop_duplicates().sort_values(keys).to_numpy("<f8")
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()[:16]


def metrics_fingerprint() -> str:
    """Return a hash that changes whenever the definition of a standard score or loss does.

    It hashes the scores and losses of a small, fixed set of predictions.
    """
    probe = pd.DataFrame(
        {
            "row": [0, 1, 2, 3, 3],
            "time": [1, 1, 2, 3, 3],
            "actual": [3.0, -1.0, 4.0, 9.0, 9.0],
            "predicted": [2.0, 1.5, 4.25, 6.0, 13.0],
            "scale": [1.0, 2.0, 1.0, 4.0, 4.0],
        }
    ).assign(group="", step=1, seed=0, series_weight=1.0)
    units, seeds = units_by(probe, "time", "origin"), _seeds(probe)
    losses = [sample_losses(seeds, metric, np.arange(4)) for metric in (SQUARED, ABSOLUTE)]
    means = [list(map(rounded, row)) for row in units.means(np.array(losses))]
    return fingerprint([seed_scores(probe), *means])


def _codes(values: pd.Series) -> Ints:
    """Number the distinct values from 0, in sorted order. A column without values gives zeros."""
    return pd.factorize(values, sort=True)[0].clip(0)


def _ranked_samples(predictions: pd.DataFrame) -> pd.DataFrame:
    """Keep one prediction per test sample, leaving out the series that have no weight.

    The result is sorted by `group`, `row` and `step`.
    """
    ranked = predictions[predictions["series_weight"] > 0]
    return ranked.iloc[np.unique(_sample_numbers(ranked), return_index=True)[1]]


def _sample_numbers(predictions: pd.DataFrame) -> np.ndarray:
    return predictions.groupby(["group", "row", "step"], dropna=False).ngroup().to_numpy()


def _seeds(predictions: pd.DataFrame) -> Sequence[Rows]:
    """Split one model's predictions by seed, each into the dict of arrays that a metric takes."""
    numbered = predictions.select_dtypes("number").assign(
        sample=_sample_numbers(predictions),
        series=_codes(predictions["group"]),
    )
    seeds = []
    for _, frame in numbered.groupby("seed"):
        rows = {str(name): values.to_numpy() for name, values in frame.items()}
        seeds.append(rows | {"weight": 1 / np.bincount(rows["sample"])[rows["sample"]]})
    return seeds
