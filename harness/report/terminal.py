"""Render a document in a terminal, or as plain text."""

import os
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from outsample.data_contracts.wording import printable
from outsample.report.document import Entry, Item, Listing, Section, Sentence, figure, is_warning
from outsample.report.numbers import number

MOST_ROWS = 25
FILE_WIDTH = 160


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Discard further output once a pipe's reader, such as `head`, has closed it.

        This lets the run finish instead of exiting.
        """
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def make_console(stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = FILE_WIDTH
    return console


def plain(text: object, style: str = "") -> Text:
    """Wrap a user's text so that it is never read as markup or as a terminal's control codes."""
    return Text(printable(text), style)


def say(console: Console, sentence: Sentence, style: str = "") -> None:
    """Print one sentence, in red if it is a warning. In a file or a pipe it stays on one line."""
    style = "bold red" if is_warning(sentence) else style
    console.print(plain(sentence, style), soft_wrap=not console.is_terminal)


def print_sections(
    console: Console, sections: Sequence[Section], most_rows: int | None = None
) -> None:
    """Print report sections without charts: the tables, then the conclusions and footnotes."""
    for section in sections:
        if section.title:
            say(console, section.title, "bold")
        for block in section.blocks:
            if isinstance(block, Item):
                _print_item(console, block)
            elif isinstance(block, Listing):
                if block.title and sum(isinstance(b, Listing) for b in section.blocks) > 1:
                    say(console, block.title, "italic")
                print_listing(console, block, most_rows)
        for sentence in section.sentences:
            say(console, sentence)
        for note in section.notes:
            say(console, note, "dim")
        console.print()


def print_listing(console: Console, listing: Listing, most_rows: int | None = None) -> None:
    """Print a report table and its caption. `most_rows` limits the number of rows shown."""
    rows = listing.rows[:most_rows]
    caption = listing.caption
    if more := len(listing.rows) - len(rows):
        caption = f"{more:,} more rows. {caption}"
    widths = {
        heading: 2 + max([6, *(len(row[column].text) for row in rows)])
        for column, heading in enumerate(listing.headings)
    }
    for heading in listing.expendable if console.is_terminal else listing.expendable[:1]:
        if sum(widths.values()) > console.width:
            widths.pop(heading, None)
    shown = [column for column, heading in enumerate(listing.headings) if heading in widths]

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    numeric = listing.numeric
    for column in shown:
        justify = "right" if numeric[column] else "left"
        table.add_column(plain(listing.headings[column].strip()), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(_styled(row[column]) for column in shown))
    console.print(table)
    if caption:
        say(console, caption.strip(), "dim")


def print_frame(console: Console, frame: pd.DataFrame) -> None:
    """Print the first rows of a data frame."""
    head = frame.head(MOST_ROWS)
    columns = [
        [figure(value, number) for value in values]
        if values.dtype.kind == "f"
        else list(map(Entry, values.astype(str).fillna("")))
        for _, values in head.items()
    ]
    table = Listing("", "", list(frame.columns), list(zip(*columns, strict=True)))
    more = len(frame) - len(head)
    print_listing(console, replace(table, caption=f"{more:,} more rows") if more else table)


def _print_item(console: Console, item: Item) -> None:
    say(console, f"{item.label.text}: {item.heading}", _style(item.label))
    for line in item.lines:
        if console.is_terminal:
            console.print(Padding(plain(line), (0, 0, 0, 2), expand=False))
        else:
            say(console, f"  {line}")


def _styled(entry: Entry) -> Text:
    return plain(f"{entry.text} {entry.mark}" if entry.mark else entry.text, _style(entry))


def _style(entry: Entry) -> str:
    styles = {"bold": entry.strong, "dim": entry.faint, "red": entry.alarm}
    return " ".join(style for style, applies in styles.items() if applies)
