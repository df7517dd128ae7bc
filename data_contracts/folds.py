"""A fold, and the pandera contract that every fold passes before anything is fitted on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pandera.pandas as pa

from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.contract import failures
from outsample.data_contracts.errors import counted, listed
from outsample.data_contracts.samples import Samples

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
    forbidden = [name for name in BREACHES if name not in allowed]
    sizes, breaches = map(table.columns.get_indexer, (["n_train", "n_test"], forbidden))
    schema = pa.DataFrameSchema(
        checks=[
            pa.Check(lambda rows: bool(rows.to_numpy()[:, sizes].all()), name="not_empty"),
            pa.Check(lambda rows: not rows.to_numpy()[:, breaches].any(), name="no_breach"),
        ]
    )
    if failures(schema, table):
        raise FoldError(_in_words(table, forbidden))
    return table


def _fold_table(
    samples: Samples, test: Ints, folds: Sequence[Fold], kind: Kind, gap: int
) -> pd.DataFrame:
    origin, rows = samples.origin, []
    tested = np.zeros(len(samples), dtype=bool)
    asked = np.zeros(len(samples), dtype=bool)
    asked[test] = True
    last_shuffle = np.full(len(samples), -1)
    for number, fold in sorted(enumerate(folds), key=lambda pair: pair[1].shuffle):
        cutoff = origin[fold.test].min() - gap if len(fold.test) else 0
        tested[fold.test] = True

        def unknown(positions: Ints, fold: Fold = fold, cutoff: int = cutoff) -> tuple[int, ...]:
            """How many of these samples are tested, unreleased, or of a tested group."""
            late = same = 0
            if kind == "temporal":
                late = int(np.count_nonzero(samples.released[positions] > cutoff))
            if kind == "grouped":
                same = np.isin(samples.series[positions], samples.series[fold.test]).sum()
            return int(np.count_nonzero(tested[positions])), late, same

        trained = unknown(fold.train)
        others = [
            max(trained if positions is fold.train else unknown(positions))
            for positions in (fold.prepare, fold.select)
        ]
        fresh = asked[fold.test] & (last_shuffle[fold.test] != fold.shuffle)
        stray = len(fold.test) - len(np.unique(fold.test[fresh]))
        last_shuffle[fold.test], tested[fold.test] = fold.shuffle, False
        rows.append(
            (
                number,
                fold.shuffle,
                len(fold.train),
                len(fold.test),
                cutoff,
                *_ends(samples, fold.train),
                *_ends(samples, fold.test),
                *trained,
                *others,
                stray,
            )
        )
    columns = ["fold", "shuffle", "n_train", "n_test", *PERIODS, *BREACHES]
    return pd.DataFrame(np.array(sorted(rows), dtype=np.int64), columns=columns)


def _ends(samples: Samples, positions: Ints) -> Ints:
    """The first and last target time. Samples are sorted by time."""
    return samples.time[[positions.min(), positions.max()] if len(positions) else [0, 0]]


def _in_words(table: pd.DataFrame, forbidden: list[str]) -> str:
    sentences = []
    for name in forbidden:
        if len(broken := table.index[table[name] > 0]):
            samples = counted(int(table[name].sum()), "sample")
            sentences.append(f"{name}: {samples} {BREACHES[name]} (fold {listed(broken)})")
    if len(empty := table.index[(table["n_train"] == 0) | (table["n_test"] == 0)]):
        sentences.append(f"nothing to train or test on (fold {listed(empty)})")
    return "The folds break their contract. " + "; ".join(sentences)
