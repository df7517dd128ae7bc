"""Install the peers, run the speed benchmarks, and print one Markdown table of the ratios.

    python benchmarks/run.py [--quick] [pytest's arguments, such as -k backtest]

Each list in peers/requirements gets an environment of its own, under OUTSAMPLE_PEERS or else
build/peers. NAME_PYTHON, such as DARTS_PYTHON, names an existing one instead. Both sides use every
core that this process may, so `taskset -c 0` gives the one-core figures. `--quick` shrinks the
work to show that it runs, and judges no target. Only a wrong result or a crash exits 1.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent


def environment(requirements: Path, folder: Path) -> Path:
    """The Python of an environment in `folder` that has these requirements."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted, installed = requirements.read_text(), folder / "requirements.txt"
    if installed.exists() and installed.read_text() == wanted:
        return python
    print(f"Installing {requirements.stem} in {folder}", file=sys.stderr)
    if not python.exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    install = [python, "-m", "pip", "install", "--quiet"]
    # Alone and first, so that no other package's requirement picks its build.
    if torch := [line for line in wanted.splitlines() if line.startswith("torch==")]:
        subprocess.run([*install, *torch], check=True)
    subprocess.run([*install, "-r", requirements], check=True)
    installed.write_text(wanted)
    return python


def main(arguments: list[str]) -> int:
    if {"-h", "--help"} & set(arguments):
        print(__doc__)
        return 0
    peers = Path(os.environ.get("OUTSAMPLE_PEERS") or HERE.parent / "build" / "peers").absolute()
    for requirements in sorted((HERE / "peers" / "requirements").glob("*.txt")):
        variable = f"{requirements.stem.upper()}_PYTHON"
        if not os.environ.get(variable):
            os.environ[variable] = str(environment(requirements, peers / requirements.stem))
    os.chdir(HERE.parent)
    return pytest.main(["-o", "testpaths=benchmarks", "--benchmark-quiet", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
