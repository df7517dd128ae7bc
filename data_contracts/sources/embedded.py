"""Load two public-domain datasets that are installed with statsmodels, and so need no network."""

from importlib.metadata import distribution

import numpy as np
import pandas as pd


def mauna_loa() -> pd.DataFrame:
    """Load monthly means of weekly CO2 measurements: `month` and `co2` (ppm).

    A month without measurements has no row.
    """
    weekly = _read("co2").dropna()
    months = pd.to_datetime(weekly["date"].astype("str").str[:6], format="%Y%m")
    # pandas' own means differ in the last digit between its versions, and so would the checksum.
    distinct, starts, counts = np.unique(months, return_index=True, return_counts=True)
    sums = np.add.reduceat(weekly["co2"].to_numpy(), starts)
    return pd.DataFrame({"month": distinct, "co2": sums / counts})


def us_macro() -> pd.DataFrame:
    """Load US quarterly figures, 1959 to 2009: `quarter` (its first day), `realgdp` and others."""
    table = _read("macrodata")
    months = 100 * table.pop("year") + 3 * table["quarter"] - 2
    return table.assign(quarter=pd.to_datetime(months.astype("str"), format="%Y%m"))


def _read(name: str) -> pd.DataFrame:
    # Reading the file in place spares the import of statsmodels.
    path = distribution("statsmodels").locate_file(f"statsmodels/datasets/{name}/{name}.csv")
    return pd.read_csv(str(path))
