"""Every command and the Python API with their default settings, on a small and a large table."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from peers.inputs import panel
from peers.rows import alone

import outsample

SIZES = {"small": (1, 120), "large": (200, 120)}
"""Series and months."""
ROLES = {"target": "y", "time": "time", "group": "id"}


@pytest.fixture(scope="module", params=SIZES)
def table(request, quick, tmp_path_factory):
    """A CSV file of monthly series, with a number and a category beside the target."""
    series, periods = SIZES[request.param]
    frame = panel(min(series, 5), 40) if quick else panel(series, periods)
    random = np.random.default_rng(1)
    frame["price"] = random.lognormal(size=len(frame))
    frame["weather"] = random.choice(["dry", "wet", "snow"], len(frame))
    path = tmp_path_factory.mktemp(request.param) / "table.csv"
    frame.to_csv(path, index=False, float_format="%.4f")
    return path


@pytest.fixture(scope="module")
def flags(table):
    return ["--data", table, *(f"--{role}={column}" for role, column in ROLES.items())]


@pytest.fixture
def finished(table, flags, command):
    """The folder of a run on the table: that of `test_run`, unless it was left out."""
    folder = table.with_name("run")
    if not folder.exists():
        command("run", *flags, "cache=false", f"out={folder}")
    return folder


@pytest.fixture
def on_table(table, timed, record):
    def measure(work, function):
        result, seconds = timed(function)
        record(alone(f"`{work}`, {len(pd.read_csv(table)):,} rows", seconds))
        return result

    return measure


def test_run(table, flags, command, on_table):
    folder = table.with_name("run")
    on_table("outsample run", partial(command, "run", *flags, "cache=false", f"out={folder}"))
    assert set(pd.read_csv(folder / "scores.csv")["status"]) == {"ok"}


def test_inspect(flags, command, on_table):
    on_table("outsample inspect", partial(command, "inspect", *flags))
    assert Path("conf/dataset/table.yaml").exists()


def test_forecast(finished, command, on_table):
    on_table("outsample forecast", partial(command, "forecast", finished, "--steps=12"))
    assert pd.read_csv(finished / "forecast.csv")["time"].nunique() == 12


def test_explain(finished, command, on_table):
    explain = partial(command, "explain", finished, "--model=xgboost", "--out=explained")
    on_table("outsample explain", explain)
    assert list(Path("explained").glob("*.csv"))


def test_report(finished, command, on_table):
    on_table("outsample report", partial(command, "report", finished))
    assert list(Path("report").glob("*.html"))


def test_leaderboard(finished, command, on_table):
    def add_and_build():
        return command("leaderboard", "add", finished) + command("leaderboard", "build")

    assert "Added" in on_table("outsample leaderboard add, build", add_and_build)


def test_verify(finished, command, on_table):
    assert "results match" in on_table("outsample verify", partial(command, "verify", finished))


def test_audit(flags, command, on_table):
    audit = partial(command, "audit", *flags, "--json", "cache=false", statuses=(0, 1))
    assert json.loads(on_table("outsample audit --data", audit))["findings"]


def test_python_api(table, on_table):
    frame = pd.read_csv(table)
    evaluate = partial(outsample.evaluate, frame, **ROLES, overrides={"cache": False})
    assert not on_table("outsample.evaluate", evaluate).failed


@pytest.mark.parametrize(
    ("line", "expected"),
    [("list", "xgboost"), ("check model=ridge", "ridge"), ("check model=lstm", "lstm")],
)
def test_without_a_table(line, expected, command, timed, record):
    shown, seconds = timed(partial(command, *line.split()))
    assert expected in shown
    record(alone(f"`outsample {line}`", seconds))
