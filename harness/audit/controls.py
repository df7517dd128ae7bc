"""Control schemes, which separate the effect of a leak from that of a larger training set.

Each lets a model train on samples that an honest scheme would hide, but on only as many samples as
the honest scheme gives it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from outsample.data_contracts.arrays import as_array, uniques
from outsample.data_contracts.folds import Kind
from outsample.schemes import Layout, Random, Scheme, Split

FOLDS = (5, 20)


@dataclass(frozen=True)
class RandomMatched:
    """Shuffled k-fold, with each training set subsampled to the `honest` scheme's mean size."""

    kind: ClassVar[Kind] = "random"
    honest: Scheme

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        sizes = np.array([(len(s.train), len(s.test)) for s in self.honest.split(layout, seed)])
        size = round(np.average(sizes[:, 0], weights=sizes[:, 1]))
        folds = int(np.clip(math.ceil(len(layout) / max(len(layout) - size, 1)), *FOLDS))
        random = np.random.default_rng(seed)
        for split in Random(folds, shuffles=1).split(layout, seed):
            yield Split(np.sort(random.permutation(split.train)[:size]), split.test)


@dataclass(frozen=True)
class FutureMatched:
    """A control scheme that leaks future targets into training without adding to its size.

    It starts from the folds of the `honest` scheme, which leave out the targets that come before
    the test period but were not yet known at the origin. Each of those samples is added to
    training, in place of a training sample drawn at random.
    """

    kind: ClassVar[Kind] = "random"
    honest: Scheme

    def split(self, layout: Layout, seed: int) -> Iterator[Split]:
        random, time = np.random.default_rng(seed), layout.time
        for split in self.honest.split(layout, seed):
            train = as_array(split.train)
            earlier = (time < time[split.test].min()) & (time >= time[train[0]])
            future = np.setdiff1d(np.flatnonzero(earlier), train, True)[-len(train) :]
            kept = random.permutation(train)[len(future) :]
            yield Split(uniques(kept, future), split.test)
