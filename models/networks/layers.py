"""Layers that run several networks of one architecture, called members, in one pass.

Tensors are member × hidden unit × position, where a position is a sample, or one time step of a
sample. A layer with `copies` is that many independent layers side by side, on (member · copy) ×
hidden unit × position. Equation numbers are those of Lim et al. (2021), cited in `tft.py`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from outsample.models.networks.stackable import Members

NORM_EPSILON = 1e-5


class Dense(nn.Module):
    """A linear layer that runs several networks at once, initialised like `torch.nn.Linear`.

    `inputs` and `outputs` are its numbers of units. `copies` is the number of independent such
    layers that it holds side by side.
    """

    def __init__(self, inputs: int, outputs: int, copies: int = 1):
        super().__init__()
        bound = inputs**-0.5
        self.weight = nn.Parameter(torch.empty(copies * outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(copies * outputs, 1).uniform_(-bound, bound))
        self.copies = copies

    def forward(self, members: Members, values: Tensor) -> Tensor:
        weight = _by_copy(members, self.weight, self.copies)
        bias = _by_copy(members, self.bias, self.copies)
        # A product with a vector would round by the member's place in memory.
        if weight.shape[2] == 1:
            return weight * values + bias
        if weight.shape[1] == 1:
            return (weight.mT * values).sum(1, keepdim=True) + bias
        return torch.baddbmm(bias, weight, values)


class GatedSkip(nn.Module):
    """Compute LayerNorm(skip + GLU(values)), with dropout before the gate.

    See equations 2 and 5 of Lim et al. (2021). `copies` is the number of independent such layers
    that it holds side by side.
    """

    def __init__(self, inputs: int, outputs: int, copies: int = 1):
        super().__init__()
        self.gate = Dense(inputs, 2 * outputs, copies)
        self.gain = nn.Parameter(torch.ones(copies * outputs, 1))
        self.shift = nn.Parameter(torch.zeros(copies * outputs, 1))
        self.copies = copies

    def forward(self, members: Members, values: Tensor, skip: Tensor) -> Tensor:
        total = skip + nn.functional.glu(self.gate(members, members.drop(values)), 1)
        share = 1 / total.shape[1]
        centred = total + total.sum(1, keepdim=True) * -share
        variance = (centred * centred).sum(1, keepdim=True) * share
        gain = _by_copy(members, self.gain, self.copies)
        shift = _by_copy(members, self.shift, self.copies)
        return centred * (variance + NORM_EPSILON).rsqrt() * gain + shift


class GatedResidual(nn.Module):
    """Apply a gated residual network (Lim et al. 2021, equations 2 to 4).

    With `context=True`, `forward` also takes a context vector, as network × hidden unit × sample.
    `copies` is the number of independent such layers that it holds side by side.
    """

    def __init__(
        self, inputs: int, hidden: int, outputs: int, copies: int = 1, context: bool = False
    ):
        super().__init__()
        self.first, self.second = Dense(inputs, hidden, copies), Dense(hidden, hidden, copies)
        self.context = Dense(hidden, hidden, copies) if context else None
        self.skip = Dense(inputs, outputs, copies) if inputs != outputs else None
        self.gated = GatedSkip(hidden, outputs, copies)

    def forward(self, members: Members, values: Tensor, context: Tensor | None = None) -> Tensor:
        inner = self.first(members, values)
        if self.context is not None:
            added = self.context(members, context)
            inner = (inner.unflatten(2, (-1, added.shape[2])) + added.unsqueeze(2)).flatten(2)
        inner = self.second(members, nn.functional.elu(inner))
        skip = values if self.skip is None else self.skip(members, values)
        return self.gated(members, inner, skip)


def lstm_states(
    members: Members,
    lstm: nn.LSTM,
    layer: int,
    steps: Sequence[Tensor],
    start: Sequence[Tensor] = (),
) -> list[Tensor]:
    """Run one LSTM layer of several networks at once, and return the hidden state after each step.

    Each of `steps` is network × input × sample, and each state is network × hidden unit × sample.
    `start` has the initial hidden and cell state, which are otherwise zero. `layer` says which
    layer of `lstm` to run, from 0, and `members` holds each network's weights.
    """
    from_input, from_state, input_bias, state_bias = (
        members.weights[getattr(lstm, f"{name}_l{layer}")]
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    count, _, batch = steps[0].shape
    # The bias is the weight of a constant input, so that a step takes one matrix product.
    matrix = torch.cat([from_input, from_state, (input_bias + state_bias).unsqueeze(2)], 2)
    constant = torch.ones(count, 1, batch)
    state, cell = start or [torch.zeros(count, lstm.hidden_size, batch)] * 2
    states = []
    for step in steps:
        gates = torch.bmm(matrix, torch.cat([step, state, constant], 1))
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.contiguous().tanh()
        state = output_gate.sigmoid() * cell.tanh()
        states.append(state)
    return states


def _by_copy(members: Members, parameter: Tensor, copies: int) -> Tensor:
    """Return a layer's `parameter` for all the networks in `members`, as a batch of matrices.

    A layer may hold `copies` independent layers side by side, and each gets its own matrix. The
    shape is (networks × `copies`, rows, columns).
    """
    values = members.weights[parameter]
    return values if copies == 1 else values.reshape(len(values) * copies, -1, values.shape[2])
