"""What runs on a Dask worker."""

import pickle
import sys
import threading
import time
from dataclasses import dataclass, field
from multiprocessing.connection import wait as wait_for
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Reschedule, get_worker

from outsample.data_contracts.wording import listed
from outsample.execution import fingerprint
from outsample.execution.dispatch import timed_out
from outsample.execution.job import Outcome
from outsample.execution.serialize import Places
from outsample.execution.worker import TICK, Worker

IDLE_SECONDS = 60
"""How long a process waits for another job, in case its run was killed."""


def versions() -> frozenset[str]:
    installed = {path.stem for path in fingerprint.libraries(everything=False)}
    ours = f"outsample source {fingerprint.our_digest()[:12]}"
    return frozenset({"Python {}.{}".format(*sys.version_info), ours, *installed})


@dataclass(frozen=True)
class Order:
    run: str
    job: bytes
    table_key: object
    timeout: float
    spent: float
    versions: frozenset[str]


@dataclass(eq=False)
class _Seat:
    """A process of our own under a Dask thread, so that a crash or a hang spares the worker."""

    run: str
    folder: TemporaryDirectory[str] = field(default_factory=TemporaryDirectory)
    worker: Worker = field(default_factory=Worker)
    timer: threading.Timer | None = None

    def close(self) -> None:
        self.worker.stop()
        self.folder.cleanup()


_idle: list[_Seat] = []
_LOCK = threading.Lock()


def run_order(order: Order, table: bytes, files: bytes) -> Outcome:
    seat = _take(order.run)
    if seat is None and (missing := sorted(order.versions - versions())):
        remedy = "Install the same versions on every machine."
        return Outcome("failed", f"A Dask worker lacks {listed(missing)}. {remedy}")
    seat = seat or _Seat(order.run)
    try:
        home = Path(seat.folder.name)
        seat.worker.give(order.job, order.table_key, lambda: table, _unpack(files, home))
        outcome = _watch(seat.worker, order)
    except BaseException:
        seat.close()
        raise
    if seat.worker.stopped:
        seat.close()
    else:
        seat.timer = threading.Timer(IDLE_SECONDS, release, (order.run, seat))
        seat.timer.daemon = True
        with _LOCK:
            _idle.append(seat)
            seat.timer.start()
    return outcome


def _unpack(files: bytes, home: Path) -> Places:
    """Write the user's files, and tell where each of their folders now is."""
    folders = set()
    for (folder, name), source in pickle.loads(files):
        folders.add(folder)
        path = home / folder / name
        if not path.exists() or path.read_bytes() != source:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)
    return {folder: str(home / folder) for folder in sorted(folders)}


def _watch(worker: Worker, order: Order) -> Outcome:
    host = get_worker()
    key = host.get_current_task()
    while (outcome := worker.poll()) is None:
        seconds = worker.seconds(time.monotonic())
        # Dask cannot interrupt a task. It only marks one that nobody waits for.
        cancelled = getattr(host.state.tasks.get(key), "state", "cancelled") == "cancelled"
        if cancelled or order.spent + seconds > order.timeout:
            worker.stop()
            if cancelled:
                raise Reschedule
            return timed_out(order.timeout, seconds)
        wait_for([worker.connection], TICK)
    return outcome


def _take(run: str) -> _Seat | None:
    with _LOCK:
        seat = next((seat for seat in _idle if seat.run == run), None)
        if seat and seat.timer:
            _idle.remove(seat)
            seat.timer.cancel()
    if seat and seat.worker.poll():  # It died while it waited.
        seat.close()
        return None
    return seat


def release(run: str, only: _Seat | None = None) -> None:
    with _LOCK:
        seats = [seat for seat in _idle if seat.run == run and only in (None, seat)]
        _idle[:] = [seat for seat in _idle if seat not in seats]
    for seat in seats:
        if seat.timer:
            seat.timer.cancel()
        seat.close()
