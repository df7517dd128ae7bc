"""Search spaces, which turn a point of the unit cube into settings or a set of features."""

import math
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from outsample.data_contracts.arrays import Bools, Floats
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest

Codes = NDArray[Any]
"""Candidates of a search encoded as numbers, with a row per candidate and a column per dimension.

Equal rows mean the same candidate. An entry is the position of a choice, or the value in a range.
The type is bool for features, int64 for any other space that can be enumerated, and float64
otherwise.
"""

RANGE_KEYS = ("low", "high", "log", "integer")
MOST_ENUMERATED = 2**24
# Past this, floats skip whole numbers.
LARGEST_INTEGER = 2**53 - 1


@dataclass(frozen=True)
class Axis:
    """One dimension of a space, from `low` to `high` inclusive.

    A list of `choices` is represented by the integers that index it.
    """

    name: str
    low: float
    high: float
    log: bool = False
    integer: bool = False
    choices: tuple[Any, ...] = ()

    @classmethod
    def of_choices(cls, name: str, choices: tuple[Any, ...]) -> Self:
        return cls(name, 0, len(choices) - 1, integer=True, choices=choices)

    @property
    def size(self) -> int | None:
        """The number of values on the axis, or None for a real range."""
        return int(self.high - self.low) + 1 if self.integer else None

    @property
    def ends(self) -> tuple[float, float]:
        """The two values on this axis that an optimizer's coordinates 0 and 1 stand for.

        On a log axis, their logarithms are returned. An integer axis ends at `high` + 1, because
        values are rounded down and `high` needs an interval of its own.
        """
        scale = math.log if self.log else float
        return scale(self.low), scale(self.high + self.integer)

    def value(self, code: float) -> Any:
        """Return the setting that a number on this axis stands for, as a plain Python value.

        For a list of choices, `code` is a position, and a copy of that choice is returned. For a
        range, it is the value itself, which is returned as an int or a float.
        """
        if self.choices:
            return deepcopy(self.choices[int(code)])
        return int(code) if self.integer else float(code)


