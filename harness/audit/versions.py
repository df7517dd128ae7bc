"""Allow for how far another version of a library may move a replayed figure.

`docs/developing/measurements.md` has the measurements behind the tolerances used here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from outsample.audit.claim import pair_of
from outsample.audit.tolerance import Match
from outsample.components import SEED_SETTINGS
from outsample.specs import Cell, Model

DEFAULT_SLACK = 0.05
FOREST_SLACK = 0.02
STEADY_MODULES = (
    "sklearn.linear_model",
    "sklearn.svm",
    "sklearn.neighbors",
    "sklearn.kernel_ridge",
)
FOREST_MODULES = ("sklearn.tree", "sklearn.ensemble._forest")


def version_slack(model: Model) -> float:
    """Return the fraction by which a model's error may differ under other library versions.

    It comes on top of the tolerance for solvers, and is 0 for a model that versions do not affect.
    An ensemble gets the largest fraction among its members.
    """
    if model.members:
        return max(map(version_slack, model.members))
    module = model.factory.__module__
    if model.tags.version_stable or module.startswith(STEADY_MODULES):
        return 0.0
    return FOREST_SLACK if module.startswith(FOREST_MODULES) else DEFAULT_SLACK


def without_stated_seeds(cells: Sequence[Cell]) -> list[Cell]:
    """Copy the cells with any seed in their models' settings cleared, so that seeds can vary.

    Another version of a library may draw different random numbers from the paper's seed.
    """

    def freed(model: Model) -> Model:
        stated = [name for name in SEED_SETTINGS if name in model.component.settings]
        component = model.component.changed(dict.fromkeys(stated))
        return replace(model, component=component, members=tuple(map(freed, model.members)))

    return [replace(cell, model=freed(cell.model)) for cell in cells]


def widened(matches: Sequence[Match], slack: Mapping[str, float]) -> list[Match]:
    """Copy the comparisons, with each tolerance widened to allow for other library versions.

    `slack` maps each row of the printed table to the fraction by which its errors may differ. A
    significance test between two rows uses the larger of their fractions.
    """

    def share(match: Match) -> float:
        rows = pair_of(match.row) if match.loss else [match.row]
        return max(slack.get(row, 0.0) for row in rows)

    return [replace(m, allowed=m.allowed + share(m) * m.sensitivity) for m in matches]
