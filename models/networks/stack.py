"""Modules of one shape that take Adam steps together, each as it would alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError

Dropout = Callable[[Tensor, float], Tensor]
"""Drops values of a tensor (member × ...) at a rate, from each member's own random stream."""

BETAS = (0.9, 0.999)
EPSILON = 1e-8
# Torch rounds the odd values at the end of an array differently from the rest. Rows padded to
# whole vectors have no such end, so a member's arithmetic is the same anywhere in a stack.
ALIGNMENT = 64
# Matrix products likewise round by where in memory a matrix starts.
BATCH_ALIGNMENT = 4


class Stackable(Protocol):
    """What a module adds to be trained in stacks. It has no buffers and no frozen parameters."""

    def stack_size(self, batch: int, lookback: int) -> int:
        """The most members worth stacking, or 0 where `forward` is faster."""

    def forward_stack(self, weights: Mapping[str, Tensor], inputs: Tensor, drop: Dropout) -> Tensor:
        """`forward` for all members: member × batch × step × feature to member × batch.

        `weights` holds each parameter by its name, with the members as a first dimension.
        """


def stack_size(module: nn.Module, batch: int, lookback: int) -> int:
    """The most members of a stack of such modules, or 0 if each trains through `forward`."""
    # An inherited `forward_stack` would ignore whatever a subclass changed.
    if "forward_stack" not in vars(type(module)):
        return 0
    stackable: Stackable = module  # type: ignore[assignment]
    return stackable.stack_size(batch, lookback)


def checked_forward(module: nn.Module, inputs: Tensor) -> Tensor:
    """The module's output for batch × step × feature, as one value per sample."""
    output = module(inputs)
    count = len(inputs)
    found = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    # `squeeze()` leaves a scalar for a batch of one.
    if found not in ((count,), (count, 1)) and (found, count) != ((), 1):
        raise InputError(
            f"{type(module).__name__}.forward returned {found} for inputs of shape "
            f"{tuple(inputs.shape)} (batch, step, feature). Return a tensor with one value per "
            f"sample, of shape ({count},) or ({count}, 1)."
        )
    return output.reshape(count)


class Stack:
    """The weights and Adam state of its members, one row each.

    A batch for k members goes to the first k rows, and leaves the others untouched. Unless it is
    `stacked`, it has one member, which runs its own `forward` on torch's global random stream.
    """

    def __init__(
        self, modules: Sequence[nn.Module], streams: Sequence[np.random.Generator], stacked: bool
    ):
        self.modules, self.streams, self.stacked = list(modules), list(streams), stacked
        self.shapes = {name: value.shape for name, value in _trainable(modules[0]).items()}
        self.sizes = [shape.numel() for shape in self.shapes.values()]
        self.sizes.append(-sum(self.sizes) % ALIGNMENT)
        padding = torch.zeros(self.sizes[-1])
        with torch.no_grad():
            rows = [[*map(torch.flatten, _trainable(m).values()), padding] for m in modules]
            self.weights = torch.stack([torch.cat(row) for row in rows])
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = np.zeros((len(modules), 1))
        if not stacked:
            self._share(0, self.weights[0])

    def step(
        self, inputs: Tensor, target: Tensor, counts: Tensor, rate: float, decay: float
    ) -> None:
        """One Adam step on mean squared error. A member's batch is its first `counts` samples."""
        if self.stacked:
            weights = self.weights[: len(inputs)].requires_grad_()
            output = self._forward_stack(weights, inputs, self._drop)
            shares = (torch.arange(target.shape[1]) < counts[:, None]) / counts[:, None]
            loss = ((output - target).square() * shares).sum()
            (gradient,) = torch.autograd.grad(loss, weights)
        else:
            module, count = self.modules[0], int(counts)
            output = checked_forward(module.train(), inputs[0, :count])
            loss = nn.functional.mse_loss(output, target[0, :count])
            parameters = list(_trainable(module).values())
            parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
            gradient = torch.cat([*map(torch.flatten, parts), torch.zeros(self.sizes[-1])])[None]
        self._adam(gradient, rate, decay)

    @torch.no_grad()
    def predict(self, inputs: Tensor) -> Tensor:
        """Member × batch, without dropout, for inputs to every member."""
        if self.stacked:
            return self._forward_stack(self.weights, inputs, lambda values, rate: values)
        return checked_forward(self.modules[0].eval(), inputs[0])[None]

    def snapshot(self, row: int) -> list[Tensor]:
        """A copy of one member's weights and buffers."""
        buffers = () if self.stacked else self.modules[row].buffers()
        return [values.detach().clone() for values in (self.weights[row], *buffers)]

    def release(self, snapshots: Mapping[int, list[Tensor]]) -> None:
        """Remove these rows, and leave each one's module holding its snapshot."""
        for row, (weights, *buffers) in snapshots.items():
            self._share(row, weights)
            for buffer, saved in zip(self.modules[row].eval().buffers(), buffers, strict=True):
                buffer.data = saved
        kept = [row for row in range(len(self.modules)) if row not in snapshots]
        self.modules = [self.modules[row] for row in kept]
        self.streams = [self.streams[row] for row in kept]
        self.weights, self.steps = self.weights[kept], self.steps[kept]
        self.mean, self.square = self.mean[kept], self.square[kept]

    def _share(self, row: int, weights: Tensor) -> None:
        """Make a module's parameters views of one flat tensor."""
        parameters = _trainable(self.modules[row]).values()
        for parameter, part in zip(parameters, weights.split(self.sizes)[:-1], strict=True):
            parameter.data = part.view_as(parameter)

    def _forward_stack(self, weights: Tensor, inputs: Tensor, drop: Dropout) -> Tensor:
        parts = zip(self.shapes.items(), weights.split(self.sizes, 1)[:-1], strict=True)
        named = {name: part.view(-1, *shape) for (name, shape), part in parts}
        module: Stackable = self.modules[0]  # type: ignore[assignment]
        batch = inputs.shape[1]
        if extra := -batch % BATCH_ALIGNMENT:
            inputs = nn.functional.pad(inputs, (0, 0, 0, 0, 0, extra))
        return module.forward_stack(named, inputs, drop)[:, :batch]

    def _drop(self, values: Tensor, rate: float) -> Tensor:
        if not rate:
            return values
        draws = np.empty(values.shape, np.float32)
        for stream, row in zip(self.streams, draws.reshape(len(draws), -1), strict=False):
            stream.random(dtype=np.float32, out=row)
        return values * torch.from_numpy(draws).ge_(rate).div_(1 - rate)

    def _adam(self, gradient: Tensor, rate: float, decay: float) -> None:
        """`torch.optim.Adam`'s update, with a step count per member."""
        weights, mean, square = (
            state[: len(gradient)] for state in (self.weights, self.mean, self.square)
        )
        steps = self.steps[: len(gradient)]
        steps += 1
        first, second = torch.from_numpy(1 - np.power(BETAS, steps)).float().split(1, 1)
        if decay:
            gradient.add_(weights, alpha=decay)
        mean.lerp_(gradient, 1 - BETAS[0])
        square.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        divisor = torch.div(square, second, out=gradient).sqrt_().add_(EPSILON).mul_(first)
        weights.addcdiv_(mean, divisor, value=-rate)


def _trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: value for name, value in module.named_parameters() if value.requires_grad}
