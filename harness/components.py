"""Find and build the class that a config's `_target_` names."""

import hashlib
import importlib.util
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest

SEED_SETTINGS = ("random_state", "seed", "random_seed")


@dataclass(frozen=True)
class Component:
    """A class or function that a config names, with the settings to call it with.

    A setting may itself be a mapping with a `_target_`, which is then built first.
    """

    target: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    """Where a user's own code is looked for: beside its YAML file, then in the working folder."""
    instance: Any = None
    """A class or an estimator object from the Python API, used in place of `target`."""

    def locate(self) -> Any:
        """Import the class or function, or return the class of `instance`."""
        if self.instance is None:
            return locate(self.target, self.folders)
        return self.instance if isinstance(self.instance, type) else type(self.instance)

    @property
    def library(self) -> str | None:
        """The top-level package of the class to be built, such as "outsample" or "sklearn".

        It is None if code from another package might run as well. That is assumed when `target` is
        a function, or when a setting holds an object or a nested `_target_`.
        """
        factory = self.locate()
        if isinstance(factory, type) and _is_plain(self.all_settings()):
            return factory.__module__.partition(".")[0]
        return None

    def all_settings(self) -> dict[str, Any]:
        """Return the settings, merged with the parameters of `instance` if it is an estimator.

        Where both have a value, the setting wins.
        """
        is_estimator = hasattr(self.instance, "get_params") and not isinstance(self.instance, type)
        return {**(self.instance.get_params() if is_estimator else {}), **self.settings}

    def changed(self, settings: Mapping[str, Any]) -> "Component":
        """Return a copy with some settings added or replaced."""
        return replace(self, settings={**self.settings, **settings})

    def arguments(self) -> dict[str, Any]:
        """Return the settings as keyword arguments for the class or function.

        Each nested mapping with a `_target_` key is replaced by the object that it describes.
        """
        return {name: self._built(value) for name, value in self.settings.items()}

    def build(self, **arguments: Any) -> Any:
        arguments = self.arguments() | arguments
        return self.locate()(*arguments.pop("_args_", ()), **arguments)

    def build_seeded(self, seed: int) -> Any:
        """Build a fresh model. An unset seed becomes `seed`, and an unset `n_jobs` becomes 1."""
        if self.instance is None or isinstance(self.instance, type):
            accepted = parameters(self.locate())
            open_seeds = [
                n for n in SEED_SETTINGS if n in accepted and self.settings.get(n) is None
            ]
            model = self.changed(dict.fromkeys(open_seeds[:1], seed)).build()
        else:
            from sklearn.base import clone

            model = clone(self.instance, safe=False)
            if self.settings:
                model.set_params(**self.settings)
        if hasattr(model, "get_params") and hasattr(model, "set_params"):
            defaults = {"random_state": seed, "n_jobs": 1}
            unset = [name for name, value in model.get_params().items() if value is None]
            ends = {name: name.rpartition("__")[2] for name in unset}
            if filled := {name: defaults[end] for name, end in ends.items() if end in defaults}:
                model.set_params(**filled)
        return model

    def _built(self, value: Any) -> Any:
        """Return `value`, replacing each mapping that has a `_target_` with the object it names.

        `_target_` is the dotted path of a class or function, which is called with the other keys.
        """
        if isinstance(value, list):
            return [self._built(item) for item in value]
        if not isinstance(value, dict):
            return value
        items = {name: self._built(item) for name, item in value.items()}
        if "_target_" not in items:
            return items
        return locate(items.pop("_target_"), self.folders)(*items.pop("_args_", ()), **items)


def _is_plain(value: Any) -> bool:
    """Tell whether a value holds only text and numbers, and no `_target_`."""
    if isinstance(value, dict):
        return "_target_" not in value and all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


@cache
def parameters(factory: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(factory).parameters


def locate(target: str, folders: tuple[str, ...]) -> Any:
    """Import and return the class or function at the dotted path `target`.

    For "file.Class", a file.py in `folders[0]`, the folder of the YAML config, is preferred to an
    installed module of that name. All `folders` are added to `sys.path`.
    """
    module, _, name = target.rpartition(".")
    sys.path += [folder for folder in folders if folder not in sys.path]
    try:
        if folders and (beside := Path(folders[0], f"{module}.py")).is_file():
            owner = _load_file(beside, beside.read_bytes())
        else:
            owner = sys.modules.get(module) or pkgutil.resolve_name(module)
    except Exception as error:
        remedy = "Name an installed class, or file.Class for a file.py beside the YAML."
        raise InputError(
            f'_target_ "{target}" cannot be imported: {type(error).__name__}: {error}. {remedy}'
        ) from error
    if not hasattr(owner, name):
        public = [choice for choice in dir(owner) if not choice.startswith("_")]
        raise InputError(f'_target_ "{target}" does not exist. {suggest(name, public)}')
    return getattr(owner, name)


def named_paths(text: str, folders: tuple[str, ...]) -> list[Path]:
    """List the existing files or folders that a setting's text could refer to.

    `text` is tried as a path relative to the working folder, and to each of `folders`.
    """
    name = os.path.expanduser(text)  # noqa: PTH111 (pathlib raises for a text such as "~x")
    paths = {Path(folder, name) for folder in (str(Path.cwd()), *folders)}
    return sorted(filter(os.path.exists, paths)) if text else []


def forget_loaded_files() -> None:
    """Clear the cache of users' imported Python files, so that each runs again when next needed.

    This matters because such a file may read data while it is being imported.
    """
    _load_file.cache_clear()


@cache
def _load_file(path: Path, source: bytes) -> Any:
    """Run `source`, the contents of a user's Python file at `path`, and return it as a module.

    The module's name and its cache entry depend on `source`, so an edited file is loaded afresh.
    """
    name = f"outsample_user_{hashlib.sha256(source).hexdigest()[:16]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(compile(source, path, "exec"), module.__dict__)
    return module
