"""What is known of a model's code before it runs. In doubt, nothing is."""

import math

from outsample.components import Component

FAMILIES = ("baselines", "linear", "trees", "statistical", "ensemble")


def known_family(component: Component) -> str | None:
    """The module of a built-in model, or "sklearn". None if it may run anyone else's code."""
    if component.library != "outsample":
        return "sklearn" if component.library == "sklearn" else None
    family = component.locate().__module__.rpartition(".")[2]
    return family if family in FAMILIES else None


def tree_levels(component: Component) -> float:
    """Trees × depth, which a fit of boosted trees takes time in proportion to."""
    return math.prod(bounded(component.settings.get(n)) for n in ("n_estimators", "max_depth"))


def bounded(size: object) -> float:
    """Infinite unless it is a positive number: XGBoost reads a depth of 0 as no limit."""
    return size if isinstance(size, int | float) and size > 0 else math.inf
