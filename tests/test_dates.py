from datetime import date, datetime, time

import numpy as np
import pandas as pd
import pytest

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.time.calendar import build_calendar
from outsample.data_contracts.time.parse import parse_times

DAYS = pd.date_range("2019-12-01", periods=200)
MONTHS = pd.date_range("2018-05-01", periods=40, freq="MS")
HOURS = pd.date_range("2020-01-01", periods=24 * 20, freq="h")


def parse(values=None, date_format=None, **columns):
    """Rows are numbered from 2, as under a header line."""
    frame = pd.DataFrame(columns or {"when": values})
    frame.index = range(2, len(frame) + 2)
    return parse_times(frame, list(frame), "data.csv", date_format)


@pytest.mark.parametrize(
    ("dates", "form"),
    [(DAYS, form) for form in ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y")]
    + [(DAYS, form) for form in ("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%d %B %Y")]
    + [
        (DAYS, form)
        for form in ("%b %d, %Y", "%A, %B %d, %Y", "%Y年%m月%d日", "%d%b%Y", "%Y.%m.%d")
    ]
    + [(MONTHS, form) for form in ("%Y-%m", "%YM%m", "%Y%m", "%b %Y", "%B %Y", "%b-%y", "%m/%Y")]
    + [(MONTHS, form) for form in ("%Y %b", "%m.%Y", "%Y.%m", "%Y/%m", "%d/%m/%Y", "%m/%d/%y")]
    + [(HOURS, form) for form in ("%Y-%m-%dT%H:%M:%S", "%Y%m%d%H", "%d.%m.%Y %H:%M", "%Y%m%d%H%M")]
    + [(HOURS, form) for form in ("%m/%d/%Y %I:%M %p", "%m/%d/%y %H:%M", "%Y-%m-%d %I:%M:%S %p")]
    + [(HOURS, form) for form in ("%b %d, %Y %I:%M %p", "%m/%d/%y %I:%M:%S %p", "%d-%m-%Y %H:%M")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_gives_back_the_dates_it_was_written_from(dates, form):
    for ordered in (dates, dates[np.random.default_rng(1).permutation(len(dates))]):
        assert parse(ordered.strftime(form)).tolist() == ordered.tolist()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *[(text, "2020-04-01") for text in ("2020Q2", "Q2 2020", "2020-Q2", "2020 q2", "2Q2020")],
        *[(text, "2020-04-01") for text in ("Q2-20", "2Q20", "2020M4", 202004, 20200401.0)],
        ("2020-W05", "2020-01-27"),
        ("2020W01", "2019-12-30"),
        ("1/31/20", "2020-01-31"),
        (" 2020-01-31 ", "2020-01-31"),
        ("Sept 2020", "2020-09-01"),
        ("2020-01-31 24:00", "2020-02-01"),
        (date(2020, 1, 31), "2020-01-31"),
        (datetime(2020, 1, 31, 10), "2020-01-31 10:00"),
        (pd.Period("2020Q2"), "2020-04-01"),
    ],
)
def test_single_values_are_read_and_missing_ones_stay_missing(value, expected):
    times = parse([value, None])
    assert times[2] == pd.Timestamp(expected)
    assert pd.isna(times[3])


@pytest.mark.parametrize(
    "values", [[1990, 1991], [0.5, 1.0], [200000, 200020, 200040], [1577836800, 1577840400]]
)
def test_years_and_other_numbers_stay_numbers(values):
    assert parse(values).tolist() == values
    assert parse([str(value) for value in values]).tolist() == values


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_storage_type_does_not_matter(dtype):
    assert parse(pd.Series(DAYS.strftime("%d.%m.%Y"), dtype=dtype)).tolist() == DAYS.tolist()


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "timestamp[ns][pyarrow]", "M8[s]"])
def test_typed_dates_pass_through(dtype):
    assert parse(pd.Series(DAYS).astype(dtype)).tolist() == DAYS.tolist()


