"""Draw quantiles as nested bands, for any set of levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from outsample.metrics import quantile_column, quantiles_in
from outsample.report.charts import BLUE, GREY, Spec, amount, category, layer
from outsample.report.numbers import level_percent

SHADES = ("#dcebf5", "#c8e0ef", "#b4d4e9", "#a0c9e3", "#8cbddd")
"""From the outermost band to the innermost. There are never more bands than shades."""


@dataclass(frozen=True)
class Bands:
    """The bands between a table's quantiles, each inside the one before.

    Levels 0.1, 0.25, 0.75 and 0.9 give 10% to 90% and 25% to 75%. Levels 0.5, 0.9 and 0.99 give
    50% to 99% and 50% to 90%. A level that bounds no band, such as a median, is a dashed line.
    """

    spans: Sequence[tuple[float, float]]
    """The lower and the upper level of each band, the outermost first."""
    middle: float | None
    total: int
    """How many bands there would be without the limit."""

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """Find the bands for the columns such as `q0.1`, ignoring any that is empty."""
        levels = sorted(level for level, v in quantiles_in(frame).items() if v.notna().any())
        tails = {level: round(min(level, 1 - level), 12) for level in levels}
        spans = []
        while len(levels) > 1:
            spans.append((levels[0], levels[-1]))
            outermost = min(tails[levels[0]], tails[levels[-1]])
            levels = [level for level in levels if tails[level] > outermost]
        is_edge = bool(levels and spans) and levels[0] in spans[-1]
        kept = np.linspace(0, len(spans) - 1, min(len(spans), len(SHADES))).round().astype(int)
        middle = levels[0] if levels and not is_edge else None
        return cls([spans[at] for at in kept], middle, len(spans))

    @property
    def levels(self) -> list[float]:
        """The levels that are drawn, in ascending order."""
        ends = {level for span in self.spans for level in span}
        return sorted(ends if self.middle is None else ends | {self.middle})

    def notes(self, separate: bool = False) -> list[str]:
        """List caption sentences on what the legend does not explain.

        `separate` says that the quantiles are drawn as bars and ticks, instead of areas and a line.
        """
        notes = []
        if self.middle is not None:
            mark = "tick" if separate else "dashed line"
            notes.append(f"The {mark} is the {level_percent(self.middle)} quantile.")
        if len(self.spans) < self.total:
            notes.append(f"{len(self.spans)} of {self.total} bands are shown.")
        return notes

    def fields(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame's columns for the quantiles that are drawn, renamed as in `q0_1`."""
        columns = {_field(level): frame[quantile_column(level)] for level in self.levels}
        return pd.DataFrame(columns, frame.index)

    def layers(
        self, separate: bool = False, axis: str = "y", title: str | None = None, **channels: str
    ) -> list[Spec]:
        """Build the Vega-Lite layers that draw the bands, with the quantiles along `axis`.

        They are areas and a line or, with `separate`, bars and a tick for each row of the data.
        `title` labels the axis, and `channels` maps further visual properties to data columns.
        """
        labels = [" to ".join(map(level_percent, span)) for span in self.spans]
        shades = np.linspace(0, len(SHADES) - 1, len(labels) + (len(labels) < 3)).round()
        legend = {"symbolType": "square", "symbolStrokeWidth": 0}
        scale = category("", labels, [SHADES[int(at)] for at in shades[-len(labels) :]])["scale"]
        layers = [
            layer(
                "bar" if separate else "area",
                {"size": 12} if separate else {"opacity": 1},
                f"isValid(datum.{_field(low)}) && isValid(datum.{_field(high)})",
                fill={"datum": label, "scale": scale, "legend": legend},
                **{axis: amount(_field(low), title), f"{axis}2": _field(high)},
                **channels,
            )
            for label, (low, high) in zip(labels, self.spans, strict=True)
        ]
        if self.middle is not None:
            field = _field(self.middle)
            style: Spec = {"color": BLUE, "strokeWidth": 1, "strokeDash": [4, 3]}
            style = {"color": BLUE, "size": 16, "opacity": 1} if separate else style
            position = {axis: amount(field, title)}
            mark, where = "tick" if separate else "line", f"isValid(datum.{field})"
            layers.append(layer(mark, style, where, **position, **channels))
        return layers


def interval_lines(**channels: str) -> list[Spec]:
    """Build layers that draw the fields `low` and `high` as dotted lines, to go over the bands."""
    style = {"color": GREY, "strokeWidth": 1, "strokeDash": [1, 2]}
    return [
        layer("line", style, f"isValid(datum.{end})", y=amount(end), **channels)
        for end in ("low", "high")
    ]


def _field(level: float) -> str:
    """Name a quantile's field, as in `q0_1`, since Vega-Lite reads a dot as a path."""
    return quantile_column(level).replace(".", "_")
