"""Charts of a question's folds and predictions, whose size does not grow with the data."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from outsample.report.asked import FEW_ENTRANTS, Asked, as_times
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

MOST_PERIODS = 300
MOST_STRETCHES = 60
MOST_DOTS = 1_500
MOST_PLOTS = 6
MOST_SERIES = 12
MOST_SCHEMES = 4
MOST_FOLDS = 6
MOST_TICKS = 120
ACTUAL = "actual values"
PARTS = {"Training": "#a9cfe6", "Test": ORANGE}
Predictions = Mapping[str, pd.DataFrame]
"""By entrant, the best first."""


def prediction_charts(asked: Asked) -> Iterator[Chart]:
    made = {asked.label(row): asked.predictions(row) for row in asked.best(FEW_ENTRANTS)}
    first = next(iter(made.values()))
    timed = bool(first["time"].notna().any())
    if timed:
        made = {name: own.assign(time=as_times(own["time"])) for name, own in made.items()}
    yield _paths(asked, made) if asked.entry["horizon"] else _estimates(asked, made)
    if timed and first["time"].nunique() > 1:
        yield _by_period(asked, made)
    if first["step"].nunique() > 1:
        rows = _errors(asked, {name: (own, own["step"]) for name, own in made.items()})
        x = counting("key", "Step")
        spec = lines(rows, x, amount("error", asked.score_name, zero=True))
        yield Chart("by_step", f"Error by step ahead {asked.under}", spec)
    if first["group"].nunique() > 1:
        yield _by_series(asked, made)
    yield from _folds(asked, timed)


def _one_pass(predictions: pd.DataFrame) -> pd.DataFrame:
    """The first seed and shuffle. A mean over them would look better than any one fit does."""
    seed, shuffle = (predictions[key].to_numpy() for key in ("seed", "shuffle"))
    return predictions[(seed == seed[0]) & (shuffle == shuffle[0])]


def _paths(asked: Asked, made: Predictions) -> Chart:
    best, first = next(iter(made.items()))
    step, notes = first["step"].max(), []
    notes += [f"At step {step}."] * (first["step"].nunique() > 1)
    notes += ["The first seed."] * (first["seed"].nunique() > 1)
    groups = []
    if asked.entry["scaled"]:
        size = first["actual"].abs().groupby(first["group"]).mean()
        groups = list(size.nlargest(MOST_PLOTS).index)
        notes += [f"The {len(groups)} largest of {len(size):,} series."] * (len(size) > MOST_PLOTS)
    parts = []
    for name, own in made.items():
        own = own[(own["step"] == step) & (own["group"].isin(groups) if groups else True)]
        own = _one_pass(own) if len(own) else own
        path = pd.DataFrame({"group": own["group"], "time": own["time"], "name": name})
        if name == best:
            parts.append(path.assign(name=ACTUAL, value=own["actual"]))
            path = path.join(own.filter(["low", "high"]))
        parts.append(path.assign(value=own["predicted"]))
    rows = pd.concat(parts, ignore_index=True)
    times, most = rows["time"].drop_duplicates(), MOST_PERIODS // (3 if groups else 1)
    if len(times) > most:
        rows = rows[rows["time"] >= times.nlargest(most).min()]
        notes.append(f"The last {most} of {len(times):,} periods.")
    rows["time"], x = timeline(rows["time"])
    colour = category("name", [ACTUAL, *made], [INK, *PALETTE])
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
    return Chart("forecasts", f"Forecasts and actual values {asked.under}", spec, " ".join(notes))


def _estimates(asked: Asked, made: Predictions) -> Chart:
    best, first = next(iter(made.items()))
    once = _one_pass(first)
    rows = thinned(once[["actual", "predicted"]], MOST_DOTS)
    x, y = amount("actual", "Actual"), amount("predicted", "Estimated")
    spec = plot(
        rows,
        layer("line", {"color": GREY, "strokeWidth": 1}, x=x, y=y | {"field": "actual"}),
        layer("circle", {"size": 22, "opacity": 0.5}, x=x, y=y),
    )
    caption = "A perfect estimate lies on the line."
    caption += " The first seed and shuffle." * (len(once) < len(first))
    caption += f" {len(rows):,} of {len(once):,} rows, drawn at random." * (len(rows) < len(once))
    return Chart("estimates", f"Estimates of {best} {asked.under}", spec, caption)


def _errors(asked: Asked, keyed: Mapping[str, tuple[pd.DataFrame, pd.Series]]) -> pd.DataFrame:
    """`name`, `key` and `error`: each entrant's RMSE for each value of its key."""
    parts = []
    for name, (own, key) in keyed.items():
        error = (own["actual"] - own["predicted"]) / (own["scale"] if asked.entry["scaled"] else 1)
        mean = (error**2).groupby(pd.Index(key)).mean()
        parts.append(
            pd.DataFrame({"name": name, "key": mean.index, "error": np.sqrt(mean.to_numpy())})
        )
    return pd.concat(parts, ignore_index=True)


