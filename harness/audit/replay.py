"""A printed table beside its replays. A reading of its protocol is a set of leaks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from outsample.audit.matching import Match
from outsample.data_contracts.folds import Leak
from outsample.specs import Cell

NEGLIGIBLE = 0.01
"""A leak that moves no figure by this share of its size cannot have flattered the table."""
LEAKS: tuple[Leak, ...] = ("no_test_set", "selection", "preprocessing", "future_targets")
"""In the order in which the ladder repairs them."""
Reading = tuple[Leak, ...]
HONEST: Reading = ()


@dataclass(frozen=True, eq=False)
class Replay:
    """One printed table beside its replays."""

    name: str
    cells: Sequence[Cell]
    """Those of the honest reading, baselines included."""
    n: int
    scale: str
    """The scale on which the errors were compared."""
    rows: Mapping[Reading, Sequence[Match]]
    """By reading, the fewest leaks first."""
    tests: Mapping[Reading, Sequence[Match]]
    honest: pd.DataFrame
    """The honest reading's scores by model and seed, in the target's units."""
    skipped: Mapping[str, str]
    """The rows that were not replayed, and why."""
    shap: Sequence[Match] = ()
    """Under the closest reading."""
    pooled: bool = True
    """Whether the figures were compared over all test rows, or else as means over folds."""
    conventions: Sequence[str] = ()
    """What was taken to hold, where the claim is silent, to give the table."""
    also_tried: Sequence[str] = ()
    """The other conventions under which every reading was compared."""
    rivals: Sequence[Leak] = ()
    """Leaks that give the table under a more usual convention."""
    guessed: bool = False
    """Whether the claim leaves the number of test samples open."""
    slack: Mapping[str, float] = field(default_factory=dict)
    """By row, the share of its errors that is allowed for other versions of the libraries."""

    @property
    def horizon(self) -> int:
        return self.cells[0].question.horizon

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(match.row for match in self.rows[HONEST]))

    def matching(self, row: str | None = None) -> list[Reading]:
        """The readings that give every figure of the table, or of one row."""
        return [
            reading
            for reading, matches in self.rows.items()
            if all(match.matches for match in matches if row in (None, match.row))
        ]

    @property
    def flattering(self) -> list[Leak]:
        """The leaks that move a figure in some reading that gives the table."""

        def moves(reading: Reading, leak: Leak) -> bool:
            rest = tuple(other for other in reading if other != leak)
            pairs = zip(self.rows[reading], self.rows.get(rest, self.rows[HONEST]), strict=True)
            return any(abs(a.mean - b.mean) > NEGLIGIBLE * a.size for a, b in pairs)

        matching = self.matching()
        return [leak for leak in LEAKS if any(leak in r and moves(r, leak) for r in matching)]

    @property
    def varies(self) -> bool:
        """Whether seeds or versions leave room for the figures to differ from the printed ones."""
        return bool(self.slack) or any(match.sd for match in self.rows[HONEST])

    @property
    def hidden(self) -> list[Leak]:
        """The leaks that would matter, and that give the table as well as no leak does."""
        return list(dict.fromkeys([*self.flattering * self.varies, *self.rivals]))

    @property
    def closest(self) -> Reading:
        """The simplest reading among those that give the most rows."""
        return min(self.rows, key=lambda r: len({m.row for m in self.rows[r] if not m.matches}))


def named(reading: Reading) -> str:
    return " + ".join(reading) or "no leak"
