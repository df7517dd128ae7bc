"""A run's scores and tests against hand calculations, other libraries and simulations."""

import numpy as np
import pandas as pd
import pytest
from making import autoregression, evaluate, monthly, numbered, panel, row_of, rows_of
from scipy import stats
from sklearn import metrics
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import acovf

from outsample import InputError
from outsample.report.verdict import verdict

BASELINES = ["naive", "seasonal_naive", "drift", "recent_mean"]


@pytest.fixture(scope="module")
def run():
    models, keys = ["ridge", "svr", "random_forest"], {"model.n_estimators": 5}
    return evaluate(monthly(), models, ["rolling", "random"], keys, seed=[0, 1], horizon=2)


def test_every_score_follows_from_the_predictions(run):
    for (model, scheme, seed), own in run.predictions.groupby(["model", "validation", "seed"]):
        y, f = own["actual"], own["predicted"]
        rmse = metrics.root_mean_squared_error(y, f)
        expected = {
            "n": own["row"].nunique(),
            "rmse": rmse,
            "mae": metrics.mean_absolute_error(y, f),
            "mse": metrics.mean_squared_error(y, f),
            "r2": metrics.r2_score(y, f),
            "nse": metrics.r2_score(y, f),
            "r": stats.pearsonr(y, f).statistic,
            "mbe": (y - f).mean(),
            "rrmse": rmse / (y.max() - y.min()),
            "wi": 1 - abs(y - f).sum() / (abs(y - y.mean()) + abs(f - y.mean())).sum(),
        }
        row = row_of(run.scores, model=model, validation=scheme, seed=seed)
        assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_skill_is_against_the_best_baseline_of_the_same_scheme(run):
    for _, own in run.scores.groupby(["validation", "seed"]):
        best = own.loc[own["model"].isin(BASELINES), "rmse"].min()
        np.testing.assert_allclose(own["skill"], 1 - own["rmse"] / best, atol=1e-12)


def test_the_summary_is_the_mean_and_sd_over_seeds(run):
    expected = rows_of(run.scores, model="random_forest", validation="rolling")["rmse"]
    row = row_of(run.summary, model="random_forest", validation="rolling")
    assert (row["rmse"], row["rmse_sd"]) == pytest.approx((expected.mean(), expected.std()))
    assert row["rmse_sd"] > 0


def squared_errors(predictions, by="time"):
    errors = ((predictions["actual"] - predictions["predicted"]) / predictions["scale"]) ** 2
    return errors.groupby([predictions[by], predictions["model"]]).mean().unstack()


def test_optimism_averages_over_seeds_and_shuffles_without_adding_to_n(run):
    honest, random = (
        np.sqrt(squared_errors(rows_of(run.predictions, validation=name)).mean())
        for name in ("rolling", "random")
    )
    contrast = run.contrast.set_index("model").loc[honest.index]
    assert set(contrast["n"]) == {22}
    np.testing.assert_allclose(contrast["optimism"], 1 - random / honest, atol=1e-12)
    assert list(contrast["rank_change"]) == list(honest.rank() - random.rank())


def slow_diebold_mariano(d, h):
    n = len(d)
    gamma = acovf(d, nlag=h - 1)
    statistic = d.mean() / np.sqrt((2 * gamma.sum() - gamma[0]) / n)
    statistic *= np.sqrt((n + 1 - 2 * h + h * (h - 1) / n) / n)
    return statistic, 2 * stats.t.sf(abs(statistic), n - 1)


