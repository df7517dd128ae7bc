"""Show a run as it goes: results on standard output, and progress on standard error."""

import time
from dataclasses import replace

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from outsample.report.results import brief_section
from outsample.report.terminal import make_console, print_sections, say
from outsample.runs.run import Watcher
from outsample.scoring.results import CellResult
from outsample.scoring.task_result import TaskResult

LOG_SECONDS = 30
"""The seconds between progress lines when standard error is not a terminal, as in a log file."""


class ProgressWatcher(Watcher):
    """Shows a run's progress bar and its failed cells on standard error, but no results."""

    def started(self, cells: int) -> None:
        self.errors = make_console(stderr=True)
        columns = TextColumn("Cells"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        self.bar = Progress(
            *columns,
            console=self.errors,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self.task = self.bar.add_task("", total=cells)
        self.began = self.logged = time.monotonic()

    def asking(self, question: str) -> None:
        self.progressed(0)

    def progressed(self, cells: float) -> None:
        self.bar.advance(self.task, cells + 1e-9)
        now = time.monotonic()
        if self.errors.is_terminal:
            self.bar.start()
        elif now - self.logged > LOG_SECONDS:
            self.logged = now
            task = self.bar.tasks[0]
            done = f"{task.completed:,.0f} of {task.total:,.0f} cells"
            say(self.errors, f"{done} in {now - self.began:.0f} s")

    def failed(self, result: CellResult) -> None:
        cell = " ".join(f"{key}={value}" for key, value in result.cell.labels.items())
        say(self.errors, f"Failed: {cell}: {result.reason}", "red")

    def close(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()


class ResultsWatcher(ProgressWatcher):
    """Shows a run's progress, and prints each task's question and then its results."""

    def asking(self, question: str) -> None:
        say(make_console(), question, "bold")
        super().asking(question)

    def answered(self, result: TaskResult) -> None:
        self.close()
        print_sections(make_console(), [replace(brief_section(result), title="")])