@dataclass(frozen=True)
class Space:
    """The candidates that a search may try. Build one with `of_settings` or `of_features`.

    A candidate has three forms. Optimizers propose *points* of the unit cube. `codes` turns points
    into *codes*, which are equal for equal candidates. `candidate` turns a code into named values.
    """

    axes: tuple[Axis, ...]
    features: bool = False
    """Whether a candidate is a subset of features, and not a value for each setting."""

    @classmethod
    def of_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Build a space of hyperparameters, as from a model's `space:`.

        Args:
            settings: For each name, a list of choices or a range. A range is a mapping with `low`
                and `high`, both included, and optionally the flags `log` and `integer`.

        Example:
            Space.of_settings({"kernel": ["rbf", "linear"], "C": {"low": 0.1, "high": 100}})
        """
        if not isinstance(settings, Mapping) or not settings:
            raise InputError(
                f"space is {settings!r}. Name the settings to tune, as in "
                "{kernel: [rbf, linear], C: {low: 0.1, high: 100, log: true}}."
            )
        return cls(tuple(_axis(name, entry) for name, entry in settings.items()))

    @classmethod
    def of_features(cls, names: Iterable[str]) -> Self:
        """Build a space for feature selection, whose candidates are all the non-empty subsets.

        Args:
            names: The features, each named once.
        """
        axes = tuple(Axis.of_choices(name, (False, True)) for name in names)
        if not axes:
            raise InputError("There are no features to select from. Add some, or do not select.")
        if repeated := _repeated(axis.name for axis in axes):
            raise InputError(f"The feature {repeated} is named twice. Name each once.")
        return cls(axes, features=True)

    @property
    def dimensions(self) -> int:
        return len(self.axes)

    @cached_property
    def size(self) -> int | None:
        """The number of distinct candidates, or None if any dimension is a real range."""
        sizes = [axis.size or 0 for axis in self.axes]
        return math.prod(sizes) - self.features if all(sizes) else None

    def codes(self, points: Floats) -> Codes:
        """Convert points of the unit cube to candidates, each encoded as a row of numbers.

        An entry is the position of a choice, the value in a range, or whether a feature is
        selected.

        Args:
            points: Batch × dimension, with every coordinate from 0 to 1.
        """
        if self.features:
            # The same as a sigmoid of the centred coordinate, cut at 0.5. Switching on the
            # highest coordinate changes only the sets that would be empty.
            chosen = points >= 0.5
            chosen[np.arange(len(points)), points.argmax(axis=1)] = True
            return chosen
        start, stop, low, high = self._bounds
        values = points * (stop - start) + start
        values[:, self._log] = np.maximum(np.exp(values[:, self._log]), low[self._log])
        np.floor(values, out=values, where=self._integer)
        np.minimum(values, high, out=values)
        return values if self.size is None else values.astype(np.int64)

    def points(self, codes: Codes) -> Floats:
        """Convert encoded candidates to points of the unit cube.

        This is the inverse of the method `codes`, up to rounding on continuous dimensions.

        Args:
            codes: Candidate × dimension. An entry is the position of a choice, or a range's value.
        """
        start, stop, _, _ = self._bounds
        values = codes.astype(np.float64)
        values[:, self._integer] += 0.5
        values[:, self._log] = np.log(values[:, self._log])
        return np.clip((values - start) / (stop - start), 0, 1)

    def candidate(self, code: Codes) -> dict[str, Any]:
        """Turn a candidate that is encoded as a row of numbers into a dict of values by name.

        In feature selection, each value is a bool that says whether the feature is selected.

        Args:
            code: One row of codes, such as `trace.codes[trace.best]`.
        """
        return {axis.name: axis.value(entry) for axis, entry in zip(self.axes, code, strict=True)}

    def everything(self) -> Codes:
        """Return every candidate in the space, each encoded as a row of numbers.

        The last dimension changes fastest. Raises `InputError` if there is a continuous range, or
        more than `MOST_ENUMERATED` candidates.
        """
        if self.size is None or self.size > MOST_ENUMERATED:
            count = "a real range" if self.size is None else f"{self.size:,} candidates"
            raise InputError(
                f"A space with {count} cannot be listed. "
                f"Use choices and integer ranges that make at most {MOST_ENUMERATED:,}."
            )
        shape = [axis.size or 0 for axis in self.axes]
        dtype = np.uint8 if self.features else np.int64
        positions = np.indices(shape, dtype=dtype).reshape(self.dimensions, -1).T
        if self.features:
            return positions[1:].astype(bool, order="C")
        return np.add(positions, [int(axis.low) for axis in self.axes], order="C")

    @cached_property
    def _bounds(self) -> Floats:
        """The axes' bounds as one array with a column per axis, to convert many points at once.

        Rows 0 and 1 hold the values that the coordinates 0 and 1 map to, as logarithms on a log
        axis. Rows 2 and 3 hold each axis's `low` and `high`.
        """
        return np.array([(*axis.ends, axis.low, axis.high) for axis in self.axes], dtype=float).T

    @cached_property
    def _log(self) -> Bools:
        return np.array([axis.log for axis in self.axes])

    @cached_property
    def _integer(self) -> Bools:
        return np.array([axis.integer for axis in self.axes])


def _axis(name: str, entry: object) -> Axis:
    """Validate one hyperparameter's list of choices or range, and return it as an `Axis`."""
    if isinstance(entry, Mapping):
        return _range(name, entry)
    if not isinstance(entry, list | tuple) or not entry:
        raise InputError(
            f"space.{name} is {entry!r}. Give a list of choices, such as [1, 2, 3], "
            "or a range, such as {low: 1, high: 3}."
        )
    if repeated := _repeated(entry):
        raise InputError(f"space.{name} has the choice {repeated} twice. List each once.")
    return Axis.of_choices(name, tuple(entry))


def _range(name: str, entry: Mapping[str, Any]) -> Axis:
    """Validate a hyperparameter's range, and return it as an `Axis`.

    `entry` must have the keys `low` and `high`, and may have the flags `log` and `integer`.
    """
    where = f"space.{name}"
    for key in entry:
        if key not in RANGE_KEYS:
            raise InputError(f'{where} has an unknown key "{key}". {suggest(key, RANGE_KEYS)}')
    log, integer = entry.get("log", False), entry.get("integer", False)
    for key, flag in (("log", log), ("integer", integer)):
        if not isinstance(flag, bool):
            raise InputError(f"{where}.{key} is {flag!r}. Give true or false.")
    for key in ("low", "high"):
        if key not in entry:
            raise InputError(f"{where} has no {key}. A range needs both low and high.")
        end = entry[key]
        if isinstance(end, bool) or not isinstance(end, int | float) or not math.isfinite(end):
            raise InputError(f"{where}.{key} is {end!r}. Give a finite number.")
        if integer and (end != int(end) or abs(end) > LARGEST_INTEGER):
            raise InputError(
                f"{where}.{key} is {end}. Give a whole number below 2^53, or set integer: false."
            )
    low, high = entry["low"], entry["high"]
    if low >= high:
        raise InputError(
            f"{where} runs from {low} to {high}. Put low below high, or fix the value as [{low}]."
        )
    if log and low <= 0:
        raise InputError(f"{where}.low is {low}. Start above 0, or set log: false.")
    return Axis(name, low, high, log, integer)


def _repeated(values: Iterable[object]) -> str:
    """Return the repr of the first value that occurs twice, or "" if none does.

    Reprs are compared because a model may treat 1, 1.0 and True differently.
    """
    seen = set()
    for text in map(repr, values):
        if text in seen:
            return text
        seen.add(text)
    return ""
