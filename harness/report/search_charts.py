"""Plot a task's searches, with one set of charts per model for its features or its settings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from outsample.report.charts import (
    GREY,
    INK,
    PALE,
    PALETTE,
    Chart,
    Spec,
    amount,
    category,
    heat_map,
    layer,
    lines,
    plot,
    ranked_axis,
    sizes,
    thinned,
    tooltip,
)
from outsample.report.numbers import number, percent
from outsample.scoring.searches import CONTROL
from outsample.scoring.task_result import TaskResult

MOST_FAMILIES = 6
MOST_ON_RADAR = 5
MOST_FEATURES = 25
MOST_DOTS = 1_000
# Lower is better in each.
MEASURES = {
    "average_fitness": "Mean loss",
    "best_fitness": "Best",
    "worst_fitness": "Worst",
    "sd_fitness": "SD",
    "average_error": "MAE",
    "average_size": "Features",
    "outer": "Outer loss",
}


def search_charts(result: TaskResult) -> Iterator[Chart]:
    optimizers = result.part("optimizers", result.scheme)
    if optimizers.empty:
        return
    tables = [result.part(name, result.scheme) for name in ("convergence", "choices", "stability")]
    families = optimizers.groupby(["model", "stage"], sort=False)
    for (model, stage), ranked in list(families)[:MOST_FAMILIES]:
        ranked = ranked.sort_values("average_fitness", kind="stable").head(len(PALETTE))
        names = list(ranked["optimizer"])
        curves, choices, stability = (
            frame[
                (frame["model"] == model) & (frame["stage"] == stage) & frame.optimizer.isin(names)
            ].rename(columns={"name": "feature", "optimizer": "name"})
            for frame in tables
        )
        about = f"{stage} of {model} {result.under}"
        chart = _convergence(curves, names, about)
        if len(ranked) < len(families.get_group((model, stage))) or len(families) > MOST_FAMILIES:
            chart = replace(chart, caption=f"{chart.caption} Only the table has every search.")
        yield chart
        if len(names) > 1 and (ranked["sd_fitness"] > 1e-9 * ranked["worst_fitness"]).any():
            yield _violins(choices, names, about)
        measures = _measures(ranked)
        if measures["measure"].nunique() > 2:
            yield _radar(measures, names, about)
            yield _parallel(measures, names, about)
        if stage == "features":
            yield _stability(stability, names, about)


def _convergence(curves: pd.DataFrame, names: list[str], about: str) -> Chart:
    """Plot each optimizer's lowest loss so far against the number of candidates it has scored.

    The loss is measured on the inner folds. `names` lists the optimizers, and `about` ends the
    chart's title.
    """
    x = amount("evaluation", "Evaluations") | {"scale": {"type": "log", "nice": False}}
    rows, caption = curves[["name", "evaluation", "best"]], "The mean of the lowest loss so far."
    differ = rows.groupby("evaluation")["best"].nunique() > 1
    if differ.any() and (shared := differ.index[differ.index < differ.idxmax()]).size > 1:
        rows = rows[rows["evaluation"] >= shared[-1]]
        caption += f" Up to evaluation {shared[-1]:,} the optimizers do not differ."
    spec = lines(rows, x, sizes(rows["best"], "Inner loss"), names, dots=len(rows) == len(names))
    return Chart("convergence", f"Convergence: {about}", spec, caption)


def _violins(choices: pd.DataFrame, names: list[str], about: str) -> Chart:
    """Draw a violin plot for each optimizer, of the losses that its searches ended with.

    The loss is measured on the inner folds. `names` lists the optimizers, and `about` ends the
    chart's title.
    """
    parts = [thinned(choices[["name", "inner"]], MOST_DOTS)]
    for name, values in choices.groupby("name")["inner"]:
        losses = thinned(values.to_frame(), MOST_DOTS)["inner"].to_numpy()
        if np.ptp(losses) > 1e-9 * losses.max():
            grid = np.linspace(losses.min(), losses.max(), 40)
            width = 1.06 * losses.std() * len(losses) ** -0.2  # Silverman's rule
            density = np.exp(-0.5 * ((grid[:, None] - losses) / width) ** 2).sum(axis=1)
            half = 0.9 * density / density.max()
            outline = {"inner": np.r_[grid, grid[::-1]], "offset": np.r_[half, -half[::-1]]}
            parts.append(pd.DataFrame(outline).assign(name=name))
    rows = pd.concat(parts, ignore_index=True).reindex(columns=["name", "inner", "offset"])
    rows = rows.assign(dot=rows["offset"].isna(), offset=rows["offset"].fillna(0), at=rows.index)
    x, offset = amount("inner", "Inner loss"), amount("offset") | {"scale": {"domain": [-1, 1]}}
    shape = {"interpolate": "linear-closed", "fill": "#cfe4f1", "strokeWidth": 0.8}
    spec = plot(
        rows,
        layer("line", shape, "!datum.dot", x=x, yOffset=offset, detail="name", order=amount("at")),
        layer("circle", {"size": 22, "opacity": 0.5}, "datum.dot", x=x, yOffset=offset),
        **ranked_axis(names, 26),
    )
    caption = "Where each search ended, and the density of those losses."
    return Chart("violins", f"Spread of searches: {about}", spec, caption)


def _measures(optimizers: pd.DataFrame) -> pd.DataFrame:
    """Reshape the optimizers' statistics, such as mean and worst loss, for comparison charts.

    There is a row for each optimizer (`name`) and statistic (`measure`), with its `value` and
    `merit`. Merit rescales the value so that the best optimizer gets 1 and the worst gets 0. A
    statistic is left out if it is equal for all optimizers, or missing for any.
    """
    values = optimizers.set_index("optimizer")[list(MEASURES)].rename(columns=MEASURES)
    values = values.dropna(axis=1)
    values = values.loc[:, values.max() - values.min() > 1e-9 * values.max().max()]
    merit = (values.max() - values) / (values.max() - values.min())
    rows = pd.DataFrame({"value": values.stack(), "merit": merit.stack().round(6)})
    return rows.rename_axis(["name", "measure"]).reset_index()


def _radar(measures: pd.DataFrame, names: list[str], about: str) -> Chart:
    """Compare a few optimizers on a radar chart, with an axis per measure of their searches.

    Each measure is rescaled so that the best optimizer is outermost and the worst innermost.
    `names` lists all the optimizers, and `about` ends the chart's title.
    """
    # Of optimizers with the same figures, one outline would hide the rest.
    outlines: dict[tuple[float, ...], list[str]] = {}
    for name, merits in measures.groupby("name", sort=False)["merit"]:
        outlines.setdefault(tuple(merits), []).append(str(name))
    spread = np.linspace(0, len(outlines) - 1, MOST_ON_RADAR).round()
    labels = {
        alike[0]: f"{alike[0]} and {len(alike) - 1} alike" if len(alike) > 1 else alike[0]
        for position, alike in enumerate(outlines.values())
        if position in spread or CONTROL in alike
    }
    axes = list(measures["measure"].unique())
    shown = measures[measures["name"].isin(list(labels))]
    rim = pd.DataFrame({"measure": axes})
    rows = pd.concat(
        [
            shown.assign(part="shape", name=shown["name"].map(labels), r=0.2 + 0.8 * shown.merit),
            *(rim.assign(part="ring", name=str(radius), r=radius) for radius in (0.2, 0.6, 1)),
            rim.assign(part="label", name="", r=1.1),
        ],
        ignore_index=True,
    )
    turn = rows["measure"].map(axes.index) * 2 * np.pi / len(axes)
    rows = rows.assign(x=rows["r"] * np.sin(turn), y=rows["r"] * np.cos(turn), turn=turn)
    outward = {"expr": "datum.x > 0.1 ? 'left' : datum.x < -0.1 ? 'right' : 'center'"}
    closed: Spec = {"interpolate": "linear-closed"}
    colour = category("name", labels.values(), [PALETTE[names.index(name)] for name in labels])
    outline = {"detail": "name", "order": amount("turn")}
    spec = plot(
        rows[["part", "name", "measure", "x", "y", "turn"]],
        layer("line", closed | {"color": PALE}, "datum.part == 'ring'", **outline),
        layer("line", closed, "datum.part == 'shape'", color=colour, **outline),
        layer("text", {"color": INK, "align": outward}, "datum.part == 'label'", text="measure"),
        encoding={
            axis: amount(axis) | {"axis": None, "scale": {"domain": [-1.2, 1.2], "nice": False}}
            for axis in "xy"
        },
        width=280,
        height=280,
        usermeta={"square": True},
    )
    caption = "The outer ring is the best optimizer on each measure, and the inner one the worst."
    if len(labels) < len(outlines):
        caption += " A few are shown, from the lowest mean loss to the highest."
    return Chart("radar", f"Optimizers: {about}", spec, caption)


def _parallel(measures: pd.DataFrame, names: list[str], about: str) -> Chart:
    """Compare the optimizers in parallel coordinates, with an axis per measure of their searches.

    Each measure is rescaled so that the best optimizer is at the top and the worst at the bottom.
    `names` lists the optimizers, and `about` ends the chart's title.
    """
    axes = list(measures["measure"].unique())
    first = ~measures.duplicated(["measure", "merit"])
    rows = measures.assign(label=measures["value"].map(number).where(first, ""))
    y = amount("merit") | {"axis": None, "scale": {"domain": [-0.1, 1.1], "nice": False}}
    hint = tooltip("name", "measure", "value")
    spec = plot(
        rows,
        layer("line", {"point": True}, color=category("name", names), tooltip=hint),
        layer("text", {"dy": -12, "color": GREY}, "datum.merit == 1", text="label"),
        layer("text", {"dy": 13, "color": GREY}, "datum.merit == 0", text="label"),
        encoding={"x": category("measure", axes, axis={"grid": True, "labelAngle": -25}), "y": y},
    )
    caption = "The best value of each measure is at the top, and the worst at the bottom."
    return Chart("parallel", f"Parallel coordinates: {about}", spec, caption)


def _stability(stability: pd.DataFrame, names: list[str], about: str) -> Chart:
    """Plot the share of each optimizer's searches that kept each feature, as a heat map.

    `names` lists the optimizers, and `about` ends the chart's title.
    """
    shares = stability.groupby("feature")["share"].mean()
    features = list(shares.nlargest(MOST_FEATURES).index)
    cells = stability.loc[stability["feature"].isin(features), ["feature", "name", "share"]]
    cells = cells.set_axis(["row", "column", "value"], axis=1)
    spec = heat_map(cells.assign(label=cells["value"].map(percent)), features, names, limit=1)
    caption = "The share of each optimizer's searches that kept a feature."
    if len(features) < len(shares):
        caption += f" The {len(features)} most kept of {len(shares):,}."
    return Chart("stability", f"Stability: {about}", spec, caption)
