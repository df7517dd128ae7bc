"""Replays of studies that scikit-learn computed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from making import as_panel, write
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

from outsample.audit.checks.finding import Finding
from outsample.audit.claim import parse_claim
from outsample.audit.controls import FutureMatched, RandomMatched
from outsample.audit.run import run_audit
from outsample.audit.setup import make_setup
from outsample.audit.verdict import CHECKS, reach_verdict
from outsample.config import Request
from outsample.config.catalog import BUILT_IN
from outsample.data_contracts.errors import InputError
from outsample.execution.workspace import Workspace
from outsample.fit.search import search_metric
from outsample.schemes import Layout, Rolling

SIZE, TESTED = 60, 20


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(SIZE, 3)), columns=["a", "b", "c"])
    return frame.assign(y=10 + 2 * frame["a"] + random.normal(size=SIZE), year=1950 + frame.index)


@pytest.fixture
def audit(frame, tmp_path):
    def run(rows, table=None, protocol=None, data=frame, features=(), settings=(), **more):
        data.to_csv(tmp_path / "data.csv", index=False)
        timed = {"time": "year", "settings": dict(settings, calendar=[])} if "year" in data else {}
        used = {"features": features} if features else {}
        claim = {
            "data": {"file": "data.csv", "target": "y", **timed, **used},
            "protocol": {"validation": "holdout", "models": {"OLS": "ols"}} | (protocol or {}),
            "tables": {"T": {"horizon": 0, "n": TESTED, "rows": rows} | (table or {})},
        }
        claim = parse_claim(yaml.safe_dump(claim | more))
        setup = make_setup(claim, tmp_path, Request(["workers=1", "cache=false"]), Workspace())
        result = run_audit(setup, "test", claimed=True)
        return result, {finding.check: finding for finding in result.checks}

    return run


def held_out(frame, trained=SIZE - TESTED, unit=1):
    x, y = frame[["a", "b", "c"]], frame["y"]
    error = (y - LinearRegression().fit(x[:trained], y[:trained]).predict(x))[-TESTED:] / unit
    return {"rmse": f"{np.sqrt(np.mean(error**2)):.4f}", "mae": f"{error.abs().mean():.4f}"}


def test_an_honest_table_is_reproduced_and_sound(audit, frame):
    result, checks = audit({"OLS": held_out(frame)})
    assert result.verdict.outcome == "reproduced_and_sound"
    assert (checks["no_test_set"].status, result.found, result.ladders) == ("clear", False, [])


def test_scores_from_training_rows_are_found_and_priced(audit, frame):
    leaky, honest = held_out(frame, SIZE), held_out(frame)
    result, checks = audit({"OLS": leaky}, protocol={"leaks": {"no_test_set": False}})
    assert result.verdict.outcome == "reproduced_only_with_a_leak"
    assert checks["no_test_set"].status == "found"
    assert honest["rmse"] in checks["no_test_set"].evidence
    assert "states otherwise" in checks["no_test_set"].evidence
    errors = [f"{step.rmse['OLS']:.4f}" for step in result.ladders[0].steps]
    assert errors == [leaky["rmse"], honest["rmse"]]


def test_figures_that_no_reading_gives_are_not_reproduced_and_blame_no_leak(audit):
    result, checks = audit({"OLS": {"rmse": "0.3000"}})
    assert (result.verdict.outcome, result.found) == ("not_reproduced", True)
    assert checks["no_test_set"].status == checks["preprocessing"].status == "not_checked"


def test_a_row_without_a_model_leaves_the_verdict_open(audit, frame):
    result, _ = audit({"OLS": held_out(frame), "Ours": {"rmse": "0.1"}})
    assert result.verdict.outcome == "inconclusive"
    assert "Ours is not replayed" in " ".join(result.verdict.reasons)


def test_errors_on_a_usual_scale_are_recognised(audit, frame):
    result, _ = audit({"OLS": held_out(frame, unit=np.ptp(frame["y"]))})
    assert (result.verdict.outcome, result.replays[0].scale) == ("reproduced_and_sound", "minmax")


def test_a_split_with_an_unknown_seed_is_matched_within_its_spread(audit, frame):
    x, y, folds = frame[["a", "b", "c"]], frame["y"], KFold(5, shuffle=True, random_state=1)
    rmse = np.sqrt(np.mean((y - cross_val_predict(LinearRegression(), x, y, cv=folds)) ** 2))
    result, _ = audit({"OLS": {"rmse": f"{rmse:.4f}"}}, {"n": SIZE}, {"validation": "random"})
    (replay,) = result.replays
    assert (replay.n, replay.closest) == (SIZE, ())
    assert replay.rows[()][0].matches
    assert replay.rows[()][0].sd > 0
    assert [step.repairs for step in result.ladders[0].steps] == ["", "training_size", "temporal"]


def test_a_match_within_a_very_wide_spread_settles_nothing(audit, frame):
    protocol = {"validation": "random_holdout", "settings": {"test": 0.1}}
    result, _ = audit({"OLS": {"rmse": "0.8"}}, {"n": 6}, protocol, frame.drop(columns="year"))
    assert result.replays[0].matching()[0] == ()
    assert result.verdict.outcome == "inconclusive"
    assert "a match says little" in " ".join(result.verdict.reasons)


def test_a_mean_over_folds_is_replayed_as_one(audit, frame):
    x, y, scoring = frame[["a", "b", "c"]], frame["y"], "neg_root_mean_squared_error"
    rmse = -cross_val_score(LinearRegression(), x, y, cv=KFold(SIZE), scoring=scoring).mean()
    protocol = {"validation": "random", "settings": {"folds": "loo"}}
    rows, data = {"OLS": {"rmse": f"{rmse:.4f}"}}, frame.drop(columns="year")
    assert audit(rows, {"lift": "pooled"}, protocol, data)[0].replays[0].matching()[0] == ()
    result, _ = audit(rows, {}, protocol, data)
    assert (result.replays[0].matching()[0], result.replays[0].pooled) == ((), False)
    assert "That takes means over folds" in " ".join(result.verdict.reasons)


def separate(size, width=3):
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(size, width))).add_prefix("x")
    return data.assign(y=100 + 40 * data["x0"] + random.normal(0, 20, size))


def cross_validated(model, data):
    folds = KFold(5, shuffle=True, random_state=1)
    error = data["y"] - cross_val_predict(model, data.drop(columns="y"), data["y"], cv=folds)
    return {"rmse": f"{np.sqrt(np.mean(error**2)):.2f}"}


def test_training_scores_within_the_spread_of_a_holdout_are_not_called_sound(audit):
    data = separate(400, 10)
    x, y = data.drop(columns="y")[:320], data["y"][:320]
    rows = {"OLS": {"rmse": f"{(y - LinearRegression().fit(x, y).predict(x)).std(ddof=0):.2f}"}}
    result, checks = audit(rows, {"n": 80}, {"validation": "random_holdout"}, data)
    assert (result.replays[0].n, result.replays[0].hidden) == (80, ["no_test_set"])
    assert (result.verdict.outcome, checks["no_test_set"].status) == ("inconclusive", "not_checked")


@pytest.mark.parametrize(
    ("aim", "outcome", "doubted"),
    [
        ("new_rows", "reproduced_and_sound", []),
        ("new_periods", "inconclusive", ["temporal"]),
        ("new_groups", "inconclusive", ["group_overlap"]),
    ],
)
def test_a_random_split_with_a_foreign_seed_supports_new_rows_only(audit, aim, outcome, doubted):
    data, protocol = separate(400, 10), {"validation": "random", "settings": {"seed": 1}}
    rows = {"OLS": cross_validated(LinearRegression(), data)}
    result, checks = audit(rows, {"n": 400}, protocol, data, generalises_to=aim)
    assert (result.verdict.outcome, checks["preprocessing"].status) == (outcome, "clear")
    assert [name for name, one in checks.items() if one.status == "needs_judgement"] == doubted


@pytest.mark.parametrize(("stated", "status"), [("", "needs_judgement"), (False, "not_checked")])
def test_a_few_of_many_columns_leave_selection_to_judgement(audit, stated, status):
    data, used = separate(100, 30), ["x0", "x7"]
    rows = {"OLS": cross_validated(LinearRegression(), data[[*used, "y"]])}
    protocol = {"validation": "random", "leaks": {"selection": stated}}
    assert audit(rows, {"n": 100}, protocol, data, used)[1]["selection"].status == status


@pytest.mark.parametrize("settings", [{}, {"prepare": {"scale_target": True}}])
def test_an_unscaled_target_is_tried_unless_the_claim_says_it_was_scaled(audit, settings):
    data = separate(200)
    rows = {"SVR": cross_validated(make_pipeline(StandardScaler(), SVR()), data)}
    protocol = {"validation": "random", "models": {"SVR": {"model": "svr", "settings": settings}}}
    result, _ = audit(rows, {"n": 200}, protocol, data)
    assert (() in result.replays[0].matching()) == (not settings)
    assert ("not scaled" in " ".join(result.verdict.reasons)) == (not settings)


def test_a_miss_on_a_guessed_test_span_asks_for_n(audit, frame):
    result, _ = audit({"OLS": held_out(frame)}, {"n": None})
    assert (result.verdict.outcome, result.found) == ("inconclusive", False)
    assert "give the table's n" in " ".join(result.verdict.reasons)


def boosted(frame, trained=SIZE - TESTED, factor=1, **settings):
    """The printed figures of a study whose library gives errors `factor` times ours."""
    x, y = frame[["a", "b", "c"]], frame["y"]
    model = XGBRegressor(n_estimators=20, n_jobs=1, **settings).fit(x[:trained], y[:trained])
    error = factor * (y - model.predict(x))[-TESTED:]
    return {"Trees": {"rmse": f"{np.sqrt(np.mean(error**2)):.4f}"}}


def boosting(**settings):
    return {"models": {"Trees": {"model": "xgboost", "settings": {"n_estimators": 20, **settings}}}}


@pytest.mark.parametrize(
    ("factor", "outcome", "allowance"),
    [
        (1, "reproduced_and_sound", False),
        (0.977, "reproduced_and_sound", True),
        (1.023, "reproduced_and_sound", True),
        (0.85, "not_reproduced", False),
    ],
)
def test_boosted_trees_may_differ_by_what_versions_move(audit, frame, factor, outcome, allowance):
    result, _ = audit(boosted(frame, factor=factor), protocol=boosting())
    assert result.verdict.outcome == outcome
    assert ("That takes an allowance" in " ".join(result.verdict.reasons)) == allowance


def test_least_squares_gets_no_allowance_for_versions(audit, frame):
    result, _ = audit({"OLS": held_out(frame, unit=1.01)})
    assert result.verdict.outcome == "not_reproduced"


@pytest.mark.parametrize("drawn_as", range(1, 5))
def test_a_stated_seed_may_draw_other_numbers_in_another_version(audit, frame, drawn_as):
    printed = boosted(frame, colsample_bytree=0.4, random_state=drawn_as)
    result, _ = audit(printed, protocol=boosting(colsample_bytree=0.4, random_state=42))
    assert result.replays[0].matching()[0] == ()
    assert not result.verdict.outcome.startswith(("not_", "reproduced_only"))


@pytest.mark.parametrize(("digits", "status"), [(5, "found"), (2, "needs_judgement")])
def test_a_leak_within_the_allowance_is_found_only_from_many_digits(audit, frame, digits, status):
    stump = {"max_depth": 1, "learning_rate": 0.01}
    leaky, honest = (
        float(boosted(frame, trained, **stump)["Trees"]["rmse"]) for trained in (SIZE, TESTED * 2)
    )
    assert 0.01 < abs(leaky / honest - 1) < 0.05
    _, checks = audit({"Trees": {"rmse": f"{leaky:.{digits - 1}f}"}}, protocol=boosting(**stump))
    assert checks["no_test_set"].status == status


def test_a_leak_is_still_found_under_another_version(audit, frame):
    _, checks = audit(boosted(frame, trained=SIZE, factor=1.02), protocol=boosting())
    assert checks["no_test_set"].status == "found"


def test_a_narrow_miss_is_not_said_to_need_a_leak(audit, frame):
    (replay,) = audit({"OLS": held_out(frame, SIZE)})[0].replays
    close = [replace(match, allowed=0.9 * match.distance) for match in replay.rows[()]]
    findings = [Finding(check, "clear", "") for check in CHECKS]
    verdict = reach_verdict(findings, [replace(replay, rows={**replay.rows, (): close})], {})
    assert verdict.outcome == "inconclusive"
    assert "narrowly missed without a leak" in verdict.reasons[0]


def test_a_step_with_no_features_left_says_so(audit):
    data, protocol = separate(100, 1), {"validation": "random", "models": {}}
    result, _ = audit({"Ours": {"rmse": "0.1"}}, {}, protocol, data.assign(x0=3 * data["y"]))
    (ladder,) = result.ladders
    assert sum("has no features left" in note for note in ladder.notes) == 2
    assert not any("Error" in note for note in ladder.notes)
    assert ladder.steps[-1].rmse["mean"] == pytest.approx(data["y"].std(), rel=0.05)


def test_an_undeclared_subject_becomes_the_ladders_last_step(audit):
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(30), 10)
    traits, effect = random.normal(size=(30, 2))[subject], random.normal(0, 3, 30)[subject]
    data = pd.DataFrame(traits, columns=["a", "b"]).assign(patient=[f"P{at}" for at in subject])
    data["y"] = effect + random.normal(size=300)
    protocol = {"validation": "random", "models": {}}
    result, _ = audit({"Ours": {"rmse": "1.1"}}, protocol=protocol, data=data)
    first, _, last = result.ladders[0].steps
    assert last.label == "Tested on unseen patient"
    assert last.rmse["xgboost"] > 2 * first.rmse["xgboost"]


@pytest.mark.parametrize(
    ("entrant", "message"),
    [
        ("rige", 'Did you mean "ridge"'),
        ("../model/ridge", "The claim names a model"),
        ({"model": "ridge", "settings": {"alfa": 1}}, 'Did you mean "alpha"'),
        ({"model": "svr", "settings": {"kernel": "${oc.env:HOME}"}}, "oc.env:HOME"),
    ],
)
def test_a_claim_chooses_only_among_configured_models(audit, entrant, message):
    with pytest.raises(InputError, match=message):
        audit({"OLS": {"rmse": "1.0"}}, protocol={"models": {"OLS": entrant}})


@pytest.mark.parametrize("columns", [{}, {"y": {"min": 0, "max": 3}}])
@pytest.mark.parametrize("settings", [{}, {"bounded": True}])
def test_predictions_stop_at_a_limit_only_if_the_claim_says_so(audit, frame, columns, settings):
    frame["y"] = (frame["y"] - 10).clip(0, 3)
    x, y = frame[["a", "b", "c"]], frame["y"]
    predicted = LinearRegression().fit(x[:-TESTED], y[:-TESTED]).predict(x[-TESTED:])
    assert predicted.min() < 0
    if settings:
        predicted = predicted.clip(0, 3 if columns else None)
    rows = {"OLS": {"rmse": f"{np.sqrt(np.mean((y[-TESTED:] - predicted) ** 2)):.4f}"}}
    protocol = {"models": {"OLS": {"model": "ols", "settings": settings}}}
    result, _ = audit(rows, protocol=protocol, settings={"columns": columns})
    assert () in result.replays[0].matching()


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Audit a claim about the series of a frame, configured as a dataset with the given keys."""
    monkeypatch.chdir(tmp_path)

    def run(frame, keys, models, table):
        frame.to_csv("data.csv", index=False)
        roles = {"path": "data.csv", "target": "y", "time": "t", "group": "g", "calendar": []}
        write("conf/dataset/mine.yaml", yaml.safe_dump(roles | keys))
        protocol = {"validation": "holdout", "models": models}
        claim = {"data": {"dataset": "mine"}, "protocol": protocol, "tables": {"T": table}}
        request = Request(["workers=1", "cache=false"])
        setup = make_setup(parse_claim(yaml.safe_dump(claim)), tmp_path, request, Workspace())
        return run_audit(setup, "test", claimed=True)

    return run


