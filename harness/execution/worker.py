"""A process that runs one job at a time, and can be killed with everything that it started."""

import atexit
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

from outsample.execution.forks import forked_safely, may_fork
from outsample.execution.job import Outcome, failure, run_job
from outsample.execution.serialize import Places, unpack
from outsample.execution.workspace import Workspace
from outsample.specs import Model

TICK = 0.1
"""Seconds between looks at the clock, and at whether a process still lives."""
_STARTING = threading.Lock()


class Worker:
    """With a workspace, it may be a fork that shares the tables and needs no imports."""

    def __init__(self, workspace: Workspace | None = None) -> None:
        self.ready = self.stopped = False
        self.tables: set[object] = set()
        self.began: float | None = None
        self.unsent: list[bytes] = []
        if workspace is not None and may_fork():
            self._start(multiprocessing.get_context("fork"), workspace)
            if forked_safely():
                self.tables = set(workspace.tables)
                return
            self.stop()
        # Unlike multiprocessing's own, loky's fresh interpreter does not run the main script again.
        from joblib.externals.loky.backend import get_context

        self._start(get_context("loky"), None)

    def give(
        self, job: bytes, table_key: object, table: Callable[[], bytes], places: Places
    ) -> None:
        """`table` is called only if the worker does not have it yet."""
        self.unsent = [pickle.dumps((job, places)), b"" if table_key in self.tables else table()]
        self.tables.add(table_key)
        self._send()

    def poll(self) -> Outcome | None:
        """The job's outcome, once it has ended. The worker's death is an outcome too."""
        alive = self.process.is_alive()
        try:
            while self.connection.poll():
                message = self.connection.recv()
                if isinstance(message, Outcome):
                    self.began = None
                    return message
                self.ready, self.began = True, message
                self._send()
        except (EOFError, OSError):
            self.process.join(1)
            alive = False
        if alive:
            return None
        seconds = self.seconds(time.monotonic())
        self.stop()
        return Outcome("failed", f"Crash: its process {_fate(self.process.exitcode)}", seconds)

    def seconds(self, now: float) -> float:
        """How long the job has run, not counting the worker's start, imports and data."""
        return 0.0 if self.began is None else max(now - self.began, 0.0)

    def stop(self) -> None:
        if self.stopped:
            return
        self.stopped = True
        _kill_tree(self.process.pid, self.process.is_alive())
        self.process.join()
        self.connection.close()
        if self.guard:
            self.guard.kill()
            self.guard.wait()
            assert self.guard.stdin is not None
            self.guard.stdin.close()
        atexit.unregister(self.stop)

    def _send(self) -> None:
        """Only to a worker that is listening, since a large table would block until then."""
        while self.ready and self.unsent:
            with suppress(OSError):  # `poll` reports its death.
                self.connection.send_bytes(self.unsent.pop(0))

    def _start(self, context: Any, workspace: Workspace | None) -> None:
        self.connection, far = multiprocessing.Pipe()
        self.process = context.Process(target=_serve, args=(far, workspace, os.getpid()))
        with _STARTING, ExitStack() as stack:
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            # A daemon, such as a Dask worker, may not have children, lest they outlive it.
            this = multiprocessing.current_process()
            stack.callback(setattr, this, "daemon", this.daemon)
            this.daemon = self.process.daemon = False
            self.process.start()
        far.close()
        self.stopped, self.guard = False, _guard(self.process.pid)
        atexit.register(self.stop)


def _serve(connection: Connection, workspace: Workspace | None, parent: int) -> None:
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    else:
        os.setsid()
    # Standard output is for results. A new stream also has no lock that a fork left held.
    os.dup2(2, 1)
    sys.stdout = sys.stderr = open(2, "w", 1, errors="replace", closefd=False)  # noqa: SIM115
    workspace = workspace or Workspace()
    with suppress(EOFError, OSError):
        connection.send(None)
        while True:
            connection.send(_outcome(connection, workspace))


def _outcome(connection: Connection, workspace: Workspace) -> Outcome:
    packed, table = connection.recv_bytes(), connection.recv_bytes()
    try:
        if table:
            _add_table(workspace, table)
            del table
        job = unpack(*pickle.loads(packed))
        workspace.folds(job.cell)
        _import(job.cell.model)
        connection.send(time.monotonic())
        return run_job(job, workspace)
    except BaseException as error:
        return failure(error)


def _add_table(workspace: Workspace, packed: bytes) -> None:
    table = pickle.loads(packed)
    workspace.tables[repr(table.dataset), table.cross_section] = table


def _import(model: Model) -> None:
    model.component.locate()
    for member in model.members:
        _import(member)


def _guard(pid: int) -> "subprocess.Popen[bytes] | None":
    """A shell that kills the worker's group when this process dies and so closes its input.

    A thread in the worker would not do: a model may hang while it holds the interpreter's lock.
    """
    if sys.platform == "win32":
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read line; kill -9 -{pid} || kill -9 {pid}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _follow(parent: int) -> None:
    import psutil

    with suppress(psutil.Error):
        psutil.Process(parent).wait()
    _kill_tree(os.getpid(), alive=True)


def _kill_tree(pid: int, alive: bool) -> None:
    """Descendants may have left the process group, and orphans are found only through it."""
    import psutil

    with suppress(psutil.Error):
        tree = [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)] if alive else []
        for process in tree:
            with suppress(psutil.Error):
                process.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _fate(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    hint = ", as happens when memory runs out" if code == -9 else ""
    return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"
