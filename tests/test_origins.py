"""Which origins and steps are tested, and which units their significance is judged on."""

import numpy as np
import pandas as pd
import pytest
from making import as_panel, evaluate, load, monthly, products, row_of, rows_of
from scipy import stats

import outsample
from outsample import InputError

ALIGNED = {"validation.align": "end", "validation.last": 6}


def staggered(count=6):
    """Series that end seven months apart."""
    frame = as_panel(products(count))
    months = 7 * frame["g"].str[1:].astype(int)
    return frame.assign(t=(frame["t"].dt.to_period("M") + months).dt.to_timestamp())


def test_on_one_calendar_the_headline_counts_the_series_that_were_scored():
    text = " ".join(repr(evaluate(staggered(), keys={"validation.last": 6}, steps=6)).split())
    assert "across 1 of 6 series, on 6 forecasts" in text
    assert "WARNING: 5 of 6 series had no value in the test period: s000" in text
    assert "validation.align=end" in text


def test_aligned_at_their_ends_all_series_are_tested_on_their_own_last_dates():
    frame = staggered()
    run = evaluate(frame, ["ridge", "theta"], keys=ALIGNED, steps=6)
    rows = rows_of(run.predictions, model="ridge").sort_values(["group", "time"])
    expected = frame.groupby("g").tail(6)
    np.testing.assert_array_equal(rows[["group", "time", "actual"]], expected[["g", "t", "y"]])
    assert set(run.summary.query("marks == 'pooled_across_dates'")["model"]) == {"ridge"}
    first = run.forecast("ridge").query("step == 1")["time"]
    assert first.tolist() == (frame.groupby("g")["t"].max() + pd.DateOffset(months=1)).tolist()


def test_aligning_changes_nothing_for_a_model_fitted_on_each_series():
    frame, keys = staggered(3), {"model.pooled": False}
    together = evaluate(frame, ["ridge", "theta"], keys=ALIGNED | keys, steps=6).predictions
    for name, series in frame.groupby("g"):
        alone = evaluate(series, ["ridge", "theta"], keys={"validation.last": 6}, steps=6)
        own = rows_of(together, group=name)
        np.testing.assert_allclose(own["predicted"], alone.predictions["predicted"])


def test_aligned_series_keep_their_own_months_for_a_pooled_model():
    frame = staggered().assign(y=lambda rows: 10.0 + rows["t"].dt.month ** 2)
    keys = ALIGNED | {"dataset.learn": "level", "dataset.lags": [], "model.scale_series": False}
    run = evaluate(frame, ["ols"], keys=keys, metric="mae")
    assert row_of(run.summary, model="ols")["mae"] < 1e-6


def test_workers_align_a_table_either_way():
    keys = ["validation.align=end,calendar", "validation.last=6", "cache=false"]
    here, there = (
        outsample.evaluate(
            staggered(),
            target="y",
            time="t",
            group="g",
            validation="holdout",
            overrides=keys + more,
        ).predictions
        for more in (["workers=1"], ["workers=1", "timeout=600"])
    )
    pd.testing.assert_frame_equal(here, there)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"validation.align": "end", "validation.start": 2018}, "Give validation.last"),
        ({"validation.align": "end", "horizon": 0}, "needs series to forecast"),
        ({"dataset.steps": 6, "dataset.horizon": 2}, "has both steps and horizon"),
        ({"steps": "5-3"}, "A range goes up"),
        ({"steps": "0-3"}, "A range goes up"),
        ({"steps": ["2-3", 3]}, "two paths that end at step 3"),
        ({"validation.step": "1D"}, "not a whole number of the data's periods"),
        ({"validation.step": "soon"}, "not a whole number of the data's periods"),
    ],
)
def test_test_periods_that_make_no_sense_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        evaluate(staggered(2), keys=keys)


def test_a_range_of_steps_is_that_part_of_the_whole_path():
    part = evaluate(monthly(), steps="3-5", keys={"validation.start": "2020-01"})
    whole = evaluate(monthly(), steps=5, keys={"validation.start": "2019-11"})
    assert "forecast 3 to 5 months ahead" in repr(part)
    expected = whole.predictions.query("step >= 3")
    np.testing.assert_allclose(part.predictions["predicted"], expected["predicted"])


@pytest.mark.parametrize("start", ["2024-03-01", "2024-10-01"])
@pytest.mark.parametrize("hour", [2, 11])
def test_a_daily_origin_keeps_its_local_hour_across_a_clock_change(start, hour):
    frame = load(45, zone="Europe/Berlin", start=start)
    keys = {"validation.step": "1D", "validation.start": f"{start[:7]}-20 {hour + 1:02}:00"}
    origins = rows_of(evaluate(frame, keys=keys).predictions, model="naive")["origin"]
    assert origins.dt.tz_localize(None).dt.normalize().diff().dropna().dt.days.eq(1).all()
    # Spring's clock change skips 02:00.
    assert origins.dt.hour.tolist() == [
        3 if (hour, f"{origin:%m-%d}") == (2, "03-31") else hour for origin in origins
    ]


def test_without_a_start_the_last_daily_path_ends_with_the_data():
    frame = load(40)
    rows = evaluate(frame, steps="13-36", keys={"validation.step": "1D"}).predictions
    assert set(rows["origin"].dt.hour) == {11}
    assert rows["time"].max() == frame["t"].max()


@pytest.mark.parametrize(
    ("series", "keys", "unit", "count"),
    [
        (1, {"validation.last": 20, "steps": 3}, "origin", 18),
        (1, {"validation.last": 18, "steps": 6, "validation.step": 6}, "origin", 3),
        (8, {"validation.last": 20}, "origin", 20),
        (8, {"validation.last": 6, "steps": 6}, "series", 8),
        (25, {"validation.last": 12}, "series", 25),
        (25, {"validation.last": 30}, "origin", 30),
    ],
)
def test_a_tests_unit_is_the_origin_or_with_many_series_the_series(series, keys, unit, count):
    run = evaluate(as_panel(products(series)), keys=keys)
    assert set(run.tests["unit"]) == {unit}
    assert set(run.tests["n"]) == {count}
    assert run.tests["p"].notna().all()
    assert ("in this test period" in " ".join(repr(run).split())) == (unit == "series")


def test_across_series_the_test_is_the_paired_t_test_of_their_scores():
    run = evaluate(staggered(), keys=ALIGNED, steps=6, metric="rmsse")
    a, b = (rows_of(run.series, model=name)["rmsse"] for name in ("naive", "ridge"))
    row = row_of(run.tests, model_a="naive", model_b="ridge", loss="rmsse")
    assert (row["t"], row["p"]) == pytest.approx(tuple(stats.ttest_rel(a, b)))
