"""Plot a question's folds and predictions, in charts whose size does not grow with the data."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from outsample.metrics import MASE, RMSSE, SMAPE, quantiles_in
from outsample.report.bands import Bands, interval_lines
from outsample.report.calibration import calibration_chart
from outsample.report.charts import (
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Chart,
    Spec,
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
from outsample.scoring.task_result import Row, TaskResult

MOST_PERIODS = 300
MOST_STRETCHES = 60
MOST_DOTS = 1_500
MOST_PLOTS = 6
MOST_SERIES = 12
MOST_SCHEMES = 4
MOST_FOLDS = 6
MOST_TICKS = 120
MOST_REPEATED = 0.1
"""Whole paths are drawn if at most this share of the forecasts is for a period forecast before."""
PLOTTED = [
    *("seed", "shuffle", "group", "origin", "time", "step", "actual", "predicted", "low", "high"),
    *("scale", "series_weight", "loss"),
]
"""The columns of the predictions that charts need. The others would double the memory."""
SERIES_METRICS = {"mase": MASE(), "rmsse": RMSSE(), "smape": SMAPE()}
"""The metrics that average over series, so that a series' mean loss is not its own score."""
ACTUAL = "actual values"
PARTS = {"Training": "#a9cfe6", "Test": ORANGE}
Predictions = Mapping[str, pd.DataFrame]
"""The predictions of each model, keyed by its display name, with the best model first."""


def prediction_charts(result: TaskResult) -> Iterator[Chart]:
    """Plot the best models' predictions, their errors by period, step and series, and the folds."""
    best = result.best(FEW_ENTRANTS)
    predictions = {result.label(row): _plotted(result, row, row is best[0]) for row in best}
    of_best = next(iter(predictions.values()))
    timed = bool(of_best["time"].notna().any())
    if timed:
        predictions = {
            name: frame.assign(time=as_times(frame["time"])) for name, frame in predictions.items()
        }
        of_best = next(iter(predictions.values()))
    own_dates = timed and result.outline.scaled and _has_own_dates(result, of_best)
    if result.outline.horizon:
        yield _paths(result, predictions, own_dates)
    else:
        yield _estimates(result, predictions)
    if quantiles_in(of_best):
        yield calibration_chart(result)

    note = ""
    if (is_aside := of_best["series_weight"] == 0).any():
        count = of_best.loc[is_aside, "group"].nunique()
        note = f"Without the {count:,} series that the ranking leaves out."
        predictions = {name: f[f["series_weight"] > 0] for name, f in predictions.items()}
        of_best = of_best[~is_aside]
    if own_dates:
        # From one origin, a series' periods are its steps, which have a chart already.
        if of_best.groupby("group")["origin"].nunique().max() > 1:
            yield _by_own_period(result, predictions, note)
    elif timed and of_best["time"].nunique() > 1:
        yield _by_period(result, predictions, note)
    if of_best["step"].nunique() > 1:
        rows, title = _errors(result, predictions, "step")
        spec = lines(rows, counting("key", "Step"), amount("error", title, zero=True))
        yield Chart("by_step", f"Error by step ahead {result.under}", spec, note)
    if of_best["group"].nunique() > 1:
        yield _by_series(result, predictions, note)
    yield from _folds(result, timed and not own_dates)


def _plotted(result: TaskResult, row: Row, with_quantiles: bool) -> pd.DataFrame:
    """Return the columns of one model's predictions that the charts need.

    `row` is the model's row in the summary table. `with_quantiles` keeps its quantiles too.
    """
    frame = result.predictions_of(row)
    columns = [*PLOTTED, f"{result.outline.metric.name}_scale"]
    if with_quantiles:
        columns += [values.name for values in quantiles_in(frame).values()]
    # A run of an earlier release has neither weights nor losses.
    lacking = {"series_weight": 1.0, "loss": np.nan}
    return frame.filter(columns).assign(**{k: v for k, v in lacking.items() if k not in frame})


def _has_own_dates(result: TaskResult, predictions: pd.DataFrame) -> bool:
    """Tell whether the series are tested on different dates, as under `validation.align=end`.

    The folds give the dates of the series that ends last, so the others are tested before those.
    """
    starts = as_times(result.part("folds", result.scheme)["test_start"])
    return bool(predictions["time"].min() < starts.min())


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


def _one_pass(predictions: pd.DataFrame) -> pd.DataFrame:
    """Keep only the rows of the first seed and the first repeat of a shuffled split.

    Averaging predictions over seeds or repeats would make them look better than any single fit.
    """
    seed, shuffle = (predictions[key].to_numpy() for key in ("seed", "shuffle"))
    return predictions[(seed == seed[0]) & (shuffle == shuffle[0])]


