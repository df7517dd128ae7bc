"""The adapters, each on its real library."""

import logging
import os
import random
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import norm

import outsample.conf
from outsample.data_contracts.errors import InputError
from outsample.models.adapters.autots import AutoTs
from outsample.models.adapters.chronos import Chronos
from outsample.models.adapters.prophet import Prophet
from outsample.models.adapters.pycaret import PyCaret
from outsample.models.adapters.tbats import Tbats
from outsample.models.protocols import History

TINY = "amazon/chronos-bolt-tiny"
CLASSES = {kind.extra: kind for kind in (Prophet, Tbats, AutoTs, PyCaret, Chronos)}
QUICK = {
    "autots": {"generations": 0, "folds": 2},
    "pycaret": {"folds": 2},
    "chronos": {"weights": TINY},
}
NOISE = 0.3


def library(name):
    """The library's module. Importing it through the adapter keeps PyCaret's log file away."""
    if find_spec(name):
        CLASSES[name]().fit(history(np.ones(3), 0))
    return pytest.importorskip(name, reason=f'needs its extra: pip install ".[{name}]"')


def make(name, **settings):
    library(name)
    return CLASSES[name](**QUICK.get(name, {}) | settings)


def default(name):
    """For tests of accuracy, which the quick settings give up. Chronos-Bolt takes no covariates."""
    library(name)
    return CLASSES[name]()


def history(target, steps, season=1, times=None, covariates=None):
    count = len(target) + steps
    covariates = np.empty((count, 0)) if covariates is None else covariates[:count]
    times = pd.Index(np.arange(count)) if times is None else times[:count]
    return History(np.asarray(target, dtype=float), steps, covariates, season, times)


def forecast(model, target, steps, **others):
    return model.fit(history(target, 0, **others)).forecast(history(target, steps, **others))


def wave(count, season, seed=0):
    """A series with a season of amplitude 10, and its values without the noise."""
    truth = 50 + 10 * np.sin(2 * np.pi * np.arange(count) / season + 1)
    return truth + np.random.default_rng(seed).normal(0, NOISE, count), truth


@pytest.fixture(params=CLASSES)
def name(request):
    return request.param


@pytest.mark.parametrize(
    ("season", "times"),
    [
        (4, pd.Index(np.arange(1950, 2020))),
        (5, pd.bdate_range("2021-09-06", periods=70, tz="Europe/Berlin")),
    ],
    ids=["years", "weekdays in a zone"],
)
def test_a_season_is_continued_across_gaps(name, season, times):
    values, truth = wave(70, season)
    values[[7, 20, 21, 40]] = np.nan
    predicted = forecast(default(name), values[:62], 8, season=season, times=times)
    # A forecast without the season, or one period out of phase, is off by 7 or more.
    assert np.sqrt(np.mean((predicted - truth[62:]) ** 2)) < 2.5


def test_six_values_give_a_forecast_near_them(name):
    covariates = np.random.default_rng(0).normal(size=(8, 7))
    months = pd.date_range("2020-01", periods=8, freq="MS")
    values = [100, 102, np.nan, 101, 104, 103]
    predicted = forecast(make(name), values, 2, season=12, times=months, covariates=covariates)
    assert predicted == pytest.approx([103, 103], abs=10)


@pytest.mark.parametrize("values", [[7.0] * 30, [1.0, np.nan, 7.0]], ids=["constant", "too few"])
def test_nothing_to_learn_gives_the_last_value(name, values):
    assert forecast(make(name), values, 3).tolist() == [7, 7, 7]


@pytest.mark.parametrize("name", ["prophet", "autots", "pycaret", "chronos"])
def test_a_covariate_moves_the_forecast_by_its_effect(name):
    rng = np.random.default_rng(0)
    covariates = np.column_stack([np.ones(124), rng.normal(size=(124, 2))])
    covariates[120:, 1] = [1, -1, -1, 1]
    truth = 50 + 8 * covariates[:, 1]
    values = truth + rng.normal(0, NOISE, 124)
    assert forecast(default(name), values[:120], 4, covariates=covariates) == pytest.approx(
        truth[120:], abs=3
    )


@pytest.mark.parametrize("name", ["tbats", "autots", "pycaret", "chronos"])
def test_new_values_are_taken_in_without_a_refit(name):
    values = np.concatenate([100 + np.random.default_rng(0).normal(size=60).cumsum(), [0.0] * 20])
    values[60:] = values[59] + 30 + np.random.default_rng(1).normal(0, NOISE, 20)
    walks = {"autots": {"models": ["LastValueNaive"]}, "pycaret": {"models": ["naive", "theta"]}}
    model = make(name, **walks.get(name, {})).fit(history(values[:60], 0))
    assert model.updates
    before = model.forecast(history(values[:60], 1))
    assert model.forecast(history(values, 1)) == pytest.approx(values[-1], abs=6)
    assert model.forecast(history(values[:60], 1)) == before


