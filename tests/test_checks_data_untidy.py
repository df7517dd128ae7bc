"""The data checks on the shapes that real tables have: filled gaps, lags, dates and look-ups."""

import numpy as np
import pandas as pd
import pytest

from outsample.audit.data import audit_data
from outsample.data_contracts.dataset import Dataset
from outsample.execution.workspace import Workspace

N = 400
DAYS = pd.Series(pd.date_range("2020-01-01", periods=N))


def audit(frame, check, **roles):
    findings = audit_data(Dataset(target=("y",), **roles), Workspace(frame))
    return [finding for finding in findings if finding.check == check]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def table(random):
    frame = pd.DataFrame(random.normal(size=(N, 4)), columns=list("abcd"))
    return frame.assign(y=frame.a + frame.b + random.normal(size=N))


@pytest.mark.parametrize("noise", [0, 1])
def test_a_look_up_names_its_category_and_no_other_column(table, random, noise):
    grade, kind = random.integers(5, size=(2, N))
    y = np.array([10, 50, 35, 20, 90])[grade] + random.normal(0, noise, N)
    frame = table.assign(grade=np.array(list("ABCDE"))[grade], kind=kind, y=y)
    assert [finding.columns for finding in audit(frame, "target_restated")] == [("grade",)]


@pytest.mark.parametrize(
    ("share", "spoil"),
    [
        (0.15, lambda y: y.mean()),
        (0.3, lambda y: 0),
        (0.7, lambda y: 0),
        (0.03, lambda y: 100 * y),
        (0.25, lambda y: y.to_numpy()[::-1]),
    ],
)
def test_a_copy_that_holds_in_most_rows_is_found_in_its_simplest_form(table, share, spoil):
    spoilt = table.index < share * N
    (finding,) = audit(table.assign(z=table.y.mask(spoilt, spoil(table.y))), "target_restated")
    assert (finding.status, finding.figures["formula"]) == ("found", "y ≈ z")
    assert finding.figures["n"] == pytest.approx((~spoilt).sum(), abs=5)


def test_a_sum_is_found_although_a_part_has_its_gaps_filled(table):
    frame = table.assign(y=table.a + table.b, b=table.b.mask(table.index < 100, 0))
    (finding,) = audit(frame, "target_restated")
    assert (finding.figures["formula"], finding.figures["n"]) == ("y ≈ a + b", 300)


def test_the_lag_of_a_price_that_seldom_changes_restates_nothing(table, random):
    y = pd.Series(np.cumsum(random.normal(size=N) * (random.random(N) < 0.3)))
    (finding,) = audit(table.assign(y=y, lag=y.shift()), "target_restated")
    assert finding.status == "clear"


def test_zeros_that_a_column_shares_with_the_target_are_no_formula(table, random):
    z = random.lognormal(size=N) * (random.random(N) < 0.3)
    (finding,) = audit(table.assign(z=z, y=z * random.lognormal(0, 0.5, N)), "target_restated")
    assert finding.status == "clear"


@pytest.mark.parametrize("others", [["a"], []])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y%m%d"])
def test_the_days_between_two_dates_restate_a_stay(table, random, form, others):
    stay = random.integers(1, 30, N)
    dates = {"start_date": DAYS, "end_date": DAYS + pd.to_timedelta(stay, "D")}
    kind = int if form == "%Y%m%d" else str
    frame = table[others].assign(**{k: v.dt.strftime(form).astype(kind) for k, v in dates.items()})
    (finding,) = audit(frame.assign(y=stay), "target_restated")
    assert finding.figures["formula"] == "y ≈ (end_date − start_date)"
    assert (finding.status, finding.figures["drop"]) == ("found", ["end_date", "start_date"])


def test_a_sum_of_four_needs_judgement_and_names_the_four(table, random):
    frame = table.assign(y=table.eval("a + b + c + d"), e=random.normal(size=N))
    (finding,) = audit(frame, "target_restated")
    assert (finding.status, finding.columns) == ("needs_judgement", tuple("abcd"))
    assert finding.figures["rmse_without"] == pytest.approx(2, rel=0.1)