def test_year_and_week_or_quarter_in_one_number():
    mondays = pd.date_range("2019-01-07", periods=120, freq="W-MON")
    assert parse(mondays.strftime("%G%V").astype(int)).tolist() == mondays.tolist()
    quarters = pd.date_range("2019", periods=9, freq="QS")
    assert parse(quarters.year * 10 + quarters.quarter).tolist() == quarters.tolist()


@pytest.mark.parametrize(("first", "last"), [("1949", "1960"), ("1959", "2020"), ("1995", "2005")])
def test_two_digit_years_stay_in_one_run(first, last):
    months = pd.date_range(first, last, freq="MS")
    assert parse(months.strftime("%b-%y")).tolist() == months.tolist()


@pytest.mark.parametrize(
    "values",
    [["03/04/2020"], ["03/04/2020", "05/06/2020"], [f"01/{m:02}/2020" for m in range(1, 13)]],
)
def test_unsettled_order_asks_for_the_format(values):
    with pytest.raises(InputError, match=r"dataset\.date_format") as error:
        parse(values)
    assert all(form in str(error.value) for form in ("%d/%m/%Y", "%m/%d/%Y", "data.csv"))
    assert parse(values, "%d/%m/%Y")[2] == datetime.strptime(values[0], "%d/%m/%Y")


def test_one_slip_does_not_turn_month_starts_into_days_of_january():
    values = MONTHS.strftime("%d/%m/%Y").tolist()
    values[5] = "01/13/2018"
    with pytest.raises(InputError, match="in row 7"):
        parse(values)


@pytest.mark.parametrize("form", ["{0}/{2:02}", "{0}-{2:02}", "{0}-{1}", "FY{0}"])
def test_fiscal_years_are_years_and_not_months(form):
    years = list(range(2001, 2011))
    assert parse([form.format(year, year + 1, year - 1999) for year in years]).tolist() == years


@pytest.mark.parametrize("offset", ["Z", "+05:30", " -0800", "+01", " UTC"])
def test_constant_offset_is_kept(offset):
    text = HOURS.strftime("%Y-%m-%dT%H:%M:%S") + offset
    times = parse(text)
    assert times.tolist() == [pd.Timestamp(value) for value in text]
    assert times.dt.hour.tolist() == HOURS.hour.tolist()


def test_two_digit_year_in_front_is_not_taken_for_the_day():
    values = DAYS.strftime("%y-%m-%d")
    with pytest.raises(InputError, match="%y-%m-%d"):
        parse(values)
    assert parse(values, "%y-%m-%d").tolist() == DAYS.tolist()


def test_midnight_may_be_left_out():
    values = HOURS.strftime("%m/%d/%Y %H:%M").str.removesuffix(" 00:00")
    assert parse(values).tolist() == HOURS.tolist()


def test_one_late_value_settles_the_order():
    dates = pd.date_range("2020-03-01", "2020-03-13", freq="min")
    assert parse(dates.strftime("%d/%m/%Y %H:%M")).tolist() == dates.tolist()


@pytest.mark.parametrize(
    ("form", "bad"),
    [
        *[("%Y-%m-%d", bad) for bad in ("Total", "2020-02-30", "31/01/2020", "2020", "now")],
        ("%Y-%m-%d", "2020-01"),
        ("%Y-%m-%d", "2020-01-01T00:00+01:00"),
        ("%d/%m/%Y", "01/31/2020"),
        ("%d/%m/%Y", "today"),
        ("%Y%m%d", "2020011"),
        ("%YQ1", "2020Q5"),
        ("%Y", "199O"),
    ],
)
def test_value_that_does_not_parse_is_named_with_its_row(form, bad):
    values = DAYS.strftime(form).tolist()
    values[5] = bad
    with pytest.raises(InputError) as error:
        parse(values)
    assert f': "{bad}" in row 7.' in str(error.value)


@pytest.mark.parametrize("values", [["north", "south"], [True, False], ["10:00", "11:00"]])
def test_column_without_times_is_refused(values):
    with pytest.raises(InputError, match="row 2"):
        parse(values)


