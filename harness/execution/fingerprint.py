"""Find and hash the code that a cell runs: ours, the installed libraries' and a user's own."""

import ast
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from outsample.components import Component
from outsample.models.protocols import Tags
from outsample.specs import Cell, Dependencies, MetricSpec, Model, Optimizer, Validation

IMPORTED = time.time()
OUR_PACKAGES = ("outsample", "outsample.models", "outsample.data_contracts")
CORE_LIBRARIES = {
    *("numpy", "scipy", "pandas", "scikit_learn", "statsmodels"),
    *("xgboost", "xgboost_cpu", "torch", "optuna", "shap"),
}
LOADERS = {
    *("import_module", "__import__", "spec_from_file_location", "SourceFileLoader"),
    *("run_path", "run_module", "resolve_name", "exec"),
}
"""The names by which code can load other code without an import statement."""


@dataclass(eq=False)
class UserCode:
    """The user's own source files that a cell runs, collected by following import statements.

    Imports inside functions are followed too.
    """

    files: dict[tuple[Path, str], bytes] = field(default_factory=dict)
    """Each file's bytes, keyed by the folder that it is imported from and its path there."""
    imported: set[Path] = field(default_factory=set)
    """The files that are loaded by a normal import, which Python does only once per process.

    A file found beside its YAML config is not among them, since it is reloaded when it changes.
    """
    outside: bool = False
    """Whether the code may use libraries beyond `CORE_LIBRARIES` (NumPy, pandas and others)."""
    complete: bool = True
    """Whether all the code was found. False if some is missing, or may be loaded dynamically."""
    _seen: set[str] = field(default_factory=set)

    @property
    def paths(self) -> list[Path]:
        return [root / name for root, name in self.files]

    def add_component(self, component: Component) -> None:
        """Collect the user's source files for each `_target_` in a component's config."""
        self.outside |= bool(Tags.of(component.locate()).requires)
        for module in target_modules(component):
            beside = Path(*component.folders[:1], f"{module}.py")
            if component.folders and beside.is_file():
                self._add_file(beside.parent, beside)
            elif not self.add_module(module):
                self.complete = False

    def add_module(self, module: str) -> bool:
        """Collect the source files of the whole package that `module` belongs to.

        outsample and installed libraries are skipped. Returns False if the package is not found.
        """
        top = module.partition(".")[0]
        self.outside |= top not in ("outsample", "sklearn", *CORE_LIBRARIES)
        if top in self._seen or top == "outsample":
            return True
        try:
            spec = None if top == "__main__" else find_spec(top)
        except (ImportError, ValueError):
            spec = None
        if spec is None:
            return False
        self._seen.add(top)
        locations = spec.submodule_search_locations or (
            [str(spec.origin)] if spec.has_location else []
        )
        for location in map(Path, locations):
            if not _installed(location):
                self.complete &= location.exists()
                files = [location] if location.is_file() else sorted(location.rglob("*"))
                for file in (file for file in files if file.suffix in (".py", ".so", ".pyd")):
                    self.imported.add(file)
                    self._add_file(location.parent, file)
        return True

    def _add_file(self, root: Path, file: Path) -> None:
        """Collect a source file under the folder `root`, and the user's modules that it imports."""
        if (key := (root, file.relative_to(root).as_posix())) in self.files:
            return
        source = self.files[key] = file.read_bytes()
        self.outside = True
        modules, loads_code = _parse_imports(source) if file.suffix == ".py" else ((), False)
        resolved = [self.add_module(module) for module in modules]
        # An import that fails now is an optional one, unless the code extends the path first.
        self.complete &= not loads_code and (all(resolved) or b"sys.path" not in source)


def user_code(spec: object, modules: Iterable[str] = ()) -> UserCode:
    """Collect the user's source files that `spec` and the named `modules` need in order to run.

    `spec` is a cell, or a part of one such as its model or scheme.
    """
    code = UserCode()
    for component, _ in components(spec):
        code.add_component(component)
    for module in modules:
        code.add_module(module)
    return code


