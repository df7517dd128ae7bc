"""Fit ridge regression on an expanding window, adding each fold's new rows to one Gram matrix.

The result equals preprocessing and fitting each fold from scratch. That is possible because scaling
only reweights each input's penalty, and mean imputation only adds a multiple of the input's
missing-value indicator. A new matrix is started whenever a training row would change the set of
columns, for example by bringing a new category.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from outsample.data_contracts.arrays import Bools, Floats, Ints, as_array, begins_with, chunks
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.design import Design
from outsample.fit.parts import Part, parts
from outsample.fit.prepare import Preparer, usable_spread
from outsample.models.protocols import GramModel
from outsample.specs import Model

MOST_GRAM_NUMBERS = 10_000_000
CENTRING_ROWS = 1_000


def can_fit_incrementally(task: Task, model: Model, folds: Sequence[Fold]) -> bool:
    """Tell whether a model can be fitted by adding each fold's new rows to one Gram matrix (XᵀX).

    It can only if that gives the same predictions as fitting each fold from scratch.
    """
    how = model.prepare
    return (
        model.solves_from_gram
        and (how.impute, how.encode) == ("mean", "onehot")
        and how.scale != "minmax"
        and not model.stop_early
        and task.table.release is None
        and all(fold.cutoff is not None and fold.prepare is fold.train for fold in folds)
    )


def predict_incrementally(
    task: Task, model: Model, folds: Sequence[Fold]
) -> Iterator[tuple[Part, Floats]]:
    """Yield ridge predictions, in the target's units, for each fit that has training samples.

    A fit covers one fold and forecast step, and one series unless the model is pooled. Each array
    comes with the `Part` that says which samples it is for.
    """
    design, pieces = Design.of(task, model), defaultdict(list)
    for part in parts(task, folds, None, model.pooled):
        pieces[part.piece].append(part)
    for waiting in pieces.values():
        while waiting:
            done = list(_run(design, waiting))
            yield from done
            del waiting[: len(done) or 1]


def _run(design: Design, waiting: Sequence[Part]) -> Iterator[tuple[Part, Floats]]:
    """Yield ridge predictions for the first fit in `waiting`, and those that share its Gram matrix.

    `waiting` has the fits still to be made for one forecast step (and series, if not pooled), in
    fold order. A later fit shares the matrix if it only appends training rows that leave the set of
    columns unchanged. Nothing is yielded if the first fit has no usable training samples.
    """
    model, features = design.model, design.features
    first = design.usable(waiting[0].train)
    if not len(first):
        return
    values = features.values[first]
    preparer = Preparer(values, features.columns, replace(model.prepare, scale="none"))
    kept = [
        model.use is None or features.columns[feature].source in model.use
        for feature in preparer.features
    ]
    used = np.flatnonzero(kept[: len(preparer.numeric)])
    numeric, gappy = preparer.numeric[used], np.flatnonzero(preparer.gappy[used])
    longest = max(MOST_GRAM_NUMBERS // (sum(kept) + len(gappy) + 1) ** 2, 1)
    run, rows, ends = waiting[:1], first, np.array([len(first)])
    if len(waiting) > 1 and design.complete(first).all() and preparer.ordinary(values).all():
        run, rows, ends = _extended(design, preparer, waiting[:longest])
    del values

    def inputs_of(values: Floats) -> Floats:
        inputs = preparer.apply(values)
        return inputs if all(kept) else inputs[:, kept]

    def columns_of(span: slice) -> Sequence[Floats | Bools]:
        raw = features.values[rows[span]]
        return inputs_of(raw), design.learned(rows[span], None), np.isnan(raw[:, numeric[gappy]])

    means, grams = _moments(columns_of, ends)
    if len(gappy):
        means, grams = _refilled(means, grams, gappy, np.asarray(preparer.fill)[used[gappy]])
    spreads, numbers = np.ones_like(means[:, :-1]), len(numeric)
    if model.prepare.scale == "zscore":
        variances = np.einsum("fii->fi", grams)[:, :numbers].clip(0) / ends[:, None]
        spreads[:, :numbers] = usable_spread(np.sqrt(variances), means[:, :numbers])
    grams[:, :-1, :-1] /= spreads[:, :, None] * spreads[:, None, :]
    linear: GramModel = model.component.build()
    coefficients = linear.solve(grams[:, :-1, :-1], grams[:, :-1, -1] / spreads) / spreads

    sizes = [len(part.test) for part in run]
    test, fold = np.concatenate([part.test for part in run]), np.repeat(np.arange(len(run)), sizes)
    learned = np.empty(len(test))
    for span in chunks(len(test)):
        raw, folds = features.values[test[span]], fold[span]
        centred = inputs_of(raw)
        centred -= means[folds, :-1]
        # A missing value takes its own fold's mean, not the first fold's.
        centred[:, :numbers][np.isnan(raw[:, numeric])] = 0
        centred *= coefficients[folds]
        learned[span] = centred.sum(axis=1) + means[folds, -1]
    levels = design.level(test, learned)
    offsets = np.cumsum([0, *sizes])
    yield from ((part, levels[a:b]) for part, (a, b) in zip(run, pairwise(offsets), strict=True))


def _moments(
    columns: Callable[[slice], Sequence[Floats | Bools]], ends: Ints
) -> tuple[Floats, Floats]:
    """For each n in `ends`, compute the column means and centred Gram matrix of the first n rows.

    `columns` takes a slice of rows and returns their columns. Rows after the first n never affect
    the result for n.
    """
    edges, count, start = ends.tolist(), int(ends[-1]), None
    for span in chunks(count):
        some = columns(span)
        design = np.column_stack([np.ones(len(some[0])), *some]).astype(float, copy=False)
        if start is None:  # Sums of squares about zero would lose digits.
            start = np.append(0, design[: min(edges[0], CENTRING_ROWS), 1:].mean(axis=0))
            products = np.zeros((len(edges), len(start), len(start)))
        design -= start
        first = bisect_right(edges, span.start)
        cuts = [edge - span.start for edge in edges[first : bisect_left(edges, span.stop) + 1]]
        for fold, (low, high) in enumerate(pairwise([0, *cuts]), first):
            products[fold] += design[low:high].T @ design[low:high]
    assert start is not None
    products.cumsum(axis=0, out=products)
    sums, means = products[:, 0, 1:], products[:, 0, 1:] / ends[:, None]
    products[:, 1:, 1:] -= sums[:, :, None] * means[:, None, :]
    return means + start[1:], products[:, 1:, 1:]


def _refilled(means: Floats, grams: Floats, gappy: Ints, fill: Floats) -> tuple[Floats, Floats]:
    """Correct each fold's means and Gram matrix, as if it had been imputed with its own means.

    They were computed with missing values replaced by `fill`. `gappy` has the indices of the inputs
    with missing values. The last columns are those inputs' missing-value indicators, and are
    dropped from the result.
    """
    width = means.shape[1] - len(gappy)
    shifts = (means[:, gappy] - fill) / (1 - means[:, width:])
    means[:, gappy] += shifts * means[:, width:]
    grams[:, gappy] += shifts[:, :, None] * grams[:, width:]
    grams[:, :, gappy] += shifts[:, None, :] * grams[:, :, width:]
    return means[:, :width], grams[:, :width, :width]


def _extended(
    design: Design, preparer: Preparer, waiting: Sequence[Part]
) -> tuple[Sequence[Part], Ints, Ints]:
    """Find how many of the pending fits in `waiting` can share one Gram matrix, from the first on.

    A fit can share it if it only appends training rows to the previous fit's, and those rows need
    no change to the columns. Returns those fits, the training rows of the last one, and how many of
    those rows each fit uses.
    """
    count = 1
    for before, after in pairwise(waiting):
        if not begins_with(after.train, before.train):
            break
        count += 1
    train = as_array(waiting[count - 1].train)
    usable = design.complete(train)
    rows = train[usable]
    ends = np.cumsum(usable.astype(np.int64))[[len(part.train) - 1 for part in waiting[:count]]]
    ordinary = preparer.ordinary(design.features.values[rows])
    ends = ends[ends <= (len(rows) if ordinary.all() else ordinary.argmin())]
    return waiting[: len(ends)], rows[: ends[-1]], ends
