"""A Dask cluster. Its workers share no disk with us: tables and users' files travel to them."""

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
from outsample.execution.dispatch import Ticket
from outsample.execution.job import Outcome, failure
from outsample.execution.serialize import pack
from outsample.execution.worker import TICK
from outsample.execution.workspace import Workspace

CONNECT_SECONDS = 15
LOST = "Lost the Dask scheduler. Run the same command again to resume."
AHEAD = 2
"""Jobs in flight per thread of the cluster, so that none waits for the network."""


class Cluster:
    def __init__(self, address: str, workspace: Workspace) -> None:
        try:
            self.client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}: {error}. Start one with "
                "`dask scheduler`, and give the address that it prints."
            ) from None
        self.workspace, self.run, self.versions = workspace, uuid4().hex, remote.versions()
        self.sent: dict[object, Future] = {}
        self.flying: dict[Future, Ticket] = {}
        self.done: SimpleQueue[Future] = SimpleQueue()
        self.ended: list[tuple[Ticket, Outcome]] = []
        self.threads, self.counted = 0, -float("inf")

    @property
    def full(self) -> bool:
        self._require_scheduler()
        if time.monotonic() - self.counted > 1:  # Workers come and go.
            self.threads, self.counted = sum(self.client.nthreads().values()), time.monotonic()
        return len(self.flying) >= AHEAD * max(self.threads, 1)

    def submit(self, ticket: Ticket) -> None:
        self._require_scheduler()
        cell, account = ticket.job.cell, ticket.account
        try:
            parcel = pack(ticket.job, _folder_name)
            own = fingerprint.user_code(cell, parcel.modules).files
        except Exception as error:
            self.ended.append((ticket, failure(error)))
            return
        files = tuple(((_folder_name(root), name), source) for (root, name), source in own.items())
        if files not in self.sent:
            self.sent[files] = self._send(files)
        if cell.table_key not in self.sent:
            table = self.workspace.table(cell.dataset, cell.question.horizon)
            self.sent[cell.table_key] = self._send(table)
        order = remote.Order(
            self.run,
            parcel.content,
            cell.table_key,
            account.timeout,
            account.spent,
            self.versions,
        )
        future = self.client.submit(
            remote.run_order,
            order,
            self.sent[cell.table_key],
            self.sent[files],
            key=f"job-{uuid4().hex}",
        )
        self.flying[future] = ticket
        future.add_done_callback(self.done.put)

    def collect(self, wait: bool) -> list[tuple[Ticket, Outcome]]:
        ended, self.ended = self.ended, []
        for future, ticket in list(self.flying.items()):
            if ticket.account.failure:
                future.cancel()
                ended.append((self.flying.pop(future), ticket.account.failure))
        with suppress(Empty):
            while True:
                future = self.done.get(wait and not ended, TICK)
                if future in self.flying:
                    ended.append((self.flying.pop(future), self._outcome(future)))
        return ended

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
        """As a task, which the scheduler can redo. Scattered data is lost with its worker."""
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
    """Stands for a folder of users' code, until the worker knows where its copy is."""
    return hashlib.sha256(str(folder).encode()).hexdigest()[:16]
