"""Ordinary tables and estimators on which a careless default would give a wrong number."""

import numpy as np
import pandas as pd
import pytest
from making import evaluate, monthly, numbered, panel, row_of, rows_of, write
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from outsample import InputError

OWN = ["--data", "own.csv", "--target", "y", "workers=1"]


def separate_rows(rows=150):
    x, z, noise = np.random.default_rng(0).normal(size=(3, rows))
    return pd.DataFrame({"x": x, "z": z, "y": 100 + 30 * x + noise})


def test_an_outside_estimator_gets_the_target_in_its_own_unit():
    frame = separate_rows()
    run = evaluate(frame, [Lasso()], "random", {"validation.shuffles": 1})
    made = rows_of(run.predictions, model="Lasso", fold=0)
    train = frame.drop(index=made["row"])
    fitted = make_pipeline(StandardScaler(), Lasso()).fit(train[["x", "z"]], train["y"])
    expected = fitted.predict(frame[["x", "z"]].iloc[made["row"]])
    np.testing.assert_allclose(made["predicted"], expected, rtol=1e-5)


def test_a_saved_index_does_not_give_a_sorted_target_away(cli):
    separate_rows().drop(columns="x").sort_values("y", ignore_index=True).to_csv("own.csv")
    assert "only numbers the rows" in cli("run", *OWN, "model=ridge", "out=out").out
    assert row_of(pd.read_csv("out/scores.csv"), model="ridge")["skill"] < 0.02


@pytest.mark.parametrize("as_text", [False, True])
def test_an_undeclared_date_is_no_feature_and_qualifies_the_verdict(as_text):
    frame = monthly().rename(columns={"t": "when"})
    run = evaluate(frame.astype({"when": str}) if as_text else frame, validation=None)
    assert 'WARNING: Column "when" looks like a time' in repr(run)
    assert "no honest scheme" in repr(run)
    assert list(run.scores["rmse"]) == list(
        evaluate(frame[["y", "x"]], validation=None).scores["rmse"]
    )


def held_out_rows(frame, **arguments):
    return set(evaluate(frame, validation="random_holdout", **arguments).predictions["row"])


def test_a_shuffled_split_depends_only_on_the_columns_in_use():
    frame = separate_rows()
    noise = np.random.default_rng(5).normal(size=len(frame))
    expected = held_out_rows(frame)
    assert held_out_rows(frame[["z", "y", "x"]]) == expected
    for constant in (7, "survey"):
        assert held_out_rows(frame.assign(extra=constant)) == expected
        assert held_out_rows(frame.assign(extra=constant), drop="extra") == expected
    assert held_out_rows(frame.assign(extra=noise), drop="extra") == expected
    assert held_out_rows(frame.assign(extra=noise), features=["x", "z"]) == expected
    assert held_out_rows(frame, drop="z") == held_out_rows(frame.drop(columns="z"))


def test_shuffle_by_all_gives_every_choice_of_features_the_same_split():
    frame, keys = separate_rows(), {"dataset.shuffle_by": "all"}
    assert held_out_rows(frame, drop="z", keys=keys) == held_out_rows(frame, keys=keys)


def test_several_targets_of_separate_rows_are_refused():
    with pytest.raises(InputError, match="once for each target"):
        evaluate(separate_rows(), validation=None, target=["y", "z"])


def test_overlapping_exports_are_an_error_and_not_another_question():
    with pytest.raises(InputError, match="repeats 21 periods"):
        evaluate(pd.concat([monthly(60), monthly(60)[:21]]))


@pytest.mark.parametrize("frequency", ["D", "MS"])
def test_a_spreadsheets_day_numbers_are_dates(frequency):
    frame = monthly().assign(t=pd.date_range("2019-01-01", periods=72, freq=frequency))
    serials = evaluate(frame.assign(t=(frame["t"] - pd.Timestamp("1899-12-30")).dt.days))
    assert "day numbers" in repr(serials)
    pd.testing.assert_frame_equal(serials.predictions, evaluate(frame).predictions)


def test_a_series_that_decides_a_panel_alone_is_named():
    launch = monthly(48).assign(g="launch", y=[0] * 10 + [1] + [0] * 27 + [100] * 10)
    frame, kept = pd.concat([panel(6), launch]), {"dataset.flat_series": "keep"}
    assert 'WARNING: Series "launch" decides' in repr(evaluate(frame, keys=kept))
    assert "WARNING" not in repr(evaluate(frame))
    assert "WARNING" not in repr(evaluate(panel(6)))


