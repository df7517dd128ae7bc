"""Generated data, and short ways to evaluate it."""

from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd

import outsample

IN_PROCESS = {"cache": False, "workers": 1}


def monthly(periods=72, seed=0, start="2015-01-01"):
    """A seasonal random walk `y`, and a covariate `x` that leads it by one month."""
    random, month = np.random.default_rng(seed), np.arange(periods)
    x = random.normal(size=periods)
    walk = (random.normal(size=periods) + np.append(0, x[:-1])).cumsum()
    return pd.DataFrame(
        {
            "t": pd.date_range(start, periods=periods, freq="MS"),
            "y": 100 + 4 * np.sin(month * np.pi / 6) + walk,
            "x": x,
        }
    )


def numbered(values, **columns):
    return pd.DataFrame({"t": np.arange(len(values)), "y": values, **columns})


def panel(series=4, periods=48, seed=0):
    parts = [monthly(periods, seed * 1000 + at).assign(g=f"s{at}") for at in range(series)]
    return pd.concat(parts, ignore_index=True)


def autoregression(length, phi, seed):
    random = np.random.default_rng(seed)
    values = [random.normal() / np.sqrt(1 - phi**2)]
    for shock in random.normal(size=length - 1):
        values.append(phi * values[-1] + shock)
    return np.array(values)


def evaluate(frame, models=("ridge",), validation="rolling", keys=None, **arguments):
    """`outsample.evaluate` on the columns `y`, `t` and `g`, always fitting afresh."""
    columns = {"target": "y", "time": "t" if "t" in frame else None}
    columns["group"] = "g" if "g" in frame else None
    return outsample.evaluate(
        frame,
        models=models,
        validation=validation,
        overrides=IN_PROCESS | (keys or {}),
        **columns | arguments,
    )


def rows_of(table, **labels):
    for column, value in labels.items():
        table = table[table[column] == value]
    return table


def row_of(table, **labels):
    rows = rows_of(table, **labels)
    assert len(rows) == 1, rows
    return rows.iloc[0]


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return path
