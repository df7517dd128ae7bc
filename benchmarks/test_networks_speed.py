"""The CPU time of a 15-origin backtest on one thread, at batch 32 and equal steps.

NEURALFORECAST_PYTHON names the Python of an environment that has neuralforecast.
"""

import os
import time

import numpy as np
import pytest
from network_quality import peer_runs, prepared, steps_of

from outsample.fit.design import make_fit_data
from outsample.fit.isolation import isolated
from outsample.fit.predict import predict_folds

pytestmark = pytest.mark.benchmark(timer=time.process_time)

ORIGINS, LOOKBACK = 15, 12


@pytest.mark.parametrize(
    ("name", "width", "seeds", "epochs", "times"),
    [
        ("lstm", 16, 5, 5, 10),
        ("tft", 16, 5, 5, 3),
        ("nbeats", 64, 5, 5, 3),
        # Seeds share no work on either side, so one shows the ratio.
        ("tft", 256, 1, 2, 1),
        ("nbeats", 256, 1, 5, 1),
    ],
)
def test_a_backtest_is_faster_than_neuralforecasts(benchmark, name, width, seeds, epochs, times):
    python = os.environ.get("NEURALFORECAST_PYTHON")
    if not python:
        pytest.skip("NEURALFORECAST_PYTHON is not set")
    cell, task, folds = prepared(
        name,
        *["dataset=us_transport", "dataset.lags=[1]", "dataset.calendar=[]"],
        *["validation=rolling", f"validation.last={ORIGINS}", f"model.lookback={LOOKBACK}"],
        *[f"model.hidden={width}", f"model.epochs={epochs}", "model.batch_size=32"],
    )
    problems = list(make_fit_data(task, cell.model, folds, None, 0))
    assert [problem.inputs.shape[1:] for problem in problems] == [(LOOKBACK, 1)] * ORIGINS
    steps = int(np.mean([steps_of(cell, len(problem.target)) for problem in problems]))

    changes = np.diff(task.table.target)
    job = {"lookback": LOOKBACK, "steps": steps, "seeds": seeds, "origins": ORIGINS}
    theirs = peer_runs(python, cell, {"series": changes / changes.std()}, **job)
    assert theirs["steps"] == steps * ORIGINS * seeds

    def backtest():
        with isolated(cell.model):
            for seed in range(seeds):
                predict_folds(task, cell.model, cell.validation, folds, seed)

    benchmark.pedantic(backtest, rounds=1)
    ours = benchmark.stats["median"]
    ratio, in_loops = theirs["seconds"] / ours, theirs["loop_seconds"] / ours
    benchmark.extra_info.update(neuralforecast_seconds=theirs["seconds"], times_as_fast=ratio)
    print(
        f"\n{name}, width {width}, {steps} steps: {ours:.1f} s, neuralforecast "
        f"{theirs['seconds']:.1f} s, {ratio:.1f}× ({in_loops:.1f}× against its training loops "
        f"alone; it has {theirs['weights']:,} weights)"
    )
    assert ratio >= times
