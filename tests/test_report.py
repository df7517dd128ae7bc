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
from making import panel
from markdown_it import MarkdownIt

from outsample.report import vega
from outsample.report.bands import Bands
from outsample.report.charts import save_charts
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
PANEL = ["--data", "panel.csv", "--time", "t", "--target", "y", "--group", "g"]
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


def text_of(page, name):
    """The title, caption and any table cells of a page's figure."""
    figure = re.search(rf'data-name="{name}">(.*?)</figure>', page, re.S)[1]
    return " ".join(re.sub(r"<script.*?</script>|<[^>]*>", " ", figure, flags=re.S).split())


def predictions_of(model):
    made = pd.read_parquet("a/predictions.parquet")
    return made[(made["model"] == model) & (made["validation"] == "rolling")]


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
    run("model=ridge", "seed=0,1,2", "dataset.last=45", "baselines=[naive,drift]")
    assert cli("report", "a").status == 0
    rmse = pd.read_csv("a/scores.csv").query("model == 'ridge'").groupby("validation")["rmse"]
    headings, ridge, baseline, *_ = cells(Path("report/tables/1_results.md").read_text("utf-8"))
    assert headings[:3] == ["Model", "RMSE, rolling", "RMSE, random"]
    assert ridge[1] == f"{rmse.mean()['rolling']:.4f}‡"
    assert ridge[2] == f"{rmse.mean()['random']:.4f} ± {rmse.std()['random']:.4f}"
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


@pytest.mark.parametrize(
    ("levels", "spans", "middle"),
    [
        ([0.1, 0.25, 0.5, 0.75, 0.9], [(0.1, 0.9), (0.25, 0.75)], 0.5),
        ([0.5, 0.9, 0.99], [(0.5, 0.99), (0.5, 0.9)], None),
        ([0.01, 0.05], [(0.01, 0.05)], None),
        ([0.05, 0.1, 0.3, 0.9], [(0.05, 0.9), (0.1, 0.9)], 0.3),
        ([0.9], [], 0.9),
        ([], [], None),
    ],
)
def test_any_levels_give_nested_bands(levels, spans, middle):
    frame = pd.DataFrame({"q0.001": [np.nan], **{f"q{level}": [1.0] for level in levels}})
    bands = Bands.of(frame)
    assert (bands.spans, bands.middle) == (spans, middle)


def test_of_many_bands_five_are_drawn_and_the_caption_says_so():
    bands = Bands.of(pd.DataFrame({f"q{level / 100}": [1.0] for level in range(1, 100)}))
    assert (bands.spans[0], bands.spans[-1]) == ((0.01, 0.99), (0.49, 0.51))
    assert "5 of 49 bands are shown." in bands.notes()


def test_the_bands_and_the_calibration_plot_hold_the_runs_own_quantiles(run):
    page = run("model=ridge", "quantiles=[0.1,0.5,0.9]")
    made = predictions_of("ridge")
    paths = drawn(page, "forecasts").query("name == 'ridge'")
    np.testing.assert_allclose(paths[["q0_1", "q0_9"]], made[["q0.1", "q0.9"]], rtol=1e-6)
    shares = drawn(page, "calibration").query("name == 'ridge'").set_index("level")["share"]
    expected = {level: (made["actual"] <= made[f"q{level}"]).mean() for level in (0.1, 0.5, 0.9)}
    assert shares.to_dict() == pytest.approx(expected, rel=1e-5)
    assert {"RMSSE", "WAPE", "sMAPE", "Bias", "WQL", "SQL"} <= set(text_of(page, "scores").split())


def test_right_quantiles_of_counts_lie_on_the_diagonal_despite_the_zeros(run):
    frame = panel(20, 100).assign(y=np.random.default_rng(0).poisson(0.35, 2000))
    frame.to_csv("panel.csv", index=False)
    page = run("model=zero", "validation=rolling", "quantiles=[0.1,0.3]", data=PANEL)
    rows = drawn(page, "calibration").query("name == 'zero'")
    zeros = (predictions_of("zero")["actual"] == 0).mean()
    assert rows["at_or_below"].tolist() == pytest.approx([zeros, zeros], rel=1e-5)
    assert rows["below"].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert rows["share"].tolist() == [0.1, 0.3]
    assert "Some actual values equal their quantile" in text_of(page, "calibration")


@pytest.mark.parametrize("steps", [1, 4])
@pytest.mark.parametrize("levels", [[0.9], [0.1, 0.5, 0.8]])
def test_a_forecasts_chart_draws_its_quantiles(tmp_path, steps, levels):
    history = pd.DataFrame({"group": "", "time": range(2000, 2020), "actual": 5.0})
    table = pd.DataFrame({"step": range(1, steps + 1), "predicted": 5.0, "low": 4.0, "high": 6.0})
    table = table.assign(time=2019 + table["step"], **{f"q{q}": 4.5 + q for q in levels})
    chart = forecast_chart(Forecast(table, history, ["Forecast by naive."]))
    save_charts({tmp_path / "chart.svg": chart}, titled=True)
    text = " ".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    expected = ["the 90% quantile"] if len(levels) == 1 else ["10% to 80%", "50% to 80%"]
    assert all(words in text for words in [*expected, "the interval"])


