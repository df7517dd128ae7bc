"""What the speed benchmarks share: peers, whole commands, and the closing table."""

import inspect
import json
import os
import platform
import subprocess
import sys
import traceback
from dataclasses import asdict
from pathlib import Path

import pytest
from joblib import cpu_count
from peers.rows import Row, faster, markdown, within

ROWS = pytest.StashKey[list[Row]]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="shrink the work, and judge no target")


def pytest_configure(config):
    config.stash[ROWS] = []


@pytest.fixture(scope="session")
def quick(pytestconfig):
    return pytestconfig.getoption("--quick")


@pytest.fixture(autouse=True)
def _private_folders(tmp_path, monkeypatch):
    """An empty working folder, and an empty cache unless downloads would then be repeated."""
    monkeypatch.chdir(tmp_path)
    if os.environ.get("OUTSAMPLE_DATA"):
        monkeypatch.setenv("OUTSAMPLE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def timed(benchmark):
    """Gives a function's last result, and its median seconds."""

    def run(function, rounds=1, warm=False):
        result = benchmark.pedantic(function, rounds=rounds, warmup_rounds=int(warm))
        return result, benchmark.stats["median"]

    return run


@pytest.fixture
def record(benchmark, pytestconfig):
    """Adds a row to the closing table, and to pytest-benchmark's saved results."""

    def add(row):
        pytestconfig.stash[ROWS].append(row)
        benchmark.extra_info.setdefault("rows", []).append(asdict(row))

    return add


@pytest.fixture(scope="session")
def python_of():
    def find(peer):
        variable = f"{peer.upper()}_PYTHON"
        return os.environ.get(variable) or pytest.skip(f"{variable} is not set")

    return find


@pytest.fixture
def peer(tmp_path):
    """Runs a script of peers/ on a job, as `peers.timing.serve` describes."""

    def run(python, script, **job):
        (tmp_path / "job.json").write_text(json.dumps(job | {"cores": cpu_count()}))
        subprocess.run([python, Path(__file__).parent / "peers" / script, tmp_path], check=True)
        return json.loads((tmp_path / "result.json").read_text())

    return run


@pytest.fixture(scope="session")
def program():
    return Path(sys.executable).with_name("outsample")


@pytest.fixture(scope="session")
def command(program):
    """Runs `outsample` as a user does, and gives its standard output."""

    def run(*arguments, statuses=(0,)):
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode in statuses, done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Makes a row of a benchmark that notes a peer's seconds, and asserts its target last."""
    try:
        return (yield)
    except AssertionError as error:
        row, (lines, first) = _noted_row(item), inspect.getsourcelines(item.function)
        failed_at = traceback.extract_tb(error.__traceback__)[-1].lineno
        if row is None or row.met or failed_at != first + len(lines) - 1:
            raise
        pytest.xfail("the target is missed")
    finally:
        if row := _noted_row(item):
            item.config.stash[ROWS].append(row)


def _noted_row(item):
    benchmark = item.funcargs.get("benchmark")
    if benchmark is None or not any(key.endswith("_seconds") for key in benchmark.extra_info):
        return None
    noted, case, ours = benchmark.extra_info, item.callspec.params, benchmark.stats["median"]
    if "xgboost_seconds" in noted:
        work = f"An audit of 100,000 rows of {case['values']} values, CPU time"
        return within(work, ours, {"cross-validating XGBoost": noted["xgboost_seconds"]}, 2)
    if "mealpy_seconds" in noted:
        peer, work, target = "mealpy", f"The `{case['name']}` loop", 10
    else:
        peer, target = "neuralforecast", case["times"]
        work = f"`{case['name']}` backtest, width {case['width']}"
    return faster(f"{work}, CPU time", ours, {peer: noted[f"{peer}_seconds"]}, target)


def pytest_unconfigure(config):
    """After pytest's own last line, so that the output ends with the table."""
    if rows := config.stash.get(ROWS, []):
        from cpuinfo import get_cpu_info

        processor = get_cpu_info().get("brand_raw", platform.machine())
        print(f"\n{processor}, cores: {cpu_count()}, Python {platform.python_version()}\n")
        print(markdown(rows, judged=not config.getoption("--quick")))
