"""A self-contained HTML page of sentences, sortable tables and charts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from outsample import __version__
from outsample.data_contracts.wording import printable
from outsample.report import vega
from outsample.report.charts import THEME, Chart

ALARMS = ("LEAKY", "WARNING", "FAILED", "REFUSED")
"""A sentence that starts with one of these is shown in red."""


@dataclass(frozen=True)
class Entry:
    """One cell of a listing."""

    text: str
    value: float = math.nan
    """What it sorts by, if not its text."""
    mark: str = ""
    """Signs that follow as a superscript."""
    strong: bool = False
    alarm: bool = False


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

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [
            any(not math.isnan(row[at].value) for row in self.rows)
            for at in range(len(self.headings))
        ]


@dataclass(frozen=True)
class Section:
    title: str
    sentences: Sequence[str] = ()
    """What to conclude, shown first."""
    blocks: Sequence[Chart | Listing] = ()
    notes: Sequence[str] = ()
    """Small print, under the first block."""
    folded: bool = False
    """Whether it shows only its title until it is opened."""


def figure(value: float | None, write: Callable[[float], str], **keys: Any) -> Entry:
    """A number as an entry, which is empty if the number is missing."""
    if value is None or math.isnan(value):
        return Entry("")
    return Entry(write(value), float(value), **keys)


def listing(name: str, title: str, columns: Columns, caption: str = "") -> Listing:
    """From columns by heading. Those with no text at all are left out."""
    entries = {
        heading: [Entry(entry) if isinstance(entry, str) else entry for entry in column]
        for heading, column in columns.items()
    }
    entries = {heading: own for heading, own in entries.items() if any(e.text for e in own)}
    return Listing(name, title, list(entries), list(zip(*entries.values(), strict=True)), caption)


def render_page(title: str, sections: Sequence[Section], kicker: str = "") -> str:
    """`title` names the page in the browser, and `kicker` is a small line above the sections."""
    charted = any(isinstance(block, Chart) for section in sections for block in section.blocks)
    template = _templates().get_template("page.html")
    return template.render(
        title=title,
        kicker=kicker,
        sections=sections,
        theme=THEME,
        script=Markup(vega.script() if charted else ""),
        version=__version__,
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.tests["chart"] = lambda block: isinstance(block, Chart)
    templates.tests["alarming"] = lambda sentence: sentence.startswith(ALARMS)
    templates.tests["finite"] = math.isfinite
    return templates
