"""The loop that every executor shares: reuse what is known, and keep a few jobs in flight."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Protocol

from outsample.execution.cache import Cache
from outsample.execution.job import Job, Outcome
from outsample.execution.resume import Attempt
from outsample.execution.reuse import Claim, Memory
from outsample.execution.workspace import Workspace
from outsample.specs import Cell

MOST_TWINS = 1_000


@dataclass(eq=False)
class Account:
    """What one cell's jobs have come to so far."""

    cell: Cell
    timeout: float
    spent: float = 0.0
    failure: Outcome | None = None


@dataclass(eq=False)
class Ticket:
    """A job in flight."""

    job: Job
    account: Account
    claim: Claim | None
    last: bool = False
    """Whether no job follows it."""
    twins: list[Job] = field(default_factory=list)
    """Jobs that would do the very same fits, and wait for this one."""

    @property
    def key(self) -> object:
        """What a twin finds it by. Without a claim it can have none."""
        return self.claim.key if self.claim else self


class Pool(Protocol):
    @property
    def full(self) -> bool: ...

    def submit(self, ticket: Ticket) -> None: ...

    def collect(self, wait: bool) -> list[tuple[Ticket, Outcome]]:
        """The jobs that have ended, if any. `wait` allows a short wait for one."""

    def close(self) -> None: ...


def timed_out(timeout: float, seconds: float) -> Outcome:
    return Outcome("failed", f"Timeout: the cell took longer than timeout={timeout:g} s", seconds)


@dataclass(frozen=True)
class Dispatcher:
    pool_for: Callable[[Workspace], Pool]
    timeout: float | None
    cache: Cache | None

    def run(
        self, jobs: Iterable[Job], workspace: Workspace, attempt: Attempt | None = None
    ) -> Iterator[tuple[Job, Outcome]]:
        memory = Memory(workspace, self.cache, attempt)
        accounts: dict[int, Account] = {}
        flying: dict[object, Ticket] = {}

        def landed(wait: bool) -> Iterator[tuple[Job, Outcome]]:
            ended = [(ticket, _charged(ticket, outcome)) for ticket, outcome in pool.collect(wait)]
            for ticket, outcome in ended:
                del flying[ticket.key]
                if ticket.claim and outcome.status == "ok":
                    memory.keep(ticket.claim, outcome)
            for ticket, outcome in ended:
                yield from ((job, outcome) for job in (ticket.job, *ticket.twins))

        with closing(self.pool_for(workspace)) as pool:
            for job, following in pairwise(chain(jobs, [None])):
                assert job is not None
                claim = memory.claim(job)
                if (account := accounts.get(id(job.cell))) and account.failure:
                    yield job, account.failure
                elif claim and claim.key in flying:
                    flying[claim.key].twins.append(job)
                elif claim and (known := memory.recall(claim)):
                    yield job, known
                else:
                    fresh = Account(job.cell, self.timeout or math.inf)
                    account = accounts.setdefault(id(job.cell), fresh)
                    ticket = Ticket(job, account, claim, last=following is None)
                    flying[ticket.key] = ticket
                    pool.submit(ticket)
                if flying:
                    yield from landed(wait=False)
                while flying and (
                    pool.full or sum(len(ticket.twins) for ticket in flying.values()) > MOST_TWINS
                ):
                    yield from landed(wait=True)
            while flying:
                yield from landed(wait=True)


def _charged(ticket: Ticket, outcome: Outcome) -> Outcome:
    account = ticket.account
    account.spent += outcome.seconds
    if outcome.status == "ok" and account.spent > account.timeout:
        outcome = timed_out(account.timeout, outcome.seconds)
    if outcome.status != "ok":
        account.failure = account.failure or outcome
    return outcome
