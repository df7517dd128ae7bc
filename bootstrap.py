"""Install outsample into .venv if need be, and then run it or its tests.

python bootstrap.py run [ARGUMENTS]    any outsample command, such as run or list
python bootstrap.py test [ARGUMENTS]   pytest
python bootstrap.py install [EXTRAS]   only install, with extras such as all or dev

The libraries get the versions in requirements.lock, and their CPU builds.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import venv
from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT, LOCK = HERE / "pyproject.toml", HERE / "requirements.lock"
VENV = HERE / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "outsample-install.json"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
ATTEMPTS = 3


class Unavailable(Exception):
    """pip found nothing that meets a requirement."""


def pip_install(*arguments: str) -> None:
    """Run `pip install`, and run it again if it fails, since a download may have broken off."""
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--no-warn-conflicts", *arguments]
    for attempt in range(1, ATTEMPTS + 1):
        done = subprocess.run(command, stdout=sys.stderr, stderr=subprocess.PIPE, text=True)
        if done.returncode == 0:
            return
        # An index that lists other versions has answered. One that lists none may be down.
        if re.search(r"from versions: \d|ResolutionImpossible", done.stderr):
            break
        if attempt < ATTEMPTS:
            print("pip failed, so it is tried again.", file=sys.stderr)
    if re.search("No matching distribution|ResolutionImpossible", done.stderr):
        raise Unavailable(done.stderr)
    sys.exit(f"{done.stderr}\nThe installation failed {ATTEMPTS} times: see pip's message above.")


def installed_versions() -> dict[str, str]:
    """The version of each package in .venv, without a build's suffix such as +cpu."""
    listing = subprocess.check_output([str(PYTHON), "-m", "pip", "list", "--format=json"])
    return {row["name"]: row["version"].partition("+")[0] for row in json.loads(listing)}


def locked_versions() -> dict[str, str]:
    """The version of each package in the lock, without a build's suffix such as +cpu."""
    versions = dict(re.findall(r"^([\w.-]+)==([^+\s]+)", LOCK.read_text(), re.MULTILINE))
    return versions | {"xgboost": versions["xgboost-cpu"]}


def requirements(extras: Iterable[str], cpu_xgboost: bool) -> list[str]:
    """What pyproject.toml needs to build and run outsample with these extras.

    On Linux the xgboost package depends on CUDA. xgboost-cpu is the same module without it, but a
    project cannot depend on "either one", so `cpu_xgboost` makes the exchange here.
    """
    import tomllib

    project = tomllib.loads(PROJECT.read_text(encoding="utf-8"))
    optional = project["project"]["optional-dependencies"]
    lines = [*project["build-system"]["requires"], *project["project"]["dependencies"]]
    pending = list(extras)
    for extra in pending:
        if extra not in optional:
            sys.exit(f'There is no extra "{extra}". Choose from {", ".join(optional)}.')
        for line in optional[extra]:
            if others := re.fullmatch(r"outsample\[(.*)\]", line):
                pending += others[1].split(",")
            else:
                lines.append(line)
    return [re.sub(r"^xgboost\b", "xgboost-cpu", line) if cpu_xgboost else line for line in lines]


def install_torch(version: str) -> None:
    """On Linux the ordinary build brings gigabytes of CUDA, so it is the last resort."""
    if sys.platform == "linux":
        for source in ([], ["--index-url", TORCH_CPU_INDEX]):
            try:
                return pip_install("--no-deps", f"torch=={version}+cpu", *source)
            except Unavailable:
                continue
        print("No CPU build of torch was found, so this tries the larger one.", file=sys.stderr)
    try:
        return pip_install("--no-deps", f"torch=={version}")
    except Unavailable:
        # If pip itself cannot be found either, the fault is the index's, and this raises.
        pip_install("--dry-run", "--ignore-installed", "pip")
        sys.exit(
            f"There is no wheel of torch {version} for Python {platform.python_version()} on "
            f"{platform.system()} {platform.machine()}. Run bootstrap.py with Python 3.11 to 3.14, "
            "on Linux, Windows or a Mac with Apple silicon. With another torch, install outsample "
            "yourself: pip install ."
        )


def require_libomp() -> None:
    """XGBoost's wheel for macOS cannot be imported without an OpenMP library."""
    done = subprocess.run([str(PYTHON), "-c", "import xgboost"], capture_output=True, text=True)
    if done.returncode and "libomp" in done.stderr:
        sys.exit("On macOS, XGBoost needs libomp. Run `brew install libomp`, and then this again.")


def install_packages(extras: Iterable[str]) -> None:
    locked, installed = locked_versions(), installed_versions()
    cpu_xgboost = sys.platform == "linux" and "xgboost" not in installed
    wanted = requirements(extras, cpu_xgboost)
    if installed.get("torch") != locked["torch"]:
        install_torch(locked["torch"])
    constraints = VENV / "outsample-constraints.txt"
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in locked.items()))
    pip_install("--constraint", str(constraints), *wanted)
    pip_install("--no-deps", "--no-build-isolation", "--editable", str(HERE))


def install(extras: set[str]) -> None:
    """Does nothing if the same project is already installed with these extras."""
    project = hashlib.sha256(PROJECT.read_bytes() + LOCK.read_bytes() + bytes(HERE)).hexdigest()
    before = json.loads(STAMP.read_text()) if STAMP.exists() else {"project": "", "extras": []}
    if before["project"] == project and extras <= set(before["extras"]):
        return
    print(f"Installing into {VENV}. The first time takes a few minutes.", file=sys.stderr)
    is_new = not VENV.exists()
    if not STAMP.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    wanted = sorted(extras | set(before["extras"]))
    try:
        install_packages(wanted)
    except (Unavailable, SystemExit) as error:
        if is_new:  # Left behind, it would tie the next attempt to this Python.
            shutil.rmtree(VENV)
        sys.exit(str(error))
    if sys.platform == "darwin":
        require_libomp()
    STAMP.write_text(json.dumps({"project": project, "extras": wanted}))


def main(command: str = "--help", *arguments: str) -> int:
    if command in ("-h", "--help"):
        print(__doc__)
        return 0
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("outsample needs Python 3.11 or later.")
    if command == "install":
        install(set(arguments))
        return 0
    if command == "test":
        install({"test"})
        return subprocess.call([str(PYTHON), "-m", "pytest", "-n", "auto", *arguments], cwd=HERE)
    install(set())
    return subprocess.call([str(PYTHON), "-m", "outsample", command, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
