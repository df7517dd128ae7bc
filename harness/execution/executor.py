"""Where jobs run: `dispatch` reuses what it can, and hands the rest to `local` or `cluster`."""

from collections.abc import Iterable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Protocol

from outsample.data_contracts.errors import InputError
from outsample.execution.cache import fit_cache
from outsample.execution.dispatch import Dispatcher
from outsample.execution.job import Job, Outcome, run_job
from outsample.execution.local import LocalPool
from outsample.execution.resume import Attempt
from outsample.execution.workspace import Workspace
from outsample.specs import RunSettings


class Executor(Protocol):
    def run(
        self, jobs: Iterable[Job], workspace: Workspace, attempt: Attempt | None = None
    ) -> Iterator[tuple[Job, Outcome]]:
        """Each job object once, with its outcome, in any order. A failure is an outcome too."""


class Serial:
    """One job after another, in this process, with no cache."""

    def run(
        self, jobs: Iterable[Job], workspace: Workspace, attempt: Attempt | None = None
    ) -> Iterator[tuple[Job, Outcome]]:
        for job in jobs:
            yield job, run_job(job, workspace)


def executor_for(settings: RunSettings) -> Executor:
    cache = fit_cache() if settings.cache else None
    if settings.executor == "local":
        if settings.scheduler is not None:
            raise InputError(f"scheduler={settings.scheduler} needs executor=dask as well.")
        return Dispatcher(partial(LocalPool, settings.workers), settings.timeout, cache)
    if find_spec("distributed") is None:
        raise InputError('executor=dask needs Dask. Install it with: pip install ".[dask]"')
    if settings.scheduler is None:
        raise InputError("executor=dask needs an address, as in scheduler=tcp://127.0.0.1:8786.")
    from outsample.execution.cluster import Cluster

    return Dispatcher(partial(Cluster, settings.scheduler), settings.timeout, cache)
