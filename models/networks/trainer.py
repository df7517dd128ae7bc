"""The trainer that every torch module shares: seeded, stopping early, and stacking fits."""

import inspect
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError
from outsample.models.networks.batches import Pool, epoch_orders
from outsample.models.networks.fitted import FittedNetwork
from outsample.models.networks.stack import Learner, Stack
from outsample.models.networks.stackable import Stackable, require_counts, stack_size
from outsample.models.networks.streams import DROPOUT, WEIGHTS, seeded, stream
from outsample.models.protocols import Training

__all__ = ["FittedNetwork", "Network", "fit_candidates"]

STACK_BYTES = 256 * 2**20
"""The most memory for the samples, weights and Adam state of a stack of several members."""


class Network:
    """A `WindowModel` that trains a module with Adam, in shuffled batches.

    The module maps float32 batch × step × feature to (batch,) or (batch, 1). Its constructor gets
    `module_settings`, and `n_features`, `lookback` and `columns` if it names them. The loss is the
    squared error, or a `Stackable`'s own. With validation data, training ends after `patience`
    epochs without a better loss, and keeps the best weights.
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
        **module_settings: Any,
    ):
        require_counts(epochs=epochs, batch_size=batch_size, patience=patience)
        if not (learning_rate > 0 and weight_decay >= 0):
            raise InputError(
                f"learning_rate is {learning_rate} and weight_decay is {weight_decay}. "
                "Set the first above 0, and the second to 0 or more."
            )
        self.module, self.module_settings = module, module_settings
        self.named = set(inspect.signature(module).parameters)
        self.epochs, self.batch_size, self.patience = epochs, batch_size, patience
        self.learning_rate, self.weight_decay = learning_rate, weight_decay

    def fit_stack(self, trainings: Sequence[Training], /) -> list[FittedNetwork]:
        """One fitted network per training, each as it would be if it were fitted alone."""
        return fit_candidates([self], trainings)[0]

    def build(self, training: Training) -> nn.Module:
        """The module with the initial weights of this training."""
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
        return module


def fit_candidates(
    networks: Sequence[Network], trainings: Sequence[Training]
) -> list[list[FittedNetwork]]:
    """Candidate × training, each equal to what `network.fit_stack(trainings)` gives.

    Candidates that differ only in learning rate, weight decay or dropout share stacks.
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
    return [[fitted[row, at] for at in range(len(trainings))] for row in range(len(networks))]


def _shared_settings(network: Network) -> object:
    """What the members of a stack must agree on."""
    if not issubclass(network.module, Stackable):
        return network
    settings = network.module_settings | {"dropout": None}
    return network.module, network.epochs, network.batch_size, network.patience, settings


def _shape(network: Network, training: Training) -> Hashable:
    columns = training.columns if "columns" in network.named else ()
    return (
        _width(network, training),
        training.inputs.shape[1:],
        _validation_count(training) > 0,
        tuple((column.source, column.role) for column in columns),
    )


def _width(network: Network, training: Training) -> int:
    """Batches are padded to a width that follows from the member alone."""
    return min(network.batch_size, max(32, 1 << (len(training.target) - 1).bit_length()))


def _fit_alike(fits: Sequence[tuple[Network, Training]]) -> Iterator[FittedNetwork]:
    """Fits of one shape, in stacks as large as is quick and within the memory bound."""
    network, first = fits[0]
    sample, width = network.build(first), _width(network, first)
    worthwhile = stack_size(sample, width, first.inputs.shape[1])
    largest = max(_bytes(sample, training) for _, training in fits)
    size = max(1, min(worthwhile, STACK_BYTES // largest))
    for chunk in np.array_split(range(len(fits)), -(-len(fits) // size)):
        yield from _train([fits[at] for at in chunk], width, worthwhile > 0)


@dataclass
class _Member:
    """One fit in a stack, and its best epoch so far."""

    index: int
    orders: Iterator[NDArray[np.intp]]
    loss: float = np.inf
    epoch: int = 0
    best: list[Tensor] = field(default_factory=list)


def _train(
    fits: Sequence[tuple[Network, Training]], width: int, stacked: bool
) -> list[FittedNetwork]:
    network, trainings = fits[0][0], [training for _, training in fits]
    learners = [
        Learner(own.build(each), stream(each.seed, DROPOUT), own.learning_rate, own.weight_decay)
        for own, each in fits
    ]
    stack = Stack(learners, stacked)
    samples = Pool([(each.inputs, each.target) for each in trainings], width)
    held_out = [each.validation for each in trainings if each.validation is not None]
    validation = Pool(held_out, width) if _validation_count(trainings[0]) else None
    members = active = [
        _Member(index, epoch_orders(each.seed, len(each.target), network.batch_size))
        for index, each in enumerate(trainings)
    ]
    # Only a member that is alone draws from torch's stream.
    with seeded(trainings[0].seed, DROPOUT), torch.enable_grad():
        for epoch in range(1, network.epochs + 1):
            for batch in samples.batches({each.index: next(each.orders) for each in active}):
                stack.step(*batch)
            if validation is None:
                continue
            losses = validation.losses(stack, [each.index for each in active])
            for row, (member, loss) in enumerate(zip(active, losses, strict=True)):
                if loss < member.loss or epoch == 1:
                    member.loss, member.epoch, member.best = loss, epoch, stack.snapshot(row)
            done = [epoch - each.epoch >= network.patience for each in active]
            if any(done):
                stack.release({row: each.best for row, each in enumerate(active) if done[row]})
                active = [each for row, each in enumerate(active) if not done[row]]
            if not active:
                break
    stack.release({row: each.best or stack.snapshot(row) for row, each in enumerate(active)})
    return [
        FittedNetwork(learner.module, {"epochs": member.epoch} if validation else {})
        for learner, member in zip(learners, members, strict=True)
    ]


def _validation_count(training: Training) -> int:
    return 0 if training.validation is None else len(training.validation[1])


def _bytes(module: nn.Module, training: Training) -> int:
    """One member's float32 samples, and about eight copies of its weights."""
    samples = (len(training.target) + _validation_count(training)) * (training.inputs[0].size + 1)
    return 4 * (samples + 8 * sum(parameter.numel() for parameter in module.parameters()))