def printed(errors):
    return {"rmse": f"{np.sqrt(np.mean(np.square(errors))):.5f}"}


def walks(series=6, periods=40):
    return np.random.default_rng(0).exponential(size=(series, periods)).cumsum(axis=1)


@pytest.mark.parametrize("keys", [{}, {"metric": "mase"}, None])
def test_trees_on_a_panel_are_replayed_at_squared_loss_whatever_a_run_would_use(replay, keys):
    if keys is None:
        root = yaml.safe_load((BUILT_IN / "outsample.yaml").read_text())
        write("conf/outsample.yaml", yaml.safe_dump(root | {"metric": "wql"}))
    y = walks()
    x, target = y[:, :-1].T, y[:, 1:].T
    model = XGBRegressor(n_estimators=20, n_jobs=1).fit(x[:-5].reshape(-1, 1), target[:-5].ravel())
    rows = {"Trees": printed(target[-5:].ravel() - model.predict(x[-5:].reshape(-1, 1)))}
    trees = {"model": "xgboost", "settings": {"n_estimators": 20, "scale_series": False}}
    keys = {"lags": [1], "learn": "level"} | (keys or {})
    result = replay(as_panel(y), keys, {"Trees": trees}, {"horizon": 1, "n": 30, "rows": rows})
    assert () in result.replays[0].matching()
    assert not result.replays[0].conventions


