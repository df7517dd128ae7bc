"""Tests, intervals and confidence sets against outside oracles, and their sizes in simulations."""

import importlib
import math
from pathlib import Path

import numpy as np
import pytest
from arch.bootstrap import MCS
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.tsa.stattools import acovf

from outsample.scoring import statistics

# Worked out by hand from min(0.4 n^⅔ + 2, n / overlap, n / 2), rounded down, and at least 2.
TERMS = [(3, 1, 2), (5, 1, 2), (60, 1, 8), (125, 3, 12), (24, 12, 2), (120, 12, 10), (365, 12, 22)]


@pytest.fixture
def quality(monkeypatch):
    """The benchmark script, whose simulations these tests run on fewer cells."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("significance_quality")


def squared_errors(*shape):
    return np.random.default_rng(0).normal(size=shape) ** 2


def slow_standard_error(values, terms, overlap):
    n, total = len(values), 0
    for j in range(1, terms + 1):
        weight = sum(x * math.cos(math.pi * j * (t + 0.5) / n) for t, x in enumerate(values))
        moving_average = np.mean(np.exp(1j * math.pi * j / n * np.arange(overlap)))
        total += 2 / n * (weight / abs(moving_average)) ** 2
    return math.sqrt(total / terms / n)


@pytest.mark.parametrize("units", [3, 4, 30, 1_001])
def test_on_independent_units_the_test_is_a_paired_t_test(units):
    a, b = squared_errors(2, 4, units)
    t, p, reasons = statistics.equal_loss_test(a, b, 0)
    np.testing.assert_allclose([t, p], tuple(stats.ttest_rel(a, b, axis=1)))
    assert reasons == [""] * 4


@pytest.mark.parametrize(("origins", "overlap", "terms"), TERMS)
def test_on_origins_the_variance_is_a_sum_over_cosines(origins, overlap, terms):
    a, b = squared_errors(2, 1, origins)
    expected = (a - b).mean() / slow_standard_error((a - b)[0], terms, overlap)
    (t,), (p,), _ = statistics.equal_loss_test(a, b, overlap)
    assert (t, p) == pytest.approx((expected, 2 * stats.t.sf(abs(expected), terms)))


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_either_side_may_be_one_row_and_the_unit_does_not_matter(unit):
    losses = squared_errors(4, 40)
    expected = statistics.equal_loss_test(losses[1:], losses[[0, 0, 0]], 2)[0]
    one, rest = losses[:1] * unit, losses[1:] * unit
    np.testing.assert_allclose(statistics.equal_loss_test(rest, one, 2)[0], expected)
    np.testing.assert_allclose(statistics.equal_loss_test(one, rest, 2)[0], -expected)
    assert statistics.equal_loss_test(one, rest[:0], 2)[2] == []
    np.testing.assert_allclose(
        statistics.confidence_set(losses * unit, 2), statistics.confidence_set(losses, 2)
    )


@pytest.mark.parametrize(
    ("fewest", "overlap", "word"), [(3, 0, "series"), (3, 1, "origins"), (24, 12, "origins")]
)
def test_too_few_units_give_a_reason_instead_of_figures(fewest, overlap, word):
    for units, enough in ((fewest - 1, False), (fewest, True)):
        losses = squared_errors(2, units)
        t, p, (reason,) = statistics.equal_loss_test(losses[:1], losses[1:], overlap)
        low, high, why = statistics.optimism_interval(*losses, overlap)
        figures = [*t, *p, low, high, *statistics.confidence_set(losses, overlap)]
        assert statistics.testable(units, overlap) == enough
        assert list(np.isfinite(figures)) == [enough] * 6
        assert reason == why
        assert reason == "" if enough else reason.startswith(f"too few {word}")


@pytest.mark.parametrize("level", [0, 0.1, 7e9])
def test_losses_that_differ_by_rounding_alone_are_identical(level):
    a = level * squared_errors(1, 30)
    t, p, reasons = statistics.equal_loss_test(a, a * (1 + 1e-14), 1)
    assert np.isnan([t, p]).all()
    assert reasons == ["the losses are identical"] == statistics.equal_loss_test(a, a, 24)[2]
    assert list(statistics.confidence_set(np.vstack([a, a * (1 + 1e-14)]), 1)) == [1, 1]


@pytest.mark.parametrize(("units", "overlap", "apart"), [(3, 0, 3), (20, 1, 20), (36, 12, 3)])
def test_a_constant_difference_gets_the_p_value_of_a_sign_test(units, overlap, apart):
    b = squared_errors(1, units)
    (t,), (p,), reasons = statistics.equal_loss_test(b + 0.1, b, overlap)
    assert (t > 0, reasons) == (True, [""])
    assert p == pytest.approx(stats.binomtest(apart, apart).pvalue)
    assert statistics.confidence_set(np.vstack([b + 0.1, b]), overlap) == pytest.approx([p, 1])


@pytest.mark.parametrize("units", [3_000, 100_000])
@pytest.mark.parametrize("overlap", [0, 1, 1_000])
def test_a_long_constant_difference_has_a_finite_statistic(units, overlap):
    (t,), _, _ = statistics.equal_loss_test(np.zeros((1, units)), np.ones((1, units)), overlap)
    assert -math.inf < t < 0


def test_differences_that_alternate_are_tested_though_diebold_mariano_cannot():
    a, b = np.array([[1.0, 3] * 10, [0, 2, 2, 0] * 5]), np.ones((1, 20))
    assert "variance" in statistics.diebold_mariano(a, b, 2)[2][0]
    _, p, reasons = statistics.equal_loss_test(a, b, 2)
    assert (p[0] < 0.01, p[1], reasons) == (True, 1, ["", ""])


@pytest.mark.parametrize("overlap", [0, 1])
def test_without_overlap_diebold_mariano_is_a_paired_t_test(overlap):
    a, b = squared_errors(2, 1, 30)
    (t,), (p,), _ = statistics.diebold_mariano(a, b, overlap)
    assert (t, p) == pytest.approx(tuple(stats.ttest_rel(a[0], b[0])))


def test_diebold_mariano_follows_harvey_leybourne_and_newbold():
    n, h = 40, 3
    a, b = squared_errors(2, 1, n)
    gamma = acovf((a - b)[0], nlag=h - 1)
    expected = (a - b).mean() / math.sqrt((2 * gamma.sum() - gamma[0]) / n)
    expected *= math.sqrt((n + 1 - 2 * h + h * (h - 1) / n) / n)
    (t,), (p,), _ = statistics.diebold_mariano(a, b, h)
    assert (t, p) == pytest.approx((expected, 2 * stats.t.sf(abs(expected), n - 1)))


def test_against_baselines_takes_the_worst_test_and_then_holm():
    losses = squared_errors(5, 200) * [[2], [1.6], [1], [1.1], [3]]
    p = statistics.against_baselines(losses, losses.mean(axis=1), np.arange(5) < 2, 0)
    worst = [max(stats.ttest_rel(own, b).pvalue for b in losses[:2]) for own in losses[2:4]]
    np.testing.assert_allclose(p, [np.nan, np.nan, *multipletests([*worst, 1], method="holm")[1]])


@pytest.mark.parametrize(("units", "overlap"), [(3, 0), (500, 0), (3, 1), (60, 1), (120, 12)])
def test_for_two_models_the_confidence_set_is_the_test(units, overlap):
    losses = squared_errors(2, units)
    (t,), (p,), _ = statistics.equal_loss_test(losses[:1], losses[1:], overlap)
    assert statistics.confidence_set(losses, overlap) == pytest.approx([p, 1] if t > 0 else [1, p])


@pytest.mark.parametrize("units", [500, 2_000])
def test_the_confidence_set_agrees_with_arch(units):
    random = np.random.default_rng(units)
    errors = random.normal(size=units) + random.normal(size=(6, units))
    losses = errors**2 - (errors**2).mean(axis=1)[:, None]
    losses += 5 + np.arange(6)[:, None] * 2 / math.sqrt(units)
    theirs = MCS(losses.T, 0.1, 4_000, 1, "R", "circular", seed=1)
    theirs.compute()
    expected = theirs.pvalues["Pvalue"].sort_index()
    assert expected.between(0.05, 0.9).sum() >= 2
    # Three standard errors of the difference between the two sets of resamples.
    np.testing.assert_allclose(statistics.confidence_set(losses, 0), expected, atol=0.04)


def test_the_confidence_set_treats_identical_losses_alike_and_drops_a_constantly_worse_one():
    good, other = np.random.default_rng(0).random((2, 200))
    p = statistics.confidence_set(np.array([good, good, good + 1, other, other * 3]), 1)
    assert p[0] == p[1] > 0.1
    assert p[2] < 1e-9
    assert p[3] > 0.1 > p[4]


def test_a_difference_in_one_unit_puts_no_model_out_of_the_confidence_set():
    losses = np.tile(squared_errors(40), (2, 1))
    losses[1, 7] += 0.5
    assert statistics.confidence_set(losses, 0)[1] == pytest.approx(2 * stats.t.sf(1, 39))
    assert statistics.confidence_set(losses, 1)[1] > 0.1


def test_an_erratic_model_does_not_bring_beaten_ones_into_the_confidence_set():
    good, beaten = squared_errors(2, 200) * [[1], [1.5**2]]
    erratic = np.where(np.arange(200) == 7, 1e4, beaten[::-1])
    assert statistics.confidence_set(np.array([good, beaten, erratic]), 1)[1] < 0.05


@pytest.mark.parametrize(("models", "units"), [(0, 9), (1, 9), (150, 3), (40, 5_000)])
def test_the_best_of_any_number_of_models_is_in_the_confidence_set(models, units):
    losses = squared_errors(models, units)
    p = statistics.confidence_set(losses, 0)
    assert p.shape == (models,)
    assert ((p > 0) & (p <= 1)).all()
    assert not models or p[losses.mean(axis=1).argmin()] == 1


@pytest.mark.parametrize("power", [0.5, 1])
def test_on_independent_units_the_interval_equals_a_bootstrap(power):
    honest, flattered = squared_errors(2, 1_000) * [[2], [1]]
    picks = np.random.default_rng(1).integers(1_000, size=(2_000, 1_000))
    margin = 1.96 * power * np.log(flattered[picks].sum(1) / honest[picks].sum(1)).std()
    ratio = (flattered.sum() / honest.sum()) ** power
    low, high, _ = statistics.optimism_interval(honest, flattered, 0, power)
    assert np.log([(1 - low) / ratio, ratio / (1 - high)]) == pytest.approx(margin, rel=0.05)


@pytest.mark.parametrize(("origins", "overlap", "terms"), TERMS)
def test_on_origins_the_margin_is_the_delta_methods_plus_the_gain_from_overlap(
    origins, overlap, terms
):
    honest, flattered = squared_errors(2, origins) * [[2], [1]]
    shares = flattered / flattered.mean() - honest / honest.mean()
    error = slow_standard_error(shares, terms, overlap)
    margin = stats.t.ppf(0.975, terms) * error + 2 * (overlap - 1) / origins
    expected = 1 - np.sqrt(flattered.sum() / honest.sum() * np.exp([margin, -margin]))
    assert statistics.optimism_interval(honest, flattered, overlap)[:2] == pytest.approx(expected)


def test_equal_losses_have_no_optimism_and_rare_errors_have_no_interval():
    losses = squared_errors(60)
    assert statistics.optimism_interval(losses, losses, 12) == (0, 0, "")
    for rare in (np.zeros(60), np.where(np.arange(60) == 7, 1.0, 0)):
        low, high, reason = statistics.optimism_interval(losses, rare, 1)
        assert np.isnan([low, high]).all()
        assert "any error" in reason


@pytest.mark.parametrize(("horizon", "path"), [(1, False), (3, False), (12, True)])
def test_equal_models_are_seldom_called_different_on_origins(quality, horizon, path):
    design, random = quality.Design(horizon, path=path), np.random.default_rng(0)
    errors = quality.forecast_errors(random, (2, 1, 10_000), 60, design, "AR(0.6) series")
    a = quality.mean_loss(errors[:, 0], 2)
    b = quality.mean_loss(quality.correlated(errors[:, 0], errors[:, 1], 0.8), 2)
    for n in (max(3, 2 * horizon), 36, 60):
        assert 0.02 <= quality.rejected(a[:, :n], b[:, :n], horizon) <= 0.08


def test_equal_models_are_seldom_called_different_across_series(quality, monkeypatch):
    monkeypatch.setattr(quality, "SERIES", [5, 30, 100])
    assert max(quality.sizes_across_series(np.random.default_rng(0), 2_000, True).values()) <= 0.08


def test_a_lower_error_is_found_nearly_as_often_as_by_diebold_mariano(quality):
    found, by_them, *_ = quality.detections(np.random.default_rng(0), 4_000, 0.8, 0, 2)
    assert found >= 0.75 * by_them > 0.5


def test_serially_correlated_errors_mislead_only_diebold_mariano(quality):
    _, _, alarms, theirs, _ = quality.detections(np.random.default_rng(0), 4_000, 0, 0.8, 2)
    assert alarms <= 0.08 < 0.25 < theirs


@pytest.mark.parametrize(("models", "units", "overlap"), [(5, 120, 3), (10, 200, 0)])
def test_the_confidence_set_holds_equal_models_and_drops_a_worse_one(
    quality, models, units, overlap
):
    random = np.random.default_rng(0)
    held, dropped = quality.set_shares(random, 600, models, units, overlap, "random walk")
    assert held >= 0.87
    assert dropped >= 0.9


@pytest.mark.parametrize(
    ("length", "tested", "horizon", "phi"),
    [(35, 15, 1, 0.6), (300, 120, 1, 0.6), (500, 120, 12, 0.6), (200, 60, 12, 0.9)],
)
def test_stationary_series_seldom_show_optimism(quality, length, tested, horizon, phi):
    random, steps = np.random.default_rng(0), range(horizon, horizon + 1)
    lows = np.array([*quality.optimism_lows(random, 1_000, length, tested, steps, phi, False)])
    assert np.isfinite(lows).all()
    assert np.mean(lows > 0) <= 0.06


def test_the_confidence_set_does_not_depend_on_the_order_of_models_or_series():
    random = np.random.default_rng(0)
    losses = random.exponential(size=(6, 40)) * np.linspace(1, 1.5, 6)[:, None]
    models, series = random.permutation(6), random.permutation(40)
    shuffled = statistics.confidence_set(losses[models][:, series], 0)
    np.testing.assert_allclose(shuffled, statistics.confidence_set(losses, 0)[models])


def test_a_far_worse_model_with_slow_errors_is_told_apart():
    random = np.random.default_rng(0)
    walks = random.normal(size=(1_000, 57)).cumsum(axis=1)
    recent_mean = np.stack([walks[:, t] - walks[:, t - 12 : t].mean(1) for t in range(12, 57)], 1)
    good = random.normal(0, 0.3, recent_mean.shape)
    assert np.mean(statistics.equal_loss_test(good**2, recent_mean**2, 1)[1] < 0.05) > 0.95


@pytest.mark.parametrize("origins", [8, 20, 60])
def test_rare_huge_losses_do_not_make_equal_models_differ(origins):
    random = np.random.default_rng(0)
    spikes = 1e4 * (random.random((2, 2_000, origins)) < 1 / origins)
    a, b = random.normal(size=spikes.shape) ** 2 + spikes
    assert np.mean(statistics.equal_loss_test(a, b, 1)[1] < 0.05) <= 0.08
