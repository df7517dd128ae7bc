"""Modules whose forward pass is written for many sets of weights at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from torch import Tensor, nn

from outsample.data_contracts.errors import InputError

Outputs = dict[str, Tensor]
"""`predicted` is member × sample. Any other output is member × label × sample."""


@dataclass(frozen=True)
class Members:
    """What the members of a stack differ in."""

    weights: Mapping[Tensor, Tensor]
    """For each parameter of the module, its values with the members as a first dimension."""
    drop: Callable[[Tensor], Tensor]
    """Dropout on member × ..., at each member's own rate and from its own random stream."""


class Stackable(nn.Module):
    """A module that trains in stacks. It has no buffers and no frozen parameters.

    It never mixes samples, and a setting named `dropout` acts only through `Members.drop`.
    """

    alignment = 32
    """Batches are padded to a multiple of this. Torch rounds the odd values at the end of an array
    differently from the rest, and matrix products round by where in memory a matrix starts."""

    def __init__(self, dropout: float, **sizes: int):
        super().__init__()
        require_counts(**sizes)
        if not 0 <= dropout < 1:
            raise InputError(f"dropout is {dropout}. Set it to at least 0 and below 1.")
        self.dropout = dropout
        self.labels: dict[str, Sequence[str | float]] = {}
        """The outputs that a fitted network shows, and the labels of each."""

    def stack_size(self, batch: int, lookback: int) -> int:
        """The most members worth stacking, or 0 where a `forward` of its own is faster."""
        raise NotImplementedError

    def forward_stack(self, members: Members, inputs: Tensor) -> Outputs:
        """The outputs for member × feature × step × sample."""
        raise NotImplementedError

    def losses(self, outputs: Outputs, target: Tensor) -> Tensor:
        """What training and early stopping minimise, as member × sample."""
        return (outputs["predicted"] - target).square()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs)["predicted"]

    def outputs(self, inputs: Tensor) -> Outputs:
        """This module as a stack of one: from sample × step × feature to sample × label."""
        alone = Members(
            {parameter: parameter[None] for parameter in self.parameters()},
            lambda values: nn.functional.dropout(values, self.dropout, self.training),
        )
        outputs = self.forward_stack(alone, samples_last(inputs[None], 1))
        return {name: values[0].t() for name, values in outputs.items()}


def is_stackable(module: nn.Module) -> TypeGuard[Stackable]:
    """Not if its `forward` may have changed since `forward_stack` was written."""
    kind = type(module)
    return isinstance(module, Stackable) and (
        kind.forward is Stackable.forward or "forward_stack" in vars(kind)
    )


def stack_size(module: nn.Module, batch: int, lookback: int) -> int:
    """The most members of a stack of such modules, or 0 if each trains through `forward`."""
    return module.stack_size(batch, lookback) if is_stackable(module) else 0


def samples_last(inputs: Tensor, alignment: int) -> Tensor:
    """From member × sample × step × feature to member × feature × step × padded sample.

    Torch's inner loops then run over samples, which outnumber the units of a small network.
    """
    return padded(inputs.transpose(1, 3), alignment).contiguous()


def padded(values: Tensor, alignment: int) -> Tensor:
    extra = -values.shape[-1] % alignment
    return nn.functional.pad(values, (0, extra)) if extra else values


def require_counts(**counts: int) -> None:
    for name, count in counts.items():
        if count < 1:
            raise InputError(f"{name} is {count}. Set it to 1 or more.")
