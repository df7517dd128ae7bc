"""What is known when: calendars, delays, releases, gaps and panels."""

import numpy as np
import pandas as pd
import pytest
from making import autoregression, evaluate, monthly, numbered, panel, row_of, rows_of
from sklearn.linear_model import LinearRegression

from outsample import InputError
from outsample.data_contracts import features

RAW = {"model.prepare.scale": "none", "model.prepare.impute": "none", "dataset.calendar": []}


class Echo:
    """Predicts one of its inputs, which shows what the harness handed over."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, inputs, target):
        pass

    def predict(self, inputs):
        return np.nan_to_num(inputs[:, self.column], nan=-1)


def echoed(frame, keys, column=0, **arguments):
    run = evaluate(frame, [Echo(column)], keys=RAW | {"dataset.learn": "level"} | keys, **arguments)
    return rows_of(run.predictions, model="Echo").set_index("time")["predicted"]


@pytest.mark.parametrize("horizon", [1, 3])
def test_a_backtest_equals_a_plain_loop_over_scikit_learn(horizon):
    frame = monthly(60)
    keys = {"dataset.lags": 2, "dataset.calendar": [], "validation.last": 10}
    made = rows_of(evaluate(frame, ["ols"], keys=keys, horizon=horizon).predictions, model="ols")
    y = frame["y"]
    inputs = pd.concat([frame["x"], y.diff(), y.diff().shift()], axis=1).to_numpy()
    change = (y.shift(-horizon) - y).to_numpy()
    expected = []
    for origin in range(50 - horizon, 60 - horizon):
        known = slice(2, origin - horizon + 1)
        fitted = LinearRegression().fit(inputs[known], change[known])
        expected.append(y[origin] + fitted.predict(inputs[[origin]])[0])
    np.testing.assert_allclose(made["predicted"], expected)
    assert list(made["row"]) == list(range(50, 60))


def test_a_past_copy_of_the_target_gains_nothing():
    frame = numbered(np.random.default_rng(0).normal(size=400).cumsum())
    run = evaluate(frame.assign(copy=frame["y"]))
    assert row_of(run.scores, model="ridge")["skill"] < 0.02
    assert "restates" not in repr(run)


def test_a_known_copy_is_said_to_restate_the_target():
    frame = monthly()
    run = evaluate(frame.assign(copy=2 * frame["y"] + 1), known="copy")
    assert 'Column "copy" restates the target' in repr(run)


def test_a_known_column_that_only_trends_with_the_target_restates_nothing():
    trend = np.arange(500) + np.random.default_rng(0).normal(size=(2, 500))
    assert "restates" not in repr(evaluate(numbered(trend[0], other=trend[1]), known="other"))


@pytest.mark.parametrize(
    ("role", "back"), [({}, 2), ({"dataset.delay.x": 2}, 4), ({"dataset.known": "x"}, 0)]
)
def test_each_role_shows_the_value_that_was_out(role, back):
    frame = numbered(autoregression(40, 0.5, 0), x=np.arange(40.0))
    seen = echoed(frame, role, horizon=2)
    assert (seen == seen.index - back).all()


def test_a_delayed_target_moves_the_last_value_the_cutoff_and_the_lags():
    frame = numbered(np.arange(40.0) ** 2)
    run = evaluate(frame, ["naive"], keys={"dataset.delay.y": 2})
    naive = rows_of(run.predictions, model="naive")
    assert list(naive["predicted"]) == list((naive["time"] - 3) ** 2)
    assert (run.folds["train_end"].astype(int) == run.folds["cutoff"].astype(int) - 2).all()
    seen = echoed(frame, {"dataset.delay.y": 2, "dataset.lags": [2]})
    assert (seen == (seen.index - 4) ** 2).all()


def releases():
    """Each value is first out in its own period, 0.5 too high, and right two periods later."""
    final = numbered(np.arange(30.0) ** 2, x=np.arange(30.0))
    first = final.assign(y=final["y"] + 0.5, x=final["x"] + 0.5, out=final["t"])
    return pd.concat([final.assign(out=final["t"] + 2), first], ignore_index=True)


def test_each_origin_sees_the_latest_release_and_scores_use_the_final_one():
    keys = {"dataset.release": "out", "dataset.lags": [1, 3]}
    made = rows_of(evaluate(releases(), ["naive"], keys=keys).predictions, model="naive")
    assert list(made["actual"]) == list(made["time"] ** 2)
    assert list(made["predicted"]) == list(made["origin"] ** 2 + 0.5)
    covariate, old_lag = (echoed(releases(), keys, column) for column in (0, 2))
    assert (covariate == covariate.index - 1 + 0.5).all()
    assert (old_lag == (old_lag.index - 3) ** 2).all()


def test_training_targets_are_those_released_by_the_cutoff():
    made = rows_of(
        evaluate(releases(), ["mean"], keys={"dataset.release": "out"}).predictions, model="mean"
    )
    for origin, predicted in zip(made["origin"], made["predicted"], strict=True):
        periods = np.arange(1, origin + 1)
        assert predicted == pytest.approx((periods**2 + 0.5 * (periods > origin - 2)).mean())


def test_a_later_release_that_is_perfect_gives_no_skill():
    y = np.random.default_rng(0).normal(size=300)
    first = numbered(y, x=np.random.default_rng(1).normal(size=300))
    perfect = first.assign(x=np.roll(y, -1), out=first["t"] + 1)
    frame = pd.concat([first.assign(out=first["t"]), perfect])
    keys = {"dataset.release": "out", "dataset.learn": "level"}
    assert row_of(evaluate(frame, keys=keys).scores, model="ridge")["r2"] < 0.1


def test_release_dates_count_for_the_period_that_holds_them():
    frame = monthly(40)
    frame["out"] = frame["t"] + pd.Timedelta(days=45)
    made = rows_of(
        evaluate(frame, ["naive"], keys={"dataset.release": "out"}).predictions, model="naive"
    )
    np.testing.assert_array_equal(made["predicted"], frame["y"][made["row"] - 2])


def test_a_gap_counts_periods_in_every_series():
    folds = evaluate(panel(8, 60), keys={"validation.gap": 12}).folds
    months = {
        name: pd.PeriodIndex(folds[name], freq="M").asi8 for name in ("train_end", "test_start")
    }
    assert set(months["test_start"] - months["train_end"]) == {13}
    assert set(folds["n_test"]) == {8}


def test_series_with_different_dates_share_one_calendar():
    early, late = monthly(60).assign(g="early"), monthly(60, 1, "2016-07-01").assign(g="late")
    run = evaluate(pd.concat([early, late]), keys={"validation.start": "2019-01"})
    assert (run.folds["train_end"] < run.folds["test_start"]).all()
    tested = rows_of(run.predictions, model="ridge").groupby("group")["time"]
    assert set(tested.min()) == {pd.Timestamp("2019-01-01")}
    assert tested.size().to_dict() == {"early": 12, "late": 30}


def test_a_three_week_series_among_long_ones_is_named_and_the_run_goes_on():
    weeks, random = pd.date_range("2020-01-06", periods=156, freq="7D"), np.random.default_rng(0)
    parts = [
        pd.DataFrame({"t": weeks, "y": random.normal(size=156).cumsum(), "g": g}) for g in "ab"
    ]
    short = pd.DataFrame({"t": weeks[-3:], "y": [1.0, 2.0, 4.0], "g": "new"})
    run = evaluate(pd.concat([*parts, short]), ["ridge", "ets"], keys={"validation.refit": 20})
    assert set(run.scores["status"]) == {"ok"}
    assert "3 samples of new could not be scored" in repr(run)


def test_a_pooled_model_is_fitted_once_per_origin(folder):
    class Counting(Echo):
        def fit(self, inputs, target):
            with (folder / "fits").open("a") as log:
                log.write("x")

    evaluate(panel(100, 24), [Counting()], keys={"validation.last": 4})
    assert (folder / "fits").read_text() == "x" * 4


def test_a_model_per_series_equals_running_each_series_alone():
    frame, keys = panel(3), {"validation.last": 6}
    together = rows_of(
        evaluate(frame, keys=keys | {"model.pooled": False}).predictions, model="ridge"
    )
    for name, own in frame.groupby("g"):
        alone = rows_of(evaluate(own.drop(columns="g"), keys=keys).predictions, model="ridge")
        np.testing.assert_allclose(rows_of(together, group=name)["predicted"], alone["predicted"])


def test_a_pooled_model_does_not_care_about_a_series_unit():
    frame = panel(3)
    scaled = frame.assign(y=frame["y"] * np.where(frame["g"] == "s1", 1e6, 1))
    first, second = (row_of(evaluate(own).scores, model="ridge") for own in (frame, scaled))
    assert second["scaled_rmse"] == pytest.approx(first["scaled_rmse"])
    assert second["rmse"] > 1e5 * first["rmse"]


@pytest.mark.parametrize("scheme", ["rolling", "sliding", "holdout"])
def test_a_temporal_split_never_cuts_through_a_date(scheme):
    random = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(40, size=500), "D")
    frame = pd.DataFrame({"t": days, "y": random.normal(size=500), "x": random.normal(size=500)})
    run = evaluate(frame, validation=scheme)
    assert set(run.scores["horizon"]) == {0}
    assert (run.folds["train_end"] < run.folds["test_start"]).all()
    made = rows_of(run.predictions, model="ridge")
    assert len(made) == (frame["t"] >= made["time"].min()).sum()
    assert made.groupby("time")["fold"].nunique().max() == 1


@pytest.mark.parametrize("horizon", [0, 1])
def test_the_order_of_rows_changes_no_prediction(horizon):
    frame, keys = panel(3, 30), {"model.subsample": 0.5, "model.n_estimators": 5}
    found = []
    for own in (frame, frame[::-1], frame.sample(frac=1, random_state=0)):
        made = evaluate(own, ["xgboost"], ["holdout", "random"], keys, horizon=horizon).predictions
        np.testing.assert_array_equal(own["y"].iloc[made["row"]], made["actual"])
        found.append(made.drop(columns="row"))
    pd.testing.assert_frame_equal(found[0], found[1], check_exact=True)
    pd.testing.assert_frame_equal(found[0], found[2], check_exact=True)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (pd.date_range("2015-01-01", periods=40, freq="MS"), "month"),
        (pd.date_range("2015-01-31", periods=40, freq="ME"), "month"),
        (pd.period_range("2015-01", periods=40, freq="M").astype(str), "month"),
        (pd.period_range("2015Q1", periods=40, freq="Q").astype(str), "quarter"),
        (pd.Index(range(1980, 2020)), "year"),
        (pd.bdate_range("2020-01-01", periods=40), "day"),
        (pd.date_range("2020-01-05", periods=40, freq="W"), "week"),
        (pd.date_range("2020-01-01", periods=40, freq="10min"), "period"),
    ],
)
def test_a_missing_period_shifts_no_lag(times, unit):
    frame = pd.DataFrame({"t": times, "y": np.arange(40.0)}).drop(index=33)
    seen = echoed(frame, {"dataset.lags": [2], "validation.last": 8})
    assert list(seen) == [30, 32, -1, 34, 35, 36, 37]
    assert f"{unit} ahead" in repr(evaluate(frame, ["naive"]))


def test_no_hour_is_lost_or_doubled_at_the_clock_changes():
    hours = pd.date_range("2021-03-20", "2021-11-05", freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame(
        {"t": hours.strftime("%Y-%m-%d %H:%M%z"), "y": np.arange(len(hours)) * 1.0}
    )
    run = evaluate(frame, ["naive"], "holdout", {"validation.start": "2021-03-25"})
    naive = rows_of(run.predictions, model="naive")
    assert set(naive["actual"] - naive["predicted"]) == {1}
    assert list(naive["time"]) == list(hours[5 * 24 :])


def test_a_few_repeated_periods_are_named_with_the_remedies():
    frame = monthly()
    with pytest.raises(InputError) as error:
        evaluate(pd.concat([frame, frame.iloc[[3, 20]]], ignore_index=True))
    for part in ("2015-04", "2016-09", "rows 4, 21, 73 and 74", "--group", "horizon=0"):
        assert part in str(error.value)


def test_a_forecaster_with_covariates_is_right_at_horizons_two_and_five():
    random = np.random.default_rng(0)
    past, known = random.normal(size=(2, 150))
    for horizon in (2, 5):
        y = 10 + 3 * np.roll(past, horizon) - 2 * known + 0.01 * random.normal(size=150)
        keys = {"model.order": [0, 0, 0], "validation.last": 12, "validation.refit": 4}
        run = evaluate(
            numbered(y, past=past, k=known), ["arima"], keys=keys, known="k", horizon=[2, 5]
        )
        errors = rows_of(run.scores, model="arima").set_index("horizon")["rmse"]
        assert errors[horizon] < 0.03
        assert errors[7 - horizon] > 1


def test_a_path_is_each_horizon_from_common_origins():
    frame, keys = monthly(), {"dataset.lags": 2, "validation.last": 12}
    path = rows_of(evaluate(frame, keys=keys, steps=3).predictions, model="ridge")
    assert set(path.groupby("origin").size()) == {3}
    for step, own in path.groupby("step"):
        direct = rows_of(evaluate(frame, keys=keys, horizon=step).predictions, model="ridge")
        expected = direct.set_index("time")["predicted"][own["time"]]
        np.testing.assert_allclose(own["predicted"], expected)


def test_rolling_means_and_the_seasonal_lag_count_calendar_periods():
    frame = monthly(60).drop(columns="x").drop(index=50)
    y = frame.set_index("t")["y"].asfreq("MS")
    keys = {"dataset.lags": ["season"], "dataset.rolling": 3, "validation.last": 12}
    season, mean = (echoed(frame, keys, column, horizon=2) for column in (0, 1))
    np.testing.assert_allclose(season, y.shift(12)[season.index])
    np.testing.assert_allclose(mean, y.rolling(3, min_periods=1).mean().shift(2)[mean.index])


def test_the_sliding_window_keeps_its_length_and_origins_can_be_spaced():
    keys = {"validation.window": 20, "validation.step": 3, "validation.last": 12}
    run = evaluate(monthly(), validation=["sliding", "random"], keys=keys)
    assert set(rows_of(run.folds, validation="sliding")["n_train"]) == {20}
    assert set(run.predictions["row"]) == {60, 63, 66, 69}


def test_by_default_at_most_sixty_fits_cover_the_last_thirty_percent():
    run = evaluate(numbered(autoregression(1000, 0.5, 0)))
    assert (len(run.folds), run.folds["n_test"].sum()) == (60, 300)
    assert "60 times over 300 origins" in repr(run)


def test_several_targets_are_one_series_each():
    wide = panel(2).pivot(index="t", columns="g", values="y").reset_index()
    first = evaluate(wide, target=["s0", "s1"]).predictions
    second = evaluate(panel(2).drop(columns="x")).predictions
    pd.testing.assert_frame_equal(first.drop(columns="row"), second.drop(columns="row"))


def test_too_early_a_start_gives_the_first_one_that_works():
    with pytest.raises(InputError, match=r"Set validation\.start to 2015-07 or later"):
        evaluate(monthly(), horizon=3, keys={"validation.start": "2015-05"})
    assert not evaluate(monthly(), horizon=3, keys={"validation.start": "2015-07"}).failed


@pytest.mark.parametrize(
    ("keys", "inputs"),
    [
        ({"dataset.lags": [1, "season"], "dataset.calendar": []}, 3),
        ({"dataset.calendar": ["year"]}, 3),
        ({"dataset.calendar": ["quarter", "month"]}, 2 + 4 + 12),
        ({"dataset.calendar": ["quarter", "month"], "model.prepare.encode": "ordinal"}, 4),
    ],
)
def test_the_size_limit_counts_the_seasonal_lag_and_the_calendar(keys, inputs, monkeypatch):
    # 72 months give 71 samples. Two of the inputs are always x and lag 1.
    frame, keys = monthly(72), {"dataset.lags": [1]} | keys
    monkeypatch.setattr(features, "MAX_NUMBERS", 71 * inputs)
    assert len(rows_of(evaluate(frame, keys=keys).predictions, model="ridge"))
    monkeypatch.setattr(features, "MAX_NUMBERS", 71 * inputs - 1)
    with pytest.raises(InputError, match=f"71 samples × {inputs} inputs is past the limit"):
        evaluate(frame, keys=keys)
