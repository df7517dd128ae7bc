"""The columns that predictions are scored against. They are the same for every model."""

from collections.abc import Sequence

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, as_index
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.metrics import Rows

TRAINING_SCALES = {"mase_scale": 1, "rmsse_scale": 2}
"""The columns that depend on a fold's training data, each with the power of its mean."""


def rows_to_score(task: Task, folds: Sequence[Fold]) -> Rows:
    """Return the arrays needed to score the folds' test samples, concatenated in fold order.

    The keys are `sample`, `fold`, `shuffle`, and the columns that `Metric` lists, except for the
    predictions and `series_weight`. `weight` does not yet include that.
    """
    samples, sizes = task.samples, [len(fold.test) for fold in folds]
    sample = np.concatenate([fold.test for fold in folds])
    rows = {
        "sample": sample,
        "fold": np.repeat(np.arange(len(folds)), sizes),
        "shuffle": np.repeat([fold.shuffle for fold in folds], sizes),
        "weight": 1 / np.bincount(sample)[sample],
        "series": samples.series[sample] * task.table.panel,
        **{
            name: _naive_error(task, folds, sample, power)
            for name, power in TRAINING_SCALES.items()
        },
        **{name: getattr(samples, name)[sample] for name in ("step", "actual", "scale")},
    }
    for values in rows.values():  # Every model's result shares them, and a user's metric gets them.
        values.flags.writeable = False
    return rows


def weighted_rows(rows: Rows) -> Rows:
    """Return predictions as a metric gets them, with each row's `weight` times its `series_weight`.

    Rows of no weight are dropped, and the series' weights are rescaled to a mean of 1.
    """
    if (rows["series_weight"] == 1).all():
        return rows
    counts = rows["series_weight"] > 0
    kept = {name: values[counts] for name, values in rows.items()}
    if counts.any():
        kept["series_weight"] /= np.average(kept["series_weight"], weights=kept["weight"])
    return kept | {"weight": kept["weight"] * kept["series_weight"]}


def _naive_error(task: Task, folds: Sequence[Fold], sample: Ints, power: int) -> Floats:
    """Compute the divisor of MASE (`power=1`) or of RMSSE (`power=2`) for each test sample.

    For a time series it is the mean absolute, or root mean squared, change over one season in the
    data up to the fold's cutoff, or up to the sample's origin if there is no cutoff. For a
    cross-section it is that of the deviations of the fold's training targets from their mean.
    """
    samples, table, sizes = task.samples, task.table, [len(fold.test) for fold in folds]
    if table.cross_section:
        trained = (samples.actual[as_index(fold.train)] for fold in folds)
        means = [(np.abs(y - y.mean()) ** power).mean() if np.ptp(y) else np.nan for y in trained]
        return np.repeat(np.array(means) ** (1 / power), sizes)
    series, known_by = samples.series[sample], samples.origin[sample]
    if folds[0].cutoff is not None:
        known_by = np.repeat(np.array([fold.cutoff for fold in folds]), sizes)
    return table.vintages().mean_change(series, known_by, table.season, least=1, power=power)
