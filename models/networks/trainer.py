"""The trainer that all torch modules share, with seeding and early stopping.

For speed, networks of one shape are trained together in one forward pass, as a "stack".
"""

import inspect
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError
from outsample.models.networks.batches import SamplePool, epoch_orders
from outsample.models.networks.fitted import FittedNetwork
from outsample.models.networks.stack import Learner, Stack
from outsample.models.networks.stackable import Aim, Stackable, require_counts, stack_size
from outsample.models.networks.streams import DROPOUT, WEIGHTS, seeded, stream
from outsample.models.protocols import Training

__all__ = ["FittedNetwork", "Network", "fit_candidates"]

STACK_BYTES = 256 * 2**20
"""The memory limit for the samples, weights and Adam state of networks trained together."""


class Network:
    """Train a torch module with Adam, in shuffled batches. This is a `WindowModel`.

    The loss is the one for `aim`, unless the module is a `Stackable` with `losses` of its own.

    Args:
        module: A module class that maps float32 batch × step × feature to (batch,) or (batch, 1).
        epochs: The most passes over the training samples.
        learning_rate: Adam's learning rate.
        batch_size: Samples per step.
        patience: With validation data, training ends after this many epochs without a better
            loss, and keeps the best weights.
        weight_decay: Adam's L2 penalty.
        aim: "mean" trains on the squared error, and "median" on the absolute error.
        **module_settings: Passed to the module's constructor, which also gets `n_features`,
            `lookback` and `columns` if it names them.
    """

    def __init__(
        self,
        module: type[nn.Module],
        *,
        epochs: int = 50,
        learning_rate: float = 0.005,
        batch_size: int = 32,
        patience: int = 10,
        weight_decay: float = 0.0,
        aim: Aim = "mean",
        **module_settings: Any,
    ):
        require_counts(epochs=epochs, batch_size=batch_size, patience=patience)
        if not (learning_rate > 0 and weight_decay >= 0):
            raise InputError(
                f"learning_rate is {learning_rate} and weight_decay is {weight_decay}. "
                "Set the first above 0, and the second to 0 or more."
            )
        if aim not in get_args(Aim):
            raise InputError(f'aim is "{aim}". Set it to "mean" or "median".')
        self.module, self.module_settings, self.aim = module, module_settings, aim
        self.named = set(inspect.signature(module).parameters)
        self.epochs, self.batch_size, self.patience = epochs, batch_size, patience
        self.learning_rate, self.weight_decay = learning_rate, weight_decay

    def fit_stack(self, trainings: Sequence[Training], /) -> list[FittedNetwork]:
        """Fit one network on each training set. Each comes out as it would if fitted alone.

        Args:
            trainings: The windows, target, seed and optional validation data of each fit.
        """
        return fit_candidates([self], trainings)[0]

    def build(self, training: Training) -> nn.Module:
        """Build the untrained module for a training set, with initial weights from its seed."""
        _, lookback, features = training.inputs.shape
        shape = {"n_features": features, "lookback": lookback, "columns": training.columns}
        settings = self.module_settings | {key: shape[key] for key in shape if key in self.named}
        with seeded(training.seed, WEIGHTS):
            module = self.module(**settings)
            if any(map(nn.parameter.is_lazy, module.parameters())):
                module.eval()(torch.zeros(2, lookback, features))
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise InputError(
                f"{self.module.__name__} has no parameters to train. Assign its layers to "
                "attributes in __init__, and keep lists of them in a torch.nn.ModuleList."
            )
        if isinstance(module, Stackable):
            module.aim = self.aim
        return module


def fit_candidates(
    networks: Sequence[Network], trainings: Sequence[Training]
) -> list[list[FittedNetwork]]:
    """Fit every network on every training set.

    Networks that differ only in learning rate, weight decay or dropout are trained together.

    Args:
        networks: The candidates, such as those of a hyperparameter search.
        trainings: The data and seed of each fit.

    Returns:
        For each network, a list equal to what `network.fit_stack(trainings)` gives.
    """
    shared = [_shared_settings(network) for network in networks]
    kinds = [shared.index(settings) for settings in shared]
    groups = defaultdict(list)
    # Longest first, so that the members with batches left in an epoch are the first rows.
    for index, training in sorted(enumerate(trainings), key=lambda pair: -len(pair[1].target)):
        if not len(training.target):
            raise InputError("A network has no samples to train on. Lower its lookback.")
        for candidate, network in enumerate(networks):
            groups[kinds[candidate], _shape(network, training)].append((candidate, index))

    fitted: dict[tuple[int, int], FittedNetwork] = {}
    for keys in groups.values():
        fits = [(networks[candidate], trainings[index]) for candidate, index in keys]
        fitted.update(zip(keys, _fit_alike(fits), strict=True))
    return [[fitted[row, col] for col in range(len(trainings))] for row in range(len(networks))]


