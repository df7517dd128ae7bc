"""Render a document as Markdown."""

import re
from collections.abc import Iterator, Sequence

from outsample.data_contracts.wording import printable
from outsample.report.document import Entry, Item, Listing, Section

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_document(first: Section, others: Sequence[Section]) -> str:
    """Render report sections as one Markdown document, leaving out their charts.

    The title of `first` is the main heading, and the titles of `others` are subheadings.
    """
    paragraphs = [
        *_paragraphs(first, "#"),
        *(p for other in others for p in _paragraphs(other, "##")),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def markdown_table(table: Listing) -> str:
    """Render a report table's headings and rows as Markdown, without its title and caption."""

    def cell(entry: Entry) -> str:
        text = markdown_text(entry.text)
        return (f"**{text}**" if entry.strong else text) + entry.mark

    rows = [
        list(map(markdown_text, table.headings)),
        ["---:" if numeric else ":---" for numeric in table.numeric],
        *(list(map(cell, row)) for row in table.rows),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown_text(text: object) -> str:
    """Put text on one line, and escape what Markdown would take for markup, HTML or a link."""
    line = " ".join(printable(text).split())
    line = re.sub(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", line)
    return re.sub(r"^(\d*)([-+=.)])(?= |[-=]|$)", r"\1\\\2", line).translate(_ENTITIES)


def _paragraphs(section: Section, hashes: str) -> Iterator[str]:
    yield f"{hashes} {markdown_text(section.title)}"
    yield from map(markdown_text, section.sentences)
    for block in section.blocks:
        if isinstance(block, Item):
            heading = f"- **{markdown_text(block.label.text)}:** {markdown_text(block.heading)}"
            yield "\n".join([heading, *(f"  - {markdown_text(line)}" for line in block.lines)])
        elif isinstance(block, Listing):
            if block.title and len(section.blocks) > 1:
                yield f"### {markdown_text(block.title)}"
            yield from (markdown_table(block), markdown_text(block.caption))
    yield "\n".join(f"- {markdown_text(note)}" for note in section.notes)
