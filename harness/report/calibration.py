"""Plot how often the actual values fall at or below each of a model's quantiles."""

import numpy as np
import pandas as pd

from outsample.metrics import quantiles_in
from outsample.report.charts import GREY, Chart, amount, layer, multiples, plot, tooltip
from outsample.scoring.scores import ROUNDING
from outsample.scoring.task_result import Row, TaskResult, entrant

MOST_PLOTS = 6
FEW_TIES = 0.01
"""Ties are shown if at least this share of the actual values equals one of the quantiles."""


def calibration_chart(result: TaskResult) -> Chart:
    """Plot each quantile's level against the observed share, with a small plot per model.

    A quantile of a count can be right although far more values are at or below it than its level
    says: if 70% of the values are zero, the 10% quantile is zero. It is right if its level lies
    between the share strictly below it and the share at or below it. So with ties that range is
    drawn, and the model's line passes through the point of it that is nearest to the level.
    """
    shown = _shown(result)
    rows = pd.concat([_shares(result, row) for row in shown], ignore_index=True)
    has_ties = bool((rows["at_or_below"] - rows["below"] >= FEW_TIES).any())
    rows["share"] = rows["at_or_below"]
    unit = {"scale": {"domain": [0, 1]}}
    x = amount("level", "Level of the quantile", format="%") | unit
    y = amount("share", "Observed share", format="%") | unit
    diagonal = {axis: {"datum": end} for axis, end in {"x": 0, "y": 0, "x2": 1, "y2": 1}.items()}
    layers = [layer("rule", {"color": GREY, "strokeDash": [4, 3]}, "datum.first", **diagonal)]
    caption = "The share of actual values at or below each quantile, ideally on the diagonal."
    if has_ties:
        rows["share"] = rows["level"].clip(rows["below"], rows["at_or_below"])
        bar = {"strokeWidth": 5, "color": "#a9cfe6"}
        layers.insert(0, layer("rule", bar, x=x, y=y | {"field": "below"}, y2="at_or_below"))
        caption = (
            "Some actual values equal their quantile, as zeros do. So a bar runs from the share "
            "below the quantile to the share at or below it. A right quantile's bar meets the "
            "diagonal, and the dot is its nearest point."
        )
    hint = tooltip("level", "below", "at_or_below")
    layers.append(layer("line", {"point": True}, x=x, y=y, tooltip=hint))
    rows["first"] = ~rows.duplicated("name")
    spec = multiples(plot(rows, *layers), "name", map(result.label, shown), free=[])
    title = f"Calibration of the quantiles {result.under}"
    if len(shown) < len(result.ranked):
        caption += f" {len(shown)} of {len(result.ranked):,} models are shown."
    return Chart("calibration", title, spec, caption)


def _shown(result: TaskResult) -> list[Row]:
    """Choose the models whose calibration is plotted, and return their summary rows by rank.

    They are the best baseline, the best other models, and more baselines if there is room.
    """
    baselines = [row for row in result.ranked if row["baseline"]]
    others = [row for row in result.ranked if not row["baseline"]]
    chosen = set(map(entrant, [*baselines[:1], *others, *baselines[1:]][:MOST_PLOTS]))
    return [row for row in result.ranked if entrant(row) in chosen]


def _shares(result: TaskResult, row: Row) -> pd.DataFrame:
    """Tabulate the shares of actual values `below` and `at_or_below` each of a model's quantiles.

    The second is the mean over seeds of a column such as `coverage_q0.1` in scores.csv.
    """
    seeds = [seed for seed in result.rows("scores", result.scheme) if entrant(seed) == entrant(row)]
    predictions, shares = result.predictions_of(row), []
    actual = predictions["actual"]
    for level, quantile in quantiles_in(predictions).items():
        covered = np.mean([seed[f"coverage_{quantile.name}"] for seed in seeds])
        is_tied = (actual - quantile).abs() <= ROUNDING * actual.abs()
        below = np.maximum(covered - is_tied[quantile.notna()].mean(), 0)
        shares.append({"level": level, "below": below, "at_or_below": covered})
    return pd.DataFrame(shares).assign(name=result.label(row))
