"""Plot a question's scores and tests."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from outsample.report.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    Chart,
    Spec,
    amount,
    category,
    counting,
    heat_map,
    layer,
    lines,
    plot,
    ranked_axis,
    sizes,
    tooltip,
)
from outsample.report.numbers import p_value
from outsample.scoring.standings import CONFIDENCE
from outsample.scoring.task_result import Row, TaskResult, entrant

MOST_ENTRANTS = 20
FEW_ENTRANTS = 3
MOST_SCHEMES = 6
MOST_TESTED = 10
MOST_SEEDS = 50
DOT = {"size": 70, "opacity": 1}


def contrast_charts(result: TaskResult) -> Iterator[Chart]:
    """Plot each model's score under the honest and the random scheme, and its optimism."""
    pairs = {entrant(row): row for row in result.contrast}
    shown = [pairs[entrant(row)] for row in result.best(MOST_ENTRANTS) if entrant(row) in pairs]
    if shown:
        yield _honest_and_random(result, shown)
    if any(not math.isnan(row["optimism"]) for row in shown):
        yield _optimism(result, shown)
    if not shown or len(result.schemes) > 2:
        spec, caption = _by_scheme(result, "summary", result.best(MOST_ENTRANTS))
        yield Chart("errors", "Error of each model", spec, caption)


def certainty_charts(result: TaskResult) -> Iterator[Chart]:
    """Yield charts that show whether the ranking of the models could be due to chance.

    They show significance tests between pairs of models, the models that cannot be ruled out as the
    best, and how the scores vary with the seed.
    """
    yield from _tests(result)
    yield from _confidence_set(result)
    varied = {
        entrant(row) for row in result.rows("summary") if row["score_sd"] > 1e-9 * row["score"]
    }
    if shown := [row for row in result.best(MOST_ENTRANTS) if entrant(row) in varied]:
        spec, caption = _by_scheme(result, "scores", shown)
        caption = f"A dot per seed, for the models whose error depends on it. {caption}"
        yield Chart("seeds", "Spread over seeds", spec, caption.strip())


def horizon_chart(results: Sequence[TaskResult]) -> Chart:
    """Plot the best models' scores by horizon, from tasks with one dataset, scheme and metric."""
    first = results[0]
    best = {result.label(row): 0 for result in results for row in result.best(FEW_ENTRANTS)}
    shown = list(best)[: 2 * FEW_ENTRANTS + 2]
    rows = pd.DataFrame(
        {"name": result.label(row), "horizon": result.outline.horizon, "error": row["score"]}
        for result in results
        for row in result.ranked
        if result.label(row) in shown
    )
    is_path = any(result.outline.first_step < result.outline.horizon for result in results)
    x = counting("horizon", "Last step of the path" if is_path else "Horizon")
    y = amount("error", first.outline.metric.title)
    title = f"{first.outline.dataset}: error by horizon {first.under}"
    return Chart("horizons", title, lines(rows, x, y), first.run)


def _cut_note(result: TaskResult, shown: Sequence[Row]) -> str:
    """Return a caption sentence saying how many of the models a chart shows, or "" if all."""
    total = len(result.ranked)
    return f" The best {len(shown)} of {total:,} are shown." if len(shown) < total else ""


def _scope_note(result: TaskResult) -> str:
    """Return a caption sentence saying that significance holds only for this test period.

    That is so if the tests count each series as one observation. Otherwise it returns "".
    """
    is_across = any(note.code == "across_series" for note in result.outline.notes)
    return " Tested across series, so this holds for this test period." if is_across else ""


def _honest_and_random(result: TaskResult, shown: Sequence[Row]) -> Chart:
    schemes = [result.schemes[result.scheme], result.schemes[shown[0]["validation"]]]
    rows = pd.DataFrame(
        {
            "name": result.label(row),
            "scheme": scheme,
            "error": row[key],
            "honest": row["score_honest"],
            "ranks": f"{row['rank_honest']} → {row['rank_random']}"
            if key == "score_honest"
            else "",
        }
        for row in shown
        for scheme, key in zip(schemes, ("score_honest", "score_random"), strict=True)
    )
    x = sizes(rows["error"], result.outline.metric.title)
    colour = category("scheme", schemes, [BLUE, ORANGE])
    # A large dot and a small one, so that equal errors both show.
    size: Spec = category("scheme", schemes) | {"type": "ordinal"}
    size["scale"]["range"] = [150, 50]
    spec = plot(
        rows,
        layer("rule", {"color": PALE, "strokeWidth": 3}, x=x, x2="honest"),
        layer("circle", DOT, x=x, color=colour, size=size, tooltip=tooltip("scheme", "error")),
        layer("text", {"x": "width", "dx": 14, "align": "left", "color": INK}, text="ranks"),
        **ranked_axis(rows["name"]),
    )
    caption = "On the same test samples. At the right, the honest rank and the random one."
    return Chart("contrast", "Honest and random error", spec, caption + _cut_note(result, shown))


