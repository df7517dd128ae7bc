"""Rough sizes of a built-in model's work, which decide how it is cut and where it runs."""

from collections.abc import Sequence

from outsample.data_contracts.features import column_inputs
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.families import bounded, known_family, tree_levels
from outsample.fit.predict import accumulates
from outsample.models.linear import Linear
from outsample.optimizers.space import Space
from outsample.specs import Cell, Model

SMALL_LINEAR = 100_000
QUICK = {"baselines": 5_000_000, "linear": 5_000_000, "ensemble": 5_000_000}
QUICK_OTHERWISE = 5_000
"""Training samples, over all its folds, that a family fits within a second or two."""
QUICK_BOOSTING = 15_000_000
"""The same for XGBoost, in samples × trees × depth, with the usual lags and calendar features."""
USUAL_INPUTS = 15
SAMPLES_PER_TREE = 500
"""What a tree costs before it has read a sample."""


def is_small(task: Task, model: Model, folds: Sequence[Fold]) -> bool:
    """Whether cutting a cell into several jobs would cost more than it gains."""
    if boosts(model):
        return _boosting(task, model, folds) < QUICK_BOOSTING
    return model.factory is Linear and sum(len(fold.train) for fold in folds) < SMALL_LINEAR


def is_quick(task: Task, cell: Cell, folds: Sequence[Fold]) -> bool:
    """Whether some folds can be trusted to end soon, and not to bring their process down."""
    model = cell.model
    if cell.optimizer.component is not None or not (most := _quick_samples(model)):
        return False
    if boosts(model):
        return is_small(task, model, folds)
    in_turn = folds[0].cutoff is not None and accumulates(task, model, folds)
    return (max if in_turn else sum)(len(fold.train) for fold in folds) < most


def searches_quick_fits(task: Task, cell: Cell, folds: Sequence[Fold]) -> bool:
    """Whether a built-in optimizer tunes XGBoost, and even its largest candidate is quick."""
    model, optimizer = cell.model, cell.optimizer
    ours = optimizer.component and optimizer.component.target.partition(".")[0] == "outsample"
    if not ours or optimizer.proxy or optimizer.selector or not model.space:
        return False
    if not boosts(model.tuned(model.space)):
        return False
    sizes = {
        axis.name: max(map(bounded, axis.choices or [axis.high]))
        for axis in Space.of_settings(model.space).axes
    }
    longest = max(folds, key=lambda fold: len(fold.train))
    return is_small(task, model.tuned(sizes), [longest])


def boosts(model: Model) -> bool:
    return known_family(model.component) == "trees"


def _boosting(task: Task, model: Model, folds: Sequence[Fold]) -> float:
    width = 1 + column_inputs(task.table, model.prepare.max_levels) / USUAL_INPUTS
    samples = sum(len(fold.train) + SAMPLES_PER_TREE for fold in folds)
    return samples * tree_levels(model.component) * width


def _quick_samples(model: Model) -> int:
    family = known_family(model.component)
    own = QUICK.get(family, QUICK_OTHERWISE) if family else 0
    return min([own, *map(_quick_samples, model.members)])