def test_a_search_on_a_panel_minimises_rmse_with_every_series_alike(replay):
    y = walks()
    y[0, 3:-8] = y[0, 2]  # A run would set this series aside.
    frame = as_panel(y).assign(price=np.repeat([1, 0, 5, 1, 9, 2], 40))
    models = {"Ridge": {"model": "ridge", "optimizer": "random", "search": {"budget": 2}}}
    table = {"horizon": 1, "n": 30, "rows": {"Ridge": {"rmse": "1"}}}
    cell = replay(frame, {"weight": "price", "metric": "mase"}, models, table).replays[0].cells[-1]
    task = Workspace().task(cell)
    errors = {"actual": np.array([3.0, 8]), "predicted": np.zeros(2), "scale": np.array([3.0, 2])}
    errors |= dict.fromkeys(["weight", "series_weight"], np.ones(2))
    assert search_metric(cell).score(errors) == pytest.approx(((1 + 16) / 2) ** 0.5)
    assert task.series_weights(scaled=True).tolist() == [1] * 6
    assert not task.hardly_moved.any()
    assert not task.table.features


@pytest.mark.parametrize("horizon", [None, 2])
def test_a_competitions_path_is_not_replayed_but_one_of_its_steps_is(replay, horizon):
    y = walks()
    frame = as_panel(y).assign(t=np.tile(np.arange(40), 6) + np.repeat(np.arange(6) * 9, 40))
    table = {"horizon": horizon, "n": 24, "rows": {"Naive": printed(y[:, -4:] - y[:, -6:-2])}}
    keys = {"steps": 4, "align": "end", "metric": "mase"}
    result = replay(frame, keys, {"Naive": "naive"}, table)
    if horizon:
        assert (result.replays[0].n, result.replays[0].matching()[0]) == (24, ())
    else:
        assert (result.verdict.outcome, result.replays) == ("inconclusive", [])
        assert "path of 4 steps cannot be replayed" in result.verdict.reasons[0]


