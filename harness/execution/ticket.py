"""A job on its way through a pool, and the clock that its cell's jobs share."""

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
    """The seconds that one cell's jobs have taken, and the first of them that failed."""

    timeout: float | None
    spent: float = 0.0
    failure: Outcome | None = None

    def interruption(self, seconds: float) -> Outcome | None:
        """Give the outcome with which to end a job that has run this long, if it must end."""
        if self.failure and seconds > GRACE:
            return replace(self.failure, seconds=seconds)
        if self.timeout is not None and self.spent + seconds > self.timeout:
            reason = f"Timeout: the cell took longer than timeout={self.timeout:g} s"
            return Outcome("failed", reason, seconds)
        return None


@dataclass(frozen=True, eq=False)
class Ticket:
    """A job that has been handed to a pool."""

    job: Job
    table: Table
    clock: CellClock
    store: Callable[[Outcome], None]
    """Writes the job's outcome to the cache."""

    def finish(self, outcome: Outcome) -> tuple[Job, Outcome]:
        """Charge an outcome to the cell's clock, and cache it. A pool calls this as a job ends."""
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
    """Somewhere to run jobs: this machine, or a cluster."""

    @property
    def capacity(self) -> int:
        """How many unfinished jobs it wants to have."""

    def submit(self, ticket: Ticket) -> None: ...

    def next_finished(self) -> tuple[Job, Outcome]:
        """Wait for any job to end."""

    def close(self) -> None: ...
