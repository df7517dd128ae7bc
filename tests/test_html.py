"""The pages, opened in a real browser."""

import re
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

from outsample.cli import main

HOSTILE = [
    "<script>document.title='hit'</script>",
    "</script><img src=x>",
    "=1+1",
    "${x}",
    "温度",
    "a.b[0] \\ \"'",
    "constructor",
    "__proto__",
]
QUICK = ["cache=false", "workers=1"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if path is None:
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield opened
        opened.close()


@pytest.fixture
def visit(browser):
    """Opens a page and waits for its charts. Anything logged or requested fails the test."""
    context, faults = browser.new_context(offline=True), []

    def call(path, width=1280):
        page, address = context.new_page(), path.as_uri()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda asked: asked.url == address or faults.append(asked.url))
        page.goto(address)
        for title in page.locator("details:not([open]) summary").element_handles():
            title.click()
        for chart in page.locator(".chart").all():
            chart.scroll_into_view_if_needed()
            chart.locator("svg .role-mark > *").first.wait_for(state="attached", timeout=20_000)
        return page

    yield call
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs of a panel with hostile names, of separate rows, and of several optimizers."""
    folder, random = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    panel = pd.DataFrame(
        {
            "when": np.tile(pd.period_range("2018-01", periods=60, freq="M").astype(str), 8),
            "a.b[0]": np.repeat(HOSTILE, 60),
            HOSTILE[1]: (random.normal(size=(8, 60)).cumsum(axis=1) + 50).ravel(),
        }
    )
    rows = pd.DataFrame(random.normal(size=(80, 8)), columns=HOSTILE)
    rows["y"] = rows.to_numpy() @ np.arange(8) + random.normal(size=80)
    with chdir(folder):
        panel.to_csv("panel.csv", index=False)
        rows.to_csv("rows.csv", index=False)
        series = ["--data", "panel.csv", "--time", "when", "--group", "a.b[0]"]
        series += ["--target", HOSTILE[1]]
        separate = ["--data", "rows.csv", "--target", "y", "model=ridge"]
        search = ["optimizer=random,gwo,woa", "search.over=features", "search.budget=40"]
        for words in (
            [*series, "model=ridge,ols", "steps=2,3", "seed=0,1", "interval=0.8", "out=panel"],
            [*series, "model=ridge", "validation=rolling", "steps=3", "validation.step=3",
             "metric=wql", "interval=0.9", "out=quantiles"],
            [*separate, *search, "validation=random_holdout", "seed=range(4)", "out=search"],
            [*series, "model=ridge", "validation=rolling", "validation.leaks=[no_test_set]",
             "out=leaky"],
        ):  # fmt: skip
            assert main(["run", "-m", *words, *QUICK]) == 0
        assert main(["inspect", *series]) == 0
        assert main(["inspect", "rows.csv", "--target", HOSTILE[5]]) == 0
    return folder


def names(page):
    return set(page.eval_on_selector_all("figure", "all => all.map(one => one.dataset.name)"))


def chart_text(page, name):
    texts = page.locator(f"[data-name={name}] svg text").all_text_contents()
    return [text.strip() for text in texts]


@pytest.mark.parametrize("width", [1280, 360])
def test_a_run_opens_with_its_verdict_and_draws_its_charts_within_the_window(visit, runs, width):
    page = visit(runs / "panel/report.html", width)
    assert "best baseline" in page.locator(".verdict").first.inner_text()
    assert page.locator(".verdict").first.evaluate("one => one.offsetTop") < 200
    assert names(page) >= {
        *("results", "contrast", "optimism", "forecasts", "by_period", "by_step", "by_series"),
        *("folds", "tests", "confidence_set", "seeds", "horizons"),
    }
    assert {"rolling", "random", "ridge"} <= set(chart_text(page, "contrast"))
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("width", [1280, 360])
def test_quantiles_are_drawn_as_bands_and_against_the_diagonal(visit, runs, width):
    page = visit(runs / "quantiles/report.html", width)
    assert {"10% to 90%", "40% to 60%"} <= set(chart_text(page, "forecasts"))
    assert {"ridge", "Observed share"} <= set(chart_text(page, "calibration"))
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_hostile_names_stay_text(visit, runs):
    page = visit(runs / "panel/report.html")
    assert page.title() == "panel: outsample report"
    assert page.locator("img").count() == 0
    assert HOSTILE[1] in page.locator("h2").nth(1).inner_text()
    assert set(HOSTILE[1:]) <= set(chart_text(page, "by_series"))


def test_a_search_shows_its_optimizers_and_features(visit, runs):
    page = visit(runs / "search/report.html")
    assert names(page) >= {"convergence", "violins", "radar", "parallel", "stability", "estimates"}
    assert set(HOSTILE[1:]) <= set(chart_text(page, "stability"))


def test_leaky_results_are_marked_in_the_verdict_the_table_and_the_charts(visit, runs):
    page = visit(runs / "leaky/report.html")
    assert page.locator(".verdict .alarm").inner_text().startswith("LEAKY")
    assert "LEAKY" in page.locator("[data-name=results] thead").inner_text()
    for chart in page.locator("figure:has(.chart)").all():
        assert "LEAKY" in chart.locator("h3, svg").evaluate_all("a => a.map(e => e.textContent)+''")


def test_a_click_on_a_heading_sorts_by_number_or_by_name(visit, runs):
    table = visit(runs / "panel/report.html").locator("[data-name=results] table").first

    def after_click(heading):
        at = table.locator("th").all_inner_texts().index(heading)
        table.locator("th").nth(at).click()
        return table.locator(f"td:nth-child({at + 1})").all_inner_texts()

    assert after_click("Model") == [
        "drift",
        "naive",
        "ols",
        "recent_mean",
        "ridge",
        "seasonal_naive",
    ]
    rising = [int(re.match(r"-?\d+", text)[0]) for text in after_click("Skill")]
    falling = [int(re.match(r"-?\d+", text)[0]) for text in after_click("Skill")]
    assert rising == sorted(rising) == falling[::-1]
    assert rising[0] < rising[-1]


def test_a_profile_draws_the_target_by_time_and_category(visit, runs):
    page = visit(runs / "panel_profile.html", 360)
    assert names(page) == {"columns", "over_time", "spread", "by_category"}
    assert HOSTILE[1] in chart_text(page, "spread")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_profile_draws_correlations_and_scatter_plots_of_hostile_columns(visit, runs):
    page = visit(runs / "rows_profile.html")
    assert page.locator("tbody td:first-child").all_inner_texts() == [*HOSTILE, "y"]
    assert set(HOSTILE[1:]) <= set(chart_text(page, "correlations"))
    assert HOSTILE[5] in chart_text(page, "scatter")


def test_merged_runs_open_as_one_page(visit, runs, monkeypatch):
    monkeypatch.setattr("outsample.report.vega.export", lambda *_: None)
    folders = [str(runs / name) for name in ("panel", "search", "leaky")]
    assert main(["report", *folders, "--out", str(runs / "merged")]) == 0
    page = visit(runs / "merged/report.html")
    assert page.locator("[data-name=results]").count() == 4
    assert (
        "LEAKY: a leak is switched on in question 4" in page.locator(".verdict").first.inner_text()
    )
