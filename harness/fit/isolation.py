"""Keep a fit from depending on the machine, and from disturbing the calling program."""

import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController

from outsample.specs import Model


@contextmanager
def isolated(*models: Model | None) -> Iterator[None]:
    """Run models on one thread, so that their results do not depend on the number of cores.

    What they print goes to standard error. The caller's random state is restored afterwards.
    """
    for model in filter(None, models):
        model.load()  # A library's threads can be limited only once it is loaded.
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(redirect_stdout(sys.stderr))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _thread_pools(module_count: int) -> ThreadpoolController:
    """Find the thread pools of the libraries that are loaded.

    That is slow, so it is cached. `module_count`, the number of imported modules, serves only as
    the cache key, so that the search is repeated after an import.
    """
    return ThreadpoolController()
