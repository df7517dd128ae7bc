"""One-step backtests with a refit at each origin: from a loaded table to predictions, warm."""

import sys
from functools import partial

import numpy as np
import pytest
from peers.inputs import panel
from peers.rows import alone, faster, within

import outsample

PEERS = ["skforecast", "mlforecast", "darts", "sktime"]
MODELS = {
    "ridge": {"alpha": 1.0},
    "xgboost": {"n_estimators": 50, "max_depth": 2, "learning_rate": 0.3},
}
SIZES = {
    "35 points": {"series": 1, "periods": 35, "lags": 3, "origins": 15},
    "620 points": {"series": 1, "periods": 620, "lags": 12, "origins": 120},
    "200 series": {"series": 200, "periods": 60, "lags": 12, "origins": 12},
}

pytestmark = [pytest.mark.parametrize("title", SIZES), pytest.mark.parametrize("model", MODELS)]


@pytest.fixture
def size(title, quick):
    return SIZES[title] | ({"origins": 3} if quick else {})


def question(model, size):
    """The table, and the arguments that ask for a plain lag regression."""
    frame = panel(size["series"], size["periods"])
    overrides = {f"model.{key}": value for key, value in MODELS[model].items()} | {
        "metric": "rmse",  # On a panel the default would have XGBoost aim at the median.
        "dataset.learn": "level",
        "dataset.lags": size["lags"],
        "dataset.calendar": [],
        "model.prepare.scale": "none",
        "validation.refit": 1,
        "validation.last": size["origins"],
        "cache": False,
    }
    asked = {"target": "y", "time": "time", "validation": "rolling", "horizon": 1}
    if size["series"] > 1:
        asked["group"], overrides["model.scale_series"] = "id", False
    else:
        del frame["id"]
    return frame, asked | {"overrides": overrides}


def rounds(model, quick):
    return 1 if quick else 15 if model == "ridge" else 5


def test_backtest(model, title, size, quick, timed, record, peer, python_of):
    pythons = {name: python_of(name) for name in PEERS}
    if model == "xgboost":
        pythons["bare"] = sys.executable
    frame, asked = question(model, size)
    backtest = partial(outsample.backtest, frame, model=model, **asked)
    made, ours = timed(backtest, rounds(model, quick), warm=True)
    predicted = made.sort_values("row")["predicted"]
    assert len(predicted) == size["series"] * size["origins"]

    seconds, labels = {}, {}
    for name, python in pythons.items():
        job = {"library": name, "model": model, "settings": MODELS[model], **size}
        theirs = peer(python, "backtests.py", **job)
        # XGBoost breaks ties by column, and its bins depend on the order of the rows. So each side
        # is held to the same native fits, on arrays in its own order.
        expected = theirs.get("in_its_layout", predicted)
        np.testing.assert_allclose(theirs["result"], expected, rtol=1e-8, err_msg=name)
        seconds[name], labels[name] = theirs["seconds"], f"{name} ({theirs['way']})"

    work = f"`{model}` backtest, {title}, {size['origins']} origins"
    target = None if title == "35 points" else 1 if model == "xgboost" else 10
    record(faster(work, ours, {labels[name]: seconds[name] for name in PEERS}, target))
    if model == "xgboost":
        record(within(f"{work}, beside native fits", ours, {labels["bare"]: seconds["bare"]}, 1.15))


def test_evaluate(model, title, size, quick, timed, record):
    frame, asked = question(model, size)
    evaluate = partial(outsample.evaluate, frame, models=model, **asked)
    made, ours = timed(lambda: evaluate().predictions, min(rounds(model, quick), 3), warm=True)
    expected = outsample.backtest(frame, model=model, **asked)["predicted"]
    np.testing.assert_array_equal(made.loc[made["model"] == model, "predicted"], expected)
    record(alone(f"`evaluate` of `{model}`, {title}, with baselines and tests", ours))
