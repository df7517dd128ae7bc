"""Parse the numbers that a paper prints into the intervals of values that round to them."""

import math
import re
from dataclasses import dataclass

NOISE = 1e-6
"""The relative error allowed in a printed number, on top of its rounding.

A number printed to nine digits was often computed in single precision, which holds only seven.
"""

_FIGURE = re.compile(
    r"(?P<below><)?(?P<sign>[-+])?(?P<whole>[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.(?P<decimals>\d*))?"
    r"(?:(?:e|[×x*]10\^)(?P<exponent>[-+]?\d{1,2}))?(?P<percent>%)?",
    re.ASCII,
)
_LONGEST = 40


@dataclass(frozen=True)
class Interval:
    low: float
    high: float

    def meets(self, other: "Interval") -> bool:
        """Test whether the two intervals overlap or touch."""
        return self.low <= other.high and other.low <= self.high

    def size(self) -> "Interval":
        """Return the interval of the absolute values."""
        return Interval(max(self.low, -self.high, 0), max(-self.low, self.high))

    def squared(self) -> "Interval":
        size = self.size()
        return Interval(size.low**2, size.high**2)

    def root(self) -> "Interval":
        """Return the interval of the square roots, counting negative values as 0."""
        return Interval(math.sqrt(max(self.low, 0)), math.sqrt(max(self.high, 0)))


@dataclass(frozen=True)
class Figure(Interval):
    """A number as printed, with the interval of the values that round to it."""

    value: float
    text: str

    def __str__(self) -> str:
        return self.text


def read_figure(text: str) -> Figure | None:
    """Parse one printed number, or return None if the text is not one.

    It reads `0.50`, `−3.1e-5`, `9.23 × 10^-4`, `2,673.4`, `91.6%` and `<0.001`. The last zeros of a
    whole number may be rounding, so 2700 stands for 2650 to 2750.
    """
    bare = "".join(text.split()).replace("−", "-").replace("–", "-").lower()
    parts = _FIGURE.fullmatch(bare) if len(bare) <= _LONGEST else None
    if parts is None or not (parts["whole"] or parts["decimals"]):
        return None
    whole, decimals = parts["whole"].replace(",", ""), parts["decimals"]
    exponent = int(parts["exponent"] or 0) - (2 if parts["percent"] else 0)
    value = float(f"{parts['sign'] or ''}{whole or 0}.{decimals or 0}e{exponent}")
    if parts["below"]:
        return Figure(0, value, value, text.strip()) if value > 0 else None
    zeros = len(whole) - len(whole.rstrip("0")) if value else 0
    last_place = zeros if decimals is None else -len(decimals)
    margin = 0.5 * 10.0 ** (exponent + last_place) + NOISE * abs(value)
    return Figure(value - margin, value + margin, value, text.strip())
