"""The threads that fits run on. Each fit has one, so no result depends on the number of cores."""

import random
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from functools import lru_cache
from threading import Event
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from outsample.fit.families import known_family
from outsample.models.stopping import ABANDONED
from outsample.specs import Model, Workers

Item = TypeVar("Item")
Made = TypeVar("Made")
_LENT: ContextVar[Workers] = ContextVar("threads", default=1)


def cores(asked: Workers) -> int:
    if asked != "auto":
        return asked
    from joblib import cpu_count

    return cpu_count()


def one_thread() -> AbstractContextManager[object]:
    """Limit the loaded libraries. Those already at one are left alone: after a fork, any limit
    restarts OpenBLAS's threads, which then spin for a tenth of a second."""
    pools = _thread_pools(len(sys.modules))
    wide = [pool.filepath for pool in pools.lib_controllers if pool.num_threads != 1]
    return pools.select(filepath=wide).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is redone only after an import."""
    return ThreadpoolController()


@contextmanager
def lent(threads: Workers) -> Iterator[None]:
    """Idle cores for `side_by_side`. A borrowed thread has none to lend in its turn."""
    token = _LENT.set(threads)
    try:
        yield
    finally:
        _LENT.reset(token)


def side_by_side(
    model: Model, fit: Callable[[Item], Made], items: Iterable[Item]
) -> Iterator[Made]:
    """`map`, on the lent threads if the model is XGBoost, which lets go of the interpreter.

    Of items that are not in memory yet, it draws only one more than there are threads.
    """
    if _LENT.get() == 1 or known_family(model.component) != "trees":
        yield from map(fit, items)
        return
    threads = cores(_LENT.get())
    abandoned, running = Event(), deque[Future[Made]]()
    pool = ThreadPoolExecutor(threads, initializer=ABANDONED.set, initargs=(abandoned,))
    try:
        for item in items:
            running.append(pool.submit(fit, item))
            if len(running) > threads and not isinstance(items, Sequence):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def contained(*models: Model | None) -> Iterator[None]:
    """Run models on one thread, so that results do not depend on the number of cores. Their
    printing goes to standard error, and the caller's global state is left as it was."""
    for model in filter(None, models):  # A library's threads can be limited only once it is loaded.
        for member in (model, *model.members):
            member.component.locate()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(one_thread())
        yield
