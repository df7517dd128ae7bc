"""A run's tables, cut by question."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outsample.report.verdict import entrant
from outsample.scoring.compare import Row

MOST_ENTRANTS = 20
FEW_ENTRANTS = 3
PredictionsOf = Callable[[Row], pd.DataFrame]
"""The predictions of a row of the summary."""
_QUESTION = ["dataset", "horizon", "validation"]


class Tables:
    """Each table is indexed once, when a question first needs it."""

    def __init__(self, frames: Mapping[str, pd.DataFrame]) -> None:
        self.frames = {name: frame for name, frame in frames.items() if len(frame)}
        self._positions: dict[tuple[str, int], Mapping[Any, Any]] = {}
        self._records: dict[str, dict[tuple[Any, ...], list[Row]]] = {}

    def part(self, name: str, *key: object) -> pd.DataFrame:
        """The rows of a dataset, horizon and scheme, and if given of a model and optimizer."""
        if name not in self.frames:
            return pd.DataFrame()
        if (name, len(key)) not in self._positions:
            by = [*_QUESTION, "model", "optimizer"][: len(key)]
            self._positions[name, len(key)] = self.frames[name].groupby(by, sort=False).indices
        return self.frames[name].take(self._positions[name, len(key)].get(key, []))

    def predictions(self, row: Row) -> pd.DataFrame:
        return self.part("predictions", *(row[key] for key in (*_QUESTION, "model", "optimizer")))

    def rows(self, name: str, *key: object) -> list[Row]:
        """The same for a small table, as plain rows with NaN for whatever is missing."""
        if name not in self._records:
            self._records[name] = defaultdict(list)
            frame = self.frames.get(name, pd.DataFrame())
            for values in frame.to_numpy(dtype=object, na_value=math.nan).tolist():
                row = dict(zip(frame.columns, values, strict=True))
                self._records[name][tuple(row[column] for column in _QUESTION)].append(row)
        return self._records[name][key]


@dataclass(frozen=True, eq=False)
class Asked:
    """One question of one run."""

    entry: Mapping[str, Any]
    """From the manifest's `questions`."""
    tables: Tables
    predictions: PredictionsOf
    data: str
    """The checksum of its data."""
    run: str = ""
    """Its folder, where several runs share a page."""

    def rows(self, name: str, scheme: str | None = None) -> list[Row]:
        schemes = self.entry["validations"] if scheme is None else [scheme]
        return [row for own in schemes for row in self.tables.rows(name, *self._key, own)]

    def part(self, name: str, scheme: str) -> pd.DataFrame:
        return self.tables.part(name, *self._key, scheme)

    @cached_property
    def scheme(self) -> str:
        """The leading honest scheme, or else the first that has results."""
        ran = [row["validation"] for row in self.rows("summary") if row["status"] == "ok"]
        return self.entry["leading"] or (ran or self.entry["validations"])[0]

    @cached_property
    def schemes(self) -> dict[str, str]:
        """Each scheme's label, the leading one first."""
        leaky = {row["validation"] for row in self.rows("summary") if row["leaky"]}
        names = dict.fromkeys([self.scheme, *self.entry["validations"]])
        return {name: name + " (LEAKY)" * (name in leaky) for name in names}

    @property
    def under(self) -> str:
        return f"under {self.schemes[self.scheme]}"

    @property
    def score(self) -> str:
        return "scaled_rmse" if self.entry["scaled"] else "rmse"

    @property
    def score_name(self) -> str:
        return "Scaled RMSE" if self.entry["scaled"] else "RMSE"

    @cached_property
    def ranked(self) -> list[Row]:
        """The summary under the leading scheme, the best first."""
        rows = [row for row in self.rows("summary", self.scheme) if row["status"] == "ok"]
        return sorted(rows, key=lambda row: (row["rank"], not row["baseline"]))

    def best(self, most: int = MOST_ENTRANTS) -> list[Row]:
        """The best few, and the best baseline if it is not among them."""
        first = next((row for row in self.ranked if row["baseline"]), None)
        return [row for at, row in enumerate(self.ranked) if at < most or row is first]

    @cached_property
    def contrast(self) -> list[Row]:
        """The leading scheme against the first random one."""
        rows = [row for row in self.rows("contrast") if row["honest"] == self.entry["leading"]]
        return [row for row in rows if row["validation"] == rows[0]["validation"]]

    def label(self, row: Row) -> str:
        """A model and its optimizer, with a star if a footnote qualifies its results."""
        return entrant(row) + " *" * (row["model"] in self._marked)

    def only(self, shown: Sequence[Row]) -> str:
        """A sentence for a chart that leaves some entrants out."""
        total = len(self.ranked)
        return f" The best {len(shown)} of {total:,} are shown." if len(shown) < total else ""

    @cached_property
    def _marked(self) -> set[str]:
        return {row["model"] for row in self.rows("summary") if row["marks"]}

    @property
    def _key(self) -> tuple[str, int]:
        return self.entry["dataset"], self.entry["horizon"]


def questions(
    frames: Mapping[str, pd.DataFrame],
    manifest: Mapping[str, Any],
    run: str = "",
    predictions: PredictionsOf | None = None,
) -> list[Asked]:
    tables = Tables(frames)
    checksums: dict[str, str] = defaultdict(str)
    for data in manifest["data"]:
        checksums[data["dataset"]] += data["sha256"]
    return [
        Asked(entry, tables, predictions or tables.predictions, checksums[entry["dataset"]], run)
        for entry in manifest["questions"]
    ]


def as_times(labels: pd.Series) -> pd.Series:
    """Numbers or local times, from a table that may hold them as text."""
    if labels.dtype.kind == "M":
        return labels.dt.tz_localize(None)
    if labels.dtype.kind in "iuf":
        return labels
    codes, distinct = pd.factorize(labels)
    times = pd.to_numeric(distinct, errors="coerce")
    if times.isna().any():
        local = distinct.str.replace(r"(:\d\d(\.\d+)?)[+-]\d\d:\d\d(:\d\d)?$", r"\1", regex=True)
        times = pd.to_datetime(local, format="ISO8601")
    return pd.Series(np.asarray(times)[codes], labels.index)
