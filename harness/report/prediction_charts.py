"""Plot a question's folds and predictions, in charts whose size does not grow with the data."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from outsample.report.charts import (
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Chart,
    amount,
    category,
    counting,
    layer,
    lines,
    multiples,
    plot,
    ranked_axis,
    sizes,
    stretches,
    thinned,
    timeline,
    tooltip,
)
from outsample.report.score_charts import FEW_ENTRANTS
from outsample.scoring.task_result import TaskResult

MOST_PERIODS = 300
MOST_STRETCHES = 60
MOST_DOTS = 1_500
MOST_PLOTS = 6
MOST_SERIES = 12
MOST_SCHEMES = 4
MOST_FOLDS = 6
MOST_TICKS = 120
PLOTTED = [
    "seed",
    "shuffle",
    "group",
    "time",
    "step",
    "actual",
    "predicted",
    "scale",
    "low",
    "high",
]
"""The columns of the predictions that charts need. The others would double the memory."""
ACTUAL = "actual values"
PARTS = {"Training": "#a9cfe6", "Test": ORANGE}
Predictions = Mapping[str, pd.DataFrame]
"""The predictions of each model, keyed by its display name, with the best model first."""


def prediction_charts(result: TaskResult) -> Iterator[Chart]:
    """Plot the best models' predictions, their errors by period, step and series, and the folds."""
    predictions = {
        result.label(row): result.predictions_of(row).filter(PLOTTED)
        for row in result.best(FEW_ENTRANTS)
    }
    of_best = next(iter(predictions.values()))
    timed = bool(of_best["time"].notna().any())
    if timed:
        predictions = {
            name: frame.assign(time=as_times(frame["time"])) for name, frame in predictions.items()
        }
    yield _paths(result, predictions) if result.outline.horizon else _estimates(result, predictions)
    if timed and of_best["time"].nunique() > 1:
        yield _by_period(result, predictions)
    if of_best["step"].nunique() > 1:
        rows = _errors(result, predictions, "step")
        x = counting("key", "Step")
        spec = lines(rows, x, amount("error", _rmse_title(result), zero=True))
        yield Chart("by_step", f"Error by step ahead {result.under}", spec)
    if of_best["group"].nunique() > 1:
        yield _by_series(result, predictions)
    yield from _folds(result, timed)


def as_times(labels: pd.Series) -> pd.Series:
    """Convert a column of times, which may be text, to numbers or local times."""
    if labels.dtype.kind == "M":
        return labels.dt.tz_localize(None)
    if labels.dtype.kind in "iuf":
        return labels
    codes, distinct = pd.factorize(labels)
    times = pd.to_numeric(distinct, errors="coerce")
    if times.isna().any():
        local = distinct.str.replace(r"(:\d\d(\.\d+)?)[+-]\d\d:\d\d(:\d\d)?$", r"\1", regex=True)
        times = pd.to_datetime(local, format="ISO8601")
    return pd.Series(np.asarray(times)[codes], labels.index)


def _rmse_title(result: TaskResult) -> str:
    return "Scaled RMSE" if result.outline.scaled else "RMSE"


def _one_pass(predictions: pd.DataFrame) -> pd.DataFrame:
    """Keep only the rows of the first seed and the first repeat of a shuffled split.

    Averaging predictions over seeds or repeats would make them look better than any single fit.
    """
    seed, shuffle = (predictions[key].to_numpy() for key in ("seed", "shuffle"))
    return predictions[(seed == seed[0]) & (shuffle == shuffle[0])]


