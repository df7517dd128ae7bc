"""Fitting a model on prepared arrays."""

import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import LARGEST, Floats, Ints
from outsample.data_contracts.features import Feature, Features
from outsample.fit.prepare import Preparer
from outsample.models.protocols import Predictor, Training
from outsample.specs import Model, is_torch_module

STACK_NUMBERS = 50_000_000


class ModelError(Exception):
    """A model's output cannot be scored."""


@dataclass(frozen=True, eq=False)
class RawInputs:
    """The features of one fit before preprocessing, and the `Preparer` fitted for them.

    `train` and `test` are row numbers in `features`.
    """

    features: Features
    train: Ints
    test: Ints
    preparer: Preparer
    kept: Ints
    """The indices of the preprocessed columns that are passed to the model."""

    def prepared(self, values: Floats) -> Floats:
        return self.preparer.apply(values).take(self.kept, axis=-1)


@dataclass(frozen=True, eq=False)
class FitData:
    """The preprocessed training and test arrays of one model fit.

    `inputs` and `test` are sample × column, or sample × step × column for a model on windows.
    """

    fold: int
    test_positions: Ints
    """For each row of `test`, its index among the test samples of the whole fold."""
    seed: int
    inputs: Floats
    target: Floats
    test: Floats
    watched: tuple[Floats, Floats] | None = None
    """The validation inputs and target for early stopping, or None if there is no stopping."""
    columns: tuple[Feature, ...] = ()
    """The feature that each input comes from."""
    to_level: Callable[[Any], Floats] | None = None
    raw: RawInputs | None = None

    def level(self, output: Any) -> Floats:
        """Convert a model's output for `test` to the target's own scale."""
        return self.to_level(output) if self.to_level else checked(output, len(self.test_positions))

    def positions(self, features: Collection[str] | None) -> Ints:
        """Return the indices of the input columns made from the named features (None for all)."""
        kept = [features is None or column.source in features for column in self.columns]
        return np.flatnonzero(kept)

    def using(self, features: Collection[str] | None) -> "FitData":
        """Return this data with only the input columns made from the named features.

        None keeps all columns.
        """
        if features is None:
            return self
        kept = self.positions(features)
        return replace(
            self,
            inputs=self.inputs.take(kept, axis=-1),
            test=self.test.take(kept, axis=-1),
            watched=self.watched and (self.watched[0].take(kept, axis=-1), self.watched[1]),
            columns=tuple(self.columns[position] for position in kept),
            raw=self.raw and replace(self.raw, kept=self.raw.kept[kept]),
        )


def fit_models(model: Model, fits: Iterable[FitData]) -> Iterator[tuple[FitData, Predictor]]:
    """Fit a fresh model on each set of arrays, and yield the two together."""
    if model.input == "windows":
        for stack in _stacks(fits):
            fitted = network_for(model).fit_stack(list(map(training_for, stack)))
            yield from zip(stack, fitted, strict=True)
        return
    for data in fits:
        regressor = fresh(model, data.seed)
        watching = {} if data.watched is None else {"eval_set": [data.watched]}
        regressor.fit(data.inputs, data.target, **watching)
        yield data, regressor


def fresh(model: Model, seed: int) -> Any:
    """Build an unfitted, seeded model."""
    if not model.is_built_in:
        # Outside code may draw from the global generators.
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
    return model.component.build_seeded(seed)


def checked(output: Any, count: int) -> Floats:
    """Return a model's output as `count` finite numbers, or raise `ModelError`."""
    values = np.asarray(output, dtype=float)
    if values.shape not in ((count,), (count, 1)):
        raise ModelError(f"the model returned shape {values.shape} for {count:,} samples")
    if bad := count - np.count_nonzero(np.abs(values) < LARGEST):
        raise ModelError(
            f"the model returned NaN, or more than {LARGEST:g}, for {bad:,} of {count:,} samples"
        )
    return values.reshape(count)


def checked_quantiles(output: Any, count: int, levels: Sequence[float]) -> list[Floats]:
    """Return a model's quantiles as `count` finite numbers per level, or raise `ModelError`.

    Quantiles that cross are put in order.
    """
    values = np.asarray(output, dtype=float)
    if values.shape != (count, len(levels)):
        raise ModelError(
            f"the model returned quantiles of shape {values.shape} for {count:,} samples "
            f"and {len(levels)} levels"
        )
    return [checked(column, count) for column in np.sort(values, axis=1).T]


def training_for(data: FitData) -> Training:
    return Training(data.inputs, data.target, data.seed, data.watched, data.columns)


def network_for(model: Model) -> Any:
    if not is_torch_module(model.factory):
        return model.component.build()
    from outsample.models.networks.trainer import Network

    return Network(model.factory, **model.component.arguments())


def _stacks(fits: Iterable[FitData]) -> Iterator[list[FitData]]:
    """Group fits into batches to train together, each ending once it passes a size limit.

    The limit is `STACK_NUMBERS` input values.
    """
    stack: list[FitData] = []
    numbers = 0
    for data in fits:
        stack.append(data)
        if (numbers := numbers + data.inputs.size) > STACK_NUMBERS:
            yield stack
            stack, numbers = [], 0
    if stack:
        yield stack