def _optimism(result: TaskResult, shown: Sequence[Row]) -> Chart:
    rows = pd.DataFrame(shown, columns=["optimism", "low", "high"])
    rows["name"] = list(map(result.label, shown))
    x = amount("optimism", "Optimism", zero=True, format="%")
    spec = plot(
        rows,
        layer("rule", {"strokeWidth": 3, "color": "#f3cf80"}, x=x | {"field": "low"}, x2="high"),
        layer("rule", {"color": GREY}, x={"datum": 0}, y=None),
        layer("circle", DOT | {"color": ORANGE}, x=x, tooltip=tooltip("optimism", "low", "high")),
        **ranked_axis(rows["name"]),
    )
    caption = "With 95% intervals. One that crosses zero may be chance."
    if rows["low"].isna().all():
        caption = f"No intervals: {shown[0]['reason']}."
    title = f"How much {result.schemes[shown[0]['validation']]} flatters each model"
    return Chart("optimism", title, spec, caption + _cut_note(result, shown))


def _by_scheme(result: TaskResult, table: str, shown: Sequence[Row]) -> tuple[Spec, str]:
    """Plot the scores of the `shown` models as dots, coloured by scheme.

    `table` is "summary" for a dot per model and scheme, or "scores" for a dot per seed too. Returns
    the chart's specification, and a caption that says what was left out.
    """
    names, schemes = list(map(result.label, shown)), list(result.schemes)[:MOST_SCHEMES]
    rows = pd.DataFrame(
        {"name": result.label(row), "scheme": result.schemes[scheme], "error": row["score"]}
        for scheme in schemes
        for row in result.rows(table, scheme)
        if row["status"] == "ok" and result.label(row) in names
    )
    marks = rows.groupby(["name", "scheme"]).head(MOST_SEEDS)
    caption = f" The first {MOST_SEEDS} seeds." if len(marks) < len(rows) else ""
    if len(schemes) < len(result.schemes):
        caption += f" The first {MOST_SCHEMES} schemes."
    labels = list(marks["scheme"].unique())
    dots = layer(
        "circle",
        DOT if table == "summary" else {"size": 40, "opacity": 0.6},
        x=sizes(marks["error"], result.outline.metric.title),
        yOffset=category("scheme", labels),
        color=category("scheme", labels),
        tooltip=tooltip("scheme", "error"),
    )
    spec = plot(marks, dots, **ranked_axis(names, 16 + 6 * len(labels)))
    return spec, (caption + _cut_note(result, result.best(MOST_ENTRANTS))).strip()


def _tests(result: TaskResult) -> Iterator[Chart]:
    """Plot the tests of equal accuracy between the best models as a heat map."""
    shown, tests = result.best(MOST_TESTED), result.part("tests", result.scheme)
    if tests.empty:
        return
    names = {(row["model"], row["optimizer"]): result.label(row) for row in shown}
    models = [model for model, _ in names]
    tests = tests[
        (tests["loss"] == result.outline.metric.loss)
        & tests["model_a"].isin(models)
        & tests["model_b"].isin(models)
    ]
    cells: list[Spec] = []
    # The statistic that `p_holm` comes from. A run of an earlier release has no `t`.
    statistic = "t" if "t" in tests else "statistic"
    for test in tests.dropna(subset=[statistic, "p_holm"]).to_dict("records"):
        a, b = (names.get((test[f"model_{side}"], test[f"optimizer_{side}"])) for side in "ab")
        if a is not None and b is not None:
            label = p_value(test["p_holm"]).replace("0.", ".").replace("1.000", "1")
            # A positive statistic favours b.
            cells.append({"row": a, "column": b, "value": -test[statistic], "label": label})
            cells.append({"row": b, "column": a, "value": test[statistic], "label": label})
    if cells:
        order = list(names.values())
        caption = (
            "Blue where the row has the lower loss and red where it has the higher, by "
            "the size of the statistic. The numbers are Holm-adjusted p-values."
        )
        spec = heat_map(pd.DataFrame(cells), order, order, limit=4)
        title = f"Tests of equal accuracy {result.under}"
        yield Chart("tests", title, spec, caption + _scope_note(result) + _cut_note(result, shown))


def _confidence_set(result: TaskResult) -> Iterator[Chart]:
    """Plot which models cannot be ruled out as the best (the model confidence set).

    Each model is drawn at its p-value. A low p-value rules the model out.
    """
    shown = [row for row in result.best(MOST_ENTRANTS) if not math.isnan(row["mcs_p"])]
    if len(shown) < 2:
        return
    states = ["In the set", "Ruled out"]
    rows = pd.DataFrame(
        {"name": result.label(row), "p": row["mcs_p"], "state": states[not row["in_mcs"]]}
        for row in shown
    )
    x = amount("p", "p-value") | {"scale": {"domain": [0, 1]}}
    spec = plot(
        rows,
        layer("rule", {"color": PALE}, x=x, x2={"datum": 0}),
        layer("rule", {"color": GREY, "strokeDash": [4, 3]}, x={"datum": 1 - CONFIDENCE}, y=None),
        layer("circle", DOT, x=x, color=category("state", states, [BLUE, GREY])),
        **ranked_axis(rows["name"]),
    )
    caption = f"The set holds the best model with {CONFIDENCE:.0%} confidence."
    caption += _scope_note(result) + _cut_note(result, shown)
    title = f"Model confidence set {result.under}"
    yield Chart("confidence_set", title, spec, caption)
