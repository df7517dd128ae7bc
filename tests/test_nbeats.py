import numpy as np
import pytest
import torch

from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.features import Feature
from outsample.models.networks.nbeats import InterpretableNBeats, NBeats
from outsample.models.networks.trainer import Network
from outsample.models.protocols import Training


def waves(count, seed, lookback=24):
    """Windows of a line plus a 12-step sine and noise; and the next value of the two parts."""
    random, time = np.random.default_rng(seed), np.arange(lookback + 1)
    level, slope = random.normal(scale=0.7, size=(2, count, 1))
    trend = level + slope * time / lookback
    phase = random.uniform(0, 2 * np.pi, (count, 1))
    season = random.uniform(0.5, 1.5, (count, 1)) * np.sin(2 * np.pi * time / 12 + phase)
    values = trend + season + 0.1 * random.normal(size=trend.shape)
    return Training(values[:, :-1, None], values[:, -1], seed), trend[:, -1], season[:, -1]


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_each_block_reads_what_earlier_backcasts_left_and_forecasts_add_up():
    each, *_ = waves(10, 0, lookback=5)
    (fitted,) = Network(NBeats, epochs=3, hidden=7, layers=2).fit_stack([each])
    left, total = each.inputs[..., 0], 0
    for block in fitted.module.blocks:
        values = left
        for layer in [*block.layers, block.coefficients]:
            linear = values @ layer.weight.detach().numpy().T + layer.bias.detach().numpy().T
            values = np.maximum(linear, 0)
        left, total = left - linear[:, :5], total + linear[:, 5]
    assert fitted.predict(each.inputs) == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize("module", [NBeats, InterpretableNBeats])
def test_the_error_on_unseen_waves_is_near_the_noise(module):
    (fitted,) = Network(module, epochs=20, learning_rate=0.001).fit_stack([waves(600, 0)[0]])
    unseen, *_ = waves(300, 1)
    assert rmse(fitted.predict(unseen.inputs) - unseen.target) < 2 * 0.1


def test_the_parts_recover_the_true_trend_and_season_and_sum_to_the_prediction():
    network = Network(InterpretableNBeats, epochs=20, learning_rate=0.001, blocks=2)
    (fitted,), (unseen, trend, season) = network.fit_stack([waves(600, 0)[0]]), waves(300, 1)
    parts = fitted.details(unseen.inputs)["parts"]
    assert rmse(parts["trend"] - trend) < 0.2 * trend.std()
    assert rmse(parts["season"] - season) < 0.2 * season.std()
    assert parts.sum(axis=1).to_numpy() == pytest.approx(fitted.predict(unseen.inputs), abs=1e-5)


@pytest.mark.parametrize("lookback", [1, 2, 7, 12])
def test_trend_curves_are_polynomials_and_season_curves_repeat_around_zero(lookback):
    trend, season = (b.basis.numpy() for b in InterpretableNBeats(lookback, degree=2).blocks)
    assert np.linalg.matrix_rank(trend) == min(3, lookback + 1)
    assert np.diff(trend, 3, axis=0) == pytest.approx(0, abs=1e-5)
    assert season[-1] == pytest.approx(season[0], abs=1e-5)
    assert season[:-1].sum(0) == pytest.approx(0, abs=1e-5)
    assert np.linalg.matrix_rank(season, tol=1e-4) == lookback - 1


def test_only_the_first_target_input_is_read():
    roles = [Feature(role, role, role) for role in ("past", "target", "target", "known")]
    inputs = torch.ones(2, 5, 4, requires_grad=True)
    NBeats(5, roles)(inputs).sum().backward()
    assert inputs.grad.abs().sum((0, 1)).bool().tolist() == [False, True, False, False]
    with pytest.raises(NotApplicable, match="target's past"):
        NBeats(5, roles[:1])


@pytest.mark.parametrize(
    "setting",
    [{"hidden": 0}, {"layers": 0}, {"blocks": 0}, {"degree": -1}, {"backcast_weight": -1}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is "):
        InterpretableNBeats(3, **setting)
