"""Replays of studies that scikit-learn computed."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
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
from outsample.data_contracts.errors import InputError
from outsample.execution.workspace import Workspace
from outsample.schemes import Layout, Rolling

SIZE, TESTED = 60, 20


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(SIZE, 3)), columns=["a", "b", "c"])
    return frame.assign(y=10 + 2 * frame["a"] + random.normal(size=SIZE), year=1950 + frame.index)


@pytest.fixture
def audit(frame, tmp_path):
    def run(rows, table=None, protocol=None, data=frame, features=(), **more):
        data.to_csv(tmp_path / "data.csv", index=False)
        timed = {"time": "year", "settings": {"calendar": []}} if "year" in data else {}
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
