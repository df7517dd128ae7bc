from dataclasses import replace

import numpy as np
import pytest
import torch
from making import evaluate, numbered, row_of
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss
from torch.nn import functional

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import Feature
from outsample.models.networks.tft import TFT
from outsample.models.networks.trainer import Network
from outsample.models.protocols import Training


def columns(**roles):
    """Each name's role, or its role and its number of inputs."""
    pairs = {name: (role, 1) if isinstance(role, str) else role for name, role in roles.items()}
    return tuple(Feature(name, name, role) for name, (role, n) in pairs.items() for _ in range(n))


def dense(layer, values, copy=0):
    weight, bias = (each.chunk(layer.copies)[copy] for each in (layer.weight, layer.bias))
    return functional.linear(values, weight, bias[:, 0])


def gated(layer, values, skip, copy=0):
    linear, gate = dense(layer.gate, values, copy).chunk(2, -1)
    gain, shift = (each.chunk(layer.copies)[copy][:, 0] for each in (layer.gain, layer.shift))
    return functional.layer_norm(skip + gate.sigmoid() * linear, gain.shape, gain, shift)


def residual(layer, values, context=None, copy=0):
    inner = dense(layer.first, values, copy)
    if context is not None:
        inner = inner + dense(layer.context, context)
    skip = dense(layer.skip, values) if layer.skip else values
    return gated(layer.gated, dense(layer.second, functional.elu(inner), copy), skip, copy)


def selection(layer, embedded, context=None):
    weights = residual(layer.weigh, torch.cat(embedded, -1), context).softmax(-1)
    each = [residual(layer.each, values, copy=at) for at, values in enumerate(embedded)]
    return sum(weights[..., [at]] * values for at, values in enumerate(each)), weights


def test_a_window_gives_what_the_papers_equations_give_with_torchs_own_layers():
    roles = columns(a="past", b=("known", 3), c="static", d="target", e=("static", 2))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, windows = TFT(8, 5, roles, hidden=6, heads=2).eval(), torch.randn(3, 5, 8)
        for parameter in model.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)
    window, (single, pair) = windows[1], model.static.embed
    embedded = [dense(single, window[-1, 4:5]), dense(pair, window[-1, 6:])]
    static, static_weights = selection(model.static, embedded)
    contexts = [residual(model.contexts, static, copy=at)[None] for at in range(4)]
    single, triple = model.temporal.embed
    embedded = [dense(single, window[:, [at]], copy) for copy, at in enumerate([0, 5])]
    embedded.append(dense(triple, window[:, 1:4]))
    selected, weights = selection(model.temporal, embedded, contexts[0])
    local = gated(model.after_lstm, model.lstm(selected, tuple(contexts[2:]))[0], selected)
    enriched = residual(model.enrich, local, contexts[1])
    layer = model.attention
    queries, keys = (dense(each, enriched).chunk(2, 1) for each in (layer.query, layer.key))
    heads = [
        functional.scaled_dot_product_attention(
            query, key, dense(layer.value, enriched), is_causal=True
        )
        for query, key in zip(queries, keys, strict=True)
    ]
    attended = gated(model.after_attention, dense(layer.output, sum(heads) / 2), enriched)
    fused = gated(model.after_all, residual(model.feed, attended), local)
    expected = {
        "quantiles": dense(model.output, fused)[-1].sort().values,
        "selection": weights.mean(0),
        "static_selection": static_weights,
    }
    found = model.outputs(windows)
    for name, values in expected.items():
        assert found[name][1].tolist() == pytest.approx(values.tolist(), abs=1e-5)
    assert model.labels["selection"] == ["a", "d", "b"]


def test_the_loss_is_the_sum_of_pinball_losses():
    values = torch.tensor(np.random.default_rng(0).normal(size=(4, 50)))
    levels, target = (0.2, 0.5, 0.95), values[3]
    losses = TFT(1, 1, quantiles=levels).losses({"quantiles": values[None, :3]}, target[None])
    each = [mean_pinball_loss(target, values[at], alpha=level) for at, level in enumerate(levels)]
    assert losses.mean().item() == pytest.approx(sum(each))


@pytest.mark.parametrize("lookback", [1, 4])
def test_selection_ranks_the_one_informative_feature_among_ten_first(lookback):
    trainings, informative = [], [0, 2, 5, 7, 9]
    for seed, at in enumerate(informative):
        random = np.random.default_rng(seed)
        inputs = random.normal(size=(500, lookback, 10))
        target = inputs[:, -1, at] + 0.3 * random.normal(size=500)
        roles = columns(**{f"x{number}": "known" for number in range(10)})
        trainings.append(Training(inputs, target, seed, columns=roles))
    unseen = random.normal(size=(200, lookback, 10))
    fits = Network(TFT, epochs=10).fit_stack(trainings)
    first = [fitted.details(unseen)["selection"].mean().idxmax() for fitted in fits]
    assert first == [f"x{at}" for at in informative]


def test_quantiles_match_skewed_noise_and_the_prediction_is_the_median():
    random, levels = np.random.default_rng(0), [0.1, 0.5, 0.9]
    inputs = random.normal(size=(4000, 1, 1))
    target = inputs[:, 0, 0] + random.lognormal(size=4000)
    (fitted,) = Network(TFT, epochs=15, batch_size=200).fit_stack([Training(inputs, target, 0)])
    quantiles = fitted.details(inputs)["quantiles"]
    offsets = quantiles.sub(inputs[:, 0, 0], axis=0).mean()
    assert offsets[levels].tolist() == pytest.approx(np.exp(norm.ppf(levels)), rel=0.1, abs=0.15)
    assert np.array_equal(quantiles[0.5], fitted.predict(inputs))
    assert (np.diff(quantiles) >= 0).all()