def slow_cosine_test(worse, better, h, terms):
    """The larger t of the losses' difference and of their log ratio, less the worst fifth."""
    n, angles = len(worse), np.pi * np.arange(1, terms + 1)[:, None] / len(worse)
    moving_average = np.abs(np.exp(1j * angles * np.arange(h)).mean(axis=1))

    def error(values):
        weights = np.sqrt(2 / n) * np.cos(angles * (np.arange(n) + 0.5)) @ values
        return np.sqrt(np.mean((weights / moving_average) ** 2) / n)

    log_ratio = np.log(np.sort(worse)[: 4 * n // 5].mean() / better.mean())
    t = max(
        (worse - better).mean() / error(worse - better),
        log_ratio / error(worse / worse.mean() - better / better.mean()),
    )
    return t, 2 * stats.t.sf(t, terms)


def test_on_a_panel_losses_are_averaged_per_period_and_the_delay_adds_lags():
    run = evaluate(panel(5, 90), horizon=2, keys={"dataset.delay.y": 1})
    losses = squared_errors(run.predictions)
    row = row_of(run.tests, model_a="naive", model_b="ridge", loss="squared")
    assert row["n"] == 27
    a, b = losses[["naive", "ridge"]].to_numpy().T
    assert (row["statistic"], row["p_hln"]) == pytest.approx(slow_diebold_mariano(a - b, 3))
    # 0.4 × 27^⅔ + 2 is 5.6.
    assert (row["t"], row["p"]) == pytest.approx(slow_cosine_test(a, b, 3, terms=5))


def test_holm_equals_statsmodels(run):
    for _, own in run.tests.dropna(subset="p").groupby(["validation", "loss"]):
        np.testing.assert_allclose(own["p_holm"], multipletests(own["p"], method="holm")[1])


def test_significance_is_the_worst_test_against_a_baseline_then_holm_over_models():
    run = evaluate(monthly(240), ["ridge", "ols", "mean"])
    tests = rows_of(run.tests, loss="squared")
    worst = tests[tests["model_a"].isin(BASELINES)].groupby("model_b")["p"].max()
    expected = multipletests([worst["ridge"], worst["ols"], 1], method="holm")[1]
    summary = run.summary.set_index("model")
    np.testing.assert_allclose(summary.loc[["ridge", "ols", "mean"], "p_baselines"], expected)
    assert "Significantly better than every baseline" in repr(run)
    assert list(summary.loc[["ridge", "mean"], "in_mcs"]) == [True, False]


def test_the_verdict_does_not_call_an_untested_gain_luck():
    (result,) = evaluate(monthly(200), ["ridge", "ols"]).tasks
    for row in result.rows("summary"):
        row["p_baselines"] = np.nan if row["model"] == "ridge" else 0.4
    assert verdict(result)[1:] == [
        "The gain of ridge cannot be tested: see tests.csv.",
        "No other gain is significant (lowest adjusted p 0.400): it may be luck.",
    ]


def test_two_identical_models_give_no_test_and_share_a_rank():
    run = evaluate(monthly(), ["naive"], horizon=12)
    row = row_of(run.tests, model_a="seasonal_naive", model_b="naive", loss="squared")
    assert np.isnan(row["p"])
    assert "identical" in row["reason"]
    ranks = run.summary.set_index("model")["rank"]
    assert ranks["naive"] == ranks["seasonal_naive"]


@pytest.mark.parametrize("level", [0.0, 0.1, 7e9])
def test_a_constant_series_gives_empty_values_with_reasons(level):
    run = evaluate(
        numbered(np.full(60, level)), ["ridge", "xgboost", "arima"], ["holdout", "random"]
    )
    row = row_of(run.scores, model="ridge", validation="holdout")
    assert row[["r2", "mase", "skill"]].isna().all()
    assert all(word in row["reason"] for word in ("r2", "mase", "skill"))
    assert run.contrast["optimism"].isna().all()
    assert run.tests["p"].isna().all()
    for table in (run.scores, run.summary, run.tests, run.contrast):
        assert not np.isinf(table.select_dtypes("float")).any(axis=None)
    assert not run.failed
    assert "no model beats" in repr(run)


@pytest.mark.parametrize(("season", "scale"), [(1, (2 + 1 + 4 + 1 + 3) / 5), (3, (5 + 2 + 6) / 3)])
def test_mase_is_scaled_on_the_training_data_alone(season, scale):
    frame = numbered([1.0, 3, 2, 6, 5, 8, 100, 90])
    keys = {"validation.last": 2, "dataset.season": season}
    row = row_of(evaluate(frame, ["naive"], "holdout", keys).scores, model="naive")
    assert row["mase"] == pytest.approx((92 + 10) / 2 / scale)


def test_a_panels_scale_is_the_mean_absolute_change_up_to_the_origin():
    frame = panel(3)
    run = evaluate(frame, horizon=2)
    changes = frame.groupby("g")["y"].diff().abs()
    expected = changes.groupby(frame["g"]).transform(lambda own: own.expanding().mean().shift(2))
    np.testing.assert_allclose(run.predictions["scale"], expected[run.predictions["row"]])
    own = rows_of(run.predictions, model="ridge", group="s1")
    rmse = metrics.root_mean_squared_error(own["actual"], own["predicted"])
    assert row_of(run.series, model="ridge", group="s1")["rmse"] == pytest.approx(rmse)


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (lambda n: np.append(np.zeros(n - 1), np.nan), "NaN"),
        (lambda n: np.zeros(n - 1), "shape"),
        (lambda n: 0.0, "shape"),
    ],
)
def test_bad_output_fails_the_cell_and_is_not_scored_on_the_rest(output, reason):
    class Bad:
        def fit(self, inputs, target):
            pass

        def predict(self, inputs):
            return output(len(inputs))

    run = evaluate(monthly(), [Bad(), "ridge"], "holdout")
    row = row_of(run.scores, model="Bad")
    assert (row["status"], np.isnan(row["rmse"])) == ("failed", True)
    assert reason in row["reason"]
    assert "Bad" not in {*run.predictions["model"], *run.tests["model_a"], *run.tests["model_b"]}
    assert row_of(run.scores, model="ridge")["status"] == "ok"


def test_growth_from_zero_or_less_names_the_rows():
    frame = monthly()
    frame.loc[[4, 9], "y"] = [0, -2]
    with pytest.raises(InputError, match="rows 5 and 10"):
        evaluate(frame, keys={"dataset.learn": "growth"})


