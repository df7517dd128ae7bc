import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from making import evaluate, numbered, rows_of
from torch import nn

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import Feature
from outsample.models.networks import trainer
from outsample.models.networks.batches import epoch_orders
from outsample.models.networks.lstm import LSTM
from outsample.models.networks.nbeats import InterpretableNBeats, NBeats
from outsample.models.networks.stackable import stack_size
from outsample.models.networks.tft import TFT
from outsample.models.networks.trainer import Network, fit_candidates
from outsample.models.protocols import Training

BUILT_IN = [LSTM, TFT, NBeats, InterpretableNBeats]


@pytest.fixture(autouse=True)
def one_thread():
    """As in a job: threads split arrays by their size, and so change the rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


class Recurrent(nn.Module):
    """A user's module, with buffers and dropout."""

    def __init__(self, n_features, cell=nn.GRU):
        super().__init__()
        self.cell = cell(n_features, 6, batch_first=True)
        self.head = nn.Sequential(nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, 1))

    def forward(self, inputs):
        return self.head(self.cell(inputs)[0][:, -1])


class Dense(nn.Module):
    def __init__(self, n_features, lookback, finish=torch.squeeze):
        super().__init__()
        self.layer, self.finish = nn.Linear(n_features * lookback, 1), finish

    def forward(self, inputs):
        return self.finish(self.layer(inputs.flatten(1)))


def training(count, seed=0, features=3, lookback=4, held_out=0, noise=0.0):
    """Windows whose target is the first feature of the oldest step."""
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(count + held_out, lookback, features))
    target = inputs[:, 0, 0] + noise * random.normal(size=len(inputs))
    validation = (inputs[count:], target[count:]) if held_out else None
    return Training(inputs[:count], target[:count], seed, validation)


def state(module):
    return torch.cat([values.flatten() for values in module.state_dict().values()]).numpy()


def error(fitted, inputs, target):
    return np.mean((fitted.predict(inputs) - target) ** 2)


@pytest.mark.parametrize("aim", ["mean", "median"])
@pytest.mark.parametrize(
    ("hidden", "layers", "decay", "stacked"),
    [(16, 1, 0.0, True), (5, 2, 0.01, True), (72, 1, 0.01, False)],
)
def test_lstm_matches_torch_with_adam_after_100_steps(hidden, layers, decay, stacked, aim):
    sizes = {"hidden": hidden, "layers": layers, "dropout": 0}
    network = Network(LSTM, epochs=20, batch_size=8, weight_decay=decay, aim=aim, **sizes)
    loss = {"mean": nn.functional.mse_loss, "median": nn.functional.l1_loss}[aim]
    # Five or more batches an epoch: whole, short, and with a lone last sample.
    trainings = [training(count, seed=count) for count in (35, 48, 40, 41)]
    for each, fitted in zip(trainings, network.fit_stack(trainings), strict=True):
        start = network.build(each)
        assert bool(stack_size(start, 8, 4)) == stacked
        lstm, dense = nn.LSTM(3, hidden, layers, batch_first=True), nn.Linear(hidden, 1)
        lstm.load_state_dict(start.lstm.state_dict())
        dense.load_state_dict(start.output.state_dict())
        both = nn.ModuleList([lstm, dense])
        adam = torch.optim.Adam(both.parameters(), lr=0.005, weight_decay=decay)
        inputs, target = torch.tensor(each.inputs).float(), torch.tensor(each.target).float()
        orders = epoch_orders(each.seed, len(target), 8)
        for _ in range(20):
            for rows in torch.tensor(next(orders)).split(8):
                adam.zero_grad()
                output = dense(lstm(inputs[rows])[0][:, -1])[:, 0]
                loss(output, target[rows]).backward()
                adam.step()
        assert np.abs(state(both) - state(start)).max() > 0.05
        assert np.abs(state(both) - state(fitted.module)).max() < 1e-4
        expected = dense(lstm(inputs)[0][:, -1])[:, 0].detach().numpy()
        assert fitted.predict(each.inputs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("module", "settings"),
    [
        (LSTM, {"batch_size": 4, "dropout": 0.2}),
        (LSTM, {"batch_size": 7, "hidden": 5, "layers": 2, "weight_decay": 0.01}),
        (LSTM, {"batch_size": 1000, "hidden": 23}),
        (TFT, {"batch_size": 7, "hidden": 5, "heads": 2}),
        (NBeats, {"batch_size": 8, "hidden": 9, "dropout": 0.1}),
        (InterpretableNBeats, {"batch_size": 1000, "hidden": 16}),
        (Recurrent, {"batch_size": 8}),
        (Recurrent, {"batch_size": 8, "cell": nn.LSTM}),
    ],
)
def test_each_member_equals_itself_fitted_alone_bit_for_bit(module, settings):
    trainings = [
        training(count, seed, features, held_out=held_out, noise=0.3)
        for seed, (count, features, held_out) in enumerate(
            [(17, 3, 9), (30, 3, 2), (9, 2, 0), (25, 3, 40), (12, 3, 0), (41, 3, 0), (20, 3, 5)]
        )
    ]
    network = Network(module, epochs=8, patience=2, learning_rate=0.05, **settings)
    stack = network.fit_stack(trainings)
    assert len({fitted.stopped.get("epochs") for fitted in stack}) > 2
    for each, fitted in zip(trainings, stack, strict=True):
        (alone,) = network.fit_stack([each])
        assert alone.stopped == fitted.stopped
        assert np.array_equal(state(alone.module), state(fitted.module))


