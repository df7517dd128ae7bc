"""What the pages say, and the files that `outsample report` and `outsample forecast` write."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from outsample.report import vega
from outsample.report.document import Entry, listing
from outsample.report.export import as_latex
from outsample.report.markdown import markdown_table
from outsample.runs.forecast import Forecast
from outsample.runs.forecast_chart import forecast_chart

QUICK = ["cache=false", "workers=1"]
SERIES = ["--data", "walk.csv", "--time", "year", "--target", "y"]
HOSTILE = [
    "<script>",
    "=1+1",
    "${x}",
    "a|b",
    "*a* _b_ `c`",
    "[x](y)",
    "50% & #1 {~^} \\input",
    "a.b",
]
PNG = b"\x89PNG"


@pytest.fixture
def run(cli):
    """Runs a series that the previous year's `x` all but decides, and gives the page."""
    random = np.random.default_rng(0)
    x = random.normal(size=61)
    y = 100 + (x[:-1] + random.normal(0, 0.1, 60)).cumsum()
    pd.DataFrame({"year": range(1960, 2020), "x": x[1:], "y": y}).to_csv("walk.csv", index=False)

    def call(*words, out="a", data=SERIES, status=0):
        done = cli("run", "-m", *data, *words, *QUICK, f"out={out}")
        assert done.status == status, done.err
        return Path(out, "report.html").read_text(encoding="utf-8")

    return call


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(vega, "export", lambda *_: None)


def drawn(page, name):
    """The data of a page's chart."""
    found = re.search(rf'data-name="{name}">.*?application/json">(.*?)</script>', page, re.S)
    return pd.DataFrame(json.loads(found[1])["data"]["values"][0])


def cells(markdown):
    """A Markdown table as its reader sees it."""
    html = MarkdownIt().enable("table").render(markdown)
    rows = ElementTree.fromstring(f"<div>{html}</div>").iter("tr")
    return [["".join(cell.itertext()) for cell in row] for row in rows]


def test_the_charts_hold_the_runs_own_numbers(run):
    page = run("model=ridge")
    made = pd.read_parquet("a/predictions.parquet").query("model == 'ridge'")
    honest = made[made["validation"] == "rolling"]
    error = honest["actual"] - honest["predicted"]

    paths = drawn(page, "forecasts").pivot(index="time", columns="name", values="value")
    assert list(paths.index) == list(honest["time"])
    np.testing.assert_allclose(paths["ridge"], honest["predicted"], rtol=1e-6)
    np.testing.assert_allclose(paths["actual values"], honest["actual"], rtol=1e-6)
    by_period = drawn(page, "by_period").query("name == 'ridge'")
    np.testing.assert_allclose(by_period["error"], error.abs(), rtol=1e-5)
    rmse = (made["actual"] - made["predicted"]).pow(2).groupby(made["validation"]).mean() ** 0.5
    contrast = drawn(page, "contrast").query("name == 'ridge'").set_index("scheme")["error"]
    assert contrast.to_dict() == pytest.approx(rmse.to_dict(), rel=1e-5)
    tests = drawn(page, "tests").set_index(["row", "column"])["value"]
    assert tests["ridge", "naive"] > 2  # Blue, for the better model's row.
    assert tests["naive", "ridge"] == -tests["ridge", "naive"]
    first = drawn(page, "folds").query("name == 'rolling, 1'").set_index("part")
    assert first.loc["Training", "end"] + 1 == first.loc["Test", "time"] == honest["time"].min()


def test_report_exports_every_figure_in_three_formats(run, cli):
    run("model=ridge")
    assert cli("report", "a").status == 0
    stems = {path.stem for path in Path("report/figures").glob("*.svg")}
    assert stems >= {"1_contrast", "1_forecasts", "1_folds", "1_tests"}
    for stem in stems:
        assert Path(f"report/figures/{stem}.pdf").read_bytes().startswith(b"%PDF")
        assert Path(f"report/figures/{stem}.png").read_bytes().startswith(PNG)
    assert "ridge" in ElementTree.parse("report/figures/1_contrast.svg").getroot().itertext()


