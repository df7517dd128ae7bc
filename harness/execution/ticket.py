"""Track jobs that were submitted to run, and the time that each cell's jobs have used."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from outsample.data_contracts.table import Table
from outsample.execution.job import Job, Outcome

GRACE = 2.0
"""Seconds that a job may go on in a failed cell. Most end sooner than a new worker starts."""


@dataclass(eq=False)
class CellClock:
    """Tracks the total run time and first failure of a cell's jobs, to stop the rest early."""

    timeout: float | None
    spent: float = 0.0
    failure: Outcome | None = None

    def interruption(self, seconds: float) -> Outcome | None:
        """Decide whether to stop a job that has been running for `seconds`.

        Returns the outcome to record if its cell has exceeded its timeout, or if another of the
        cell's jobs failed and this one has run for over `GRACE` seconds. Otherwise returns None.
        """
        if self.failure and seconds > GRACE:
            return replace(self.failure, seconds=seconds)
        if self.timeout is not None and self.spent + seconds > self.timeout:
            reason = f"Timeout: the cell took longer than timeout={self.timeout:g} s"
            return Outcome("failed", reason, seconds)
        return None


@dataclass(frozen=True, eq=False)
class Ticket:
    """A submitted job, with its table, its cell's timer and a callback to cache its outcome."""

    job: Job
    table: Table
    clock: CellClock
    store: Callable[[Outcome], None]
    """Writes the job's outcome to the cache."""

    def finish(self, outcome: Outcome) -> tuple[Job, Outcome]:
        """Record that the job has ended, and return it with its final outcome.

        Its run time is added to its cell's total. A success is cached, unless the cell's timeout or
        an earlier failure overrides it. The cell's first failure is kept, to stop its other jobs.
        """
        if outcome.status == "ok":
            outcome = self.clock.interruption(outcome.seconds) or outcome
        self.clock.spent += outcome.seconds
        if outcome.status == "ok":
            with suppress(Exception):  # The cache only saves time, and the run waits for this job.
                self.store(outcome)
        else:
            self.clock.failure = self.clock.failure or outcome
        return self.job, outcome


class Pool(Protocol):
    """The interface for running jobs, on this machine or on a cluster."""

    @property
    def capacity(self) -> int:
        """The most jobs that should be queued or running in this pool at once."""

    def submit(self, ticket: Ticket) -> None: ...

    def next_finished(self) -> tuple[Job, Outcome]:
        """Wait for any submitted job to end, and return it with its outcome."""

    def close(self) -> None: ...