def _paths(result: TaskResult, predictions: Predictions) -> Chart:
    """Plot the forecasts for the furthest step ahead beside the actual values, over time."""
    best, of_best = next(iter(predictions.items()))
    step, notes = of_best["step"].max(), []
    if of_best["step"].nunique() > 1:
        notes.append(f"At step {step}.")
    if of_best["seed"].nunique() > 1:
        notes.append("The first seed.")
    groups = []
    if result.outline.scaled:
        size = of_best["actual"].abs().groupby(of_best["group"]).mean()
        groups = list(size.nlargest(MOST_PLOTS).index)
        if len(size) > MOST_PLOTS:
            notes.append(f"The {len(groups)} largest of {len(size):,} series.")
    parts = []
    for name, frame in predictions.items():
        frame = frame[(frame["step"] == step) & (frame["group"].isin(groups) if groups else True)]
        frame = _one_pass(frame) if len(frame) else frame
        path = pd.DataFrame({"group": frame["group"], "time": frame["time"], "name": name})
        if name == best:
            parts.append(path.assign(name=ACTUAL, value=frame["actual"]))
            path = path.join(frame.filter(["low", "high"]))
        parts.append(path.assign(value=frame["predicted"]))
    rows = pd.concat(parts, ignore_index=True)
    times, most = rows["time"].drop_duplicates(), MOST_PERIODS // (3 if groups else 1)
    if len(times) > most:
        rows = rows[rows["time"] >= times.nlargest(most).min()]
        notes.append(f"The last {most} of {len(times):,} periods.")
    rows["time"], x = timeline(rows["time"])
    colour = category("name", [ACTUAL, *predictions], [INK, *PALETTE])
    style = {"point": len(times) == 1}
    layers = [
        layer("line", style | {"strokeWidth": 1.3}, y=amount("value"), color=colour),
        layer("line", style, f"datum.name == '{ACTUAL}'", y=amount("value"), color=colour),
    ]
    if "low" in rows and rows["low"].notna().any():
        band = layer("area", {"opacity": 0.15}, "isValid(datum.low)", y=amount("low"), y2="high")
        layers, notes = [band, *layers], [*notes, f"The band is the interval of {best}."]
    spec = plot(rows if groups else rows.drop(columns="group"), *layers, encoding={"x": x})
    spec = multiples(spec, "group", groups) if groups else spec
    return Chart("forecasts", f"Forecasts and actual values {result.under}", spec, " ".join(notes))


def _estimates(result: TaskResult, predictions: Predictions) -> Chart:
    """Plot the best model's estimates against the actual values."""
    best, of_best = next(iter(predictions.items()))
    once = _one_pass(of_best)
    rows = thinned(once[["actual", "predicted"]], MOST_DOTS)
    x, y = amount("actual", "Actual"), amount("predicted", "Estimated")
    spec = plot(
        rows,
        layer("line", {"color": GREY, "strokeWidth": 1}, x=x, y=y | {"field": "actual"}),
        layer("circle", {"size": 22, "opacity": 0.5}, x=x, y=y),
    )
    caption = "A perfect estimate lies on the line."
    if len(once) < len(of_best):
        caption += " The first seed and shuffle."
    if len(rows) < len(once):
        caption += f" {len(rows):,} of {len(once):,} rows, drawn at random."
    return Chart("estimates", f"Estimates of {best} {result.under}", spec, caption)


def _errors(result: TaskResult, predictions: Predictions, by: str) -> pd.DataFrame:
    """Compute each model's RMSE for each value of the predictions' column `by`, such as `time`.

    The result has the columns `name` (the model), `key` (the value of `by`) and `error`. On a
    panel, each error is first divided by its series' scale, so that large series do not dominate.
    """
    parts = []
    for name, frame in predictions.items():
        scale = frame["scale"] if result.outline.scaled else 1
        error = (frame["actual"] - frame["predicted"]) / scale
        mean = (error**2).groupby(pd.Index(frame[by])).mean()
        parts.append(
            pd.DataFrame({"name": name, "key": mean.index, "error": np.sqrt(mean.to_numpy())})
        )
    return pd.concat(parts, ignore_index=True)


def _by_period(result: TaskResult, predictions: Predictions) -> Chart:
    """Plot each model's RMSE over time, pooling neighbouring periods if there are many."""
    times = np.unique(
        np.concatenate([pd.unique(frame["time"].to_numpy()) for frame in predictions.values()])
    )
    starts = times[stretches(np.arange(len(times)), MOST_STRETCHES)]
    pooled = {
        name: frame.assign(time=starts[np.searchsorted(times, frame["time"].to_numpy())])
        for name, frame in predictions.items()
    }
    rows = _errors(result, pooled, "time")
    length = int((starts == starts[0]).sum())
    rows["key"], x = timeline(rows["key"], "key")
    spec = lines(rows, x, amount("error", _rmse_title(result), zero=True))
    caption = f"Each point covers {length:,} periods." if length > 1 else ""
    return Chart("by_period", f"Error by period {result.under}", spec, caption)


