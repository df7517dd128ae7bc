"""A document for people: sections of sentences, tables and charts, in no particular medium.

`terminal`, `markdown` and `page` each render it.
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
    """One cell of a listing."""

    text: str
    value: float = math.nan
    """What it sorts by, if not its text."""
    mark: str = ""
    """Signs that follow as a superscript."""
    strong: bool = False
    faint: bool = False
    alarm: bool = False
    legend: tuple[str, ...] = ()
    """Sentences that explain its signs. They go into the listing's caption."""


Columns = dict[str, Sequence[Entry | str]]


@dataclass(frozen=True)
class Listing:
    """A table for people to read."""

    name: str
    """The stem of its exported files."""
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    caption: str = ""
    expendable: Sequence[str] = ()
    """The headings of the columns that a narrow terminal loses, in this order."""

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
    """What to conclude."""
    blocks: Sequence[Block] = ()
    notes: Sequence[Sentence] = ()
    """The small print."""
    folded: bool = False
    """Whether a page shows only its title until it is opened."""


def is_warning(sentence: Sentence) -> bool:
    return isinstance(sentence, Note) and sentence.severity == "warning"


def figure(value: float | None, write: Callable[[float], str], **keys: Any) -> Entry:
    """Make an entry of a number. It is empty if the number is missing."""
    if value is None or math.isnan(value):
        return Entry("")
    return Entry(write(value), float(value), **keys)


def listing(name: str, title: str, columns: Columns, caption: str = "") -> Listing:
    """Make a listing from columns by heading. Those with no text at all are left out."""
    entries = {
        heading: [Entry(entry) if isinstance(entry, str) else entry for entry in column]
        for heading, column in columns.items()
    }
    shown = {heading: column for heading, column in entries.items() if any(e.text for e in column)}
    legend = dict.fromkeys(line for column in shown.values() for e in column for line in e.legend)
    rows = list(zip(*shown.values(), strict=True))
    return Listing(name, title, list(shown), rows, " ".join([caption, *legend]).strip())
