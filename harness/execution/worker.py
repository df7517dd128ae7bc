"""A worker: a fresh interpreter that runs one job at a time, and can be killed at any moment.

It reads pickled requests from its standard input, and writes pickled answers to its standard
output. Unlike a fork it inherits no threads or locks, and unlike a process of `multiprocessing` it
does not run the user's script again.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO

from outsample.execution.job import Outcome, failure, run_job
from outsample.execution.serialize import Places, unpack
from outsample.execution.workspace import Workspace

TICK = 0.1
"""Seconds between looks at the clock, and at whether a process still lives."""
_PROGRAM = (
    "import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:]; "
    f"from {__name__} import serve; serve()"
)
_STARTED, _CLOSED = "started", "closed"


class Worker:
    """Starts a child Python process, sends it jobs one at a time, and can kill it."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._stopped = False
        self._guard = _start_guard(self.process.pid)
        self._table_key: object = None
        self._answers: SimpleQueue[Outcome | str] = SimpleQueue()
        self._stopping = threading.Lock()
        threading.Thread(target=self._listen, args=[self.process.stdout], daemon=True).start()

    def run(
        self,
        job: bytes,
        table_key: object,
        table: Callable[[], bytes],
        places: Places,
        interruption: Callable[[float], Outcome | None],
    ) -> Outcome:
        """Send a pickled job to the worker process, and wait for its outcome.

        If the process dies, a failed outcome is returned. `table` returns the pickled data, and is
        called only if `table_key` differs from the last job's. `places` locates the worker's copies
        of the user's code. `interruption` is polled with the job's run time in seconds. If it
        returns an outcome, the worker is killed and that outcome is returned.
        """
        assert self.process.stdin is not None
        new_table = None if table_key == self._table_key else table()
        self._table_key = table_key
        with suppress(OSError, ValueError):  # The worker has died, as the loop below finds.
            pickle.dump((job, new_table, places), self.process.stdin)
            self.process.stdin.flush()
        del new_table
        started = None
        while True:
            try:
                answer = self._answers.get(timeout=TICK)
            except Empty:  # A child of the model may keep the pipe of a dead worker open.
                answer = "" if self.process.poll() is None else _CLOSED
            if isinstance(answer, Outcome):
                if started is None:  # It failed in loading, so the table may not have arrived.
                    self._table_key = None
                return answer
            if answer == _STARTED:
                started = time.monotonic()
            seconds = 0.0 if started is None else time.monotonic() - started
            if outcome := self._crash(seconds) if answer == _CLOSED else interruption(seconds):
                self.stop()
                return outcome

    def is_alive(self) -> bool:
        """Tell whether the worker can take a job. If it died while idle, clear up after it."""
        if self.process.poll() is not None:
            self.stop()
        return not self._stopped

    def stop(self) -> None:
        """Kill the worker and everything that it started. Any thread may call this."""
        with self._stopping:
            if self._stopped:
                return
            self._stopped = True
            _kill_tree(self.process.pid, self.process.poll() is None)
            for process in filter(None, [self.process, self._guard]):
                process.kill()
                process.wait()
                with suppress(OSError):
                    assert process.stdin is not None
                    process.stdin.close()

    def _listen(self, stream: IO[bytes]) -> None:
        with stream, suppress(Exception):
            while True:
                self._answers.put(pickle.load(stream))
        self._answers.put(_CLOSED)

    def _crash(self, seconds: float) -> Outcome:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        self.stop()
        if (code := self.process.returncode) >= 0:
            return Outcome("failed", f"Crash: its process exited with status {code}", seconds)
        hint = ", as happens when memory runs out" if code == -9 else ""
        fate = f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"
        return Outcome("failed", f"Crash: its process {fate}", seconds)


def serve() -> None:
    """Run in the worker process: read jobs from standard input, and write back their outcomes.

    It ends when the parent process closes the pipe.
    """
    # The imports ran without garbage collection, and what they made need never be scanned.
    gc.freeze()
    gc.enable()
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # From here on a model reads nothing, and prints to standard error.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        threading.Thread(target=_die_with, args=[os.getppid()], daemon=True).start()

    def answer(message: Outcome | str) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    workspace = Workspace()
    with suppress(EOFError, OSError):
        while True:
            packed_job, packed_table, places = pickle.load(requests)
            try:
                if packed_table:
                    workspace = Workspace.of(pickle.loads(packed_table))
                del packed_table
                job = unpack(packed_job, places)
                # Imports and data are not the model's time.
                workspace.folds(job.cell)
                job.cell.model.load()
                answer(_STARTED)
                answer(run_job(job, workspace))
            except BaseException as error:
                answer(failure(error))


def _start_guard(pid: int) -> "subprocess.Popen[bytes] | None":
    """Start a shell that kills the process group of the worker `pid` when this process dies.

    A thread in the worker would not do: a model may hang while it holds the interpreter's lock.
    """
    if sys.platform == "win32":
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read line; kill -9 -{pid}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _die_with(parent: int) -> None:
    import psutil

    with suppress(psutil.Error):
        psutil.Process(parent).wait()
    _kill_tree(os.getpid(), alive=True)


def _kill_tree(pid: int, alive: bool) -> None:
    """Kill the process `pid`, its descendants, and anything else left in its process group.

    If `alive` is False, the process has already exited, so only its group is killed.
    """
    import psutil

    with suppress(psutil.Error):
        tree = [*psutil.Process(pid).children(recursive=True), psutil.Process(pid)] if alive else []
        for process in tree:
            with suppress(psutil.Error):
                process.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