def test_a_fresh_process_is_silent_repeatable_and_leaves_no_files(name, tmp_path):
    """In a process of its own, as the libraries make most of their mess when first imported."""
    values, _ = wave(30, 4)
    settings = {"autots": {"generations": 1, "random_state": 5}}.get(name, {})
    expected = forecast(make(name, **settings), values, 2, season=4)
    kind = CLASSES[name]
    script = f"""
import logging, numpy as np, pandas as pd
from multiprocessing.pool import Pool
from outsample.models.protocols import History
from {kind.__module__} import {kind.__name__} as Model
logging.basicConfig(level=logging.DEBUG)
Pool.__init__ = None
history = History(np.array({values.tolist()}), 2, np.empty((32, 0)), 4, pd.Index(np.arange(32)))
print(Model(**{QUICK.get(name, {}) | settings}).fit(history).forecast(history).tolist())
assert not logging.root.manager.disable
logging.disable()  # the model hub's client logs when it is closed at exit
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.stdout, done.stderr) == (f"{expected.tolist()}\n", "")
    # torch makes an empty cache folder for itself in the temporary folder.
    assert [path for path in tmp_path.rglob("*") if "torchinductor" not in path.name] == []


def test_the_callers_state_is_left_alone(name):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        disabled = logging.root.manager.disable
        return random.getstate(), numpy_state[1].tolist(), disabled, dict(os.environ), sys.stdout

    model, before = make(name), state()
    forecast(model, wave(12, 4)[0], 1)
    assert state() == before


def test_a_missing_library_gives_the_install_command(name, monkeypatch):
    monkeypatch.setitem(sys.modules, CLASSES[name].requires, None)
    with pytest.raises(InputError, match=rf'pip install "\.\[{name}\]"'):
        CLASSES[name]().fit(history(np.arange(9), 0))


def test_the_config_holds_the_defaults(name):
    text = (Path(outsample.conf.__path__[0]) / "model" / f"{name}.yaml").read_text()
    config, kind = yaml.safe_load(text), CLASSES[name]
    assert config["_target_"] == f"{kind.__module__}.{kind.__name__}"
    for key, parameter in signature(kind).parameters.items():
        assert np.array_equal(config[key], parameter.default), key
    assert set(config.get("space", {})) <= set(signature(kind).parameters)


def test_prophet_equals_the_library():
    values, _ = wave(110, 7)
    days = pd.date_range("2020-01-01", periods=114)
    direct = library("prophet").Prophet(uncertainty_samples=0)
    direct.fit(pd.DataFrame({"ds": days[:110], "y": values}))
    expected = direct.predict(pd.DataFrame({"ds": days[110:]}))["yhat"].to_numpy()
    assert forecast(Prophet(), values, 4, season=7, times=days) == pytest.approx(expected)


def test_prophet_keeps_its_steps_in_order_when_the_clocks_go_back():
    times = pd.date_range(end="2021-10-31 03:00", periods=112, freq="15min", tz="Europe/Berlin")
    covariates = np.random.default_rng(0).normal(size=(112, 1))
    truth = 50 + 8 * covariates[:, 0]
    values = truth[:102] + np.random.default_rng(1).normal(0, NOISE, 102)
    predicted = forecast(make("prophet"), values, 10, times=times, covariates=covariates)
    assert predicted == pytest.approx(truth[102:], abs=1)


@pytest.mark.filterwarnings("ignore")
def test_tbats_equals_the_library_with_frozen_parameters_and_after_a_slide():
    values = wave(43, 4)[0]
    values /= values[:32].std()
    settings = {"use_box_cox": False, "use_trend": False, "use_arma_errors": False}
    direct = library("tbats").TBATS(seasonal_periods=[4], n_jobs=1, **settings).fit(values[:32])
    expected = direct.fit(values).forecast(3)
    model = Tbats(**settings).fit(history(values[:32], 0, season=4))
    longer = history(values, 3, season=4)
    slid = replace(longer, target=values[5:], times=longer.times[5:])
    assert model.forecast(longer) == pytest.approx(expected, rel=1e-4)
    assert model.forecast(slid) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["tbats", "chronos"])
def test_small_changes_in_a_large_level_are_kept(name):
    values, truth = wave(68, 4)
    predicted = forecast(make(name), values[:64] + 1e10, 4, season=4)
    assert predicted - 1e10 == pytest.approx(truth[64:], abs=2.5)


def test_tbats_refits_when_box_cox_meets_a_negative_value():
    values = wave(24, 4)[0]
    model = make("tbats", use_box_cox=True, use_trend=False).fit(history(values[:20], 0))
    values[21] = -1
    expected = forecast(Tbats(use_box_cox=True, use_trend=False), values, 2)
    assert model.forecast(history(values, 2)) == pytest.approx(expected)


def test_chronos_equals_the_library_and_needs_no_fit():
    import torch

    values, _ = wave(40, 4)
    pipeline = library("chronos").BaseChronosPipeline.from_pretrained(TINY)
    expected, _ = pipeline.predict_quantiles(torch.tensor(values[-32:]), 4, quantile_levels=[0.5])
    predicted = Chronos(TINY, context=32).forecast(history(values, 4))
    assert predicted == pytest.approx(expected.ravel().numpy(), rel=1e-4)


@pytest.mark.parametrize("weights", [TINY, "amazon/chronos-2"])
def test_chronos_gives_the_librarys_quantiles_from_one_pass(weights, monkeypatch):
    import torch

    values, levels = wave(40, 4)[0], [0.1, 0.25, 0.5, 0.83, 0.9]
    pipeline = library("chronos").BaseChronosPipeline.from_pretrained(weights)
    expected, _ = pipeline.predict_quantiles([torch.tensor(values)], 4, quantile_levels=levels)
    passes, predict = [], type(pipeline).predict
    monkeypatch.setattr(
        type(pipeline), "predict", lambda *a, **k: passes.append(1) or predict(*a, **k)
    )
    model, known = Chronos(weights), history(values, 4)
    points, quantiles = model.forecast(known), model.forecast_quantiles(known, levels)
    assert quantiles == pytest.approx(expected[0].reshape(4, 5).numpy(), rel=1e-4)
    assert np.array_equal(quantiles[:, 2], points)
    assert len(passes) == 1
    moved = model.forecast_quantiles(history(values + 100, 4), levels)
    assert moved == pytest.approx(quantiles + 100)


def test_chronos_has_normal_tails_beyond_its_trained_levels():
    known = history(wave(40, 4)[0], 3)
    quantiles = make("chronos").forecast_quantiles(known, [0.01, 0.1, 0.5, 0.9, 0.999])
    lowest, low, median, high, highest = quantiles.T
    assert lowest == pytest.approx(norm.ppf(0.01, median, (median - low) / norm.ppf(0.9)))
    assert highest == pytest.approx(norm.ppf(0.999, median, (high - median) / norm.ppf(0.9)))


@pytest.mark.parametrize(
    ("values", "change"),
    [([7.0] * 30, 0), ([7.0], 0), ([7.0, 5.0, 7.0], 2), ([1.0, np.nan, np.nan, np.nan, 7.0], 3)],
    ids=["constant", "one value", "too few", "too few with a gap"],
)
def test_chronos_gives_a_flat_or_short_series_the_quantiles_of_a_random_walk(values, change):
    quantiles = make("chronos").forecast_quantiles(history(values, 4), [0.025, 0.5, 0.975])
    assert quantiles[0] == pytest.approx(7 + change * np.array([-1.96, 0, 1.96]), abs=1e-3)
    assert quantiles[3] - 7 == pytest.approx(2 * (quantiles[0] - 7))


def test_pycaret_ranks_by_the_forecast_and_for_the_steps_wanted():
    # On a wave of eight periods the last value is closer one step ahead, and the mean over eight.
    values = wave(64, 8)[1]
    model = make("pycaret", models=["naive", "grand_means"], folds=4).fit(history(values, 0))
    assert model.forecast(history(values, 1)) == pytest.approx(values[-1])
    assert model.forecast(history(values, 8)) == pytest.approx([values.mean()] * 8)


def test_the_choice_of_model_ignores_values_after_the_fit():
    noise = np.random.default_rng(0).normal(size=40) + 5 * (-1) ** np.arange(40)
    values = np.concatenate([noise, 10.0 * np.arange(20)])
    model = make("pycaret", models=["naive", "grand_means"]).fit(history(noise, 0))
    assert model.forecast(history(values, 1)) == pytest.approx(values.mean())


def test_the_next_best_model_runs_where_the_best_cannot():
    # PyCaret's exponential smoothing has a multiplicative season on a positive series.
    values = wave(44, 4)[0] * (1 + np.arange(44) / 20)
    model = make("pycaret", models=["snaive", "exp_smooth"]).fit(history(values[:40], 0, season=4))
    assert model.forecast(history(values, 4, season=4)) != pytest.approx(values[-4:], abs=1)
    values[42] = -1
    assert model.forecast(history(values, 4, season=4)) == pytest.approx(values[-4:])


def test_autots_draws_its_candidates_from_the_seed_alone():
    def ranking(seed):
        model = make("autots", random_state=seed)
        forecast(model, wave(24, 4)[0], 2)
        return model.rankings_

    assert ranking(1) != ranking(2)
    assert ranking(1) == ranking(1)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("pycaret", {"models": ["thetta"]}, 'Did you mean "theta"'),
        ("autots", {"models": ["SeasonalNaif"]}, 'Did you mean "SeasonalNaive"'),
        ("autots", {"models": "ETS"}, "Give a list"),
        ("pycaret", {"folds": 0}, "folds is 0"),
    ],
)
def test_a_bad_setting_is_named(name, settings, message):
    with pytest.raises(InputError, match=message):
        forecast(make(name, **settings), wave(12, 4)[0], 1)


def test_chronos_names_weights_that_do_not_load(tmp_path):
    with pytest.raises(InputError, match="Cannot load the Chronos weights"):
        forecast(make("chronos", weights=str(tmp_path)), wave(12, 4)[0], 1)
