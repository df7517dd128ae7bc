"""Export a report's figures and tables as files for a paper."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from outsample.data_contracts.wording import printable
from outsample.report.charts import Chart, save_charts
from outsample.report.document import Entry, Item, Listing, Section
from outsample.report.markdown import markdown_table, markdown_text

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


@dataclass(frozen=True)
class Export:
    """The text files and charts to write under figures/ and tables/, keyed by relative path."""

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
    """Collect the sections' charts and tables as files to export, without writing them yet.

    A file's name starts with its question's number, or with 0 for the overview.
    """
    charts, tables, seen = dict[str, Chart](), dict[str, Listing](), Counter[str]()
    for number, section in enumerate(sections, start=int(len(sections) == 1)):
        for block in (block for block in section.blocks if not isinstance(block, Item)):
            seen[stem := f"{number}_{block.name}"] += 1
            if seen[stem] > 1:
                stem += f"_{seen[stem]}"
            if isinstance(block, Chart):
                charts[stem] = block
            else:  # Away from the page, a table has to say what it answers.
                question = re.sub(r"^\d+\. ", "", section.title) + " " if number else ""
                tables[stem] = replace(block, title=question + block.title)
    captions = [f"- `{stem}`: {markdown_text(_caption(chart))}\n" for stem, chart in charts.items()]
    texts = {"figures/captions.md": "".join(captions)}
    for stem, table in tables.items():
        texts |= {f"tables/{stem}.md": _as_markdown(table), f"tables/{stem}.tex": as_latex(table)}
    figures = {f"figures/{stem}.{end}": chart for stem, chart in charts.items() for end in FORMATS}
    return Export(texts, figures, len(charts), len(tables))


def _as_markdown(table: Listing) -> str:
    return f"{markdown_table(table)}\n\n{markdown_text(_caption(table))}\n"


def as_latex(table: Listing) -> str:
    """Render a report table as LaTeX, which needs the booktabs and graphicx packages."""

    def cell(entry: Entry, numeric: bool) -> str:
        text = _latex(entry.text)
        text = re.sub(r"-(?=\d)(?<!e-)", "$-$", text) if numeric else text
        mark = rf"\textsuperscript{{{_latex(entry.mark)}}}" if entry.mark else ""
        return (rf"\textbf{{{text}}}" if entry.strong else text) + mark

    numeric = table.numeric
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(_caption(table))}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('r' if is_number else 'l' for is_number in numeric)}}}",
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
    """Return a chart's or table's full caption: its title as a sentence, then its caption text."""
    return re.sub(r"(?<!\?)$", ".", block.title) + f" {block.caption}"


def _latex(text: str) -> str:
    """Escape text for LaTeX, on one line."""
    return " ".join(printable(text).split()).translate(_LATEX)
