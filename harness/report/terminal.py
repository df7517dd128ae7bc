"""The terminal: each question, a table with the schemes side by side, and the verdict."""

import math
import os
import time
from collections.abc import Sequence
from io import StringIO

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from outsample.data_contracts.wording import printable
from outsample.report.searches import search_sentences, search_tables
from outsample.report.verdict import (
    entrant,
    footnotes,
    leading_contrast,
    maybe,
    number,
    p_value,
    percent,
    shown_scheme,
    verdict,
)
from outsample.scoring.answers import Answer
from outsample.scoring.compare import Row
from outsample.scoring.results import Result

MOST_ROWS = 25
LOG_SECONDS = 30
FILE_WIDTH = 160


def plain(text: object, style: str = "") -> Text:
    """A user's text, which is never read as markup or as a terminal's control codes."""
    return Text(printable(text), style)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has seen enough. The run goes on, and writes its files."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def make_console(stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = FILE_WIDTH
    return console


def say(console: Console, text: object, style: str = "") -> None:
    """One sentence. In a file or a pipe it stays on one line."""
    console.print(plain(text, style), soft_wrap=not console.is_terminal)


def print_answer(console: Console, answer: Answer) -> None:
    console.print(_table(answer))
    for headings, rows in search_tables(answer):
        table = empty_table(headings)
        for row in rows:
            table.add_row(*map(plain, row))
        console.print(table)
    for sentence in (*verdict(answer), *search_sentences(answer)):
        say(
            console,
            sentence,
            "bold red" if sentence.startswith(("LEAKY", "WARNING", "FAILED")) else "",
        )
    for note in footnotes(answer):
        say(console, note, "dim")
    console.print()


def print_frame(console: Console, frame: pd.DataFrame) -> None:
    """The first rows of a table."""
    more = f"{len(frame) - MOST_ROWS:,} more rows" if len(frame) > MOST_ROWS else None
    head, table = frame.head(MOST_ROWS), empty_table(list(frame.columns), more)
    columns = [
        values.map(number, na_action="ignore") if values.dtype.kind == "f" else values.astype(str)
        for _, values in head.items()
    ]
    for row in zip(*(values.fillna("") for values in columns), strict=True):
        table.add_row(*map(plain, row))
    console.print(table)


def as_text(answers: Sequence[Answer]) -> str:
    console = Console(
        file=(text := StringIO()), width=FILE_WIDTH, force_jupyter=False, color_system=None
    )
    for answer in answers:
        say(console, answer.question)
        print_answer(console, answer)
    return text.getvalue().rstrip()


class TerminalWatcher:
    """Results on standard output, and progress on standard error."""

    def __init__(self, cells: int) -> None:
        self.out, self.err = make_console(), make_console(stderr=True)
        columns = TextColumn("Cells"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self.bar = Progress(
            *columns, console=self.err, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self.task = self.bar.add_task("", total=cells)
        self.started = self.logged = time.monotonic()

    def asking(self, question: str) -> None:
        say(self.out, question, "bold")
        self.progressed(0)

    def progressed(self, cells: float) -> None:
        self.bar.advance(self.task, cells + 1e-9)
        now = time.monotonic()
        if self.err.is_terminal:
            self.bar.start()
        elif now - self.logged > LOG_SECONDS:
            self.logged, done = now, self.bar.tasks[0]
            say(
                self.err,
                f"{done.completed:,.0f} of {done.total:,.0f} cells in {now - self.started:.0f} s",
            )

    def failed(self, result: Result) -> None:
        cell = " ".join(f"{key}={value}" for key, value in result.cell.labels.items())
        say(self.err, f"Failed: {cell}: {result.reason}", "red")

    def answered(self, answer: Answer) -> None:
        self.close()
        print_answer(self.out, answer)

    def close(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()


def empty_table(headings: Sequence[str], caption: str | None = None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, caption=caption, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(headings):
        table.add_column(plain(heading), justify="right" if at else "left", overflow="fold")
    return table


def _table(answer: Answer) -> Table:
    summary, lead = answer.comparison.summary, shown_scheme(answer)
    cells = {(entrant(row), row["validation"]): row for row in summary}
    schemes = {
        row["validation"]: row["leaky"]
        for row in sorted(summary, key=lambda r: r["validation"] != lead)
    }
    contrast = {entrant(row): row for row in leading_contrast(answer)}
    leaders = {name: cells.get((name, lead), {}) for name, _ in cells}
    names = sorted(leaders, key=lambda name: leaders[name].get("rank", math.inf))
    shown = [
        name for at, name in enumerate(names) if at < MOST_ROWS or leaders[name].get("baseline")
    ]
    score = "scaled_rmse" if answer.scaled else "rmse"
    like = next((row[score] for name in names if (row := leaders[name]).get(score)), None)
    intervals = any(not math.isnan(row.get("coverage", math.nan)) for row in leaders.values())

    more = f"{len(names) - len(shown):,} more in summary.csv" if len(shown) < len(names) else None
    headings = [
        f"{'Scaled ' * answer.scaled}RMSE\n{scheme}{' (LEAKY)' * leaky}"
        for scheme, leaky in schemes.items()
    ]
    tested = any(row.get("beats_baselines") for row in leaders.values())
    headings += ["Skill"] + ["p"] * tested + ["Coverage"] * intervals
    headings += ["Optimism\n(95% interval)", "Rank →\nrandom"] * bool(contrast)
    table = empty_table(["Model", *headings], more)
    for name in shown:
        row = leaders[name]
        values = [error_text(cells.get((name, scheme)), score, like) for scheme in schemes]
        values.append(maybe(row, "skill", percent))
        values += [maybe(row, "p_baselines", p_value) * bool(row.get("beats_baselines"))] * tested
        values += [maybe(row, "coverage", percent)] * intervals
        values += flattery_texts(contrast.get(name)) if contrast else []
        style = "dim" if row.get("baseline") else "bold" if row.get("rank") == 1 else ""
        table.add_row(plain(name + " *" * bool(row.get("marks"))), *map(plain, values), style=style)
    return table


def error_text(row: Row | None, score: str, like: float | None) -> str:
    if row is None or row["status"] != "ok":
        return "" if row is None else "failed" if row["status"] == "failed" else "n/a"
    spread = row[f"{score}_sd"]
    return number(row[score], like) + (
        f" ± {number(spread, like)}" if spread > 1e-9 * row[score] else ""
    )


def flattery_texts(row: Row | None) -> list[str]:
    if row is None:
        return ["", ""]
    optimism = maybe(row, "optimism", percent)
    if row["low"] < row["high"] - 1e-9:
        optimism += f" ({percent(row['low'])}, {percent(row['high'])})"
    return [optimism, f"{row['rank_honest']} → {row['rank_random']}"]