def test_a_holdout_is_compared_on_the_rows_that_both_schemes_tested():
    run = evaluate(monthly(240), validation=["rolling", "random_holdout"])
    shared = rows_of(run.predictions, model="ridge", validation="random_holdout")["row"]
    honest = rows_of(run.predictions, model="ridge", validation="rolling").query("row in @shared")
    row = row_of(run.contrast, model="ridge")
    assert row["n"] == len(shared) < 72
    expected = metrics.root_mean_squared_error(honest["actual"], honest["predicted"])
    assert row["rmse_honest"] == pytest.approx(expected)


def test_with_time_and_groups_both_honest_schemes_run_and_the_worse_leads():
    random = np.random.default_rng(0)
    subject = np.tile(np.arange(20), 15)
    frame = pd.DataFrame({"t": np.repeat(np.arange(15), 20), "g": subject, "x": subject * 1.0})
    frame["y"] = 5 * random.normal(size=20)[subject] + random.normal(size=300)
    run = evaluate(frame, ["xgboost"], None, {"model.n_estimators": 20}, horizon=0)
    assert set(run.contrast["honest"]) == {"rolling", "grouped"}
    assert "Under grouped" in repr(run)
    assert row_of(run.contrast, model="xgboost", honest="grouped")["low"] > 0.3


def test_a_leaky_scheme_never_counts_as_honest():
    keys = {"validation.leaks": ["future_targets"]}
    run = evaluate(monthly(), validation=["rolling", "random"], keys=keys, horizon=2)
    assert run.contrast.empty
    assert set(run.scores.query("leaky")["validation"]) == {"rolling"}
    with pytest.raises(InputError, match="no honest winner"):
        run.forecast()


def test_with_too_few_origins_there_is_a_reason_instead_of_an_interval():
    runs = (
        evaluate(monthly(), ["ridge"], ["rolling", "random"], {"validation.last": last}, horizon=4)
        for last in (7, 8)
    )
    too_few, enough = (row_of(run.contrast, model="ridge") for run in runs)
    assert np.isnan([too_few["low"], too_few["high"]]).all()
    assert "too few origins: 7, and 8 are needed" in too_few["reason"]
    assert enough["low"] < enough["optimism"] < enough["high"]


@pytest.mark.parametrize(
    ("scheme", "steps"), [("rolling", 1), ("rolling", 3), ("holdout", 1), ("random", 1)]
)
def test_ninety_percent_intervals_cover_85_to_95_percent(scheme, steps):
    keys = {"validation.shuffles": 1} if scheme == "random" else {}
    frames = (numbered(autoregression(300, 0.6, seed)) for seed in range(10))
    runs = [evaluate(frame, ["ridge"], scheme, keys, steps=steps, interval=0.9) for frame in frames]
    made = pd.concat(run.predictions for run in runs)
    covered = made["actual"].between(made["low"], made["high"])
    assert covered.groupby([made["model"], made["step"]]).mean().between(0.85, 0.95).all()

    own = rows_of(runs[0].predictions, model="ridge")
    missed = (own["low"] - own["actual"]).clip(lower=0) + (own["actual"] - own["high"]).clip(
        lower=0
    )
    row = row_of(runs[0].scores, model="ridge")
    assert row["winkler"] == pytest.approx((own["high"] - own["low"] + 20 * missed).mean())
    assert row["coverage"] == pytest.approx((missed == 0).mean())


def test_on_an_exact_line_intervals_have_no_width():
    made = evaluate(numbered(3 + 0.1 * np.arange(100)), interval=0.9).predictions
    made = made[made["model"] != "naive"]
    assert ((made["high"] - made["low"]) < 1e-9).all()


def test_intervals_cover_the_largest_and_the_smallest_series_alike():
    sizes = np.geomspace(1, 10_000, 4)
    parts = [
        numbered(size * autoregression(700, 0.6, at), g=f"s{at}") for at, size in enumerate(sizes)
    ]
    coverage = rows_of(evaluate(pd.concat(parts), interval=0.9).series, model="ridge")["coverage"]
    assert coverage.between(0.84, 0.96).all()


def test_with_too_few_errors_the_interval_is_empty_and_the_run_says_why():
    run = evaluate(numbered(autoregression(14, 0.6, 0)), interval=0.9)
    assert run.predictions["low"].isna().all()
    assert "needs 9 earlier errors" in row_of(run.scores, model="ridge")["reason"]


def test_a_random_folds_interval_owes_nothing_to_its_own_test_targets():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=100), "y": random.normal(size=100)})

    def first_fold(frame):
        run = evaluate(frame, validation="random", keys={"validation.shuffles": 1}, interval=0.9)
        return rows_of(run.predictions, model="ridge", fold=0)[["row", "low", "high"]]

    before = first_fold(frame)
    frame.loc[before["row"], "y"] *= 1000
    pd.testing.assert_frame_equal(first_fold(frame), before)
