"""Users' own models and experiments, the Python API, and forecasts."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import autoregression, evaluate, monthly, numbered, panel, row_of, rows_of, write
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import outsample
from outsample import InputError

OWN = ["--data", "own.csv", "--target", "y", "--time", "t", "workers=1"]
CONSTANT = """
    import numpy as np

    class Constant:
        def __init__(self, value):
            self.value = value

        def fit(self, inputs, target):
            print("chatter")

        def predict(self, inputs):
            return np.full(len(inputs), self.value * {factor})
"""
RAW = "learn: level\nprepare: {scale: none}\n"


def predicted(out, model):
    return rows_of(pd.read_parquet(f"{out}/predictions.parquet"), model=model)["predicted"]


def test_a_model_beside_its_yaml_is_found_by_glob_and_refitted_when_it_changes(cli):
    monthly().to_csv("own.csv", index=False)
    write("conf/model/my_own.yaml", f"_target_: statistics.Constant\nvalue: 3\n{RAW}")
    checksums = set()
    for factor in (1, 2):
        write("conf/model/statistics.py", CONSTANT.format(factor=factor))
        done = cli("run", "-m", *OWN, "model=glob(my_*)", "validation=holdout", f"out=out{factor}")
        assert (done.status, "chatter" in done.out) == (0, False)
        assert set(predicted(f"out{factor}", "my_own")) == {3 * factor}
        kept = json.loads(Path(f"out{factor}/manifest.json").read_text())["code"]
        (code,) = (name for name in kept if name.endswith("statistics.py"))
        assert f"* {factor}" in Path(f"out{factor}", code).read_text()
        checksums.add(kept[code])
    assert len(checksums) == 2


def test_a_users_own_models_folder_does_not_clash_with_ours(folder):
    monthly().to_csv("own.csv", index=False)
    write("models/linear.py", CONSTANT.format(factor=1))
    write("conf/model/mine.yaml", f"_target_: models.linear.Constant\nvalue: ${{seed}}\n{RAW}")
    write("conf/config.yaml", "another: application")
    # In a process of its own, since this one may have the project's folder on its path.
    command = [sys.executable, "-P", "-m", "outsample", "run", "-m", *OWN, "model=mine,ridge"]
    subprocess.run([*command, "seed=7", "out=out"], check=True)
    assert set(predicted("out", "mine")) == {7}


def test_a_yaml_can_inherit_and_nest_targets(cli):
    monthly().to_csv("own.csv", index=False)
    write("conf/model/stiff.yaml", "defaults: [ridge, _self_]\nalpha: 50")
    write(
        "conf/model/piped.yaml",
        """
        _target_: sklearn.pipeline.make_pipeline
        _args_:
          - {_target_: sklearn.preprocessing.FunctionTransformer}
          - {_target_: sklearn.linear_model.Ridge, alpha: 50}
        """,
    )
    assert cli("run", "-m", *OWN, "model=stiff,piped", "validation=holdout", "out=out").status == 0
    np.testing.assert_allclose(predicted("out", "stiff"), predicted("out", "piped"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("_target_: sklearn.linear_model.Rigde", '"Ridge"'),
        ("_target_: nowhere.Model", "cannot be imported"),
        ("_target_: pathlib.Path", "fit and predict"),
        ("alpha: 1", "_target_"),
        ("_target_: [unclosed", "mine.yaml"),
        ("- a list", "mine.yaml"),
        ("_target_: sklearn.linear_model.Ridge\nlern: level", '"learn"'),
        ("_target_: broken.Model", "ZeroDivisionError"),
        ("_target_: outsample.models.ensemble.Ensemble\nmembers: [mine]", "its own members"),
    ],
)
def test_a_faulty_model_file_is_bad_input(cli, text, expected):
    write("conf/model/mine.yaml", text)
    write("conf/model/broken.py", "1 / 0")
    done = cli("run", "model=mine")
    assert (done.status, expected in done.err) == (2, True), done.err


def test_an_experiment_holds_only_what_differs(cli):
    write(
        "conf/experiment/mine.yaml",
        """
        dataset: us_macro
        model: [ridge, svr]
        validation: holdout
        overrides: ["model.alpha=1,10"]
        settings: {model: {svr: {C: 5}}}
        """,
    )
    assert cli("run", "experiment=mine", "horizon=2", "out=out").status == 0
    assert {"ridge(alpha=1)", "ridge(alpha=10)", "svr"} < set(
        pd.read_csv("out/scores.csv")["model"]
    )
    cli(
        "run",
        "dataset=us_macro",
        "model=svr",
        "model.C=5",
        "validation=holdout",
        "horizon=2",
        "out=flags",
    )
    assert list(predicted("out", "svr")) == list(predicted("flags", "svr"))


def test_a_model_that_stops_early_gets_the_end_of_its_training_period():
    class Watching:
        def fit(self, inputs, target, eval_set):
            ((_, watched),) = eval_set
            self.seen = [target.max(), watched.min(), watched.max()]

        def predict(self, inputs):
            return np.array(self.seen)

    keys = {"model.stop_early": True, "model.prepare.scale": "none", "dataset.learn": "level"}
    run = evaluate(
        numbered(np.arange(55.0)), [Watching()], "holdout", keys | {"validation.last": 3}, horizon=2
    )
    # Targets up to the cutoff at 50, of which the last fifth is watched, a horizon after training.
    assert list(rows_of(run.predictions, model="Watching")["predicted"]) == [39, 41, 50]


def test_the_api_returns_the_tables_that_the_command_writes(cli):
    frame = panel(3)
    frame.to_parquet("own.parquet")
    cli("run", *OWN, "--data", "own.parquet", "--group", "g", "model=ridge", "out=out")
    before = frame.copy()
    run = evaluate(frame, validation=None)
    pd.testing.assert_frame_equal(frame, before)
    written = pd.read_parquet("out/predictions.parquet")
    pd.testing.assert_frame_equal(run.predictions.assign(dataset="own"), written, check_exact=True)
    for name in ("scores", "contrast", "tests"):
        assert list(getattr(run, name).columns) == list(pd.read_csv(f"out/{name}.csv").columns)


def test_estimator_objects_are_seeded_and_left_untouched(folder):
    forest = RandomForestRegressor(3)
    models = ["ridge", Ridge(), make_pipeline(Ridge()), forest]
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (evaluate(monthly(), models, "holdout").scores.set_index("model") for _ in "ab")
    assert list(first["rmse"]) == list(second["rmse"])
    assert list(first["rmse"][["Ridge", "Pipeline"]]) == pytest.approx([first["rmse"]["ridge"]] * 2)
    assert (forest.random_state, hasattr(forest, "estimators_")) == (None, False)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
    assert not list(folder.iterdir())


def test_the_api_takes_a_date_index_and_works_inside_a_hydra_application():
    from hydra import initialize

    with initialize(version_base=None):
        run = outsample.evaluate(monthly().set_index("t"), target="y", time="t", models="ridge")
    assert not run.failed


def test_the_rolling_splitter_equals_scikit_learns_on_even_rows_and_counts_dates_on_a_panel():
    frame = monthly(40)
    ours = outsample.splitter("rolling", frame, time="t", horizon=3, last=12, refit=4)
    theirs = TimeSeriesSplit(3, test_size=4, gap=2)
    np.testing.assert_array_equal(
        *(cross_val_score(Ridge(), frame[["x"]], frame["y"], cv=cv) for cv in (ours, theirs))
    )
    rows = panel(3).sample(frac=1, random_state=0)
    for train, test in outsample.splitter("sliding", rows, time="t", window=10).split(rows):
        assert rows["t"].iloc[train].max() < rows["t"].iloc[test].min()
        assert (len(train), len(test)) == (30, 3)


def test_the_shuffled_splitters_partition_the_rows():
    rows = panel(6).assign(rare=lambda rows: rows.index % 12 == 0)
    grouped = outsample.splitter("grouped", rows, group="g", folds=3)
    assert all(not set(rows["g"][a]) & set(rows["g"][b]) for a, b in grouped.split())
    for cv in (grouped, outsample.splitter("random", rows, time="t", shuffles=1)):
        assert len(cross_val_predict(Ridge(), rows[["x"]], rows["y"], cv=cv)) == len(rows)
    for seed in range(5):
        holdout = outsample.splitter("random_holdout", rows, stratify="rare", test=0.25, seed=seed)
        ((train, test),) = holdout.split()
        assert (len(train), len(test), rows["rare"][test].sum()) == (173, 72, 6)
    with pytest.raises(InputError, match="288 rows"):
        grouped.split(rows[:10])


def test_a_forecast_is_what_a_backtest_would_have_said_at_that_origin():
    frame, keys = panel(3, 60), {"dataset.lags": 2}
    tested = evaluate(
        frame, ["ridge", "ets"], keys=keys | {"validation.last": 3}, steps=3
    ).predictions
    run = evaluate(frame[frame["t"] < "2019-10"], ["ridge"], keys=keys, steps=3)
    for model in ("ridge", "ets", "drift"):
        expected = rows_of(tested, model=model).sort_values(["group", "step"])
        made = run.forecast(model)
        assert list(made["time"]) == list(expected["time"])
        np.testing.assert_allclose(made["predicted"], expected["predicted"])
        assert ((made["low"] < made["predicted"]) & (made["predicted"] < made["high"])).all()


def test_forecast_intervals_cover_about_ninety_percent():
    series = np.array([autoregression(203, 0.6, seed) for seed in range(150)])
    frame = pd.concat(numbered(values[:200], g=f"{at:03}") for at, values in enumerate(series))
    made = evaluate(frame, validation="holdout", steps=3).forecast()
    actual = series[:, 200:].ravel()
    assert 0.85 <= ((made["low"] <= actual) & (actual <= made["high"])).mean() <= 0.95


def test_forecast_takes_a_baseline_when_one_won_and_writes_a_table_and_a_chart(cli, folder):
    pd.DataFrame({"t": range(1960, 2020), "y": 5.0 * np.arange(60)}).to_csv("own.csv", index=False)
    cli("run", *OWN, "model=svr", "dataset.learn=level", "steps=3", "out=out")
    done = cli("forecast", "out")
    assert (done.status, "Forecast by drift, the winner under rolling" in done.out) == (0, True)
    made = pd.read_csv("out/forecast.csv")
    assert (list(made["time"]), list(made["predicted"])) == ([2020, 2021, 2022], [300, 305, 310])
    assert (folder / "out/forecast.png").read_bytes().startswith(b"\x89PNG")

    with (folder / "own.csv").open("a") as file:
        file.write("2020,300\n")
    assert "data has changed" in cli("forecast", "out", "--model", "naive", "--steps", "1").out
    assert pd.read_csv("out/forecast.csv")[["time", "predicted"]].to_numpy().tolist() == [
        [2021, 300]
    ]
    assert '"svr"' in cli("forecast", "out", "--model", "srv").err


def test_trailing_rows_are_the_forecasts_known_inputs_and_missing_ones_are_named():
    frame = monthly(80).rename(columns={"x": "price"})
    frame["y"] = 50 - 3 * frame["price"] + 0.01 * np.random.default_rng(1).normal(size=80)
    truth = frame["y"][77:].copy()
    frame.loc[77:, "y"] = np.nan
    run = evaluate(frame, ["ols"], keys={"dataset.learn": "level"}, known="price", steps=3)
    np.testing.assert_allclose(run.forecast()["predicted"], truth, atol=0.1)
    with pytest.raises(InputError, match='"price" for 2021-09 and 2021-10'):
        run.forecast(steps=5)
    assert len(run.forecast("naive", steps=5)) == 5


def test_a_forecast_names_series_that_ended_or_are_too_short():
    frame = panel(4, 60)
    frame = frame[
        ~((frame["g"] == "s0") & (frame["t"] > "2018-01"))
        & ~((frame["g"] == "s1") & (frame["t"] < "2019-10"))
    ]
    made = evaluate(frame, validation="holdout").forecast("ridge")
    assert dict(zip(made["group"], made["model"], strict=True)) == {
        "s1": "naive",
        "s2": "ridge",
        "s3": "ridge",
    }
    notes = " ".join(made.attrs["notes"])
    assert ("ended: s0" in notes, "last value: s1" in notes) == (True, True)


def test_at_horizon_zero_a_forecast_estimates_the_rows_without_a_target():
    x = np.random.default_rng(0).normal(size=100)
    frame = pd.DataFrame({"x": x, "y": 2 * x})
    frame.loc[[7, 3], "y"] = np.nan
    made = evaluate(frame, ["ols"], None).forecast()
    assert list(made["row"]) == [3, 7]
    np.testing.assert_allclose(made["predicted"], 2 * x[[3, 7]])


@pytest.mark.parametrize("model", ["arima", "nbeats"])
def test_a_series_model_reads_a_cross_section_only_when_asked_and_is_then_marked(model):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=120)})
    frame["y"] = 3 * frame["x"] + 0.1 * random.normal(size=120)
    keys = {"model.order": [0, 0, 0]} if model == "arima" else {"model.epochs": 2}
    assert (
        row_of(evaluate(frame, [model], "random_holdout", keys).scores, model=model)["status"]
        == "not_applicable"
    )

    def run(frame):
        return evaluate(frame, [model], "random_holdout", keys | {"model.row_order": True})

    first = run(frame)
    row, made = row_of(first.scores, model=model), rows_of(first.predictions, model=model)
    assert (row["marks"], "row_order_as_time" in repr(first)) == ("row_order_as_time", True)
    assert list(made["row"]) == list(rows_of(first.predictions, model="mean")["row"])
    assert (row["r2"] > 0.99) == (model == "arima")
    frame.loc[made["row"], "y"] *= 1000
    assert list(rows_of(run(frame).predictions, model=model)["predicted"]) == list(
        made["predicted"]
    )


def test_a_name_in_a_models_yaml_reaches_its_constructor(cli):
    monthly().to_csv("own.csv", index=False)
    write("conf/model/named.py", CONSTANT.format(factor=1).replace("value", "name"))
    write("conf/model/mine.yaml", f"_target_: named.Constant\nname: 7\n{RAW}")
    assert cli("run", *OWN, "model=mine", "validation=holdout", "out=out").status == 0
    assert set(predicted("out", "mine")) == {7}


@pytest.mark.parametrize(
    ("group", "text", "message"),
    [
        ("model", "defaults: [ridge, _self_]\nname: other", 'rename the file to "other.yaml"'),
        ("model", "defaults: [xgboost, _self_]\nname: other", 'rename the file to "other.yaml"'),
        ("dataset", "defaults: [us_macro, _self_]\nname: other", 'rename the file to "other.yaml"'),
        ("validation", "defaults: [rolling, _self_]\nname: other", 'no setting "name"'),
        ("model", "defaults: [ridge, _self_]\ncomponent: 1", 'no setting "component"'),
        ("experiment", "hydra: {run: {dir: here}}", "`hydra:` block"),
        ("experiment", "hydra: {sweeper: {params: {seed: '1,2'}}}", "`hydra:` block"),
        ("experiment", "hydra: {job: {chdir: true}}", "`hydra:` block"),
        ("experiment", "settings: {modle: {ridge: {alpha: 2}}}", 'Did you mean "model"'),
        ("experiment", "settings: {model: {rigde: {alpha: 2}}}", 'Did you mean "ridge"'),
    ],
)
def test_no_setting_is_dropped_in_silence(cli, group, text, message):
    write(f"conf/{group}/mine.yaml", text)
    done = cli("run", f"{group}=mine")
    assert (done.status, message in done.err) == (2, True), done.err


def test_a_name_that_repeats_its_files_is_accepted(cli):
    write("conf/model/mine.yaml", "defaults: [ridge, _self_]\nname: mine")
    assert cli("run", "dataset=us_macro", "model=mine", "validation=holdout").status == 0