def _by_series(result: TaskResult, predictions: Predictions) -> Chart:
    """Plot each model's RMSE on the series where the best model does worst."""
    rows = _errors(result, predictions, "group")
    best = next(iter(predictions))
    noun = "series" if result.outline.scaled else "group"
    frame = rows[rows["name"] == best]
    worst = frame.nlargest(MOST_SERIES, "error")["key"]
    rows = rows[rows["key"].isin(worst)].rename(columns={"name": "model", "key": "name"})
    dots = layer(
        "point",
        {"size": 50, "opacity": 1},
        x=sizes(rows["error"], _rmse_title(result)),
        color=category("model", predictions),
        tooltip=tooltip("model", "error"),
    )
    caption = ""
    if len(worst) < len(frame):
        caption = f"The {len(worst)} of {len(frame):,} where {best} does worst."
    spec = plot(rows, dots, **ranked_axis(worst))
    return Chart("by_series", f"Error by {noun} {result.under}", spec, caption)


def _folds(result: TaskResult, timed: bool) -> Iterator[Chart]:
    """Yield a chart of a few evenly spaced folds of each scheme.

    If `timed`, it shows each fold's training and test periods. Otherwise it shows their numbers of
    training and test samples.
    """
    bars, ticks, notes = [], [], []
    for scheme, label in list(result.schemes.items())[:MOST_SCHEMES]:
        ran = next((row for row in result.rows("summary", scheme) if row["status"] == "ok"), None)
        if ran is None:
            continue
        folds = _one_pass(result.part("folds", scheme))
        positions = np.unique(np.linspace(0, len(folds) - 1, MOST_FOLDS).round()).astype(int)
        shown = folds.iloc[positions]
        if len(shown) < len(folds):
            notes.append(f"{len(shown)} of {len(folds):,} folds of {scheme}.")
        names = {fold: f"{label}, {fold + 1}" for fold in shown["fold"]}
        bars.append(shown.assign(name=list(names.values())))
        if timed:
            tested = _one_pass(result.predictions_of(ran))[["fold", "time"]]
            tested = tested[tested["fold"].isin(list(names))].drop_duplicates()
            tested = thinned(tested, MOST_TICKS * len(names))
            ticks.append(
                pd.DataFrame({"name": tested["fold"].map(names), "time": as_times(tested["time"])})
            )
    if len(result.schemes) > MOST_SCHEMES:
        notes.append(f"The first {MOST_SCHEMES} schemes.")
    folds = pd.concat(bars, ignore_index=True)
    colour = category("part", PARTS, list(PARTS.values()))
    if timed:
        start, end = (as_times(folds[key]) for key in ("train_start", "train_end"))
        trained = pd.DataFrame({"name": folds["name"], "time": start, "end": end})
        rows = pd.concat([trained.assign(part="Training"), pd.concat(ticks).assign(part="Test")])
        rows["time"], x = timeline(rows["time"])
        rows["end"], _ = timeline(rows["end"])
        span = {"strokeWidth": 11}
        layers = [
            layer("rule", span, "datum.part == 'Training'", x=x, x2="end", color=colour),
            layer("tick", {"thickness": 2.5, "size": 13, "opacity": 1}, "datum.part == 'Test'",
                  x=x, color=colour),
        ]  # fmt: skip
        notes.insert(0, "The span that each fit trains on, and the periods that it is scored on.")
    else:
        counts = folds.rename(columns={"n_train": "Training", "n_test": "Test"})
        rows = counts.melt("name", list(PARTS), "part", "samples")
        order = {"field": "part", "sort": "descending"}
        layers = [layer("bar", x=amount("samples", "Samples", True), color=colour, order=order)]
    spec = plot(rows, *layers, **ranked_axis(folds["name"], 20))
    yield Chart("folds", "Folds", spec, " ".join(notes))
