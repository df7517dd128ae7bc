import pickle

import numpy as np
import pandas as pd
import pytest

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.time.calendar import build_calendar

# A pandas alias, and the frequency and season that people would give it.
FREQUENCIES = {
    **dict.fromkeys(["YS", "YE", "YE-MAR", "YS-JUL", "BYE"], ("annual", 1)),
    **dict.fromkeys(["QS", "QE", "QS-FEB", "QE-JAN", "BQE"], ("quarterly", 4)),
    **dict.fromkeys(["MS", "ME", "BMS", "BME"], ("monthly", 12)),
    **dict.fromkeys(["W", "W-WED"], ("weekly", 52)),
    "2YS": ("every 2 years", 1),
    "6MS": ("every 6 months", 2),
    "2W": ("every 2 weeks", 26),
    "4W": ("every 4 weeks", 13),
    "30D": ("every 30 days", 1),
    "D": ("daily", 7),
    "B": ("weekdays", 5),
    "6h": ("every 6 hours", 4),
    "h": ("hourly", 24),
    "10min": ("every 10 minutes", 144),
    "s": ("every second", 86_400),
}
MONTHS = pd.date_range("2018", periods=60, freq="MS")
DAYS = pd.date_range("2020", periods=400)


def build(times, **settings):
    return build_calendar(pd.Series(times), "data.csv", **settings)


def swapped(times, row, value):
    return times.delete(row).insert(row, pd.Timestamp(value))


@pytest.mark.parametrize("alias", FREQUENCIES)
@pytest.mark.parametrize("seed", range(5))
def test_frequency_is_recognised_through_gaps_repeats_and_shuffling(alias, seed):
    rng = np.random.default_rng(seed)
    start = pd.Timestamp("1950") + pd.Timedelta(days=rng.integers(9000))
    full = pd.date_range(start, periods=120, freq=alias)
    rows = rng.choice(np.arange(10, 110), size=170)
    calendar, periods = build(full[rows])
    assert (calendar.frequency, calendar.season) == FREQUENCIES[alias]
    first = periods[0] - rows[0]
    assert (periods == first + rows).all()
    assert calendar.labels(first + np.arange(120)).tolist() == full.tolist()
    assert build(full)[1][0] == first
    assert [calendar.period_of(calendar.describe(p)) for p in periods[:3]] == periods[:3].tolist()
    for name in (alias, calendar.frequency):
        assert build(full[rows], frequency=name)[0] == calendar
    copy = pickle.loads(pickle.dumps(calendar))
    assert (copy, hash(copy), repr(copy)) == (calendar, hash(calendar), repr(calendar))


@pytest.mark.parametrize(
    ("values", "frequency", "steps"),
    [
        ([1990, 1991, 1993], "annual", [1, 2]),
        ([1990.0, 1991.0, 1993.0], "annual", [1, 2]),
        ([1992, 1997, 2002, 2012], "every 5 years", [1, 1, 2]),
        ([-1, 0, 1, 5], "numbered", [1, 1, 4]),
        ([0.5, 1.0, 1.5, 2.5], "numbered", [1, 1, 2]),
        ([0.1, 0.2, 0.3, 0.7], "numbered", [1, 1, 4]),
        ([2020.0, 2020.25, 2020.5, 2021.0], "quarterly", [1, 1, 2]),
        ([2020], "annual", []),
    ],
)
def test_numbers_come_back_as_they_were_given(values, frequency, steps):
    calendar, periods = build(values)
    assert (calendar.frequency, np.diff(periods).tolist()) == (frequency, steps)
    assert calendar.labels(periods).tolist() == values


@pytest.mark.parametrize("shift", [0, 0.5])
@pytest.mark.parametrize("decimals", [2, 3, 4])
def test_rounded_decimal_years_are_monthly(shift, decimals):
    values = (2000 + (np.arange(100) + shift) / 12).round(decimals)
    calendar, periods = build(values)
    assert calendar.frequency == "monthly"
    assert (np.diff(periods) == 1).all()
    assert calendar.period_of(values[41]) == periods[41]


