"""Sweeps, as whole commands with every output."""

import subprocess
from pathlib import Path

import pandas as pd
import pytest
from joblib import cpu_count
from peers.inputs import panel
from peers.rows import faster
from peers.timing import clocked

DATA = ["--data", "series.csv", "--target", "y", "--time", "time"]
HYDRA_JOB = Path(__file__).parent / "peers" / "hydra_empty.py"
SEEDS_PER_MINUTE = 20
"""Of `slow_sweep`, roughly, on one core."""


def slow_sweep(seeds, quick):
    """Subsampling makes every seed a fit of its own."""
    panel(1, 620).drop(columns="id").to_csv("series.csv", index=False)
    model = ["model=xgboost", "model.subsample=0.8", "model.max_depth=3,5"]
    size = ["seed=0,1", "validation.last=4"] if quick else [f"seed=range({seeds})"]
    return ["run", "-m", *DATA, *model, "validation=rolling", *size]


def assert_same_predictions(*folders):
    first, second = (pd.read_parquet(Path(folder, "predictions.parquet")) for folder in folders)
    assert len(first)
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_cheap_cells_beside_empty_hydra_jobs(quick, command, python_of, timed, record):
    python, horizons = python_of("hydra"), 1 if quick else 4
    panel(1, 120, frequency=None).drop(columns="id").to_csv("series.csv", index=False)
    # With three baselines, 16 models. No two cells share a fit, as seeds would.
    grid = ["model=ridge", "model.alpha=range(1,14)", f"horizon=range(1,{horizons + 1})"]
    grid += ["validation=rolling,sliding,holdout,random"]
    cells = 16 * 4 * horizons
    _, ours = timed(lambda: command("run", "-m", *DATA, *grid, "cache=false"), 1 if quick else 3)
    folder = max(Path("outputs").iterdir())
    assert list(pd.read_csv(folder / "scores.csv")["status"]) == ["ok"] * cells
    assert (folder / "report.html").exists()

    multirun = [python, HYDRA_JOB, "-m", f"+cell=range({cells})"]
    _, theirs = clocked(lambda: subprocess.run(multirun, check=True, capture_output=True))
    assert len(list(Path("multirun").glob("*/*/*/.hydra"))) == cells
    record(faster(f"A sweep of {cells} cheap cells", ours, {"Hydra's empty jobs": theirs}))


def test_a_sweep_run_again(quick, command, timed, record, monkeypatch, tmp_path):
    monkeypatch.setenv("OUTSAMPLE_CACHE", str(tmp_path / "cache"))
    sweep = slow_sweep(2 * SEEDS_PER_MINUTE * cpu_count(), quick)
    _, first = clocked(lambda: command(*sweep, "out=first"))
    _, again = timed(lambda: command(*sweep, "out=again"))
    assert_same_predictions("first", "again")
    record(faster("A sweep run again, from the cache", again, {"its first run": first}, 20))


@pytest.mark.skipif(cpu_count() < 2, reason="needs two cores")
def test_two_workers(quick, command, timed, record):
    sweep = [*slow_sweep(SEEDS_PER_MINUTE, quick), "cache=false"]
    _, one = clocked(lambda: command(*sweep, "workers=1", "out=one"))
    _, two = timed(lambda: command(*sweep, "workers=2", "out=two"))
    assert_same_predictions("one", "two")
    record(faster("A sweep on two workers", two, {"one worker": one}, 1.7))
