"""Where jobs run."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from outsample.job import Job, Outcome, run_job
from outsample.specs import RunSettings
from outsample.workspace import Workspace


class Executor(Protocol):
    def run(self, jobs: Iterable[Job], workspace: Workspace) -> Iterator[tuple[Job, Outcome]]:
        """Each job object once, with its outcome, in any order. A failure is an outcome too."""


class Serial:
    """One job after another, in this process."""

    def run(self, jobs: Iterable[Job], workspace: Workspace) -> Iterator[tuple[Job, Outcome]]:
        for job in jobs:
            yield job, run_job(job, workspace)


def executor_for(settings: RunSettings) -> Executor:
    return Serial()
