"""Charts as Vega-Lite specifications, which a page draws and `save_charts` exports.

Users' names appear only as data values and titles. Field names are ours, because Vega-Lite
reads dots and brackets in them as paths.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.data_contracts.wording import printable
from outsample.report import vega

Spec = dict[str, Any]

INK, GREY, PALE = "#1f2933", "#7b8794", "#cbd2d9"
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#c4321a"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and then others.
PALETTE = (
    *(BLUE, ORANGE, GREEN, "#cc79a7", "#56b4e9", "#d55e00", "#6a51a3"),
    *("#8c6d31", "#a6b727", "#17344f", "#f29e9e", "#5fd0c5", "#882255", GREY),
)
_INHERITED = re.compile(
    r"__\w+__|constructor|to(Locale)?String|valueOf|hasOwnProperty|isPrototypeOf"
    r"|propertyIsEnumerable"
)
WIDTH, HEIGHT = 560, 260
THEME: Spec = {
    "font": "Helvetica, Arial, sans-serif",
    "aria": False,  # It would paste titles, which are users' text, into expressions.
    "view": {"stroke": None},
    "range": {"category": list(PALETTE)},
    "mark": {"color": BLUE},
    "rule": {"color": BLUE},
    "line": {"strokeWidth": 1.6, "strokeJoin": "round"},
    "axis": {
        "labelFontSize": 11,
        "labelColor": "#3e4c59",
        "labelLimit": 170,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleLimit": 420,
        "gridColor": "#edf0f3",
        "domainColor": PALE,
        "tickColor": PALE,
    },
    "axisQuantitative": {"tickCount": 6},
    "axisTemporal": {"tickCount": 6},
    "axisYDiscrete": {"ticks": False, "domain": False, "labelPadding": 6},
    "legend": {
        **{"orient": "top", "labelFontSize": 12, "labelLimit": 200, "columns": 4},
        "layout": {"top": {"direction": "vertical", "margin": 4}},  # Two legends are stacked.
    },
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "labelLimit": 260},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#52606d", "offset": 10},
}


@dataclass(frozen=True)
class Chart:
    """A Vega-Lite specification, with its file name, title and caption."""

    name: str
    """The file name, without an extension, that the chart's exported files are named after."""
    title: str
    spec: Spec
    caption: str = ""


def plot(data: pd.DataFrame | Sequence[Mapping[str, Any]], *layers: Spec, **keys: Any) -> Spec:
    """Build a specification that draws `layers` over one table.

    A layer whose x or y field has no values is left out, unless that would leave none. `keys` are
    further top-level keys, such as a shared `encoding`.
    """
    frame = pd.DataFrame(data)
    # By column, which takes a third of the bytes that records would.
    columns = {str(name): _json_values(values) for name, values in frame.items()}
    empty = {name for name, values in columns.items() if all(value is None for value in values)}

    def has_data(spec: Spec) -> bool:
        return not any((spec["encoding"].get(axis) or {}).get("field") in empty for axis in "xy")

    return {
        "data": {"values": [columns]},
        "transform": [{"flatten": list(columns)}],
        "width": WIDTH,
        "height": HEIGHT,
        "layer": list(filter(has_data, layers)) or list(layers),
        **keys,
    }


def multiples(spec: Spec, by: str, order: Iterable[str], free: Sequence[str] = ("y",)) -> Spec:
    """Split a plot into a grid of small plots, one for each value of the field `by`, in `order`.

    `free` names the scales, such as "y", that each small plot sets for itself.
    """
    inner = {key: value for key, value in spec.items() if key not in ("data", "transform")}
    places = {_label(name): place for place, name in enumerate(order)}
    (columns,) = spec["data"]["values"]
    columns = columns | {"place": [places[name] for name in columns[by]]}
    return {
        "data": {"values": [columns]},
        "transform": [{"flatten": list(columns)}],
        "facet": {"field": by, "title": None, "sort": {"field": "place", "op": "min"}},
        "columns": 2 if len(places) in (2, 4) else 3,
        "spec": inner | {"width": 260, "height": 150},
        "resolve": {"scale": dict.fromkeys(free, "independent"), "axis": {"x": "independent"}},
    }


def heat_map(
    cells: pd.DataFrame, rows: Sequence[str], columns: Sequence[str], limit: float
) -> Spec:
    """Build a heat map that is blue at `limit` and red at its negative.

    `cells` has the columns `row`, `column`, `label` and `value`. `rows` and `columns` give the
    order on each axis.
    """
    scale = {"domain": [-limit, 0, limit], "range": ["#e8836b", "#f7f7f7", "#5aa7d6"]}
    colour = amount("value") | {"scale": scale | {"clamp": True, "interpolate": "rgb"}}
    # The labels shrink with the cells.
    size = {"expr": f"min(11, width / {max(len(columns), 1)} / 2.7)"}
    return plot(
        cells,
        layer("rect", {"stroke": "white"}, color=colour | {"legend": None}),
        layer("text", {"fontSize": size, "color": INK}, "isValid(datum.label)", text="label"),
        encoding={
            "x": category("column", columns, axis={"labelAngle": -40, "labelLimit": 110}),
            "y": category("row", rows),
            "tooltip": tooltip("row", "column", "value"),
        },
        height=26 * len(rows),
    )


def lines(
    rows: pd.DataFrame, x: Spec, y: Spec, names: Sequence[str] = (), dots: bool | None = None
) -> Spec:
    """Plot one line for each value in the `name` column of `rows`.

    `dots` says whether to mark the points. By default they are marked if the lines average at most
    25 points.
    """
    names = names or list(rows["name"].unique())
    dots = len(rows) <= 25 * len(names) if dots is None else dots
    hint = tooltip("name", y["field"])
    return plot(
        rows, layer("line", {"point": dots}, x=x, y=y, color=category("name", names), tooltip=hint)
    )


