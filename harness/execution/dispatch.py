"""Run jobs on this machine or on a cluster, and reuse cached outcomes where they exist."""

from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import closing
from functools import partial
from importlib.util import find_spec

from outsample.data_contracts.errors import InputError
from outsample.execution.cache import fit_cache
from outsample.execution.job import Job, Outcome
from outsample.execution.local import LocalPool
from outsample.execution.resume import Attempt
from outsample.execution.reuse import JobCache
from outsample.execution.ticket import CellClock, Pool, Ticket
from outsample.execution.workspace import Workspace
from outsample.specs import RunSettings


def check_settings(settings: RunSettings) -> None:
    """Raise `InputError` if jobs cannot be run as the settings ask."""
    if settings.cache:
        fit_cache()
    if settings.executor == "local":
        if settings.scheduler is not None:
            raise InputError(f"scheduler={settings.scheduler} needs executor=dask as well.")
    elif find_spec("distributed") is None:
        raise InputError('executor=dask needs Dask. Install it with: pip install ".[dask]"')
    elif settings.scheduler is None:
        raise InputError("executor=dask needs an address, as in scheduler=tcp://127.0.0.1:8786.")


def run_jobs(
    jobs: Iterable[Job], workspace: Workspace, settings: RunSettings, attempt: Attempt | None = None
) -> Generator[tuple[Job, Outcome], None, None]:
    """Run the jobs, or read their cached outcomes, and yield each job with its outcome.

    They come in any order, and a job that fails is yielded with a failed outcome. `jobs` is read
    lazily, as the workers have room for more. Closing the generator stops the workers.

    `attempt` lets an interrupted run resume with the fits that are otherwise unsafe to cache: those
    of code that does not declare what it reads.
    """
    check_settings(settings)
    cache = JobCache(workspace, fit_cache() if settings.cache else None, attempt)
    clocks: dict[int, CellClock] = defaultdict(lambda: CellClock(settings.timeout))
    unfinished = 0
    with closing(_open_pool(settings, workspace)) as pool:
        for job in jobs:
            clock, key = clocks[id(job.cell)], cache.key(job)
            if known := clock.failure or cache.read(key):
                yield job, known
                continue
            pool.submit(
                Ticket(job, workspace.task(job.cell).table, clock, partial(cache.write, key))
            )
            unfinished += 1
            while unfinished >= pool.capacity:
                yield pool.next_finished()
                unfinished -= 1
        for _ in range(unfinished):
            yield pool.next_finished()


def _open_pool(settings: RunSettings, workspace: Workspace) -> Pool:
    if settings.scheduler is None:
        return LocalPool(settings.workers, workspace)
    from outsample.execution.cluster import Cluster

    return Cluster(settings.scheduler)
