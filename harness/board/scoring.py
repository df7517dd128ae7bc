"""Compute an entry's scores and losses from one model's rows of a run's predictions."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from outsample.board.entry import Period, UnitLosses, fingerprint, rounded
from outsample.data_contracts.arrays import Floats
from outsample.metrics import ABSOLUTE, MAE, RMSE, SQUARED, Metric, Rows
from outsample.scoring import scores
from outsample.scoring.losses import Units, sample_losses, without_noise

MOST_UNITS = 2_000
"""The most mean losses, one per period, group or row, that an entry stores for each metric.

If there are more, neighbouring ones are averaged together, to keep the entry's file small.
"""


class _RecordedLoss(Metric):
    """A metric that reads back the `loss` column that a run stored with its predictions.

    With it, a run can be added to a board without importing the user's own metric.
    """

    def losses(self, rows: Rows) -> Floats | None:
        return rows["loss"] if "loss" in rows and not np.isnan(rows["loss"]).any() else None


def seed_scores(predictions: pd.DataFrame) -> dict[str, list[float | None]]:
    """Compute one model's RMSE, MAE, R² and scaled errors, each as a list of values by seed."""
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


def unit_losses(predictions: pd.DataFrame, by: str, overlap: int) -> UnitLosses:
    """Average one model's losses per period, group or row, as `by` is `time`, `group` or `row`.

    `overlap` is the number of periods over which successive forecast errors overlap.
    """
    seeds = list(map(without_noise, _seeds(predictions)))
    samples, first_rows = np.unique(_sample_numbers(predictions), return_index=True)
    member, labels = pd.factorize(predictions[by].iloc[first_rows], sort=True)
    pooled = math.ceil(len(labels) / MOST_UNITS)
    units, periods = Units(member // pooled), list[Period]()
    if by == "time":
        units = Units.of_periods(units.member, 1 + math.ceil((overlap - 1) / pooled))
        periods = as_periods(labels[::pooled])

    def means(metric: Metric) -> list[float]:
        losses = sample_losses(seeds, metric, samples)
        return [] if losses is None else [rounded(x) or 0.0 for x in units.means(losses[None])[0]]

    counts = np.bincount(units.member).tolist()
    squared, absolute = means(SQUARED), means(ABSOLUTE)
    return UnitLosses(
        squared, absolute, counts, periods, units.overlap, units.block, means(_RecordedLoss())
    )


def as_periods(times: pd.Index) -> list[Period]:
    """Convert times to JSON values: ISO text for dates, and numbers as they are."""
    if not isinstance(times, pd.DatetimeIndex):
        return times.tolist()
    return [time.isoformat().removesuffix("T00:00:00") for time in times]


def with_times(predictions: pd.DataFrame) -> pd.DataFrame:
    """Convert the `time` column of one task's predictions to numbers, or to dates with no zone.

    A run whose tasks mix years and dates stores both as text.
    """
    times = predictions["time"]
    if times.dtype == "str" and times.notna().any():
        numbers = pd.to_numeric(times, errors="coerce")
        times = numbers if numbers.notna().all() else pd.to_datetime(times, utc=True)
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        times = times.dt.tz_convert(None)
    return predictions.assign(time=times)


def mean_score(predictions: pd.DataFrame, metric: Metric) -> float:
    """Score one model's predictions as a run does: seed by seed, and then the mean."""
    return float(np.mean([metric.score(without_noise(rows)) for rows in _seeds(predictions)]))


def tested_fingerprint(predictions: pd.DataFrame, temporal: bool) -> str:
    """Hash a run's test samples, so that only entries tested on the same ones rank together.

    The hash covers each sample's row, step and fold, and the scale by which its error is divided.
    If the scheme is `temporal` the folds are left out, since they depend only on how often a model
    is refitted, and entries may differ in that.
    """
    keys = ["row", "step"] if temporal else ["row", "step", "shuffle", "fold"]
    # Single precision, so that a machine's last bits make no other version.
    tested = predictions[keys].assign(scale=predictions["scale"].astype("float32"))
    values = tested.drop_duplicates().sort_values(keys).to_numpy("<f8")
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
    ).assign(group="", step=1, seed=0)
    losses = unit_losses(probe, "time", 1)
    return fingerprint([seed_scores(probe), losses.squared, losses.absolute])


def _sample_numbers(predictions: pd.DataFrame) -> np.ndarray:
    return predictions.groupby(["group", "row", "step"], dropna=False).ngroup().to_numpy()


def _seeds(predictions: pd.DataFrame) -> Sequence[Rows]:
    """Split one model's predictions by seed, each into the dict of arrays that a metric takes."""
    numbered = predictions.select_dtypes("number").assign(
        sample=_sample_numbers(predictions),
        series=pd.factorize(predictions["group"], sort=True)[0].clip(0),
    )
    seeds = []
    for _, frame in numbered.groupby("seed"):
        rows = {str(name): values.to_numpy() for name, values in frame.items()}
        seeds.append(rows | {"weight": 1 / np.bincount(rows["sample"])[rows["sample"]]})
    return seeds
