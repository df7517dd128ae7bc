"""What a fitted model predicts for some samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's predictions for some of a task's samples, as named arrays in `columns`.

    Jobs, the cache and the result tables carry every array along, whatever its name. So adding an
    output, such as a quantile, needs no change to them.
    """

    sample: Ints
    """Positions in the task's samples."""
    columns: Mapping[str, Floats]
    """The output arrays, each with a value per sample, keyed by their column name.

    The names are those in predictions.parquet: `predicted`, quantiles such as `q0.1`, and `low` and
    `high` for an interval.
    """
    clipped: bool = False
    """Whether a value that the target cannot take was replaced, in this or a fold beside it."""

    @classmethod
    def of_points(cls, sample: Ints, points: Floats) -> Self:
        return cls(sample, {"predicted": points})

    @classmethod
    def concatenate(cls, parts: Sequence["Prediction"]) -> Self:
        """Concatenate several predictions into one. An empty list gives an empty prediction."""
        parts = [part for part in parts if len(part.sample)] or parts
        if not parts:
            return cls.of_points(np.empty(0, dtype=np.int64), np.empty(0))
        columns = {
            name: np.concatenate([part.columns[name] for part in parts])
            for name in parts[0].columns
        }
        sample = np.concatenate([part.sample for part in parts])
        return cls(sample, columns, any(part.clipped for part in parts))

    @property
    def points(self) -> Floats:
        """The point predictions, in the target's unit."""
        return self.columns["predicted"]

    def in_order_of(self, sample: Ints) -> "Prediction":
        """Return a copy reordered to match `sample`, a permutation of `self.sample`."""
        ascending = np.argsort(self.sample, kind="stable")
        order = ascending[np.searchsorted(self.sample, sample, sorter=ascending)]
        columns = {name: values[order] for name, values in self.columns.items()}
        return Prediction(sample, columns, self.clipped)