@pytest.mark.parametrize("module", BUILT_IN)
@pytest.mark.parametrize("seed", range(4))
def test_at_any_shape_neither_stack_mates_nor_other_rows_change_a_bit(module, seed):
    random = np.random.default_rng(seed)
    columns = [Feature("lag", "lag", "target")]
    for name, role in zip("abcd", random.choice(["past", "known", "static"], 4), strict=True):
        columns += [Feature(name, name, role)] * random.integers(4)
    shape = {"features": len(columns), "lookback": random.choice([1, 2, 5, 12])}
    trainings = [
        replace(training(count, count, held_out=9, **shape), columns=tuple(columns))
        for count in (65, 70, 90)
    ]
    hidden, batch_size = random.integers(2, 24, 2).tolist()
    network = Network(module, epochs=1, hidden=hidden, batch_size=2 * batch_size + 1, dropout=0.2)
    fitted, (alone,) = network.fit_stack(trainings)[1], network.fit_stack(trainings[1:2])
    assert np.array_equal(state(alone.module), state(fitted.module))
    inputs, order = training(150, **shape).inputs, random.permutation(150)
    for rows in (order, order[:1], order[:0]):
        assert np.array_equal(fitted.predict(inputs[rows]), alone.predict(inputs)[rows])


@pytest.fixture
def stack_sizes(monkeypatch):
    sizes, stack = [], trainer.Stack
    monkeypatch.setattr(trainer, "Stack", lambda m, *rest: sizes.append(len(m)) or stack(m, *rest))
    return sizes


@pytest.mark.parametrize("module", BUILT_IN)
def test_candidates_of_one_shape_share_a_stack_and_equal_their_own_fits(module, stack_sizes):
    base = {"epochs": 3, "patience": 1, "hidden": 8, "dropout": 0.0}
    changes = [{}, {"hidden": 4}, {"learning_rate": 0.05}, {"dropout": 0.3}, {"weight_decay": 0.1}]
    networks = [Network(module, **base | change) for change in [*changes, {"epochs": 1}]]
    trainings = [training(count, count, held_out=6, noise=0.5) for count in (20, 45)]
    together = fit_candidates(networks, trainings)
    assert stack_sizes == [8, 2, 2]
    assert len({state(own[1].module).tobytes() for own in together[:5]}) == 5
    for network, own in zip(networks, together, strict=True):
        for fitted, expected in zip(own, network.fit_stack(trainings), strict=True):
            assert fitted.stopped == expected.stopped
            assert np.array_equal(state(fitted.module), state(expected.module))


