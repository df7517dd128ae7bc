"""The samples of a stack's members, in batches."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from outsample.data_contracts.arrays import Floats
from outsample.models.networks.stack import Stack
from outsample.models.networks.streams import ORDER, stream


def epoch_orders(seed: int, count: int, batch_size: int) -> Iterator[NDArray[np.intp]]:
    """The order of the samples in each epoch. Batches are consecutive runs of it."""
    random = stream(seed, ORDER)
    # Batch normalisation refuses a batch of one, so a lone last sample is paired with the first.
    lone = count > batch_size and count % batch_size == 1
    while True:
        order = random.permutation(count)
        yield np.append(order, order[0]) if lone else order


class Pool:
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
        """Each member's total loss on its own samples."""
        total = np.zeros(len(members))
        orders = {member: np.arange(self.counts[member]) for member in members}
        for inputs, target, counts in self.batches(orders, everyone=True):
            losses = stack.losses(inputs, target).double()
            total += losses.where(torch.arange(self.width) < counts[:, None], 0).numpy().sum(1)
        return total
