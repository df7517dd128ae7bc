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
    "legend": {"orient": "top", "labelFontSize": 12, "labelLimit": 200, "columns": 4},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "labelLimit": 260},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#52606d", "offset": 10},
}


@dataclass(frozen=True)
class Chart:
    name: str
    """The stem of its exported files."""
    title: str
    spec: Spec
    caption: str = ""


def plot(data: pd.DataFrame | Sequence[Mapping[str, Any]], *layers: Spec, **keys: Any) -> Spec:
    """Layers over one table, less those whose position is never given. `keys` are further
    top-level keys, such as a shared `encoding`."""
    frame = pd.DataFrame(data)
    # By column, which takes a third of the bytes that records would.
    columns = {str(name): _plain(values) for name, values in frame.items()}
    empty = {name for name, values in columns.items() if all(own is None for own in values)}

    def placed(own: Spec) -> bool:
        return not any((own["encoding"].get(axis) or {}).get("field") in empty for axis in "xy")

    return {
        "data": {"values": [columns]},
        "transform": [{"flatten": list(columns)}],
        "width": WIDTH,
        "height": HEIGHT,
        "layer": list(filter(placed, layers)) or list(layers),
        **keys,
    }


def multiples(spec: Spec, by: str, order: Iterable[str], free: Sequence[str] = ("y",)) -> Spec:
    """A small copy of a plot for each value of a field, with its own `free` scales."""
    outer = {key: spec[key] for key in ("data", "transform")}
    inner = {key: value for key, value in spec.items() if key not in outer}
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
    """`cells` has `row`, `column`, `label` and `value`: blue at `limit`, red at its negative."""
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
    """A line for each `name`. Short ones have dots, unless `dots` says otherwise."""
    names = names or list(rows["name"].unique())
    dots = len(rows) <= 25 * len(names) if dots is None else dots
    hint = tooltip("name", y["field"])
    return plot(
        rows, layer("line", {"point": dots}, x=x, y=y, color=category("name", names), tooltip=hint)
    )


def ranked_axis(names: Iterable[str], pitch: int = 28) -> Spec:
    """The keys that give a plot a row for each `name`, `pitch` pixels apart."""
    y = category("name", names)
    return {"encoding": {"y": y}, "height": pitch * len(y["scale"]["domain"])}


def layer(mark: str, style: Spec | None = None, where: str | None = None, **channels: Any) -> Spec:
    """One kind of mark. A channel given as text is the name of a field. `where` filters rows."""
    encoding = {
        channel: {"field": how} if isinstance(how, str) else how
        for channel, how in channels.items()
    }
    filtered = {"transform": [{"filter": where}]} if where else {}
    return {"mark": {"type": mark, **(style or {})}, "encoding": encoding, **filtered}


def amount(field: str, title: str | None = None, zero: bool = False, **axis: Any) -> Spec:
    """A channel for numbers."""
    title = title and printable(title)
    channel = {"field": field, "type": "quantitative", "title": title, "scale": {"zero": zero}}
    return channel | ({"axis": axis} if axis else {})


def counting(field: str, title: str | None = None) -> Spec:
    """A channel for whole numbers, such as years or steps."""
    return amount(field, title, labelExpr="datum.value % 1 ? '' : format(datum.value, 'd')")


def sizes(values: pd.Series, title: str) -> Spec:
    """A channel for errors, on a log scale if one of them dwarfs another."""
    if 0 < 10 * values.min() < values.max():
        scale = {"type": "log", "nice": False, "padding": 10}
        return amount(str(values.name), f"{title} (log scale)") | {"scale": scale}
    return amount(str(values.name), title) | {
        "scale": {"zero": False, "nice": False, "padding": 14}
    }


def category(field: str, order: Iterable[str], colours: Sequence[str] = (), **keys: Any) -> Spec:
    """A channel for names, in the given order."""
    scale: Spec = {"domain": list(dict.fromkeys(map(_label, order)))}
    scale |= {"range": list(colours)} if colours else {}
    return {"field": field, "type": "nominal", "title": None, "scale": scale, **keys}


def tooltip(*fields: str) -> list[Spec]:
    return [{"field": field} for field in fields]


def timeline(times: pd.Series, field: str = "time") -> tuple[pd.Series, Spec]:
    """Times as numbers, and their channel. Dates become milliseconds on the local clock."""
    if times.dtype.kind != "M":
        whole = bool((times.dropna() % 1 == 0).all())
        channel = counting(field) if whole else amount(field)
        return times, channel | {"scale": {"zero": False, "nice": False}}
    since = times.dt.tz_localize(None) - pd.Timestamp(0).as_unit("s")
    channel = {"field": field, "type": "temporal", "title": None, "scale": {"type": "utc"}}
    return since // pd.Timedelta(1, "ms").as_unit("ms"), channel


def thinned(frame: pd.DataFrame, most: int) -> pd.DataFrame:
    """At most so many rows, drawn at random but always the same, in their order."""
    if len(frame) <= most:
        return frame
    return frame.iloc[np.sort(np.random.default_rng(0).choice(len(frame), most, replace=False))]


def stretches(periods: np.ndarray, most: int) -> np.ndarray:
    """Each period as the first of its stretch, where at most so many equal stretches hold all."""
    first = periods.min()
    length = (periods.max() - first) // most + 1
    return periods - (periods - first) % length


def save_charts(charts: Mapping[Path, Chart], titled: bool = False) -> None:
    """As PNG, SVG or PDF, by each path's ending. A paper sets its own titles, so unless `titled`
    a chart has one only if that says that it is leaky."""

    def heading(chart: Chart) -> Spec:
        below = {"subtitle": printable(chart.caption)} if chart.caption else {}
        title = {"text": printable(chart.title)} | (below if titled else {})
        return {"title": title} if titled or "LEAKY" in chart.title else {}

    vega.export({path: chart.spec | heading(chart) for path, chart in charts.items()}, THEME)


def _label(name: str) -> str:
    """Vega groups rows in JavaScript objects, so a name that every object has gains a space."""
    return printable(name) + " " * bool(_INHERITED.fullmatch(str(name)))


def _plain(values: pd.Series) -> list[Any]:
    """As JSON takes them. Floats keep a millionth of their column's range."""
    if values.dtype.kind == "f":
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        finite = np.isfinite(numbers)
        size, spread = (
            (np.abs(numbers[finite]).max(), np.ptp(numbers[finite])) if finite.any() else (0, 0)
        )
        digits = min(17, 6 + int(np.log10(size / spread))) if 0 < spread < size else 6
        return [
            float(f"{number:.{digits}g}") if kept else None
            for number, kept in zip(numbers.tolist(), finite.tolist(), strict=True)
        ]
    plain = values.astype(object).where(values.notna(), None).tolist()
    texts = {value: _label(value) for value in set(plain) if isinstance(value, str)}
    return [texts.get(value, value) for value in plain] if texts else plain
