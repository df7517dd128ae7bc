"""Whether this process can be forked. A child has none of its parent's other threads, and a
library such as OpenMP would wait for them forever."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_HARMLESS: set[Path] = set()


def may_fork() -> bool:
    """On Linux, with no Python thread besides this one and the progress bar's."""
    others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    return sys.platform == "linux" and all(type(t).__module__ == "rich.live" for t in others)


def forked_safely() -> bool:
    """Whether the fork left behind no library's threads that the child could miss.

    This shows only afterwards, because OpenBLAS ends its own threads as a fork begins.
    """
    try:
        names = [(thread / "comm").read_text() for thread in _threads() - _HARMLESS]
    except OSError:
        return False
    return sum(not name.startswith("jemalloc") for name in names) == threading.active_count()


@contextmanager
def arrow_threads() -> Iterator[None]:
    """For code in which only Arrow starts threads. It starts them anew in a child."""
    before = _threads()
    yield
    _HARMLESS.update(_threads() - before)


def _threads() -> set[Path]:
    return set(Path("/proc/self/task").glob("*"))