@pytest.mark.parametrize("module", BUILT_IN)
def test_a_fitted_network_survives_pickling_and_is_a_plain_module(module):
    each = training(20)
    (fitted,) = Network(module, epochs=1).fit_stack([each])
    copy = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(copy.predict(each.inputs), fitted.predict(each.inputs))
    direct = copy.module(torch.tensor(each.inputs).float()).detach().numpy()
    assert direct == pytest.approx(fitted.predict(each.inputs), abs=1e-5)


def test_the_memory_bound_splits_a_stack_without_changing_results(monkeypatch, stack_sizes):
    network, trainings = Network(LSTM, epochs=2), [training(20 + n, n) for n in range(5)]
    whole = network.fit_stack(trainings)
    monkeypatch.setattr(trainer, "STACK_BYTES", 100_000)
    for one, other in zip(whole, network.fit_stack(trainings), strict=True):
        assert np.array_equal(state(one.module), state(other.module))
    assert stack_sizes == [5, 2, 2, 1]


@pytest.mark.parametrize("module", BUILT_IN)
def test_a_member_that_diverges_leaves_the_others_alone(module):
    network, good = Network(module, epochs=3), training(20, held_out=5)
    broken = replace(good, target=good.target * np.nan)
    _, beside = network.fit_stack([broken, good])
    assert np.array_equal(state(beside.module), state(network.fit_stack([good])[0].module))


@pytest.mark.parametrize("module", [LSTM, Recurrent])
def test_only_the_seed_decides_and_torchs_stream_is_left_as_found(module):
    network, each, found = Network(module, epochs=2), training(20), []
    with torch.random.fork_rng():
        for outer, seed in [(1, 5), (2, 5), (2, 2**63)]:
            before = torch.manual_seed(outer).get_state()
            found.append(network.fit_stack([replace(each, seed=seed)])[0].predict(each.inputs))
            assert torch.equal(torch.get_rng_state(), before)
    assert np.array_equal(found[0], found[1])
    assert not np.allclose(found[1], found[2])


@pytest.mark.parametrize("module", [LSTM, Recurrent])
def test_early_stopping_keeps_the_best_epoch_before_patience_ran_out(module):
    each = training(24, held_out=21, noise=1)
    settings = {"learning_rate": 0.02, "batch_size": 8, "patience": 3}
    plain, losses = [], []
    while not losses or len(losses) - 1 - np.argmin(losses) < 3:
        network = Network(module, epochs=len(losses) + 1, **settings)
        plain += network.fit_stack([replace(each, validation=None)])
        losses.append(error(plain[-1], *each.validation))
    best = np.argmin(losses)
    # Without stopping, this many epochs would never finish.
    (fitted,) = Network(module, epochs=10**9, **settings).fit_stack([each])
    assert (fitted.stopped, plain[best].stopped) == ({"epochs": best + 1}, {})
    assert np.array_equal(state(fitted.module), state(plain[best].module))


@pytest.mark.parametrize("module", [LSTM, NBeats, InterpretableNBeats, Dense])
def test_a_network_aims_at_the_mean_unless_told_the_median(module):
    # An exponential distribution has mean 1 and median ln 2.
    target = np.random.default_rng(0).exponential(size=6000)
    inputs = np.zeros((6000, 2, 1))
    each = Training(inputs[:4000], target[:4000], 0, (inputs[4000:], target[4000:]))
    settings = {"batch_size": 200, "learning_rate": 0.01, "epochs": 20}
    networks = [Network(module, **settings), Network(module, aim="median", **settings)]
    found = [fitted.predict(inputs[:1])[0] for (fitted,) in fit_candidates(networks, [each])]
    assert found == pytest.approx([1, np.log(2)], abs=0.08)


