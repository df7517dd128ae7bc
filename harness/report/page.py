"""Render a document as a self-contained HTML page, with sortable tables and charts."""

import math
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from outsample import __version__
from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import printable
from outsample.report import vega
from outsample.report.charts import THEME, Chart
from outsample.report.document import Section, is_warning

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) in (str, Note) else value,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_TEMPLATES.tests["chart"] = lambda block: isinstance(block, Chart)
_TEMPLATES.tests["alarming"] = is_warning
_TEMPLATES.tests["finite"] = math.isfinite


def render_page(title: str, sections: Sequence[Section], kicker: str = "") -> str:
    """Render a page. `title` names it in the browser, and `kicker` is a small line at its top."""
    charted = any(isinstance(block, Chart) for section in sections for block in section.blocks)
    template = _TEMPLATES.get_template("page.html")
    return template.render(
        title=title,
        kicker=kicker,
        sections=sections,
        theme=THEME,
        script=Markup(vega.script() if charted else ""),
        version=__version__,
    )
