"""What is known of a model's code before it runs. In doubt, nothing is."""

import math
from typing import Any

from outsample.components import SEED_SETTINGS, Component, parameters

FAMILIES = ("baselines", "linear", "trees", "statistical", "ensemble")
UNSAMPLED_TREES = {
    *("n_estimators", "max_depth", "learning_rate", "min_child_weight", "reg_lambda"),
    *("reg_alpha", "gamma", "patience", "random_state"),
}


def known_family(component: Component) -> str | None:
    """The module of a built-in model, or "sklearn". None if it may run anyone else's code."""
    factory = component.locate()
    if not isinstance(factory, type):
        return None
    package, _, module = factory.__module__.partition(".")
    family = module.removeprefix("models.")
    if package != "sklearn" and (package != "outsample" or family not in FAMILIES):
        return None
    if not _plain(_settings(component)):
        return None
    return package if package == "sklearn" else family


def may_draw(component: Component) -> bool:
    """Whether its results may depend on the seed."""
    if not (family := known_family(component)):
        return True
    settings, accepted = _settings(component), parameters(component.locate())
    if family == "trees" and all(
        name in UNSAMPLED_TREES or (name.startswith(("subsample", "colsample_")) and value == 1)
        for name, value in settings.items()
    ):
        return False
    return any(settings.get(name) is None for name in SEED_SETTINGS if name in accepted)


def tree_levels(component: Component) -> float:
    """Trees × depth, which a fit of boosted trees takes time in proportion to."""
    return math.prod(bounded(component.settings.get(n)) for n in ("n_estimators", "max_depth"))


def bounded(size: object) -> float:
    """Infinite unless it is a positive number: XGBoost reads a depth of 0 as no limit."""
    return size if isinstance(size, int | float) and size > 0 else math.inf


def _settings(component: Component) -> dict[str, Any]:
    instance = component.instance
    given = instance is not None and not isinstance(instance, type)
    own = instance.get_params() if given and hasattr(instance, "get_params") else {}
    return {**own, **component.settings}


def _plain(value: Any) -> bool:
    if isinstance(value, dict):
        return "_target_" not in value and all(map(_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_plain, value))
    return value is None or isinstance(value, str | int | float)
