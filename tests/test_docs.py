"""The docs: their examples run from an empty folder, and their links and names are real."""

import doctest
import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from making import row_of, write

import outsample

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page):
    """Each fenced block's language, the file that its first line names, and its text."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M):
        named = re.match(r"# (conf/\S+)\n", body)
        yield language, named and named[1], body


def follow(page, cli, define=False):
    """Write a page's files, and run its code and commands. Return the names that the code defines.

    With `define`, the code can also use the names in the page's Python files.
    """
    names = {}
    for language, file, body in blocks(page):
        if file:
            write(file, body)
        if language == "python" and (define or not file):
            exec(body, names)
        elif not file:
            for command in body.splitlines():
                done = cli(*shlex.split(command)[1:])
                assert done.status == 0, (command, done.out, done.err)
    return names


def test_the_tutorials(cli, folder):
    pytest.importorskip("lightgbm")
    names = follow("start/tutorials.md", cli)

    forecast = pd.read_csv("year/forecast.csv", parse_dates=["time"])
    assert forecast.groupby("group").size().to_dict() == {"North": 12, "South": 12}
    planned = pd.read_csv("sales.csv", parse_dates=["Month"]).query("Month >= '2026'")
    month = pd.Series(list(range(96, 108)) * 2, planned.index)
    season = 12 * np.sin(planned["Month"].dt.month * np.pi / 6)
    expected = planned["Shop"].map({"North": 1, "South": 3}) * (
        200 + 0.4 * month + season - 20 * planned["Price"]
    )
    assert list(forecast["predicted"]) == pytest.approx(list(expected), rel=0.1)
    assert forecast[["low", "high"]].notna().all(axis=None)
    assert (
        row_of(pd.read_csv("boosted/scores.csv"), model="lightgbm", optimizer="random")["skill"] > 0
    )
    assert row_of(pd.read_csv("network/summary.csv"), model="gru")["rmse_sd"] > 0
    assert (
        row_of(names["result"].summary, model="HuberRegressor", validation="rolling")["skill"] > 0
    )


@pytest.mark.parametrize("page", sorted(path.name for path in ROOT.glob("docs/extending/*.md")))
def test_the_pages_on_extending(page, cli, folder):
    follow(f"extending/{page}", cli, define=True)


def test_the_example_files_work_together(cli):
    extending = ("extending/model.md", "extending/scheme.md", "extending/metric.md")
    for page in (*extending, "reference/commands.md"):
        for _, file, body in blocks(page):
            if file:
                write(file, body)
    quick = ["validation=holdout,alternate", "horizon=1", "seed=0", "metric=pinball", "out=out"]
    assert cli("run", "-m", "experiment=macro", "model=lasso,svr", *quick).status == 0
    contrast = pd.read_csv("out/contrast.csv")
    assert {"lasso(alpha=1)", "svr"} <= set(contrast["model"])
    assert set(contrast["validation"]) == {"alternate"}
    assert set(contrast["metric"]) == {"pinball"}


def test_the_python_reference_names_everything_public():
    text = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    assert [name for name in outsample.__all__ if f"`{name}`" not in text] == []


@pytest.mark.parametrize("name", ["evaluate", "backtest", "splitter"])
def test_the_python_reference_lists_each_parameter(name):
    text = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    section = text.partition(f"## `{name}`\n")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"^\| (.*?) \|", section, re.M))
    listed = re.findall(r"`\**(\w+)`", first_column)
    assert sorted(listed) == sorted(inspect.signature(getattr(outsample, name)).parameters)


def test_the_architecture_page_names_files_that_exist():
    text = (ROOT / "docs/developing/architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(\w+/[\w/.]*)`", text)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("name", ["evaluate", "backtest", "splitter", "Metric", "History", "Split"])
def test_the_examples_in_the_public_docstrings(name, folder):
    public = getattr(outsample, name)
    (examples,) = doctest.DocTestFinder(recurse=False).find(
        public, globs=vars(inspect.getmodule(public))
    )
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert (failed, attempted > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
