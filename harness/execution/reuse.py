"""Which jobs are the same job, and the outcomes that are already known. In doubt, it refits."""

import hashlib
import pickle
import platform
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from types import FunctionType
from typing import Any

from outsample.components import Component
from outsample.data_contracts.table import Table
from outsample.execution import fingerprint, inputs
from outsample.execution.cache import Cache, decode, encode
from outsample.execution.job import Job, Outcome
from outsample.execution.resume import Attempt
from outsample.execution.workspace import Workspace
from outsample.specs import Cell

SHARED_BYTES = 64_000_000


@dataclass(frozen=True)
class Claim:
    """A job's key, and how its files stood before it ran."""

    key: str
    shared: bool
    """Whether other seeds have the same key."""
    lasting: bool
    """Whether the key also holds in another process."""
    resume_only: bool = False
    """Whether the job may read what no key covers, so that the key ends with the run."""
    paths: tuple[Path, ...] = ()
    """The user's code, and the files and folders that the settings name."""
    stamps: inputs.Stamps = ()


class Memory:
    """One run's view of the cache, and its recent outcomes for other seeds to share."""

    def __init__(
        self, workspace: Workspace, cache: Cache | None, attempt: Attempt | None = None
    ) -> None:
        self.workspace, self.cache, self.attempt = workspace, cache, attempt
        self.started = time.time()
        self.recent: dict[str, bytes] = {}
        self.recent_bytes = 0
        self.last: tuple[Cell, Claim | None] | None = None
        self.tables: dict[tuple[object, ...], str] = {}
        self.environments: dict[bool, str | None] = {}
        self.content_digest = lru_cache(maxsize=64)(inputs.content_digest)

    def claim(self, job: Job) -> Claim | None:
        """None for a job that cannot be keyed safely, or need not be."""
        if self.last is None or self.last[0] is not job.cell:
            self.last = job.cell, None
            with suppress(pickle.PickleError, OSError, TypeError, ValueError, AttributeError):
                self.last = job.cell, self._cell_claim(job.cell)
        if (claim := self.last[1]) is None:
            return None
        return replace(claim, key=hashlib.sha256(f"{claim.key}{job.folds}".encode()).hexdigest())

    def recall(self, claim: Claim) -> Outcome | None:
        """The job's outcome from another seed of this run, or else from the cache."""
        if claim.key in self.recent:
            return decode(self.recent[claim.key])
        if self.cache and claim.lasting and (body := self.cache.read(claim.key)):
            with suppress(TypeError, ValueError, KeyError):
                if isinstance(outcome := decode(body), Outcome):
                    if claim.resume_only and self.attempt:
                        self.attempt.announce_resuming()
                    return replace(outcome, reused=True)
        return None

    def keep(self, claim: Claim, outcome: Outcome) -> None:
        """Store an outcome, unless one of its files changed while the job ran."""
        try:
            if inputs.stamps(claim.paths) != claim.stamps:
                return
            body = encode(outcome)
        except (OSError, TypeError):
            return
        if self.cache and claim.lasting:
            self.cache.write(claim.key, body)
        if claim.shared:
            self.recent[claim.key] = body
            self.recent_bytes += len(body)
            while self.recent and self.recent_bytes > SHARED_BYTES:
                self.recent_bytes -= len(self.recent.pop(next(iter(self.recent))))

    def _cell_claim(self, cell: Cell) -> Claim | None:
        shared = ignores_seed(cell)
        if self.cache and (claim := self._lasting_claim(cell, shared)):
            return claim
        return _passing_claim(cell) if shared else None

    def _lasting_claim(self, cell: Cell, shared: bool) -> Claim | None:
        used, named = fingerprint.user_code(cell), inputs.input_paths(cell)
        paths = (*used.paths, *named)
        stamps = inputs.stamps(paths)
        if not (environment := self._environment(used)):
            return None
        named_files = stamps[len(used.paths) :]
        # An imported module stays in memory, with whatever it read as it loaded.
        loaded = [*used.imported, *(path for path, *_ in named_files)]
        if used.imported and fingerprint.changed_since(fingerprint.process_start(), loaded):
            return None
        bare = _unlabelled(replace(cell, seed=0) if shared else cell)
        sources = [(name, source) for (_, name), source in used.files.items()]
        content = self.content_digest(named_files)
        key = _digest((bare, self._data(cell), environment, sources, content))
        if inputs.are_declared(cell):
            return Claim(key, shared, lasting=True, paths=paths, stamps=stamps)
        if self.attempt is None or self.attempt.token is None:
            return None
        key += self.attempt.token
        return Claim(key, shared, lasting=True, resume_only=True, paths=paths, stamps=stamps)

    def _environment(self, used: fingerprint.UserCode) -> str | None:
        """None where the code in memory may not be the code on disk."""
        if used.outside not in self.environments:
            installed = fingerprint.libraries(used.outside)
            libraries = sorted(set(map(fingerprint.installed_digest, installed)))
            described = fingerprint.our_digest(), libraries, sys.version, platform.machine()
            stale = fingerprint.changed_since(
                fingerprint.IMPORTED, [*fingerprint.our_files(), *installed]
            )
            self.environments[used.outside] = None if stale else _digest(described)
        if not used.complete or fingerprint.changed_since(self.started, used.paths):
            return None
        return self.environments[used.outside]

    def _data(self, cell: Cell) -> str:
        table = self.workspace.table(cell.dataset, cell.question.horizon)
        columns = _split_columns(cell, table)
        if (key := (cell.table_key, *columns)) not in self.tables:
            levels = [None if v.levels is None else list(v.levels) for v in table.features.values()]
            codes = [hashlib.sha256(table.codes(column).tobytes()).digest() for column in columns]
            self.tables[key] = _digest((table.checksum, table.calendar, levels, columns, codes))
        return self.tables[key]


