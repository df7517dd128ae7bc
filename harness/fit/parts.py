"""Cut a fold into separate fits: one per step, and one per series unless the model is pooled."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Ints, Positions, partition
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task


@dataclass(frozen=True, eq=False)
class Part:
    """The samples of one model fit, as positions in the task's samples.

    A fold needs one fit per forecast step, and one per series too unless the model is pooled.
    """

    fold: int
    piece: int
    """An id for the forecast step and series that this fit covers, the same in every fold."""
    identity: tuple[int, ...]
    """Integers that identify the fold, step and series. The fit's seed is derived from them."""
    cutoff: int | None
    prepare: Positions
    train: Positions
    watch: Positions | None
    """The validation samples for early stopping, or None if the model does not stop early."""
    test: Ints
    test_positions: Ints
    """Where `test` lies among the fold's test samples."""


def parts(
    task: Task, folds: Sequence[Fold], stops: Sequence[Fold] | None, pooled: bool
) -> Iterator[Part]:
    """Yield a `Part`, the samples of one model fit, for each fit that the folds need.

    A fold needs one fit per forecast step, and one per series too unless `pooled`. For a model that
    stops early, `stops` has an inner fold for each fold. The model then trains on that inner fold's
    training samples, and validates on its test samples.
    """
    samples, step_count = task.samples, task.question.horizon + 1
    per_series = not pooled and len(task.table.series_names) > 1
    is_one_piece = not per_series and not task.question.path
    piece_of_sample = samples.step + samples.series * step_count if per_series else samples.step
    samples_of_piece = {} if is_one_piece else dict(partition(piece_of_sample))

    def by_piece(positions: Positions) -> Callable[[int], Positions]:
        if is_one_piece:
            return lambda _: positions
        if isinstance(positions, range):  # Views, which need no sorting.
            ends = [positions.start, positions.stop]
            return lambda piece: samples_of_piece[piece][
                slice(*samples_of_piece[piece].searchsorted(ends))
            ]
        pieces = {piece: positions[rows] for piece, rows in partition(piece_of_sample[positions])}
        return lambda piece: pieces.get(piece, positions[:0])

    for number, fold in enumerate(folds):
        source = stops[number] if stops else fold
        train = by_piece(source.train)
        prepare = None if source.prepare is source.train else by_piece(source.prepare)
        watch = by_piece(source.test) if stops else None
        if is_one_piece:
            tested = {task.question.horizon: np.arange(len(fold.test))}
        else:
            tested = dict(partition(piece_of_sample[fold.test]))
        for piece, test_positions in tested.items():
            series, step = divmod(piece, step_count)
            trained = train(piece)
            yield Part(
                number,
                piece,
                (*fold.identity, step, series_identity(task, series) if per_series else 0),
                fold.cutoff,
                prepare(piece) if prepare else trained,
                trained,
                watch(piece) if watch else None,
                fold.test[test_positions],
                test_positions,
            )


def series_identity(task: Task, series: int) -> int:
    """Return a hash of the name of series number `series`, from which to derive its random seed.

    The number itself is not used, because it changes when other series are added or removed.
    """
    return zlib.crc32(str(task.table.series_names[series]).encode())
