"""Out-of-sample SHAP, the sensitivity test and `outsample explain`."""

import time
from itertools import permutations

import china_oracle
import numpy as np
import pandas as pd
import pytest
from making import monthly, panel, row_of, rows_of, write
from test_html import HOSTILE, browser, visit  # noqa: F401

from outsample.config import Request, compose
from outsample.execution import local
from outsample.execution.workspace import Workspace
from outsample.explain.explain import explain, mean_abs_shap
from outsample.explain.moves import parse_moves
from outsample.runs.run import plan

QUICK = ["cache=false", "workers=1"]
SERIES = ["--data", "d.csv", "--target", "y", "--time", "t", "validation=rolling"]
SHORT = ["validation.last=6", "validation.refit=3"]
OWN = """
    import numpy as np


    class Product:
        def fit(self, inputs, target):
            inputs *= 0  # A model may write to what it is given.

        def predict(self, inputs):
            return inputs[:, 0] * inputs[:, 1] * inputs[:, 2] + np.sin(inputs[:, 0])
"""
FAILING = """
    from outsample.data_contracts.errors import InputError, NotApplicable

    RAISED = {"input": InputError, "unfit": NotApplicable, "other": KeyError}


    class Failing:
        def __init__(self, error):
            self.error = error

        def fit(self, inputs, target):
            if len(inputs) >= 20:
                raise RAISED[self.error](f"{len(inputs)} rows")

        def predict(self, inputs):
            return inputs[:, 0]
"""


@pytest.fixture
def explained(cli, folder):
    """Runs a study on a frame, explains it, and gives the tables beside the run's predictions."""

    def call(frame, *study, flags=()):
        frame.to_csv("d.csv", index=False)
        done = cli("run", *study, *QUICK, "out=run", "overwrite=true")
        assert done.status == 0, done.out + done.err
        done = cli("explain", "run", "--out", "why", *flags)
        assert done.status == 0, done.err
        for path in folder.glob("why/*.csv"):
            setattr(done, path.stem.removeprefix("explanation_"), pd.read_csv(path))
        predictions = pd.read_parquet("run/predictions.parquet")
        done.predictions = rows_of(predictions, model=done.shap["model"][0], shuffle=0)
        return done

    return call


def assert_adds_up(done):
    """To the predictions that the run stored."""
    sums = done.shap.groupby(["fold", "row", "step"]).agg({"base": "first", "shap": "sum"})
    run = done.predictions.set_index(["fold", "row", "step"])["predicted"].loc[sums.index]
    assert list(sums["base"] + sums["shap"]) == pytest.approx(list(run), abs=1e-4)
    assert sums["shap"].abs().max() > 1e-2
    assert "The explained predictions equal the run's." in done.out


def cell_of(*overrides, **data):
    workspace = Workspace()
    study, _ = compose(Request(overrides, data=data))
    cells = [cell for cell in plan(study, workspace) if cell.model.input != "baseline"]
    return cells[0], workspace