def ignores_seed(cell: Cell) -> bool:
    """Whether every seed is sure to give the same outcome."""
    fixed = cell.validation.split_seed(0) == cell.validation.split_seed(1)
    return fixed and cell.optimizer.component is None and not cell.model.draws


def _passing_claim(cell: Cell) -> Claim:
    """One that lets a cell's seeds share their fits, within this run alone."""
    parts = cell.task_key, cell.model, id(cell.model.component.instance), cell.validation
    return Claim(repr((parts, cell.interval)), shared=True, lasting=False)


def _split_columns(cell: Cell, table: Table) -> list[str]:
    """A scheme may split on any column of the sheet, even one that is no feature."""
    columns, named = table.sheet.frame.columns, fingerprint.setting_texts(cell.validation.component)
    return [column for column in columns if column in named or not cell.validation.is_built_in]


def _unlabelled(cell: Cell) -> Cell:
    blank: dict[str, Any] = {"name": "", "about": ""}
    return replace(
        cell,
        dataset=replace(cell.dataset, **blank, credit="", path=None, source=None),
        model=replace(cell.model, **blank),
        validation=replace(cell.validation, **blank),
        optimizer=replace(cell.optimizer, **blank),
    )


class _Describer(pickle.Pickler):
    """Equal bytes mean equal values. The bytes are only ever hashed."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, type | FunctionType):
            # An object's class in memory may have been redefined or patched since its file was.
            if not fingerprint.is_library(item.__module__):
                raise pickle.PicklingError(f"{item.__qualname__} has no version")
        elif isinstance(item, Component):
            return tuple, ((item.target, dict(item.settings), item.instance),)
        elif is_dataclass(item) and type(item).__module__.startswith("outsample."):
            parts = [getattr(item, part.name) for part in fields(item)]  # No cached properties.
            return tuple, ((type(item).__name__, *parts),)
        return NotImplemented


def _digest(value: object) -> str:
    describer = _Describer(stream := BytesIO(), protocol=4)
    describer.fast = True  # Otherwise the bytes tell which equal values are one object.
    describer.dump(value)
    return hashlib.sha256(stream.getvalue()).hexdigest()