@pytest.mark.parametrize(
    ("times", "frequency"),
    [
        (MONTHS + pd.Timedelta(days=14), "monthly"),
        (MONTHS + pd.to_timedelta(np.arange(60) * 7 % 20, unit="D"), "monthly"),
        (pd.date_range("2018", periods=60, freq="WOM-3FRI"), "monthly"),
        (swapped(pd.date_range("2020-01-02", periods=60, freq="7D"), 47, "2020-11-25"), "weekly"),
        (DAYS + pd.to_timedelta(np.arange(400) * 37 % 600, unit="min"), "daily"),
        (DAYS.tz_localize("Europe/London").tz_convert("UTC"), "daily"),
        (DAYS[DAYS.day_of_week < 6], "every Mon, Tue, Wed, Thu, Fri, Sat"),
        (
            pd.date_range("2020", periods=900, freq="12h").tz_localize("Europe/Rome"),
            "every 12 hours",
        ),
        (pd.date_range("2020", periods=900, freq="12h", tz="Europe/Rome"), "every 12 hours"),
        (
            pd.date_range("2020", periods=99, freq="10min")
            + pd.to_timedelta(np.arange(99) * 3 % 7 - 3, unit="s"),
            "every 10 minutes",
        ),
    ],
)
def test_stamps_that_wander_keep_one_period_each(times, frequency):
    calendar, periods = build(times)
    assert calendar.frequency == frequency
    assert (np.diff(periods) == 1).all()
    assert [calendar.period_of(calendar.describe(p)) for p in periods[:40]] == list(periods[:40])


def test_holidays_and_long_gaps_are_holes():
    weekdays = pd.bdate_range("2020", periods=300)
    calendar, periods = build(weekdays.delete([20, 21, 100]))
    assert (calendar.frequency, periods[-1] - periods[0]) == ("weekdays", 299)
    calendar, periods = build(DAYS[:210].append(DAYS[365:]))
    assert (calendar.frequency, np.diff(periods).max()) == ("daily", 156)


def test_series_stamped_on_different_days_share_one_calendar():
    series = np.repeat([0, 1], 60)
    calendar, periods = build(MONTHS.append(MONTHS + pd.offsets.MonthEnd()), series=series)
    assert calendar.frequency == "monthly"
    assert (periods[:60] == periods[60:]).all()
    assert build(DAYS[:120:2].append(DAYS[1:120:2]), series=series)[0].frequency == "daily"


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (MONTHS.insert(7, pd.Timestamp("2018-07-15")), "monthly"),
        (swapped(MONTHS, 7, "2018-08-15"), "monthly"),
        (DAYS.insert(7, pd.Timestamp("2020-01-07 13:00")), "daily"),
        (DAYS[::7].insert(7, pd.Timestamp("2020-02-14")), "weekly"),
        (pd.bdate_range("2020", periods=99).insert(7, pd.Timestamp("2020-01-11")), "weekdays"),
        (swapped(pd.date_range("2020", periods=99, freq="h"), 7, "2020-01-01 07:30"), "hourly"),
        ([*range(1980, 2015, 5), 2013, 2020], "every 5 years"),
        ([*range(1990, 1997), 1997.5, *range(1998, 2020)], "annual"),
        (swapped(MONTHS, 7, "2202-08-01"), "far from"),
        (swapped(DAYS, 7, "0202-01-08"), "far from"),
        (swapped(pd.date_range("2020", periods=99, freq="s"), 7, "2021"), "far from"),
        ([*range(1990, 1997), 2202, *range(1998, 2025)], "far from"),
        ([*range(1990, 1997), 19970, *range(1998, 2025)], "far from"),
    ],
)
def test_one_slip_is_named_and_does_not_change_the_frequency(times, message):
    with pytest.raises(InputError, match=rf'{message}[^"]*"[^"]*" in row 7\.'):
        build(times)


