"""How far another version of a library may move a replayed figure. `docs/audit.md` has the
measurements behind these shares."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from outsample.audit.claim import pair_of
from outsample.audit.matching import Match
from outsample.components import SEED_SETTINGS, parameters
from outsample.families import known_family
from outsample.specs import Cell, Model

BOOSTED_OR_UNKNOWN = 0.05
FORESTS = 0.02


def version_slack(model: Model) -> float:
    """The share of a model's error that versions may move, beyond its solver's tolerance."""
    if model.members:
        return max(map(version_slack, model.members))
    family = known_family(model.component)
    if family == "sklearn" and "max_depth" in (accepted := parameters(model.factory)):
        return BOOSTED_OR_UNKNOWN if "learning_rate" in accepted else FORESTS
    return BOOSTED_OR_UNKNOWN if family in (None, "trees") else 0.0


def without_stated_seeds(cells: Sequence[Cell]) -> list[Cell]:
    """Free the models' fixed seeds, since another version may draw other numbers from the same."""

    def freed(model: Model) -> Model:
        stated = [name for name in SEED_SETTINGS if name in model.component.settings]
        component = model.component.changed(dict.fromkeys(stated))
        return replace(model, component=component, members=tuple(map(freed, model.members)))

    return [replace(cell, model=freed(cell.model)) for cell in cells]


def widened(matches: Sequence[Match], slack: Mapping[str, float]) -> list[Match]:
    """Allow each figure its row's `slack`, and a test the larger of its two rows'."""

    def share(match: Match) -> float:
        rows = pair_of(match.row) if match.loss else [match.row]
        return max(slack.get(row, 0.0) for row in rows)

    return [replace(m, allowed=m.allowed + share(m) * m.sensitivity) for m in matches]
