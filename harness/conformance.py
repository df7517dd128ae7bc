"""Check, on generated data, the rules that every model must keep. `outsample check` runs this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from outsample.components import Component
from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.question import Question
from outsample.data_contracts.read import from_frame
from outsample.data_contracts.table import make_table
from outsample.data_contracts.task import Task, make_task
from outsample.data_contracts.wording import describe_error
from outsample.fit.folds import outer_folds
from outsample.fit.isolation import isolated
from outsample.fit.predict import predict_folds
from outsample.fit.prediction import Prediction
from outsample.specs import Model, Validation

PERIODS, TESTED, HORIZON = 72, 6, 2
# Two fits, each serving three origins, so that a model is shown later rows beside earlier ones.
SCHEME = Validation("rolling", Component("outsample.schemes.Rolling", {"refit": TESTED // 2}))
DATASET = Dataset(target=("sales",), time=("month",), known=("price",))
ROUNDING = 1e-6
# More levels than a fit has samples or steps, so that a transposed result has the wrong shape.
LEVELS = (0.05, 0.25, 0.5, 0.9)


@dataclass(frozen=True)
class Check:
    """The outcome of one check. `detail` says why it failed."""

    name: str
    status: Literal["passed", "failed", "not_checked"]
    detail: str = ""


def example_frame(seed: int = 0) -> pd.DataFrame:
    """Generate a monthly sales series, with trend and seasonality, on which to check models.

    Its features are `visits` (known only for the past), `price` (known in advance) and the
    categorical `weather`.
    """
    random, month = np.random.default_rng(seed), np.arange(PERIODS)
    visits, price = random.normal(size=(2, PERIODS))
    level = 100 + 0.5 * month + 5 * np.sin(month * np.pi / 6) + random.normal(size=PERIODS).cumsum()
    return pd.DataFrame(
        {
            "month": pd.date_range("2015-01-01", periods=PERIODS, freq="MS"),
            "sales": level + 2 * np.roll(visits, HORIZON) - 2 * price,
            "visits": visits,
            "price": price,
            "weather": random.choice(["dry", "wet"], PERIODS),
        }
    )


def check_model(model: Model) -> Iterator[Check]:
    """Yield the outcome of each check. If the model does not run at all, the rest are skipped.

    Each check covers the model's own quantiles too, if a run would use them.
    """
    frame = example_frame()
    task = _task(frame)
    try:
        reference = _predict(task, model)
    except (Exception, SystemExit) as error:
        yield Check("shapes", "failed", describe_error(error))
        yield from (Check(name, "not_checked") for name in CHECKS)
        return
    yield Check("shapes", "passed")
    for name, check in CHECKS.items():
        try:
            fault = check(frame, model, reference)
        except (Exception, SystemExit) as error:
            fault = describe_error(error)
        yield Check(name, "failed" if fault else "passed", fault)


def _same_seed(frame: pd.DataFrame, model: Model, reference: Floats) -> str:
    """Check that a second run with the same seed gives the same predictions.

    `reference` has the predictions of the first run on `frame`. Returns a description of the fault,
    or "" if the model passes.
    """
    if np.array_equal(_predict(_task(frame), model), reference):
        return ""
    return "a second run differs: draw at random only from a random_state or seed parameter"


def _no_state(frame: pd.DataFrame, model: Model, reference: Floats) -> str:
    """Check that the first fold's predictions are the same right after a fit on other data.

    `reference` has the predictions of an earlier run on `frame`. Returns a description of the
    fault, or "" if the model passes.
    """
    _predict(_task(example_frame(seed=1)), model, slice(1, 2))
    alone = _predict(_task(frame), model, slice(0, 1))
    if np.allclose(alone, reference[: len(alone)], rtol=ROUNDING, atol=0):
        return ""
    return "a fold's predictions depend on the fits before it: keep nothing on the class or module"


def _no_look_ahead(frame: pd.DataFrame, model: Model, reference: Floats) -> str:
    """Check that the first prediction stays the same when data unknown at its origin is changed.

    `reference` has the predictions on the unchanged `frame`. Returns a description of the fault, or
    "" if the model passes.
    """
    origin = PERIODS - TESTED - HORIZON
    corrupted = frame.copy()
    corrupted.loc[origin + 1 :, ["sales", "visits"]] *= 1000
    corrupted.loc[origin + 1 :, "weather"] = "storm"
    corrupted.loc[origin + HORIZON + 1 :, "price"] *= 1000
    predicted = _predict(_task(corrupted), model, slice(0, 1))
    is_same = np.isclose(predicted[0], reference[0], rtol=ROUNDING, atol=0)
    if is_same.all():
        return ""
    what = "quantile" if is_same[0] else "prediction"
    return f"a {what} moved when only later data changed: predict each row from itself alone"


CHECKS: dict[str, Callable[[pd.DataFrame, Model, Floats], str]] = {
    "same seed, same result": _same_seed,
    "no state between folds": _no_state,
    "no look-ahead": _no_look_ahead,
}
"""The checks, by name.

Each takes the data, the model and the predictions of a first run. It returns a description of the
fault, or "" if the model passes.
"""


def _task(frame: pd.DataFrame) -> Task:
    table = make_table(DATASET, from_frame(frame), HORIZON)
    return make_task(table, Question(HORIZON, last=TESTED))


def _predict(task: Task, model: Model, folds: slice = slice(None)) -> Floats:
    """Fit a model on the task's rolling folds, or on the slice `folds` of them, and predict.

    The result has a row per test sample. Its columns are the point prediction, and then any
    quantiles that the model gives itself.
    """
    model = replace(model, use=None)  # Those features are another dataset's.
    has_own = model.tags.gives_quantiles and model.quantile_source != "conformal"
    levels = LEVELS if has_own and model.input in ("rows", "windows", "series") else ()
    with isolated(model):
        chosen = outer_folds(task, SCHEME, 0).folds[folds]
        predictions = predict_folds(task, model, SCHEME, chosen, seed=0, levels=levels)
    return np.column_stack(list(Prediction.concatenate(predictions).columns.values()))