def _paths(result: TaskResult, predictions: Predictions, own_dates: bool) -> Chart:
    """Plot the forecasts beside the actual values, with the best model's quantiles or interval.

    Paths are drawn whole unless they overlap. Then only their furthest step is drawn. `own_dates`
    says that the series are tested on different dates, so that each gets its own time axis.
    """
    best, of_best = next(iter(predictions.items()))
    step, groups, notes = of_best["step"].max(), [], []
    whole = False
    if (first := of_best["step"].min()) < step:
        whole = _one_pass(of_best).duplicated(["group", "time"]).mean() <= MOST_REPEATED
        notes.append(f"Steps {first} to {step} from each origin." if whole else f"At step {step}.")
    if of_best["seed"].nunique() > 1:
        notes.append("The first seed.")
    if result.outline.scaled:
        size = of_best["actual"].abs().groupby(of_best["group"]).mean()
        groups = list(size.nlargest(MOST_PLOTS).index)
        if len(size) > MOST_PLOTS:
            notes.append(f"The {len(groups)} largest of {len(size):,} series.")
    parts = []
    for name, frame in predictions.items():
        frame = frame if whole else frame[frame["step"] == step]
        frame = frame[frame["group"].isin(groups)] if groups else frame
        frame = _one_pass(frame) if len(frame) else frame
        path = frame[["group", "time"]].assign(name=name)
        if whole:  # No line joins one path to the next.
            path["path"] = pd.factorize(frame["origin"])[0]
        if name == best:
            bands = Bands.of(frame)
            parts.append(path.assign(name=ACTUAL, value=frame["actual"]))
            path = path.join(frame.filter(["low", "high"])).join(bands.fields(frame))
        parts.append(path.assign(value=frame["predicted"]))
    rows = pd.concat(parts, ignore_index=True)
    age, most = _periods_from_end(rows, own_dates), MOST_PERIODS // (3 if groups else 1)
    if (periods := age.max() + 1) > most:
        rows = rows[age < most]
        notes.append(f"The last {most} of {periods:,} periods.")
    rows["time"], x = timeline(rows["time"])
    colour = category("name", [ACTUAL, *predictions], [INK, *PALETTE])
    separate, detail = bool(periods == 1), {"detail": "path"} if whole else {}
    style, y = {"point": separate}, amount("value")
    layers, band_notes = _uncertainty(rows, bands, best, separate, detail)
    layers += [
        layer("line", style | {"strokeWidth": 1.3}, y=y, color=colour, **detail),
        layer("line", style, f"datum.name == '{ACTUAL}'", y=y, color=colour, **detail),
    ]
    spec = plot(rows if groups else rows.drop(columns="group"), *layers, encoding={"x": x})
    spec = multiples(spec, "group", groups, ["x", "y"] if own_dates else ["y"]) if groups else spec
    caption = " ".join([*notes, *band_notes])
    return Chart("forecasts", f"Forecasts and actual values {result.under}", spec, caption)


def _periods_from_end(rows: pd.DataFrame, own_dates: bool) -> pd.Series:
    """Count, for each row, the distinct times in `rows` that are later than its own.

    With `own_dates`, only the times of the row's own series count.
    """
    times = rows.groupby("group")["time"] if own_dates else rows["time"]
    return times.rank(method="dense", ascending=False).astype(int) - 1


def _uncertainty(
    rows: pd.DataFrame, bands: Bands, model: str, separate: bool, detail: Mapping[str, str]
) -> tuple[list[Spec], list[str]]:
    """Return chart layers for a model's quantiles and interval, and caption sentences on them.

    `rows` is the chart's data. `separate` draws bars instead of areas, for a chart of one period.
    `detail` is empty, or the Vega-Lite channel that keeps one path from being joined to the next.
    """
    layers, notes = bands.layers(separate, **detail), bands.notes(separate)
    if bands.levels:
        notes.insert(0, f"The quantiles are those of {model}.")
    if "low" not in rows or rows["low"].isna().all():
        return layers, notes
    ends: Spec = {"where": "isValid(datum.low)", "y": amount("low"), "y2": "high"}
    if separate:
        what, interval = "grey line is", [layer("rule", {"color": GREY}, **ends)]
    elif bands.levels:
        what, interval = "dotted lines are", interval_lines(**detail)
    else:
        what, interval = "band is", [layer("area", {"opacity": 0.15}, **ends, **detail)]
    return [*layers, *interval], [*notes, f"The {what} the interval of {model}."]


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


