"""Generated tables. Peers import this too, so NumPy and pandas only."""

import numpy as np
import pandas as pd


def panel(series: int, periods: int, frequency: str | None = "MS") -> pd.DataFrame:
    """Columns `id`, `time` and `y`: a walk, a cycle of 12 periods and noise, series by series.

    Without a frequency the periods are numbered, and so have no season.
    """
    random, steps = np.random.default_rng(0), np.arange(periods)
    cycle = np.sin(2 * np.pi * (steps / 12 + random.random((series, 1))))
    walk, noise = random.normal(0, 0.3, (2, series, periods))
    times = pd.date_range("1970-01-01", periods=periods, freq=frequency) if frequency else steps + 1
    names = np.array([f"s{number:06}" for number in range(series)], dtype=object)
    values = 20 + walk.cumsum(axis=1) + cycle + noise
    return pd.DataFrame(
        {"id": names.repeat(periods), "time": np.tile(times, series), "y": values.ravel()}
    )


def separate_rows(rows: int, columns: int) -> pd.DataFrame:
    """Columns `x0`, `x1` and so on, and a target `y` with an interaction and a bend."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    y = x[:, 0] - x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + random.normal(0, 0.5, rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)
