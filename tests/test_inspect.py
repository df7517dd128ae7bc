import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from outsample.cli import main

QUICK = ["model=ridge", "cache=false", "workers=1"]


@pytest.fixture
def inspect(cli):
    def call(*words, status=0):
        done = cli("inspect", *words)
        assert done.status == status
        return done.out + done.err

    return call


def sales(months=36):
    random = np.random.default_rng(0)
    dates = pd.period_range("2020-01", periods=months, freq="M").astype(str)
    return pd.DataFrame(
        {
            "Month": np.repeat(dates, 2),
            "Store": ["North", "South"] * months,
            "Units (k)": random.normal(100, 10, 2 * months).round(1),
            "Temperature": random.normal(20, 2, 2 * months).round(1),
            "Weather": random.choice(["dry", "wet"], 2 * months),
        }
    )


def commands(printed):
    return [shlex.split(line)[1:] for line in printed.splitlines() if line.startswith("outsample ")]


def predictions(command, out):
    assert main([*command, *QUICK, f"out={out}"]) == 0
    return pd.read_parquet(f"{out}/predictions.parquet").drop(columns="dataset")


def test_a_bare_file_is_described_with_its_roles_marked_as_guesses(inspect):
    frame = sales().drop(index=[10, 12])  # North in June and July 2020
    frame.loc[[0, 1, 2], "Temperature"] = np.nan
    Path("sales.csv").write_text(frame.to_csv(index=False) + "\nSource: the shops' own tills\n")
    printed = inspect("sales.csv")
    line = next(line for line in printed.splitlines() if line.startswith(" Temperature"))
    low, high = frame["Temperature"].min(), frame["Temperature"].max()
    assert line.split() == ["Temperature", "number", "feature", "3", f"{low:g}", "to", f"{high:g}"]
    for expected in (
        "70 rows and 5 columns",
        "monthly, 2020-01 to 2022-12",
        "1 gap, 2 months in all: 2020-06 to 2020-07 of North",
        "2 series: North and South",
        "Set aside: row 73",
        "target (a guess)",
    ):
        assert expected in printed
    assert printed.splitlines()[-1] == (
        "outsample run --data sales.csv --target 'Units (k)' --time Month --group Store"
    )
    assert Path("conf/dataset/sales.yaml").read_text().count("A GUESS") == 3


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"Year": np.repeat(range(2000, 2004), 12), "Month": [*range(1, 13)] * 4}, "Year Month"),
        ({"when": pd.date_range("2020-01-13", periods=48).strftime("%d/%m/%Y")}, "when"),
        ({"Jahr": range(1970, 2018)}, "Jahr"),
        ({"engine": np.arange(48) * 7 + 1700, "model": [f"A{n}" for n in range(48)]}, ""),
    ],
)
def test_the_time_is_guessed_from_what_columns_hold(inspect, columns, flags):
    frame = pd.DataFrame(columns).assign(out=np.random.default_rng(0).normal(size=48), id=range(48))
    frame.to_csv("a.csv", index=False)
    times = [word for name in flags.split() for word in ("--time", name)]
    assert commands(inspect("a.csv"))[-1] == ["run", "--data", "a.csv", "--target", "out", *times]


@pytest.mark.parametrize(
    "names",
    [
        ("2020", "no", "${x}", "CO2 (g/km)", "1e3"),
        ("${x}", "2020", "no", "a: b # c", "温度"),
        ("a.b[0]", "null", "-x", 'it\'s "so"', "\\${y"),
        ("on", "???", "=1+1", "defaults", "_target_"),
    ],
)
def test_the_dataset_file_gives_the_predictions_that_the_flags_give(inspect, names):
    sales().set_axis(names, axis=1).to_csv("my ${data}.csv", index=False)
    flags = [f"--time={names[0]}", f"--group={names[1]}", f"--target={names[2]}"]
    by_file, by_flags = commands(inspect("my ${data}.csv", *flags, f"--known={names[3]}"))
    assert by_file == ["run", "dataset=my_data"]
    pd.testing.assert_frame_equal(predictions(by_file, "a"), predictions(by_flags, "b"))


@pytest.mark.parametrize("stem", ["2020", "1e3", "007", "null", "no", "温度"])
def test_any_file_name_gives_a_dataset_that_runs_from_another_folder(inspect, stem):
    sales().to_csv(f"{stem}.csv", index=False)
    by_file, _ = commands(inspect(f"{stem}.csv", "--out", "else where"))
    assert len(predictions(by_file, "a"))


def test_overrides_reach_the_dataset_file(inspect):
    frame = sales().astype({"Temperature": str})
    frame.loc[[3, 9], ["Temperature", "Weather"]] = "gone"
    frame.to_csv("sales.csv", index=False)
    words = ["dataset.read.missing=[gone]", "sales.csv", "dataset.lags=2", "horizon=2"]
    by_file, by_flags = commands(inspect(*words))
    assert by_file == ["run", "dataset=sales", "horizon=2"]
    pd.testing.assert_frame_equal(predictions(by_file, "a"), predictions(by_flags, "b"))


