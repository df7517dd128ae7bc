"""Fit and predict the baseline models.

On an expanding window a baseline is updated with each fold's new samples, rather than refitted.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from outsample.data_contracts.arrays import Floats, Positions, as_index, begins_with
from outsample.data_contracts.features import last_season
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.task import Task
from outsample.fit.parts import Part, parts
from outsample.models.baselines import Anchors
from outsample.specs import Model


def predict_baseline(
    task: Task, model: Model, folds: Sequence[Fold], anchors: Anchors | None = None
) -> Iterator[tuple[Part, Floats]]:
    """Yield a baseline's predictions for each fold and forecast step.

    Each array comes with the `Part` that says which samples it is for. `anchors` holds the earlier
    target values that the baseline forecasts from. By default they are taken from the task.
    """
    anchors = anchors or _anchors(task, model.tags.needs_season)
    fitted: dict[int, tuple[Any, Positions]] = {}
    for part in parts(task, folds, None, pooled=True):
        baseline, seen = fitted.get(part.piece, (None, part.train[:0]))
        # A revision changes targets that were already learned.
        if baseline is None or task.table.release is not None or not begins_with(part.train, seen):
            baseline, seen = model.component.build(), part.train[:0]
        if baseline.learns:
            new = as_index(part.train[len(seen) :])
            baseline.partial_fit(anchors.take(new), task.target_at(new, part.cutoff))
        fitted[part.piece] = baseline, part.train
        yield part, baseline.predict(anchors.take(part.test))


def _anchors(task: Task, seasonal: bool) -> Anchors:
    table, samples = task.table, task.samples
    if seasonal and "last season" not in task.built:
        task.built["last season"] = last_season(table, samples)
    return Anchors(
        samples.series * (not table.cross_section),
        samples.last,
        task.built["last season"] if seasonal else samples.last,
        samples.time - samples.last_period,
    )