def test_wrong_date_format_is_refused():
    for form in ("%d/%m/%Y", "%Q", "DD/MM/YYYY"):
        with pytest.raises(InputError, match="date_format"):
            parse(["2020-01-31"], form)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago", "Australia/Lord_Howe"])
@pytest.mark.parametrize("form", [None, "%d.%m.%Y %H:%M %z"])
def test_no_hour_is_lost_or_doubled_at_clock_changes(zone, form):
    hours = pd.date_range("2021-03-01", "2021-11-15", freq="h", tz=zone)
    times = parse(hours.strftime(form) if form else hours.astype(str), form)
    calendar, periods = build_calendar(times, "data.csv")
    assert calendar.frequency == "hourly"
    assert (np.diff(periods) == 1).all()
    assert (calendar.labels(periods) == hours).all()
    if zone != "Australia/Lord_Howe":
        assert calendar.feature("hour", periods).tolist() == hours.hour.tolist()


@pytest.mark.parametrize("zone", ["Europe/London", "Australia/Lord_Howe"])
def test_local_midnights_with_changing_offsets_are_daily(zone):
    days = pd.date_range("2021-01-01", periods=400, tz=zone)
    calendar, periods = build_calendar(parse(days.astype(str)), "data.csv")
    assert calendar.frequency == "daily"
    assert [calendar.describe(period) for period in periods] == days.strftime("%F").tolist()


@pytest.mark.parametrize(
    "hours",
    [
        HOURS.hour,
        HOURS.hour + 1,
        HOURS.hour.astype(float),
        HOURS.hour * 100,
        HOURS.strftime("%H:%M"),
        HOURS.strftime("%H.%M.%S"),
        HOURS.strftime("%I:%M %p"),
        [time(hour) for hour in HOURS.hour],
        pd.to_timedelta(HOURS.hour, unit="h"),
    ],
)
def test_date_and_hour_combine(hours):
    assert parse(on=HOURS.strftime("%d/%m/%Y"), at=hours).tolist() == HOURS.tolist()


def test_year_combines_with_its_parts():
    for months in (
        MONTHS.month,
        MONTHS.strftime("%b"),
        MONTHS.month_name(),
        MONTHS.strftime("M%m"),
    ):
        assert parse(a=MONTHS.year, b=months).tolist() == MONTHS.tolist()
    quarters = pd.date_range("2019", periods=9, freq="QS")
    for numbers in (quarters.quarter, "Q" + quarters.quarter.astype(str)):
        assert parse(a=quarters.year, b=numbers).tolist() == quarters.tolist()
    assert parse(a=HOURS.year, b=HOURS.month, c=HOURS.day, d=HOURS.hour).tolist() == HOURS.tolist()
    assert parse(Day=DAYS.day, Month=DAYS.month, Year=DAYS.year).tolist() == DAYS.tolist()
    assert parse(year=DAYS.year, day=DAYS.day_of_year).tolist() == DAYS.tolist()
    assert parse(year=[2020], week=[53])[2] == datetime.fromisocalendar(2020, 53, 1)
    assert parse(a=["2020-02"], day=[5])[2] == datetime(2020, 2, 5)


def test_missing_part_makes_the_time_missing():
    assert parse(a=[2020, None, 2020], b=[1, 2, None]).isna().tolist() == [False, True, True]
    assert parse(a=["2020-01-01"] * 2, b=[3, None]).isna().tolist() == [False, True]
    assert parse(a=[None, None], b=[None, None]).isna().all()


@pytest.mark.parametrize(
    "columns",
    [
        {"year": [2021, 2021], "month": [1, 13]},
        {"year": [2021, 2021], "month": [2, 2], "day": [28, 29]},
        {"year": [2021, 2021], "week": [52, 53]},
        {"month": ["2021-02"] * 2, "day": [28, 29]},
        {"date": ["2021-01-01"] * 2, "hour": [1, 25]},
    ],
)
def test_part_that_does_not_exist_is_named(columns):
    with pytest.raises(InputError, match="in row 3"):
        parse(**columns)
