"""The shortest commands, beside importing the libraries that such a tool commonly needs."""

import statistics
import subprocess
import sys

import pytest
from peers.rows import within
from peers.timing import clocked

IMPORTS = "import pandas, pandera.pandas, hydra, arch.bootstrap"


@pytest.fixture(scope="module")
def rounds(quick):
    return 1 if quick else 5


@pytest.fixture(scope="module")
def imports(rounds):
    def run():
        subprocess.run([sys.executable, "-c", IMPORTS], check=True)

    run()
    return {"the imports": statistics.median(clocked(run)[1] for _ in range(rounds))}


def test_help(imports, rounds, command, timed, record):
    shown, ours = timed(lambda: command("--help"), rounds, warm=True)
    assert "commands:" in shown
    record(within("`outsample --help`", ours, imports, 0.25))


def test_naive_alone(imports, rounds, command, timed, record):
    shown, ours = timed(lambda: command("run", "model=naive", "cache=false"), rounds, warm=True)
    assert "naive" in shown
    record(within("`outsample run model=naive`", ours, imports, 1.5))
