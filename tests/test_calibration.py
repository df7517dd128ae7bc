"""The contrast's interval: rarely above zero without a leak, and nearly always with one."""

from dataclasses import replace

import numpy as np
import pytest
from making import IN_PROCESS, autoregression, numbered

from outsample.config import Override, Request, compose
from outsample.execution.workspace import Workspace
from outsample.runs.run import plan, run_tasks
from outsample.scoring.compare import compare


def contrasts(series, keys):
    """The named model's row of the contrast for each series, with its own seed."""
    keys = IN_PROCESS | {"dataset.learn": "level", "dataset.lags": [1]} | keys
    data = {"name": "simulated", "target": "y", "time": "t"}
    study, settings = compose(
        Request([Override(key, (value,)) for key, value in keys.items()], data=data)
    )
    for seed, values in enumerate(series):
        workspace = Workspace(numbered(values))
        cells = plan(replace(study, seeds=[seed]), workspace)
        cells = [cell for cell in cells if cell.model.name == keys["model"]]
        ((task, results),) = run_tasks(cells, workspace, settings)
        (row,) = compare(task, results).tables["contrast"]
        assert not np.isnan(row["low"])
        yield row


@pytest.mark.parametrize(
    ("length", "tested", "horizon"), [(35, 15, 1), (300, 120, 1), (500, 120, 12)]
)
def test_stationary_series_rarely_show_optimism(length, tested, horizon):
    series = (autoregression(length, 0.6, seed) for seed in range(200))
    rows = list(contrasts(series, {"model": "ols", "horizon": horizon, "validation.last": tested}))
    share = np.mean([row["low"] > 0 for row in rows])
    print(f"above zero in {share:.1%}; mean optimism {np.mean([r['optimism'] for r in rows]):.4f}")
    assert share <= 0.06
    assert abs(np.mean([row["optimism"] for row in rows])) < 0.03


def test_a_forest_on_random_walks_nearly_always_does():
    series = (np.random.default_rng(seed).normal(size=300).cumsum() for seed in range(100))
    keys = {"model": "random_forest", "model.n_estimators": 10, "dataset.calendar": "time"}
    keys |= {"horizon": 12, "validation.last": 100, "validation.refit": 10}
    share = np.mean([row["low"] > 0 for row in contrasts(series, keys)])
    print(f"above zero in {share:.1%}")
    assert share >= 0.9
