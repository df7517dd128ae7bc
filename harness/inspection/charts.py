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
    """Yield whichever charts apply: the target over time, its distribution, and correlations."""
    numeric = [name for name, c in profile.columns.items() if c.kind in ("number", "true/false")]
    # Fewer rows of a very wide table.
    sample = thinned(profile.frame, min(SAMPLE, 100 * SAMPLE // len(profile.columns)))
    numbers = pd.DataFrame({name: _numbers(profile, sample[name]) for name in numeric})
    numbers = numbers.loc[:, numbers.max() > numbers.min()]
    is_sampled = len(sample) < len(profile.frame)
    sample_note = f" From {len(sample):,} rows drawn at random." if is_sampled else ""
    targets = [name for name in profile.dataset.target if name in numbers]
    if profile.timing:
        yield from (_over_time(profile, target) for target in targets[:MOST_PLOTS])
    if targets:
        values = numbers[targets[0]]
        yield _histogram(values, sample_note)
        yield from _by_category(profile, sample, values, sample_note)
        with np.errstate(all="ignore"):
            strength = numbers.drop(columns=values.name).corrwith(values).abs()
        strongest = strength.sort_values(ascending=False, kind="stable").index
        numbers = numbers[[values.name, *strongest]]
    if numbers.shape[1] > 1:
        yield _correlations(numbers, sample_note)
    if targets and numbers.shape[1] > 1:
        yield _scatter(numbers)


def _numbers(profile: Profile, values: pd.Series) -> pd.Series:
    """Convert a column to floats, with NaN for values that probably mean missing, such as −999."""
    numbers = pd.Series(values.to_numpy(dtype=float, na_value=np.nan), name=values.name)
    return numbers.mask(numbers.isin(profile.columns[str(values.name)].codes))


def _over_time(profile: Profile, target: str) -> Chart:
    """Plot the target over time. The largest series of a panel get a plot each."""
    timing = profile.timing
    assert timing is not None
    value = _numbers(profile, profile.frame[target]).to_numpy()[timing.position]
    series, period, caption = profile.series[timing.position], timing.period, ""
    by_series = len(profile.series_names) > 1 and timing.repeated < len(period) / 4
    if by_series:
        sizes = pd.Series(np.abs(value)).groupby(series).mean()
        largest = sizes.sort_values(ascending=False, kind="stable").index[:MOST_PLOTS]
        shown = np.isin(series, largest)
        value, series, period = value[shown], series[shown], period[shown]
        caption = "" if shown.all() else f"The {len(largest)} largest of {len(sizes):,} series. "
    keys = [series if by_series else np.zeros_like(series), stretches(period, MOST_PERIODS)]
    rows = pd.Series(value).groupby(keys).agg(value="mean", low="min", high="max")
    # A row for every stretch, so that a line breaks at a gap.
    bin_starts = np.arange(period.min(), period.max() + 1, np.ptp(period) // MOST_PERIODS + 1)
    rows = rows.reindex(pd.MultiIndex.from_product([rows.index.levels[0], bin_starts]))
    rows = rows.reset_index(names=["series", "time"])
    rows["time"], x = timeline(pd.Series(timing.calendar.labels(rows["time"].to_numpy())))
    rows["series"] = [profile.series_names[number] for number in rows["series"]]
    title = None if by_series else target
    layers = [layer("line", y=amount("value", title))]
    # A value between two gaps makes no line.
    if rows["value"].isna().any() or len(bin_starts) == 1:
        layers.append(layer("circle", {"size": 8, "opacity": 1}, y=amount("value", title)))
    if (rows["low"] < rows["high"]).any():
        layers.insert(0, layer("area", {"opacity": 0.2}, y=amount("low", title), y2="high"))
        caption += "The mean of the rows near each time, and their range."
    spec = plot(rows, *layers, encoding={"x": x})
    if by_series:
        spec = multiples(spec, "series", [profile.series_names[number] for number in largest])
    return Chart("over_time", f"{target} over time", spec, caption)


def _histogram(values: pd.Series, sample_note: str) -> Chart:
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
    return Chart("spread", f"Spread of {values.name}", plot(rows, bars), sample_note.strip())


def _by_category(
    profile: Profile, sample: pd.DataFrame, values: pd.Series, sample_note: str
) -> Iterator[Chart]:
    """Yield box plots of `values` by each text column, those with the fewest levels first.

    `sample` has the table's rows that are plotted, and `values` their target. `sample_note` ends
    the caption.
    """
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
        total = levels[name]
        part = f" The {len(rows)} commonest of {total:,}." if len(rows) < total else ""
        caption = f"Median, middle half, and 5% to 95%.{part}{sample_note}"
        yield Chart("by_category", f"{title} by {name}", spec, caption)


def _correlations(numbers: pd.DataFrame, sample_note: str) -> Chart:
    matrix = numbers.iloc[:, :MOST_CORRELATED].corr()
    rows = matrix.stack().rename_axis(["row", "column"]).reset_index(name="value")
    rows["label"] = rows["value"].map("{:.2f}".format, na_action="ignore")
    total = numbers.shape[1]
    part = f" {len(matrix)} of {total:,} number columns." if len(matrix) < total else ""
    caption = f"Pearson's r. Series that only trend together correlate too.{part}{sample_note}"
    spec = heat_map(rows, list(matrix.index), list(matrix.index), limit=1)
    return Chart("correlations", "Correlations", spec, caption)


def _scatter(numbers: pd.DataFrame) -> Chart:
    """Draw scatter plots of the target (the first column) against the next few columns."""
    target, *others = numbers.columns[: MOST_PLOTS + 1]
    sample = thinned(numbers, MOST_DOTS)
    rows = pd.concat(
        pd.DataFrame({"name": name, "x": sample[name], "y": sample[target]}) for name in others
    )
    dots = layer("circle", {"opacity": 0.45, "size": 18}, x=amount("x"), y=amount("y", target))
    has_more = len(others) + 1 < numbers.shape[1]
    caption = "The columns that correlate most with it." if has_more else ""
    if len(sample) < len(numbers):
        caption += f" {len(sample):,} rows drawn at random."
    spec = multiples(plot(rows, dots), "name", others, free=["x"])
    return Chart("scatter", f"{target} against other columns", spec, caption.strip())
