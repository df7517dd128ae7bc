"""The structure of a report: sections of sentences, tables and charts, in no output format.

The modules `terminal`, `markdown` and `page` each render it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from outsample.data_contracts.notes import Note
from outsample.report.charts import Chart

Sentence = str | Note


@dataclass(frozen=True)
class Entry:
    """One cell of a report's table: its text, and how to sort and style it."""

    text: str
    value: float = math.nan
    """The number that the table cell is sorted by. If it is NaN, the text is used."""
    mark: str = ""
    """Footnote symbols, such as †, that follow the text as a superscript."""
    strong: bool = False
    faint: bool = False
    alarm: bool = False
    legend: tuple[str, ...] = ()
    """Sentences that explain the cell's symbols. They are added to the table's caption."""


Columns = dict[str, Sequence[Entry | str]]


@dataclass(frozen=True)
class Listing:
    """A formatted table in a report, with its title, column headings, rows and caption."""

    name: str
    """The file name, without an extension, that the table's exported files are named after."""
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    caption: str = ""
    expendable: Sequence[str] = ()
    """The headings of the columns to drop, in this order, if the terminal is too narrow."""

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [
            any(not math.isnan(row[column].value) for row in self.rows)
            for column in range(len(self.headings))
        ]


@dataclass(frozen=True)
class Item:
    """A heading with a few lines under it, for text that is too long for a table."""

    label: Entry
    heading: str
    lines: Sequence[str]


Block = Chart | Listing | Item


@dataclass(frozen=True)
class Section:
    title: str
    sentences: Sequence[Sentence] = ()
    """The section's conclusions, as sentences for the reader."""
    blocks: Sequence[Block] = ()
    notes: Sequence[Sentence] = ()
    """Footnotes, which are shown less prominently at the end of the section."""
    folded: bool = False
    """Whether the HTML page shows the section collapsed to its title until it is opened."""


def is_warning(sentence: Sentence) -> bool:
    return isinstance(sentence, Note) and sentence.severity == "warning"


def figure(value: float | None, write: Callable[[float], str], **keys: Any) -> Entry:
    """Make a table cell for a number, formatted by `write`, or an empty one if it is missing."""
    if value is None or math.isnan(value):
        return Entry("")
    return Entry(write(value), float(value), **keys)


def listing(name: str, title: str, columns: Columns, caption: str = "") -> Listing:
    """Build a report table from a mapping of each heading to its column's cells.

    Columns with no text at all are left out.
    """
    entries = {
        heading: [Entry(entry) if isinstance(entry, str) else entry for entry in column]
        for heading, column in columns.items()
    }
    shown = {heading: column for heading, column in entries.items() if any(e.text for e in column)}
    legend = dict.fromkeys(line for column in shown.values() for e in column for line in e.legend)
    rows = list(zip(*shown.values(), strict=True))
    return Listing(name, title, list(shown), rows, " ".join([caption, *legend]).strip())
