"""An audit's sections for the terminal, and as Markdown."""

from collections.abc import Iterator
from itertools import groupby

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from outsample.audit.result import Audit
from outsample.audit.verdict import (
    evidence_lines,
)
from outsample.report.audit import FINDINGS, leakage_type, sections, told, words
from outsample.report.export import markdown_text
from outsample.report.page import Entry, Listing
from outsample.report.terminal import plain, say

STYLES = {"found": "bold red", "needs judgement": "bold yellow", "not checked": "dim"}


def print_audit(console: Console, audit: Audit) -> None:
    say(console, audit.title, "bold")
    for section in sections(audit):
        console.print()
        say(console, section.title, "bold underline")
        for sentence in section.sentences:
            say(console, sentence)
        for block in (block for block in section.blocks if isinstance(block, Listing)):
            if block.name == FINDINGS:
                _print_findings(console, audit)
            else:
                console.print(_rich_table(block))
        for note in section.notes:
            say(console, note, "dim")


def markdown(audit: Audit) -> str:
    *body, verdict = sections(audit)
    lines = [f"# {markdown_text(audit.title)}", ""]
    for section in (verdict, *body):
        lines += [f"## {markdown_text(section.title)}", ""]
        lines += [line for sentence in section.sentences for line in (markdown_text(sentence), "")]
        for block in (block for block in section.blocks if isinstance(block, Listing)):
            lines += _markdown_findings(audit) if block.name == FINDINGS else _markdown_table(block)
            lines.append("")
        lines += [line for note in section.notes for line in (markdown_text(note), "")]
    return "\n".join(lines)


def _prose(audit: Audit) -> Iterator[tuple[str, str, list[str]]]:
    """The findings as each status and heading, with the lines under it."""
    for (check, status), group in groupby(told(audit), lambda one: (one.check, one.status)):
        own = list(group)
        kind = leakage_type(own[0])
        yield words(status), check + f" ({kind})" * bool(kind), evidence_lines(own)


def _print_findings(console: Console, audit: Audit) -> None:
    for status, heading, lines in _prose(audit):
        say(console, f"{status}: {heading}", STYLES.get(status, "green"))
        for line in lines:
            if console.is_terminal:
                console.print(Padding(plain(line), (0, 0, 0, 2), expand=False))
            else:
                say(console, f"  {line}")


def _text(entry: Entry) -> str:
    return f"{entry.text} {entry.mark}".strip()


def _rich_table(block: Listing) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading, numeric in zip(block.headings, block.numeric, strict=True):
        table.add_column(
            plain(heading.strip()), justify="right" if numeric else "left", overflow="fold"
        )
    for row in block.rows:
        table.add_row(*(plain(_text(entry), "red" * entry.alarm) for entry in row))
    return table


def _markdown_findings(audit: Audit) -> list[str]:
    return [
        line
        for status, heading, lines in _prose(audit)
        for line in (
            f"- **{status}:** {markdown_text(heading)}",
            *(f"  - {markdown_text(one)}" for one in lines),
        )
    ]


def _markdown_table(block: Listing) -> list[str]:
    rows = [
        [markdown_text(heading) for heading in block.headings],
        ["---:" if numeric else "---" for numeric in block.numeric],
        *([markdown_text(_text(entry)) for entry in row] for row in block.rows),
    ]
    return [f"| {' | '.join(row)} |" for row in rows]
