"""`outsample audit` as a user runs it: its outputs, `--code`, `--predictions` and the rows."""

import json
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from making import as_panel, panel, write
from markdown_it import MarkdownIt
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import ttest_rel
from sklearn.metrics import root_mean_squared_error

from outsample.audit.checks.finding import Check
from outsample.audit.checks.rows import check_row_count, check_row_order
from outsample.cli import main
from outsample.data_contracts.read import read_table
from outsample.scoring.statistics import equal_loss_test

CODE = """
from sklearn.linear_model import Ridge

print("loading")
ridge = Ridge()


def sound(frame):
    return frame.assign(lag=frame["y"].shift(1), month=frame["date"].dt.month).dropna()


def centred(frame):
    frame["lag"], frame["smooth"] = frame["y"].shift(1), frame["x"].rolling(3, center=True).mean()
    return frame.dropna().reset_index(drop=True)


def trailing(frame):
    return frame["y"].rolling(3).mean().rename("recent")


def remaining(frame):
    return (frame["date"].max() - frame["date"]).rename("left")


def counted(frame):
    return frame.assign(size=len(frame))


def backfilled(frame):
    return frame["y"].shift(3).bfill().rename("lag")


def coded(frame):
    return frame["kind"].astype("category").cat.codes


def next_x(frame):
    return frame["x"].shift(-1).rename("ahead")


def pair(frame):
    return frame[["x"]].shift(), frame["y"]


def noisy(frame):
    return frame["y"].sample(frac=1).to_numpy()


def broken(frame):
    raise KeyError("sales")


class BatchScaler:
    def fit(self, inputs, target):
        return self

    def predict(self, inputs):
        return inputs[:, 0] - inputs[:, 0].mean()
"""
TABLE = ["--data", "series.csv", "--time", "date"]


@pytest.fixture
def series(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"date": pd.date_range("2010-01-01", periods=96, freq="MS")})
    frame["x"] = random.normal(size=96)
    frame["y"] = 100 + (2 * frame["x"].shift(fill_value=0) + random.normal(size=96)).cumsum()
    frame.to_csv("series.csv", index=False)
    Path("mine.py").write_text(CODE)
    return frame


@pytest.fixture
def audit(series, capsys):
    def run(*arguments):
        status = main(["audit", *arguments, "--json", "workers=1", "cache=false"])
        result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
        return status, result, {finding["check"]: finding for finding in result["findings"]}

    return run


def test_json_lists_every_check_once_and_is_also_written(audit, series):
    series.assign(twice=2 * series["y"]).to_csv("series.csv", index=False)
    status, result, checks = audit(*TABLE, "--target", "y", "out=here")
    assert [finding["check"] for finding in result["findings"]] == list(get_args(Check))
    assert all(list(one) == ["check", "status", "columns", "evidence"] for one in checks.values())
    assert (status, checks["target_restated"]["status"], result["verdict"]) == (1, "found", None)
    assert json.loads(Path("here/audit.json").read_text()) == result
    assert {path.name for path in Path("here").iterdir()} == {
        ".outsample",
        "audit.json",
        "audit.md",
        "report.html",
    }


def test_an_empty_claim_is_inconclusive_and_says_what_each_check_needs(audit, capsys):
    assert main(["audit", "--template", "claim.yaml"]) == 0
    capsys.readouterr()
    status, result, checks = audit("claim.yaml")
    assert (status, result["verdict"]) == (0, "inconclusive")
    assert {(one["status"], one["evidence"][:5]) for one in checks.values()} == {
        ("not_checked", "Needs")
    }


