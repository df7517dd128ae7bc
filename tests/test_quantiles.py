"""Quantiles: a model's own or conformal ones, their coverage, and the limits that they keep to."""

import numpy as np
import pandas as pd
import pytest
from making import as_panel, evaluate, monthly, numbered, row_of, rows_of, spare_parts
from scipy import stats
from sklearn.linear_model import LinearRegression

from outsample import InputError

SKEWED = stats.lognorm(0.8)
NORMAL_WIDTH = 2 * stats.norm.ppf(0.9)


def misses(rows, low="low", high="high"):
    return (rows["actual"] < rows[low]).mean(), (rows["actual"] > rows[high]).mean()


def hourly_walk(days, seed, zone=None):
    """A random walk whose steps are ten times as large at noon as at midnight."""
    time = pd.date_range("2023-01-01", periods=24 * days, freq="h", tz=zone)
    steps = step_size(time.hour.to_numpy()) * np.random.default_rng(seed).normal(size=len(time))
    return pd.DataFrame({"t": time, "y": 10_000 + steps.cumsum()})


def step_size(hour):
    return 1 + 9 * np.sin(hour * np.pi / 24) ** 4


@pytest.mark.parametrize("seed", range(3))
def test_each_tail_holds_on_skewed_errors(seed):
    walk = (SKEWED.rvs(2_000, random_state=seed) - SKEWED.mean()).cumsum()
    keys = {"validation.refit": 300}
    run = evaluate(numbered(walk), ["ridge", "xgboost"], keys=keys, quantiles=[0.1, 0.9])
    for model in ("naive", "ridge", "xgboost"):
        rows = rows_of(run.predictions, model=model)
        assert max(misses(rows, "q0.1", "q0.9")) <= 0.15
        assert (rows["q0.9"] - rows["q0.1"]).mean() <= 1.25 * np.ptp(SKEWED.ppf([0.1, 0.9]))


@pytest.mark.parametrize("seed", range(3))
def test_each_tail_holds_on_intermittent_demand_and_no_bound_is_negative(seed):
    frame, keys = as_panel(spare_parts(seed=seed)), {"validation.refit": 9}
    run = evaluate(frame, ["ridge", "xgboost"], keys=keys, interval=0.8, quantiles=[0.5])
    assert run.predictions[["predicted", "low", "q0.5"]].min(axis=None) == 0
    for _, rows in run.predictions.groupby("model"):
        assert max(misses(rows)) <= 0.15


@pytest.mark.parametrize("hour", [0, 7, 12])
@pytest.mark.parametrize(("step", "zone"), [(24, None), ("1D", "Europe/Berlin")])
def test_one_origin_a_day_is_calibrated_on_its_own_hour(hour, step, zone):
    keys = {"validation.step": step, "validation.start": f"2023-12-01 {hour:02}:00"}
    run = evaluate(hourly_walk(1_000, hour, zone), keys=keys, interval=0.8)
    for model in ("naive", "ridge"):
        rows = rows_of(run.predictions, model=model)
        assert max(misses(rows)) <= 0.15
        assert 0.8 <= (rows["high"] - rows["low"]).mean() / step_size(hour) / NORMAL_WIDTH <= 1.25


def test_with_an_origin_every_hour_each_hour_gets_its_own_width():
    run = evaluate(hourly_walk(400, 0), ["naive"], keys={"baselines": ["naive"]}, interval=0.8)
    rows = run.predictions
    widths = (rows["high"] - rows["low"]).groupby(rows["time"].dt.hour).mean()
    np.testing.assert_allclose(widths, NORMAL_WIDTH * step_size(np.arange(24)), rtol=0.25)


def test_conformal_quantiles_are_those_of_the_signed_errors_known_at_the_origin():
    values = np.random.default_rng(0).normal(size=200).cumsum()
    keys = {"validation.last": 100, "baselines": ["naive"]}
    run = evaluate(numbered(values), ["naive"], keys=keys, quantiles=[0.25, 0.9])
    # The inner folds test the last 30 of the 99 training samples.
    errors = np.diff(values)[69:-1]
    expected = values[-2] + np.quantile(errors, [0.25, 0.9], method="weibull")
    np.testing.assert_allclose(run.predictions[["q0.25", "q0.9"]].iloc[-1], expected)


