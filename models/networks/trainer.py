"""The trainer that every torch module shares: seeded, stopping early, and stacking fits."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError
from outsample.models.networks.stack import Stack, checked_forward, stack_size
from outsample.models.protocols import Floats, Training

STACK_BYTES = 256 * 2**20
"""The most memory for the samples, weights and Adam state of a stack of several members."""

# The random streams of one seed.
WEIGHTS, ORDER, DROPOUT = range(3)


@dataclass(frozen=True)
class FittedNetwork:
    module: nn.Module
    stopped: dict[str, int]
    """`{"epochs": the best epoch}` if the fit had validation data, else empty."""

    def predict(self, inputs: Floats, /) -> Floats:
        """One value per sample of sample × step × feature."""
        # One at a time: no module can then look at a later sample in its batch, nor round by it.
        rows = torch.from_numpy(np.array(inputs, np.float32, order="C"))
        predicted = np.empty(len(rows))
        with torch.no_grad(), _seeded(0):
            for index in range(len(rows)):
                predicted[index] = checked_forward(self.module, rows[index, None].clone()).item()
        return predicted


class Network:
    """A `WindowModel` that trains a module with Adam on mean squared error, in shuffled batches.

    The module maps float32 batch × step × feature to (batch,) or (batch, 1). Its constructor gets
    `module_settings`, and `n_features` and `lookback` if it names them. With validation data,
    training ends after `patience` epochs without a better loss, and keeps the best weights.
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
        counts = {"epochs": epochs, "batch_size": batch_size, "patience": patience}
        for name, count in counts.items():
            if count < 1:
                raise InputError(f"{name} is {count}. Set it to 1 or more.")
        if not (learning_rate > 0 and weight_decay >= 0):
            raise InputError(
                f"learning_rate is {learning_rate} and weight_decay is {weight_decay}. "
                "Set the first above 0, and the second to 0 or more."
            )
        self.module, self.module_settings = module, module_settings
        self.epochs, self.batch_size, self.patience = epochs, batch_size, patience
        self.learning_rate, self.weight_decay = learning_rate, weight_decay

    def fit_stack(self, trainings: Sequence[Training], /) -> list[FittedNetwork]:
        """One fitted network per training, each as it would be if it were fitted alone."""
        groups = defaultdict(list)
        # Longest first, so that the members with batches left in an epoch are the first rows.
        for index, training in sorted(enumerate(trainings), key=lambda pair: -len(pair[1].target)):
            count, lookback, features = training.inputs.shape
            if not count:
                raise InputError("A network has no samples to train on. Lower its lookback.")
            # Batches are padded to a width that follows from the member alone.
            width = min(self.batch_size, max(32, 1 << (count - 1).bit_length()))
            groups[width, lookback, features, _validation_count(training) > 0].append(index)

        fitted: dict[int, FittedNetwork] = {}
        for (width, lookback, _, _), indices in groups.items():
            sample = self.build(trainings[indices[0]])
            worthwhile = stack_size(sample, width, lookback)
            largest = max(_bytes(sample, trainings[index]) for index in indices)
            size = max(1, min(worthwhile, STACK_BYTES // largest))
            for chunk in np.array_split(indices, -(-len(indices) // size)):
                members = [trainings[index] for index in chunk]
                fitted.update(zip(chunk, self._train(members, width, worthwhile > 0), strict=True))
        return [fitted[index] for index in range(len(trainings))]

    def build(self, training: Training) -> nn.Module:
        """The module with the initial weights of this training."""
        _, lookback, features = training.inputs.shape
        named = inspect.signature(self.module).parameters
        shape = {"n_features": features, "lookback": lookback}
        settings = self.module_settings | {key: shape[key] for key in shape if key in named}
        with _seeded(training.seed, WEIGHTS):
            module = self.module(**settings)
            if any(map(nn.parameter.is_lazy, module.parameters())):
                module.eval()(torch.zeros(2, lookback, features))
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise InputError(
                f"{self.module.__name__} has no parameters to train. Assign its layers to "
                "attributes in __init__, and keep lists of them in a torch.nn.ModuleList."
            )
        return module

    def _train(self, trainings: list[Training], width: int, stacked: bool) -> list[FittedNetwork]:
        modules = [self.build(training) for training in trainings]
        stack = Stack(modules, [_stream(each.seed, DROPOUT) for each in trainings], stacked)
        samples = _Pool([(each.inputs, each.target) for each in trainings], width)
        held_out = [each.validation for each in trainings if each.validation is not None]
        validation = _Pool(held_out, width) if _validation_count(trainings[0]) else None
        members = active = [
            _Member(index, epoch_orders(each.seed, len(each.target), self.batch_size))
            for index, each in enumerate(trainings)
        ]
        # Only a member that is alone draws from torch's stream.
        with _seeded(trainings[0].seed, DROPOUT), torch.enable_grad():
            for epoch in range(1, self.epochs + 1):
                for batch in samples.batches({each.index: next(each.orders) for each in active}):
                    stack.step(*batch, self.learning_rate, self.weight_decay)
                if validation is None:
                    continue
                losses = validation.losses(stack, [each.index for each in active])
                for row, (member, loss) in enumerate(zip(active, losses, strict=True)):
                    if loss < member.loss or epoch == 1:
                        member.loss, member.epoch, member.best = loss, epoch, stack.snapshot(row)
                done = [epoch - each.epoch >= self.patience for each in active]
                if any(done):
                    stack.release({row: each.best for row, each in enumerate(active) if done[row]})
                    active = [each for row, each in enumerate(active) if not done[row]]
                if not active:
                    break
        stack.release({row: each.best or stack.snapshot(row) for row, each in enumerate(active)})
        return [
            FittedNetwork(module, {"epochs": member.epoch} if validation else {})
            for module, member in zip(modules, members, strict=True)
        ]


def fit_candidates(
    networks: Sequence[Network], trainings: Sequence[Training]
) -> list[list[FittedNetwork]]:
    """Candidate × training, each equal to what `network.fit_stack(trainings)` gives."""
    return [network.fit_stack(trainings) for network in networks]


def epoch_orders(seed: int, count: int, batch_size: int) -> Iterator[NDArray[np.intp]]:
    """The order of the samples in each epoch. Batches are consecutive runs of it."""
    stream = _stream(seed, ORDER)
    # Batch normalisation refuses a batch of one, so a lone last sample is paired with the first.
    lone = count > batch_size and count % batch_size == 1
    while True:
        order = stream.permutation(count)
        yield np.append(order, order[0]) if lone else order


@dataclass
class _Member:
    """One fit in a stack, and its best epoch so far."""

    index: int
    orders: Iterator[NDArray[np.intp]]
    loss: float = np.inf
    epoch: int = 0
    best: list[Tensor] = field(default_factory=list)


class _Pool:
    """The samples of all members, end to end, served in batches of one width."""

    def __init__(self, parts: Sequence[tuple[Floats, Floats]], width: int):
        self.inputs, self.target = (
            torch.from_numpy(np.concatenate(arrays, dtype=np.float32))
            for arrays in zip(*parts, strict=True)
        )
        self.counts = np.array([len(target) for _, target in parts])
        self.starts = self.counts.cumsum() - self.counts
        self.width = width

    def batches(
        self, orders: dict[int, NDArray[np.intp]], everyone: bool = False
    ) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Inputs, target (member × width) and how many samples of each member are not padding.

        Members that have run out, which must be the last ones, are left out unless `everyone`.
        """
        left = np.array([len(order) for order in orders.values()])
        rows = np.zeros((len(orders), -(-left.max() // self.width) * self.width), np.int64)
        for row, order in zip(rows, orders.values(), strict=True):
            row[: len(order)] = order
        rows += self.starts[list(orders), None]
        for start in range(0, rows.shape[1], self.width):
            counts = np.clip(left - start, 0, self.width)
            members = len(counts) if everyone else np.count_nonzero(counts)
            chosen = torch.from_numpy(rows[:members, start : start + self.width])
            yield self.inputs[chosen], self.target[chosen], torch.from_numpy(counts[:members])

    def losses(self, stack: Stack, members: list[int]) -> Floats:
        """Each member's sum of squared errors on its own samples."""
        total = np.zeros(len(members))
        orders = {member: np.arange(self.counts[member]) for member in members}
        for inputs, target, counts in self.batches(orders, everyone=True):
            squares = (stack.predict(inputs) - target).double().square()
            total += squares.where(torch.arange(self.width) < counts[:, None], 0).numpy().sum(1)
        return total


def _validation_count(training: Training) -> int:
    return 0 if training.validation is None else len(training.validation[1])


def _bytes(module: nn.Module, training: Training) -> int:
    """One member's float32 samples, and about eight copies of its weights."""
    samples = (len(training.target) + _validation_count(training)) * (training.inputs[0].size + 1)
    return 4 * (samples + 8 * sum(parameter.numel() for parameter in module.parameters()))


def _stream(seed: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose,)))


@contextmanager
def _seeded(seed: int, purpose: int = WEIGHTS) -> Iterator[None]:
    """Seed torch's global stream, which layers draw from, and put it back afterwards."""
    before = torch.get_rng_state()
    torch.default_generator.manual_seed(int(_stream(seed, purpose).integers(2**63)))
    try:
        yield
    finally:
        torch.set_rng_state(before)
