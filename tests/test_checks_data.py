import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from outsample.audit.checks import probe
from outsample.audit.data import CHECKS, audit_data
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import Feature
from outsample.execution.workspace import Workspace

FLAGGED = ("found", "needs_judgement")


def audit(frame, check=None, horizon=None, target=("y",), **roles):
    findings = audit_data(Dataset(target=target, **roles), Workspace(frame), horizon)
    assert {finding.check for finding in findings} == {"missing_code", *CHECKS}
    json.dumps([finding.figures for finding in findings], allow_nan=False)
    return [finding for finding in findings if check in (None, finding.check)]


def flagged(findings):
    return [finding.evidence for finding in findings if finding.status in FLAGGED]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def table(random):
    frame = pd.DataFrame(random.uniform(1, 10, (400, 5)), columns=list("abcde"))
    return frame.assign(y=frame.a + frame.b - frame.c + random.normal(0, 2, 400))


@pytest.fixture
def tasks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    __import__("audit_tasks")
    return sys.modules["audit_tasks"]


def test_a_slice_of_the_benchmark_finds_leaks_and_spares_clean_tasks(tasks):
    runs = [(check, family, seed) for check, family in tasks.FAMILIES.items() for seed in range(4)]
    found = sum(
        any(f.check == check and f.status == "found" for f in family(seed, True))
        for check, family, seed in runs
    )
    alarms = sum(bool(flagged(family(seed, False))) for _, family, seed in runs)
    assert found >= 0.95 * len(runs)
    assert alarms <= 0.05 * len(runs)


def test_series_that_only_trend_together_restate_nothing(tasks):
    for seed in range(15):
        findings = tasks.trending(seed).audit()
        assert not flagged(f for f in findings if f.check == "target_restated")


@pytest.mark.parametrize(
    ("expression", "formula"),
    [
        ("1.8 * a + 32", "y ≈ 1.8 × a + 32"),
        ("a + b - c", "y ≈ a + b − c"),
        ("(a + b) / c", "y ≈ a / c + b / c"),
        ("3 * a * b / c", "y ≈ 3 × a × b / c"),
        ("a / (b + c)", "y ≈ 1 / (b / a + c / a)"),
        ("a ** 3 / b ** 0.5", "y ≈ a^3 × b^-0.5"),
        ("tanh(a - 5)", "y ≈ a monotone function of a"),
        ("(a > b) * 1", "y ≈ a monotone function of a − b"),
    ],
)
def test_a_restatement_is_shown_as_its_formula(table, expression, formula):
    first, *_ = audit(table.assign(y=table.eval(expression)), "target_restated")
    assert (first.status, first.figures["formula"]) == ("found", formula)


@pytest.mark.parametrize("by", [["place", "year"], ["year", "place"]])
def test_an_undeclared_panel_of_trends_restates_nothing(random, by):
    place, year = np.divmod(np.arange(300), 30)
    x, y = np.exp(place / 2) * (10 + random.normal(0.3, 0.2, (2, 10, 30)).cumsum(2).reshape(2, -1))
    frame = pd.DataFrame({"place": place, "year": 1990 + year, "x": x, "y": y}).sort_values(by)
    assert np.corrcoef(x, y)[0, 1] ** 2 > 0.99
    assert not flagged(audit(frame, "target_restated"))


def test_a_column_filled_in_for_one_outcome_restates_it(table):
    frame = table.assign(y=table.y > 5, d=table.d.where(table.y > 5))
    (finding,) = audit(frame, "target_restated")
    assert finding.figures["formula"] == "y ≈ 0 where d is missing, and else 1"


def test_ten_near_copies_of_each_row_are_found(table, random):
    frame = pd.concat([table[:60]] * 10, ignore_index=True) + random.normal(0, 0.01, (600, 6))
    (finding,) = audit(frame, "duplicates")
    assert (finding.status, finding.figures["share"]) == ("found", 1)


@pytest.mark.parametrize("time", [np.arange(1900, 2020), np.arange(120) ** 1.3])
def test_a_series_beside_its_undeclared_times_is_forecast(random, time):
    frame = pd.DataFrame({"time": time, "y": random.normal(size=120).cumsum()})
    assert audit(frame, "no_skill")[0].figures["baseline"] in ("naive", "drift")


def test_a_sum_of_trending_series_is_found(random):
    frame = pd.DataFrame((random.normal(size=(60, 3)) + 2).cumsum(axis=0), columns=list("abc"))
    frame = frame.assign(y=(frame.a + frame.b).round(1), year=np.arange(1960, 2020))
    (finding,) = audit(frame, "target_restated", time=("year",))
    assert (finding.status, finding.columns) == ("found", ("a", "b"))


@pytest.mark.parametrize("by", ["y", "a"])
def test_sorting_a_file_does_not_pass_for_a_trend(table, random, by):
    frame = table.assign(y=2 * table.a + random.normal(0, 0.2, 400)).sort_values(by)
    assert audit(frame, "target_restated")[0].status == "found"


