"""The charts of an explanation."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.explain.explanation import Explanation
from outsample.report.charts import (
    BLUE,
    GREY,
    INK,
    PALE,
    RED,
    Chart,
    Spec,
    amount,
    counting,
    heat_map,
    layer,
    lines,
    plot,
    ranked_axis,
    stretches,
    thinned,
    tooltip,
)
from outsample.report.verdict import percent

MOST_FEATURES = 15
MOST_DOTS = 400
MOST_COLUMNS = 15
MOST_MOVED = 8
PITCH = 34
SWARM_BINS = 60
NOT_CAUSAL = "These are not causal effects."


def importance(made: Explanation) -> Chart:
    table = made.importance.head(MOST_FEATURES)
    spec = _bars(table["feature"], table["scaled_mean_abs_shap"], f"Mean |SHAP|, {_unit(made)}")
    return Chart("importance", "Mean |SHAP|", spec, f"{_part(made)}{NOT_CAUSAL}")


def beeswarm(made: Explanation) -> Chart:
    names = _shown(made)
    shap = thinned(made.comparable[names], MOST_DOTS)
    width = np.ptp(shap.to_numpy()) / SWARM_BINS or 1.0
    dots = pd.concat(
        pd.DataFrame(
            {
                "name": name,
                "shap": shap[name],
                "offset": _swarm(shap[name], width),
                "value": made.values[name].astype("str"),
                "height": _heights(made.values[name]),
            },
            index=shap.index,
        )
        for name in names
    )
    place = {
        "x": amount("shap", f"Contribution, {_unit(made)}"),
        "yOffset": amount("offset") | {"scale": {"domain": [-1.3, 1.3]}},
        "tooltip": tooltip("name", "value", "shap"),
    }
    ends = "datum.value == 0 ? 'low' : 'high'"
    colour = amount("height", "Feature's value") | {
        "scale": {"domain": [0, 0.5, 1], "range": [BLUE, "#b9a3c9", RED], "interpolate": "rgb"},
        "legend": {"values": [0, 1], "labelExpr": ends, "gradientLength": 100},
    }
    style = {"size": 36 if len(shap) < 100 else 14, "opacity": 0.8}
    layers = [layer("rule", {"color": PALE}, x={"datum": 0}, y=None)]
    # Vega warns of a layer that has no rows.
    if dots["height"].isna().any():
        layers.append(layer("circle", style | {"color": GREY}, "!isValid(datum.height)", **place))
    if dots["height"].notna().any():
        layers.append(layer("circle", style, "isValid(datum.height)", color=colour, **place))
    spec = plot(dots, *layers, **ranked_axis(names, PITCH))
    part = f" {len(shap)} samples are drawn." * (len(shap) < len(made.shap))
    caption = f"A dot per test sample. Categories and missing values are grey.{part} {NOT_CAUSAL}"
    return Chart("beeswarm", "Each prediction's contributions", spec, caption)


def stability(made: Explanation) -> Iterator[Chart]:
    """Each feature's share of the mean |SHAP|, in each stretch of origins or folds."""
    positions, units = pd.factorize(made.samples[made.unit], sort=True)
    if len(units) < 2:
        return
    labels = units.astype(str)[stretches(positions, MOST_COLUMNS)]
    sizes = made.comparable.abs().groupby(labels).mean()
    shares = sizes.div(sizes.sum(axis=1), axis=0)[_shown(made)].fillna(0)
    cells = shares.stack().rename_axis(["column", "row"]).reset_index(name="value")
    columns = [label for label in units.astype(str) if label in sizes.index]
    spec = heat_map(cells.assign(label=cells["value"].map(percent)), _shown(made), columns, 1)
    joined = f", each column from its {made.unit} up to the next" * (len(columns) < len(units))
    caption = f"Each feature's share of the mean |SHAP|{joined}. {NOT_CAUSAL}"
    yield Chart("stability", f"Stability across {made.unit}s", spec, caption)


def sensitivity(made: Explanation) -> Iterator[Chart]:
    by_input = made.responses.groupby("feature", sort=False)
    for at, (name, own) in enumerate(list(by_input)[:MOST_MOVED]):
        own = own.assign(change=own["change"] / own["scale"])[["percent", "change"]]
        means = own.groupby("percent", as_index=False).mean()
        means = pd.concat([means, pd.DataFrame({"percent": [0.0], "change": [0.0]})])
        rows = pd.concat([thinned(own, 4 * MOST_DOTS).assign(mean=0), means.assign(mean=1)])
        place = {
            "x": amount("percent", "Move of the input, %") | {"scale": {"padding": 12}},
            "y": amount("change", f"Change, {_unit(made)}", zero=True),
        }
        spec = plot(
            rows,
            layer("circle", {"opacity": 0.35, "size": 36}, "!datum.mean", **place),
            layer("line", {"color": INK}, "datum.mean", **place),
            height=200,
        )
        caption = f"A dot per prediction, and a line through their means. {NOT_CAUSAL}"
        yield Chart(f"sensitivity-{at + 1}", f'Response to "{name}"', spec, caption)


def weights(means: pd.DataFrame, titles: Mapping[str, str]) -> Iterator[Chart]:
    """`means` has `kind`, `name` and `weight`."""
    for kind, own in means.groupby("kind", sort=False):
        if kind == "attention":
            rows = own.assign(step=own["name"].astype(int), name="attention")
            x = counting("step", "Step of the window (0 is the last)")
            spec = lines(rows, x, amount("weight", "Mean weight", zero=True))
        else:
            own = own.nlargest(MOST_FEATURES, "weight")
            spec = _bars(own["name"], own["weight"], "Mean weight")
        yield Chart(str(kind), titles[str(kind)], spec, NOT_CAUSAL)


def _bars(names: pd.Series, sizes: pd.Series, title: str) -> Spec:
    bars = layer(
        "bar",
        {"height": {"band": 0.6}},
        x=amount("size", title, zero=True),
        tooltip=tooltip("name", "size"),
    )
    return plot(pd.DataFrame({"name": names, "size": sizes}), bars, **ranked_axis(names, PITCH))


def _swarm(values: pd.Series, width: float) -> Floats:
    """Offsets from −1 to 1 that fan out the dots within `width` of each other."""
    turn = values.groupby((values / width).round()).cumcount().to_numpy()
    offsets = (turn + 1) // 2 * (-1.0) ** turn
    return offsets / max(np.abs(offsets).max(), 3)


def _heights(values: pd.Series) -> pd.Series | float:
    """From 0 for the lowest value to 1 for the highest, by rank."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.nan
    return (values.rank() - 0.5) / values.count()


def _shown(made: Explanation) -> list[str]:
    return list(made.importance["feature"].head(MOST_FEATURES))


def _part(made: Explanation) -> str:
    count = len(made.importance)
    return f"The first {MOST_FEATURES} of {count:,} features. " * (count > MOST_FEATURES)


def _unit(made: Explanation) -> str:
    return "over the series' scale" if made.scaled else f"in units of {made.target}"
