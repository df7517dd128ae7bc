"""The mean or median of other models' predictions."""

from typing import Literal

import numpy as np

from outsample.data_contracts.arrays import Floats


class Ensemble:
    """The harness fits each of the config's `members` on the same folds, and this joins them."""

    def __init__(self, method: Literal["mean", "median"] = "mean") -> None:
        self.method = method

    def combine(self, predictions: Floats) -> Floats:
        """From member × sample to one value per sample."""
        return predictions.mean(axis=0) if self.method == "mean" else np.median(predictions, axis=0)
