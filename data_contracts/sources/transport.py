"""Load the transport CO2 datasets: China, all countries, the United States, and daily figures."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources import pins
from outsample.data_contracts.sources.fetch import (
    Files,
    Recipe,
    assembled,
    read_tidy,
    table_checksum,
    warn_changed,
)
from outsample.data_contracts.sources.folders import find_local, where_to_put
from outsample.data_contracts.wording import listed

_YEARS = range(1990, 2025)
_EARLY_YEARS = range(1990, 2000)
# International transport, totals, and two rows that each join two countries.
_NOT_COUNTRIES = ("AIR", "SEA", "EU27", "GLOBAL TOTAL", "SCG", "SDN")


def china(early_ec: Mapping[int, float]) -> pd.DataFrame:
    """Load China's annual transport CO2 and its drivers, 1990 to 2024.

    The columns are `year`, `co2` (Mt), `gdp` (US$ a head), `urb` (the urban share of the
    population, %), `ec` (the fossil share of energy, %) and `trnsp` (freight, in 100 million
    ton-km). No source file has `ec` before 2000, so `early_ec` gives it for each year from 1990 to
    1999.
    """
    early = pd.to_numeric(pd.Series({str(year): ec for year, ec in early_ec.items()}), "coerce")
    if set(early.dropna().index) != set(map(str, _EARLY_YEARS)):
        raise InputError(
            f"early_ec needs one number for each year from 1990 to 1999, but is {dict(early_ec)}."
        )
    table = _load(_CHINA, lambda table: table.assign(ec=table["ec"].mask(table["year"] < 2000)))
    return table.assign(ec=table["year"].astype("str").map(early).fillna(table["ec"]))


def world() -> pd.DataFrame:
    """Load the annual transport CO2 of 205 countries, 1990 to 2024.

    The columns are `iso3`, `country`, `year`, `co2` (Mt), `gdp` (US$ a head), `urb` (the urban
    share of the population, %) and `ec` (the fossil share of energy, %).
    """
    return _load(_WORLD)


def us() -> pd.DataFrame:
    """Load monthly US transport CO2, 1973 to 2023: `month` (text such as 1973-01), `co2` (Mt)."""
    return _load(_US)


def carbon_daily() -> pd.DataFrame:
    """Load daily CO2 from ground transport: `iso3`, `country`, `date` (ISO text) and `co2` (Mt).

    The file is never downloaded: the user must put it in the data folder.
    """
    name, columns = "carbon_monitor_daily.csv", ("iso3", "country", "date", "co2")
    if path := find_local(name):
        return read_tidy(path, columns)
    raise InputError(
        f'carbon_daily is not downloaded for you. Put "{name}" in {where_to_put()}. It needs the '
        f"columns {listed(columns)}: one row per country and day (2023-01-31), in Mt CO2. Carbon "
        "Monitor publishes the data at https://carbonmonitor.org, under Ground Transport."
    )


def _load(
    recipe: Recipe, pinned_part: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame
) -> pd.DataFrame:
    """Load a dataset from the user's own CSV in the data folder, or else from its source files.

    A warning is printed if the user's table does not match the recipe's checksum. `pinned_part` is
    applied to it first, to blank out any values that the checksum does not cover.
    """
    path = find_local(recipe.name)
    if path is None:
        return assembled(recipe)
    table = read_tidy(path, recipe.columns)
    if table_checksum(pinned_part(table)) != recipe.checksum:
        warn_changed(path)
    return table


def _assemble_china(files: Files) -> pd.DataFrame:
    population = _nbs(files[pins.NBS_POP_2016])
    urban = 100 * population["城镇人口"] / population["年末总人口"]
    later_urban = pd.read_csv(files[pins.CHINA_PANEL], index_col="year")["urbanization_rate"]

    fuels = [f"{fuel}占能源消费总量的比重" for fuel in ("煤炭", "石油", "天然气")]  # coal, oil, gas
    fossil = _nbs(files[pins.NBS_ENERGY])[fuels].sum(axis=1)
    energy = pd.read_csv(files[pins.YEARBOOK_ENERGY])
    shares = energy["variable"].isin([f"consumption_{fuel}_pct" for fuel in ("coal", "oil", "gas")])
    later_fossil = energy[shares].groupby("year")["value"].sum()

    freight = pd.read_csv(files[pins.YEARBOOK_FREIGHT], index_col="year")
    latest_freight = freight.loc[(freight["table"] == "C16-08") & (freight["mode"] == "total")]
    freight_vintages = {
        1990: _nbs(files[pins.NBS_FREIGHT_2016])["货物周转量"],
        2010: _nbs(files[pins.NBS_FREIGHT_2023])["货物周转量"],
        2023: latest_freight["value"],
    }

    columns = {
        "co2": _edgar(files).set_index(["iso3", "year"])["co2"]["CHN"],
        "gdp": _rounded(_indicator(files[pins.WDI_GDP])["CHN"], 4),
        "urb": _spliced({1990: _rounded(urban, 2), 2010: later_urban}),
        "ec": _rounded(_spliced({2000: fossil, 2019: later_fossil}), 1),
        "trnsp": _rounded(_spliced(freight_vintages), 2),
    }
    return pd.DataFrame(columns, index=pd.Index(_YEARS, name="year")).reset_index()


def _assemble_world(files: Files) -> pd.DataFrame:
    table = _edgar(files)
    fossil = pd.read_csv(files[pins.OWID_FOSSIL]).dropna(subset="Code").set_index(["Code", "Year"])
    keys = pd.MultiIndex.from_frame(table[["iso3", "year"]])
    for name, values, decimals in (
        ("gdp", _indicator(files[pins.WDI_GDP]), 2),
        ("urb", _indicator(files[pins.WDI_URB]), 3),
        ("ec", fossil["Fossil fuels (% equivalent primary energy)"], 3),
    ):
        table[name] = _rounded(values.reindex(keys), decimals).to_numpy()
    return table


def _assemble_us(files: Files) -> pd.DataFrame:
    sheet = pd.read_excel(
        files[pins.EIA_TRANSPORT], "Monthly Data", skiprows=[*range(10), 11], engine="calamine"
    )
    return pd.DataFrame(
        {
            "month": sheet["Month"].dt.strftime("%Y-%m"),
            "co2": sheet["Total Energy Transportation Sector CO2 Emissions"],
        }
    )


def _edgar(files: Files) -> pd.DataFrame:
    """Read each country's transport CO2 from EDGAR: `iso3`, `country`, `year`, `co2`, sorted."""
    sheet = pd.read_excel(
        files[pins.EDGAR_CO2], "fossil_CO2_by_sector_country_su", engine="calamine"
    ).rename(columns={"EDGAR Country Code": "iso3", "Country": "country"})
    rows = sheet[(sheet["Sector"] == "Transport") & ~sheet["iso3"].isin(_NOT_COUNTRIES)]
    rows = rows.replace({"iso3": {"ANT": "CUW"}})  # Curaçao, under the World Bank's code
    table = rows.melt(["iso3", "country"], list(_YEARS), "year", "co2").dropna(subset="co2")
    table = table.assign(year=table["year"].astype(np.int64), co2=_rounded(table["co2"], 4))
    return table.sort_values(["iso3", "year"], ignore_index=True)


