"""Choosing a model's features and settings, from one outer fold's training samples alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Floats, Ints, run_starts, uniques
from outsample.data_contracts.errors import NotApplicable
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.lru import kept
from outsample.data_contracts.task import Task
from outsample.data_contracts.wording import describe_error
from outsample.fit.candidates import Attempt, Bench
from outsample.fit.fitting import ModelError
from outsample.fit.folds import inner_folds, stream
from outsample.fit.predict import feature_sources
from outsample.optimizers.loop import keys, minimise
from outsample.optimizers.space import Codes, Space
from outsample.specs import Cell, Model, Search

BATCH = 512
MEMOS = 16


@dataclass(frozen=True, eq=False)
class Searched:
    """One search: its distinct trials in the order tried, and what it chose. Plain data."""

    fold: int
    """The first outer fold that uses the choice."""
    folds: int
    stage: str
    """`features` or `settings`."""
    space: list[str] | dict[str, Any]
    """The features' names, or the model's `space`."""
    codes: Codes
    losses: Floats
    first: Ints
    counts: Ints
    reasons: list[str]
    """Why each trial with an infinite loss failed."""
    choice: dict[str, Any]
    mae: float
    """The chosen candidate's inner mean absolute error."""
    optimum: float
    """The lowest loss in the whole space, where it was enumerated; otherwise NaN."""


@dataclass(frozen=True)
class _Trial:
    rmse: float
    mae: float
    stopped: dict[str, int]
    reason: str = ""


def make_space(description: list[str] | dict[str, Any]) -> Space:
    if isinstance(description, list):
        return Space.of_features(description)
    return Space.of_settings(description)


def stages(task: Task, cell: Cell) -> dict[str, list[str] | dict[str, Any]]:
    """What is searched, in order. With `over=both`, a stage that has no meaning is left out."""
    model, over = cell.model, cell.optimizer.search.over
    spaces: dict[str, Any] = {"features": feature_sources(task, model), "settings": model.space}
    found = {stage: space for stage, space in spaces.items() if space and over in (stage, "both")}
    if not found:
        lacks = (
            "ignores features, so there are none to select"
            if over == "features"
            else "has no search space (model.space)"
        )
        raise NotApplicable(lacks)
    return found


def search_starts(task: Task, cell: Cell, folds: Sequence[Fold]) -> list[int]:
    """The folds at which a search runs. Its choice serves the folds up to the next.

    Only in time can a choice be reused: elsewhere it has seen the other folds' test rows.
    """
    every = cell.optimizer.search.every
    if cell.validation.kind != "temporal":
        return list(range(len(folds)))
    origins = uniques(task.samples.origin[task.test])
    rank = np.searchsorted(origins, [task.samples.origin[fold.test].min() for fold in folds])
    turn = rank // (len(origins) if every == "once" else every)
    # A scheme may list its folds in any order, and a choice must not serve an earlier cutoff.
    backwards = np.flatnonzero(np.diff(rank) < 0) + 1
    return uniques(run_starts(turn), backwards).tolist()


def search(task: Task, cell: Cell, fold: Fold, served: range) -> tuple[Model, list[Searched]]:
    """The model with what the search chose, and the record of each stage."""
    settings = cell.optimizer.search
    (inner,) = inner_folds(task, cell.validation, [fold], cell.seed, settings.folds)
    if not inner:
        raise NotApplicable("too few training samples for an inner split to search on")
    model, records, spaces = cell.model, [], stages(task, cell)
    bench = Bench(task, cell.validation, inner, cell.seed)
    budgets = _budgets(settings, list(spaces))
    for number, (stage, description) in enumerate(spaces.items()):
        space, budget = make_space(description), budgets[stage]
        scored = (space.features and cell.optimizer.proxy) or model
        optimizer = (space.features and cell.optimizer.selector) or cell.optimizer
        if optimizer.component is None:
            raise NotApplicable(f"search.select.optimizer is {optimizer.name}")
        memo = _memo(task, cell, scored, fold, description)
        scorer = _Scorer(bench, scored, space, fold, settings.loss, memo)
        seed = stream(cell.seed, (*fold.identity, number))
        asker = optimizer.component.build(space=space, budget=budget, seed=seed)
        trace = minimise(asker, space, scorer, budget)
        (best,) = scorer.trials(trace.codes[[trace.best]])
        if best.reason:
            raise ModelError(f"every candidate failed, the first with {best.reason}")
        choice = space.candidate(trace.codes[trace.best])
        if best.stopped and not space.features:
            choice |= best.stopped | {"stop_early": False}
        model = _with_choice(model, space, choice)
        small = space.size is not None and space.size <= 2 * budget
        enumerated = small if settings.optimum == "auto" else settings.optimum
        failed = scorer.trials(trace.codes[np.isinf(trace.losses)])
        records.append(
            Searched(
                served.start,
                len(served),
                stage,
                description,
                trace.codes,
                trace.losses,
                trace.first,
                trace.counts,
                [trial.reason for trial in failed],
                choice,
                best.mae,
                scorer.optimum() if enumerated else math.nan,
            )
        )
    return model, records


