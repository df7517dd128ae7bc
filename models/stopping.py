"""How a fit on a borrowed thread hears of Ctrl-C, which reaches only the main thread."""

from contextvars import ContextVar
from threading import Event

ABANDONED: ContextVar[Event | None] = ContextVar("abandoned", default=None)


def stop_if_abandoned() -> None:
    if (event := ABANDONED.get()) and event.is_set():
        raise KeyboardInterrupt
