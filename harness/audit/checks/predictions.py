"""`no_skill` from predictions: against the baselines, and against the target's own past."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from outsample.audit.checks.finding import Finding, Status
from outsample.audit.checks.skill import LEAST_SKILL
from outsample.data_contracts.wording import counted
from outsample.metrics import SQUARED, Rows
from outsample.scoring.losses import Units
from outsample.scoring.statistics import SIGNIFICANT, diebold_mariano

ECHO = 0.3
"""A forecast echoes an earlier value if it is this much nearer to that than to its target."""


def check_skill(
    name: str, rows: pd.DataFrame, baselines: pd.DataFrame, earlier: pd.DataFrame, overlap: int
) -> Finding:
    """Test a forecast against baselines, and for only echoing an earlier value of its target.

    All three frames have a row per sample.

    `rows` has `actual`, `predicted`, `scale`, and the `unit` (period or row) within which losses
    are averaged for a test. `baselines` has a column per baseline, and `earlier` one per lag.
    """

    def columns(actual: pd.Series, predicted: pd.Series) -> Rows:
        values = {"actual": actual, "predicted": predicted, "scale": rows["scale"]}
        return {name: column.to_numpy(float) for name, column in values.items()}

    def rmse(actual: pd.Series, predicted: pd.Series) -> float:
        return float(np.sqrt(np.nanmean(SQUARED.losses(columns(actual, predicted)))))

    def losses(predicted: pd.Series) -> np.ndarray:
        return units.means(SQUARED.losses(columns(rows["actual"], predicted))[None])

    units = Units.of_groups(rows["unit"].to_numpy())
    error = rmse(rows["actual"], rows["predicted"])
    errors = {str(rival): rmse(rows["actual"], values) for rival, values in baselines.items()}
    best = min(errors, key=errors.__getitem__)
    tests = [
        diebold_mariano(losses(rows["predicted"]), losses(v), overlap) for _, v in baselines.items()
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
        evidence += f": a {gain} (p = {p:.2g})."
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
    """Find the lag whose values a forecast merely repeats, if there is one."""
    near = [lag for lag, distance in distances.items() if distance < ECHO * error]
    return min(near, key=distances.__getitem__, default=None)
