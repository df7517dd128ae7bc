"""The Temporal Fusion Transformer, for one horizon.

Lim, Arik, Loeff and Pfister (2021), International Journal of Forecasting 37(4), 1748–1764.

The last step of a window already holds what is known of the target period. So it stands in for
the paper's decoder, and is the only step that attends.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import Feature
from outsample.models.networks.layers import Dense, GatedResidual, GatedSkip, lstm_states
from outsample.models.networks.stackable import Members, Outputs, Stackable

# Past this many activations (variable × unit × step × sample), more members save no time.
STACK_ACTIVATIONS = 2**19
CONTEXTS = 4


class TFT(Stackable):
    """Predict quantiles from batch × step × feature. The median is the point prediction.

    Args:
        n_features: Inputs per step.
        lookback: Steps per window.
        columns: The `Feature` behind each input. Inputs with the same `source` are one variable.
            Without `columns`, each input is a variable.
        hidden: Units per layer, 2 or more.
        heads: The number of attention heads.
        dropout: The rate before each gate.
        quantiles: The levels to predict, each above 0 and below 1. They must include 0.5.
    """

    gives_quantiles = True

    def __init__(
        self,
        n_features: int,
        lookback: int,
        columns: Sequence[Feature] = (),
        hidden: int = 16,
        heads: int = 4,
        dropout: float = 0.1,
        quantiles: tuple[float, ...] = (0.1, 0.5, 0.9),
    ):
        super().__init__(dropout, hidden=hidden, heads=heads)
        if hidden < 2:
            raise InputError("hidden is 1, which layer normalisation erases. Set it to 2 or more.")
        if 0.5 not in quantiles or not all(0 < level < 1 for level in quantiles):
            raise InputError(
                f"quantiles is {list(quantiles)}. Keep each above 0 and below 1, and include 0.5, "
                "which is the prediction."
            )
        self.hidden, self.quantiles = hidden, sorted(set(quantiles))
        static, temporal = _variables(columns, n_features)
        context = bool(static)
        self.static = Selection(static, hidden, context=False) if static else None
        self.contexts = GatedResidual(hidden, hidden, hidden, CONTEXTS) if static else None
        self.temporal = Selection(temporal, hidden, context)
        self.lstm, self.after_lstm = nn.LSTM(hidden, hidden), GatedSkip(hidden, hidden)
        self.enrich = GatedResidual(hidden, hidden, hidden, context=context)
        self.attention, self.after_attention = Attention(hidden, heads), GatedSkip(hidden, hidden)
        self.feed, self.after_all = GatedResidual(hidden, hidden, hidden), GatedSkip(hidden, hidden)
        self.output = Dense(hidden, len(self.quantiles))
        self.labels = {
            "quantiles": self.quantiles,
            "selection": self.temporal.names,
            "attention": range(1 - lookback, 1),
        }
        if self.static is not None:
            self.labels["static_selection"] = self.static.names

    def stack_size(self, batch: int, lookback: int) -> int:
        activations = len(self.temporal.names) * self.hidden * lookback * max(batch, self.alignment)
        return max(1, STACK_ACTIVATIONS // activations)

    def forward_stack(self, members: Members, inputs: Tensor) -> Outputs:
        count, _, steps, batch = inputs.shape
        outputs: Outputs = {}
        for_selection = for_enrichment = None
        start = []
        if self.static is not None and self.contexts is not None:
            static, outputs["static_selection"] = self.static(members, inputs[:, :, -1])
            copies = static.unsqueeze(1).expand(-1, CONTEXTS, -1, -1).flatten(0, 1)
            contexts = self.contexts(members, copies).unflatten(0, (count, CONTEXTS))
            for_selection, for_enrichment, *start = contexts.unbind(1)

        selected, weights = self.temporal(members, inputs.flatten(2), for_selection)
        outputs["selection"] = weights.detach().unflatten(2, (steps, batch)).mean(2)
        states = lstm_states(members, self.lstm, 0, selected.split(batch, 2), start)
        local = self.after_lstm(members, torch.cat(states, 2), selected)  # Equation 17
        enriched = self.enrich(members, local, for_enrichment)  # 18
        last = enriched[..., -batch:].contiguous()
        attended, outputs["attention"] = self.attention(members, last, enriched)  # 19
        fused = self.feed(members, self.after_attention(members, attended, last))  # 20, 21
        fused = self.after_all(members, fused, local[..., -batch:])  # 22
        # Sorted, so that quantiles never cross.
        outputs["quantiles"] = self.output(members, fused).sort(1).values  # 23
        outputs["predicted"] = outputs["quantiles"][:, self.quantiles.index(0.5)]
        return outputs

    def losses(self, outputs: Outputs, target: Tensor) -> Tensor:
        """Return the quantile loss, summed over quantiles (Lim et al. 2021, equations 24, 25)."""
        errors = target.unsqueeze(1) - outputs["quantiles"]
        return (errors * (torch.tensor(self.quantiles)[:, None] - (errors < 0).float())).sum(1)


class Selection(nn.Module):
    """The TFT's variable selection network (Lim et al. 2021, equations 6 to 8).

    It embeds each variable, and averages the embeddings with weights computed from all of them.

    `variables` maps each variable's name to the positions of its inputs. With `context=True`, the
    weights also depend on a context vector that is passed to `forward`.
    """

    def __init__(self, variables: Mapping[str, list[int]], hidden: int, context: bool):
        super().__init__()
        # Variables with equally many inputs are embedded in one product.
        self.names = sorted(variables, key=lambda name: len(variables[name]))
        self.inputs = [index for name in self.names for index in variables[name]]
        self.sizes = Counter(len(variables[name]) for name in self.names)
        self.embed = nn.ModuleList(Dense(size, hidden, n) for size, n in self.sizes.items())
        count = len(self.names)
        self.each = GatedResidual(hidden, hidden, hidden, copies=count)
        self.weigh = GatedResidual(count * hidden, hidden, count, context=context)
        # Equal weights at first. From random ones, a network may learn to pass a variable on
        # through the weights of the others, and its own weight then understates it.
        nn.init.zeros_(self.weigh.gated.gain)

    def forward(
        self, members: Members, inputs: Tensor, context: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the weighted average of the variables' embeddings, and the selection weights.

        They are network × hidden unit × position and network × variable × position. A position is a
        sample, or one time step of a sample.
        """
        count, _, positions = inputs.shape
        parts = inputs[:, self.inputs].split([size * n for size, n in self.sizes.items()], 1)
        embedded = [
            embed(members, part.reshape(-1, size, positions)).view(count, -1, positions)
            for embed, part, size in zip(self.embed, parts, self.sizes, strict=True)
        ]
        joined = torch.cat(embedded, 1)
        transformed = self.each(members, joined.view(count * len(self.names), -1, positions))
        if len(self.names) == 1:
            return transformed, torch.ones(count, 1, positions)
        weights = self.weigh(members, joined, context).softmax(1)
        return (transformed.unflatten(0, (count, -1)) * weights.unsqueeze(2)).sum(1), weights