def test_levels_that_it_was_not_trained_on_follow_normal_noise():
    random, levels = np.random.default_rng(0), [0.01, 0.1, 0.3, 0.5, 0.975]
    inputs = random.normal(size=(4000, 1, 1))
    target = inputs[:, 0, 0] + 0.5 * random.normal(size=4000)
    (fitted,) = Network(TFT, epochs=15, batch_size=200).fit_stack([Training(inputs, target, 0)])
    quantiles = fitted.predict_quantiles(inputs, levels)
    assert (quantiles - inputs[:, 0]).mean(0) == pytest.approx(0.5 * norm.ppf(levels), abs=0.15)
    assert np.array_equal(quantiles[:, [1, 3]], fitted.details(inputs)["quantiles"][[0.1, 0.5]])
    assert (np.diff(quantiles) >= 0).all()


def test_trained_on_the_median_alone_it_gives_that_at_every_level():
    inputs = np.random.default_rng(0).normal(size=(20, 2, 1))
    (fitted,) = Network(TFT, epochs=1, quantiles=[0.5]).fit_stack(
        [Training(inputs, inputs[:, 0, 0], 0)]
    )
    assert (fitted.predict(inputs) == fitted.predict_quantiles(inputs, [0.1, 0.9]).T).all()


def test_a_subclass_with_its_own_forward_has_no_trained_quantiles():
    class Negated(TFT):
        def forward(self, inputs):
            return -super().forward(inputs)

    inputs = np.random.default_rng(0).normal(size=(20, 2, 1))
    (fitted,) = Network(Negated, epochs=1).fit_stack([Training(inputs, inputs[:, 0, 0], 0)])
    with pytest.raises(InputError, match=r"model\.quantile_source=conformal"):
        fitted.predict_quantiles(inputs, [0.1, 0.9])


def test_in_a_run_its_quantiles_widen_where_the_noise_does():
    random = np.random.default_rng(0)
    is_wild = random.integers(2, size=1500)
    frame = numbered(random.normal(size=1500) * np.where(is_wild, 4, 1), wild=is_wild)
    keys = {"dataset.known": ["wild"], "dataset.learn": "level", "model.lookback": 2}
    run = evaluate(frame, ["tft"], "holdout", keys, quantiles=[0.05, 0.95])
    rows = run.predictions.query("model == 'tft'")
    widths = (rows["q0.95"] - rows["q0.05"]).groupby(is_wild[rows["time"]]).mean()
    assert widths.tolist() == pytest.approx(2 * norm.ppf(0.95) * np.array([1, 4]), rel=0.25)
    assert row_of(run.scores, model="tft")["coverage"] == pytest.approx(0.9, abs=0.05)


def test_a_static_category_decides_how_the_past_is_used():
    random = np.random.default_rng(0)
    inputs, kind = random.normal(size=(900, 3, 5)), random.integers(3, size=900)
    inputs[..., 1:4], inputs[..., 4] = np.eye(3)[kind, None], inputs[:, :1, 4]
    target = (kind - 1) * inputs[:, -1, 0]
    roles = columns(lag="target", kind=("static", 3), size="static")
    training = Training(inputs[:700], target[:700], 0, columns=roles)
    (fitted,) = Network(TFT, epochs=12).fit_stack([training])
    assert np.mean((fitted.predict(inputs[700:]) - target[700:]) ** 2) < 0.1 * target.var()
    details = fitted.details(inputs[700:])
    assert details["static_selection"].mean().idxmax() == "kind"
    assert list(details["attention"]) == [-2, -1, 0]
    for name in ("selection", "static_selection", "attention"):
        assert details[name].sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("roles", [("known", "static"), ("static", "static"), ("known", "known")])
def test_a_single_row_is_enough(roles):
    inputs = np.random.default_rng(0).normal(size=(500, 1, 2))
    target = inputs[:, 0, 0] - inputs[:, 0, 1]
    training = Training(inputs[:400], target[:400], 0, columns=columns(a=roles[0], b=roles[1]))
    (fitted,) = Network(TFT, epochs=12).fit_stack([training])
    assert np.mean((fitted.predict(inputs[400:]) - target[400:]) ** 2) < 0.1 * target.var()


def test_folds_with_as_many_inputs_but_other_variables_keep_their_own():
    inputs = np.random.default_rng(0).normal(size=(20, 2, 3))
    one = Training(inputs, inputs[:, 0, 0], 0, columns=columns(a=("known", 2), b="past"))
    other = replace(one, columns=columns(a="known", c=("past", 2)))
    network = Network(TFT, epochs=1)
    beside, alone = network.fit_stack([one, other])[1], network.fit_stack([other])[0]
    assert list(beside.details(inputs)["selection"]) == ["a", "c"]
    assert beside.predict(inputs) == pytest.approx(alone.predict(inputs), abs=1e-6)


@pytest.mark.parametrize(
    "setting",
    [{"hidden": 1}, {"heads": 0}, {"dropout": -1}, {"quantiles": [0.9]}, {"quantiles": [0.5, 1]}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        TFT(2, 3, **setting)
