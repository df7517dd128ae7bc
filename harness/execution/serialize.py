"""Pickle jobs and tables for a worker, including classes defined in a script or a notebook."""

import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from importlib import invalidate_caches
from io import BytesIO
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from outsample.components import Component
from outsample.data_contracts.table import Table
from outsample.specs import Cell, MetricSpec, Model, Validation

Places = Mapping[str, str]
"""Maps the name of each folder of the user's code to the path of its copy on a worker."""


@dataclass(frozen=True)
class _Folder:
    """Marks a folder of users' code in a pickle, so that `unpack` can swap in the worker's copy."""

    name: str


@dataclass(frozen=True)
class Parcel:
    """A value pickled for a worker, with the names of the modules that it refers to."""

    content: bytes
    modules: frozenset[str]
    """The modules that the classes and functions inside come from."""


def pack(value: object, folder_for: Callable[[str], str] = str) -> Parcel:
    """Pickle a value for a worker, and record which modules it refers to.

    `folder_for` maps the path of each folder of the user's code to the name under which `unpack`
    looks up the worker's copy.
    """
    modules: set[str] = set()

    class Packer(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> str | None:
            return item.name if isinstance(item, _Folder) else None

        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, ModuleType):
                modules.add(item.__name__)
            elif isinstance(item, type | FunctionType):
                modules.add(item.__module__)
            elif isinstance(item, Component):
                if item.target.startswith("__main__.") and item.instance is None:
                    item = replace(item, instance=item.locate())
                folders: Any = tuple(_Folder(folder_for(folder)) for folder in item.folders)
                return _from_fields(replace(item, folders=folders))
            elif isinstance(item, Table):  # Another thread may be adding to what it remembers.
                return _from_fields(replace(item, _vintages={}))
            elif isinstance(item, Cell | Model | Validation | MetricSpec):
                return _from_fields(item)
            return super().reducer_override(item)

    Packer(stream := BytesIO()).dump(value)
    return Parcel(stream.getvalue(), frozenset(filter(None, modules)))


def unpack(content: bytes, places: Places) -> Any:
    """Unpickle what `pack` wrote, replacing each folder of the user's code with the worker's copy.

    `places` maps the folders' names to those copies, which are also added to `sys.path`.
    """
    if places:
        sys.path[:0] = [place for place in places.values() if place not in sys.path]
        invalidate_caches()

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, folder: str) -> str:
            return places.get(folder, folder)

    return Unpacker(BytesIO(content)).load()


def _from_fields(spec: Any) -> tuple[Any, ...]:
    """Return a dataclass's type and field values, from which pickle can rebuild it.

    This leaves out cached properties, which may hold objects from a user's module that the worker
    has not imported.
    """
    return type(spec), tuple(getattr(spec, part.name) for part in fields(spec))
