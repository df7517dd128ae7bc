"""Figures and tables as files for a paper."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from outsample.data_contracts.wording import printable
from outsample.report.charts import Chart, save_charts
from outsample.report.page import Entry, Listing, Section

FORMATS = ("pdf", "svg", "png")
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # At a row's start, these would belong to \\.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "→": r"$\rightarrow$",
        "²": r"$^2$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
        "–": "--",
    }
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


@dataclass(frozen=True)
class Export:
    """The files of figures/ and tables/, by their names, before any is drawn or written."""

    texts: dict[str, str]
    figures: dict[str, Chart]
    figure_count: int
    table_count: int

    def write(self, folder: Path) -> None:
        for name, text in self.texts.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        save_charts({folder / name: chart for name, chart in self.figures.items()})


def export(sections: Sequence[Section]) -> Export:
    """A file's name starts with its question's number, or with 0 for the overview."""
    charts, tables, seen = dict[str, Chart](), dict[str, Listing](), Counter[str]()
    for at, section in enumerate(sections, start=int(len(sections) == 1)):
        for block in section.blocks:
            seen[stem := f"{at}_{block.name}"] += 1
            stem += f"_{seen[stem]}" * (seen[stem] > 1)
            if isinstance(block, Chart):
                charts[stem] = block
            else:  # Away from the page, a table has to say what it answers.
                asked = re.sub(r"^\d+\. ", "", section.title) + " " if at else ""
                tables[stem] = replace(block, title=asked + block.title)
    captions = [f"- `{stem}`: {markdown_text(_caption(chart))}\n" for stem, chart in charts.items()]
    texts = {"figures/captions.md": "".join(captions)}
    for stem, table in tables.items():
        texts |= {f"tables/{stem}.md": as_markdown(table), f"tables/{stem}.tex": as_latex(table)}
    figures = {f"figures/{stem}.{end}": chart for stem, chart in charts.items() for end in FORMATS}
    return Export(texts, figures, len(charts), len(tables))


def as_markdown(table: Listing) -> str:
    def cell(entry: Entry) -> str:
        text = markdown_text(entry.text)
        return (f"**{text}**" if entry.strong else text) + entry.mark

    rows = [
        list(map(markdown_text, table.headings)),
        ["---:" if numeric else ":---" for numeric in table.numeric],
        *(list(map(cell, row)) for row in table.rows),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", markdown_text(_caption(table)), ""])


def as_latex(table: Listing) -> str:
    """For the booktabs and graphicx packages."""

    def cell(entry: Entry, numeric: bool) -> str:
        text = _latex(entry.text)
        text = re.sub(r"-(?=\d)(?<!e-)", "$-$", text) if numeric else text
        mark = rf"\textsuperscript{{{_latex(entry.mark)}}}" * bool(entry.mark)
        return (rf"\textbf{{{text}}}" if entry.strong else text) + mark

    numeric = table.numeric
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(_caption(table))}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('r' if own else 'l' for own in numeric)}}}",
            r"\toprule",
            " & ".join(map(_latex, table.headings)) + r" \\",
            r"\midrule",
            *(" & ".join(map(cell, row, numeric)) + r" \\" for row in table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
            "",
        ]
    )


def _caption(block: Chart | Listing) -> str:
    return f"{block.title}{'.' * (not block.title.endswith('?'))} {block.caption}"


def markdown_text(text: str) -> str:
    """On one line, with nothing that Markdown would take for markup, HTML or a link."""
    text = " ".join(printable(text).split())
    text = re.sub(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)
    return re.sub(r"^(\d*)([-+=.)])(?= |[-=]|$)", r"\1\\\2", text).translate(_ENTITIES)


def _latex(text: str) -> str:
    return " ".join(printable(text).split()).translate(_LATEX)