def components(spec: Any) -> Iterator[tuple[Component, Dependencies]]:
    """Yield each `Component` (a class or function with its settings) in a cell or a part of one.

    Each is paired with the `depends_on` of its YAML file, which declares what else its code reads.
    """
    if isinstance(spec, Component):
        yield spec, None
    elif isinstance(spec, tuple):
        for part in spec:
            yield from components(part)
    elif isinstance(spec, Cell):
        yield from components((spec.model, spec.validation, spec.optimizer))
        if spec.searches_by_metric:
            yield from components(spec.metric)
    elif isinstance(spec, Model):  # A candidate's values may have a `_target_` or a path too.
        yield spec.component.changed({"space": spec.space}), spec.depends_on
        yield from components(spec.members)
    elif isinstance(spec, Validation | MetricSpec):
        yield spec.component, spec.depends_on
    elif isinstance(spec, Optimizer) and spec.component:
        yield spec.component, spec.depends_on
        yield from components((spec.proxy, spec.selector))


def target_modules(component: Component) -> list[str]:
    """List the module of a component's `_target_`, and of each `_target_` among its settings."""
    targets = [component.target] if component.instance is None else []
    targets += [text for name, text in _texts(component.settings) if name == "_target_"]
    return [target.rpartition(".")[0] for target in targets]


def setting_texts(component: Component) -> set[str]:
    """Collect the strings and paths in a component's settings, which may name files or columns.

    If the component wraps an estimator object, its parameters are searched too. The values of
    `_target_` keys are left out.
    """
    return {text for name, text in _texts(component.all_settings()) if name != "_target_"}


def is_library(module: str) -> bool:
    """Tell whether an imported module belongs to outsample, Python or an installed package.

    A version identifies such code in a cache key, which is not true of the user's own code.
    """
    if module.partition(".")[0] in ("outsample", *sys.builtin_module_names):
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    return module != "__main__" and file is not None and _installed(Path(file))


def our_files() -> list[Path]:
    folders = [Path(str(sys.modules[name].__file__)).parent for name in OUR_PACKAGES]
    return [file for folder in folders for file in sorted(folder.rglob("*.py"))]


def our_digest() -> str:
    """Hash outsample's own source files."""
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in our_files())).hexdigest()


def libraries(everything: bool) -> list[Path]:
    """List the installed distributions' metadata folders, which are named by library and version.

    Only the core libraries are listed, unless `everything` is set.
    """
    records: list[Path] = []
    for folder in dict.fromkeys(sys.path):
        with suppress(OSError):
            records += sorted(Path(folder).glob("*.*-info"))
    return [
        path
        for path in records
        if (name := path.name.partition("-")[0].lower()) in CORE_LIBRARIES
        or (everything and not name.startswith("outsample"))
    ]


def installed_digest(distribution: Path) -> bytes:
    """Hash an installed package's name, version and file checksums, given its metadata folder.

    The checksums are included because a reinstall can change the files but not the version. Scripts
    are left out, because they hold the path of their environment.
    """
    record = distribution / "RECORD"
    checksums = re.sub(rb"(?m)^\.\./.*", b"", record.read_bytes()) if record.is_file() else b""
    return hashlib.sha256(os.fsencode(distribution.name) + checksums).digest()


def changed_since(moment: float, paths: Iterable[Path]) -> bool:
    """Tell whether any of the files changed after `moment`, in seconds since the epoch."""
    # Copying and moving can keep a file's modification time, but not its change time.
    kind = "st_ctime" if os.name == "posix" else "st_mtime"
    return any(getattr(path.stat(), kind) > moment for path in paths)


@cache
def process_start() -> float:
    """Return this process's start time, to detect files that changed after it may have read them.

    The time is in seconds since the epoch. Linux rounds it down, so up to a second is added.
    """
    import psutil

    return min(psutil.Process().create_time() + 1, IMPORTED)


def _installed(path: Path) -> bool:
    packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return packages or path.is_relative_to(Path(os.__file__).parent)


@cache
def _parse_imports(source: bytes) -> tuple[list[str], bool]:
    """List the modules that Python source imports, and tell whether it may load code dynamically.

    It may if it mentions a name in `LOADERS`, such as `import_module` or `exec`.
    """
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # It cannot be imported either.
        nodes = []
    modules, names = [], set()
    for node in nodes:
        match node:
            case ast.Import(names=aliases):
                modules += [alias.name for alias in aliases]
            case ast.ImportFrom(module=str(module), level=0):
                modules.append(module)
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                names.add(name)
    return modules, not names.isdisjoint(LOADERS)


def _texts(value: Any, name: object = None) -> Iterator[tuple[object, str]]:
    """Yield each string or path within nested settings, with the key that it is under."""
    if isinstance(value, str | Path):
        yield name, str(value)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _texts(item, key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, name)