def test_a_formula_survives_gaps_and_mistyped_rows(table):
    frame = table.assign(y=table.a * table.b)
    frame.loc[:5, "y"] *= 3
    frame.loc[340:, "a"] = np.nan
    (finding,) = audit(frame, "target_restated")
    assert (finding.status, finding.columns, finding.figures["n"]) == ("found", ("a", "b"), 340)


def test_ways_that_share_a_column_are_all_reported(table):
    frame = table.assign(y=table.a * table.b, inverse=1 / table.b)
    ways = {frozenset(finding.columns) for finding in audit(frame, "target_restated")}
    assert ways == {frozenset(["a", "b"]), frozenset(["a", "inverse"])}


def test_a_very_strong_column_needs_judgement_and_is_priced(table, random):
    (finding,) = audit(table.assign(y=table.a + random.normal(0, 0.4, 400)), "target_restated")
    assert (finding.status, finding.columns) == ("needs_judgement", ("a",))
    assert finding.figures["rmse_with"] == pytest.approx(0.4, rel=0.15)
    assert finding.figures["rmse_without"] == pytest.approx(9 / 12**0.5, rel=0.15)


def test_a_column_that_holds_the_next_target_restates_a_forecast(random):
    y = pd.Series(random.normal(size=120).cumsum())
    frame = pd.DataFrame({"year": np.arange(1900, 2020), "y": y, "same": y, "next": y.shift(-1)})
    (finding,) = audit(frame, "target_restated", horizon=1, time=("year",))
    assert (finding.status, finding.columns) == ("found", ("next",))


def test_every_way_is_found_in_the_vehicles_file(data_folder):
    path = data_folder / "raw" / "Fuel Consumption Ratings 2023.csv"
    workspace = Workspace()
    names = list(workspace.sheet(Dataset(path=str(path))).frame)
    fuel, city, highway, combined, mpg, co2, rating = names[7:14]
    findings = audit_data(Dataset(path=str(path), target=(co2,)), workspace)
    first, *_ = ways = [f for f in findings if f.check == "target_restated"]
    assert first.columns == (combined, fuel)
    assert first.figures["r2"] == pytest.approx(0.9992, abs=5e-5)
    assert first.figures["rmse"] == pytest.approx(1.82, abs=0.02)
    dropped = {name for way in ways for name in way.figures["drop"]}
    assert dropped == {city, highway, combined, mpg, rating}


def test_a_missing_code_is_masked_before_the_other_checks(table):
    frame = table.assign(y=table.a + table.b)
    frame.loc[:79, "a"] = -999
    code, restated, *_ = audit(frame)
    assert (code.columns, code.figures) == (("a",), {"codes": [-999], "rows": 80})
    assert (restated.status, restated.figures["n"]) == ("found", 320)
    assert audit(frame, "missing_code", accept=(-999,))[0].status == "clear"


def test_copies_are_counted_although_their_labels_differ(table):
    frame = pd.concat([table, table[:50]], ignore_index=True).assign(id=np.arange(450))
    (finding,) = audit(frame, "duplicates")
    assert (finding.status, finding.figures["rows"]) == ("found", 100)


def test_twins_by_chance_are_clear_on_an_uneven_grid(random):
    frame = pd.DataFrame(random.integers(3, size=(2000, 3)), columns=list("abc"))
    frame["y"] = np.log1p(random.poisson(10 + 15 * frame.sum(axis=1)))
    (finding,) = audit(frame, "duplicates")
    assert finding.figures["rows"] > 1000
    assert finding.status == "clear"


@pytest.mark.parametrize("roles", [{}, {"group": ("patient",)}])
def test_a_subject_effect_is_priced_whether_declared_or_not(table, random, roles):
    patient = np.repeat(np.arange(40), 10)
    effect = random.normal(0, 4, 40)[patient]
    frame = table.assign(patient=patient)
    assert audit(frame, "group_overlap", **roles)[0].status == "clear"
    (finding,) = audit(frame.assign(y=frame.y + effect), "group_overlap", **roles)
    assert (finding.status, finding.columns) == ("found", ("patient",))
    # Knowing the patient leaves the noise alone, whose sd is 2.
    assert finding.figures["low"] < 1 - 2 / np.sqrt(4 + effect.var()) < finding.figures["high"]


def test_more_training_data_alone_is_not_called_a_leak(random):
    frame = pd.DataFrame(random.normal(size=(200, 80))).add_prefix("x")
    frame = frame.assign(y=frame.sum(axis=1) + random.normal(size=200), site=np.arange(200) % 2)
    (finding,) = audit(frame, "group_overlap", group=("site",))
    assert (finding.status, finding.figures["n_train"]) == ("clear", 100)


def test_a_lone_column_is_forecast_one_step_ahead(random):
    (finding,) = audit(pd.DataFrame({"y": random.normal(size=500).cumsum()}), "no_skill")
    assert finding.status == "found"
    assert finding.figures["rmse_baseline"] == pytest.approx(1, rel=0.1)
    assert "row order" in finding.assumptions[-1]


