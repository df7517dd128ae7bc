"""Render and write a leaderboard's pages, `README.md` and `index.html`."""

from collections.abc import Sequence
from pathlib import Path

from outsample.board.folder import Board
from outsample.board.report import board_sections
from outsample.report.document import Section
from outsample.report.markdown import markdown_document
from outsample.report.page import render_page
from outsample.runs.output_folder import require_generated, write_whole

MADE_BY = "Made by outsample leaderboard build"
PAGES = ("README.md", "index.html")


def board_pages(board: Board) -> dict[Path, str]:
    """Render a leaderboard's `README.md` and `index.html`, and return their text by path.

    The text does not depend on the date or the machine, so an unchanged board gives the same pages.
    """
    sections = board_sections(board)
    texts = _readme(sections), render_page("outsample leaderboard", sections, MADE_BY)
    return {board.folder / name: text for name, text in zip(PAGES, texts, strict=True)}


def stale_pages(board: Board) -> list[Path]:
    """List the pages that are missing, or differ from what the entries give now."""
    return [path for path, text in board_pages(board).items() if _text(path) != text]


def check_pages(folder: Path) -> None:
    """Raise an error if the folder has a README.md or index.html that outsample did not write."""
    require_generated([folder / name for name in PAGES], MADE_BY)


def write_pages(board: Board) -> list[Path]:
    pages = board_pages(board)
    check_pages(board.folder)
    for path, text in pages.items():
        write_whole(path, text)
    return list(pages)


def _readme(sections: Sequence[Section]) -> str:
    first, *others = sections
    link = "[index.html](index.html) has the same tables, sortable in a browser."
    return f"<!-- {MADE_BY}. Do not edit. -->\n\n{markdown_document(first, others)}\n{link}\n"


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
