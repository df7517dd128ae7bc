"""The field's forecasting metrics, their defaults, and what a panel's ranking leaves out."""

import numpy as np
import pandas as pd
import pytest
from making import as_panel, evaluate, monthly, products, row_of, rows_of, spare_parts
from sklearn import metrics as sklearn
from utilsforecast import losses
from xgboost import XGBRegressor

from outsample import InputError

LEVELS = [0.1, 0.5, 0.9]
QUANTILES = ["q0.1", "q0.5", "q0.9"]
NIXTLA = {"g": "unique_id", "group": "unique_id", "t": "ds", "time": "ds", "actual": "y"}


def ragged(seed):
    """Series of unequal sizes and lengths, so that pooling and averaging per series differ."""
    frame = as_panel(np.vstack([products(5, seed=seed), spare_parts(3, seed=seed)]))
    return frame[~((frame["g"] == "s001") & (frame["t"] > "2019-03"))]


@pytest.fixture(scope="module", params=range(3))
def scored(request):
    """Ridge's run, its predictions in Nixtla's layout, and the data that it trained on."""
    frame = ragged(request.param)
    run = evaluate(frame, validation="holdout", keys={"validation.last": 12}, quantiles=LEVELS)
    rows = rows_of(run.predictions, model="ridge").rename(columns=NIXTLA)
    return run, rows, frame[frame["t"] < "2019"].rename(columns=NIXTLA)


def per_series(rows, train):
    points, quantiles = ["predicted"], {"predicted": QUANTILES}
    tables = {
        "mase": losses.mase(rows, points, 12, train),
        "rmsse": losses.rmsse(rows, points, 12, train),
        "smape": losses.smape(rows, points),
        "mape": losses.mape(rows, points),
        "wape": losses.nd(rows, points),
        "pinball": losses.mqloss(rows, quantiles, np.array(LEVELS)),
        "sql": losses.scaled_mqloss(rows, quantiles, np.array(LEVELS), 12, train),
    }
    scores = pd.DataFrame({n: t.set_index("unique_id")["predicted"] for n, t in tables.items()})
    # Nixtla leaves out the factor of two that the competitions and fev have.
    return scores.assign(smape=2 * scores["smape"], sql=2 * scores["sql"])


def test_each_series_scores_equal_utilsforecasts(scored):
    run, rows, train = scored
    expected = per_series(rows, train)
    ours = rows_of(run.series, model="ridge").set_index("group")[expected.columns]
    np.testing.assert_allclose(ours, expected.loc[ours.index])


def test_the_competitions_scores_average_the_series_and_the_others_pool_the_rows(scored):
    run, rows, train = scored
    ours, by_series = row_of(run.scores, model="ridge"), per_series(rows, train)
    for name in ("mase", "rmsse", "smape"):
        assert ours[name] == pytest.approx(by_series[name].mean())
    actual, predicted, sold = rows["y"], rows["predicted"], rows["y"] != 0
    pinball = np.mean([sklearn.mean_pinball_loss(actual, rows[f"q{a}"], alpha=a) for a in LEVELS])
    expected = {
        "mape": sklearn.mean_absolute_percentage_error(actual[sold], predicted[sold]),
        "wape": sklearn.mean_absolute_error(actual, predicted) / actual.mean(),
        "bias": predicted.sum() / actual.sum() - 1,
        "pinball": pinball,
        "wql": 2 * pinball / actual.mean(),
        "sql": np.average(by_series["sql"], weights=rows.groupby("unique_id").size()),
        "coverage": actual.between(rows["q0.1"], rows["q0.9"]).mean(),
        "coverage_q0.9": (actual <= rows["q0.9"]).mean(),
    }
    assert ours[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    "metric", ["mase", "rmsse", "wape", "smape", "mape", "pinball", "wql", "sql"]
)
def test_each_metric_decides_the_ranks_the_tests_the_optimism_and_a_search(metric):
    keys = {"validation.last": 12, "search.budget": 3, "search.every": "once"}
    schemes = ["holdout", "random"]
    run = evaluate(ragged(0), validation=schemes, keys=keys, metric=metric, optimizer="random")
    np.testing.assert_allclose(run.scores["score"], run.scores[metric])
    honest = rows_of(run.summary, validation="holdout")
    assert honest["rank"].tolist() == honest[metric].rank(method="min").tolist()
    assert rows_of(run.tests, loss=metric)["p"].notna().any()
    assert set(run.contrast["metric"]) == {metric}
    outer = row_of(run.choices, validation="holdout")["outer"]
    assert outer == pytest.approx(row_of(honest, model="ridge")[metric])
    assert ("q0.3" in run.predictions) == (metric in ("pinball", "wql", "sql"))


@pytest.mark.parametrize(
    ("frame", "metric"),
    [
        (monthly(), "rmse"),
        (as_panel(spare_parts(1)), "rmse"),
        (as_panel(products(4)), "mase"),
        (as_panel(products(4) * (np.arange(60) > 20)), "mase"),
        (as_panel(spare_parts(4)), "rmsse"),
        (as_panel(products(4, 14)), "scaled_mae"),
    ],
)
def test_the_default_metric_suits_the_data(frame, metric):
    run = evaluate(frame)
    assert set(run.summary["metric"]) == {metric}
    assert not run.failed


