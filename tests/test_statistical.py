import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.exponential_smoothing.ets import ETSModel
from statsmodels.tsa.forecasting.theta import ThetaModel

from outsample.data_contracts.errors import InputError
from outsample.models.protocols import History
from outsample.models.seasons import is_seasonal
from outsample.models.statistical import Arima, Ets, Theta

pytestmark = pytest.mark.filterwarnings("ignore")
every_model = pytest.mark.parametrize("model", [Arima, Ets, Theta])


def history(target, steps=3, season=1, covariates=None):
    length = len(target) + steps
    covariates = np.empty((length, 0)) if covariates is None else covariates
    return History(np.array(target, float), steps, covariates, season, pd.RangeIndex(length))


def forecast(model, *args, **kwargs):
    known = history(*args, **kwargs)
    return model.fit(known).forecast(known)


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def seasonal(count, season):
    """A slow trend and a jagged season, in which a shift of one period is a large error."""
    return 100 + 0.02 * np.arange(count) + np.resize(5 * noise(season, seed=1), count)


def test_random_walk_with_drift_extends_the_line_from_first_to_last():
    y = (2 + noise(20)).cumsum()
    expected = y[-1] + (y[-1] - y[0]) / 19 * np.arange(1, 4)
    assert forecast(Arima((0, 1, 0)), y) == pytest.approx(expected)
    assert forecast(Arima((0, 1, 0), trend="none"), y) == pytest.approx([y[-1]] * 3)


def test_ar1_decays_geometrically_from_new_values_with_frozen_parameters():
    y = lfilter([1], [1, -0.7], noise(1000))
    model = Arima((1, 0, 0), trend="none").fit(history(y))
    phi = model.forecast(history(y))[0] / y[-1]
    assert phi == pytest.approx(y[1:] @ y[:-1] / (y[:-1] @ y[:-1]), abs=0.005)
    for later in ([*y, 50, -50, 9], [*y[3:], 50, -50, 9]):
        assert model.forecast(history(later)) == pytest.approx(9 * phi ** np.arange(1, 4))


def test_arimax_matches_statsmodels_joint_likelihood():
    x = noise(203, seed=2)[:, None]
    y = (0.3 + lfilter([1, 0.4], [1, -0.5], noise(200))).cumsum() + 2 * x[:200, 0]
    expected = ARIMA(y, x[:200], order=(1, 1, 1), trend="t").fit().forecast(3, exog=x[200:])
    assert forecast(Arima(), y, covariates=x) == pytest.approx(expected, abs=0.02)


def test_a_seasonal_series_gets_statsmodels_seasonal_arima():
    y = seasonal(120, 12) + lfilter([1], [1, -0.5], noise(120)).cumsum()
    expected = ARIMA(y, order=(1, 1, 1), seasonal_order=(0, 1, 1, 12)).fit().forecast(12)
    assert forecast(Arima(), y, 12, season=12) == pytest.approx(expected, abs=0.05)


def test_a_covariate_has_its_known_effect_beside_constant_and_collinear_columns():
    x = noise(83, seed=3)
    x[80:] = [10, -10, 0]
    y = 50 + 3 * x[:80] + 0.05 * noise(80)
    columns = np.column_stack([np.ones(83), 1e6 * x, -x, np.zeros(83), np.arange(83)])
    assert forecast(Arima(), y, covariates=columns) == pytest.approx([80, 20, 50], abs=0.3)


def test_more_covariates_than_values_give_a_forecast_near_the_data():
    columns = noise((9, 12), seed=4)
    y = np.arange(6) + 0.1 * noise(6)
    assert forecast(Arima(), y, covariates=columns) == pytest.approx([6, 7, 8], abs=1)


def test_ets_matches_statsmodels_damped_trend():
    y = 50 + lfilter([1], [1, -0.9], 0.2 * noise(300, seed=5)).cumsum() + 0.5 * noise(300)
    expected = ETSModel(y, trend="add", damped_trend=True).fit(disp=False).forecast(3)
    assert forecast(Ets(), y) == pytest.approx(expected, abs=0.05)


def test_ets_takes_in_a_new_value_with_its_smoothing_frozen():
    y = noise(200).cumsum() + 2 * noise(200, seed=6)
    model = Ets(trend="none").fit(history(y))
    level = model.forecast(history(y))[0]
    alpha = ETSModel(y).fit(disp=False).smoothing_level
    moved = model.forecast(history([*y, level + 100]))[0] - level
    assert moved == pytest.approx(100 * alpha, abs=2)