def test_a_users_text_stays_text_in_every_output(series, capsys):
    name = "<b>x</b> [a](b) *c* `d` | [red]e"
    Path("claim.yaml").write_text(
        f"source: '{name}'\ntables: {{'# T': {{rows: {{'{name}': {{r2: 1.5}}}}}}}}"
    )
    assert main(["audit", "claim.yaml", "out=here"]) == 1
    assert capsys.readouterr().out.count(name) == 2
    tokens = MarkdownIt().parse(Path("here/audit.md").read_text(encoding="utf-8"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert sum(name in child.content for child in inline) == 2
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h1", "h2", "h2"]
    assert "<b>x" not in Path("here/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give a claim"),
        (["china_papr"], 'Did you mean "china_paper"'),
        (["china_paper", "model=ridge"], "cannot take model"),
        (["china_paper", "quantiles=[0.1,0.9]"], "cannot take quantiles"),
        (["china_paper", "baselines=[naive]"], "cannot take baselines"),
        (["china_paper", "dataset.metric=mae"], "cannot take dataset.metric"),
        ([*TABLE, "--target", "y", "dataset.steps=3"], "cannot take dataset.steps"),
        ([*TABLE, "--target", "why"], 'no column "why"'),
        ([*TABLE, "--target", "y", "out=."], "already holds report.html"),
        ([*TABLE, "--code", "mine.py"], "a file and a name"),
        ([*TABLE, "--code", "mine.py:suond"], 'Did you mean "sound"'),
        ([*TABLE, "--code", "mine.py:broken"], "KeyError: 'sales'"),
        (["--code", "mine.py:sound"], "needs the table"),
        (["--predictions", "series.csv", "--target", "z"], 'no column "z"'),
    ],
)
def test_bad_input_exits_2_and_loses_nothing(series, capsys, arguments, message):
    Path("report.html").write_text("mine")
    assert main(["audit", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert Path("report.html").read_text() == "mine"
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("name", "more", "status", "columns"),
    [
        ("sound", [], "clear", []),
        ("centred", [], "found", ["smooth"]),
        ("trailing", [], "clear", []),
        ("trailing", ["--target", "y", "horizon=0"], "found", ["recent"]),
        ("sound", ["--target", "y", "horizon=0"], "clear", []),
        ("trailing", ["--target", "y"], "found", ["recent"]),
        ("trailing", ["--target", "y", "horizon=1"], "clear", []),
        ("remaining", [], "found", ["left"]),
        ("counted", [], "found", ["size"]),
        ("backfilled", [], "found", ["lag"]),
        ("next_x", [], "found", ["ahead"]),
        ("next_x", ["--known", "x"], "clear", []),
        ("pair", ["--target", "y"], "clear", []),
        ("noisy", [], "not_checked", ["0"]),
        ("ridge", ["--target", "y"], "clear", []),
        ("BatchScaler", ["--target", "y"], "found", ["x"]),
    ],
)
def test_code_that_looks_ahead_is_caught_by_column(audit, name, more, status, columns):
    finding = audit(*TABLE, "--code", f"mine.py:{name}", *more)[2]["lookahead"]
    assert (finding["status"], finding["columns"]) == (status, columns)


def test_codes_for_a_group_that_appears_late_are_no_lookahead(audit, series):
    series.assign(kind=np.repeat(list("cba"), 32)).to_csv("series.csv", index=False)
    checks = audit(*TABLE, "--group", "kind", "--code", "mine.py:coded")[2]
    assert checks["lookahead"]["status"] == "clear"


@pytest.mark.parametrize("stores", ["A", "ABC"])
def test_the_time_and_group_of_shuffled_predictions_are_found(audit, series, stores):
    rows = pd.DataFrame({"month": series["date"].dt.strftime("%Y-%m")})
    frame = pd.concat(
        rows.assign(store=store, actual=at * series["y"], predicted=at * series["y"].shift())
        for at, store in enumerate(stores, 1)
    )
    frame.sample(frac=1, random_state=0).to_csv("made.csv", index=False)
    finding = audit("--predictions", "made.csv")[2]["no_skill"]
    assert finding["status"] == "found"
    assert "within 0 of the value 1 period earlier" in finding["evidence"]


def test_an_id_is_no_forecast_and_each_forecast_keeps_its_finding(audit, series):
    ids, actual = 3 * np.random.default_rng(0).permutation(96), series["x"]
    frame = pd.DataFrame({"id": ids, "actual": actual, "good": 0.9 * actual, "bad": -actual})
    frame.to_csv("made.csv", index=False)
    _, result, checks = audit("--predictions", "made.csv")
    assert [row["name"] for row in result["predictions"]] == ["good", "bad"]
    bad, good = checks["no_skill"]["evidence"].splitlines()
    assert "mean does as well" in bad
    assert all(part in good for part in ("significant gain", "naive", "--time", "--group"))


def test_a_model_can_be_tested_without_a_table(audit):
    assert audit("--code", "mine.py:BatchScaler")[2]["lookahead"]["status"] == "found"


@pytest.mark.parametrize("time", [["date"], []])
def test_predictions_are_scored_again_and_an_echo_is_spotted(audit, series, time):
    last = series["y"].shift()
    frame = (
        series[[*time, "y"]].assign(good=last + 2 * series["x"].shift(), echo=last + 0.1).dropna()
    )
    frame.to_csv("made.csv", index=False)
    status, result, checks = audit("--predictions", "made.csv")
    expected = [root_mean_squared_error(frame["y"], frame[name]) for name in ("good", "echo")]
    assert [row["rmse"] for row in result["predictions"]] == pytest.approx(expected)
    assert (status, checks["no_skill"]["columns"]) == (1, ["echo"])
    assert (
        "only lags the target: it is within 0.1 of the value 1 period"
        in checks["no_skill"]["evidence"]
    )


def test_predictions_are_held_to_the_printed_row_of_their_name(audit, series):
    frame = pd.DataFrame({"actual": series["x"], "Ours": 0.5 * series["x"]})
    frame.to_csv("made.csv", index=False)
    rmse = root_mean_squared_error(frame["actual"], frame["Ours"])
    for printed, status in ((rmse, "clear"), (0.9 * rmse, "found")):
        Path("claim.yaml").write_text(f"tables: {{T: {{rows: {{Ours: {{rmse: {printed:.3f}}}}}}}}}")
        checks = audit("claim.yaml", "--predictions", "made.csv")[2]
        assert (checks["impossible_numbers"]["status"], checks["no_skill"]["status"]) == (
            status,
            "clear",
        )


def test_a_runs_own_predictions_are_read_cell_by_cell(audit, capsys):
    main(
        [
            "run",
            *TABLE,
            "--target",
            "y",
            "model=ridge",
            "validation=rolling",
            "out=run",
            "workers=1",
            "cache=false",
        ]
    )
    capsys.readouterr()
    scores = pd.read_csv("run/scores.csv").set_index("model")["rmse"].to_dict()
    _, result, checks = audit("--predictions", "run/predictions.parquet")
    assert {row["name"]: row["rmse"] for row in result["predictions"]} == pytest.approx(scores)
    best = min(rmse for name, rmse in scores.items() if name != "ridge")
    assert f"baseline has {best:.4g}" in checks["no_skill"]["evidence"]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", None])
def test_a_files_own_baselines_are_tested_on_its_periods_and_the_horizon_asked(audit, form):
    random = np.random.default_rng(0)
    months = pd.date_range("2015-01-15", periods=60, freq=pd.DateOffset(months=1))
    errors = {
        name: sliding_window_view(random.normal(0, size, (3, 63)), 4, axis=1).sum(axis=2)
        for name, size in (("ours", 1), ("naive", 1.3))
    }
    actual = 100 * random.normal(size=(3, 60)).cumsum(axis=1).ravel()
    rows = pd.DataFrame({"group": np.repeat(list("abc"), 60), "actual": actual})
    rows = rows.assign(time=np.tile(months.strftime(form), 3)) if form else rows
    frames = [rows.assign(model=k, predicted=actual + own.ravel()) for k, own in errors.items()]
    pd.concat(frames).to_csv("made.csv", index=False)
    losses = [(own**2).mean(axis=0)[None] for own in errors.values()]
    (p,) = equal_loss_test(*losses, 4)[1]
    finding = audit("--predictions", "made.csv", "horizon=4")[2]["no_skill"]
    assert f"(p = {p:.2g})" in finding["evidence"]


def long_table(actual, predicted, frequency="MS"):
    """Predictions for a panel, from two arrays of series × period."""
    frame = as_panel(actual, frequency=frequency)
    frame = frame.rename(columns={"t": "time", "g": "group", "y": "actual"})
    return frame.assign(predicted=np.ravel(predicted))


def no_skill(result):
    (finding,) = (one for one in result["details"] if one["check"] == "no_skill")
    return finding


@pytest.mark.parametrize("shops", [1, 30])
def test_a_model_that_only_beats_naive_on_slow_moving_demand_is_caught(audit, shops):
    demand = pd.DataFrame(np.random.default_rng(0).poisson(0.4, (240, shops)))
    smoothed = demand.rolling(3).mean().shift()
    long_table(demand.T, smoothed.T).to_csv("made.csv", index=False)
    finding = no_skill(audit("--predictions", "made.csv")[1])
    error, baselines = (finding["figures"][key] for key in ("rmse", "baselines"))
    assert set(baselines) == {"naive", "seasonal_naive", "drift", "recent_mean", "zero"}
    # A mean of k independent values misses by √(1 + 1/k) standard deviations.
    assert error / baselines["naive"] == pytest.approx((4 / 3 / 2) ** 0.5, rel=0.1)
    assert error < 0.9 * min(baselines["seasonal_naive"], baselines["drift"])
    assert finding["status"] == "found"
    assert "recent_mean does as well" in finding["evidence"]


def test_hourly_predictions_meet_the_same_hour_last_week(audit):
    random = np.random.default_rng(0)
    load = pd.Series(np.tile(random.normal(100, 8, 168), 5) + random.normal(size=840))
    forecast = load + random.normal(0, 3, 840)
    long_table([load], [forecast], "h").to_csv("made.csv", index=False)
    finding = no_skill(audit("--predictions", "made.csv")[1])
    expected = root_mean_squared_error(load[168:], load[:-168])
    assert finding["figures"]["baselines"]["seasonal_naive_168"] == pytest.approx(expected)
    assert finding["status"] == "found"


def test_a_files_baseline_for_a_further_season_is_a_rival_and_no_forecast(audit, series):
    rows = series[["date"]].assign(actual=series["y"])
    errors = {"ours": 0.2, "naive": 2, "seasonal_naive_24": 0.1}
    frames = [rows.assign(model=name, predicted=series["y"] + by) for name, by in errors.items()]
    pd.concat(frames).to_csv("made.csv", index=False)
    finding = no_skill(audit("--predictions", "made.csv")[1])
    assert "seasonal_naive_24 does as well" in finding["evidence"]


def test_many_series_on_few_periods_are_tested_across_series(audit):
    random = np.random.default_rng(0)
    actual = random.normal(size=(40, 4))
    errors = {"ours": random.normal(0, 1, (40, 4)), "naive": random.normal(0, 1.3, (40, 4))}
    frames = [long_table(actual, actual + error).assign(model=k) for k, error in errors.items()]
    pd.concat(frames).to_csv("made.csv", index=False)
    finding = no_skill(audit("--predictions", "made.csv", "horizon=1")[1])
    expected = ttest_rel(*((error**2).mean(axis=1) for error in errors.values())).pvalue
    assert finding["figures"]["p"] == pytest.approx(expected)
    assert "across series" in finding["evidence"]


@pytest.mark.parametrize("given", ["data", "run", "predictions"])
def test_a_product_that_launches_late_does_not_hide_the_skill_on_the_rest(audit, capsys, given):
    random, month = np.random.default_rng(0), np.arange(72)
    sales = 200 + 20 * np.sin(month * np.pi / 6) + random.normal(0, 2, (12, 72)).cumsum(axis=1)
    sales[-1] = np.where(month < 54, month == 8, 500 + random.normal(0, 30, 72))
    forecast = sales + random.normal(size=sales.shape)
    forecast[-1] = np.roll(sales[-1], 1)
    frame = long_table(sales, forecast)
    frame.to_csv("made.csv", index=False)
    table = ["--data", "made.csv", "--target", "actual", "--time", "time", "--group", "group"]
    table += ["--drop", "predicted"]
    if given == "run":
        main(["run", *table, "model=ridge", "validation=rolling", "out=run", "workers=1"])
        capsys.readouterr()
    file = "run/predictions.parquet" if given == "run" else "made.csv"
    finding = no_skill(audit(*(table if given == "data" else ["--predictions", file]))[1])
    assert finding["status"] == "clear"
    assert f"left out: {frame['group'].iloc[-1]}" in " ".join(finding["assumptions"])


def test_the_probes_meet_the_users_own_version_of_a_baseline(audit, series):
    noise = np.random.default_rng(0).normal(size=96)
    series[["date"]].assign(y=noise).to_csv("series.csv", index=False)
    text = "_target_: outsample.models.baselines.RecentMean\nwindow: 30"
    write("conf/model/recent_mean.yaml", text)
    figures = no_skill(audit(*TABLE, "--target", "y")[1])["figures"]
    errors = (noise - pd.Series(noise).rolling(30).mean().shift())[-figures["n"] :]
    assert figures["rmse_baseline"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_an_echo_is_spotted_beside_the_files_own_baseline(audit, series):
    rows, last = series[["date"]].assign(actual=series["y"]), series["y"].shift()
    frames = [rows.assign(model=name, predicted=last) for name in ("echo", "naive")]
    pd.concat(frames).to_csv("made.csv", index=False)
    assert "only lags the target" in audit("--predictions", "made.csv")[2]["no_skill"]["evidence"]


def test_a_poor_baseline_in_the_file_clears_nothing(audit, series):
    rows = series[["date"]].assign(actual=series["y"])
    made = {"echo": series["y"].shift(), "naive": series["y"].shift() + 50}
    frames = [rows.assign(model=name, predicted=values) for name, values in made.items()]
    pd.concat(frames).to_csv("made.csv", index=False)
    assert audit("--predictions", "made.csv")[2]["no_skill"]["status"] == "found"


@pytest.mark.parametrize(("months", "status"), [(7, "not_checked"), (8, "found"), (30, "found")])
def test_a_short_panel_of_predictions_is_checked_if_it_can_be(audit, months, status):
    frame = panel(2, months).rename(columns={"t": "time", "g": "group", "y": "actual"})
    frame.assign(predicted=frame.pop("x")).to_csv("made.csv", index=False)
    finding = audit("--predictions", "made.csv")[2]["no_skill"]
    assert finding["status"] == status
    assert "validation" not in finding["evidence"]


@pytest.mark.parametrize(
    ("reported", "status"),
    [(30, "clear"), (25, "clear"), (33, "found"), (32, "found"), (40, "needs_judgement")],
)
def test_a_count_that_takes_in_notes_is_found(tmp_path, reported, status):
    rows = "".join(f"{at},{at * at},{at % 7}\n" for at in range(30))
    (path := tmp_path / "a.csv").write_text(f"a,b,c\n{rows}\nNotes,,\nSource: a survey,,\n")
    assert check_row_count(read_table(path), reported).status == status


def test_rows_are_a_series_only_if_time_tells_them_apart():
    random = np.random.default_rng(0)
    panel = pd.DataFrame({"shop": np.repeat(list("abcdef"), 20), "Year": np.tile(np.arange(20), 6)})
    panel["y"] = np.repeat(random.normal(0, 5, 6), 20) + random.normal(size=120)
    frames = [panel, panel.drop(columns="shop"), panel.drop(columns="Year"), panel.assign(Year=1)]
    statuses = [check_row_order(frame, "y", (), ["LSTM"]).status for frame in frames]
    assert statuses == ["clear", "needs_judgement", "found", "found"]
