"""The columns that predictions are scored against. They are the same for every model."""

from collections.abc import Sequence

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, as_index
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.metrics import Rows


def rows_to_score(task: Task, folds: Sequence[Fold]) -> Rows:
    """Return the arrays needed to score the folds' test samples, concatenated in fold order.

    The keys are the columns that `Metric` lists, except for `predicted`, and also `sample`, `fold`
    and `shuffle`.
    """
    samples, sizes = task.samples, [len(fold.test) for fold in folds]
    sample = np.concatenate([fold.test for fold in folds])
    rows = {
        "sample": sample,
        "fold": np.repeat(np.arange(len(folds)), sizes),
        "shuffle": np.repeat([fold.shuffle for fold in folds], sizes),
        "weight": 1 / np.bincount(sample)[sample],
        "mase_scale": _mase_scale(task, folds, sample, sizes),
        **{name: getattr(samples, name)[sample] for name in ("series", "step", "actual", "scale")},
    }
    for values in rows.values():  # Every model's result shares them, and a user's metric gets them.
        values.flags.writeable = False
    return rows


def _mase_scale(task: Task, folds: Sequence[Fold], sample: Ints, sizes: list[int]) -> Floats:
    """Compute the denominator of MASE for each test sample.

    For a time series it is the mean absolute change over one season, in the data up to the fold's
    cutoff, or up to the sample's origin if there is no cutoff. For a cross-section it is the mean
    absolute deviation of the fold's training targets.
    """
    samples, table = task.samples, task.table
    if table.cross_section:
        trained = (samples.actual[as_index(fold.train)] for fold in folds)
        spreads = np.array([np.abs(y - y.mean()).mean() if np.ptp(y) else np.nan for y in trained])
        return np.repeat(spreads, sizes)
    known_by = samples.origin[sample]
    if folds[0].cutoff is not None:
        known_by = np.repeat(np.array([fold.cutoff for fold in folds]), sizes)
    return table.vintages().mean_change(samples.series[sample], known_by, table.season, least=1)
