"""Delimited text: every way of saving a table gives that table, or a message with the cause."""

import csv
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, ReadOptions, read_table

CLEAN = pd.DataFrame(
    {
        "year": [2001, 2002, 2003, 2004, 2005],
        "country": ["NA", "Côte d’Ivoire", "Korea, Rep.", 'The "Isles" #1', "Perú"],
        "CO2 (g/km)": [1234.5, -20.25, 0.125, 1234567.0, 987.0],
    }
)
HEADER, BODY = "year,sales,shop\n", "2001,1.5,a\n2002,2.5,b\n2003,3.5,c\n2004,4.5,d\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options))

    return write_and_read


def saved(frame, number=repr, **dialect):
    out = io.StringIO()
    rows = [
        [number(x) if isinstance(x, float) else x for x in row] for row in frame.values.tolist()
    ]
    csv.writer(out, **dialect).writerows([frame.columns, *rows])
    return out.getvalue()


def written(grouping, decimal):
    return lambda x: f"{x:,}".translate(str.maketrans({",": grouping, ".": decimal}))


def aside(sheet):
    return {row: part.reason for part in sheet.set_aside for row in part.rows}


def assert_same(sheet, expected):
    assert not sheet.problems
    pd.testing.assert_frame_equal(sheet.frame.reset_index(drop=True), expected, check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_dialects_and_encodings_give_the_clean_table(read, encoding, delimiter, ending):
    text = saved(CLEAN, delimiter=delimiter, lineterminator=ending)
    assert_same(read(text.encode(encoding)), CLEAN)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    "marks",
    [("", ","), (",", "."), (".", ","), (" ", ","), ("\xa0", ","), ("\u202f", ","), ("'", ".")],
)
def test_separators_give_the_clean_numbers(read, delimiter, marks):
    assert_same(read(saved(CLEAN, written(*marks), delimiter=delimiter)), CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        saved(CLEAN, quoting=csv.QUOTE_ALL),
        saved(CLEAN, quoting=csv.QUOTE_ALL).replace('","', '", "'),
        saved(CLEAN, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
        saved(CLEAN, delimiter=" "),
        "sep=;\n" + saved(CLEAN, written(".", ","), delimiter=";"),
        saved(CLEAN).replace("\r\n", ",\n"),
        saved(CLEAN, lineterminator="\r\r\n"),
        saved(CLEAN).replace("ô", "o\u0302").replace(" d’", "\xa0d’"),
        ",,,\n," + saved(CLEAN).replace("\r\n", "\n,") + ",,\n   \n",
        saved(CLEAN).replace("Perú", "Perú\0"),
        "```csv\n" + saved(CLEAN) + "```\n",
    ],
)
def test_quoting_and_padding_give_the_clean_table(read, text):
    assert_same(read(text), CLEAN)


@pytest.mark.parametrize("word", ["−2", "é", "✅✅✅", "Биза", "温度", "Ã"])
def test_short_utf8_is_never_taken_for_another_encoding(read, word):
    assert read(f"a,b\n{word},1\n", text=("a",)).frame["a"].tolist() == [word]


