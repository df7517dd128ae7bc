"""A trained network, with its predictions and interpretable outputs for new windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError
from outsample.models.networks.stack import checked_forward
from outsample.models.networks.stackable import Stackable, is_stackable
from outsample.models.networks.streams import seeded
from outsample.models.quantiles import quantiles_at

BLOCK = 64
"""The number of samples per forward pass when predicting.

Torch picks its kernels by shape, so a shorter batch is padded to this size to round the same way.
"""


@dataclass(frozen=True)
class FittedNetwork:
    """A trained module that predicts from NumPy arrays. `Network.fit_stack` returns these."""

    module: nn.Module
    stopped: dict[str, int]
    """`{"epochs": the best epoch}` if the fit had validation data, else empty."""

    def predict(self, inputs: Floats, /) -> Floats:
        """Predict one value per sample. No prediction depends on the other samples.

        Args:
            inputs: Windows, as sample × step × feature.
        """
        if is_stackable(self.module):
            return _outputs(self.module, inputs, ["predicted"])["predicted"]
        # One at a time: no module can then look at a later sample in its batch, nor round by it.
        with torch.no_grad(), seeded(0):
            rows = (_block(inputs, index, 1) for index in range(len(inputs)))
            return np.array([checked_forward(self.module, row).item() for row in rows])

    def predict_quantiles(self, inputs: Floats, levels: Sequence[float], /) -> Floats:
        """Predict quantiles as sample × level, interpolating or extending the module's own.

        Args:
            inputs: Windows, as sample × step × feature.
            levels: Ascending levels, which need not be those that the module was trained on.
        """
        if not (is_stackable(self.module) and "quantiles" in self.module.labels):
            raise InputError(
                f"{type(self.module).__name__} is not trained on quantiles: only a Stackable "
                'whose forward_stack gives "quantiles" is. Set model.quantile_source=conformal.'
            )
        trained = list(map(float, self.module.labels["quantiles"]))
        values = _outputs(self.module, inputs, ["quantiles"])["quantiles"]
        return quantiles_at(levels, trained, values)

    def details(self, inputs: Floats, /) -> dict[str, pd.DataFrame]:
        """Return the network's interpretable outputs, as tables with a row per sample.

        Args:
            inputs: Windows, as sample × step × feature.

        Returns:
            The tables by name, with values of the target in the units of `predict`. TFT has
            `quantiles` by level; `selection` (the mean over steps) and `static_selection` by
            variable; and `attention` by step, 0 being the last. Interpretable N-BEATS has `parts`,
            with `trend` and `season`. Other modules have none.
        """
        if not (is_stackable(self.module) and (labels := self.module.labels)):
            return {}
        outputs = _outputs(self.module, inputs, list(labels))
        return {name: pd.DataFrame(outputs[name], columns=list(labels[name])) for name in labels}


@torch.no_grad()
def _outputs(module: Stackable, inputs: Floats, names: Sequence[str]) -> dict[str, Floats]:
    """Run the module on blocks of `BLOCK` samples, and join the outputs with these names."""
    blocks: dict[str, list[Tensor]] = {name: [] for name in names}
    for start in range(0, max(len(inputs), 1), BLOCK):
        outputs = module.outputs(_block(inputs, start, BLOCK))
        for name in names:
            blocks[name].append(outputs[name])
    return {name: torch.cat(blocks[name])[: len(inputs)].double().numpy() for name in names}


def _block(inputs: Floats, start: int, size: int) -> Tensor:
    """Copy `size` samples from `start` into a float32 tensor, padded with zeros past the end."""
    block, rows = torch.zeros(size, *inputs.shape[1:]), inputs[start : start + size]
    block.numpy()[: len(rows)] = rows
    return block