def test_a_diverging_model_fails_only_its_own_cell():
    class Wild(Ridge):
        def predict(self, inputs):
            return np.full(len(inputs), 1e200)

    scores = evaluate(monthly(), [Wild(), "ridge"]).scores
    assert list(scores.query("status != 'ok'")["model"]) == ["Wild"]


def test_no_model_can_take_a_baselines_name():
    with pytest.raises(InputError, match="name of a baseline"):
        evaluate(monthly(), {"naive": Ridge()})


def test_a_large_offset_changes_no_rank():
    plain, offset = (evaluate(monthly().eval(f"y = y + {shift}")).summary for shift in (0, 1e13))
    assert list(offset["rank"]) == list(plain["rank"])


def test_intervals_cover_series_that_stopped_reporting_too():
    walks = np.random.default_rng(0).normal(size=(300, 61)).cumsum(axis=1)
    parts = [numbered(walk[: 60 - 30 * (at % 2)], g=f"{at:03}") for at, walk in enumerate(walks)]
    keys = {"dataset.season": 52, "dataset.lags": 1}
    made = evaluate(pd.concat(parts), ["naive"], "holdout", keys).forecast("naive")
    covered = (made["low"] <= walks[:, 60]) & (walks[:, 60] <= made["high"])
    assert covered[::2].mean() > 0.83
    assert covered[1::2].mean() > 0.83
    assert "older value" in " ".join(made.attrs["notes"])


def test_a_forecast_keeps_the_window_that_was_tested():
    frame = numbered(5.0 * np.abs(np.arange(120) - 60))
    made = evaluate(frame, ["drift"], "sliding", {"validation.window": 10}).forecast()
    assert made[["predicted", "low", "high"]].iloc[0].tolist() == pytest.approx([300] * 3)


def test_a_late_revision_does_not_move_the_forecasts_origin():
    frame = numbered(np.arange(40.0)).eval("out = t")
    frame = pd.concat([frame, frame[-1:].assign(out=52, y=39.5)])
    assert list(evaluate(frame, keys={"dataset.release": "out"}).forecast()["time"]) == [40]


def test_a_forecast_overwrites_only_a_forecast_and_goes_with_its_run(cli, folder):
    monthly().to_csv("own.csv", index=False)
    write("conf/model/mine.yaml", "_target_: mine.Mine")
    write("conf/model/mine.py", "from sklearn.linear_model import Ridge as Mine")
    cli("run", *OWN, "--time", "t", "model=mine", "validation=holdout", "out=out")
    mine = write("theirs/forecast.csv", "month,budget\n1,2")
    assert (cli("forecast", "out", "--out", "theirs").status, mine.read_text()) == (
        2,
        "month,budget\n1,2",
    )
    assert "Changed since" not in cli("forecast", "out").out
    write("conf/model/mine.py", "from sklearn.linear_model import Lasso as Mine")
    assert "Changed since the run" in cli("forecast", "out", "--model", "mine").out
    cli("run", *OWN, "--time", "t", "model=ridge", "out=out", "overwrite=true")
    assert not list(folder.glob("out/forecast*"))


@pytest.mark.parametrize("command", ["forecast", "explain"])
def test_a_received_run_builds_no_outside_code_unless_it_is_allowed(cli, folder, command):
    monthly().to_csv("own.csv", index=False)
    write("theirs/model/other.yaml", "_target_: other.Other")
    write("theirs/model/other.py", "open('ran', 'w').close()\nfrom sklearn.svm import SVR as Other")
    cli("run", *OWN, "--time", "t", "-cd", "theirs", "model=other", "validation=holdout", "out=out")
    (folder / "ran").unlink()
    write(
        "theirs/model/other.py", "open('ran', 'w').close()\nfrom sklearn.svm import NuSVR as Other"
    )
    done = cli(command, "out", "--model", "other")
    assert (done.status, "other.Other" in done.err, (folder / "ran").exists()) == (2, True, False)
    assert cli(command, "out", "--model", "other", "--allow", "other.Other").status == 0


@pytest.mark.parametrize("typed", ["S1", "s1.", "\uff53\uff11"])
def test_a_label_typed_two_ways_is_named(typed):
    frame = panel(2)
    frame.loc[60, "g"] = typed
    with pytest.raises(InputError, match=r"has both .*\(row 61\)"):
        evaluate(frame)
    as_text = {"dataset.columns.g.type": "text"}
    assert "across 2 of 3 series" in repr(evaluate(frame, keys=as_text))
    assert "count as two values" in repr(evaluate(frame.rename(columns={"g": "kind"})))
