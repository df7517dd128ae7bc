"""The base class for modules that train in stacks.

A stack is several networks of one shape, its members, that run in one forward pass.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeGuard

from torch import Tensor, nn

from outsample.data_contracts.errors import InputError

Aim = Literal["mean", "median"]
Outputs = dict[str, Tensor]
"""The named outputs of several networks that ran in one forward pass.

`predicted` is network × sample. Any other output, such as quantiles, is network × column × sample.
"""


@dataclass(frozen=True)
class Members:
    """The weights and dropout of several networks that run in one `forward_stack` pass."""

    weights: Mapping[Tensor, Tensor]
    """Maps each parameter of the module to all the networks' values, stacked on a first axis."""
    drop: Callable[[Tensor], Tensor]
    """Applies dropout to a tensor whose first axis runs over the networks.

    Each network has its own rate and its own random generator.
    """


class Stackable(nn.Module):
    """Base class for a module whose forward pass runs many sets of weights at once.

    A subclass implements `stack_size` and `forward_stack`, and may override `losses`. It must have
    no buffers and no frozen parameters, must never mix samples, and must apply a setting named
    `dropout` only through `Members.drop`.

    Args:
        dropout: The dropout rate, at least 0 and below 1.
        **sizes: Settings to check, by name: each must be 1 or more.
    """

    aim: Aim = "mean"
    """What the default `losses` makes the prediction estimate. The trainer sets it."""
    alignment = 32
    """The multiple that batch sizes are padded to, so that rounding is the same for all networks.

    Torch rounds the leftover values at the end of an array differently from the rest, and matrix
    products round by where in memory a matrix starts.
    """

    def __init__(self, dropout: float, **sizes: int):
        super().__init__()
        require_counts(**sizes)
        if not 0 <= dropout < 1:
            raise InputError(f"dropout is {dropout}. Set it to at least 0 and below 1.")
        self.dropout = dropout
        self.labels: dict[str, Sequence[str | float]] = {}
        """The column labels of each output that `FittedNetwork.details` returns."""

    def stack_size(self, batch: int, lookback: int) -> int:
        """Return the most networks worth training together, or 0 if plain `forward` is faster.

        Args:
            batch: Samples per batch.
            lookback: Steps per window.
        """
        raise NotImplementedError

    def forward_stack(self, members: Members, inputs: Tensor) -> Outputs:
        """Run the forward pass of several networks of this architecture, called members, at once.

        Args:
            members: Their weights and dropout. Read a parameter as `members.weights[parameter]`.
            inputs: Member × feature × step × sample.

        Returns:
            `predicted`, as member × sample, and any other outputs, as member × label × sample.
        """
        raise NotImplementedError

    def losses(self, outputs: Outputs, target: Tensor) -> Tensor:
        """Return the loss that training and early stopping minimise, as member × sample.

        A member is one of the networks that are trained together.

        Args:
            outputs: The result of `forward_stack`.
            target: Member × sample.
        """
        return point_losses(outputs["predicted"] - target, self.aim)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.outputs(inputs)["predicted"]

    def outputs(self, inputs: Tensor) -> Outputs:
        """Run this one network on sample × step × feature, and return all its outputs by name.

        Each output has the samples on its first axis.
        """
        alone = Members(
            {parameter: parameter[None] for parameter in self.parameters()},
            lambda values: nn.functional.dropout(values, self.dropout, self.training),
        )
        outputs = self.forward_stack(alone, samples_last(inputs[None], 1))
        return {name: values[0].t() for name, values in outputs.items()}


def point_losses(errors: Tensor, aim: Aim) -> Tensor:
    """Return the squared errors, which the mean minimises, or for the median the absolute ones."""
    return errors.abs() if aim == "median" else errors.square()


def is_stackable(module: nn.Module) -> TypeGuard[Stackable]:
    """Return whether several such networks can run at once, through `forward_stack`.

    A subclass that overrides `forward` but inherits `forward_stack` cannot: the two may differ.
    """
    kind = type(module)
    return isinstance(module, Stackable) and (
        kind.forward is Stackable.forward or "forward_stack" in vars(kind)
    )


def stack_size(module: nn.Module, batch: int, lookback: int) -> int:
    """Return the most such networks worth training together, or 0 if each must train alone."""
    return module.stack_size(batch, lookback) if is_stackable(module) else 0


def samples_last(inputs: Tensor, alignment: int) -> Tensor:
    """Reorder network × sample × step × feature as network × feature × step × sample.

    The samples are padded with zeros to a multiple of `alignment`. Torch's inner loops then run
    over samples, which outnumber the hidden units of a small network.
    """
    return padded(inputs.transpose(1, 3), alignment).contiguous()


def padded(values: Tensor, alignment: int) -> Tensor:
    """Pad the last dimension with zeros, to a multiple of `alignment`."""
    extra = -values.shape[-1] % alignment
    return nn.functional.pad(values, (0, extra)) if extra else values


def require_counts(**counts: int) -> None:
    """Raise `InputError` if any of the named settings is below 1."""
    for name, count in counts.items():
        if count < 1:
            raise InputError(f"{name} is {count}. Set it to 1 or more.")