class Attention(nn.Module):
    """Apply interpretable multi-head attention (Lim et al. 2021, equations 13 to 16).

    All heads use the same value projection. The attention weights, averaged over the heads,
    therefore show how much each time step contributes to the output.
    """

    def __init__(self, hidden: int, heads: int):
        super().__init__()
        self.heads, self.size = heads, -(-hidden // heads)
        self.query, self.key = Dense(hidden, heads * self.size), Dense(hidden, heads * self.size)
        self.value, self.output = Dense(hidden, self.size), Dense(self.size, hidden)

    def forward(self, members: Members, last: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Attend from the last time step to all steps, and return the output and the weights.

        The attention weights are averaged over the heads, and are network × step × sample. `last`
        is network × hidden unit × sample, and `steps` holds the same for every time step, joined on
        the last axis.
        """
        count, _, batch = last.shape
        shape = (count, self.heads, self.size, -1, batch)
        query = self.query(members, last).view(shape) * self.size**-0.5
        weights = (query * self.key(members, steps).view(shape)).sum(2).softmax(2).mean(1)
        # The weights sum to one, so the values may be projected after they are mixed.
        mixed = (steps.unflatten(2, (-1, batch)) * weights.unsqueeze(1)).sum(2)
        return self.output(members, self.value(members, mixed)), weights


def _variables(
    columns: Sequence[Feature], count: int
) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """Return two dicts, of static and of time-varying variables, from name to input positions.

    A variable is an original feature, which may be encoded as several inputs. If all variables are
    static, they go in the second dict, because the network needs a time-varying one. If `columns`
    is empty, each of the `count` inputs is a time-varying variable.
    """
    static: dict[str, list[int]] = {}
    temporal = {} if columns else {f"input {index}": [index] for index in range(count)}
    for index, column in enumerate(columns):
        variables = static if column.role == "static" else temporal
        variables.setdefault(column.source, []).append(index)
    return (static, temporal) if temporal else ({}, static)
