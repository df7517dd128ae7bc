"""What is known of a model before it runs."""

from dataclasses import fields
from typing import Any

from outsample.components import SEED_SETTINGS, parameters
from outsample.specs import Cell, Model

FAMILIES = ("baselines", "linear", "trees", "statistical", "ensemble")
UNSAMPLED_TREES = {
    *("n_estimators", "max_depth", "learning_rate", "min_child_weight", "reg_lambda"),
    *("reg_alpha", "gamma", "patience", "random_state"),
}
SEEDLESS_PARTS = {"dataset", "question", "model", "validation", "optimizer", "seed", "interval"}


def known_family(model: Model) -> str | None:
    """The module of a built-in model, or "sklearn". None if it may run anyone else's code."""
    factory = model.component.locate()
    if not isinstance(factory, type):
        return None
    package, _, module = factory.__module__.partition(".")
    family = module.removeprefix("models.")
    if package != "sklearn" and (package != "outsample" or family not in FAMILIES):
        return None
    if not _plain(_settings(model)):
        return None
    return package if package == "sklearn" else family


def ignores_seed(cell: Cell) -> bool:
    """Whether every seed is sure to give the same outcome."""
    others = [field for field in fields(cell) if field.name not in SEEDLESS_PARTS]
    return (
        cell.validation.kind == "temporal"
        and type(cell.validation.scheme).__module__ == "outsample.schemes"
        and cell.optimizer.component is None
        and not any(getattr(cell, field.name) for field in others)
        and _draws_nothing(cell.model)
    )


def _draws_nothing(model: Model) -> bool:
    if not (family := known_family(model)) or not all(map(_draws_nothing, model.members)):
        return False
    settings, accepted = _settings(model), parameters(model.component.locate())
    if family == "trees" and all(
        name in UNSAMPLED_TREES or (name.startswith(("subsample", "colsample_")) and value == 1)
        for name, value in settings.items()
    ):
        return True
    return all(settings.get(name) is not None for name in SEED_SETTINGS if name in accepted)


def _settings(model: Model) -> dict[str, Any]:
    instance = model.component.instance
    given = instance is not None and not isinstance(instance, type)
    own = instance.get_params() if given and hasattr(instance, "get_params") else {}
    return {**own, **model.component.settings}


def _plain(value: Any) -> bool:
    if isinstance(value, dict):
        return "_target_" not in value and all(map(_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_plain, value))
    return value is None or isinstance(value, str | int | float)
