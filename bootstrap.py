"""Install outsample into .venv if need be, and then run it or its tests.

python bootstrap.py run [ARGUMENTS]    any outsample command, such as run or list
python bootstrap.py test [ARGUMENTS]   pytest
python bootstrap.py install [EXTRAS]   only install, with extras such as all or dev
"""

import hashlib
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
VENV = HERE / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "outsample-install.json"
TORCH = "torch==2.13.0"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str, quiet: bool = False) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", *arguments]
    errors = subprocess.DEVNULL if quiet else None
    return subprocess.run(command, stdout=sys.stderr, stderr=errors).returncode == 0


def install_torch() -> bool:
    """On Linux the ordinary build brings gigabytes of CUDA, so it is the last resort."""
    if sys.platform == "linux":
        for source in ([], ["--index-url", TORCH_CPU_INDEX]):
            if pip_install(f"{TORCH}+cpu", *source, quiet=True):
                return True
        print("No CPU build of torch was found, so this takes the larger one.", file=sys.stderr)
    return pip_install(TORCH)


def install(extras: set[str]) -> None:
    """Does nothing if the same project is already installed with these extras."""
    project = hashlib.sha256((HERE / "pyproject.toml").read_bytes() + bytes(HERE)).hexdigest()
    before = json.loads(STAMP.read_text()) if STAMP.exists() else {"project": "", "extras": []}
    if before["project"] == project and extras <= set(before["extras"]):
        return
    print(f"Installing into {VENV}. The first time takes a few minutes.", file=sys.stderr)
    if not STAMP.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    wanted = sorted(extras | set(before["extras"]))
    package = f"{HERE}[{','.join(wanted)}]" if wanted else str(HERE)
    if not ((STAMP.exists() or install_torch()) and pip_install("--editable", package)):
        sys.exit("The installation failed: see pip's message above.")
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
