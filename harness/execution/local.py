"""Run jobs on this machine's cores.

Jobs wait in one queue, and whichever process is free takes the next. The main process counts as one
of the `workers`, but takes only the jobs that can be trusted not to crash or hang it.
"""

import threading
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue

from outsample.execution.job import Job, Outcome, failure, run_job
from outsample.execution.serialize import pack
from outsample.execution.ticket import Ticket
from outsample.execution.worker import TICK, Worker
from outsample.execution.workspace import Workspace
from outsample.specs import Workers

START_INTERVAL = 0.25
"""Seconds between the starts of the workers that help with safe jobs. A tiny run starts none."""
SAFE_SAMPLES = 5_000
"""Up to this size, a network needs little memory, and a fit of scikit-learn, which Ctrl-C cannot
interrupt, ends soon."""
QUEUED_PER_WORKER = 4


def is_safe(ticket: Ticket) -> bool:
    """Tell whether a job can be trusted not to crash or hang the process that runs it.

    A job with its own `work` counts as safe, since its caller has no other cells to protect.
    """
    cell, optimizer = ticket.job.cell, ticket.job.cell.optimizer
    if ticket.clock.timeout is not None:
        return False
    if ticket.job.work:
        return True
    if not optimizer.is_built_in:
        return False
    is_small = len(ticket.table.target) * len(cell.question.steps) <= SAFE_SAMPLES
    return all(
        (model.is_built_in and (is_small or model.input != "windows"))
        or (model.component.library == "sklearn" and is_small)
        for top in filter(None, [cell.model, optimizer.proxy])
        for model in top.with_members()
    )


class LocalPool:
    """Runs queued jobs on this machine, in worker processes and in the main process.

    Each worker process has a thread here that takes jobs from the queue and sends them to it.
    """

    def __init__(self, workers: Workers, workspace: Workspace) -> None:
        from joblib import cpu_count

        self.size = cpu_count() if workers == "auto" else workers
        self.capacity = QUEUED_PER_WORKER * self.size
        self.workspace = workspace
        self._queue: dict[Ticket, bool] = {}
        """The waiting jobs in order, and whether each is safe."""
        self._finished: SimpleQueue[tuple[Job, Outcome]] = SimpleQueue()
        self._changed = threading.Condition()
        self._closed = False
        self._helpers = 0
        """How many of the workers take safe jobs by now."""
        self._workers: dict[int, Worker] = {}
        self._threads = [threading.Thread(target=self._add_helpers, daemon=True)]
        self._threads += [
            threading.Thread(target=self._feed, args=[number], daemon=True)
            for number in range(self.size)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, ticket: Ticket) -> None:
        safe = is_safe(ticket)
        with self._changed:
            self._queue[ticket] = safe
            self._changed.notify_all()

    def next_finished(self) -> tuple[Job, Outcome]:
        while True:
            with self._changed:
                safe_tickets = (ticket for ticket, safe in self._queue.items() if safe)
                ticket = next(safe_tickets, None) if self._finished.empty() else None
                if ticket:
                    del self._queue[ticket]
            if ticket:
                return ticket.finish(ticket.clock.failure or run_job(ticket.job, self.workspace))
            with suppress(Empty):  # Without a timeout, Windows would not hear Ctrl-C.
                return self._finished.get(timeout=TICK)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for worker in self._workers.values():
            worker.stop()
        for thread in self._threads:
            thread.join()

    def _add_helpers(self) -> None:
        with self._changed:
            while self._helpers < self.size - 1:
                if self._changed.wait_for(lambda: self._closed, START_INTERVAL):
                    return
                self._helpers += 1
                self._changed.notify_all()

    def _feed(self, number: int) -> None:
        """Send queued jobs to the worker process with index `number`, until the pool is closed."""
        prepared_for = None
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._next_for(number))
                if self._closed or not (ticket := self._next_for(number)):
                    return
                needs = ticket.job.cell.task_key, ticket.job.cell.model.component.target
                must_prepare = self._queue[ticket] and prepared_for != needs
                if not must_prepare:
                    del self._queue[ticket]
            if must_prepare:
                # The job stays in the queue while the worker loads its table and library, so that
                # nothing waits for a worker that this process could do without.
                self._run_in_worker(number, ticket, replace(ticket.job, folds=range(0)))
                prepared_for = needs
            else:
                outcome = ticket.clock.failure or self._run_in_worker(number, ticket, ticket.job)
                self._finished.put(ticket.finish(outcome))

    def _next_for(self, number: int) -> Ticket | None:
        helps = number < self._helpers
        return next((ticket for ticket, safe in self._queue.items() if helps or not safe), None)

    def _run_in_worker(self, number: int, ticket: Ticket, job: Job) -> Outcome:
        try:
            packed = pack(job).content
            with self._changed:
                if self._closed:
                    raise InterruptedError
                if number not in self._workers or not self._workers[number].is_alive():
                    self._workers[number] = Worker()
            return self._workers[number].run(
                packed,
                job.cell.table_key,
                lambda: pack(ticket.table).content,
                {},
                ticket.clock.interruption,
            )
        except BaseException as error:
            return failure(error)
