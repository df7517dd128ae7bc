"""N-BEATS, generic and interpretable, for one horizon.

Oreshkin, Carpov, Chapados and Bengio (2020), International Conference on Learning Representations.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.features import Feature
from outsample.models.networks.layers import Dense
from outsample.models.networks.stackable import Members, Outputs, Stackable

# Past this many weights, more members save no time.
STACK_WEIGHTS = 2**19


class Block(nn.Module):
    """One N-BEATS block: dense layers that reconstruct an input window and forecast the next step.

    The output has `lookback` values for the reconstruction (the backcast), and then the forecast.
    If `basis` is given, it has `lookback` + 1 rows, and the output is a weighted sum of its
    columns.
    """

    def __init__(self, lookback: int, hidden: int, layers: int, basis: Tensor | None = None):
        super().__init__()
        widths = [lookback] + [hidden] * (layers - 1)
        self.layers = nn.ModuleList(Dense(width, hidden) for width in widths)
        # A learned basis after linear coefficients is itself one linear layer.
        self.coefficients = Dense(hidden, lookback + 1 if basis is None else basis.shape[1])
        self.basis = basis

    def forward(self, members: Members, values: Tensor) -> Tensor:
        for layer in self.layers:
            values = members.drop(layer(members, values).relu_())
        values = self.coefficients(members, values)
        if self.basis is None:
            return values
        return torch.bmm(self.basis.repeat(len(values), 1, 1), values)


class NBeats(Stackable):
    """Forecast from the target's past with a chain of generic N-BEATS blocks.

    Each block subtracts its backcast from the window, and adds its forecast to the prediction.

    Args:
        lookback: Steps per window.
        columns: The `Feature` behind each input. Only the first input with the role "target" is
            read, or the very first if `columns` is empty.
        hidden: Units per dense layer.
        layers: Dense layers per block.
        blocks: The number of blocks.
        dropout: The rate after each dense layer.
    """

    needs_history = True
    covariates = False

    def __init__(
        self,
        lookback: int,
        columns: Sequence[Feature] = (),
        hidden: int = 64,
        layers: int = 4,
        blocks: int = 3,
        dropout: float = 0.0,
    ):
        super().__init__(dropout, hidden=hidden, layers=layers, blocks=blocks)
        target_inputs = [index for index, column in enumerate(columns) if column.role == "target"]
        if columns and not target_inputs:
            raise NotApplicable(
                "N-BEATS reads only the target's past, and no lag is among its inputs"
            )
        self.input = target_inputs[0] if target_inputs else 0
        bases = self.bases(lookback, blocks)
        self.blocks = nn.ModuleList(Block(lookback, hidden, layers, basis) for basis in bases)

    def bases(self, lookback: int, blocks: int) -> Sequence[Tensor | None]:
        """Return, for each block, the matrix whose columns it combines to make its output.

        Here each is None, which means that the block learns its own. A subclass may fix them.
        """
        return [None] * blocks

    def stack_size(self, batch: int, lookback: int) -> int:
        return max(1, STACK_WEIGHTS // sum(parameter.numel() for parameter in self.parameters()))

    def forward_stack(self, members: Members, inputs: Tensor) -> Outputs:
        residual, forecasts = inputs[:, self.input].contiguous(), []
        for block in self.blocks:
            backcast, forecast = block(members, residual).split([residual.shape[1], 1], 1)
            residual = residual - backcast
            forecasts.append(forecast)
        by_block = torch.cat(forecasts, 1)
        return {"predicted": by_block.sum(1), "blocks": by_block, "residual": residual}


class InterpretableNBeats(NBeats):
    """Forecast a trend with polynomial blocks, and then a season with Fourier blocks.

    The N-BEATS paper tells trend from season by their shapes over a forecast of many steps, but
    this model forecasts only one value. So each block fits a curve to the input window, and extends
    it by one step. To make the curves fit, the loss also penalises the residual: the window minus
    the sum of the curves.

    Args:
        lookback, columns, hidden, layers, dropout: As for `NBeats`.
        blocks: The number of trend blocks, and also of season blocks.
        degree: The degree of the trend's polynomial.
        backcast_weight: The weight of the residual's mean square in the loss.
    """

    def __init__(
        self,
        lookback: int,
        columns: Sequence[Feature] = (),
        hidden: int = 64,
        layers: int = 4,
        blocks: int = 1,
        dropout: float = 0.0,
        degree: int = 1,
        backcast_weight: float = 1.0,
    ):
        if degree < 0 or not backcast_weight >= 0:
            raise InputError(
                f"degree is {degree} and backcast_weight is {backcast_weight}. "
                "Set both to 0 or more."
            )
        self.degree, self.backcast_weight = degree, backcast_weight
        super().__init__(lookback, columns, hidden, layers, blocks, dropout)
        self.labels = {"parts": ["trend", "season"]}

    def bases(self, lookback: int, blocks: int) -> Sequence[Tensor]:
        time = np.arange(lookback + 1)[:, None] / lookback
        trend = (2 * time - 1) ** np.arange(self.degree + 1)
        # No constant: the level belongs to the trend.
        angles = 2 * np.pi * time * np.arange(1, lookback // 2 + 1)
        season = np.hstack([np.cos(angles), np.sin(angles)]) if lookback > 1 else 0 * time
        return [torch.tensor(basis).float() for basis in (trend, season) for _ in range(blocks)]

    def forward_stack(self, members: Members, inputs: Tensor) -> Outputs:
        outputs = super().forward_stack(members, inputs)
        return outputs | {"parts": outputs["blocks"].unflatten(1, (2, -1)).sum(2)}

    def losses(self, outputs: Outputs, target: Tensor) -> Tensor:
        backcast_loss = outputs["residual"].square().mean(1)
        return super().losses(outputs, target) + self.backcast_weight * backcast_loss
