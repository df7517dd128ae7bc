"""Published figures, and figures computed by scripts that share no code with outsample."""

import china_oracle
import numpy as np
import pandas as pd
import pytest
from making import row_of, rows_of
from sklearn.model_selection import GroupKFold

from outsample import Split
from outsample.config import Request, compose
from outsample.execution.workspace import Workspace
from outsample.runs.evaluation import run_study

TOLERANCE = 0.002
TABLE_6 = {
    "naive": (51.705, 46.660),
    "drift": (44.768, 36.357),
    "ols": (45.645, 39.336),
    "svr": (51.310, 43.890),
    "xgboost": (47.914, 37.694),
}
HONEST_TWO_YEARS = {
    "naive": (76.243, 68.978),
    "drift": (54.243, 44.833),
    "ols": (78.392, 69.205),
    "svr": (52.331, 40.463),
    "xgboost": (47.934, 35.746),
}
TABLE_8 = {
    "naive": (76.243, 68.978),
    "drift": (52.991, 43.311),
    "ols": (56.168, 49.151),
    "svr": (47.119, 37.289),
    "xgboost": (45.537, 34.426),
}
LEAVE_ONE_OUT = {
    "naive": (51.705, 46.660),
    "drift": (45.248, 37.323),
    "ols": (34.085, 24.768),
    "svr": (52.935, 41.958),
    "xgboost": (50.176, 38.107),
}


def run(*overrides):
    study, settings = compose(Request([*overrides, "workers=1"], multirun=True))
    return run_study(study, settings, Workspace(), save=False)


class ScikitLearnGroups:
    kind = "grouped"

    def __init__(self, folds, shuffles):
        self.splitter = GroupKFold(folds)

    def split(self, layout, seed):
        return (Split(*pair) for pair in self.splitter.split(layout.time, groups=layout.series))


def assert_figures(scores, expected):
    for model, figures in expected.items():
        own = rows_of(scores, model=model)
        assert len(own)
        np.testing.assert_allclose(own[["rmse", "mae"]], [figures] * len(own), atol=TOLERANCE)


def assert_china_figures(scores, table, horizon, training="honest"):
    xgboost = china_oracle.rmse_and_mae(table["xgboost"], horizon, training)
    assert_figures(scores, table | {"xgboost": xgboost})


@pytest.fixture(scope="module")
def china(data_folder):
    return run("experiment=china_paper")


@pytest.fixture(scope="module")
def china_leaky(data_folder):
    leak = "validation.leaks=[future_targets]"
    return run("experiment=china_paper", "validation=rolling", "horizon=2", leak)


def test_the_china_experiment_runs_its_whole_grid(china):
    assert set(china.scores["model"]) == {*TABLE_6, "lstm", "recent_mean"}
    assert len(china.scores) == 7 * 2 * 2 * 5
    assert set(china.scores["status"]) == {"ok"}
    assert set(china.scores["n"]) == {15}
    assert not china.scores["leaky"].any()


@pytest.mark.parametrize(("horizon", "expected"), [(1, TABLE_6), (2, HONEST_TWO_YEARS)])
def test_china_rolling(china, horizon, expected):
    scores = rows_of(china.scores, validation="rolling", horizon=horizon)
    assert_china_figures(scores, expected, horizon)


def test_china_table_8_needs_future_targets_and_is_marked(china_leaky):
    assert_china_figures(china_leaky.scores, TABLE_8, 2, "future_targets")
    for table in (china_leaky.scores, china_leaky.tests, china_leaky.predictions):
        assert table["leaky"].all()
    assert set(china_leaky.folds["future_targets"]) == {1}
    assert "LEAKY" in repr(china_leaky)


def test_china_leave_one_out(data_folder):
    scores = run(
        "experiment=china_paper", "validation=random", "validation.folds=loo", "horizon=1", "seed=0"
    ).scores
    assert_china_figures(scores, LEAVE_ONE_OUT, 1, "leave_one_out")


def test_china_lstm_over_five_seeds(china, china_leaky):
    def mean(run, horizon):
        return row_of(run.summary, model="lstm", validation="rolling", horizon=horizon)["rmse"]

    assert 44.5 <= mean(china, 1) <= 47
    assert 54 <= mean(china, 2) <= 57
    assert 50.5 <= mean(china_leaky, 2) <= 53


@pytest.mark.parametrize(
    ("horizon", "model", "loss", "statistic", "p"),
    [
        (1, "svr", "squared", 1.349, 0.199),
        (1, "svr", "absolute", 1.788, 0.095),
        (1, "ols", "squared", -0.300, 0.769),
        (1, "ols", "absolute", 0.260, 0.799),
        (2, "svr", "squared", 1.307, 0.212),
        (2, "svr", "absolute", 1.221, 0.242),
        (2, "ols", "squared", 2.362, 0.033),
        (2, "ols", "absolute", 2.633, 0.020),
    ],
)
def test_china_diebold_mariano(china, horizon, model, loss, statistic, p):
    tests = rows_of(china.tests, validation="rolling", horizon=horizon, loss=loss)
    row = row_of(tests, model_a=model, model_b="xgboost")
    rival = rows_of(china.predictions, validation="rolling", horizon=horizon, model=model, seed=0)
    errors, power = (rival["actual"] - rival["predicted"]).to_numpy(), 1 + (loss == "squared")
    expected = china_oracle.diebold_mariano((statistic, p), errors, horizon, power)
    assert (row["statistic"], row["p_hln"]) == pytest.approx(expected, abs=TOLERANCE)