def test_the_test_period_does_not_choose_the_metric():
    values = products(4)
    values[:, 42:] = 0
    assert set(evaluate(as_panel(values)).summary["metric"]) == {"mase"}


@pytest.mark.parametrize(
    ("metric", "objective"), [("rmse", "reg:squarederror"), ("mae", "reg:absoluteerror")]
)
def test_xgboost_aims_at_what_the_metric_rewards(metric, objective):
    library = XGBRegressor(objective=objective)
    keys = {"model.prepare.impute": "none", "model.prepare.scale": "none"}
    models = {"xgboost": "xgboost", "library": library}
    rows = evaluate(monthly(), models, "holdout", keys, metric=metric).predictions
    ours, theirs = (rows_of(rows, model=name)["predicted"] for name in models)
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_weights_change_the_score_and_no_named_metric():
    frame = ragged(0)
    weights = pd.Series(np.arange(8.0), sorted(set(frame["g"])))
    plain = evaluate(frame, metric="rmsse")
    keys = {"dataset.weight": "revenue"}
    run = evaluate(frame.assign(revenue=frame["g"].map(weights)), keys=keys, metric="rmsse")
    by_series = rows_of(plain.series, model="ridge")["rmsse"]
    ridge = row_of(run.scores, model="ridge")
    assert ridge["score"] == pytest.approx(np.average(by_series, weights=weights))
    assert ridge["rmsse"] == pytest.approx(by_series.mean())
    assert "Weighted RMSSE" in repr(run)


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (lambda frame: frame["y"], "each series' weight, but changes"),
        (lambda frame: -1.0, '"w"'),
        (lambda frame: 0.0, "a weight of zero"),
        (lambda frame: np.where(frame["g"] == "s001", np.nan, 1), "no weight for s001"),
    ],
)
def test_weights_that_make_no_sense_are_refused(weight, message):
    with pytest.raises(InputError, match=message):
        evaluate(as_panel(products(3)).assign(w=weight), keys={"dataset.weight": "w"})


def late_product(launch, early_sales=(2,)):
    values = products(1, seed=99)[0] * (np.arange(60) >= launch)
    values[list(early_sales)] = 1
    return values


@pytest.fixture(scope="module")
def without_late_product():
    return evaluate(as_panel(products()), ["ridge", "xgboost"], keys={"validation.refit": 9})


@pytest.mark.parametrize(
    ("launch", "early_sales", "is_set_aside"),
    [(47, [2], True), (50, [2, 20], True), (40, [], True), (20, [2], False), (25, [], False)],
)
def test_a_late_product_moves_no_rank_and_hardly_any_skill(
    without_late_product, launch, early_sales, is_set_aside
):
    frame = as_panel(np.vstack([products(), late_product(launch, early_sales)]))
    run = evaluate(frame, ["ridge", "xgboost"], keys={"validation.refit": 9})
    before, after = without_late_product.summary, run.summary
    assert (after["skill"] - before["skill"]).abs().max() < 0.05
    assert ("The ranking leaves out 1 series" in repr(run)) == is_set_aside
    assert row_of(run.series, model="ridge", group="s050")["mae"] > 0
    if is_set_aside:
        assert after["rank"].tolist() == before["rank"].tolist()
    # Nor do its zeros harm what the pooled model learns for the others.
    others = rows_of(run.series, model="ridge").query("group != 's050'")["mase"].mean()
    assert others == pytest.approx(row_of(before, model="ridge")["mase"], rel=0.02)


def test_a_flat_series_can_be_kept_and_never_adjusts_the_named_score():
    frame = as_panel(np.vstack([products(), late_product(47)]))
    aside, kept = (
        row_of(evaluate(frame, keys={"dataset.flat_series": how}).scores, model="naive")
        for how in ("set_aside", "keep")
    )
    assert aside["mase"] == pytest.approx(kept["score"])
    assert aside["score"] < kept["score"] / 2


def test_a_young_series_whose_one_seasonal_change_is_tiny_is_set_aside():
    values, young = products(), products(1, seed=99)[0]
    young[:41], young[53] = np.nan, young[41] + 0.5
    before, after = (
        evaluate(as_panel(rows), steps=6, keys={"validation.last": 6})
        for rows in (values, np.vstack([values, young]))
    )
    assert "The ranking leaves out 1 series" in repr(after)
    assert (after.summary["skill"] - before.summary["skill"]).abs().max() < 0.01


def test_a_panel_that_launched_late_as_a_whole_is_ranked_and_learned():
    run = evaluate(as_panel(products(6) * (np.arange(60) >= 38)))
    assert not run.failed
    assert (run.predictions["series_weight"] == 1).all()


def test_samples_that_the_metric_cannot_score_are_named():
    text = repr(evaluate(as_panel(spare_parts(2)), metric="mape"))
    assert "MAPE leaves out" in text
    assert "of s000 and s001, since the actual value is zero" in text