def test_few_errors_give_symmetric_quantiles_and_fewer_give_none():
    values = np.random.default_rng(0).normal(size=41).cumsum()
    keys = {"validation.last": 1, "baselines": ["naive"]}
    run = evaluate(numbered(values), ["naive"], keys=keys, quantiles=[0.01, 0.05, 0.95])
    row, errors = run.predictions.iloc[0], np.diff(values)[-13:-1]
    width = np.quantile(np.abs(errors), 0.9, method="weibull")
    np.testing.assert_allclose(
        list(row[["q0.05", "q0.95"]]), values[-2] + np.array([-width, width])
    )
    assert np.isnan(row["q0.01"])
    assert "these levels need 49 earlier errors" in repr(run)


def test_a_quantile_metric_never_scores_fewer_samples_for_one_model():
    run = evaluate(monthly(48), metric="wql", quantiles=[0.01, 0.99])
    assert set(run.scores["status"]) == {"failed"}
    assert "need 49 earlier errors" in run.scores["reason"].iloc[0]


class Spread(LinearRegression):
    """Gives its quantiles in the wrong order."""

    gives_quantiles = True

    def predict_quantiles(self, inputs, levels):
        return self.predict(inputs)[:, None] - np.array(levels)


class Fan:
    gives_quantiles = True

    def fit(self, history): ...

    def forecast(self, history):
        return np.full(history.steps, history.target[-1])

    def forecast_quantiles(self, history, levels):
        return history.target[-1] + np.outer(np.arange(1, history.steps + 1), levels)


def test_a_model_that_declares_quantiles_gives_its_own_and_they_never_cross():
    run = evaluate(monthly(), [Spread(), Fan()], steps=2, quantiles=[0.2, 0.7])
    spread, fan = (rows_of(run.predictions, model=name) for name in ("Spread", "Fan"))
    np.testing.assert_allclose(spread["q0.2"], spread["predicted"] - 0.7)
    np.testing.assert_allclose(fan["q0.7"], fan["predicted"] + 0.7 * fan["step"])
    future = run.forecast("Fan")
    np.testing.assert_allclose(future["q0.2"] - future["predicted"], [0.2, 0.4])


