"""Shuffle and batch the samples of several networks that are trained together."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from outsample.data_contracts.arrays import Floats
from outsample.models.networks.stack import Stack
from outsample.models.networks.streams import ORDER, stream


def epoch_orders(seed: int, count: int, batch_size: int) -> Iterator[NDArray[np.intp]]:
    """Yield, without end, a shuffled order of `count` samples for each epoch.

    Batches are consecutive slices of an order. If the last would hold a lone sample, the first
    sample is repeated at the end.
    """
    random = stream(seed, ORDER)
    # Batch normalisation refuses a batch of one, so a lone last sample is paired with the first.
    lone = count > batch_size and count % batch_size == 1
    while True:
        order = random.permutation(count)
        yield np.append(order, order[0]) if lone else order


class SamplePool:
    """Hold the samples of several networks that train together, and serve padded batches.

    `parts` has the inputs and target of each network, which is called a member. Every batch has
    `width` samples per member.
    """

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
        """Yield (inputs, target, counts) batches for several networks that train together.

        `orders` maps each network's index to the order in which to serve its samples. Each tensor
        has a row per network. Rows are padded to `self.width` samples, and `counts` says how many
        in each row are real.

        Unless `everyone` is true, a network that has run out of samples is left out of later
        batches. For that to work, `orders` must list the networks with the most batches first.
        """
        lengths = np.array([len(order) for order in orders.values()])
        rows = np.zeros((len(orders), -(-lengths.max() // self.width) * self.width), np.int64)
        for row, order in zip(rows, orders.values(), strict=True):
            row[: len(order)] = order
        rows += self.starts[list(orders), None]
        for start in range(0, rows.shape[1], self.width):
            counts = np.clip(lengths - start, 0, self.width)
            members = len(counts) if everyone else np.count_nonzero(counts)
            indices = torch.from_numpy(rows[:members, start : start + self.width])
            yield self.inputs[indices], self.target[indices], torch.from_numpy(counts[:members])

    def losses(self, stack: Stack, members: list[int]) -> Floats:
        """Return each network's total loss on its own samples. `members` has their indices."""
        total = np.zeros(len(members))
        orders = {member: np.arange(self.counts[member]) for member in members}
        for inputs, target, counts in self.batches(orders, everyone=True):
            losses = stack.losses(inputs, target).double()
            total += losses.where(torch.arange(self.width) < counts[:, None], 0).numpy().sum(1)
        return total