@pytest.mark.usefixtures("no_figures")
def test_exported_tables_have_the_mean_the_deviation_and_significance_marks(run, cli):
    run("model=ridge", "seed=0,1,2")
    assert cli("report", "a").status == 0
    rmse = pd.read_csv("a/scores.csv").query("model == 'ridge'").groupby("validation")["rmse"]
    headings, ridge, baseline, *_ = cells(Path("report/tables/1_results.md").read_text("utf-8"))
    assert headings[:3] == ["Model", "RMSE, rolling", "RMSE, random"]
    assert ridge[1] == f"{rmse.mean()['rolling']:.5f}‡"
    assert ridge[2] == f"{rmse.mean()['random']:.5f} ± {rmse.std()['random']:.5f}"
    assert not set(baseline[1]) & set("†‡")
    latex = Path("report/tables/1_results.tex").read_text("utf-8")
    assert ridge[2].replace("±", r"$\pm$") in latex
    assert latex.isascii()


@pytest.mark.usefixtures("no_figures")
def test_runs_are_ranked_together_only_on_the_same_question_and_data(run, cli):
    run("model=ridge", out="a")
    run("model=ols", out="b")
    run("model=ols", "horizon=2", out="c")
    pd.read_csv("walk.csv").eval("y = y * 2").to_csv("walk.csv", index=False)
    run("model=ols", out="d")
    Path("report/tables").mkdir(parents=True)
    Path("report/tables/mine.tex").touch()
    assert cli("report", "a", "b", "c", "d").status == 0
    (merged,) = Path("report/tables").glob("0_merged*.md")
    _, *rows = cells(merged.read_text("utf-8"))
    assert {tuple(row[:2]) for row in rows[:2]} == {("ridge", "a"), ("ols", "b")}
    assert {row[1] for row in rows} == {"a", "b"}

    assert cli("report", "a").status == 0
    left = {path.stem for path in Path("report/tables").iterdir()}
    assert left == {"1_results", "1_scores", "mine"}


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("name", ["=1+1", "2020", "NA", "-x"])
def test_a_page_made_from_the_files_equals_the_runs_own(run, cli, name):
    Path("walk.csv").rename(f"{name}.csv")
    page = run("model=ridge", "optimizer=random", "search.budget=3", "search.every=once",
               data=[f"--data={name}.csv", *SERIES[2:]])  # fmt: skip
    assert cli("report", "a").status == 0

    def without_sort_keys(text):
        return re.sub(r' data-value="[^"]*"', "", text).splitlines()

    again = Path("report/report.html").read_text("utf-8")
    assert without_sort_keys(again) == without_sort_keys(page)


def test_users_text_stays_text_in_markdown():
    table = listing("t", "T", {HOSTILE[3]: HOSTILE, "n": [Entry("1", 1.0)] * len(HOSTILE)})
    assert [row[0] for row in cells(markdown_table(table))] == [HOSTILE[3], *HOSTILE]


def test_users_text_stays_text_in_latex():
    latex = as_latex(listing("t", "T_1", {"a": ["50% & #1 {~^} \\input", "[x]", "${x}"]}))
    assert r"50\% \& \#1 \{\textasciitilde{}\textasciicircum{}\} \textbackslash{}input \\" in latex
    assert "{[}x{]} \\\\\n\\$\\{x\\}" in latex
    assert r"\caption{T\_1.}" in latex


@pytest.mark.parametrize("damage", ["manifest.json", "summary.csv", "predictions.parquet"])
def test_a_damaged_run_is_bad_input(run, cli, damage):
    run("model=ridge")
    Path("a", damage).write_text("oops\n")
    done = cli("report", "a")
    assert done.status == 2
    assert damage in done.err


def test_report_does_not_replace_another_runs_page(run, cli):
    page = run("model=ridge")
    shutil.copytree("a", "b")
    assert cli("report", "a", "b", "--out", "a").status == 2
    assert Path("a/report.html").read_text("utf-8") == page


def test_failed_and_inapplicable_cells_are_shown(run):
    Path("conf/model").mkdir(parents=True)
    Path("conf/model/bad.yaml").write_text("_target_: sklearn.linear_model.Ridge\nalpha: -1\n")
    page = run("model=bad,theta", status=1)
    assert '<p class="alarm">FAILED: bad under rolling' in page
    assert page.count(">failed</td>") == 2
    assert page.count(">n/a</td>") == 1