def shops(count=60, seed=0):
    """Separate rows with y = 3a − 2b, plus 10 for one kind, and an idle c."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(1, 5, (count, 3)), columns=["a", "b", "c"])
    frame["kind"] = random.choice(["corner", "mall", "web"], count)
    return frame.assign(y=3 * frame["a"] - 2 * frame["b"] + 10 * (frame["kind"] == "mall"))


def test_the_china_study_has_its_published_shap_values(data_folder):
    found = mean_abs_shap(*cell_of("experiment=china_paper", "model=xgboost", "horizon=1"))
    expected = china_oracle.mean_abs_shap({"gdp": 11.939, "trnsp": 2.512, "ec": 0.338, "urb": 0})
    assert found == pytest.approx(expected, abs=0.002)


def test_the_china_study_responds_to_moves_as_its_section_4_5_says(data_folder):
    cell, workspace = cell_of("experiment=china_paper", "model=xgboost", "horizon=1")
    moves = parse_moves(["ec=-5,-10,-15", "trnsp=-5,-10,-15"])
    responses = explain(cell, workspace, moves).responses
    assert not rows_of(responses, feature="ec")["change"].any()
    assert not rows_of(responses, time=2024)["change"].any()
    freight = rows_of(responses, feature="trnsp")
    assert 0 < freight[freight["change"] != 0]["time"].nunique() <= 5
    assert freight["change"].min() < 0 < freight["change"].max()


@pytest.mark.parametrize(
    ("study", "method"),
    [
        ("model=xgboost", "tree"),
        ("model=xgboost +model.stop_early=true model.patience=2", "tree"),
        ("model=xgboost dataset.learn=growth", "tree"),
        ("model=xgboost dataset.learn=level +model.objective=count:poisson", "kernel"),
        ("model=random_forest model.n_estimators=5", "tree"),
        ("model=ridge steps=2", "linear"),
        ("model=ridge dataset.learn=growth", "linear"),
        ("model=elastic_net", "linear"),
        ("model=svr", "kernel"),
        ("model=svr optimizer=random search.budget=4 search.every=3", "kernel"),
        ("model=ridge optimizer=random search.over=features search.budget=4", "linear"),
        ("model=lstm model.epochs=5 model.lookback=3", "kernel"),
        ("model=ensemble model.members=[ridge,xgboost,drift]", "tree"),
    ],
)
def test_contributions_add_up_to_the_runs_predictions(explained, study, method):
    done = explained(monthly(), *SERIES, *SHORT, *study.split())
    assert_adds_up(done)
    assert f"{method} SHAP" in done.out
    assert len(done.shap) == len(done.predictions) * len(done.importance)


@pytest.mark.parametrize("keys", ["", "dataset.learn=growth", "+model.pooled=false"])
def test_contributions_on_a_panel_are_in_each_series_own_unit(explained, keys):
    frame = panel(3)
    frame.loc[frame["g"] == "s0", "y"] *= 100
    done = explained(frame, *SERIES, *SHORT, "--group", "g", "model=ridge", *keys.split())
    assert_adds_up(done)
    sizes = done.shap["shap"].abs().groupby(done.shap["group"]).mean()
    assert sizes["s0"] > 20 * sizes["s1"]


def test_a_linear_model_gives_each_effect_less_its_mean_in_the_folds_training_rows(explained):
    frame = shops()
    done = explained(frame, "--data", "d.csv", "--target", "y", "model=ols")
    effects = {"a": 3 * frame["a"], "b": -2 * frame["b"], "c": 0 * frame["c"]}
    effects["kind"] = 10 * (frame["kind"] == "mall")
    assert set(done.shap["feature"]) == set(effects)
    assert sorted(rows_of(done.shap, feature="a")["row"]) == list(frame.index)
    for (_, name), own in done.shap.groupby(["fold", "feature"]):
        expected = effects[name][own["row"]] - effects[name].drop(own["row"]).mean()
        assert list(own["shap"]) == pytest.approx(list(expected), abs=1e-8)
        shown = own["category" if name == "kind" else "value"]
        assert list(shown) == pytest.approx(list(frame[name][own["row"]]))


def test_a_users_regressor_gets_the_shapley_values_of_the_definition(explained):
    write("conf/model/product.py", OWN)
    write("conf/model/product.yaml", "_target_: product.Product\nprepare: {scale: none}")
    frame = shops(30).drop(columns="kind")
    done = explained(frame, "--data", "d.csv", "--target", "y", "model=product")
    assert_adds_up(done)
    tested = rows_of(done.shap, fold=0)
    for row, own in tested.groupby("row"):
        expected = dict.fromkeys("abc", 0.0)
        for order in permutations("abc"):
            mixed, worths = frame.drop(tested["row"].unique()), []
            for name in (None, *order):
                mixed = mixed.assign(**{name: frame[name][row]} if name else {})
                worths.append(mixed.eval("a * b * c + sin(a)").mean())
            for name, gain in zip(order, np.diff(worths), strict=True):
                expected[name] += gain / 6
        assert dict(zip(own["feature"], own["shap"], strict=True)) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_xgboost_gets_the_values_that_the_shap_package_gives(explained):
    import shap
    import xgboost

    frame = shops().drop(columns="kind")
    done = explained(frame, "--data", "d.csv", "--target", "y", "model=xgboost")
    found = rows_of(done.shap, fold=0).pivot(index="row", columns="feature", values="shap")
    train = frame.drop(found.index)
    trees = xgboost.XGBRegressor(n_jobs=1).fit(train[found.columns], train["y"])
    expected = shap.TreeExplainer(trees).shap_values(frame.loc[found.index, found.columns])
    assert found.to_numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "study",
    [
        "model=ensemble model.members=[svr,xgboost,drift]",
        "model=ridge optimizer=random search.over=features search.budget=4 search.every=2",
    ],
)
def test_workers_do_not_change_an_explanation(folder, monkeypatch, study):
    panel(3).to_csv("d.csv", index=False)
    asked = ["validation=rolling", "validation.last=6", *study.split()]
    data = {"name": "d", "path": "d.csv", "target": ["y"], "time": ["t"], "group": ["g"]}
    cell, workspace = cell_of(*asked, **data)
    moves = parse_moves(["x=10"])
    alone = explain(cell, workspace, moves, rows=11).tables()
    statuses, run_job, run_in_worker = [], local.run_job, local.LocalPool._run_in_worker

    def recorded(pool, number, ticket, job):
        outcome = run_in_worker(pool, number, ticket, job)
        if job.folds:
            statuses.append(outcome.status)
        return outcome

    def patient(job, workspace):
        deadline = time.monotonic() + 60
        while not statuses and time.monotonic() < deadline:
            time.sleep(0.05)
        return run_job(job, workspace)

    monkeypatch.setattr(local.LocalPool, "_run_in_worker", recorded)
    monkeypatch.setattr(local, "run_job", patient)
    for name, table in explain(cell, workspace, moves, rows=11, workers=2).tables().items():
        pd.testing.assert_frame_equal(table, alone[name], check_exact=True)
    assert set(statuses) == {"ok"}


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        ("input", 2, "Error: 20 rows"),
        ("unfit", 2, "Error: failing does not apply here: 20 rows."),
        ("other", 1, "The model failed. KeyError: '20 rows'"),
    ],
)
def test_the_error_of_the_earliest_fold_that_fails_is_shown(cli, error, status, message):
    write("conf/model/failing.py", FAILING)
    write("conf/model/failing.yaml", f"_target_: failing.Failing\nerror: {error}")
    monthly(44).to_csv("d.csv", index=False)
    done = cli("explain", *SERIES, "validation.last=20", "model=failing", "workers=2")
    assert (done.status, done.err.strip()) == (status, message)


def test_later_data_does_not_change_an_explanation(explained):
    frame, study = monthly(), [*SERIES, "validation.start=2020-07", "model=svr"]
    before = explained(frame, *study).shap
    frame.loc[frame["t"] > "2020-09-15", ["x", "y"]] *= 3
    after = explained(frame, *study).shap
    early = before["time"] < "2020-09-15"
    assert list(after["shap"][early]) == list(before["shap"][early])
    assert list(after["shap"][~early]) != list(before["shap"][~early])


def test_a_move_acts_on_the_raw_value_whatever_its_column_is_called(explained):
    frame, name = shops(), "a=b, (%)"
    study = ["--data", "d.csv", "--target", "y", "model=ols"]
    done = explained(frame.rename(columns={"a": name}), *study, flags=["--move", f"{name}=-10,5%"])
    moved = done.sensitivity
    assert moved.groupby("percent").size().to_dict() == {-10: 60, 5: 60}
    expected = 3 * frame["a"][moved["row"]].to_numpy() * moved["percent"] / 100
    assert list(moved["change"]) == pytest.approx(list(expected))


def test_a_sample_of_rows_is_seeded_and_said(explained):
    study = [*SERIES, "model=ridge"]
    whole = explained(monthly(), *study).shap.set_index(["row", "feature"])["shap"]
    part, again = (explained(monthly(), *study, flags=["--rows", 5]) for _ in range(2))
    assert "A seeded sample of 5 of the" in part.out
    assert part.shap["row"].nunique() == 5
    pd.testing.assert_frame_equal(part.shap, again.shap)
    found = part.shap.set_index(["row", "feature"])["shap"]
    assert list(found) == pytest.approx(list(whole[found.index]))


def test_tft_shows_its_own_weights(explained):
    network = ["model=tft", "model.epochs=3", "model.lookback=3", "model.hidden=4"]
    done = explained(monthly(), *SERIES, "validation.last=3", "validation.refit=3", *network)
    assert_adds_up(done)
    sums = done.weights.groupby(["kind", "row"])["weight"].sum()
    assert list(sums) == pytest.approx([1] * 6, abs=1e-5)
    assert set(rows_of(done.weights, kind="attention")["name"]) == {"-2", "-1", "0"}
    assert set(rows_of(done.weights, kind="selection")["name"]) == set(done.shap["feature"])


def test_the_default_is_the_best_model_on_features_under_the_honest_scheme(cli):
    monthly(120).to_csv("d.csv", index=False)
    study = [*SERIES[:-1], "model=svr,ridge", "model.C=0.001", "validation.last=12", *QUICK]
    cli("run", "-m", *study, "out=run")
    summary = rows_of(pd.read_csv("run/summary.csv"), validation="rolling", baseline=False)
    assert summary.sort_values("rank")["model"].iloc[0] == "ridge"
    for source in (["run"], study):
        assert cli("explain", *source, "--out", "why").status == 0
        top = pd.read_csv("why/explanation_importance.csv").iloc[0]
        assert list(top[["model", "validation"]]) == ["ridge", "rolling"]


def test_changed_data_and_leaks_are_said(cli, explained):
    done = explained(monthly(), *SERIES, *SHORT, "model=ridge", "validation.leaks=[preprocessing]")
    assert "LEAKY" in done.out
    assert row_of(done.importance, feature="x")["leaky"]
    monthly(seed=1).to_csv("d.csv", index=False)
    assert "FAILED to repeat 6 of 6 predictions" in cli("explain", "run").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["model=drift"], "drift takes no features"),
        (["model=arima"], "arima forecasts from a whole series"),
        (["model=ensemble", "model.method=median"], "not the mean of its members"),
        (["--model", "rigde"], 'Did you mean "ridge"?'),
        (["model=ridge", "--move", "X=5"], 'Did you mean "x"?'),
        (["model=ridge", "--move", "calendar month=5"], "is not a quantity"),
        (["--move", "x=nan"], "Cannot read --move"),
        (["--move", "x"], "Cannot read --move"),
        (["--rows", "0"], "at least one"),
        (["elsewhere"], "Give the folder alone"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(cli, folder, words, message):
    monthly().to_csv("d.csv", index=False)
    done = cli("explain", *SERIES, *words)
    assert (done.status, message in done.err) == (2, True), done.err
    assert [path.name for path in folder.iterdir()] == ["d.csv"]


@pytest.mark.parametrize("calendar", ["auto", "[]"])
def test_the_page_draws_and_every_output_disclaims_causes(explained, folder, visit, calendar):  # noqa: F811
    frame = monthly()
    random = np.random.default_rng(0)
    frame[HOSTILE] = random.normal(size=(len(frame), len(HOSTILE)))
    study = [*SERIES, "model=ridge", f"dataset.calendar={calendar}"]
    done = explained(frame, *study, flags=["--move", f"{HOSTILE[1]}=-5,5"])
    page = visit(folder / "why/explanation.html")
    assert page.locator(".chart svg").count() == 4
    dots = page.locator("[data-name=beeswarm] .role-mark.mark-symbol > path")
    assert dots.count() == len(done.shap)
    text = page.locator("main").inner_text()
    assert all(name in text for name in HOSTILE)
    assert "not causal effects" in text
    assert "not causal effects" in done.out
    for table in (done.shap, done.importance, done.sensitivity):
        assert table["note"].str.contains("not a causal effect").all()