def test_the_error_charts_follow_the_metric_and_leave_out_what_the_ranking_does(run):
    frame = panel(4, 60)
    frame.loc[frame["g"] == "s0", "y"] = [0, 1, *[0] * 46, *range(300, 312)]
    frame.drop(index=range(110, 120)).to_csv("panel.csv", index=False)  # s1 ends early.
    page = run("model=ridge", "validation=rolling", "steps=2", data=PANEL)
    made = predictions_of("ridge").query("group != 's0'")
    mase = ((made["actual"] - made["predicted"]).abs() / made["mase_scale"]).groupby(made["group"])
    by_series = drawn(page, "by_series").query("model == 'ridge'").set_index("name")["error"]
    assert by_series.to_dict() == pytest.approx(mase.mean().to_dict(), rel=1e-5)
    by_step = drawn(page, "by_step").query("name == 'ridge'")["error"]
    overall = np.average(by_step, weights=made.groupby("step").size())
    assert overall == pytest.approx(mase.mean().mean(), rel=1e-5)
    assert "Without the 1 series that the ranking leaves out." in text_of(page, "by_period")
    assert "MASE differs from the one that ranks" in text_of(page, "scores")


def test_series_on_dates_of_their_own_are_lined_up_at_their_ends(run):
    frame = panel(3, 48)
    ends = frame["g"].map({"s0": 48, "s1": 40, "s2": 30})
    frame[frame.groupby("g").cumcount() < ends].to_csv("panel.csv", index=False)
    aligned = ["validation=rolling", "validation.align=end", "validation.last=4"]
    page = run("model=ridge", "metric=mae", *aligned, data=PANEL)
    by_period = drawn(page, "by_period")
    name = by_period["name"].iloc[0]
    made = predictions_of(name.removesuffix(" *")).sort_values("time")
    errors = (made["actual"] - made["predicted"]).abs().groupby(made.groupby("group").cumcount())
    by_period = by_period[by_period["name"] == name]
    assert by_period["key"].tolist() == [-3, -2, -1, 0]
    np.testing.assert_allclose(by_period["error"], errors.mean(), rtol=1e-5)
    # One series' training dates beside another's test dates would look like a leak.
    assert "time" not in drawn(page, "folds")


def test_paths_are_drawn_whole_unless_they_overlap(run):
    hours = pd.date_range("2024-03-10", periods=24 * 24, freq="h", tz="Europe/Berlin")
    values = np.random.default_rng(0).normal(size=len(hours))
    pd.DataFrame({"t": hours, "y": values}).to_parquet("t.parquet")
    data = ["--data", "t.parquet", "--time", "t", "--target", "y"]
    day_ahead = ["model=naive", "validation=rolling", "steps=13-36"]
    page = run(*day_ahead, "validation.step=1D", data=data)
    actual = drawn(page, "forecasts").query("name == 'actual values'")
    assert len(actual) == len(predictions_of("naive"))
    assert "Steps 13 to 36 from each origin." in text_of(page, "forecasts")
    page = run(*day_ahead, "validation.step=6", data=data, out="b")
    assert "At step 36." in text_of(page, "forecasts")


@pytest.mark.usefixtures("no_figures")
def test_a_run_without_the_newer_columns_gets_its_charts_and_tables(run, cli):
    panel().to_csv("panel.csv", index=False)
    run("model=ridge", "metric=scaled_rmse", data=PANEL)
    made = pd.read_parquet("a/predictions.parquet")
    made.drop(columns=["loss", "series_weight", "rmsse_scale"]).to_parquet("a/predictions.parquet")
    for name, newer in {"tests": "t|unit", "summary": "(rmsse|wape|smape|bias|wql|sql).*"}.items():
        table = pd.read_csv(f"a/{name}.csv")
        table.loc[:, ~table.columns.str.fullmatch(newer)].to_csv(f"a/{name}.csv", index=False)
    assert cli("report", "a").status == 0
    page = Path("report/report.html").read_text("utf-8")
    assert all(len(drawn(page, name)) for name in ("by_period", "by_series", "tests"))
    assert "WAPE" not in text_of(page, "scores")


@pytest.mark.usefixtures("no_figures")
def test_quantile_scores_on_different_levels_are_not_ranked_together(run, cli):
    for out, levels in {"a": "[0.1,0.9]", "b": "[0.1,0.9]", "c": "[0.5]"}.items():
        run("model=ridge", "validation=rolling", "metric=wql", f"quantiles={levels}", out=out)
    assert cli("report", "a", "b", "c").status == 0
    (merged,) = Path("report/tables").glob("0_merged*.md")
    assert {row[1] for row in cells(merged.read_text("utf-8"))[1:]} == {"a", "b"}