def test_hourly_lags_go_back_a_day_while_the_baselines_also_go_back_a_week(replay):
    y = walks(1, 600)[0] % 7
    x, target = np.column_stack([y[23:-1], y[:-24]]), y[24:]
    model = LinearRegression().fit(x[:-50], target[:-50])
    table = {"n": 50, "rows": {"OLS": printed(target[-50:] - model.predict(x[-50:]))}}
    keys = {"lags": [1, "season"], "learn": "level"}
    (result,) = replay(as_panel([y], frequency="h"), keys, {"OLS": "ols"}, table).replays
    assert () in result.matching()
    weekly = result.honest.loc["seasonal_naive_168", "rmse"].item()
    assert weekly == pytest.approx(np.sqrt(np.mean((y[-50:] - y[-218:-168]) ** 2)))


def test_each_row_keeps_its_own_settings_of_a_baseline(replay):
    y = pd.Series(walks(1)[0])
    models = {f"MA{k}": {"model": "recent_mean", "settings": {"window": k}} for k in (2, 5)}
    rows = {f"MA{k}": printed((y - y.rolling(k).mean().shift())[-10:]) for k in (2, 5)}
    assert () in replay(as_panel([y]), {}, models, {"n": 10, "rows": rows}).replays[0].matching()


def test_size_matched_schemes_see_the_future_with_no_more_samples():
    time = np.arange(100)
    layout = Layout(time - 3, time, time, 0 * time, time[70:], codes=None)
    honest = list(Rolling().split(layout, 0))
    for own, matched in zip(honest, FutureMatched(Rolling()).split(layout, 0), strict=True):
        assert len(matched.train) == len(own.train)
        assert (max(own.train), matched.train.max()) == (own.test[0] - 3, own.test[0] - 1)
    splits = list(RandomMatched(Rolling()).split(layout, 0))
    assert {len(split.train) for split in splits} == {82}  # The mean of 68 to 97, rounded.
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(70, 100))
