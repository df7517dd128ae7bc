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


def known_by(task: Task, folds: Sequence[Fold]) -> Ints:
    """Give each of the folds' test samples its fold's cutoff or, without one, its own origin."""
    if folds[0].cutoff is None:
        return task.samples.origin[np.concatenate([fold.test for fold in folds])]
    return np.repeat(np.array([fold.cutoff for fold in folds]), [len(fold.test) for fold in folds])


def _naive_error(task: Task, folds: Sequence[Fold], sample: Ints, power: int) -> Floats:
    """Compute the divisor of MASE (`power=1`) or of RMSSE (`power=2`) for each test sample.

    For a time series it is the mean absolute, or root mean squared, change over one season in the
    data that is `known_by` the fit. For a cross-section it is that of the deviations of the fold's
    training targets from their mean.
    """
    samples, table = task.samples, task.table
    if table.cross_section:
        trained = (samples.actual[as_index(fold.train)] for fold in folds)
        means = [(np.abs(y - y.mean()) ** power).mean() if np.ptp(y) else np.nan for y in trained]
        return np.repeat(np.array(means) ** (1 / power), [len(fold.test) for fold in folds])
    series, cutoffs = samples.series[sample], known_by(task, folds)
    return table.vintages().mean_change(series, cutoffs, table.season, least=1, power=power)