@pytest.mark.parametrize("horizon", [1, 3])
def test_probes_that_only_beat_naive_on_slow_moving_demand_have_no_skill(random, horizon):
    demand = pd.Series(random.poisson(0.4, 400))
    frame = pd.DataFrame({"week": np.arange(400), "y": demand})
    (finding,) = audit(frame, "no_skill", horizon, time=("week",))
    tested = slice(-finding.figures["n"], None)
    naive, recent = (
        np.sqrt(np.mean((demand - demand.rolling(window).mean().shift(horizon))[tested] ** 2))
        for window in (1, 12)
    )
    assert finding.figures["rmse"] < 0.9 * naive
    assert (finding.status, finding.figures["baseline"]) == ("found", "recent_mean")
    assert finding.figures["rmse_baseline"] == pytest.approx(recent)


@pytest.mark.parametrize("with_a_column", [False, True])
def test_probes_on_hourly_data_meet_the_same_hour_last_week(random, with_a_column):
    load = pd.Series(np.tile(random.normal(100, 8, 168), 5) + random.normal(0, 0.1, 840))
    frame = pd.DataFrame({"t": pd.date_range("2024", periods=840, freq="h"), "y": load})
    if with_a_column:  # Each row is then estimated from its own columns.
        frame["x"] = load + random.normal(0, 4, 840)
    (finding,) = audit(frame, "no_skill", time=("t",))
    expected = np.sqrt(np.mean(load.diff(168)[-finding.figures["n"] :] ** 2))
    assert (finding.status, finding.figures["baseline"]) == ("found", "seasonal_naive_168")
    assert finding.figures["rmse_baseline"] == pytest.approx(expected)


def test_series_aligned_at_their_ends_are_audited_as_if_they_ended_together(random):
    series, period = np.divmod(np.arange(600), 30)
    y = random.normal(size=(20, 30)).cumsum(axis=1).ravel()
    together = pd.DataFrame({"g": series, "t": period, "y": y})
    roles = {"time": ("t",), "group": ("g",)}
    (expected,) = audit(together, "no_skill", **roles)
    apart = together.assign(t=period + 7 * series)
    (finding,) = audit(apart, "no_skill", align="end", steps=6, metric="mase", **roles)
    assert finding.evidence == expected.evidence
    assert "6 steps, the first is audited" in finding.assumptions[-1]


MESSES = {
    "empty and constant columns": lambda f: f.assign(none=np.nan, one=1, word="same"),
    "infinite values": lambda f: f.assign(d=f.d.mask(f.d > 9, np.inf)),
    "huge values": lambda f: f.assign(d=f.d * 1e45, e=f.e.mask(f.e > 9, f.e * 1e60)),
    "a target with gaps": lambda f: f.assign(y=f.y.mask(f.e > 7)),
    "a yes or no target": lambda f: f.assign(y=np.where(f.y > 5, "yes", "no")),
    "flags": lambda f: f.assign(flag=f.d > 5, y=f.y > 5),
    "free text": lambda f: f.assign(text=[f"about {value}" for value in f.d]),
    "dates with gaps": lambda f: f.assign(
        when=pd.Series(pd.date_range("2020", periods=len(f))).mask(f.e > 9.5)
    ),
    "a column that is nearly empty": lambda f: f.assign(d=f.d.where(f.index < 2)),
    "many columns": lambda f: f.join(
        pd.DataFrame(np.random.default_rng(1).normal(size=(len(f), 120))).add_prefix("x")
    ),
}


@pytest.mark.parametrize("mess", MESSES)
def test_an_untidy_table_without_a_leak_gets_no_finding(table, mess):
    assert not flagged(audit(MESSES[mess](table)))


@pytest.mark.parametrize("size", [1, 3, 11, 12, 13, 25])
def test_a_tiny_table_gives_no_formula_by_chance(random, size):
    frame = pd.DataFrame(random.normal(size=(size, 30))).add_prefix("x").rename(columns={"x0": "y"})
    (finding,) = audit(frame, "target_restated")
    assert finding.status == ("not_checked" if size < 12 else "clear")


def test_each_of_several_targets_is_audited(table):
    findings = audit(table.assign(z=table.d / table.e), "target_restated", target=("y", "z"))
    assert [finding.status for finding in findings] == ["clear", "found"]


def test_a_mistyped_target_is_refused(table):
    with pytest.raises(InputError, match='no column "why"'):
        audit(table, target=("why",))


@pytest.mark.parametrize("shops", [5, 7, 10])
def test_the_trees_learn_a_category_that_recurs_at_any_interval(random, shops):
    shop = np.arange(700) % shops
    target = random.permutation(shops)[shop] + random.normal(0, 0.1, len(shop))
    column = Feature("shop", "shop", "known", pd.RangeIndex(shops))
    rows = probe.Rows("y", target, shop[:, None].astype(float), (column,), np.arange(len(shop)))
    folds = probe.honest_folds(probe.Key(("day",), np.arange(len(shop)) // shops, True), 0)
    predicted = probe.predictions(rows, folds, ["boosted trees"])
    assert np.nanmean(probe.squared_errors(rows, predicted)) < 0.1 * target.var()
