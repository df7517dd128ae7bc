"""Load Natural Resources Canada's fuel consumption ratings for new vehicles."""

from pathlib import Path

import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources import pins
from outsample.data_contracts.sources.fetch import fetch, is_pinned, warn_changed

# Every file has these columns in this order, under headings that vary.
COLUMNS = {
    "year": "int64",
    "make": "str",
    "model": "str",
    "vehicle_class": "str",
    "engine_size": "float64",  # litres
    "cylinders": "int64",
    "transmission": "str",
    "fuel": "str",
    "city": "float64",  # L/100 km, as are the next two
    "highway": "float64",
    "combined": "float64",
    "combined_mpg": "int64",  # miles per imperial gallon
    "co2": "int64",  # g/km
    "co2_rating": "float64",
    "smog_rating": "float64",
}
_ENCODINGS = {
    pins.VEHICLES_1995_2014: "utf-8",
    pins.VEHICLES_2015_2024: "utf-8",
    pins.VEHICLES_2025: "cp1252",
}


def raw_2023_path() -> Path:
    """Return the path of the unmodified 2023 vehicle ratings file, downloading it if necessary.

    The file is encoded in Windows-1252, and ends with an empty row and a legend.
    """
    return fetch([pins.VEHICLES_2023])[pins.VEHICLES_2023]


def year_2023() -> pd.DataFrame:
    """Load the fuel consumption and CO2 of 833 vehicles of model year 2023, in the file's order."""
    return _read(pins.VEHICLES_2023, raw_2023_path(), "cp1252")


def all_years() -> pd.DataFrame:
    """Load the fuel consumption and CO2 of 28,560 vehicles of model years 1995 to 2025.

    The columns are those in `COLUMNS`. `co2_rating` and `smog_rating` are missing in the early
    years.
    """
    files = fetch(list(_ENCODINGS))
    tables = [_read(source, files[source], encoding) for source, encoding in _ENCODINGS.items()]
    return pd.concat(tables, ignore_index=True)


def fleet() -> pd.DataFrame:
    """Load the mean `co2`, `engine_size` and `cylinders` for each `vehicle_class` and `year`.

    The column `models` counts the vehicle configurations in each mean. The means are not weighted
    by sales.
    """
    classes = all_years().groupby(["vehicle_class", "year"])
    means = classes[["co2", "engine_size", "cylinders"]].mean()
    return means.assign(models=classes.size()).reset_index()


def _read(source: pins.Source, path: Path, encoding: str) -> pd.DataFrame:
    if not is_pinned(source, path):
        warn_changed(path)
    try:
        table = pd.read_csv(path, encoding=encoding, dtype="str").set_axis(list(COLUMNS), axis=1)
        # The legend's rows fill only the first two columns.
        return table.dropna(subset="model", ignore_index=True).astype(COLUMNS)
    except ValueError as error:
        raise InputError(
            f"{path} is not laid out like the pinned file ({error}). Remove it to have that one "
            "downloaded, or read it as your own table with --data."
        ) from None