def test_xgboosts_quantiles_follow_a_spread_that_depends_on_an_input():
    random = np.random.default_rng(0)
    risky = random.random(3_000) < 0.5
    frame = pd.DataFrame({"risky": risky * 1.0, "y": random.normal(size=3_000) * (1 + 4 * risky)})
    rows = evaluate(frame, ["xgboost"], "random", quantiles=[0.1, 0.9]).predictions
    rows = rows_of(rows, model="xgboost")
    widths = (rows["q0.9"] - rows["q0.1"]).groupby(risky[rows["row"]]).mean()
    np.testing.assert_allclose(widths, [NORMAL_WIDTH, 5 * NORMAL_WIDTH], rtol=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_and_the_interval_ascend_with_their_levels(seed):
    levels = sorted(np.random.default_rng(seed).choice(np.arange(11, 90), 4, replace=False) / 100)
    scheme = ["holdout", "random_holdout"][seed % 2]
    run = evaluate(monthly(120, seed), ["xgboost"], scheme, steps=2, interval=0.8, quantiles=levels)
    values = run.predictions[["low", *(f"q{level}" for level in levels), "high"]].to_numpy()
    assert (np.diff(values, axis=1) >= 0).all()


def test_the_command_line_gives_quantiles_in_a_run_and_its_forecast(cli):
    monthly().to_csv("sales.csv", index=False)
    flags = ["--data", "sales.csv", "--target", "y", "--time", "t", "model=ridge", "out=run"]
    assert cli("run", *flags, "quantiles=[0.9,0.1]", "metric=wql").status == 0
    assert cli("forecast", "run").status == 0
    assert list(pd.read_csv("run/forecast.csv"))[-4:] == ["low", "high", "q0.1", "q0.9"]
    assert cli("forecast", "run", "--quantiles", "0.25,0.5").status == 0
    assert list(pd.read_csv("run/forecast.csv"))[-2:] == ["q0.25", "q0.5"]
    assert "'quantiles=[0.1,0.9]'" in cli("run", *flags, "quantiles=0.1,0.9").err


@pytest.mark.parametrize("levels", [[0], [0.5, 90], ["median"]])
def test_a_level_outside_zero_to_one_is_refused(levels):
    with pytest.raises(InputError, match="quantiles cannot be"):
        evaluate(monthly(), quantiles=levels)


DECLINING = numbered(np.maximum(100 - 3.0 * np.arange(40) + np.arange(40) % 2, 0))


def test_built_in_models_stop_at_zero_and_outside_ones_do_not():
    run = evaluate(DECLINING, ["ols", LinearRegression()], horizon=3, interval=0.5)
    lowest = run.predictions.groupby("model")[["predicted", "low"]].min()
    assert lowest.loc["LinearRegression", "predicted"] < 0
    assert (lowest.loc[["ols", "drift"], "predicted"] == 0).all()
    assert (lowest["low"] == 0).all()
    assert "stopped at zero" in repr(run)
    assert run.forecast("drift")["predicted"].tolist() == [0, 0, 0]


def test_the_floor_can_be_lifted_and_a_declared_limit_still_holds():
    keys = {"dataset.floor": "none"}
    run = evaluate(DECLINING, keys=keys, horizon=3)
    assert run.predictions["predicted"].min() < -5
    assert "stopped" not in repr(run)
    limited = keys | {"dataset.columns": {"y": {"min": -1, "max": 100}}}
    assert evaluate(DECLINING, keys=limited, horizon=3).predictions["predicted"].min() == -1


def test_the_floor_ends_with_the_first_negative_value_that_is_known():
    frame = DECLINING.assign(y=DECLINING["y"].mask(DECLINING["t"] == 36, -1))
    drift = rows_of(evaluate(frame).predictions, model="drift")
    assert drift.query("origin < 36")["predicted"].min() == 0
    assert row_of(drift, origin=38)["predicted"] < 0


def test_a_model_that_learns_nothing_gets_no_optimism_from_the_floor():
    frame = numbered(np.linspace(8, -3, 100) + np.random.default_rng(0).normal(0, 0.1, 100))
    run = evaluate(frame, validation=["holdout", "random"])
    assert row_of(run.contrast, model="naive")["optimism"] == pytest.approx(0)


def test_each_target_has_its_own_floor():
    run = evaluate(DECLINING.assign(z=-(DECLINING["t"] ** 2)), target=["y", "z"], horizon=3)
    lowest = rows_of(run.predictions, model="drift").groupby("group")["predicted"].min()
    assert lowest["y"] == 0 > lowest["z"]


def test_an_ensemble_says_when_it_is_stopped_and_can_be_let_go():
    assert "ensemble: some values were stopped" in repr(
        evaluate(DECLINING, ["ensemble"], horizon=3)
    )
    free = evaluate(DECLINING, ["ensemble"], keys={"model.bounded": False}, horizon=3).predictions
    assert rows_of(free, model="ensemble")["predicted"].min() < 0


def test_a_search_by_quantiles_never_sees_a_later_revision():
    first = monthly(72, 1).assign(out=lambda rows: rows["t"])

    def trials(change):
        revised = first[35:48].assign(y=lambda rows: rows["y"] + change, out=first["t"].max())
        keys = {"dataset.release": "out", "search.budget": 4}
        frame = pd.concat([first, revised])
        return evaluate(frame, ["ridge"], "holdout", keys, optimizer="random", metric="wql").trials

    np.testing.assert_array_equal(trials(-5)["loss"], trials(5)["loss"])
