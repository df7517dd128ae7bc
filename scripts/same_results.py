"""Check that a change to the code changes no result.

    python scripts/same_results.py save FOLDER [CASE ...]     before the change
    python scripts/same_results.py check FOLDER [CASE ...]    after it

The cases cover every model, scheme, optimizer and kind of table, on generated data. They use only
`outsample.evaluate`, so `save` also works with an earlier commit installed. `check` compares each
table that `save` stored, to a relative 1e-9, and ignores columns that were added since. The case
`libraries` needs the extras.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import outsample

TABLES = (
    *("predictions", "scores", "summary", "contrast", "tests", "folds", "series"),
    *("trials", "choices", "stability", "optimizers", "convergence"),
)
TOLERANCE = 1e-9

ROW_MODELS = ["mean", "ols", "ridge", "elastic_net", "svr", "random_forest", "xgboost", "ensemble"]
SERIES_MODELS = ["arima", "ets", "theta"]
NETWORKS = ["lstm", "tft", "nbeats", "nbeats_interpretable"]
LIBRARIES = ["prophet", "tbats", "autots", "pycaret"]
SCHEMES = ["rolling", "sliding", "holdout", "random", "random_holdout"]
OPTIMIZERS = [
    *("random", "grid", "tpe", "ga", "gwo", "woa", "hho", "sca"),
    *("tsa", "jaya", "firefly", "sao", "fboa"),
]
LEAKS = ["future_targets", "preprocessing", "selection", "no_test_set"]


def monthly_series(count: int, periods: int) -> pd.DataFrame:
    """Seasonal random walks `y`, with a gappy past covariate, a known one and a category."""
    random, frames = np.random.default_rng(count), []
    for number in range(count):
        lead, price, noise = random.normal(size=(3, periods))
        season = 4 * np.sin(np.arange(periods) * np.pi / 6)
        level = 100 + season + (noise + np.roll(lead, 1)).cumsum() - price
        columns = {
            "t": pd.date_range("2015-01-01", periods=periods, freq="MS"),
            "g": f"series {number}",
            "y": level * (1 + number),
            "lead": np.where(random.random(periods) < 0.05, np.nan, lead),
            "price": price,
            "weather": random.choice(["dry", "wet"], periods),
        }
        frames.append(pd.DataFrame(columns).iloc[3 * number :])
    return pd.concat(frames, ignore_index=True)


def cases() -> dict[str, dict[str, Any]]:
    """The arguments of `outsample.evaluate`, by the name of the case."""
    panel = monthly_series(5, 60)
    one = {"data": monthly_series(1, 72).drop(columns="g"), "time": "t", "known": "price"}
    many = {"data": panel, "time": "t", "group": "g", "known": "price"}
    rows = {"data": panel.drop(columns=["t", "g"]).iloc[:120]}
    dated_rows = {"data": panel, "time": "t", "group": "g", "horizon": 0}
    few = {"validation.last": 5}
    quick = few | {"model.n_estimators": 10}
    short = few | {"model.epochs": 3}
    shuffles = {"validation.shuffles": 2}
    search = few | {"search.budget": 12}
    return {
        "one series": one
        | {"models": ROW_MODELS + SERIES_MODELS, "validation": SCHEMES, "horizon": [1, 3]}
        | {"overrides": quick | shuffles},
        "paths and intervals": one
        | {"models": ["ridge", "xgboost", "ets"], "steps": 3, "interval": 0.8},
        "panel": many
        | {"models": ROW_MODELS + SERIES_MODELS, "validation": [*SCHEMES, "grouped"]}
        | {"interval": 0.8, "overrides": quick | shuffles},
        "panel, a fit per series": many
        | {"models": ["ridge", "xgboost", "theta"], "validation": ["rolling", "holdout"]}
        | {"steps": 2, "interval": 0.8, "overrides": quick | {"model.pooled": False}},
        "separate rows": rows
        | {"models": ROW_MODELS, "interval": 0.9, "overrides": {"model.n_estimators": 10}},
        "dated rows in groups": dated_rows | {"models": ["ridge", "xgboost"]},
        "seeds": one
        | {"models": ["ridge", "random_forest"], "seed": [0, 1, 2]}
        | {"overrides": {"model.n_estimators": 5} | shuffles},
        "growth and early stopping": many
        | {"models": ["xgboost"], "validation": ["holdout", "random"]}
        | {"overrides": {"dataset.learn": "growth", "model.stop_early": True} | shuffles},
        "networks": one
        | {"models": NETWORKS, "validation": ["rolling", "random_holdout"], "overrides": short},
        "networks on a panel": many
        | {"models": NETWORKS, "validation": "holdout", "steps": 2, "overrides": short},
        "rows as periods": rows
        | {"models": ["lstm", "arima"], "validation": "random_holdout"}
        | {"overrides": {"model.row_order": True, "model.epochs": 3}},
        "libraries": one | {"models": LIBRARIES, "validation": "holdout", "overrides": few},
        "leaks": one
        | {"models": ["ridge", "svr"], "validation": "rolling", "horizon": 2, "optimizer": "random"}
        | {"overrides": ["search.budget=4", f"validation.leaks={','.join(LEAKS)}"]},
        "tuning ridge": one
        | {"models": ["ridge"], "validation": "holdout", "optimizer": OPTIMIZERS}
        | {"seed": [0, 1], "overrides": search},
        "selecting features": one
        | {"models": ["ridge"], "validation": "rolling", "optimizer": OPTIMIZERS}
        | {"overrides": search | {"search.over": "features", "search.loss": "mae"}},
        "tuning others": many
        | {"models": ["xgboost", "svr", "ets"], "validation": ["holdout", "grouped"]}
        | {"optimizer": "random", "overrides": few | {"search.budget": 4, "search.over": "both"}},
        "tuning a network": one
        | {"models": ["lstm"], "validation": "holdout", "optimizer": "random"}
        | {"overrides": short | {"search.budget": 4}},
    }


def run_case(arguments: dict[str, Any]) -> dict[str, pd.DataFrame]:
    overrides = arguments.get("overrides", {})
    is_list = isinstance(overrides, list)
    uncached = [*overrides, "cache=false"] if is_list else overrides | {"cache": False}
    result = outsample.evaluate(target="y", **arguments | {"overrides": uncached})
    return {name: getattr(result, name).drop(columns="seconds", errors="ignore") for name in TABLES}


def differences(saved: pd.DataFrame, now: pd.DataFrame) -> list[str]:
    """List the saved columns whose values have changed."""
    if len(saved) != len(now):
        return [f"{len(saved):,} rows became {len(now):,}"]
    changed = []
    for column in saved if len(saved) else ():
        try:
            pd.testing.assert_series_equal(
                saved[column], now[column], rtol=TOLERANCE, atol=1e-12, check_categorical=False
            )
        except (AssertionError, KeyError):
            changed.append(column)
    return changed


def main(action: str = "", folder: str = "", *chosen: str) -> int:
    if action not in ("save", "check") or not folder or not set(chosen) <= set(cases()):
        sys.exit(f"{__doc__}\nThe cases: {'; '.join(cases())}")
    failed = False
    for name in chosen or cases():
        started, path = time.monotonic(), Path(folder, f"{name}.pickle")
        tables = run_case(cases()[name])
        statuses = tables["scores"]["status"].value_counts().to_dict()
        print(f"{name}: {statuses}, {time.monotonic() - started:.1f} s", flush=True)
        if action == "save":
            path.parent.mkdir(parents=True, exist_ok=True)
            pd.to_pickle(tables, path)
            continue
        for table, saved in pd.read_pickle(path).items():
            if changed := differences(saved, tables[table]):
                print(f"  CHANGED in {table}: {', '.join(changed)}")
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
