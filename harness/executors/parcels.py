"""Jobs and tables as bytes for a worker, with any classes from a script or a notebook."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from io import BytesIO
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from outsample.components import Component


@dataclass(frozen=True)
class Parcel:
    content: bytes
    modules: frozenset[str]
    """Where the classes and functions inside come from."""


def pack(value: object, folder_for: Callable[[str], str] = str) -> Parcel:
    """`folder_for` gives the worker's name for a folder of users' code."""
    modules: set[str] = set()

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            if isinstance(item, ModuleType):
                modules.add(item.__name__)
            elif isinstance(item, type | FunctionType):
                modules.add(item.__module__)
            elif isinstance(item, Component):
                if item.target.startswith("__main__.") and item.instance is None:
                    item = replace(item, instance=item.locate())
                return _from_fields(replace(item, folders=tuple(map(folder_for, item.folders))))
            elif is_dataclass(item) and type(item).__module__ == "outsample.specs":
                return _from_fields(item)
            return super().reducer_override(item)

    Packer(stream := BytesIO()).dump(value)
    return Parcel(stream.getvalue(), frozenset(filter(None, modules)))


def _from_fields(spec: Any) -> tuple[Any, ...]:
    """Without cached properties, which may hold objects of a file that the worker has not read."""
    return partial(type(spec), **{part.name: getattr(spec, part.name) for part in fields(spec)}), ()
