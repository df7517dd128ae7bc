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
from outsample.report.numbers import percent

MOST_FEATURES = 15
MOST_DOTS = 400
MOST_COLUMNS = 15
MOST_MOVED = 8
PITCH = 34
SWARM_BINS = 60
NOT_CAUSAL = "These are not causal effects."


def importance(made: Explanation) -> Chart:
    """Draw a bar for the mean |SHAP| of each of the most important features."""
    table = made.importance.head(MOST_FEATURES)
    spec = _bars(table["feature"], table["scaled_mean_abs_shap"], f"Mean |SHAP|, {_unit(made)}")
    count = len(made.importance)
    part = f"The first {MOST_FEATURES} of {count:,} features. " if count > MOST_FEATURES else ""
    return Chart("importance", "Mean |SHAP|", spec, f"{part}{NOT_CAUSAL}")


def beeswarm(made: Explanation) -> Chart:
    """Draw a dot for each sample's SHAP value of each top feature, coloured by its value."""
    names = _top_features(made)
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
    channels = {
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
        grey = style | {"color": GREY}
        layers.append(layer("circle", grey, "!isValid(datum.height)", **channels))
    if dots["height"].notna().any():
        layers.append(layer("circle", style, "isValid(datum.height)", color=colour, **channels))
    spec = plot(dots, *layers, **ranked_axis(names, PITCH))
    part = f" {len(shap)} samples are drawn." if len(shap) < len(made.shap) else ""
    caption = f"A dot per test sample. Categories and missing values are grey.{part} {NOT_CAUSAL}"
    return Chart("beeswarm", "Each prediction's contributions", spec, caption)


def stability(made: Explanation) -> Iterator[Chart]:
    """Yield a heat map of each feature's share of the mean |SHAP|, by forecast origin or by fold.

    If there are many origins or folds, each column covers several. If there is only one, nothing is
    yielded.
    """
    positions, units = pd.factorize(made.samples[made.unit], sort=True)
    if len(units) < 2:
        return
    labels = units.astype(str)[stretches(positions, MOST_COLUMNS)]
    sizes = made.comparable.abs().groupby(labels).mean()
    shares = sizes.div(sizes.sum(axis=1), axis=0)[_top_features(made)].fillna(0)
    cells = shares.stack().rename_axis(["column", "row"]).reset_index(name="value")
    columns = [label for label in units.astype(str) if label in sizes.index]
    cells["label"] = cells["value"].map(percent)
    spec = heat_map(cells, _top_features(made), columns, limit=1)
    is_binned = len(columns) < len(units)
    joined = f", each column from its {made.unit} up to the next" if is_binned else ""
    caption = f"Each feature's share of the mean |SHAP|{joined}. {NOT_CAUSAL}"
    yield Chart("stability", f"Stability across {made.unit}s", spec, caption)


def sensitivity(made: Explanation) -> Iterator[Chart]:
    """Yield charts of the change in the predictions against the percentage change in an input.

    There is one chart for each input that was changed, up to `MOST_MOVED`.
    """
    by_input = made.responses.groupby("feature", sort=False)
    for number, (name, moves) in enumerate(list(by_input)[:MOST_MOVED], start=1):
        dots = moves.assign(change=moves["change"] / moves["scale"])[["percent", "change"]]
        means = dots.groupby("percent", as_index=False).mean()
        means = pd.concat([means, pd.DataFrame({"percent": [0.0], "change": [0.0]})])
        rows = pd.concat([thinned(dots, 4 * MOST_DOTS).assign(mean=0), means.assign(mean=1)])
        channels = {
            "x": amount("percent", "Move of the input, %") | {"scale": {"padding": 12}},
            "y": amount("change", f"Change, {_unit(made)}", zero=True),
        }
        spec = plot(
            rows,
            layer("circle", {"opacity": 0.35, "size": 36}, "!datum.mean", **channels),
            layer("line", {"color": INK}, "datum.mean", **channels),
            height=200,
        )
        caption = f"A dot per prediction, and a line through their means. {NOT_CAUSAL}"
        yield Chart(f"sensitivity-{number}", f'Response to "{name}"', spec, caption)


def weights(means: pd.DataFrame, titles: Mapping[str, str]) -> Iterator[Chart]:
    """Yield charts of the mean weights that a Temporal Fusion Transformer gives to its inputs.

    Attention to time steps is drawn as a line, and the weights of variables as bars. `means` has
    the columns `kind`, `name` and `weight`. `titles` has a chart title for each kind.
    """
    for kind, table in means.groupby("kind", sort=False):
        if kind == "attention":
            rows = table.assign(step=table["name"].astype(int), name="attention")
            x = counting("step", "Step of the window (0 is the last)")
            spec = lines(rows, x, amount("weight", "Mean weight", zero=True))
        else:
            table = table.nlargest(MOST_FEATURES, "weight")
            spec = _bars(table["name"], table["weight"], "Mean weight")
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
    """Return each dot's vertical offset in a beeswarm plot, from −1 to 1.

    Dots whose values fall in the same bin of this `width` are spread apart, so as not to overlap.
    """
    turn = values.groupby((values / width).round()).cumcount().to_numpy()
    offsets = (turn + 1) // 2 * (-1.0) ** turn
    return offsets / max(np.abs(offsets).max(), 3)


def _heights(values: pd.Series) -> pd.Series | float:
    """Rank a feature's values on a scale from 0 to 1, to colour its dots in a beeswarm plot.

    Returns NaN for a categorical feature, whose values have no order.
    """
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.nan
    return (values.rank() - 0.5) / values.count()


def _top_features(explanation: Explanation) -> list[str]:
    return list(explanation.importance["feature"].head(MOST_FEATURES))


def _unit(explanation: Explanation) -> str:
    """Name the unit of measure of an explanation's SHAP values, for an axis title."""
    return "over the series' scale" if explanation.scaled else f"in units of {explanation.target}"
