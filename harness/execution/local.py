"""This machine's cores. Quick jobs of known models skip the workers until those would pay."""

import math
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import wait as wait_for

from outsample.execution.dispatch import Ticket, timed_out
from outsample.execution.effort import boosts, is_quick, searches_quick_fits
from outsample.execution.forks import may_fork
from outsample.execution.job import Job, Outcome, failure, run_job
from outsample.execution.serialize import pack
from outsample.execution.worker import TICK, Worker
from outsample.execution.workspace import Workspace
from outsample.fit.families import known_family
from outsample.fit.threads import cores, one_thread
from outsample.specs import Workers

WORTH_A_WORKER = 0.25
"""Seconds of quick jobs in this process that justify starting one more worker."""
WORTH_SENDING = 0.002
"""Seconds that a job must take, or sending it to a worker costs this process more than doing it."""
WORTH_A_FORK = 10_000
"""Training samples, over all its folds, from which a cell goes to forked workers at once."""
GRACE = 2.0
"""Seconds that a job may go on in a failed cell. Most end sooner than a new worker starts."""


class LocalPool:
    def __init__(self, size: Workers, workspace: Workspace) -> None:
        self.asked, self.workspace = size, workspace
        self.workers: dict[Worker, Ticket | None] = {}
        self.ended: list[tuple[Ticket, Outcome]] = []
        self.seconds_here = 0.0
        self.trivial: dict[object, bool] = {}
        """For each kind of job, whether the last one was not worth sending."""
        self.limits = ExitStack()

    @cached_property
    def size(self) -> int:
        return cores(self.asked)

    @property
    def busy(self) -> int:
        return sum(ticket is not None for ticket in self.workers.values())

    @property
    def full(self) -> bool:
        return self.busy > 0 and self.busy >= self.size

    def submit(self, ticket: Ticket) -> None:
        job = ticket.job
        if ticket.account.timeout == math.inf and self._belongs_here(ticket):
            job = replace(job, threads=self.size - self.busy) if boosts(job.cell.model) else job
            self.ended.append((ticket, outcome := run_job(job, self.workspace)))
            self.seconds_here += outcome.seconds * (outcome.seconds >= WORTH_SENDING)
            return
        if ticket.last:
            job = replace(job, threads=self.size - self.busy)
        try:
            parcel = pack(job)
            idle = [worker for worker, held in self.workers.items() if held is None]
            worker = max(idle, key=lambda w: w.ready) if idle else self._new_worker()
        except Exception as error:
            self.ended.append((ticket, failure(error)))
            return
        self.workers[worker] = ticket
        cell = job.cell
        table = self.workspace.table(cell.dataset, cell.question.horizon)
        worker.give(parcel.content, cell.table_key, lambda: pack(table).content, places={})

    def collect(self, wait: bool) -> list[tuple[Ticket, Outcome]]:
        if wait and not self.ended:
            wait_for([worker.connection for worker in self.workers], TICK)
        ended, self.ended = self.ended, []
        for worker, ticket in list(self.workers.items()):
            if (outcome := worker.poll()) and ticket:
                ended.append((ticket, outcome))
                self.workers[worker] = None
        running = [(worker, ticket) for worker, ticket in self.workers.items() if ticket]
        now = time.monotonic()
        for worker, ticket in running:
            account, seconds = ticket.account, worker.seconds(now)
            spent = sum(w.seconds(now) for w, other in running if other.account is account)
            if account.spent + spent > account.timeout:
                ended.append((ticket, timed_out(account.timeout, seconds)))
                worker.stop()
            elif account.failure and seconds > GRACE:
                ended.append((ticket, replace(account.failure, seconds=seconds)))
                worker.stop()
        self.trivial |= {_kind(own.job): made.seconds < WORTH_SENDING for own, made in ended}
        self.workers = {worker: held for worker, held in self.workers.items() if not worker.stopped}
        return ended

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()
        self.limits.close()

    def _belongs_here(self, ticket: Ticket) -> bool:
        job, task = ticket.job, self.workspace.task(ticket.job.cell)
        folds = self.workspace.folds(job.cell).folds[job.folds.start : job.folds.stop]
        if ticket.last and not self.workers and searches_quick_fits(task, job.cell, folds):
            return True  # Its threads fill the cores, and nothing waits for this process.
        if not is_quick(task, job.cell, folds):
            return False
        if self.trivial.get(_kind(job)):
            return True
        return not self._warmed_up() and not self._worth_forking(job)

    def _new_worker(self) -> Worker:
        """From now on this process keeps to one thread, and a fork starts with that limit."""
        self.limits.enter_context(one_thread())
        return Worker(self.workspace)

    def _worth_forking(self, job: Job) -> bool:
        """Whether a cell plainly outlasts a fork, so that waiting to see would only lose time."""
        folds = self.workspace.folds(job.cell).folds
        if len(job.folds) == len(folds) or known_family(job.cell.model.component) == "linear":
            return False
        return sum(len(f.train) for f in folds) > WORTH_A_FORK and self.size > 1 and may_fork()

    def _warmed_up(self) -> bool:
        """Whether a quick job is better off in a worker. One may be started for later jobs."""
        if any(worker.ready for worker in self.workers):
            return self.size > 1
        wanted = int(self.seconds_here / WORTH_A_WORKER)
        if wanted > len(self.workers) and self.size > max(len(self.workers), 1):
            self.workers[self._new_worker()] = None
        return False


def _kind(job: Job) -> object:
    return job.cell.model.component.target, job.cell.task_key, job.cell.validation.name