def test_vast_calendar_is_refused_even_when_asked_for():
    with pytest.raises(InputError, match="20,000,000"):
        build(DAYS, frequency="s")
    seconds = pd.date_range("2020", periods=50, freq="s")
    with pytest.raises(InputError, match="row 50"):
        build(seconds.append(seconds[:20] + pd.Timedelta(days=30)))


@pytest.mark.parametrize(
    "times",
    [
        np.random.default_rng(0).normal(size=50),
        np.random.default_rng(0).integers(10**9, size=50),
        pd.to_datetime(np.random.default_rng(0).integers(10**9, size=50), unit="s"),
        pd.date_range("2020", periods=50, freq="SMS"),
    ],
)
def test_uneven_times_are_refused_or_ranked(times):
    with pytest.raises(InputError, match="not evenly spaced"):
        build(times)
    calendar, periods = build(times, regular=False)
    assert periods.tolist() == (pd.Series(times).rank() - 1).tolist()
    assert calendar.labels(periods).tolist() == list(times)
    assert calendar.labels(np.arange(-3, 55)).is_monotonic_increasing
    assert calendar.period_of(times[9]) == periods[9]
    assert calendar.period_of(calendar.describe(periods[9])) == periods[9]
    assert build(times, frequency="numbered")[0] == calendar
    assert build(MONTHS, regular=False)[0].frequency == "monthly"


def test_named_frequency_overrides_recognition():
    assert set(np.diff(build(DAYS[::7], frequency="daily")[1])) == {7}
    assert set(np.diff(build([1990, 1995, 2000], frequency="Yearly")[1])) == {5}
    weeks = pd.Series(build(DAYS, frequency="weekly")[1])
    assert (weeks.diff()[1:] == (DAYS.day_of_week == 0)[1:]).all()
    with pytest.raises(InputError, match='Did you mean "monthly"'):
        build(MONTHS, frequency="montly")
    with pytest.raises(InputError, match="2020-01-04"):
        build(DAYS, frequency="weekdays")
    with pytest.raises(InputError, match="plain numbers"):
        build([1, 2, 3], frequency="daily")


def test_typed_value_gives_the_first_period_at_or_after_it():
    ends, _ = build(MONTHS + pd.offsets.MonthEnd())
    for typed, month in [
        *[(typed, "2010-01") for typed in (2010, "2010", 2010.0, np.int64(2010))],
        ("2015-06", "2015-06"),
        ("2020Q2", "2020-04"),
        (pd.Timestamp("2020-02-29"), "2020-02"),
    ]:
        assert ends.describe(ends.period_of(typed)) == month
    weekdays, _ = build(pd.bdate_range("2020", periods=50))
    assert weekdays.describe(weekdays.period_of("2020-01-04")) == "2020-01-06"
    years, _ = build([1990, 1995, 2000])
    assert [years.describe(years.period_of(v)) for v in (1991, "1995-06")] == ["1995", "2000"]
    for typed in ("soon", "03/04/2020", None, "", "now"):
        with pytest.raises(InputError, match="2020-03"):
            ends.period_of(typed)


def test_features_equal_those_of_the_dates():
    hours = pd.date_range("2020-12-20", periods=900, freq="h").repeat(2)
    calendar, periods = build(hours)
    assert calendar.cycles == ("hour", "weekday")
    for name in ("year", "quarter", "month", "day", "hour", "day_of_year"):
        assert calendar.feature(name, periods).tolist() == getattr(hours, name).tolist()
    assert calendar.feature("week", periods).tolist() == hours.strftime("%V").astype(int).tolist()
    assert calendar.feature("weekday", periods).tolist() == [hour.weekday() for hour in hours]
    assert calendar.feature("time", periods).tolist() == periods.tolist()
    with pytest.raises(InputError, match='Did you mean "month"'):
        calendar.feature("mnth", periods)
    with pytest.raises(InputError, match=r"monthly.*hour"):
        build(MONTHS)[0].feature("hour", periods)
