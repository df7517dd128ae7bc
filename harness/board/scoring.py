"""An entry's scores and losses, from rows of `predictions.parquet`."""

import hashlib
import math

import numpy as np
import pandas as pd

from outsample import metrics
from outsample.board.entry import Losses, Period, fingerprint, rounded
from outsample.data_contracts.arrays import Floats, Ints
from outsample.scoring.losses import EXACT, Units
from outsample.scoring.statistics import block_length

MOST_UNITS = 2_000
"""More are pooled with their neighbours, to keep an entry small."""


def seed_scores(rows: pd.DataFrame) -> dict[str, list[float | None]]:
    """Each score for each seed, from one model's predictions under one scheme."""
    seeds = [_scores(own) for _, own in rows.groupby("seed")]
    return {name: [rounded(own[name]) for own in seeds] for name in seeds[0]}


def unit_losses(rows: pd.DataFrame, by: str, overlap: int) -> Losses:
    """`by` is the column that names the units: `time`, `group` or `row`."""
    samples, error = _samples(rows), _errors(rows)
    losses = Units(samples, 1, 1).means(np.stack([error**2, error]))
    first = np.unique(samples, return_index=True)[1]
    member, labels = pd.factorize(rows[by].iloc[first], sort=True)
    size, timed = math.ceil(len(labels) / MOST_UNITS), by == "time"
    overlap = 1 + math.ceil((overlap - 1) / size) if timed else 1
    labels = labels[::size]
    units = Units(member // size, overlap, block_length(len(labels), overlap) if timed else 1)
    squared, absolute = ([rounded(loss) or 0.0 for loss in own] for own in units.means(losses))
    periods = as_periods(labels) if timed else []
    return Losses(
        squared, absolute, np.bincount(units.member).tolist(), periods, overlap, units.block
    )


def as_periods(times: pd.Index) -> list[Period]:
    if not isinstance(times, pd.DatetimeIndex):
        return times.tolist()
    return [time.isoformat().removesuffix("T00:00:00") for time in times]


def with_times(rows: pd.DataFrame) -> pd.DataFrame:
    """A run that mixes years and dates stores both as text. This gives one task's their type."""
    times = rows["time"]
    if times.dtype == "str" and times.notna().any():
        numbers = pd.to_numeric(times, errors="coerce")
        times = numbers if numbers.notna().all() else pd.to_datetime(times, utc=True)
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        times = times.dt.tz_convert(None)
    return rows.assign(time=times)


def after(rows: pd.DataFrame, period: Period) -> pd.DataFrame:
    return rows[rows["time"] > (pd.Timestamp(period) if isinstance(period, str) else period)]


def tested_fingerprint(rows: pd.DataFrame, temporal: bool) -> str:
    """Of the samples, their scales, and the folds. In time the folds follow from `refit`."""
    keys = ["row", "step"] + ([] if temporal else ["shuffle", "fold"])
    # Single precision, so that a machine's last bits make no other version.
    tested = rows[keys].assign(scale=rows["scale"].astype("float32")).drop_duplicates()
    values = tested.sort_values(keys).to_numpy("<f8")
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()[:16]


def metrics_fingerprint() -> str:
    """The scores and losses of fixed predictions, which change when any definition does."""
    probe = pd.DataFrame(
        {
            "row": [0, 1, 2, 3, 3],
            "time": [1, 1, 2, 3, 3],
            "actual": [3.0, -1.0, 4.0, 9.0, 9.0],
            "predicted": [2.0, 1.5, 4.25, 6.0, 13.0],
            "scale": [1.0, 2.0, 1.0, 4.0, 4.0],
        }
    ).assign(step=1, seed=0)
    losses = unit_losses(probe, "time", 1)
    return fingerprint([seed_scores(probe), losses.squared, losses.absolute])


def _samples(rows: pd.DataFrame) -> Ints:
    return rows.groupby(["row", "step"]).ngroup().to_numpy()


def _errors(rows: pd.DataFrame) -> Floats:
    error, size = (rows["actual"] - rows["predicted"]).abs(), rows["actual"].abs()
    return (error.where(error > EXACT * size, 0) / rows["scale"]).to_numpy()


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    samples = _samples(rows)
    weights = 1 / np.bincount(samples)[samples]
    weights /= weights.sum()
    raw, _ = metrics.score(rows["actual"].to_numpy(), rows["predicted"].to_numpy(), weights)
    scaled, _ = metrics.score(_errors(rows), np.zeros(len(rows)), weights)
    return {name: raw[name] for name in ("rmse", "mae", "r2")} | {
        f"scaled_{name}": scaled[name] for name in ("rmse", "mae")
    }
