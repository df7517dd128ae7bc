"""The baselines that a sceptic would try, several seasons, and lags counted from the target."""

import numpy as np
import pandas as pd
import pytest
from making import as_panel, evaluate, load, monthly, numbered, row_of, rows_of, spare_parts

from outsample import InputError

ALWAYS = {"naive", "drift", "recent_mean"}


def baselines(run):
    return set(rows_of(run.summary, baseline=True)["model"])


@pytest.mark.parametrize(
    ("frame", "keys", "expected"),
    [
        (numbered(np.arange(30.0) ** 2), {}, ALWAYS),
        (monthly(), {}, ALWAYS | {"seasonal_naive"}),
        (monthly(), {"dataset.season": [12, 3]}, ALWAYS | {"seasonal_naive", "seasonal_naive_3"}),
        (load(30), {}, ALWAYS | {"seasonal_naive", "seasonal_naive_168"}),
        (load(30), {"dataset.season": 24}, ALWAYS | {"seasonal_naive"}),
        (load(5), {}, ALWAYS | {"seasonal_naive"}),
        (as_panel(spare_parts(5)), {}, ALWAYS | {"seasonal_naive", "zero"}),
        (monthly(), {"baselines": ["naive", "mean"]}, {"naive"}),
    ],
)
def test_the_baselines_suit_the_data(frame, keys, expected):
    assert baselines(evaluate(frame, keys=keys)) == expected


def test_a_run_says_which_baselines_it_lacks():
    text = repr(evaluate(monthly(), keys={"baselines": ["naive", "zero", "drift"]}))
    assert "are naive and drift, without the usual seasonal_naive and recent_mean." in text
    assert "without the usual" not in repr(evaluate(monthly()))


def test_an_unknown_baseline_is_refused():
    with pytest.raises(InputError, match='no baseline "ridge"'):
        evaluate(monthly(), keys={"baselines": ["naive", "ridge"]})


def test_a_day_ahead_model_must_beat_the_same_hour_last_week():
    frame = load(60)
    run = evaluate(frame, steps="13-36", keys={"validation.step": "1D"})
    rows = rows_of(run.predictions, model="seasonal_naive_168")
    last_week = frame.set_index("t")["y"].loc[rows["time"] - pd.Timedelta(weeks=1)]
    np.testing.assert_array_equal(rows["predicted"], last_week)
    weekly, ridge = (row_of(run.summary, model=name) for name in ("seasonal_naive_168", "ridge"))
    assert ridge["skill"] == pytest.approx(1 - ridge["rmse"] / weekly["rmse"])
    future = run.forecast("seasonal_naive_168")
    np.testing.assert_array_equal(future["predicted"], frame["y"].iloc[-168:-132])


@pytest.mark.parametrize(("season", "window"), [(12, 12), (7, 14), (1, 12), (24, 24)])
def test_the_recent_mean_covers_whole_seasons(season, window):
    frame = monthly(96).drop(index=[70, 71])
    run = evaluate(frame, keys={"dataset.season": season}, horizon=2)
    rows = rows_of(run.predictions, model="recent_mean")
    values = frame.set_index("t")["y"].asfreq("MS")
    means = values.rolling(window, min_periods=1).mean().where(values.notna()).ffill()
    np.testing.assert_allclose(rows["predicted"], means.loc[rows["origin"]])


def test_ridge_gets_no_credit_on_spare_parts_for_beating_naive():
    summary = evaluate(as_panel(spare_parts())).summary.set_index("model")
    assert summary.loc["ridge", "score"] < summary.loc["naive", "score"]
    assert summary.loc["ridge", "skill"] < 0


def test_the_mean_is_the_same_at_every_step_of_a_path():
    values = np.arange(40.0) ** 2
    rows = rows_of(evaluate(numbered(values), ["mean"], steps=4).predictions, model="mean")
    np.testing.assert_allclose(
        rows["predicted"], [values[1 : o + 1].mean() for o in rows["origin"]]
    )


class LastInput:
    def fit(self, inputs, target): ...

    def predict(self, inputs):
        return inputs[:, -1]


def test_a_lag_from_the_target_goes_back_as_often_as_it_must_to_be_known():
    keys = {"dataset.lags": [], "dataset.lags_from_target": [3], "dataset.learn": "level"}
    keys |= {"model.prepare.scale": "none"}
    run = evaluate(numbered(np.arange(60.0)), [LastInput()], keys=keys, steps=5)
    rows = rows_of(run.predictions, model="LastInput")
    np.testing.assert_array_equal(
        rows["actual"] - rows["predicted"], np.where(rows["step"] > 3, 6, 3)
    )


def test_models_get_a_lag_for_each_season():
    week = np.random.default_rng(0).normal(size=168)
    frame = load(42).assign(y=np.tile(week, 6))
    assert row_of(evaluate(frame, ["ols"], horizon=30).summary, model="ols")["rmse"] < 1e-6
