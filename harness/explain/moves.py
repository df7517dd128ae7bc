"""Test sensitivity: move one raw input by a percentage, and leave the fitted model unchanged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.features import Feature
from outsample.data_contracts.wording import suggest
from outsample.fit.fitting import FitData
from outsample.models.protocols import Predictor


@dataclass(frozen=True)
class Move:
    """A change to one input, in percent."""

    feature: str
    percent: float


def parse_moves(texts: Sequence[str]) -> list[Move]:
    """Parse `--move` arguments such as `price=-5,10` into one `Move` per column and percentage.

    Each text is split at its last `=`, so a column's name may itself contain one.
    """
    moves = []
    for text in texts:
        feature, _, numbers = text.rpartition("=")
        try:
            percents = [float(number.strip().removesuffix("%")) for number in numbers.split(",")]
        except ValueError:
            percents = [math.nan]
        if not feature or not all(map(math.isfinite, percents)):
            raise InputError(f'Cannot read --move "{text}". Write it as --move price=-10,-5,5.')
        moves += [Move(feature, percent) for percent in percents]
    return list(dict.fromkeys(moves))


def require_movable(moves: Sequence[Move], features: Sequence[Feature], model: str) -> None:
    """Raise `InputError` if one of `moves` changes something other than a numeric input.

    `features` are the model's inputs, and `model` is its name, for the message.
    """
    numeric = [f.name for f in features if f.levels is None and f.name == f.source]
    for name in (move.feature for move in moves if move.feature not in numeric):
        if any(f.source == name for f in features):
            raise InputError(
                f'"{name}" is not a quantity, so --move cannot change it by a percent.'
            )
        raise InputError(f'{model} has no input "{name}" to move. {suggest(name, numeric)}'.strip())


def moved_levels(data: FitData, fitted: Predictor, move: Move) -> Floats:
    """Predict a fit's test samples, in the target's units, with one input changed by a percentage.

    If the model reads a window of time steps, the input is changed at every step.
    """
    raw = data.raw
    assert raw is not None
    is_moved = np.array([column.source == move.feature for column in raw.features.columns])
    values = raw.features.values[raw.test] * np.where(is_moved, 1 + move.percent / 100, 1)
    return data.level(fitted.predict(raw.prepared(values)))
