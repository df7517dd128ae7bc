"""Run jobs on a Dask cluster. No shared disk is needed: tables and the user's code are sent."""

import hashlib
import time
import warnings
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from uuid import uuid4

from distributed import Client, Future, KilledWorker

from outsample.data_contracts.errors import InputError
from outsample.execution import fingerprint, remote
from outsample.execution.job import Job, Outcome, failure
from outsample.execution.serialize import pack
from outsample.execution.ticket import Ticket
from outsample.execution.worker import TICK

CONNECT_SECONDS = 15
LOST = "Lost the Dask scheduler. Run the same command again to resume."
AHEAD = 2
"""How many jobs to keep submitted per cluster thread, so that no thread waits for the network."""


class Cluster:
    """A pool of Dask workers."""

    def __init__(self, address: str) -> None:
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from None
        self.run, self.versions = uuid4().hex, remote.versions()
        self.sent: dict[object, Future] = {}
        self.flying: dict[Future, Ticket] = {}
        self.done: SimpleQueue[Future] = SimpleQueue()
        self.unsendable: list[tuple[Job, Outcome]] = []
        self.threads, self.counted = 0, -float("inf")

    @property
    def capacity(self) -> int:
        self._require_scheduler()
        if time.monotonic() - self.counted > 1:  # Workers come and go.
            self.threads, self.counted = sum(self.client.nthreads().values()), time.monotonic()
        return AHEAD * max(self.threads, 1)

    def submit(self, ticket: Ticket) -> None:
        self._require_scheduler()
        cell = ticket.job.cell
        try:
            parcel = pack(ticket.job, _folder_name)
            sources = fingerprint.user_code(cell, parcel.modules).files
        except Exception as error:
            self.unsendable.append(ticket.finish(failure(error)))
            return
        files = tuple(((_folder_name(root), name), text) for (root, name), text in sources.items())
        if files not in self.sent:
            self.sent[files] = self._send(files)
        if cell.table_key not in self.sent:
            self.sent[cell.table_key] = self._send(ticket.table)
        order = remote.Order(self.run, parcel.content, cell.table_key, ticket.clock, self.versions)
        future = self.client.submit(
            remote.run_order,
            order,
            self.sent[cell.table_key],
            self.sent[files],
            key=f"job-{uuid4().hex}",
        )
        self.flying[future] = ticket
        future.add_done_callback(self.done.put)

    def next_finished(self) -> tuple[Job, Outcome]:
        while not self.unsendable:
            self._require_scheduler()
            for future, ticket in self.flying.items():
                if ticket.clock.failure:
                    future.cancel()
                    return self.flying.pop(future).job, ticket.clock.failure
            with suppress(Empty):
                if (future := self.done.get(timeout=TICK)) in self.flying:
                    return self.flying.pop(future).finish(self._outcome(future))
        return self.unsendable.pop()

    def close(self) -> None:
        with suppress(Exception):  # Without a scheduler, the processes end by themselves.
            if self.client.status == "running":
                self.client.cancel(list(self.flying))
                self.client.run(remote.release, self.run, on_error="ignore")
        self.client.close()

    def _require_scheduler(self) -> None:
        if self.client.status != "running":
            raise ConnectionError(LOST)

    def _send(self, value: object) -> Future:
        """Pickle a value, send it to the cluster, and return the future that holds its bytes.

        It is sent as a Dask task, which Dask can run again if a worker dies. Data sent with
        `Client.scatter` would be lost with that worker.
        """
        with warnings.catch_warnings(action="ignore"):  # That the task is large.
            return self.client.submit(bytes, pack(value).content, key=f"data-{uuid4().hex}")

    def _outcome(self, future: Future) -> Outcome:
        try:
            return future.result()
        except KilledWorker:
            return Outcome("failed", "Crash: each Dask worker that took the job died")
        except Exception as error:
            if self.client.status != "running" or future.cancelled():
                raise ConnectionError(LOST) from error
            return failure(error)


def _folder_name(folder: str | Path) -> str:
    """Return a short hash of a code folder's path, which names that folder's copy on a worker."""
    return hashlib.sha256(str(folder).encode()).hexdigest()[:16]
