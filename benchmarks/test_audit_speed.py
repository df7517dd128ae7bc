"""A full data audit of a large table, against cross-validating XGBoost on it, in CPU time."""

import time

import numpy as np
import pandas as pd
import pytest
from audit_tasks import Generated
from sklearn.model_selection import KFold, cross_val_score
from xgboost import XGBRegressor

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.mark.parametrize("values", ["positive", "normal"])
def test_an_audit_of_100000_rows_takes_under_twice_a_cross_validation(benchmark, values):
    random = np.random.default_rng(0)
    size = 100_000, 50
    inputs = random.uniform(1, 10, size) if values == "positive" else random.normal(size=size)
    target = (inputs[:, 7] + inputs[:, 23]) / inputs[:, 41]
    task = Generated(pd.DataFrame(inputs).add_prefix("x").assign(y=target))

    start = time.process_time()
    cross_val_score(XGBRegressor(n_jobs=1), inputs, target, cv=KFold(5))
    theirs = time.process_time() - start
    findings = benchmark.pedantic(task.audit, rounds=1)
    ours = benchmark.stats["median"]
    benchmark.extra_info.update(xgboost_seconds=theirs, ratio=ours / theirs)
    print(f"\naudit {ours:.1f} s, cross-validation {theirs:.1f} s, {ours / theirs:.2f}×")

    (found,) = (finding for finding in findings if finding.status == "found")
    assert set(found.columns) == {"x7", "x23", "x41"}
    assert found.figures["n"] == 100_000
    assert ours <= 2 * theirs
