"""The chart of a forecast."""

import pandas as pd

from outsample.report.charts import (
    BLUE,
    INK,
    Chart,
    amount,
    category,
    layer,
    multiples,
    plot,
    timeline,
)
from outsample.runs.forecast import Forecast

MOST_SERIES = 9
MOST_ROWS = 40
FEWEST_PAST_PERIODS = 36
MOST_DOTS = 24


def forecast_chart(made: Forecast) -> Chart:
    """Chart each series' history and forecast or, for a cross-section, each new row's estimate."""
    return _estimates(made) if made.history.empty else _paths(made)


def _paths(forecast: Forecast) -> Chart:
    """Plot each series' recent history, followed by its forecast and interval."""
    future = forecast.table if "group" in forecast.table else forecast.table.assign(group="")
    steps = int(future["step"].max())
    past = forecast.history.groupby("group").tail(max(FEWEST_PAST_PERIODS, 4 * steps))
    past = past if "group" in forecast.table else past.assign(group="")
    sizes = past["actual"].abs().groupby(past["group"]).mean()
    sizes = sizes.reindex(future["group"].unique()).sort_values(ascending=False, kind="stable")
    shown = list(sizes.index[:MOST_SERIES])
    past, future = (frame[frame["group"].isin(shown)] for frame in (past, future))
    past = past.rename(columns={"actual": "value"})
    # The forecast's line and band start from the last value.
    last = past.groupby("group").tail(1)
    rows = pd.concat(
        [
            past.assign(kind="Actual"),
            last.assign(kind="Forecast", low=last["value"], high=last["value"]),
            future.rename(columns={"predicted": "value"}).assign(kind="Forecast"),
        ],
        ignore_index=True,
    )
    rows["time"], x = timeline(rows["time"])
    colour = category("kind", ["Actual", "Forecast"], [INK, BLUE])
    ahead = "datum.step > 0"
    if steps == 1:
        band = layer("rule", {"opacity": 0.3, "strokeWidth": 6}, ahead, y=amount("low"), y2="high")
    else:
        band = layer("area", {"opacity": 0.2}, "isValid(datum.low)", y=amount("low"), y2="high")
    layers = [band, layer("line", y=amount("value"), color=colour)]
    if steps <= MOST_DOTS:
        layers.append(layer("circle", {"opacity": 1, "size": 22}, ahead, y=amount("value")))
    spec = plot(
        rows[["group", "time", "step", "kind", "value", "low", "high"]], *layers, encoding={"x": x}
    )
    total = len(sizes)
    caption = f"The {len(shown)} largest of {total:,} series." if total > len(shown) else ""
    spec = multiples(spec, "group", shown) if len(shown) > 1 else spec
    return Chart("forecast", forecast.notes[0], spec, caption)


def _estimates(forecast: Forecast) -> Chart:
    """Plot each new row's estimate and interval."""
    rows = forecast.table.head(MOST_ROWS)[["row", "predicted", "low", "high"]]
    rows = rows.assign(row=rows["row"].astype(str))
    spec = plot(
        rows,
        layer("rule", {"opacity": 0.3, "strokeWidth": 6}, x=amount("low", "Estimate"), x2="high"),
        layer("circle", {"opacity": 1, "size": 50}, x=amount("predicted", "Estimate")),
        encoding={"y": category("row", rows["row"], title="Row")},
        height=18 * len(rows) + 20,
    )
    total = len(forecast.table)
    caption = f"The first {len(rows)} of {total:,} new rows." if total > len(rows) else ""
    return Chart("forecast", forecast.notes[0], spec, caption)