def _shared_settings(network: Network) -> object:
    """Return the settings that must be equal for two networks to be trained together."""
    if not issubclass(network.module, Stackable):
        return network
    settings = network.module_settings | {"dropout": None, "aim": network.aim}
    return network.module, network.epochs, network.batch_size, network.patience, settings


def _shape(network: Network, training: Training) -> Hashable:
    """Return the shapes and column roles that must be equal for two fits to be trained together."""
    columns = training.columns if "columns" in network.named else ()
    return (
        _width(network, training),
        training.inputs.shape[1:],
        _validation_count(training) > 0,
        tuple((column.source, column.role) for column in columns),
    )


def _width(network: Network, training: Training) -> int:
    """Return the number of samples that each of this fit's batches is padded to.

    It depends only on this fit, so training it together with other fits does not change it.
    """
    return min(network.batch_size, max(32, 1 << (len(training.target) - 1).bit_length()))


def _fit_alike(fits: Sequence[tuple[Network, Training]]) -> Iterator[FittedNetwork]:
    """Train networks that have the same architecture, and yield them in the order of `fits`.

    For speed they are trained in groups. A group's size is limited by what the module says is worth
    training at once, and by a memory budget of `STACK_BYTES`.
    """
    network, first = fits[0]
    module, width = network.build(first), _width(network, first)
    worthwhile = stack_size(module, width, first.inputs.shape[1])
    largest = max(_bytes(module, training) for _, training in fits)
    size = max(1, min(worthwhile, STACK_BYTES // largest))
    for chunk in np.array_split(range(len(fits)), -(-len(fits) // size)):
        yield from _train([fits[index] for index in chunk], width, worthwhile > 0)


@dataclass
class _Member:
    """The state of one network in training: each epoch's sample order, and its best epoch."""

    index: int
    orders: Iterator[NDArray[np.intp]]
    loss: float = np.inf
    epoch: int = 0
    best: list[Tensor] = field(default_factory=list)


def _train(
    fits: Sequence[tuple[Network, Training]], width: int, stacked: bool
) -> list[FittedNetwork]:
    """Train a network for each of `fits`, all together, and return the trained networks in order.

    With validation data, each network stops on its own once its loss no longer improves. Batches
    are padded to `width` samples. If `stacked` is true, the networks run in one `forward_stack`
    pass. Otherwise `fits` must hold just one fit, which runs through its module's `forward`.
    """
    network = fits[0][0]
    trainings = [training for _, training in fits]
    learners = [
        Learner(net.build(data), stream(data.seed, DROPOUT), net.learning_rate, net.weight_decay)
        for net, data in fits
    ]
    stack = Stack(learners, stacked, network.aim)
    samples = SamplePool([(data.inputs, data.target) for data in trainings], width)
    held_out = [data.validation for data in trainings if data.validation is not None]
    validation = SamplePool(held_out, width) if _validation_count(trainings[0]) else None
    members = active = [
        _Member(index, epoch_orders(data.seed, len(data.target), network.batch_size))
        for index, data in enumerate(trainings)
    ]
    # Only a member that is alone draws from torch's stream.
    with seeded(trainings[0].seed, DROPOUT), torch.enable_grad():
        for epoch in range(1, network.epochs + 1):
            for batch in samples.batches({fit.index: next(fit.orders) for fit in active}):
                stack.step(*batch)
            if validation is None:
                continue
            losses = validation.losses(stack, [fit.index for fit in active])
            for row, (fit, loss) in enumerate(zip(active, losses, strict=True)):
                if loss < fit.loss or epoch == 1:
                    fit.loss, fit.epoch, fit.best = loss, epoch, stack.snapshot(row)
            done = [epoch - fit.epoch >= network.patience for fit in active]
            if any(done):
                stack.release({row: fit.best for row, fit in enumerate(active) if done[row]})
                active = [fit for row, fit in enumerate(active) if not done[row]]
            if not active:
                break
    stack.release({row: fit.best or stack.snapshot(row) for row, fit in enumerate(active)})
    return [
        FittedNetwork(learner.module, {"epochs": fit.epoch} if validation else {})
        for learner, fit in zip(learners, members, strict=True)
    ]


def _validation_count(training: Training) -> int:
    return 0 if training.validation is None else len(training.validation[1])


def _bytes(module: nn.Module, training: Training) -> int:
    """Estimate the bytes to train one network: its samples, and eight copies of its weights."""
    samples = (len(training.target) + _validation_count(training)) * (training.inputs[0].size + 1)
    return 4 * (samples + 8 * sum(parameter.numel() for parameter in module.parameters()))
