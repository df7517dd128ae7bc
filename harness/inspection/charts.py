"""Charts of a table before any model sees it. Likely missing-value codes are left out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from outsample.inspection.profile import Profile
from outsample.report.charts import (
    Chart,
    amount,
    category,
    heat_map,
    layer,
    multiples,
    plot,
    stretches,
    thinned,
    timeline,
    tooltip,
)

SAMPLE = 100_000
MOST_PERIODS = 800
MOST_DOTS = 800
MOST_PLOTS = 6
MOST_LEVELS = 12
MOST_CORRELATED = 14


def profile_charts(profile: Profile) -> Iterator[Chart]:
    numeric = [name for name, c in profile.columns.items() if c.kind in ("number", "true/false")]
    # Fewer rows of a very wide table.
    sample = thinned(profile.frame, min(SAMPLE, 100 * SAMPLE // len(profile.columns)))
    numbers = pd.DataFrame({name: _numbers(profile, sample[name]) for name in numeric})
    numbers = numbers.loc[:, numbers.max() > numbers.min()]
    drawn = f" From {len(sample):,} rows drawn at random." * (len(sample) < len(profile.frame))
    targets = [name for name in profile.dataset.target if name in numbers]
    for target in targets[:MOST_PLOTS] if profile.timing else ():
        yield _over_time(profile, target)
    if targets:
        values = numbers[targets[0]]
        yield _histogram(values, drawn)
        yield from _by_category(profile, sample, values, drawn)
        with np.errstate(all="ignore"):
            strength = numbers.drop(columns=values.name).corrwith(values).abs()
        strongest = strength.sort_values(ascending=False, kind="stable").index
        numbers = numbers[[values.name, *strongest]]
    if numbers.shape[1] > 1:
        yield _correlations(numbers, drawn)
    if targets and numbers.shape[1] > 1:
        yield _scatter(numbers)


def _numbers(profile: Profile, values: pd.Series) -> pd.Series:
    numbers = pd.Series(values.to_numpy(dtype=float, na_value=np.nan), name=values.name)
    return numbers.mask(numbers.isin(profile.columns[str(values.name)].codes))


def _over_time(profile: Profile, target: str) -> Chart:
    timing = profile.timing
    assert timing is not None
    value = _numbers(profile, profile.frame[target]).to_numpy()[timing.position]
    series, period, caption = profile.series[timing.position], timing.period, ""
    apart = len(profile.series_names) > 1 and timing.repeated < len(period) / 4
    if apart:
        sizes = pd.Series(np.abs(value)).groupby(series).mean()
        largest = sizes.sort_values(ascending=False, kind="stable").index[:MOST_PLOTS]
        own = np.isin(series, largest)
        value, series, period = value[own], series[own], period[own]
        caption = f"The {len(largest)} largest of {len(sizes):,} series. " * (not own.all())
    keys = [series if apart else np.zeros_like(series), stretches(period, MOST_PERIODS)]
    rows = pd.Series(value).groupby(keys).agg(value="mean", low="min", high="max")
    # A row for every stretch, so that a line breaks at a gap.
    every = np.arange(period.min(), period.max() + 1, np.ptp(period) // MOST_PERIODS + 1)
    rows = rows.reindex(pd.MultiIndex.from_product([rows.index.levels[0], every]))
    rows = rows.reset_index(names=["series", "time"])
    rows["time"], x = timeline(pd.Series(timing.calendar.labels(rows["time"].to_numpy())))
    rows["series"] = [profile.series_names[at] for at in rows["series"]]
    title = None if apart else target
    layers = [layer("line", y=amount("value", title))]
    if rows["value"].isna().any() or len(every) == 1:  # A value between two gaps makes no line.
        layers.append(layer("circle", {"size": 8, "opacity": 1}, y=amount("value", title)))
    if (rows["low"] < rows["high"]).any():
        layers.insert(0, layer("area", {"opacity": 0.2}, y=amount("low", title), y2="high"))
        caption += "The mean of the rows near each time, and their range."
    spec = plot(rows, *layers, encoding={"x": x})
    if apart:
        spec = multiples(spec, "series", [profile.series_names[at] for at in largest])
    return Chart("over_time", f"{target} over time", spec, caption)


def _histogram(values: pd.Series, drawn: str) -> Chart:
    low, high = values.min(), values.max()
    edges = np.linspace(low, high, min(40, int(np.sqrt(values.count())) + 2) + 1)
    counts, _ = np.histogram(values.dropna(), edges)
    rows = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "rows": counts})
    bars = layer(
        "bar",
        {"binSpacing": 1},
        x=amount("low", str(values.name)) | {"bin": "binned"},
        x2="high",
        y=amount("rows", "Rows", zero=True),
    )
    return Chart("spread", f"Spread of {values.name}", plot(rows, bars), drawn.strip())


def _by_category(
    profile: Profile, sample: pd.DataFrame, values: pd.Series, drawn: str
) -> Iterator[Chart]:
    levels = {
        name: len(column.levels)
        for name, column in profile.columns.items()
        if column.levels is not None and name not in profile.dataset.time
    }
    names = [name for name, count in levels.items() if 1 < count <= len(profile.frame) / 2]
    for name in sorted(names, key=levels.__getitem__)[:MOST_PLOTS]:
        groups = values.groupby(pd.Index(sample[name]))
        counts = groups.count()[groups.median().abs().sort_values(ascending=False).index]
        commonest = counts[counts > 0].nlargest(MOST_LEVELS)
        if commonest.empty:
            continue
        rows = groups.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack().loc[commonest.index]
        rows.columns = ["low", "first", "median", "third", "high"]
        rows = rows.assign(rows=commonest).sort_values("median").reset_index(names="name")
        title, hint = str(values.name), tooltip("name", "median", "rows")
        spec = plot(
            rows,
            layer("rule", x=amount("low", title), x2="high"),
            layer("bar", {"size": 12, "color": "#9cc9e3"}, x=amount("first", title), x2="third"),
            layer("tick", {"size": 14, "thickness": 2, "opacity": 1}, x=amount("median", title)),
            encoding={"y": category("name", rows["name"]), "tooltip": hint},
            height=22 * len(rows) + 10,
        )
        part = f" The {len(rows)} commonest of {levels[name]:,}." * (len(rows) < levels[name])
        caption = f"Median, middle half, and 5% to 95%.{part}{drawn}"
        yield Chart("by_category", f"{title} by {name}", spec, caption)


def _correlations(numbers: pd.DataFrame, drawn: str) -> Chart:
    matrix = numbers.iloc[:, :MOST_CORRELATED].corr()
    rows = matrix.stack().rename_axis(["row", "column"]).reset_index(name="value")
    rows["label"] = rows["value"].map("{:.2f}".format, na_action="ignore")
    part = f" {len(matrix)} of {numbers.shape[1]:,} number columns." * (
        len(matrix) < numbers.shape[1]
    )
    caption = f"Pearson's r. Series that only trend together correlate too.{part}{drawn}"
    spec = heat_map(rows, list(matrix.index), list(matrix.index), limit=1)
    return Chart("correlations", "Correlations", spec, caption)


def _scatter(numbers: pd.DataFrame) -> Chart:
    """The first column against those that follow it."""
    target, *others = numbers.columns[: MOST_PLOTS + 1]
    some = thinned(numbers, MOST_DOTS)
    rows = pd.concat(
        pd.DataFrame({"name": name, "x": some[name], "y": some[target]}) for name in others
    )
    dots = layer("circle", {"opacity": 0.45, "size": 18}, x=amount("x"), y=amount("y", target))
    caption = "The columns that correlate most with it." * (len(others) + 1 < numbers.shape[1])
    caption += f" {len(some):,} rows drawn at random." * (len(some) < len(numbers))
    spec = multiples(plot(rows, dots), "name", others, free=["x"])
    return Chart("scatter", f"{target} against other columns", spec, caption.strip())
