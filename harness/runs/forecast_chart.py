"""The chart of a forecast."""

import pandas as pd

from outsample.report.bands import Bands, interval_lines
from outsample.report.charts import (
    BLUE,
    GREY,
    INK,
    Chart,
    Spec,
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
    """Plot each series' recent history, followed by its forecast, interval and quantiles."""
    future = forecast.table if "group" in forecast.table else forecast.table.assign(group="")
    steps = int(future["step"].max())
    past = forecast.history.groupby("group").tail(max(FEWEST_PAST_PERIODS, 4 * steps))
    past = past if "group" in forecast.table else past.assign(group="")
    sizes = past["actual"].abs().groupby(past["group"]).mean()
    sizes = sizes.reindex(future["group"].unique()).sort_values(ascending=False, kind="stable")
    shown = list(sizes.index[:MOST_SERIES])
    past, future = (frame[frame["group"].isin(shown)] for frame in (past, future))
    past = past.rename(columns={"actual": "value"})
    bands, separate = Bands.of(future), steps == 1
    quantiles = bands.fields(future)
    future = future[["group", "time", "step", "predicted", "low", "high"]].join(quantiles)
    # The forecast's line and bands start from the last value.
    last = past.groupby("group").tail(1)
    starts = {} if separate else dict.fromkeys(["low", "high", *quantiles], last["value"])
    rows = pd.concat(
        [
            past.assign(kind="Actual"),
            last.assign(kind="Forecast", **starts),
            future.rename(columns={"predicted": "value"}).assign(kind="Forecast"),
        ],
        ignore_index=True,
    )
    rows["time"], x = timeline(rows["time"])
    colour = category("kind", ["Actual", "Forecast"], [INK, BLUE])
    ahead = "datum.step > 0"
    if separate:
        interval = [layer("rule", _interval_style(bands), ahead, y=amount("low"), y2="high")]
    elif bands.levels:
        interval = interval_lines()
    else:
        interval = [
            layer("area", {"opacity": 0.2}, "isValid(datum.low)", y=amount("low"), y2="high")
        ]
    layers = [*bands.layers(separate), *interval, layer("line", y=amount("value"), color=colour)]
    if steps <= MOST_DOTS:
        layers.append(layer("circle", {"opacity": 1, "size": 22}, ahead, y=amount("value")))
    spec = plot(rows, *layers, encoding={"x": x})
    notes = _band_notes(bands, separate, future)
    if len(shown) < len(sizes):
        notes.insert(0, f"The {len(shown)} largest of {len(sizes):,} series.")
    if len(shown) > 1:
        has_own_dates = future.groupby("group")["time"].max().nunique() > 1
        spec = multiples(spec, "group", shown, ["x", "y"] if has_own_dates else ["y"])
    return Chart("forecast", forecast.notes[0], spec, " ".join(notes))


def _estimates(forecast: Forecast) -> Chart:
    """Plot each new row's estimate, interval and quantiles."""
    shown, total = forecast.table.head(MOST_ROWS), len(forecast.table)
    bands = Bands.of(shown)
    rows = shown[["predicted", "low", "high"]].join(bands.fields(shown))
    rows = rows.assign(row=shown["row"].astype(str))
    spec = plot(
        rows,
        *bands.layers(separate=True, axis="x", title="Estimate"),
        layer("rule", _interval_style(bands), x=amount("low", "Estimate"), x2="high"),
        layer("circle", {"opacity": 1, "size": 50}, x=amount("predicted", "Estimate")),
        encoding={"y": category("row", rows["row"], title="Row")},
        height=18 * len(rows) + 20,
    )
    notes = [f"The first {len(rows)} of {total:,} new rows."] if total > len(rows) else []
    notes += _band_notes(bands, True, rows)
    return Chart("forecast", forecast.notes[0], spec, " ".join(notes))


def _interval_style(bands: Bands) -> Spec:
    """Style the rule for one forecast's interval: thin over quantiles, and otherwise a bar."""
    return {"color": GREY} if bands.levels else {"opacity": 0.3, "strokeWidth": 6}


def _band_notes(bands: Bands, separate: bool, rows: pd.DataFrame) -> list[str]:
    """List caption sentences that tell the quantiles from the interval, if both are drawn."""
    notes = bands.notes(separate)
    if bands.levels and rows["low"].notna().any():
        notes.append(f"The {'grey line is' if separate else 'dotted lines are'} the interval.")
    return notes
