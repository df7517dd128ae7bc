"""The docs: their tutorials run from an empty folder, and their links lead somewhere."""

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


def test_the_tutorials(cli, folder):
    pytest.importorskip("lightgbm")
    names = {}
    for language, file, body in blocks("start/tutorials.md"):
        if file:
            write(file, body)
        elif language == "python":
            exec(body, names)
        else:
            for command in body.splitlines():
                done = cli(*shlex.split(command)[1:])
                assert done.status == 0, (command, done.out, done.err)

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


def test_the_example_files_of_the_reference_pages_work(cli):
    for page in ("reference/models.md", "reference/commands.md"):
        for _, file, body in blocks(page):
            if file:
                write(file, body)
    write("conf/validation/alternate.yaml", "_target_: alternate.Alternate")
    quick = ["validation=holdout,alternate", "horizon=1", "seed=0", "out=out"]
    assert cli("run", "-m", "experiment=macro", "model=lasso,svr", *quick).status == 0
    contrast = pd.read_csv("out/contrast.csv")
    assert {"lasso(alpha=1)", "svr"} <= set(contrast["model"])
    assert set(contrast["validation"]) == {"alternate"}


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