def test_other_encodings_can_be_named(read):
    data = "город,x\nОмск,1\nТула,2\n".encode("cp1251")  # noqa: RUF001
    assert list(read(data, encoding="cp1251").frame) == ["город", "x"]
    for wrong in ("utf-8", "nonesuch"):
        with pytest.raises(InputError, match=f"dataset.read.encoding={wrong}"):
            read(data, encoding=wrong)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12%", "5.5 %", "0"], [0.12, 0.055, 0]),
        (["$1,234.50", "-$5", "7", "($2)"], [1234.5, -5, 7, -2]),
        (["$1,234", "$2,345"], [1234, 2345]),
        (["1.234,5 €", "7 €"], [1234.5, 7]),
        (["−2", "(3)", "4-", "+5"], [-2, -3, -4, 5]),
        (["1,23,456", "12"], [123456, 12]),
        (["1,5E3", "2e-1"], [1500, 0.2]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["987", "1,230", "2,345"], [987, 1230, 2345]),
        (["12 kg", "13.5 kg"], [12, 13.5]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["TRUE", "false"], [True, False]),
    ],
)
def test_written_values_are_understood(read, cells, expected):
    sheet = read("k;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert (sheet.frame["x"].tolist(), sheet.problems) == (expected, {})


@pytest.mark.parametrize("mark", ["n/a", "..", ".", "-", "#N/A", "NA", "NaN", "#DIV/0!", ""])
def test_marks_are_missing_among_numbers_only(read, mark):
    sheet = read(f"country,x\nNA,{mark}\n#1,2\nDE,3\n")
    assert sheet.frame["country"].tolist() == ["NA", "#1", "DE"]
    np.testing.assert_array_equal(sheet.frame["x"], [np.nan, 2, 3])
    assert not sheet.problems


@pytest.mark.parametrize("stray", ["oops", "12 kg", "5%", "1,5", "<0.5", "inf"])
@pytest.mark.parametrize("position", [0, 1, 2, 400, 999])
def test_a_stray_is_reported_with_its_row_and_the_column_stays_numbers(read, stray, position):
    cells = [stray if i == position else f"{i}.5" for i in range(1000)]
    sheet = read("name;x\n" + "".join(f"n{i};{cell}\n" for i, cell in enumerate(cells)))
    assert list(sheet.problems) == ["x"]
    assert f"row {position + 2}." in sheet.problems["x"]
    assert (sheet.frame["x"].dtype, sheet.frame["x"].count(), len(sheet.frame)) == (
        float,
        999,
        1000,
    )


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_ambiguous_numbers_wait_for_evidence_or_the_key(read, cell, point, comma):
    text = f"x;y\n{cell};1\n{cell};2\n"
    assert "dataset.read.decimal" in read(text).problems["x"]
    for mark, expected in ((".", point), (",", comma)):
        assert read(text, decimal=mark).frame["x"].tolist() == [expected] * 2
        assert read(f"{text}{cell};2{mark}5\n").frame["x"].tolist() == [expected] * 3


def test_a_comma_separated_file_has_decimal_points(read):
    assert read("x,y\n1.234,1\n2.345,2\n").frame["x"].tolist() == [1.234, 2.345]


@pytest.mark.parametrize(
    "cells",
    [
        ["2020.01", "2020.10"],
        ["01.2020", "10.2020"],
        ["31.01.2020", "29.02.2020"],
        ["2020-01", "2020-02"],
        ["2020 Jan", "2020 Feb"],
        ["500", "Q7", "Golf"],
    ],
)
def test_dates_and_names_stay_as_written(read, cells):
    sheet = read("t;x\n" + "".join(f"{cell};1,5\n" for cell in cells))
    assert (sheet.frame["t"].tolist(), sheet.problems) == (cells, {})


def test_text_columns_and_missing_codes_can_be_named(read):
    sheet = read("id,x\n007,-999.0\n7,gone\n-999,3\n", text=("id",), missing=(-999, "gone"))
    assert sheet.frame["id"].tolist() == ["007", "7", "-999"]
    np.testing.assert_array_equal(sheet.frame["x"], [np.nan, np.nan, 3])


@pytest.mark.parametrize(
    ("before", "between", "after", "expected"),
    [
        ("Sales\n\n", "", "", {1: "title", 2: "blank"}),
        ("Source,Survey\nExported,2024-01-01\n", "", "", {1: "title", 2: "title"}),
        ("# a, b, c\n" * 70, "", "", dict.fromkeys(range(1, 71), "title")),
        ("lat,lon,zone\n52.1,13.2,GMT\n\n", "", "", {1: "title", 2: "title", 3: "blank"}),
        ("When,What,\n", "", "", {1: "title"}),
        ("", ",kg,\n", "", {2: "units"}),
        ("", "-,(EUR),-\n", "", {2: "units"}),
        ("", "-,-,-\n", "", {2: "units"}),
        ("", "\n", "", {2: "blank"}),
        ("", "", "Total,12,\nAverage,3,\n", {6: "total", 7: "total"}),
        ("", "", ",12,\n", {6: "total"}),
        ("", "", "Source: survey\n1) Provisional\n", {6: "notes", 7: "notes"}),
        ("", "", ",,\nKey,,\nshop,a = north,\n", {6: "blank", 7: "notes", 8: "notes"}),
        ("", "", HEADER, {6: "repeated"}),
    ],
)
def test_what_is_not_data_is_listed(read, before, between, after, expected):
    sheet = read(before + HEADER + between + BODY + after)
    assert_same(sheet, pd.read_csv(io.StringIO(HEADER + BODY)))
    assert {row: reason.split()[0] for row, reason in aside(sheet).items()} == expected


@pytest.mark.parametrize(
    "text",
    [
        HEADER + BODY + "2005\n",
        HEADER + BODY + "2005,,e\n",
        HEADER + BODY + "\n2005,,\n",
        HEADER + BODY + ",7,\n",
        HEADER + BODY + "oops,,e\n",
        "month,x\nJan,1\nFeb,2\n\nMar,\n",
        'day,x\n"Monday, 1 June 2020",1\n"Tuesday, 2 June 2020",2\n"Wednesday, 3 June 2020",\n',
        "firm,x\nShell,1\nBP,2\nEni,3\nTotal,4\n",
        "sector,year,x\nRoad,2001,1\nTotal,2001,1\nRoad,2002,2\nTotal,2002,4\n",
    ],
)
def test_a_last_row_that_may_be_data_is_kept(read, text):
    sheet = read(text)
    assert sheet.frame.index[-1] == text.count("\n")
    assert set(aside(sheet).values()) <= {"blank"}


def test_a_named_total_that_adds_up_is_set_aside(read):
    assert aside(read("firm,x\nShell,1\nBP,2\nEni,3\nTotal,6\n")) == {5: "total"}


@pytest.mark.parametrize(
    ("header", "names"),
    [
        (" a , a ,\n", ["a", "a (2)", "column 3"]),
        ("2020,温度,${x}\n", ["2020", "温度", "${x}"]),
        ("#,<script>,=1+1\n", ["#", "<script>", "=1+1"]),
        ('year,"sales\n(EUR)",shop\n', ["year", "sales (EUR)", "shop"]),
        ("Model,Shop,\nyear,sales,sales\n", ["Model year", "Shop sales", "Shop sales (2)"]),
        ("", ["column 1", "column 2", "column 3"]),
    ],
)
def test_columns_get_unique_names(read, header, names):
    frame = read(header + BODY).frame
    assert (list(frame), len(frame)) == (names, 4)


def test_the_header_row_can_be_named(read):
    assert list(read("Sizes\nname,10,20\na,1,2\n", header=2).frame) == ["name", "10", "20"]
    assert len(read("a,b\nc,d\n", header=0).frame) == 2
    with pytest.raises(InputError, match=r"dataset\.read\.header is 9"):
        read(HEADER + BODY, header=9)


def test_years_across_the_top_become_rows(read):
    text = "land,2018,2019,2020\nA,2001,..,1999\nB,2003,2004,1950\n"
    expected = pd.DataFrame(
        {
            "land": list("AAABBB"),
            "year": [2018, 2019, 2020] * 2,
            "value": [2001, np.nan, 1999, 2003, 2004, 1950],
        }
    )
    assert_same(read(text), expected)
    assert read(text).frame.index.tolist() == [2, 2, 2, 3, 3, 3]
    assert "row 2" in read(text.replace("..", "oops")).problems["value"]
    assert read(text, reshape=False).frame.shape == (2, 4)


def test_two_columns_named_as_years_are_left_alone(read):
    assert list(read("land,2019,2020\nA,1,2\nB,3,4\n").frame) == ["land", "2019", "2020"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        (HEADER, "no rows of data"),
        (HEADER + "2000,1,5,z\n" + BODY, "more in row 2"),
        ("x\n1,5\n2,5\n3,5\n", "dataset.read.delimiter"),
        (HEADER + '2000,1,"z\n' + BODY, "quote .* line 2"),
        (HEADER + '1999,1,"\n2000,2,"\n' + BODY, "quote .* line 2"),
        ('[{"a": 1}]', "not delimited text"),
        ("<!DOCTYPE html><p>Sign in", "not delimited text"),
        (bytes(range(256)) * 8, "not delimited text"),
        (b"PK\x03\x04junk", "as a workbook"),
        (b"PAR1junk", "as Parquet"),
    ],
    ids=lambda value: repr(value)[:25],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_line_break_in_a_cell_does_not_start_a_row(read):
    frame = read(HEADER + '2000,1,"two\nlines"\n' + BODY).frame
    assert (frame.index.tolist(), frame["shop"][2]) == ([2, 3, 4, 5, 6], "two\nlines")


def test_a_wrong_path_gets_near_matches(tmp_path):
    (tmp_path / "sales.csv").touch()
    with pytest.raises(InputError, match=r'Did you mean "sales\.csv"'):
        read_table(tmp_path / "sale.csv")
    with pytest.raises(InputError, match=r"is a folder.*sales\.csv"):
        read_table(tmp_path)


def test_files_past_the_limits_are_refused(read, tmp_path):
    with pytest.raises(InputError, match=f"limit is {MAX_ROWS:,}"):
        read(b"\n" * (MAX_ROWS + 1))
    with pytest.raises(InputError, match=f"limit is {MAX_COLUMNS:,}"):
        read(("1," * MAX_COLUMNS + "1\n") * 2)
    with (tmp_path / "table.csv").open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match=f"limit is {MAX_BYTES:,}"):
        read_table(tmp_path / "table.csv")