def test_china_tuning_searches_the_whole_grids_once_before_2010(data_folder):
    tuning = run("experiment=china_tuning")
    assert dict(zip(tuning.choices["model"], tuning.choices["distinct"], strict=True)) == {
        "svr": 64,
        "xgboost": 54,
        "lstm": 18,
    }
    assert set(tuning.choices["fold"]) == {0}
    assert row_of(tuning.folds, fold=0)["train_end"] == "2009"
    epochs = row_of(tuning.stability, model="lstm", name="epochs")
    assert epochs["configured"] == "4"
    assert 1 <= int(epochs["value"]) < 200


def test_world_baselines(data_folder):
    scores = run("dataset=world_transport", "model=naive", "validation=rolling").scores
    assert set(scores["n"]) == {3075}
    assert_figures(scores, {"naive": (7.418, 1.466), "drift": (7.248, 1.357)})
    assert row_of(scores, model="naive")["scaled_rmse"] == pytest.approx(2.24, abs=0.01)


@pytest.mark.parametrize(("learn", "score"), [("growth", "rmse"), ("change", "scaled_rmse")])
def test_on_the_world_panel_the_split_decides_whether_xgboost_beats_naive(
    data_folder, learn, score
):
    scores = run("dataset=world_transport", "model=xgboost", f"dataset.learn={learn}").scores
    errors = scores.set_index(["model", "validation"])[score]
    assert errors["xgboost", "random"] < errors["naive", "rolling"] < errors["xgboost", "rolling"]


def test_us_baselines(data_folder):
    scores = run("dataset=us_transport", "model=naive", "validation=rolling").scores
    assert_figures(scores, {"naive": (9.271, 7.314), "seasonal_naive": (11.793, 6.526)})


def test_on_mauna_loa_a_random_split_puts_xgboost_ahead_of_drift():
    errors = run("dataset=mauna_loa", "model=xgboost", "validation.last=60").contrast.set_index(
        "model"
    )
    drift, xgboost = errors.loc["drift"], errors.loc["xgboost"]
    assert xgboost["rmse_random"] < drift["rmse_honest"] < xgboost["rmse_honest"]


def test_mauna_loa_drift_equals_a_plain_pandas_backtest():
    from statsmodels.datasets import co2

    means = co2.load_pandas().data["co2"].resample("MS").mean()
    change = means - means.shift(12)
    errors = (change - change.expanding().mean().shift(12))[-60:]
    scores = run(
        "dataset=mauna_loa", "model=naive", "validation=rolling", "validation.last=60"
    ).scores
    drift = row_of(scores, model="drift")["rmse"]
    assert drift == pytest.approx(0.91, abs=0.01)
    # A few early origins have no reading, and there the harness starts from the month before.
    assert drift == pytest.approx(np.sqrt((errors**2).mean()), abs=0.005)


@pytest.mark.parametrize(
    ("dataset", "model", "random", "grouped"),
    [
        ("vehicles_2023", "ridge", 2.8, 3.3),
        ("vehicles_2023_specs", "ridge", 26, 31),
        ("vehicles_2023_specs", "xgboost", 22, 34),
    ],
)
def test_vehicles_on_unseen_makes(data_folder, dataset, model, random, grouped):
    # With 39 makes the figure depends on which share a fold, so these are the reference's folds.
    theirs = f"validation._target_={__name__}.ScikitLearnGroups"
    honest = run(f"dataset={dataset}", f"model={model}", "validation=grouped", theirs).scores
    row = row_of(run(f"dataset={dataset}", f"model={model}").contrast, model=model)
    assert (row["honest"], row["n"]) == ("grouped", 833)
    assert row["rmse_random"] < row["rmse_honest"]
    found = row["rmse_random"], row_of(honest, model=model)["rmse"]
    assert found == pytest.approx((random, grouped), rel=0.1)


def test_vehicles_of_later_years(data_folder):
    contrast = run("dataset=vehicles", "model=xgboost", "validation=rolling,random").contrast
    row = row_of(contrast, model="xgboost")
    assert row["rmse_random"] < row["rmse_honest"]
    assert (row["rmse_random"], row["rmse_honest"]) == pytest.approx((17.2, 19.0), rel=0.1)


@pytest.mark.parametrize("dataset", ["carbon_daily", "vehicle_fleet", "us_macro"])
def test_the_other_datasets_run(data_folder, dataset):
    scores = run(f"dataset={dataset}", "model=ridge").scores
    assert set(scores["status"]) == {"ok"}
    assert pd.notna(scores["skill"]).all()
