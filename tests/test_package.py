"""The package's shape: its layers, its configs, and installing it."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from outsample.config import Catalog, Request, compose
from outsample.config.plan import models_of

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PROJECT["tool"]["setuptools"]["package-dir"]

# A module may import from its own line and from those above it, but never in a circle.
LAYERS = [
    "conf data_contracts",
    "models",
    "components specs schemes metrics optimizers fit conformance",
    "execution scoring",
    "report",
    "config runs",
    "audit board explain inspection",
    "api cli __init__ __main__",
]


def modules():
    for package, folder in FOLDERS.items():
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT / folder).with_suffix("").parts
            yield ".".join([package, *parts]), path


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_each_module_imports_only_from_the_layers_above_it():
    layer = {name: at for at, line in enumerate(LAYERS) for name in line.split()} | {
        "__version__": 0
    }
    upward = [
        (module, name)
        for module, path in modules()
        for name in imports(path)
        if name.startswith("outsample.") and layer[name.split(".")[1]] > layer[module.split(".")[1]]
    ]
    assert upward == []


def test_no_modules_and_no_packages_import_each_other_in_a_circle():
    paths = dict(modules())
    graph = {
        module: {found for name in imports(path) for found in (name, name.rpartition(".")[0])}
        & paths.keys()
        for module, path in paths.items()
    }
    packages = {}
    for module, imported in graph.items():
        package = module.split(".")[1]
        packages.setdefault(package, set()).update(name.split(".")[1] for name in imported)
        packages[package].discard(package)
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)
    assert len(list(TopologicalSorter(packages).static_order())) == len(" ".join(LAYERS).split())


def test_only_config_imports_hydra():
    importers = {
        module.split(".")[1]
        for module, path in modules()
        if {"hydra", "omegaconf"} & {name.split(".")[0] for name in imports(path)}
    }
    assert importers == {"config"}


def test_every_sub_package_is_listed_for_the_wheel():
    found = {
        module.removesuffix(".__init__") for module, path in modules() if path.stem == "__init__"
    }
    assert found == set(PROJECT["tool"]["setuptools"]["packages"])


@pytest.mark.parametrize("experiment", Catalog.here().names("experiment"))
def test_every_experiment_composes(experiment):
    study, _ = compose(Request([f"experiment={experiment}"]))
    assert all(models_of(grid) for _, grid in study.grids())


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_installed_copy_runs_from_another_folder(tmp_path, how):
    source, site, work = tmp_path / "source", tmp_path / "site", tmp_path / "work"
    for folder in FOLDERS.values():
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip, alone = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-build-isolation"]
    if how == "wheel":
        subprocess.run([*pip, "wheel", *alone, "--wheel-dir", tmp_path, source], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
            subprocess.run([*git, *command], check=True)
        package = f"git+{source.as_uri()}"
    subprocess.run([*pip, "install", *alone, "--target", site, package], check=True)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"bin", "outsample"}

    work.mkdir()
    script = (
        "import sys, outsample.cli; status = outsample.cli.main(['run', 'model=ridge', 'out=out']);"
        "ours = [m.__file__ for n, m in sys.modules.items() if n.startswith('outsample')];"
        "print(*ours, sep='\\n', file=sys.stderr);"
        "sys.exit(status)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=work, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(
        line.startswith(str(site)) for line in done.stderr.splitlines() if line.endswith(".py")
    )
    assert (work / "out/report.html").stat().st_size > 10_000