def _indicator(path: Path) -> pd.Series:
    """Read a World Bank indicator, indexed by country code and year."""
    return pd.read_csv(path, index_col=["Country Code", "Year"])["Value"]


def _nbs(path: Path) -> pd.DataFrame:
    """Read a table of China's National Bureau of Statistics, indexed by year."""
    if path.suffix == ".xlsx":
        table = pd.read_excel(path, index_col=0, engine="calamine")
    else:
        table = pd.read_csv(path, index_col=0)
    return table.rename(index=lambda year: int(year.removesuffix("年")))


def _spliced(vintages: dict[int, pd.Series]) -> pd.Series:
    """Join overlapping annual series into one.

    `vintages` maps a start year to a series, which is used from that year until the next start
    year.
    """
    ends = [*list(vintages)[1:], _YEARS.stop]
    return pd.concat(
        values.reindex(range(start, end))
        for (start, values), end in zip(vintages.items(), ends, strict=True)
    )


def _rounded(values: pd.Series, decimals: int) -> pd.Series:
    # Python rounds the exact value. numpy scales it first, which can tip a near tie.
    return values.map(lambda value: round(float(value), decimals))


_CHINA = Recipe(
    "china_transport_co2.csv",
    ("year", "co2", "gdp", "urb", "ec", "trnsp"),
    (
        pins.EDGAR_CO2,
        pins.WDI_GDP,
        pins.NBS_POP_2016,
        pins.CHINA_PANEL,
        pins.NBS_ENERGY,
        pins.YEARBOOK_ENERGY,
        pins.NBS_FREIGHT_2016,
        pins.NBS_FREIGHT_2023,
        pins.YEARBOOK_FREIGHT,
    ),
    _assemble_china,
    "a768c2faf3654b6d8937011753b53a45caafdf5300a88e09506e3a352e6f300d",
)
_WORLD = Recipe(
    "world_transport_co2.csv",
    ("iso3", "country", "year", "co2", "gdp", "urb", "ec"),
    (pins.EDGAR_CO2, pins.WDI_GDP, pins.WDI_URB, pins.OWID_FOSSIL),
    _assemble_world,
    "6ff52fa141a6342a6acd6bca9cd4be95d069e53df7fd81b610eac14ea8456c48",
)
_US = Recipe(
    "us_transport_co2_monthly.csv",
    ("month", "co2"),
    (pins.EIA_TRANSPORT,),
    _assemble_us,
    "db736a0b54d416ed0805bb90bc5d7178a2db017fa3185cb7eb02cd48e08b50f8",
)
