"""Run jobs on a Dask worker, each in a child process."""

import pickle
import sys
import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Reschedule, get_worker

from outsample.data_contracts.wording import listed
from outsample.execution import fingerprint
from outsample.execution.job import Outcome
from outsample.execution.serialize import Places
from outsample.execution.ticket import CellClock
from outsample.execution.worker import Worker

IDLE_SECONDS = 60
"""The seconds for which an idle child process waits for another job before it is stopped.

This cleans up after a run that was killed.
"""


def versions() -> frozenset[str]:
    """Return this machine's versions of Python, outsample's source and the core libraries.

    Every machine of a cluster must have the same ones.
    """
    installed = {path.stem for path in fingerprint.libraries(everything=False)}
    ours = f"outsample source {fingerprint.our_digest()[:12]}"
    return frozenset({"Python {}.{}".format(*sys.version_info), ours, *installed})


@dataclass(frozen=True)
class Order:
    """A pickled job for a Dask worker, with its run's id, time limit and required versions."""

    run: str
    job: bytes
    table_key: object
    clock: CellClock
    versions: frozenset[str]


@dataclass(eq=False)
class _Child:
    """A child process in which a Dask worker runs jobs, so that it survives a crash or a hang."""

    run: str
    folder: TemporaryDirectory[str] = field(default_factory=TemporaryDirectory)
    worker: Worker = field(default_factory=Worker)
    timer: threading.Timer | None = None

    def close(self) -> None:
        self.worker.stop()
        self.folder.cleanup()


_idle: list[_Child] = []
_LOCK = threading.Lock()


def run_order(order: Order, table: bytes, files: bytes) -> Outcome:
    """Run a job in a child process of this Dask worker, and return its outcome.

    `table` is the pickled data, and `files` is the user's pickled source files. The child process
    is kept alive for the run's next job.
    """
    child = _take_idle(order.run)
    if child is None and (missing := sorted(order.versions - versions())):
        remedy = "Install the same versions on every machine."
        return Outcome("failed", f"A Dask worker lacks {listed(missing)}. {remedy}")
    child = child or _Child(order.run)
    try:
        places = _unpack(files, Path(child.folder.name))
        watch = partial(_interruption, order.clock)
        outcome = child.worker.run(order.job, order.table_key, lambda: table, places, watch)
    except BaseException:
        child.close()
        raise
    if not child.worker.is_alive():
        child.close()
    else:
        child.timer = threading.Timer(IDLE_SECONDS, release, (order.run, child))
        child.timer.daemon = True
        with _LOCK:
            _idle.append(child)
            child.timer.start()
    return outcome


def _unpack(files: bytes, home: Path) -> Places:
    """Write the user's pickled source files under `home`, and return their folders by name."""
    folders = set()
    for (folder, name), source in pickle.loads(files):
        folders.add(folder)
        path = home / folder / name
        if not path.exists() or path.read_bytes() != source:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)
    return {folder: str(home / folder) for folder in sorted(folders)}


def _interruption(clock: CellClock, seconds: float) -> Outcome | None:
    """Return the outcome with which to stop a job after `seconds`, or None to let it go on.

    A job is stopped if its cell has timed out or failed. Raises `Reschedule` if Dask cancelled it.
    """
    host = get_worker()
    # Dask cannot interrupt a task. It only marks one that nobody waits for.
    task = host.state.tasks.get(host.get_current_task())
    if getattr(task, "state", "cancelled") == "cancelled":
        raise Reschedule
    return clock.interruption(seconds)


def _take_idle(run: str) -> _Child | None:
    """Remove and return an idle child process of the run with this id, to reuse it for a job.

    Returns None if there is none, or if the one found has died.
    """
    with _LOCK:
        child = next((child for child in _idle if child.run == run), None)
        if child and child.timer:
            _idle.remove(child)
            child.timer.cancel()
    if child and child.worker.process.poll() is not None:  # It died while it waited.
        child.close()
        return None
    return child


def release(run: str, only: _Child | None = None) -> None:
    """Stop the idle child processes of the run with this id. With `only`, stop just that one."""
    with _LOCK:
        children = [child for child in _idle if child.run == run and only in (None, child)]
        _idle[:] = [child for child in _idle if child not in children]
    for child in children:
        if child.timer:
            child.timer.cancel()
        child.close()