@pytest.mark.parametrize("model", ["lstm", "nbeats", "nbeats_interpretable"])
def test_a_built_in_network_aims_where_the_metric_does(model):
    frame = numbered(np.random.default_rng(0).exponential(size=3000))
    keys = {"dataset.learn": "level", "model.lookback": 1, "model.epochs": 5}
    runs = [evaluate(frame, [model], "holdout", keys, metric=name) for name in ("rmse", "mae")]
    found = [rows_of(run.predictions, model=model)["predicted"].mean() for run in runs]
    assert found == pytest.approx([1, np.log(2)], abs=0.12)


def test_lstm_learns_a_function_that_needs_memory():
    (fitted,) = Network(LSTM).fit_stack([training(300, lookback=6)])
    unseen = training(200, seed=1, lookback=6)
    assert error(fitted, unseen.inputs, unseen.target) < 0.1 * unseen.target.var()


def test_stacked_dropout_drops_at_its_rate_and_keeps_the_mean():
    seen = []

    class Spy(LSTM):
        def forward_stack(self, members, inputs):
            seen.append(members.drop(torch.ones(len(inputs), 10_000)).numpy())
            return super().forward_stack(members, inputs)

    Network(Spy, epochs=1, dropout=0.2).fit_stack([training(8, seed) for seed in (0, 1)])
    assert (seen[0] == 0).mean(1) == pytest.approx([0.2, 0.2], abs=0.02)
    assert seen[0].mean(1) == pytest.approx([1, 1], abs=0.02)
    assert not np.array_equal(*seen[0])


def test_every_epoch_shuffles_all_samples():
    orders = epoch_orders(0, 22, 4)
    first, second = next(orders), next(orders)
    assert sorted(first) == sorted(second) == list(range(22))
    assert list(first) != list(second)


def test_a_users_module_gets_its_shape_and_learns():
    (fitted,) = Network(Dense, learning_rate=0.05, batch_size=8).fit_stack([training(65)])
    assert fitted.module.layer.weight[0].tolist() == pytest.approx([1] + [0] * 11, abs=0.01)


def test_lazy_unused_and_frozen_layers_work_and_frozen_ones_stay():
    class Partly(nn.Module):
        def __init__(self):
            super().__init__()
            self.frozen = nn.Linear(3, 3).requires_grad_(False)
            self.unused, self.lazy = nn.Linear(2, 2), nn.LazyLinear(1)

        def forward(self, inputs):
            return self.lazy(self.frozen(inputs).flatten(1))

    network, each = Network(Partly, epochs=2, weight_decay=0.1), training(20)
    start, end = network.build(each), network.fit_stack([each])[0].module
    assert torch.equal(start.frozen.weight, end.frozen.weight)
    assert not torch.equal(start.lazy.weight, end.lazy.weight)


@pytest.mark.parametrize("module", [LSTM, TFT, NBeats])
def test_a_subclass_is_trained_through_its_own_forward(module):
    class Negated(module):
        def forward(self, inputs):
            return -super().forward(inputs)

    each = training(64, lookback=1)
    (fitted,) = Network(Negated, learning_rate=0.02).fit_stack([each])
    assert error(fitted, each.inputs, each.target) < 0.1


def test_a_prediction_ignores_other_rows_even_if_the_module_mixes_them():
    each = training(20)
    (fitted,) = Network(Dense, epochs=1, finish=lambda y: y + y.mean()).fit_stack([each])
    assert np.array_equal(fitted.predict(each.inputs)[3:8], fitted.predict(each.inputs[3:8]))


@pytest.mark.parametrize(
    ("finish", "found"),
    [(lambda y: y.repeat(1, 2), r"\(20, 2\)"), (torch.mean, r"\(\)"), (lambda y: (y,), "a tuple")],
)
def test_a_wrong_output_shape_is_refused(finish, found):
    with pytest.raises(InputError, match=f"Dense.forward returned {found}"):
        Network(Dense, finish=finish).fit_stack([training(20)])


@pytest.mark.parametrize(
    "setting",
    [{"epochs": 0}, {"batch_size": 0}, {"learning_rate": -1}, {"dropout": 1}, {"aim": "mode"}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Network(LSTM, **setting).fit_stack([training(8)])
