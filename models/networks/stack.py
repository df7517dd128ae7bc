"""Train several networks of one shape as a stack: together, but each as it would train alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError
from outsample.models.networks.stackable import (
    Aim,
    Members,
    Stackable,
    padded,
    point_losses,
    samples_last,
)

BETAS = (0.9, 0.999)
EPSILON = 1e-8
# Torch rounds the odd values at the end of an array differently from the rest. Rows padded to
# whole vectors have no such end, so a member's arithmetic is the same anywhere in a stack.
ALIGNMENT = 64
DRAWS = 2**16
"""The number of distinct random values that a dropout mask is drawn from.

Drawing 16 bits per value is several times quicker than drawing floats.
"""


@dataclass(frozen=True)
class Learner:
    """One of several networks that train together: its module, and its training settings."""

    module: nn.Module
    stream: np.random.Generator
    """The random stream for its dropout."""
    learning_rate: float
    weight_decay: float


def checked_forward(module: nn.Module, inputs: Tensor) -> Tensor:
    """Run the module on batch × step × feature, and return one value per sample.

    Raises `InputError` if the module's output has another shape.
    """
    output = module(inputs)
    count = len(inputs)
    shape = tuple(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
    # `squeeze()` leaves a scalar for a batch of one.
    if shape not in ((count,), (count, 1)) and (shape, count) != ((), 1):
        raise InputError(
            f"{type(module).__name__}.forward returned {shape} for inputs of shape "
            f"{tuple(inputs.shape)} (batch, step, feature). Return a tensor with one value per "
            f"sample, of shape ({count},) or ({count}, 1)."
        )
    return output.reshape(count)


class Stack:
    """Train several networks of one architecture together, with the Adam optimizer.

    Each network's weights are flattened into one row of a shared matrix. A batch with data for k
    networks updates only the first k rows. If `stacked` is false, there is just one network, which
    runs through its own `forward` method and uses torch's global random generator. Its loss is then
    the squared error if `aim` is `mean`, and the absolute error if it is `median`.
    """

    def __init__(self, learners: Sequence[Learner], stacked: bool, aim: Aim):
        self.learners, self.aim = list(learners), aim
        modules = [learner.module for learner in learners]
        first = modules[0]
        self.stackable = first if stacked and isinstance(first, Stackable) else None
        self.parameters = _trainable(first)
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.sizes.append(-sum(self.sizes) % ALIGNMENT)
        padding = torch.zeros(self.sizes[-1])
        with torch.no_grad():
            rows = [[*map(torch.flatten, _trainable(m)), padding] for m in modules]
            self.weights = torch.stack([torch.cat(row) for row in rows])
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = np.zeros((len(modules), 1))
        if not stacked:
            self._share(0, self.weights[0])

    def step(self, inputs: Tensor, target: Tensor, counts: Tensor) -> None:
        """Take one Adam step for each network in the batch, on its mean loss.

        `counts` gives each network's number of real samples. The rest of its batch is padding.
        """
        if self.stackable is not None:
            weights = self.weights[: len(inputs)].requires_grad_()
            drop = partial(self._drop, count=len(inputs))
            losses = self._stack_losses(self.stackable, weights, inputs, target, drop)
            shares = (torch.arange(target.shape[1]) < counts[:, None]) / counts[:, None]
            (gradient,) = torch.autograd.grad((losses * shares).sum(), weights)
        else:
            module, count = self.learners[0].module, int(counts)
            output = checked_forward(module.train(), inputs[0, :count])
            mean_loss = nn.functional.l1_loss if self.aim == "median" else nn.functional.mse_loss
            loss = mean_loss(output, target[0, :count])
            parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            gradient = torch.cat([*map(torch.flatten, parts), torch.zeros(self.sizes[-1])])[None]
        self._adam(gradient.detach())  # In torch 2.7, an unused layer's zeros ask for a gradient.

    @torch.no_grad()
    def losses(self, inputs: Tensor, target: Tensor) -> Tensor:
        """Return losses without dropout, as network × sample. Every network must have inputs."""
        if self.stackable is not None:
            return self._stack_losses(self.stackable, self.weights, inputs, target, lambda x: x)
        output = checked_forward(self.learners[0].module.eval(), inputs[0])
        return point_losses(output - target, self.aim)

    def snapshot(self, row: int) -> list[Tensor]:
        """Return a copy of the weights and buffers of the network at index `row`."""
        buffers = self.learners[row].module.buffers() if self.stackable is None else ()
        return [values.detach().clone() for values in (self.weights[row], *buffers)]

    def release(self, snapshots: Mapping[int, list[Tensor]]) -> None:
        """Stop training some of the networks, and load their final weights into their modules.

        `snapshots` maps the index of each such network to a result of `snapshot`.
        """
        for row, (weights, *buffers) in snapshots.items():
            self._share(row, weights)
            module = self.learners[row].module.eval()
            for buffer, saved in zip(module.buffers(), buffers, strict=True):
                buffer.data = saved
        remaining = [row for row in range(len(self.learners)) if row not in snapshots]
        self.learners = [self.learners[row] for row in remaining]
        self.weights, self.steps = self.weights[remaining], self.steps[remaining]
        self.mean, self.square = self.mean[remaining], self.square[remaining]

    def _share(self, row: int, weights: Tensor) -> None:
        """Make the parameters of network number `row` use the flat tensor `weights` as storage.

        An in-place update of `weights` then updates the network's module too.
        """
        parameters = _trainable(self.learners[row].module)
        for parameter, part in zip(parameters, weights.split(self.sizes)[:-1], strict=True):
            parameter.data = part.view_as(parameter)

    def _stack_losses(
        self,
        module: Stackable,
        weights: Tensor,
        inputs: Tensor,
        target: Tensor,
        drop: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """Run several networks in one forward pass, and return their losses as network × sample.

        `module` gives their architecture, each row of `weights` holds one network's flattened
        weights, and `drop` is the function that applies dropout.
        """
        parts = zip(self.parameters, weights.split(self.sizes, 1)[:-1], strict=True)
        members = Members({param: part.view(-1, *param.shape) for param, part in parts}, drop)
        outputs = module.forward_stack(members, samples_last(inputs, module.alignment))
        return module.losses(outputs, padded(target, module.alignment))[:, : target.shape[1]]

    def _drop(self, values: Tensor, count: int) -> Tensor:
        """Apply dropout for the first `count` networks, each with its own rate and generator."""
        learners = self.learners[:count]
        rates = np.array([[learner.module.dropout] for learner in learners])
        if not rates.any():
            return values
        size = values.numel() // count
        bits = [learner.stream.bit_generator.random_raw(-(-size // 4)) for learner in learners]
        mask = np.array(bits).view(np.uint16)[:, :size] >= (rates * DRAWS).astype(np.uint16)
        factors = mask * (1 / (1 - rates)).astype(np.float32)
        return values * torch.from_numpy(factors).view(values.shape)

    def _adam(self, gradient: Tensor) -> None:
        """Apply `torch.optim.Adam`'s update, with each network's own settings and step count."""
        weights, mean, square = (
            state[: len(gradient)] for state in (self.weights, self.mean, self.square)
        )
        steps, learners = self.steps[: len(gradient)], self.learners[: len(gradient)]
        steps += 1
        corrections = 1 - np.power(BETAS, steps)
        corrections[:, 0] /= [learner.learning_rate for learner in learners]
        # Adam's bias corrections. The first is already divided by the learning rate.
        mean_bias, square_bias = torch.from_numpy(corrections).float().split(1, 1)
        decays = [learner.weight_decay for learner in learners]
        if any(decays):
            gradient.addcmul_(weights, torch.tensor(decays)[:, None])
        mean.lerp_(gradient, 1 - BETAS[0])
        square.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        divisor = torch.div(square, square_bias, out=gradient).sqrt_().add_(EPSILON).mul_(mean_bias)
        weights.addcdiv_(mean, divisor, value=-1)


def _trainable(module: nn.Module) -> list[Tensor]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]