def test_theta_matches_statsmodels():
    y = seasonal(96, 12) + noise(96).cumsum()
    expected = ThetaModel(y, period=12, use_test=False).fit().forecast(12).to_numpy()
    assert forecast(Theta(), y, 12, season=12) == pytest.approx(expected, abs=0.01)


@every_model
@pytest.mark.parametrize(("count", "season"), [(30, 12), (125, 12), (200, 7), (170, 52)])
@pytest.mark.parametrize("missing", [0, 0.1])
def test_the_season_is_continued_in_phase_with_or_without_gaps(model, count, season, missing):
    truth = seasonal(count + season, season)
    y = truth[:count] + 0.1 * noise(count)
    gaps = np.linspace(3, count - 3, int(missing * count), dtype=int)
    # A place in the season that is never seen cannot be forecast, so each keeps its first value.
    y[gaps[gaps >= season]] = np.nan
    errors = forecast(model(), y, season, season) - truth[count:]
    assert np.sqrt(np.mean(errors**2)) < 0.2 * truth[count:].std()


@every_model
def test_weekdays_are_forecast_when_every_weekend_is_missing(model):
    truth = seasonal(145, 7)
    y = np.where(np.arange(138) % 7 < 5, truth[:138] + 0.1 * noise(138), np.nan)
    assert forecast(model(), y, 7, 7)[2:] == pytest.approx(truth[140:], abs=0.5)


@pytest.mark.parametrize("model", [Arima, Ets])
@pytest.mark.parametrize("season", [12, 30])
@pytest.mark.parametrize("start", [0, 5, 127])
def test_a_longer_or_shifted_history_keeps_the_season_in_phase(model, season, start):
    truth = seasonal(300, season)
    y, end = truth + 0.1 * noise(300), max(start, 7) + 120
    fitted = model().fit(history(y[:120], season=season))
    found = fitted.forecast(history(y[start:end], 6, season))
    assert found == pytest.approx(truth[end : end + 6], abs=0.5)


@every_model
@pytest.mark.parametrize("count", [1, 2, 3, 6, 40])
@pytest.mark.parametrize("value", [0, 0.1])
def test_a_constant_series_stays_constant(model, count, value):
    assert forecast(model(), [value] * count, season=12) == pytest.approx([value] * 3)


@every_model
@pytest.mark.parametrize("y", [[1, 2, 3], [1, np.nan, 3, np.nan, 5], [1, 2.2, 2.9, 4.1, 5, 6.1]])
def test_a_short_rising_series_goes_on_rising(model, y):
    found = forecast(model(), y, season=12)
    assert (np.diff([y[-1], *found]) > 0).all()
    assert found[-1] < y[-1] + 4


@every_model
@pytest.mark.parametrize("unit", [1e-8, 1e9])
def test_forecasts_do_not_depend_on_the_unit(model, unit):
    y = 20 + (1 + noise(20)).cumsum()
    assert forecast(model(), y * unit) / unit == pytest.approx(forecast(model(), y), rel=1e-3)


@pytest.mark.parametrize("season", [2, 3, 4])
def test_arima_continues_an_exact_cycle_that_pulls_it_towards_a_unit_root(season):
    truth = np.resize(noise(season), 43)
    assert forecast(Arima((4, 0, 2)), truth[:40]) == pytest.approx(truth[40:], abs=0.05)


def test_a_callers_warning_filter_survives_the_lazy_imports():
    script = """
import warnings
import outsample.models.statistical
warnings.simplefilter("ignore")
import statsmodels.tsa.statespace.sarimax
from statsmodels.tools.sm_exceptions import ConvergenceWarning
warnings.warn("loud", ConvergenceWarning)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""


@pytest.mark.parametrize("shape", [np.asarray, np.cumsum])
def test_a_season_is_rarely_found_in_noise_or_random_walks(shape):
    assert sum(is_seasonal(shape(noise(60, seed)), 12) for seed in range(200)) <= 8


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Arima(order=(1, 1)), "order is"),
        (lambda: Arima(seasonal_order="yes"), "seasonal_order is yes"),
        (lambda: forecast(Arima(seasonal_order=(0, 1, 1)), noise(30)), "no season"),
        (lambda: Theta(theta=0.5), "theta is 0.5"),
    ],
)
def test_a_bad_setting_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()