@pytest.mark.parametrize("seed", range(40))
def test_every_row_is_data_or_listed(read, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(6, 400))
    frame = pd.DataFrame(
        {
            "day": pd.date_range("2020-01-01", periods=count).strftime("%d.%m.%Y"),
            "shop": rng.choice(["North", "South; old", "NA"], count),
            "sales": rng.normal(0, 10.0 ** rng.integers(1, 7), count).round(2),
            "units": rng.integers(0, 3000, count),
        }
    ).iloc[:, rng.permutation(4)]
    marks = [("", "."), ("", ","), (",", "."), (".", ",")][rng.integers(4)]
    lines = saved(frame, written(*marks), delimiter=rng.choice(list(",;\t"))).splitlines()
    for extra in rng.choice(["", lines[0]], rng.integers(4)):
        lines.insert(rng.integers(2, len(lines)), extra)
    lines = (
        ["Sales report", ""][: rng.integers(3)] + lines + ["", "Source: tills"][: rng.integers(3)]
    )
    sheet = read("\n".join(lines) + "\n")
    assert_same(sheet, frame)
    assert len({*sheet.frame.index, *aside(sheet)}) == len(lines) - 1


def test_importing_the_reader_loads_no_file_libraries():
    code = "import sys, outsample.data_contracts.read; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"clevercsv", "charset_normalizer", "python_calamine"} & set(loaded)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("Fuel Consumption Ratings 2023.csv", (833, 15)),
        ("MY2023 Fuel Consumption Ratings.csv", (833, 15)),
        ("my1995-2014-fuel-consumption-ratings-5-cycle.csv", (17_853, 15)),
        ("my2015-2024-fuel-consumption-ratings.csv", (10_058, 15)),
        ("my2025-fuel-consumption-ratings.csv", (649, 15)),
        ("API_NY.GDP.PCAP.CD_DS2_en_csv_v2_391545.csv", (266 * 65, 6)),
        ("API_SP.URB.TOTL.IN.ZS_DS2_en_csv_v2_380445.csv", (266 * 65, 6)),
    ],
)
def test_published_files_are_read_as_they_are(data_folder, name, shape):
    sheet = read_table(data_folder / "raw" / name)
    assert (sheet.frame.shape, sheet.problems) == (shape, {})
    assert sheet.frame.select_dtypes("number").shape[1] == {15: 10, 6: 2}[shape[1]]


def test_a_legend_and_a_second_header_row_change_no_vehicle(data_folder):
    legend = read_table(data_folder / "raw" / "Fuel Consumption Ratings 2023.csv")
    two_rows = read_table(data_folder / "raw" / "MY2023 Fuel Consumption Ratings.csv").frame
    assert legend.frame.values.tolist() == two_rows.values.tolist()
    assert sorted(aside(legend)) == list(range(835, 858))
    assert two_rows["CO2 Emissions (g/km)"].mean() == pytest.approx(257.47, abs=0.005)


@pytest.mark.parametrize("header", ["y", "a longer header"])
def test_a_missing_word_leaves_the_other_numbers_of_its_column_whole(read, header):
    """Before version 24, pyarrow lost as many of the column's last bytes as its header had."""
    sheet = read(f"t,{header}\n1,10.5\n2,n/a\n3,22.5\n4,33.5\n5,44.5\n")
    np.testing.assert_array_equal(sheet.frame[header], [10.5, np.nan, 22.5, 33.5, 44.5])
