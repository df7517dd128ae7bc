"""An LSTM with one dense output."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError
from outsample.models.networks.stack import Dropout

# A stack is faster while its members' activations (step × unit × sample) stay near the cache.
# Members too large for that are better served by torch's own LSTM kernel.
STACK_ACTIVATIONS = 2**18
FEWEST_MEMBERS = 16
WIDEST_STACKED = 64


class LSTM(nn.Module):
    """Batch × step × feature to one value per sample.

    Dropout applies between layers, and to the last hidden state before the dense output.
    """

    def __init__(self, n_features: int, hidden: int = 16, layers: int = 1, dropout: float = 0.1):
        super().__init__()
        if hidden < 1 or layers < 1 or not 0 <= dropout < 1:
            raise InputError(
                f"The LSTM has hidden={hidden}, layers={layers} and dropout={dropout}. "
                "Set hidden and layers to 1 or more, and dropout to at least 0 and below 1."
            )
        between = dropout if layers > 1 else 0.0
        self.lstm = nn.LSTM(n_features, hidden, layers, batch_first=True, dropout=between)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        states, _ = self.lstm(inputs)
        return self.output(self.dropout(states[:, -1])).squeeze(1)

    def stack_size(self, batch: int, lookback: int) -> int:
        hidden = self.lstm.hidden_size
        size = STACK_ACTIVATIONS // (batch * lookback * hidden * self.lstm.num_layers)
        return size if size >= FEWEST_MEMBERS and hidden <= WIDEST_STACKED else 0

    def forward_stack(self, weights: Mapping[str, Tensor], inputs: Tensor, drop: Dropout) -> Tensor:
        # With samples last, each gate of a member is one contiguous block.
        states = list(inputs.permute(2, 0, 3, 1).unbind())
        for layer in range(self.lstm.num_layers):
            if layer:
                states = list(drop(torch.stack(states, 1), self.dropout.p).unbind(1))
            states = _layer(weights, layer, states)
        last = drop(states[-1], self.dropout.p)
        return (weights["output.weight"].mT * last).sum(1) + weights["output.bias"]


def _layer(weights: Mapping[str, Tensor], layer: int, steps: list[Tensor]) -> list[Tensor]:
    """The hidden state (member × unit × sample) after each input (member × feature × sample)."""
    from_input, from_state, input_bias, state_bias = (
        weights[f"lstm.{name}_l{layer}"]
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    members, _, batch = steps[0].shape
    # The bias is the weight of a constant input, so that a step takes one matrix product.
    matrix = torch.cat([from_input, from_state, (input_bias + state_bias).unsqueeze(2)], 2)
    one = torch.ones(members, 1, batch)
    state = cell = torch.zeros(members, from_state.shape[2], batch)
    states = []
    for step in steps:
        gates = torch.bmm(matrix, torch.cat([step, state, one], 1))
        admit, forget, candidate, emit = gates.chunk(4, 1)
        cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.contiguous().tanh()
        state = emit.sigmoid() * cell.tanh()
        states.append(state)
    return states