def test_copies_whose_targets_differ_a_little_are_twins(table):
    (finding,) = audit(pd.concat([table, table.assign(y=table.y + 0.01)]), "duplicates")
    assert (finding.status, finding.figures["share"]) == ("found", 1)
    assert finding.figures["rmse_copied"] == pytest.approx(0.01)


def test_the_replicates_of_a_designed_experiment_are_no_twins(random):
    a, b = np.divmod(np.arange(300) % 100, 10)
    frame = pd.DataFrame({"a": a, "b": b, "y": np.sin(a * b) + random.normal(0, 0.05, 300)})
    assert audit(frame, "duplicates")[0].status == "clear"


def test_equal_inputs_with_independent_noise_are_no_twins(table, random):
    frame = pd.concat([table[:40]] * 15, ignore_index=True)
    frame["y"] = frame.a + random.normal(size=600)
    assert audit(frame, "duplicates")[0].status == "clear"


def test_rows_with_no_measured_input_are_no_twins(table, random):
    empty = pd.DataFrame({"y": random.integers(30, size=60) / 1000, "place": "small"})
    (finding,) = audit(pd.concat([table.assign(place="large"), empty]), "duplicates")
    assert (finding.status, finding.figures["rows"], finding.figures["n"]) == ("clear", 0, N)


@pytest.mark.parametrize("roles", [{}, {"time": ("date",)}])
def test_a_random_walk_beside_its_lags_has_no_skill(random, roles):
    y = pd.Series(100 + random.normal(size=N).cumsum())
    frame = pd.DataFrame({"date": DAYS, "y": y, "lag1": y.shift(), "lag2": y.shift(2)})
    (finding,) = audit(frame.sample(frac=1, random_state=0), "no_skill", **roles)
    assert finding.status != "clear"
    assert finding.figures["rmse_baseline"] == pytest.approx(1, rel=0.1)


def test_the_gap_in_a_first_lag_does_not_decide_the_price_of_time(random):
    y = pd.Series(random.normal(1, 1, N).cumsum())
    frame = pd.DataFrame({"date": DAYS, "y": y, "lag": y.shift()})
    gap, none = (audit(own, "temporal", time=("date",))[0] for own in (frame, frame.dropna()))
    for figure in ("rmse_honest", "rmse_matched"):
        assert gap.figures[figure] == pytest.approx(none.figures[figure], rel=0.03)


@pytest.mark.parametrize("level", ["walk", "weekly", "slopes"])
def test_skill_from_the_same_row_is_clear_beside_a_level_that_baselines_follow(random, level):
    x, day = random.normal(size=N), np.arange(N)
    frame, roles = pd.DataFrame({"date": DAYS, "x": x}), {}
    base = {"walk": random.normal(size=N).cumsum(), "weekly": 5.0 * (day % 7)}.get(level)
    if base is None:
        frame, roles = frame.assign(date=DAYS[day // 8].to_numpy(), g=day % 8), {"group": ("g",)}
        base = (day % 8 - 4) * (day // 8)
    frame = frame.assign(y=base + x + random.normal(0, 0.3, N), lag=base + random.normal(0, 3, N))
    assert audit(frame, "no_skill", time=("date",), **roles)[0].status == "clear"


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("date", DAYS.dt.strftime("%Y%m%d").astype(int)),
        ("order_date", DAYS.dt.strftime("%Y%m%d").astype(int)),
        ("timestamp", 1_600_000_000 + 86_400 * np.arange(N)),
        ("created_ms", 1_600_000_000_000 + 3_600_000 * np.arange(N)),
    ],
)
def test_dates_written_as_numbers_are_a_time_in_any_order(table, name, times):
    frame = table.assign(**{name: times}, y=table.y + 10 * (table.index / N) ** 2 * table.c)
    (finding,) = audit(frame.sample(frac=1, random_state=0), "temporal")
    assert (finding.status, finding.columns) == ("found", (name,))


def test_a_large_amount_or_a_duration_is_no_time(table, random):
    frame = table.assign(sales=random.integers(1e9, 2e9, N), time=random.integers(9000, size=N))
    assert audit(frame, "temporal")[0].status == "not_checked"
