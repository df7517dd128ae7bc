"""The mean or median of other models' predictions."""

from typing import Literal

import numpy as np

from outsample.data_contracts.arrays import Floats


class Ensemble:
    """Combine the predictions of the config's `members`. The harness fits all on the same folds."""

    def __init__(self, method: Literal["mean", "median"] = "mean") -> None:
        self.method = method

    def combine(self, predictions: Floats) -> Floats:
        """Take each sample's mean or median prediction. `predictions` has a row per model."""
        return predictions.mean(axis=0) if self.method == "mean" else np.median(predictions, axis=0)