def _by_period(asked: Asked, made: Predictions) -> Chart:
    times = np.unique(np.concatenate([pd.unique(own["time"].to_numpy()) for own in made.values()]))
    starts = times[stretches(np.arange(len(times)), MOST_STRETCHES)]
    keyed = {
        name: (own, pd.Series(starts[np.searchsorted(times, own["time"].to_numpy())]))
        for name, own in made.items()
    }
    rows, length = _errors(asked, keyed), int((starts == starts[0]).sum())
    rows["key"], x = timeline(rows["key"], "key")
    spec = lines(rows, x, amount("error", asked.score_name, zero=True))
    caption = f"Each point covers {length:,} periods." * (length > 1)
    return Chart("by_period", f"Error by period {asked.under}", spec, caption)


def _by_series(asked: Asked, made: Predictions) -> Chart:
    rows = _errors(asked, {name: (own, own["group"]) for name, own in made.items()})
    best, noun = next(iter(made)), "series" if asked.entry["scaled"] else "group"
    own = rows[rows["name"] == best]
    worst = own.nlargest(MOST_SERIES, "error")["key"]
    rows = rows[rows["key"].isin(worst)].rename(columns={"name": "model", "key": "name"})
    dots = layer(
        "point",
        {"size": 50, "opacity": 1},
        x=sizes(rows["error"], asked.score_name),
        color=category("model", made),
        tooltip=tooltip("model", "error"),
    )
    caption = f"The {len(worst)} of {len(own):,} where {best} does worst." * (len(worst) < len(own))
    spec = plot(rows, dots, **ranked_axis(worst))
    return Chart("by_series", f"Error by {noun} {asked.under}", spec, caption)


def _folds(asked: Asked, timed: bool) -> Iterator[Chart]:
    bars, ticks, notes = [], [], []
    for scheme, label in list(asked.schemes.items())[:MOST_SCHEMES]:
        ran = next((row for row in asked.rows("summary", scheme) if row["status"] == "ok"), None)
        if ran is None:
            continue
        folds = _one_pass(asked.part("folds", scheme))
        some = folds.iloc[np.unique(np.linspace(0, len(folds) - 1, MOST_FOLDS).round()).astype(int)]
        notes += [f"{len(some)} of {len(folds):,} folds of {scheme}."] * (len(some) < len(folds))
        names = {fold: f"{label}, {fold + 1}" for fold in some["fold"]}
        bars.append(some.assign(name=list(names.values())))
        if timed:
            tested = _one_pass(asked.predictions(ran))[["fold", "time"]]
            tested = tested[tested["fold"].isin(list(names))].drop_duplicates()
            tested = thinned(tested, MOST_TICKS * len(names))
            ticks.append(
                pd.DataFrame({"name": tested["fold"].map(names), "time": as_times(tested["time"])})
            )
    notes += [f"The first {MOST_SCHEMES} schemes."] * (len(asked.schemes) > MOST_SCHEMES)
    folds = pd.concat(bars, ignore_index=True)
    colour = category("part", PARTS, list(PARTS.values()))
    if timed:
        start, end = (as_times(folds[key]) for key in ("train_start", "train_end"))
        trained = pd.DataFrame({"name": folds["name"], "time": start, "end": end})
        rows = pd.concat([trained.assign(part="Training"), pd.concat(ticks).assign(part="Test")])
        (rows["time"], x), rows["end"] = timeline(rows["time"]), timeline(rows["end"])[0]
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
