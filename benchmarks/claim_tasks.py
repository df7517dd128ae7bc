"""Generated claims, each clean or with one planted fault, and what their audit finds.

Each "study" is computed with NumPy and scikit-learn alone, and printed with few digits.
`audit_quality.py` gives the rates per check.
"""

from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.svm import SVR

from outsample.audit.checks.finding import Finding
from outsample.audit.claim import parse_claim
from outsample.audit.run import run_audit
from outsample.audit.setup import make_setup
from outsample.config import Request
from outsample.execution.workspace import Workspace

Random = np.random.Generator
SOUND_FEATURES = [
    "y.shift(1)",
    "y.shift(1).rolling(4).mean()",
    "x.diff()",
    "x.ffill()",
    "y.expanding().max()",
    "(x - x.expanding().mean()) / x.expanding().std()",
    "y.ewm(span=5).mean()",
    "y.groupby(frame['kind']).cumsum()",
]
LEAKY_FEATURES = [
    "y.shift(-1)",
    "y.rolling(5, center=True).mean()",
    "x.bfill()",
    "x.interpolate()",
    "(x - x.mean()) / x.std()",
    "x / x.max()",
    "x.rank()",
    "y.groupby(frame['kind']).transform('mean')",
    "y.groupby(frame['year'] // 5).transform('median')",
    "x.fillna(x.median())",
]


