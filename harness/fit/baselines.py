"""Choose, fit and predict the baseline models.

On an expanding window a baseline is updated with each fold's new samples, rather than refitted.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from outsample.data_contracts.arrays import Floats, Positions, as_index, begins_with
from outsample.data_contracts.features import last_season, recent_mean
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.past import Past
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Task
from outsample.fit.parts import Part, parts
from outsample.models.baselines import Anchors, Baseline, RecentMean, SeasonalNaive
from outsample.specs import Model


def baseline_names(table: Table, past: Past) -> list[str]:
    """Name what a sceptic would try on this data: the models that skill is measured against.

    `past` describes the target before the test period. Data with several season lengths, such as
    the day and the week of hourly data, gets a seasonal naive for each that the history covers.
    The further ones are named by their length, as in `seasonal_naive_168`.
    """
    if table.cross_section:
        return ["mean"]
    seasonal = ["seasonal_naive"] if table.seasons else []
    seasonal += [f"seasonal_naive_{n}" for n in table.seasons[1:] if n <= past.periods]
    return ["naive", *seasonal, "drift", "recent_mean", *(["zero"] if past.intermittent else [])]


def predict_baseline(
    task: Task, model: Model, folds: Sequence[Fold]
) -> Iterator[tuple[Part, Floats]]:
    """Yield a baseline's predictions for each fold and forecast step.

    Each array comes with the `Part` that says which samples it is for.
    """
    baseline = model.component.build()
    anchors = _anchors(task, baseline)
    fitted: dict[int, tuple[Any, Positions]] = {}
    fitted_fold = None
    for part in parts(task, folds, None, pooled=True):
        # In time, the first step's fit has seen every target that a later step's would.
        if part.fold == fitted_fold and part.cutoff is not None and not baseline.learns_each_step:
            yield part, baseline.predict(anchors.take(part.test))
            continue
        fitted_fold = part.fold
        baseline, seen = fitted.get(part.piece, (None, part.train[:0]))
        # A revision changes targets that were already learned.
        if baseline is None or task.table.release is not None or not begins_with(part.train, seen):
            baseline, seen = model.component.build(), part.train[:0]
        if baseline.learns:
            new = as_index(part.train[len(seen) :])
            baseline.partial_fit(anchors.take(new), task.target_at(new, part.cutoff))
        fitted[part.piece] = baseline, part.train
        yield part, baseline.predict(anchors.take(part.test))


def _anchors(task: Task, baseline: Baseline) -> Anchors:
    table, samples, built = task.table, task.samples, task.built
    usual = samples.last
    if isinstance(baseline, SeasonalNaive | RecentMean):
        look_up, periods = (
            (last_season, baseline.season or table.season)
            if isinstance(baseline, SeasonalNaive)
            else (recent_mean, baseline.periods(table.season))
        )
        if (look_up, periods) not in built:
            built[look_up, periods] = look_up(table, samples, periods)
        usual = built[look_up, periods]
    series = samples.series * (not table.cross_section)
    return Anchors(series, samples.last, usual, samples.time - samples.last_period)
