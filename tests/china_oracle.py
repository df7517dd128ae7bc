"""The China study's XGBoost, computed with the installed library and no code of outsample's.

XGBoost 3.3 changed how rows are sampled. From that version on, the published figures cannot come
out, and the tests expect this backtest's in their place.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from packaging.version import Version
from scipy import stats

GIVES_PUBLISHED_FIGURES = Version(xgboost.__version__) < Version("3.3")
TOLERANCE = 0.002
FEATURES = ["gdp", "urb", "ec", "trnsp"]
SETTINGS = {"n_estimators": 50, "max_depth": 2, "learning_rate": 0.03, "subsample": 0.8}


@cache
def backtest(horizon, training="honest"):
    """Give a row per year from 2010: the `error`, and each feature's SHAP value."""
    table = pd.read_csv(Path(os.environ["OUTSAMPLE_DATA"], "china_transport_co2.csv"))
    table = table.set_index("year")
    inputs = table[FEATURES].shift(horizon).iloc[horizon:]
    change, rows = table["co2"].diff(horizon).iloc[horizon:], {}
    for year in range(2010, 2025):
        trained = {
            "honest": inputs.index <= year - horizon,
            "future_targets": inputs.index < year,
            "leave_one_out": inputs.index != year,
        }[training]
        model = xgboost.XGBRegressor(**SETTINGS, random_state=42, n_jobs=1)
        model.fit(inputs[trained], change[trained])
        tested = inputs.loc[[year]]
        shap = model.get_booster().predict(xgboost.DMatrix(tested), pred_contribs=True)[0, :-1]
        rows[year] = [change[year] - model.predict(tested)[0], *shap]
    return pd.DataFrame.from_dict(rows, orient="index", columns=["error", *FEATURES])


def expected(published, computed):
    """The published figures where this version gives them. That also checks the backtest."""
    if not GIVES_PUBLISHED_FIGURES:
        return computed
    assert computed == pytest.approx(published, abs=TOLERANCE)
    return published


def rmse_and_mae(published, horizon, training="honest"):
    errors = backtest(horizon, training)["error"]
    return expected(published, (np.sqrt(np.mean(errors**2)), errors.abs().mean()))


def mean_abs_shap(published):
    return expected(published, backtest(1)[FEATURES].abs().mean().to_dict())


def diebold_mariano(published, rival_errors, horizon, power):
    """The statistic and p against another model, with Harvey, Leybourne and Newbold's factor."""
    gap = np.abs(rival_errors) ** power - backtest(horizon)["error"].abs().to_numpy() ** power
    n, centred = len(gap), gap - gap.mean()
    covariances = [centred[lag:] @ centred[: n - lag] / n for lag in range(horizon)]
    factor = np.sqrt((n + 1 - 2 * horizon + horizon * (horizon - 1) / n) / n)
    statistic = factor * gap.mean() / np.sqrt((2 * sum(covariances) - covariances[0]) / n)
    return expected(published, (statistic, 2 * stats.t.sf(abs(statistic), n - 1)))
