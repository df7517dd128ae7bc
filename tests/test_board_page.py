"""The leaderboard's pages, with the sortable one opened in a real browser."""

from contextlib import chdir

import pytest
from making import monthly
from test_html import HOSTILE, browser, visit  # noqa: F401

from outsample.cli import main

NAME, AUTHOR, NOTE = "<img src=x>|[a](b)", HOSTILE[0], HOSTILE[1]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("board")):
        for seed, name in enumerate([NAME, "b", "c"]):
            monthly(seed=seed).to_csv(f"{name}.csv", index=False)
            data = ["--data", f"{name}.csv", "--target", "y", "--time", "t"]
            assert main(["run", "-m", *data, "model=ridge,ols", f"out=run{seed}"]) == 0
            assert (
                main(["leaderboard", "add", f"run{seed}", "--author", AUTHOR, "--note", NOTE]) == 0
            )
        assert main(["leaderboard", "build"]) == 0
    return folder / "leaderboard"


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_the_window_and_hostile_names_stay_text(visit, board, width):  # noqa: F811
    page = visit(board / "index.html", width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (page.title(), page.locator("img").count()) == ("outsample leaderboard", 0)
    assert all(text in page.locator("main").inner_text() for text in (NAME, AUTHOR, NOTE))
    assert page.locator("[data-name=across] tbody tr").count() == 6


def test_a_click_on_a_heading_sorts_the_ranking(visit, board):  # noqa: F811
    table = visit(board / "index.html").locator("[data-name=ranking] table").first

    def column(at):
        return table.locator(f"tbody td:nth-child({at})").all_text_contents()

    ranked = list(map(float, column(3)))
    assert ranked == sorted(ranked)
    table.get_by_role("button", name="Model").click()
    assert column(2) == sorted(column(2))
    for expected in (ranked, ranked[::-1]):
        table.get_by_role("button", name="RMSE").click()
        assert list(map(float, column(3))) == expected


def test_hostile_names_stay_text_in_the_readme(board):
    text = (board / "README.md").read_text(encoding="utf-8").partition("-->")[2]
    assert "<" not in text
    assert r"&lt;img src=x&gt;\|\[a\](b)" in text
