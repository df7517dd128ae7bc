"""Whole searches: the vehicle study's feature selection, and tuning XGBoost on a grid."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from peers.inputs import separate_rows
from peers.rows import faster

import outsample
from outsample.config import Request, compose, expand
from outsample.execution.workspace import Workspace
from outsample.fit.design import make_fit_data
from outsample.fit.folds import inner_folds
from outsample.fit.predict import feature_sources

AGENTS, SEED = 30, 3
GRID = {
    "n_estimators": [50, 100, 200],
    "max_depth": [1, 2, 3],
    "learning_rate": [0.01, 0.03, 0.1],
    "subsample": [0.8, 1.0],
}


def save_split(overrides):
    """Write the arrays that the experiment's searches fit on, and give the features' names."""
    workspace = Workspace()
    study, _ = compose(Request(overrides, multirun=True))
    cell = next(cell for cell in expand(study, workspace.table) if cell.model.name == "ridge")
    task, outer = workspace.task(cell), workspace.folds(cell).folds
    (inner,) = inner_folds(task, cell.validation, outer, cell.seed, cell.optimizer.search.folds)
    (problem,) = make_fit_data(task, cell.model, inner, None, cell.seed)
    names = feature_sources(task, cell.model)
    np.savez(
        "split.npz",
        inputs=problem.inputs,
        target=task.samples.actual[inner[0].train],
        test=problem.test,
        actual=task.samples.actual[inner[0].test],
        feature=[names.index(column.source) for column in problem.columns],
    )
    return names


def test_vehicles_selection(quick, command, peer, python_of, timed, record):
    python, (seeds, iterations) = python_of("mealpy"), (2, 20) if quick else (30, 500)
    overrides = ["experiment=vehicles_selection"]
    if quick:
        overrides += [f"seed=range({seeds})", f"search.budget={AGENTS * iterations}"]
    names = save_split(overrides)
    _, ours = timed(lambda: command("run", "-m", *overrides, "cache=false", "out=run"))
    trials = pd.read_parquet("run/trials.parquet")
    asked = trials.groupby(["optimizer", "seed"], observed=True)["asked"].sum()
    assert list(asked) == [AGENTS * iterations] * 11 * seeds

    theirs = peer(python, "mealpy_selection.py", agents=AGENTS, iterations=iterations)
    # mealpy calls the objective once more, to see what it returns.
    assert all(0 <= len(run) - AGENTS * iterations <= 1 for run in theirs["runs"])
    distinct = trials.drop_duplicates("candidate")
    losses = {
        frozenset(json.loads(candidate)): loss
        for candidate, loss in zip(distinct["candidate"], distinct["loss"], strict=True)
    }
    tried = {
        frozenset(np.array(names)[chosen]): loss for run in theirs["runs"] for chosen, loss in run
    }
    shared = list(losses.keys() & tried.keys())
    assert len(shared) >= 100
    np.testing.assert_allclose([losses[s] for s in shared], [tried[s] for s in shared], rtol=1e-8)
    work = f"`experiment=vehicles_selection`, {len(asked)} runs"
    record(faster(work, ours, {"3 runs of mealpy and scikit-learn": theirs["seconds"]}, 1))


def tune(frame, tested, grid):
    """Each candidate's inner RMSE, and the best one's predictions for the last rows."""
    overrides = {"validation.last": tested, "model.space": grid, "model.random_state": SEED}
    overrides |= {"search.budget": int(np.prod(list(map(len, grid.values())))), "cache": False}
    run = outsample.evaluate(
        frame,
        target="y",
        time="time",
        models="xgboost",
        validation="holdout",
        optimizer="grid",
        horizon=0,
        overrides=overrides,
    )
    assert not run.failed
    candidates = (frozenset(json.loads(candidate).items()) for candidate in run.trials["candidate"])
    predicted = run.predictions.query("model == 'xgboost'")["predicted"].to_numpy()
    return dict(zip(candidates, run.trials["loss"], strict=True)), predicted


@pytest.mark.parametrize(("rows", "columns"), [(100, 4), (5000, 10)])
def test_tuning_xgboost(rows, columns, quick, peer, timed, record):
    grid, tested = GRID | ({"n_estimators": [5, 10, 20]} if quick else {}), rows // 5
    frame = separate_rows(rows + tested, columns).assign(time=range(rows + tested))
    tune(frame, tested, {"n_estimators": [1, 2]})
    (losses, predicted), ours = timed(lambda: tune(frame, tested, grid), 1 if quick else 3)
    job = {"rows": rows, "columns": columns, "tested": tested, "grid": grid, "seed": SEED}
    theirs = peer(sys.executable, "grid_search.py", **job)
    found = theirs["result"]
    candidates = (frozenset(candidate.items()) for candidate in found["candidates"])
    assert losses == pytest.approx(dict(zip(candidates, found["losses"], strict=True)), rel=1e-6)
    np.testing.assert_allclose(predicted, found["predicted"], rtol=1e-6)
    work = f"Tuning XGBoost over {len(losses)} candidates, {rows:,} rows"
    record(faster(work, ours, {"GridSearchCV": theirs["seconds"]}, 2.5 if rows > 100 else None))
