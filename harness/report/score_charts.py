"""Charts of a question's scores and tests."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from outsample.report.asked import FEW_ENTRANTS, Asked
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
from outsample.report.verdict import entrant, p_value
from outsample.scoring.compare import CONFIDENCE, Row

MOST_SCHEMES = 6
MOST_TESTED = 10
MOST_SEEDS = 50
DOT = {"size": 70, "opacity": 1}


def contrast_charts(asked: Asked) -> Iterator[Chart]:
    pairs = {entrant(row): row for row in asked.contrast}
    shown = [pairs[entrant(row)] for row in asked.best() if entrant(row) in pairs]
    if shown:
        yield _honest_and_random(asked, shown)
    if any(not math.isnan(row["optimism"]) for row in shown):
        yield _optimism(asked, shown)
    if not shown or len(asked.schemes) > 2:
        yield Chart("errors", "Error of each model", *_by_scheme(asked, "summary", asked.best()))


def certainty_charts(asked: Asked) -> Iterator[Chart]:
    yield from _tests(asked)
    yield from _confidence_set(asked)
    key = f"{asked.score}_sd"
    varied = {entrant(row) for row in asked.rows("summary") if row[key] > 1e-9 * row[asked.score]}
    if shown := [row for row in asked.best() if entrant(row) in varied]:
        spec, caption = _by_scheme(asked, "scores", shown)
        caption = f"A dot per seed, for the models whose error depends on it. {caption}"
        yield Chart("seeds", "Spread over seeds", spec, caption.strip())


def horizon_chart(asked: Sequence[Asked]) -> Chart:
    """`asked` are questions about one dataset under one scheme, at different horizons."""
    first = asked[0]
    best = {own.label(row): 0 for own in asked for row in own.best(FEW_ENTRANTS)}
    rows = [
        {"name": own.label(row), "horizon": own.entry["horizon"], "error": row[own.score]}
        for own in asked
        for row in own.ranked
        if own.label(row) in best
    ]
    frame = pd.DataFrame(rows)
    frame = frame[frame["name"].isin(list(best)[: 2 * FEW_ENTRANTS + 2])]
    x = counting("horizon", "Horizon")
    title = f"{first.entry['dataset']}: error by horizon {first.under}"
    return Chart("horizons", title, lines(frame, x, amount("error", first.score_name)), first.run)


def _honest_and_random(asked: Asked, shown: Sequence[Row]) -> Chart:
    schemes = [asked.schemes[asked.scheme], asked.schemes[shown[0]["validation"]]]
    rows = pd.DataFrame(
        {
            "name": asked.label(row),
            "scheme": scheme,
            "error": row[key],
            "honest": row["rmse_honest"],
            "ranks": f"{row['rank_honest']} → {row['rank_random']}" * (key == "rmse_honest"),
        }
        for row in shown
        for scheme, key in zip(schemes, ("rmse_honest", "rmse_random"), strict=True)
    )
    x, colour = sizes(rows["error"], asked.score_name), category("scheme", schemes, [BLUE, ORANGE])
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
    return Chart("contrast", "Honest and random error", spec, caption + asked.only(shown))


def _optimism(asked: Asked, shown: Sequence[Row]) -> Chart:
    rows = pd.DataFrame(shown, columns=["optimism", "low", "high"])
    rows["name"] = list(map(asked.label, shown))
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
    title = f"How much {asked.schemes[shown[0]['validation']]} flatters each model"
    return Chart("optimism", title, spec, caption + asked.only(shown))


def _by_scheme(asked: Asked, table: str, shown: Sequence[Row]) -> tuple[Spec, str]:
    """A dot for each row of the summary or the scores, and a caption on what is left out."""
    names, schemes = list(map(asked.label, shown)), list(asked.schemes)[:MOST_SCHEMES]
    rows = pd.DataFrame(
        {"name": asked.label(row), "scheme": asked.schemes[scheme], "error": row[asked.score]}
        for scheme in schemes
        for row in asked.rows(table, scheme)
        if row["status"] == "ok" and asked.label(row) in names
    )
    marks = rows.groupby(["name", "scheme"]).head(MOST_SEEDS)
    caption = f" The first {MOST_SEEDS} seeds." * (len(marks) < len(rows))
    caption += f" The first {MOST_SCHEMES} schemes." * (len(schemes) < len(asked.schemes))
    labels = list(marks["scheme"].unique())
    dots = layer(
        "circle",
        DOT if table == "summary" else {"size": 40, "opacity": 0.6},
        x=sizes(marks["error"], asked.score_name),
        yOffset=category("scheme", labels),
        color=category("scheme", labels),
        tooltip=tooltip("scheme", "error"),
    )
    spec = plot(marks, dots, **ranked_axis(names, 16 + 6 * len(labels)))
    return spec, (caption + asked.only(asked.best())).strip()


def _tests(asked: Asked) -> Iterator[Chart]:
    shown, tests = asked.best(MOST_TESTED), asked.part("tests", asked.scheme)
    if tests.empty:
        return
    names = {(row["model"], row["optimizer"]): asked.label(row) for row in shown}
    models = [model for model, _ in names]
    tests = tests[
        (tests["loss"] == "squared") & tests["model_a"].isin(models) & tests["model_b"].isin(models)
    ]
    cells: list[Spec] = []
    for test in tests.dropna(subset="statistic").to_dict("records"):
        a, b = (names.get((test[f"model_{side}"], test[f"optimizer_{side}"])) for side in "ab")
        if a is not None and b is not None:
            label = p_value(test["p_holm"]).replace("0.", ".").replace("1.000", "1")
            # A positive statistic favours b.
            cells.append({"row": a, "column": b, "value": -test["statistic"], "label": label})
            cells.append({"row": b, "column": a, "value": test["statistic"], "label": label})
    if cells:
        order = list(names.values())
        caption = (
            "Blue where the row has the lower squared error and red where it has the higher, by "
            "the size of the statistic. The numbers are Holm-adjusted p-values."
        )
        spec = heat_map(pd.DataFrame(cells), order, order, limit=4)
        title = f"Diebold–Mariano tests {asked.under}"
        yield Chart("tests", title, spec, caption + asked.only(shown))


def _confidence_set(asked: Asked) -> Iterator[Chart]:
    shown = [row for row in asked.best() if not math.isnan(row["mcs_p"])]
    if len(shown) < 2:
        return
    states = ["In the set", "Ruled out"]
    rows = pd.DataFrame(
        {"name": asked.label(row), "p": row["mcs_p"], "state": states[not row["in_mcs"]]}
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
    title = f"Model confidence set {asked.under}"
    yield Chart("confidence_set", title, spec, caption + asked.only(shown))
