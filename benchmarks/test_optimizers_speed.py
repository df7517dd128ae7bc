"""The search loop's CPU time, on objectives that cost next to nothing.

MEALPY_PYTHON names the Python of an environment that has mealpy.
"""

import os
import time

import numpy as np
import pytest
from optimizer_quality import IN_MEALPY, NAMES, configured, mealpy_runs, search
from peers.functions import BUDGET

from outsample.optimizers.loop import minimise
from outsample.optimizers.space import Space

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.mark.parametrize("name", IN_MEALPY)
def test_the_loop_is_ten_times_as_fast_as_mealpy(benchmark, name):
    python = os.environ.get("MEALPY_PYTHON") or pytest.skip("MEALPY_PYTHON is not set")
    title, rounds = "shifted sphere", 9
    theirs = np.median([run["seconds"] for run in mealpy_runs(python, name, title, rounds)])
    build, settings = configured(name)
    seeds = iter(range(rounds))
    benchmark.pedantic(lambda: search(build, settings, title, next(seeds)), rounds=rounds)
    ours = benchmark.stats["median"]
    benchmark.extra_info.update(mealpy_seconds=theirs, times_as_fast=theirs / ours)
    print(f"\n{name}: {ours * 1e3:.1f} ms, mealpy {theirs * 1e3:.0f} ms, {theirs / ours:.1f}×")
    assert theirs / ours >= 10


def test_330_selections_among_14_features_take_under_30_seconds(benchmark):
    space = Space.of_features(f"x{i}" for i in range(14))
    bits, table = 2 ** np.arange(14), np.random.default_rng(0).random(2**14)
    optimizers = [configured(name) for name in NAMES if name != "grid"]

    def loss(codes):
        return table[codes @ bits]

    def study():
        return sum(
            minimise(build(space, BUDGET, seed, **settings), space, loss, BUDGET).counts.sum()
            for build, settings in optimizers
            for seed in range(30)
        )

    assert benchmark.pedantic(study, rounds=1) == 330 * BUDGET
    assert benchmark.stats["median"] < 30
