"""The test error of TFT and N-BEATS, beside neuralforecast's at the same size and steps.

    python benchmarks/network_quality.py [--neuralforecast PYTHON] [--seeds 5] [NAME ...]

prints a Markdown table. It exits 1 if an error is over 10% above neuralforecast's. Both sides get
the same prepared windows of the dataset's holdout split, and neither stops early.
"""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from optimizer_quality import header, row

from outsample.config import Request, compose, expand
from outsample.data_contracts.task import Task
from outsample.execution.workspace import Workspace
from outsample.fit.design import make_fit_data
from outsample.fit.isolation import isolated
from outsample.fit.predict import predict_folds
from outsample.specs import Cell

NAMES = ["tft", "nbeats", "nbeats_interpretable"]
EPOCHS = {"us_transport": 25, "world_transport": 5}
"""About 400 steps on each."""
TOLERANCE = 1.1
LIKE_THE_PEER = ["model.stop_early=false", "model.bounded=false", "metric=scaled_rmse"]
"""neuralforecast is not stopped early, has no floor at zero, and is scored on squared errors."""


def prepared(name: str, *overrides: str) -> tuple[Cell, Task, list]:
    """The cell of a built-in model that is set up like the peer, its task and its folds."""
    workspace = Workspace()
    study, _ = compose(Request([f"model={name}", *LIKE_THE_PEER, *overrides]))
    (cell,) = (cell for cell in expand(study, workspace.table) if cell.model.name == name)
    return cell, workspace.task(cell), list(workspace.folds(cell).folds)


def steps_of(cell: Cell, samples: int) -> int:
    settings = cell.model.component.settings
    return settings["epochs"] * -(-samples // settings["batch_size"])


def peer_runs(python: str, cell: Cell, arrays: dict, **job: int) -> dict:
    script = Path(__file__).parent / "peers" / "neuralforecast_runs.py"
    described = {"model": cell.model.name, "settings": dict(cell.model.component.settings), **job}
    with TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(described))
        np.savez(Path(folder, "arrays.npz"), **arrays)
        done = subprocess.run(
            [python, script, folder],
            capture_output=True,
            text=True,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return json.loads(Path(folder, "result.json").read_text())


def compare(dataset: str, name: str, python: str | None, seeds: int) -> float:
    """Print one row, and return our median error over neuralforecast's."""
    overrides = [f"dataset={dataset}", "validation=holdout", f"model.epochs={EPOCHS[dataset]}"]
    cell, task, folds = prepared(name, *overrides)
    tested = task.samples.take(folds[0].test)

    def error(runs: list) -> float:
        squares = ((np.array(runs) - tested.actual) / tested.scale) ** 2
        return float(np.median(np.sqrt(np.nanmean(squares, axis=1))))

    with isolated(cell.model):
        fit = partial(predict_folds, task, cell.model, cell.validation, folds)
        runs = [fit(seed)[0].points for seed in range(seeds)]
    (problem,) = make_fit_data(task, cell.model, folds, None, 0)
    ours, theirs, steps = error(runs), np.nan, steps_of(cell, len(problem.target))
    if python:
        order = np.argsort([column.role != "target" for column in problem.columns], kind="stable")
        arrays = {"inputs": problem.inputs[..., order], "test": problem.test[..., order]}
        job = {"lookback": problem.inputs.shape[1], "steps": steps, "seeds": seeds}
        found = peer_runs(python, cell, arrays | {"target": problem.target}, **job)
        theirs = error([problem.level(run) for run in found["predicted"]])
    row(f"`{dataset}`", f"`{name}`", str(steps), error([tested.last]), ours, theirs, ours / theirs)
    return ours / theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    default = os.environ.get("NEURALFORECAST_PYTHON")
    parser.add_argument("--neuralforecast", default=default, metavar="PYTHON")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    header("Dataset", "Model", "Steps", "Naive", "outsample", "neuralforecast", "Ratio")
    ratios = [
        compare(dataset, name, options.neuralforecast, options.seeds)
        for dataset in EPOCHS
        for name in options.names
    ]
    return int(any(ratio > TOLERANCE for ratio in ratios))


if __name__ == "__main__":
    sys.exit(main())
