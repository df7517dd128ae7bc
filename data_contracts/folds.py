"""A fold, and the pandera contract that every fold passes before anything is fitted on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
import pandera.pandas as pa

from outsample.data_contracts.arrays import Ints, as_slice
from outsample.data_contracts.samples import Samples
from outsample.data_contracts.schema import failures
from outsample.data_contracts.wording import counted, listed

Kind = Literal["temporal", "grouped", "random"]
PERIODS = ["cutoff", "train_start", "train_end", "test_start", "test_end"]
"""The columns of the fold table that hold period numbers."""
Leak = Literal["future_targets", "preprocessing", "selection", "no_test_set"]


class FoldError(Exception):
    """A scheme made folds that break the contract."""


@dataclass(frozen=True, eq=False)
class Fold:
    """Positions in a task's samples. Without a leak, the first three are the same."""

    prepare: Ints
    """Where imputing, encoding and scaling are fitted."""
    select: Ints
    """Where settings and features are chosen, and training is stopped."""
    train: Ints
    test: Ints
    identity: tuple[int, ...]
    """What its random streams derive from: the cutoff, or the shuffle and its number there."""
    shuffle: int = 0
    cutoff: int | None = None
    """In a temporal scheme, the earliest test origin less the gap."""
    validation: Ints | None = None
    """The inner test samples, where the scheme sets them aside itself."""


# Each column counts samples that must not exist.
BREACHES = {
    "no_test_set": "are both trained and tested on",
    "future_targets": "are trained on before their target is released",
    "group_overlap": "are trained on although their group is tested",
    "preprocessing": "are prepared on although they are tested, or not yet known",
    "selection": "are selected on although they are tested, or not yet known",
    "stray_tests": "are tested twice in one shuffle, or are not among the task's test rows",
}
COLUMNS = pd.Index(["fold", "shuffle", "n_train", "n_test", *PERIODS, *BREACHES])


def check_folds(
    samples: Samples,
    test: Ints,
    folds: Sequence[Fold],
    kind: Kind,
    gap: int,
    leaks: Collection[Leak],
) -> pd.DataFrame:
    """A row per fold, computed from the indices really used, after checking it.

    It has `fold`, `shuffle`, `n_train`, `n_test`, `PERIODS` and a count for each of `BREACHES`.
    The breaches that `leaks` switch on are recorded; any other raises `FoldError`.
    """
    table = _fold_table(samples, test, folds, kind, gap)
    allowed = set[str](leaks)
    # Preparation and selection follow what is trained on.
    if allowed & {"future_targets", "no_test_set"}:
        allowed |= {"future_targets", "preprocessing", "selection"}
    if "no_test_set" in allowed:
        allowed.add("group_overlap")
    forbidden = tuple(name for name in BREACHES if name not in allowed)
    if failures(_schema(forbidden), table):
        raise FoldError(_in_words(table, forbidden))
    return table


@cache
def _schema(forbidden: tuple[str, ...]) -> pa.DataFrameSchema:
    size, breaches = COLUMNS.get_loc("n_train"), COLUMNS.get_indexer(forbidden)
    return pa.DataFrameSchema(
        checks=[
            pa.Check(lambda rows: bool(rows.to_numpy()[:, size].all()), name="trains"),
            pa.Check(lambda rows: not rows.to_numpy()[:, breaches].any(), name="no_breach"),
        ]
    )


def _fold_table(
    samples: Samples, test: Ints, folds: Sequence[Fold], kind: Kind, gap: int
) -> pd.DataFrame:
    sizes = np.array([len(fold.test) for fold in folds])
    if not sizes.all():
        raise FoldError(f"There is nothing to test in fold {listed(np.flatnonzero(sizes == 0))}.")
    tested, starts = np.concatenate([fold.test for fold in folds]), np.cumsum(sizes) - sizes
    shuffles = np.array([fold.shuffle for fold in folds])
    cutoffs = np.minimum.reduceat(samples.origin[tested], starts) - gap
    first, last = (ends.reduceat(tested, starts) for ends in (np.minimum, np.maximum))
    asked = np.zeros(len(samples), dtype=bool)
    asked[test] = True
    again = pd.Index(np.repeat(shuffles, sizes) * len(samples) + tested).duplicated()
    stray = np.add.reduceat(again | ~asked[tested], starts, dtype=np.int64)
    latest = np.maximum.accumulate(samples.released)

    def describe(positions: Ints, at: int) -> tuple[int, ...]:
        """The first and last of some samples, and how many are tested, unreleased, or of a
        tested group. Those in one stretch before the test samples need not be read one by one."""
        if not len(positions):
            return (0,) * 5
        span = as_slice(positions)
        low, high = (
            (span.start, span.stop - 1) if isinstance(span, slice) else (span.min(), span.max())
        )
        both = late = same = 0
        if high >= first[at] and low <= last[at]:
            both = int(np.isin(positions, folds[at].test, kind="table").sum())
        if kind == "temporal" and latest[high] > cutoffs[at]:
            late = int((samples.released[span] > cutoffs[at]).sum())
        if kind == "grouped":
            same = int(np.isin(samples.series[span], samples.series[folds[at].test]).sum())
        return low, high, both, late, same

    rows = []
    for at, fold in enumerate(folds):
        trained = describe(fold.train, at)
        others = (
            trained if own is fold.train else describe(own, at)
            for own in (fold.prepare, fold.select)
        )
        rows.append((len(fold.train), *trained, *(max(own[2:]) for own in others)))
    trains, low, high, *counts = np.array(rows).T
    periods = cutoffs, *samples.time[[low, high, first, last]]
    table = np.column_stack(
        [np.arange(len(folds)), shuffles, trains, sizes, *periods, *counts, stray]
    )
    return pd.DataFrame(table, columns=COLUMNS)


def _in_words(table: pd.DataFrame, forbidden: Sequence[str]) -> str:
    sentences = []
    for name in forbidden:
        if len(broken := table.index[table[name] > 0]):
            samples = counted(int(table[name].sum()), "sample")
            sentences.append(f"{name}: {samples} {BREACHES[name]} (fold {listed(broken)})")
    if len(empty := table.index[table["n_train"] == 0]):
        sentences.append(f"nothing to train on (fold {listed(empty)})")
    return "The folds break their contract. " + "; ".join(sentences)