def _errors(result: TaskResult, predictions: Predictions, by: str) -> tuple[pd.DataFrame, str]:
    """Compute each model's error for each value of the predictions' column `by`, such as `time`.

    Returns the columns `name` (the model), `key` (the value of `by`) and `error`, and the error's
    title. The error is the weighted mean of the metric's losses. It is the RMSE if that is the
    metric, or if no losses are stored. On a panel, that is scaled unless the metric is `rmse`.
    """
    metric, of_best = result.outline.metric, next(iter(predictions.values()))
    is_rmse = metric.name in ("rmse", "scaled_rmse") or of_best["loss"].isna().all()
    is_scaled = result.outline.scaled and metric.name != "rmse"
    parts = []
    for name, frame in predictions.items():
        losses, weights, keys = frame["loss"], frame["series_weight"], pd.Index(frame[by])
        if is_rmse:
            scale = frame["scale"] if is_scaled else 1
            losses = ((frame["actual"] - frame["predicted"]) / scale) ** 2
        sums = pd.DataFrame({"loss": losses * weights, "weight": weights}).groupby(keys).sum()
        errors = (sums["loss"] / sums["weight"]).to_numpy() ** (0.5 if is_rmse else 1)
        parts.append(pd.DataFrame({"name": name, "key": sums.index, "error": errors}))
    rmse_title = "Scaled RMSE" if is_scaled else "RMSE"
    title = rmse_title if is_rmse else f"Mean loss in {metric.title}"
    return pd.concat(parts, ignore_index=True), title


def _series_errors(result: TaskResult, predictions: Predictions) -> tuple[pd.DataFrame, str]:
    """Compute each model's error on each series or group.

    Returns the columns `name` (the model), `key` (the series or group) and `error`, and the error's
    title.
    """
    metric, of_best = result.outline.metric, next(iter(predictions.values()))
    scorer = SERIES_METRICS.get(metric.name)
    if scorer is None or of_best["loss"].isna().all():
        return _errors(result, predictions, "group")
    parts = []
    for name, frame in predictions.items():
        series, groups = pd.factorize(frame["group"])
        rows = {str(key): values.to_numpy() for key, values in frame.select_dtypes(float).items()}
        errors = scorer.series_scores(rows | {"series": series, "weight": np.ones(len(frame))})
        parts.append(pd.DataFrame({"name": name, "key": groups, "error": errors}))
    return pd.concat(parts, ignore_index=True).dropna(), metric.title.removeprefix("Weighted ")


def _by_period(
    result: TaskResult, predictions: Predictions, note: str, axis_title: str | None = None
) -> Chart:
    """Plot each model's error over time, pooling neighbouring periods if there are many.

    `note` ends the caption, and `axis_title` labels the time axis.
    """
    times = np.unique(
        np.concatenate([pd.unique(frame["time"].to_numpy()) for frame in predictions.values()])
    )
    starts = times[stretches(np.arange(len(times)), MOST_STRETCHES)]
    pooled = {
        name: frame.assign(time=starts[np.searchsorted(times, frame["time"].to_numpy())])
        for name, frame in predictions.items()
    }
    rows, title = _errors(result, pooled, "time")
    length = int((starts == starts[0]).sum())
    rows["key"], x = timeline(rows["key"], "key")
    spec = lines(rows, x | {"title": axis_title}, amount("error", title, zero=True))
    caption = f"Each point covers {length:,} periods." if length > 1 else ""
    return Chart("by_period", f"Error by period {result.under}", spec, f"{caption} {note}".strip())


def _by_own_period(result: TaskResult, predictions: Predictions, note: str) -> Chart:
    """Plot each model's error over time, with the series lined up at their last test periods.

    `note` ends the caption.
    """
    aligned = {
        name: frame.assign(time=-_periods_from_end(frame, own_dates=True))
        for name, frame in predictions.items()
    }
    return _by_period(result, aligned, note, "Test period, where 0 is each series' last")


def _by_series(result: TaskResult, predictions: Predictions, note: str) -> Chart:
    """Plot each model's error on the series where the best model does worst.

    `note` ends the caption.
    """
    rows, title = _series_errors(result, predictions)
    best = next(iter(predictions))
    noun = "series" if result.outline.scaled else "group"
    frame = rows[rows["name"] == best]
    worst = frame.nlargest(MOST_SERIES, "error")["key"]
    rows = rows[rows["key"].isin(worst)].rename(columns={"name": "model", "key": "name"})
    dots = layer(
        "point",
        {"size": 50, "opacity": 1},
        x=sizes(rows["error"], title),
        color=category("model", predictions),
        tooltip=tooltip("model", "error"),
    )
    caption = ""
    if len(worst) < len(frame):
        caption = f"The {len(worst)} of {len(frame):,} where {best} does worst."
    spec = plot(rows, dots, **ranked_axis(worst))
    return Chart("by_series", f"Error by {noun} {result.under}", spec, f"{caption} {note}".strip())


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