@pytest.mark.parametrize(
    ("times", "values"),
    [
        (pd.date_range("2024-03-30", periods=60, freq="h", tz="Europe/Paris"), np.sin),
        (pd.date_range("1500-01-01", periods=60, freq="MS", unit="s"), np.sqrt),
        (2000 + np.arange(60) / 4, np.ones_like),
        (np.arange(60), lambda t: 1e30 * t),
        (np.arange(8), np.sin),
    ],
)
def test_any_calendar_and_any_target_get_a_page(run, times, values):
    pd.DataFrame({"t": times, "y": values(np.arange(len(times), dtype=float))}).to_parquet(
        "t.parquet"
    )
    page = run("model=ridge", data=["--data", "t.parquet", "--time", "t", "--target", "y"])
    tested = pd.read_parquet("a/predictions.parquet")["time"].nunique()
    assert len(drawn(page, "forecasts").query("name == 'actual values'")) == tested


def test_datasets_with_years_and_with_dates_share_a_page(run):
    Path("conf/dataset").mkdir(parents=True)
    Path("conf/dataset/walk.yaml").write_text("{path: walk.csv, target: y, time: year}")
    page = run("model=ridge", data=["dataset=walk,us_macro"])
    assert drawn(page, "forecasts")["time"].max() == 2019
    assert page.count('data-name="forecasts"') == 2


def test_the_page_of_a_million_predictions_stays_under_ten_megabytes(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"t": np.tile(range(1_700), 1_000), "g": np.repeat(range(1_000), 1_700)})
    frame["y"] = random.normal(size=len(frame))
    frame.to_parquet("big.parquet")
    data = ["--data", "big.parquet", "--target", "y", "--time", "t", "--group", "g"]
    page = run("model=naive", "validation=holdout", data=data)
    assert len(pd.read_parquet("a/predictions.parquet", columns=["fold"])) > 1_000_000
    assert len(drawn(page, "forecasts"))
    assert len(page.encode()) < 10_000_000


def test_many_questions_all_get_a_verdict_and_a_table(run):
    page = run("model=naive", "validation=holdout", "horizon=range(1,15)")
    assert page.count('data-name="results"') == page.count("the best baseline is") == 14
    assert page.count('data-name="forecasts"') == 12
    assert page.count("`outsample report` draws the charts") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_renderer_that_cannot_start_is_an_error_and_not_a_crash(tmp_path):
    code = (
        "import resource; from outsample.report import vega;"
        "resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31));"
        "vega.export({'a.svg': {'mark': 'point'}}, {})"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=tmp_path)
    assert done.returncode == 1
    assert b"ulimit -v" in done.stderr


def test_without_a_renderer_the_page_keeps_its_verdict_and_tables(run, monkeypatch):
    monkeypatch.setattr(vega, "script", lambda: "")
    page = run("model=ridge")
    assert "is beaten by ridge" in page
    assert "The charts are left out" in page
    assert 'class="chart"' not in page


@pytest.mark.parametrize("data", [SERIES, ["--data", "walk.csv", "--target", "y"]])
def test_a_forecast_is_charted(run, cli, data):
    with Path("walk.csv").open("a") as file:
        file.write("2020,0.5,\n")
    run("model=ridge", data=data)
    assert cli("forecast", "a").status == 0
    assert Path("a/forecast.png").read_bytes().startswith(PNG)


def test_a_panels_forecast_shows_its_largest_series_and_says_so():
    names = [f"s{size}" for size in range(12)]
    history = pd.DataFrame({"group": names, "time": 2020, "actual": np.arange(12.0)})
    table = pd.DataFrame(
        {"group": names, "time": 2021, "step": 1, "predicted": 5.0, "low": 4.0, "high": 6.0}
    )
    chart = forecast_chart(Forecast(table, history, ["Forecast by naive."]))
    assert set(chart.spec["data"]["values"][0]["group"]) == set(names[3:])
    assert chart.caption == "The 9 largest of 12 series."
