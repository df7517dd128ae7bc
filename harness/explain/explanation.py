"""Hold the explanation of one cell's predictions, and summarise it as tables.

`docs/reference/explain.md` lists the tables' columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from outsample.data_contracts.arrays import Floats
from outsample.explain.moves import Move
from outsample.specs import Cell

NOTE = "describes the model, not a causal effect"
TABLES = ("shap", "importance", "sensitivity", "weights")


@dataclass(frozen=True, eq=False)
class Explanation:
    """The SHAP values and sensitivity results for one cell's test samples.

    For a Temporal Fusion Transformer (TFT), it also holds the selection and attention weights.
    """

    cell: Cell
    question: str
    target: str
    scaled: bool
    """Whether SHAP values are divided by their series' scale to rank features, as on a panel."""
    tested: int
    """The total number of test samples. Those that were explained may be a subset of them."""
    methods: Sequence[str]
    samples: pd.DataFrame
    """A row per explained sample: what identifies it, `scale`, `actual`, `predicted` and `base`."""
    shap: pd.DataFrame
    """Sample × feature, in the target's unit. With `base`, a row adds up to `predicted`."""
    values: pd.DataFrame
    """The features' values before preprocessing, as sample × feature.

    If the model reads a window of time steps, these are the values at its last step.
    """
    moved: Mapping[Move, Floats]
    """For each percentage change to an input, every sample's prediction after that change."""
    weights: pd.DataFrame
    """TFT's selection and attention weights, in columns `sample`, `kind`, `name` and `weight`."""

    @property
    def unit(self) -> str:
        """The column of `samples` across which feature ranks are compared: "origin" or "fold"."""
        in_time = self.cell.validation.kind == "temporal" and "origin" in self.samples
        return "origin" if in_time else "fold"

    @cached_property
    def comparable(self) -> pd.DataFrame:
        """The SHAP values, rescaled so that a panel's large and small series can be compared.

        Each sample's values are divided by its `scale`, which is 1 if the data is not a panel.
        """
        return self.shap.div(self.samples["scale"], axis=0)

    @cached_property
    def importance(self) -> pd.DataFrame:
        """A table of the features, the most important first, as measured by mean absolute SHAP.

        The features are also ranked within each origin or fold. The table gives each one's best,
        median and worst rank, to show how stable its importance is.
        """
        sizes = self.comparable.abs()
        by_unit = sizes.groupby(self.samples[self.unit]).mean()
        # A tie takes the lower place, so that an unused feature is never first.
        ranks = by_unit.rank(axis=1, ascending=False, method="max")
        table = pd.DataFrame(
            {
                "mean_abs_shap": self.shap.abs().mean(),
                "scaled_mean_abs_shap": sizes.mean(),
                "share": sizes.mean() / sizes.mean().sum(),
                "first": ((ranks == 1) & (by_unit > 0)).mean(),
                "best_rank": ranks.min().astype(int),
                "median_rank": ranks.median(),
                "worst_rank": ranks.max().astype(int),
            }
        )
        table = table.sort_values("scaled_mean_abs_shap", ascending=False, kind="stable")
        return table.rename_axis("feature").reset_index()

    @cached_property
    def responses(self) -> pd.DataFrame:
        """The sensitivity results, with a row per sample for each percentage change to an input.

        `moved` is the new prediction, and `change` is its difference from the original prediction.
        """
        samples = self.samples.drop(columns="base")
        frames = [
            samples.assign(**vars(move), moved=moved, change=moved - samples["predicted"])
            for move, moved in self.moved.items()
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        """A summary of how the predictions respond, with a row per percentage change to an input.

        `changed` counts the predictions that changed. `mean`, `low` and `high` describe the changes
        over all samples, in the target's unit.
        """
        changes = self.responses.groupby(["feature", "percent"], sort=False)["change"]
        return changes.agg(
            changed=np.count_nonzero, mean="mean", low="min", high="max"
        ).reset_index()

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables to save, by name. One that does not apply is empty."""
        weights = self.weights
        if len(weights):
            weights = self.samples.drop(columns="base").join(weights.set_index("sample"))
        tables = self._contributions(), self.importance, self.responses, weights
        labels = self.cell.table_labels
        return {
            name: table.assign(**labels, note=NOTE)[[*labels, *table.columns, "note"]]
            for name, table in zip(TABLES, tables, strict=True)
        }

    def _contributions(self) -> pd.DataFrame:
        """Return the SHAP values as a long table, with a row per sample and feature."""
        frames = []
        for name, values in self.values.items():
            is_category = isinstance(values.dtype, pd.CategoricalDtype)
            frames.append(
                self.samples.assign(
                    feature=name,
                    value=np.nan if is_category else values,
                    category=values.astype("str") if is_category else pd.Series(dtype="str"),
                    shap=self.shap[name],
                )
            )
        return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