def _budgets(settings: Search, stages: list[str]) -> dict[str, int]:
    """Two stages share the budget, unless selection has its own."""
    if settings.select.budget or len(stages) == 1:
        return {"features": settings.select.budget or settings.budget, "settings": settings.budget}
    return {"features": (settings.budget + 1) // 2, "settings": settings.budget // 2}


def _with_choice(model: Model, space: Space, choice: dict[str, Any]) -> Model:
    if space.features:
        return model.tuned({"use": tuple(name for name, kept in choice.items() if kept)})
    return model.tuned(choice)


def losses(task: Task, sample: Ints, actual: Floats, predicted: Floats) -> tuple[float, float]:
    """The scaled RMSE and MAE."""
    errors = (actual - predicted) / task.samples.scale[sample]
    return math.sqrt(errors @ errors / len(errors)), float(np.abs(errors).sum()) / len(errors)


class _Scorer:
    """The loss function that the loop is handed."""

    def __init__(
        self,
        bench: Bench,
        model: Model,
        space: Space,
        outer: Fold,
        loss: str,
        memo: dict[bytes, _Trial],
    ) -> None:
        self.bench, self.model, self.space, self.loss, self.memo = bench, model, space, loss, memo
        self.actual = bench.task.target_at(bench.test, outer.cutoff)

    def __call__(self, codes: Codes) -> Floats:
        return np.array([getattr(trial, self.loss) for trial in self.trials(codes)])

    def trials(self, codes: Codes) -> list[_Trial]:
        names = keys(codes)
        new = [at for at, name in enumerate(names) if name not in self.memo]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            models = [
                _with_choice(self.model, self.space, self.space.candidate(codes[at]))
                for at in batch
            ]
            for at, attempt in zip(batch, self.bench.attempt(models), strict=True):
                self.memo[names[at]] = self._scored(attempt)
        return [self.memo[name] for name in names]

    def optimum(self) -> float:
        """For the record only: it is found after the choice is made, and outside the budget."""
        return float(self(self.space.everything()).min())

    def _scored(self, attempt: Attempt) -> _Trial:
        if attempt.predicted is None:
            return _Trial(math.inf, math.inf, {}, describe_error(attempt.error))
        rmse, mae = losses(self.bench.task, self.bench.test, self.actual, attempt.predicted)
        overflow = "" if math.isfinite(rmse) else "its error is too large to represent"
        return (
            _Trial(math.inf, math.inf, {}, overflow)
            if overflow
            else _Trial(rmse, mae, attempt.stopped)
        )


def _memo(task: Task, cell: Cell, model: Model, fold: Fold, space: object) -> dict[bytes, _Trial]:
    """The trials that other optimizers, or other seeds, have already run on this same fold."""
    validation = cell.validation
    seeds = validation.split_seed(cell.seed), cell.seed if model.draws else None
    key = repr((model, id(model.component.instance), validation, fold.identity, seeds))
    key += repr((space, cell.optimizer.search.folds))
    return kept(task.built.setdefault("trials", {}), key, dict, MEMOS)