def audited(
    claim: dict[str, Any], csv: str | None = None, code: str | None = None
) -> list[Finding]:
    """Every check's findings, from files as a user would give them."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "data.csv").write_text(csv or "")
        (folder / "features.py").write_text(code or "")
        if csv:
            claim = claim | {"data": {"file": "data.csv", "target": "y"} | claim.get("data", {})}
        request = Request(["workers=1", "cache=false"])
        setup = make_setup(parse_claim(yaml.safe_dump(claim)), folder, request, Workspace())
        where = f"{folder / 'features.py'}:build" if code else None
        return list(run_audit(setup, "task", claimed=False, code=where).findings)


def scores(actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    error = actual - predicted
    mse = np.mean(error**2)
    return {"rmse": mse**0.5, "mae": np.abs(error).mean(), "r2": 1 - mse / actual.var()}


def printed(figures: dict[str, float], digits: int) -> dict[str, str]:
    return {name: f"{value:#.{digits}g}" for name, value in figures.items()}


def separate_rows(random: Random, size: int, width: int = 4) -> pd.DataFrame:
    """Independent rows. Two of the columns carry the target, with noise."""
    inputs = random.normal(size=(size, width))
    target = 2 * inputs[:, 0] + inputs[:, 1] + random.normal(0, random.uniform(0.8, 1.3), size)
    frame = pd.DataFrame(inputs * random.uniform(1, 20, width), columns=list("abcdefgh"[:width]))
    return frame.assign(y=50 + 5 * target).round(4)


def driven_series(random: Random, size: int) -> pd.DataFrame:
    """An annual series whose next change follows `x`, which lasts: so there is skill further on."""
    driver = lfilter([0.7], [1, -0.7], random.normal(size=size))
    level = 100 + np.cumsum(2 * np.roll(driver, 1) + random.normal(size=size))
    return pd.DataFrame({"year": 1900 + np.arange(size), "x": driver, "y": level}).round(4)


def predict(
    model: Any, x: np.ndarray, y: np.ndarray, train: Any, test: Any, seen: Any = None
) -> Any:
    """Fit on z-scores, whose means and deviations come from `seen`, or else from `train`."""
    seen = train if seen is None else seen
    z, mean, sd = (x - x[seen].mean(0)) / x[seen].std(0), y[seen].mean(), y[seen].std()
    return model.fit(z[train], (y[train] - mean) / sd).predict(z[test]) * sd + mean


def impossible_numbers(seed: int, planted: bool) -> list[Finding]:
    random = np.random.default_rng(seed)
    size, digits = int(random.integers(10, 300)), int(random.integers(2, 5))
    actual = random.normal(size=size) * 10 ** random.uniform(-2, 3)
    rows = []
    for noise in random.uniform(0.3, 0.6, 4):
        predicted = actual + actual.std() * noise * (
            random.standard_t(6, size) + random.normal(0, 0.2)
        )
        row, error = scores(actual, predicted), actual - predicted
        more = {
            "mse": row["rmse"] ** 2,
            "mbe": error.mean(),
            "r": np.corrcoef(actual, predicted)[0, 1],
        }
        rows.append(row | {name: value for name, value in more.items() if random.random() < 0.5})
    runs = random.normal(0.5, 0.05, 30)
    summary = {"best": runs.min(), "mean": runs.mean(), "worst": runs.max(), "sd": runs.std(ddof=1)}
    sizes, row = {"total": 5 * size, "train": 4 * size, "test": size}, rows[0]
    faults: list[Callable[[], None]] = [
        lambda: row.update(rmse=row["mae"], mae=row["rmse"]),
        lambda: row.update(mse=row["rmse"] ** 2 * 1.5),
        lambda: row.update(mae=row["mae"] / 30),
        lambda: row.update(r2=1 - (1 - row["r2"]) / 3),
        lambda: row.update(r=row["r2"]),
        lambda: row.update(mbe=1.5 * row["mae"]),
        lambda: summary.update(mean=summary["worst"] * 1.1),
        lambda: summary.update(sd=np.ptp(runs)),
        lambda: sizes.update(train=5 * size - size // 2),
    ]
    if planted:
        faults[seed % len(faults)]()
    table = {
        "n": size,
        "rows": {f"Model {at}": printed(own, digits) for at, own in enumerate(rows)},
        "n_runs": len(runs),
        "runs": {"Search": printed(summary, digits)},
    }
    return audited({"samples": sizes, "tables": {"Table 1": table}})


def non_data_rows(seed: int, planted: bool) -> list[Finding]:
    """The file has a legend either way. A planted claim counts its rows as pandas does."""
    random = np.random.default_rng(seed)
    frame = separate_rows(random, int(random.integers(80, 300)))
    legend = ["Notes", "Source: the annual survey", "Values are provisional", "y is in tonnes"]
    below = [""] * int(random.integers(0, 3)) + legend[: int(random.integers(1, 5))]
    csv = frame.to_csv(index=False) + "".join(line + "," * 4 + "\n" for line in below)
    return audited({"samples": {"total": len(frame) + len(below) * planted}}, csv)


def future_targets(seed: int, planted: bool) -> list[Finding]:
    random = np.random.default_rng(seed)
    frame = driven_series(random, int(random.integers(70, 110)))
    horizon, tested = int(random.integers(2, 4)), 30
    level = frame["y"].to_numpy()
    x, change = frame[["x"]].to_numpy()[:-horizon], level[horizon:] - level[:-horizon]
    tests = range(len(change) - tested, len(change))
    unknown = 0 if planted else horizon - 1
    made = [predict(Ridge(), x, change, slice(0, at - unknown), [at])[0] for at in tests]
    row = printed(scores(level[-tested:], level[list(tests)] + made), 4)
    claim = {
        "data": {"time": "year", "settings": {"lags": [], "calendar": []}},
        "protocol": {"validation": "rolling", "models": {"Ridge": "ridge"}},
        "tables": {"Table 1": {"horizon": horizon, "n": tested, "rows": {"Ridge": row}}},
    }
    return audited(claim, frame.to_csv(index=False))


def _held_out(
    frame: pd.DataFrame, tested: int, entrant: dict[str, Any], made: Any
) -> list[Finding]:
    """The audit of a model that was scored on the last rows."""
    row = printed(scores(frame["y"].to_numpy()[-tested:], made), 4)
    claim = {
        "data": {"time": "year", "settings": {"calendar": []}},
        "protocol": {"validation": "holdout", "models": {"Model": entrant}},
        "tables": {"Table 1": {"horizon": 0, "n": tested, "rows": {"Model": row}}},
    }
    return audited(claim, frame.assign(year=1800 + frame.index).to_csv(index=False))


def preprocessing(seed: int, planted: bool) -> list[Finding]:
    random = np.random.default_rng(seed)
    frame, tested = separate_rows(random, int(random.integers(100, 160))), 40
    x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    settings, seen = {"C": 1.0, "gamma": 0.2}, slice(None) if planted else None
    made = predict(SVR(**settings), x, y, slice(0, -tested), slice(-tested, None), seen)
    return _held_out(frame, tested, {"model": "svr", "settings": settings}, made)


def selection(seed: int, planted: bool) -> list[Finding]:
    """Columns are chosen on the last fifth of the training rows, or on the test rows.

    Tables on which both choose the same columns have no leak to find, and are drawn again.
    """
    random, size, tested = np.random.default_rng(seed), 125, 25
    subsets = [list(own) for count in range(1, 6) for own in combinations(range(5), count)]

    def errors(columns: list[int], end: int) -> np.ndarray:
        test = slice(end - end // 5, end)
        return y[test] - predict(Ridge(), x[:, columns], y, slice(0, test.start), test)

    while True:
        frame = separate_rows(random, size, width=5)
        x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
        chosen = [
            min(subsets, key=lambda own, end=end: np.square(errors(own, end)).sum())
            for end in (size - tested, size)
        ]
        if chosen[0] != chosen[1]:
            break
    search = {"over": "features", "folds": 1, "budget": 32}
    entrant = {"model": "ridge", "optimizer": "grid", "search": search}
    return _held_out(frame, tested, entrant, y[-tested:] - errors(chosen[planted], size))


def no_test_set(seed: int, planted: bool) -> list[Finding]:
    """Shuffled folds whose seed is not reported, so only the spread over seeds can be matched."""
    random = np.random.default_rng(seed)
    frame = separate_rows(random, int(random.integers(100, 200)))
    x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    settings, made = {"C": 3.0, "gamma": 0.2}, np.empty(len(y))
    for train, test in KFold(5, shuffle=True, random_state=seed).split(x):
        made[test] = predict(SVR(**settings), x, y, slice(None) if planted else train, test)
    claim = {
        "protocol": {
            "validation": "random",
            "models": {"SVR": {"model": "svr", "settings": settings}},
        },
        "tables": {"Table 1": {"rows": {"SVR": printed(scores(y, made), 3)}}},
    }
    return audited(claim, frame.to_csv(index=False))


def row_order_as_time(seed: int, planted: bool) -> list[Finding]:
    """A series, with or without its years; or separate rows: unordered, of one year, or sorted."""
    random = np.random.default_rng(seed)
    size, data = int(random.integers(120, 250)), dict[str, Any]()
    if planted:
        frame = separate_rows(random, size)
        if seed % 3 == 1:
            frame["year"] = 2020
        if seed % 3 == 2:
            frame["make"] = np.sort(random.choice(["Ash", "Elm", "Fir", "Oak"], size))
    elif seed % 2:
        frame, data = driven_series(random, size), {"time": "year", "settings": {"horizon": 1}}
    else:
        wave = np.sin(np.arange(size) * 2 * np.pi / 9) * 4 + random.normal(0, 0.5, size)
        frame = pd.DataFrame({"y": 20 + wave}).round(4)
    table = {"rows": {"LSTM": {"rmse": "1.52"}}}
    return audited({"data": data, "tables": {"Table 1": table}}, frame.to_csv(index=False))


def lookahead(seed: int, planted: bool) -> list[Finding]:
    random = np.random.default_rng(seed)
    frame = driven_series(random, int(random.integers(120, 250)))
    frame["kind"] = random.choice(["wet", "dry"], len(frame))
    frame.loc[random.choice(len(frame), 4), "x"] = np.nan
    features = list(random.choice(SOUND_FEATURES, 4, replace=False))
    features += [LEAKY_FEATURES[seed % len(LEAKY_FEATURES)]] * planted
    made = ", ".join(f"f{at}={feature}" for at, feature in enumerate(features))
    code = (
        f"def build(frame):\n    x, y = frame['x'], frame['y']\n    return frame.assign({made})\n"
    )
    claim = {"data": {"time": "year", "settings": {"horizon": 1}}}
    return audited(claim, frame.to_csv(index=False), code)


FAMILIES: dict[str, Callable[[int, bool], list[Finding]]] = {
    family.__name__: family
    for family in (
        *(impossible_numbers, non_data_rows, future_targets, preprocessing, selection),
        *(no_test_set, row_order_as_time, lookahead),
    )
}
