"""Decide when a stored fit may be reused: only if all its inputs are known to be the same."""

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
from outsample.specs import Cell, MetricSpec


@dataclass(frozen=True)
class CacheKey:
    """A job's cache key, with the sizes and timestamps that its input files had before it ran."""

    digest: str
    resume_only: bool
    """Whether the cached outcome may be reused only to resume this run after an interruption.

    True if the job's code may read files or other inputs that it has not declared.
    """
    paths: tuple[Path, ...]
    """The user's code, and the files and folders that the settings name."""
    stamps: inputs.Stamps


class JobCache:
    """Compute the cache keys of one run's jobs, and read and write their outcomes.

    If `cache` is None, nothing is cached.
    """

    def __init__(
        self, workspace: Workspace, cache: Cache | None, attempt: Attempt | None = None
    ) -> None:
        self.workspace, self.cache, self.attempt = workspace, cache, attempt
        self.started = time.time()
        self.last: tuple[Cell, CacheKey | None] | None = None
        self.tables: dict[tuple[object, ...], str] = {}
        self.environments: dict[bool, str | None] = {}
        self.content_digest = lru_cache(maxsize=64)(inputs.content_digest)

    def key(self, job: Job) -> CacheKey | None:
        """Return a job's cache key, or None if the job cannot be cached safely."""
        if job.work:
            return None
        if self.last is None or self.last[0] is not job.cell:
            self.last = job.cell, None
            with suppress(pickle.PickleError, OSError, TypeError, ValueError, AttributeError):
                self.last = job.cell, self._cell_key(job.cell) if self.cache else None
        if (key := self.last[1]) is None:
            return None
        return replace(key, digest=_digest((key.digest, job.folds, job.series)))

    def read(self, key: CacheKey | None) -> Outcome | None:
        """Return the job outcome cached under `key`, or None if there is none or it is damaged."""
        if key and self.cache and (body := self.cache.read(key.digest)):
            with suppress(TypeError, ValueError, KeyError):
                if isinstance(outcome := decode(body), Outcome):
                    if key.resume_only and self.attempt:
                        self.attempt.announce_resuming()
                    return replace(outcome, reused=True)
        return None

    def write(self, key: CacheKey | None, outcome: Outcome) -> None:
        """Cache a job's outcome, unless the key is None or an input file changed as it ran."""
        if key and self.cache and inputs.stamps(key.paths) == key.stamps:
            self.cache.write(key.digest, encode(outcome))

    def _cell_key(self, cell: Cell) -> CacheKey | None:
        code = fingerprint.user_code(cell)
        paths = (*code.paths, *inputs.input_paths(cell))
        stamps = inputs.stamps(paths)
        if not (environment := self._environment(code)):
            return None
        named_files = stamps[len(code.paths) :]
        # An imported module stays in memory, with whatever it read as it loaded.
        loaded = [*code.imported, *(path for path, *_ in named_files)]
        if code.imported and fingerprint.changed_since(fingerprint.process_start(), loaded):
            return None
        settings = _unlabelled(replace(cell, seed=0) if cell.ignores_seed else cell)
        sources = [(name, source) for (_, name), source in code.files.items()]
        content = self.content_digest(named_files)
        digest = _digest((settings, self._data(cell), environment, sources, content))
        if inputs.are_declared(cell):
            return CacheKey(digest, False, paths, stamps)
        if self.attempt is None or self.attempt.token is None:
            return None
        return CacheKey(digest + self.attempt.token, True, paths, stamps)

    def _environment(self, used: fingerprint.UserCode) -> str | None:
        """Hash outsample's source, the installed libraries, the Python version and the CPU type.

        Returns None if caching is unsafe: not all of the user's code in `used` was found, or some
        code changed on disk after it may have been loaded.
        """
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


def _split_columns(cell: Cell, table: Table) -> list[str]:
    """List the columns that a cell's scheme may split on. They need not be features."""
    columns, named = table.sheet.frame.columns, fingerprint.setting_texts(cell.validation.component)
    return [column for column in columns if column in named or not cell.validation.is_built_in]


def _unlabelled(cell: Cell) -> Cell:
    """Return a copy of the cell for its cache key, without what cannot change its predictions.

    Names, descriptions and the data's location are blanked. The metric is reset to RMSE,
    unless a search uses it.
    """
    metric = cell.metric if cell.searches_by_metric else MetricSpec.squared(panel=False)
    blank: dict[str, Any] = {"name": "", "about": ""}
    return replace(
        cell,
        dataset=replace(cell.dataset, **blank, credit="", path=None, source=None),
        model=replace(cell.model, **blank),
        validation=replace(cell.validation, **blank, option=""),
        optimizer=replace(cell.optimizer, **blank, suffix=""),
        is_baseline=False,
        metric=replace(metric, **blank, title=""),
    )


class _Describer(pickle.Pickler):
    """Pickles a value so that it can be hashed into a cache key. The result is never unpickled.

    Equal values give equal bytes.
    """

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
