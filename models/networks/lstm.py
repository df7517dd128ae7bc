"""An LSTM with one dense output."""

import torch
from torch import Tensor, nn

from outsample.models.networks.layers import lstm_states
from outsample.models.networks.stackable import Members, Outputs, Stackable

# A stack is faster while its members' activations (step × unit × sample) stay near the cache.
# Members too large for that are better served by torch's own LSTM kernel.
STACK_ACTIVATIONS = 2**18
FEWEST_MEMBERS = 16
WIDEST_STACKED = 64


class LSTM(Stackable):
    """Map batch × step × feature to one value per sample, with an LSTM and a dense output.

    Args:
        n_features: Inputs per step.
        hidden: Units per layer.
        layers: The number of LSTM layers.
        dropout: The rate between layers, and on the last hidden state before the dense output.
    """

    alignment = 4

    def __init__(self, n_features: int, hidden: int = 16, layers: int = 1, dropout: float = 0.1):
        super().__init__(dropout, hidden=hidden, layers=layers)
        between = dropout if layers > 1 else 0.0
        self.lstm = nn.LSTM(n_features, hidden, layers, batch_first=True, dropout=between)
        self.output = nn.Linear(hidden, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        last = self.lstm(inputs)[0][:, -1]
        return self.output(nn.functional.dropout(last, self.dropout, self.training)).squeeze(1)

    def stack_size(self, batch: int, lookback: int) -> int:
        hidden = self.lstm.hidden_size
        size = STACK_ACTIVATIONS // (batch * lookback * hidden * self.lstm.num_layers)
        return size if size >= FEWEST_MEMBERS and hidden <= WIDEST_STACKED else 0

    def forward_stack(self, members: Members, inputs: Tensor) -> Outputs:
        states = list(inputs.unbind(2))
        for layer in range(self.lstm.num_layers):
            if layer:
                states = list(members.drop(torch.stack(states, 1)).unbind(1))
            states = lstm_states(members, self.lstm, layer, states)
        weight, bias = members.weights[self.output.weight], members.weights[self.output.bias]
        return {"predicted": (weight.mT * members.drop(states[-1])).sum(1) + bias}