def test_a_named_target_leaves_other_guesses_as_suggestions(inspect):
    sales().to_csv("sales.csv", index=False)
    printed = inspect("sales.csv", "--target", "Units (k)")
    assert "not applied: --time Month --group Store" in printed
    assert "time" not in yaml.safe_load(Path("conf/dataset/sales.yaml").read_text())


def test_the_contract_takes_next_months_data_but_not_a_slip_of_unit(inspect, cli):
    sales().to_csv("sales.csv", index=False)
    inspect("sales.csv")
    later = sales(38)
    later.loc[72:, ["Units (k)", "Temperature", "Weather"]] = [300.0, -15.0, "snow"]
    later.loc[75, ["Store", "Units (k)", "Temperature"]] = ["East", np.nan, np.nan]
    later.to_csv("sales.csv", index=False)
    assert len(predictions(["run", "dataset=sales"], "a"))
    later.loc[72, "Units (k)"] = 100_000
    later.to_csv("sales.csv", index=False)
    assert '"Units (k)" must be at most' in cli("run", "dataset=sales").err


def test_a_file_that_a_run_refuses_is_described_with_every_reason(inspect):
    frame = sales().astype({"Temperature": str})
    frame.loc[[4, 8], "Units (k)"], frame.loc[5, "Temperature"] = -999, "warm"
    pd.concat([frame, frame.tail(1)]).to_csv("sales.csv", index=False)
    printed = inspect("sales.csv", "--target", "Units (k)", "--time", "Month", "--group", "Store")
    for expected in ("REFUSED", 'code in "Units (k)": -999', '"warm"', "repeats 1", "monthly"):
        assert expected in printed
    assert "# read: {missing: [-999]}" in Path("conf/dataset/sales.yaml").read_text()
    assert Path("sales_profile.html").exists()


def test_a_mistyped_column_is_bad_input_and_writes_nothing(inspect):
    sales().to_csv("sales.csv", index=False)
    assert 'Did you mean "Units (k)"' in inspect("sales.csv", "--target", "Units", status=2)
    assert [path.name for path in Path().iterdir()] == ["sales.csv"]


def test_an_edited_dataset_file_is_never_overwritten(inspect):
    sales().to_csv("sales.csv", index=False)
    inspect("sales.csv")
    assert commands(inspect("sales.csv"))[0] == ["run", "dataset=sales"]
    path = Path("conf/dataset/sales.yaml")
    path.write_text(path.read_text() + "# Checked.\n")
    assert commands(inspect("sales.csv"))[0] == ["run", "dataset=sales"]
    path.write_text(edited := path.read_text() + "learn: level\n")
    assert commands(inspect("sales.csv"))[0] == ["run", "dataset=sales_2"]
    assert "differs" in inspect("sales.csv", "--name", "sales", status=2)
    assert commands(inspect("dataset=sales")) == [["run", "dataset=sales"]]
    assert path.read_text() == edited
    assert sorted(own.name for own in path.parent.iterdir()) == ["sales.yaml", "sales_2.yaml"]


def test_a_built_in_name_is_taken_only_when_asked_for_and_then_aloud(inspect):
    sales().to_csv("us_macro.csv", index=False)
    assert commands(inspect("us_macro.csv"))[0] == ["run", "dataset=my_us_macro"]
    assert not Path("conf/dataset/us_macro.yaml").exists()
    assert "not the built-in" in inspect("us_macro.csv", "--name", "us_macro")


def test_a_built_in_dataset_is_copied_whole(inspect):
    copy, original = commands(inspect("dataset=us_macro"))
    pd.testing.assert_frame_equal(predictions(copy, "a"), predictions(original, "b"))


def test_a_file_with_an_equals_sign_in_its_name_is_a_file(inspect):
    sales().to_csv("year=2020.csv", index=False)
    assert "year=2020.csv has 72 rows" in inspect("year=2020.csv")


@pytest.mark.parametrize(
    "text",
    [
        "a\n1\n",
        "a,b\nx,y\nz,w\n",
        "a,b\n1,\n1,\n",
        "year,y\n2020,1\n2020,2\n",
        "a,b\ntrue,1\nfalse,2\n",
    ],
)
def test_a_table_with_next_to_nothing_in_it_is_still_described(inspect, text):
    Path("a.csv").write_text(text)
    assert "REFUSED" in inspect("a.csv")
    assert Path("a_profile.html").exists()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "Name a file"),
        (["a.csv"], "no file"),
        (["a.csv", "b.csv"], "one file at a time"),
        (["dataset=us_macro", "--name", "../x"], "letters"),
    ],
)
def test_bad_usage_is_explained(inspect, words, expected):
    assert expected in inspect(*words, status=2)
