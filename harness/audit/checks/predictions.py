"""`no_skill` for given predictions: test whether they beat the baselines.

The check also reports a forecast that merely repeats an earlier value of the target.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.skill import LEAST_SKILL
from outsample.data_contracts.wording import counted
from outsample.metrics import SQUARED
from outsample.scoring.losses import Units
from outsample.scoring.statistics import SIGNIFICANT, equal_loss_test

ECHO = 0.3
"""The threshold under which a forecast is taken to repeat an earlier value of the target.

Its RMSE against the lagged target must be under this share of its RMSE against the actual target.
"""


def check_skill(
    name: str, rows: pd.DataFrame, baselines: pd.DataFrame, earlier: pd.DataFrame, units: Units
) -> Finding:
    """Test whether a forecast beats the baselines, and whether it merely repeats a lagged target.

    All three frames have a row per sample. `rows` has `actual`, `predicted` and `scale`.
    `baselines` has a column of predictions per baseline, and `earlier` a column of the target's
    past values per lag. `units` groups the samples for the test of equal loss.
    """

    def squared_errors(actual: pd.Series, predicted: pd.Series) -> np.ndarray:
        values = {"actual": actual, "predicted": predicted, "scale": rows["scale"]}
        return SQUARED.losses({name: column.to_numpy(float) for name, column in values.items()})

    def rmse(actual: pd.Series, predicted: pd.Series) -> float:
        return float(np.sqrt(np.nanmean(squared_errors(actual, predicted))))

    def losses(predicted: pd.Series) -> np.ndarray:
        return units.losses(squared_errors(rows["actual"], predicted)[None])

    error = rmse(rows["actual"], rows["predicted"])
    errors = {str(rival): rmse(rows["actual"], values) for rival, values in baselines.items()}
    best = min(errors, key=errors.__getitem__)
    forecast_losses = losses(rows["predicted"])
    tests = [
        equal_loss_test(forecast_losses, losses(v), units.overlap) for _, v in baselines.items()
    ]
    p = float(np.max([test[1] for test in tests]))
    as_good = error >= (1 - LEAST_SKILL) * errors[best]
    score = "scaled RMSE" if (rows["scale"] != 1).any() else "RMSE"
    evidence = (
        f"On {counted(len(rows), 'row')}, {name} has {score} {error:.4g} "
        f"and the {best} baseline has {errors[best]:.4g}"
    )
    if as_good:
        evidence += f", so {best} does as well."
    elif np.isnan(p):
        evidence += "."
    else:
        gain = "significant gain" if p < SIGNIFICANT else "gain that may be luck"
        across = ", across series in this period" if units.kind == "series" else ""
        evidence += f": a {gain} (p = {p:.2g}){across}."
    distances = {int(lag): rmse(values, rows["predicted"]) for lag, values in earlier.items()}
    lag = _echoed(distances, error) if as_good or not p < SIGNIFICANT else None
    if lag is not None:
        evidence += (
            f" The forecast only lags the target: it is within {distances[lag]:.4g} of the value "
            f"{counted(lag, 'period')} earlier."
        )
    figures = {"name": name, "n": len(rows), "rmse": error, "baselines": errors, "p": p, "lag": lag}
    status: Status = "found" if as_good else "clear" if lag is None else "needs_judgement"
    return Finding("no_skill", status, evidence, () if status == "clear" else (name,), (), figures)


def _echoed(distances: Mapping[int, float], error: float) -> int | None:
    """Return the lag of the target that a forecast merely repeats, or None if there is none.

    `distances` maps each lag to the forecast's RMSE against the target at that lag. `error` is its
    RMSE against the actual target.
    """
    near = [lag for lag, distance in distances.items() if distance < ECHO * error]
    return min(near, key=distances.__getitem__, default=None)
