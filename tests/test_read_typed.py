"""Workbooks, Parquet and data frames, whose cells have types; and missing-value codes."""

import datetime as dt
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import datasets

from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read import (
    MAX_ROWS,
    ReadOptions,
    from_frame,
    missing_codes,
    read_table,
)
from outsample.data_contracts.table import make_table

CLEAN = pd.DataFrame(
    {
        "day": pd.date_range("2020-01-01", periods=3, unit="us"),
        "country": ["NA", "Perú", np.nan],
        "x": [1.234, np.nan, 2.345],
        "n": [1, 2, 3],
        "open": [True, False, True],
    },
    index=[1, 2, 3],
)
TABLE = [["k", "x"], ["a", 1], ["b", 2]]


def workbook(path, change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_a_worksheet_gives_the_clean_table_with_its_row_numbers(tmp_path):
    CLEAN.to_excel(tmp_path / "a.xlsx", index=False, startrow=3, startcol=2)
    sheet = read_table((tmp_path / "a.xlsx").rename(tmp_path / "misnamed.csv"))
    pd.testing.assert_frame_equal(sheet.frame, CLEAN.set_axis([5, 6, 7]))
    assert not sheet.problems


def test_parquet_gives_the_clean_table(tmp_path):
    CLEAN.set_index("day").to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.parquet").frame, CLEAN)


def test_an_ods_file_is_read(tmp_path):
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    cells = [
        '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>',
        '<table:table-cell office:value-type="float" office:value="1.5"/>',
    ]
    rows = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in cells)
    with zipfile.ZipFile(tmp_path / "a.ods", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", kind)
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    assert read_table(tmp_path / "a.ods").frame.to_dict("list") == {"x": [1.5]}


def test_real_numbers_keep_their_value_beside_numbers_typed_as_text(tmp_path):
    rows = [["id", "x"], [7, 1.234], ["007", "2,5"], [8, "#N/A"], [9, "oops"]]
    sheet = read_table(workbook(tmp_path, S=rows), ReadOptions(text=("id",)))
    assert sheet.frame["id"].tolist() == ["7", "007", "8", "9"]
    np.testing.assert_array_equal(sheet.frame["x"], [1.234, 2.5, np.nan, np.nan])
    assert '"oops", in row 5' in sheet.problems["x"]


def test_times_kept_as_text_share_one_format(tmp_path):
    rows = [["t", "x"], [dt.datetime(2020, 1, 1), 1], [dt.datetime(2020, 1, 1, 6), 2]]
    frame = read_table(workbook(tmp_path, S=rows), ReadOptions(text=("t",))).frame
    assert frame["t"].tolist() == ["2020-01-01 00:00:00", "2020-01-01 06:00:00"]


def test_a_merged_label_belongs_to_each_of_its_rows(tmp_path):
    rows = [["k", "x"], ["a", 1], [None, 2], ["b", 3]]
    path = workbook(tmp_path, lambda book: book["S"].merge_cells("A2:A3"), S=rows)
    assert read_table(path).frame["k"].tolist() == ["a", "a", "b"]


def test_the_only_table_in_a_workbook_is_chosen(tmp_path):
    path = workbook(tmp_path, About=[["Sales"], ["Made", 2020], ["By", "us"]], Empty=[], Data=TABLE)
    assert read_table(path).name == 'book.xlsx (sheet "Data")'


def test_several_tables_need_a_choice(tmp_path):
    path = workbook(tmp_path, North=TABLE, South=[*TABLE, ["c", 3]])
    with pytest.raises(InputError, match=r'"North" and "South".*--sheet'):
        read_table(path)
    for choice in ("South", "south", 2, "2"):
        assert len(read_table(path, ReadOptions(sheet=choice)).frame) == 3
    with pytest.raises(InputError, match='Did you mean "South"'):
        read_table(path, ReadOptions(sheet="Suoth"))


def test_a_far_off_value_is_refused_but_far_off_formatting_is_not(tmp_path):
    path = workbook(tmp_path, lambda book: book["S"].cell(100_000, 1000, "x"), S=TABLE)
    with pytest.raises(InputError, match="row 100,000 and column 1,000"):
        read_table(path)

    def style(book):
        book["S"].cell(100_000, 1000).number_format = "0.0"

    assert read_table(workbook(tmp_path, style, S=TABLE)).frame.shape == (2, 2)


def test_too_long_a_parquet_file_is_refused(tmp_path):
    part = pa.table({"x": pa.nulls(MAX_ROWS // 10 + 1)})
    with pq.ParquetWriter(tmp_path / "a.parquet", part.schema) as writer:
        for _ in range(10):
            writer.write_table(part)
    with pytest.raises(InputError, match=f"limit is {MAX_ROWS:,}"):
        read_table(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype({"n": "uint8"}),
        lambda frame: frame.assign(x=[Decimal("1.234"), None, Decimal("2.345")]),
        lambda frame: frame.assign(x=["1.234", "n/a", "2.345"]),
        lambda frame: frame.assign(day=[dt.date(2020, 1, day) for day in (1, 2, 3)]),
        lambda frame: frame.set_index(["day", "country"]),
        lambda frame: frame.set_index("day", drop=False),
        lambda frame: frame.set_axis([9, 9, 4]),
    ],
)
def test_a_frame_gets_plain_types(convert):
    pd.testing.assert_frame_equal(from_frame(convert(CLEAN)).frame, CLEAN)


def test_a_frame_is_neither_changed_nor_shared():
    frame = CLEAN.copy()
    result = from_frame(frame, ReadOptions(missing=(2,))).frame
    assert result["n"].isna().tolist() == [False, True, False]
    result.iloc[0] = result.iloc[2]
    pd.testing.assert_frame_equal(frame, CLEAN)


def test_an_unnamed_time_index_becomes_a_column():
    days = pd.date_range("2020-03-28", periods=3, tz="Europe/Paris")
    assert from_frame(pd.DataFrame({0: [1, 2, 3]}, days)).frame["date"].tolist() == list(days)
    months = pd.DataFrame({0: [1, 2]}, pd.period_range("2020-01", periods=2, freq="M"))
    assert from_frame(months).frame.to_dict("list") == {"date": ["2020-01", "2020-02"], "0": [1, 2]}


def test_a_stray_word_in_a_frame_is_reported():
    sheet = from_frame(pd.DataFrame({"x": [1.5, "oops", 2]}), name="sales")
    refusal = 'sales: column "x" holds numbers, but also "oops", in row 2'
    with pytest.raises(InputError, match=refusal):
        make_table(Dataset(target=("x",)), sheet, None)


@pytest.mark.parametrize(
    ("extra", "codes"),
    [
        ([-999] * 2, [-999]),
        ([9999] * 3, [9999]),
        ([-99.99] * 3, [-99.99]),
        ([-999, -998, 9999] * 2, [-999, -998, 9999]),
        ([1e6] * 3, [1e6]),
        ([-999], []),
        ([0] * 50, []),
        ([300] * 20, []),
        ([5123.4] * 5, []),
    ],
)
def test_only_repeated_far_off_codes_are_found(extra, codes):
    usual = np.random.default_rng(0).normal(200, 10, 100)
    assert missing_codes(pd.Series([*usual, *extra, np.nan])) == codes


@pytest.mark.parametrize(
    "values",
    [
        [0, 500, 999] * 9,
        [9, 19, 29, 49, 99, 199, 999] * 3,
        [*range(100)] * 2,
        [-1, 0, 1] * 9,
        [np.nan],
    ],
)
def test_scales_and_price_lists_have_no_codes(values):
    assert missing_codes(pd.Series(values)) == []


@pytest.mark.parametrize("name", ["diabetes", "wine", "breast_cancer", "digits", "iris"])
def test_real_measurements_have_no_codes(name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    assert not [column for column, values in frame.items() if missing_codes(values)]


@pytest.mark.parametrize("code", [99, -99, 999, 9999])
def test_nines_beside_a_short_scale_are_a_code(code):
    assert missing_codes(pd.Series([0, 1, code] * 9)) == [code]