def ranked_axis(names: Iterable[str], pitch: int = 28) -> Spec:
    """Return keyword arguments for `plot` that list `names` down the y axis, in order.

    The rows are `pitch` pixels apart, and the data's `name` field places each mark.
    """
    y = category("name", names)
    return {"encoding": {"y": y}, "height": pitch * len(y["scale"]["domain"])}


def layer(mark: str, style: Spec | None = None, where: str | None = None, **channels: Any) -> Spec:
    """Build a Vega-Lite layer that draws one kind of mark, such as "line" or "bar".

    `channels` maps each visual property, such as `x` or `color`, to an encoding or to the name of a
    data column. `where` is a Vega expression that filters rows.
    """
    encoding = {
        channel: {"field": value} if isinstance(value, str) else value
        for channel, value in channels.items()
    }
    filtered = {"transform": [{"filter": where}]} if where else {}
    return {"mark": {"type": mark, **(style or {})}, "encoding": encoding, **filtered}


def amount(field: str, title: str | None = None, zero: bool = False, **axis: Any) -> Spec:
    """Build a Vega-Lite encoding for a numeric field. `zero` makes its scale include zero."""
    title = title and printable(title)
    channel = {"field": field, "type": "quantitative", "title": title, "scale": {"zero": zero}}
    return channel | ({"axis": axis} if axis else {})


def counting(field: str, title: str | None = None) -> Spec:
    """Build a Vega-Lite encoding for whole numbers, such as years, with no fractional labels."""
    return amount(field, title, labelExpr="datum.value % 1 ? '' : format(datum.value, 'd')")


def sizes(values: pd.Series, title: str) -> Spec:
    """Build a Vega-Lite encoding for a column of error values.

    Its scale is logarithmic if all are positive and the largest is over ten times the smallest.
    """
    if 0 < 10 * values.min() < values.max():
        scale = {"type": "log", "nice": False, "padding": 10}
        return amount(str(values.name), f"{title} (log scale)") | {"scale": scale}
    scale = {"zero": False, "nice": False, "padding": 14}
    return amount(str(values.name), title) | {"scale": scale}


def category(field: str, order: Iterable[str], colours: Sequence[str] = (), **keys: Any) -> Spec:
    """Build a Vega-Lite encoding for a categorical field, with its values in the given order."""
    scale: Spec = {"domain": list(dict.fromkeys(map(_label, order)))}
    scale |= {"range": list(colours)} if colours else {}
    return {"field": field, "type": "nominal", "title": None, "scale": scale, **keys}


def tooltip(*fields: str) -> list[Spec]:
    return [{"field": field} for field in fields]


def timeline(times: pd.Series, field: str = "time") -> tuple[pd.Series, Spec]:
    """Return the times as numbers, and a Vega-Lite encoding that puts them on an axis.

    Dates become milliseconds since 1970, in local clock time with the time zone dropped.
    """
    if times.dtype.kind != "M":
        whole = bool((times.dropna() % 1 == 0).all())
        channel = counting(field) if whole else amount(field)
        return times, channel | {"scale": {"zero": False, "nice": False}}
    since = times.dt.tz_localize(None) - pd.Timestamp(0).as_unit("s")
    channel = {"field": field, "type": "temporal", "title": None, "scale": {"type": "utc"}}
    return since // pd.Timedelta(1, "ms").as_unit("ms"), channel


def thinned(frame: pd.DataFrame, most: int) -> pd.DataFrame:
    """Sample at most `most` rows, at random but always the same ones, and keep their order."""
    if len(frame) <= most:
        return frame
    return frame.iloc[np.sort(np.random.default_rng(0).choice(len(frame), most, replace=False))]


def stretches(periods: np.ndarray, most: int) -> np.ndarray:
    """Cut the periods into at most `most` equal bins, and map each to its bin's first period."""
    first = periods.min()
    length = (periods.max() - first) // most + 1
    return periods - (periods - first) % length


def save_charts(charts: Mapping[Path, Chart], titled: bool = False) -> None:
    """Save each chart as PNG, SVG or PDF, by its path's suffix.

    Unless `titled` is true, titles are left out, because a paper sets its own. A title that
    contains "LEAKY", the warning that a leak affects the results, is always kept.
    """

    def heading(chart: Chart) -> Spec:
        title = {"text": printable(chart.title)}
        if titled and chart.caption:
            title["subtitle"] = printable(chart.caption)
        return {"title": title} if titled or "LEAKY" in chart.title else {}

    vega.export({path: chart.spec | heading(chart) for path, chart in charts.items()}, THEME)


def _label(name: str) -> str:
    """Make a name from the user's data, such as a series name, safe to use in a Vega chart.

    Vega uses names as keys of JavaScript objects. A name such as "constructor" would clash with a
    built-in property, so a space is appended to it.
    """
    return f"{printable(name)} " if _INHERITED.fullmatch(str(name)) else printable(name)


def _json_values(values: pd.Series) -> list[Any]:
    """Convert a column to JSON values. Floats are rounded to about a millionth of its range."""
    if values.dtype.kind == "f":
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        finite = np.isfinite(numbers)
        size = np.abs(numbers[finite]).max(initial=0)
        spread = np.ptp(numbers[finite]) if finite.any() else 0
        digits = min(17, 6 + int(np.log10(size / spread))) if 0 < spread < size else 6
        return [
            float(f"{number:.{digits}g}") if is_finite else None
            for number, is_finite in zip(numbers.tolist(), finite.tolist(), strict=True)
        ]
    plain = values.astype(object).where(values.notna(), None).tolist()
    return [_label(value) if isinstance(value, str) else value for value in plain]
