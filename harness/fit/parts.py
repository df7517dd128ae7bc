"""A fold as separate fits: one per step, and one per series unless the model is pooled."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Ints, as_slice, partition
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task


@dataclass(frozen=True, eq=False)
class Part:
    """One fit's positions in the task's samples."""

    fold: int
    piece: int
    """Which step and series: the same in every fold."""
    identity: tuple[int, ...]
    cutoff: int | None
    prepare: Ints
    train: Ints
    watch: Ints | None
    """What early stopping watches."""
    test: Ints
    served: Ints
    """Where `test` lies among the fold's test samples."""


def parts(
    task: Task, folds: Sequence[Fold], stops: Sequence[Fold] | None, pooled: bool
) -> Iterator[Part]:
    """With `stops`, each fold trains on its stop's training samples, and watches its test ones."""
    samples, steps = task.samples, task.question.horizon + 1
    per_series = not pooled and len(task.table.series_names) > 1
    whole = not per_series and not task.question.path
    key = samples.step + samples.series * steps if per_series else samples.step

    everywhere = {} if whole else dict(partition(key))

    def pieces(positions: Ints) -> Callable[[int], Ints]:
        if whole:
            return lambda _: positions
        if isinstance(span := as_slice(positions), slice):  # Views, found without sorting again.
            edges = [span.start, span.stop]
            return lambda piece: everywhere[piece][slice(*everywhere[piece].searchsorted(edges))]
        found = {piece: positions[at] for piece, at in partition(key[positions])}
        return lambda piece: found.get(piece, positions[:0])

    for number, fold in enumerate(folds):
        source = stops[number] if stops else fold
        train = pieces(source.train)
        prepare = train if source.prepare is source.train else pieces(source.prepare)
        watch = pieces(source.test) if stops else None
        tests = [(steps - 1, np.arange(len(fold.test)))] if whole else partition(key[fold.test])
        for piece, served in tests:
            series, step = divmod(piece, steps)
            yield Part(
                number,
                piece,
                (*fold.identity, step, series_identity(task, series) if per_series else 0),
                fold.cutoff,
                prepare(piece),
                train(piece),
                watch(piece) if watch else None,
                fold.test[served],
                served,
            )


def series_identity(task: Task, series: int) -> int:
    """From the name, since a series' number depends on which others there are."""
    return zlib.crc32(str(task.table.series_names[series]).encode())
