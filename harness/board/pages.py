"""A leaderboard's sections in the terminal, as `README.md` and as `index.html`."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from outsample.board.fill import read_plan
from outsample.board.folder import Board
from outsample.board.report import board_sections
from outsample.report.export import as_markdown, markdown_text
from outsample.report.page import ALARMS, Listing, Section, render_page
from outsample.report.terminal import empty_table, plain, say
from outsample.runs.output_folder import require_generated, write_whole

MADE_BY = "Made by outsample leaderboard build"
PAGES = ("README.md", "index.html")
NARROW_WITHOUT = ("Added", "Seconds", "Seeds", "Fits", "Under random", "Own choices", "Optimism")
"""The columns that a narrow terminal loses, in this order."""


def board_pages(board: Board) -> dict[Path, str]:
    """Each page's text, which depends on the entries and not on the day or the machine."""
    sections = board_sections(board, read_plan(board.folder))
    texts = _readme(sections), render_page("outsample leaderboard", sections, MADE_BY)
    return {board.folder / name: text for name, text in zip(PAGES, texts, strict=True)}


def stale_pages(board: Board) -> list[Path]:
    return [path for path, text in board_pages(board).items() if _text(path) != text]


def check_pages(folder: Path) -> None:
    """Refuse a board whose pages would replace someone's own files."""
    require_generated([folder / name for name in PAGES], MADE_BY)


def write_pages(board: Board) -> list[Path]:
    pages = board_pages(board)
    check_pages(board.folder)
    for path, text in pages.items():
        write_whole(path, text)
    return list(pages)


def print_sections(console: Console, sections: Sequence[Section]) -> None:
    for section in sections:
        say(console, section.title, "bold")
        for sentence in section.sentences:
            say(console, sentence)
        for table in (block for block in section.blocks if isinstance(block, Listing)):
            if len(section.blocks) > 1:
                say(console, table.title, "italic")
            _print_listing(console, table)
        for note in section.notes:
            say(console, note, "bold red" if note.startswith(ALARMS) else "dim")
        console.print()


def _print_listing(console: Console, table: Listing) -> None:
    columns = {
        heading: [row[at].text + row[at].mark for row in table.rows]
        for at, heading in enumerate(table.headings)
    }
    for heading in NARROW_WITHOUT if console.is_terminal else ("Added",):
        if sum(max(6, *map(len, own)) + 2 for own in columns.values()) > console.width:
            columns.pop(heading, None)
    shown = empty_table(list(columns))
    shown.caption = plain(table.caption) if table.caption else None
    numeric = dict(zip(table.headings, table.numeric, strict=True))
    for column, heading in zip(shown.columns, columns, strict=True):
        column.justify = "right" if numeric[heading] else "left"
    for row in zip(*columns.values(), strict=True):
        shown.add_row(*map(plain, row))
    console.print(shown)


def _readme(sections: Sequence[Section]) -> str:
    parts = [f"<!-- {MADE_BY}. Do not edit. -->"]
    for at, section in enumerate(sections):
        parts.append(f"{'##' if at else '#'} {markdown_text(section.title)}")
        parts += map(markdown_text, section.sentences)
        if not at:
            parts.append("[index.html](index.html) has the same tables, sortable in a browser.")
        for table in (block for block in section.blocks if isinstance(block, Listing)):
            parts += [f"### {markdown_text(table.title)}"] * (len(section.blocks) > 1)
            parts += [as_markdown(table).partition("\n\n")[0], markdown_text(table.caption)]
        parts.append("\n".join(f"- {markdown_text(note)}" for note in section.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
