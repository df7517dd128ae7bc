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


def as_panel(values, start="2015-01-01", frequency="MS"):
    """A long table of `g`, `t` and `y`, from an array of series × period."""
    count, periods = np.shape(values)
    return pd.DataFrame(
        {
            "g": np.repeat([f"s{at:03}" for at in range(count)], periods),
            "t": np.tile(pd.date_range(start, periods=periods, freq=frequency), count),
            "y": np.ravel(values).astype(float),
        }
    )


def products(count=50, periods=60, seed=0):
    """Monthly sales as series × period, each with a size, a trend and a season of its own."""
    random, month = np.random.default_rng(seed), np.arange(periods)
    size, trend = random.lognormal(5, 0.7, (count, 1)), random.normal(0.01, 0.004, (count, 1))
    season = 0.2 * np.sin(month * np.pi / 6 + random.uniform(0, 6, (count, 1)))
    return (size * (1 + trend * month + season + random.normal(0, 0.04, (count, periods)))).round()


def spare_parts(count=60, periods=60, seed=0):
    """Slow monthly demand as series × period, most of it zero."""
    random = np.random.default_rng(seed)
    is_ordered = random.random((count, periods)) < random.uniform(0.15, 0.5, (count, 1))
    return is_ordered * random.geometric(0.5, (count, periods))


def load(days=120, seed=0, zone=None, start="2024-01-01"):
    """Hourly load with a daily and a weekly cycle, and noise of deviation `noise` by the hour."""
    random = np.random.default_rng(seed)
    time = pd.date_range(start, periods=24 * days, freq="h", tz=zone)
    day = np.sin(time.hour.to_numpy() * np.pi / 24) ** 2
    noise = 2 + 20 * day**2
    usual = 500 + 300 * day * np.where(time.day_of_week < 5, 1, 0.4)
    return pd.DataFrame({"t": time, "y": usual + noise * random.normal(size=len(time))})
