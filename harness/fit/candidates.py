"""Many variants of one model on the same folds, sharing whatever work they can."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from threading import Lock, get_ident
from typing import Any

import numpy as np

from outsample.data_contracts.arrays import Floats
from outsample.data_contracts.folds import Fold
from outsample.data_contracts.lru import kept
from outsample.data_contracts.task import Task
from outsample.fit.design import make_problems
from outsample.fit.families import tree_levels
from outsample.fit.fitting import Problem, checked, network_for, solve, training_for
from outsample.fit.predict import predict_folds
from outsample.fit.threads import side_by_side
from outsample.models.linear import Linear, Moments
from outsample.specs import Model, Validation, is_torch_module

Outputs = Iterator[tuple[int, Problem, Any, dict[str, int]]]
"""A candidate's position, a problem, the model's output for it, and where training stopped."""


@dataclass(frozen=True, eq=False)
class Attempt:
    predicted: Floats | None
    """For the folds' test samples, end to end. None if the candidate failed."""
    error: Exception | None = None
    stopped: dict[str, int] = field(default_factory=dict)
    """The settings, such as epochs, at which early stopping ended: the median over the folds."""


class Bench:
    """Inner folds, prepared once for all candidates. A candidate that stops early watches the
    same samples that it is scored on."""

    def __init__(
        self, task: Task, validation: Validation, folds: Sequence[Fold], seed: int
    ) -> None:
        self.task, self.validation, self.folds, self.seed = task, validation, folds, seed
        self._preparing = Lock()
        self.test = np.concatenate([fold.test for fold in folds])
        self._starts = np.cumsum([0, *(len(fold.test) for fold in folds)])
        self._problems: dict[Any, list[Problem]] = {}
        self._shared: dict[int, dict[Any, list[Problem]]] = {}
        self._moments: dict[int, Moments] = {}

    def attempt(self, models: Sequence[Model]) -> list[Attempt]:
        """A candidate's result does not depend on the others, and its failure is its own."""
        groups = defaultdict(list)
        for at, model in enumerate(models):
            groups[_inputs_key(model), _family_key(model)].append(at)
        # The longest first, so that threads end at about the same time.
        ordered = sorted(
            groups.values(), key=lambda own: -max(tree_levels(models[at].component) for at in own)
        )
        families = [[models[at] for at in members] for members in ordered]
        found = side_by_side(models[0], self._guarded, families)
        attempts = dict(zip(chain(*ordered), chain(*found), strict=True))
        return [attempts[at] for at in range(len(models))]

    def _guarded(self, models: Sequence[Model]) -> list[Attempt]:
        try:
            return self._together(models)
        except Exception as error:
            if len(models) == 1:
                return [Attempt(None, error)]
        return [attempt for model in models for attempt in self._guarded([model])]

    def _together(self, models: Sequence[Model]) -> list[Attempt]:
        first = models[0]
        if first.input not in ("rows", "windows") or first.reads_rows_as_time(self.task.table):
            found = predict_folds(self.task, first, self.validation, self.folds, self.seed)
            return [Attempt(np.concatenate(found))]
        key = _inputs_key(first)
        with self._preparing:
            if key not in self._problems:
                whole, stops = replace(first, use=None), self.folds if first.stop_early else None
                made = make_problems(self.task, whole, self.folds, stops, self.seed)
                self._problems[key] = list(made)
        predicted = np.tile(self.task.samples.last[self.test], (len(models), 1))
        stops_at: list[dict[str, list[int]]] = [defaultdict(list) for _ in models]
        for at, problem, output, stopped in self._method(first)(models, self._problems[key]):
            predicted[at, self._starts[problem.fold] + problem.served] = problem.level(output)
            for name, value in stopped.items():
                stops_at[at][name].append(value)
        return [
            Attempt(
                checked(row, len(row)), None, {k: round(np.median(v)) for k, v in stops.items()}
            )
            for row, stops in zip(predicted, stops_at, strict=True)
        ]

    def _method(self, model: Model) -> Callable[[Sequence[Model], Sequence[Problem]], Outputs]:
        if _is_ridge(model):
            return self._from_moments
        return (
            _stacked
            if is_torch_module(model.factory)
            else self._staged
            if _stages(model)
            else _alone
        )

    def _staged(self, models: Sequence[Model], problems: Sequence[Problem]) -> Outputs:
        """Boosted trees: the longest fit holds the shorter ones."""
        lengths = [model.component.settings[_stages(model)] for model in models]
        longest = models[int(np.argmax(lengths))]
        share = getattr(longest.factory, "shared", lambda inputs, _: inputs)

        def shared(problem: Problem) -> Problem:
            own = problem.using(longest.use)
            return replace(own, inputs=share(own.inputs, own.target))

        key, store = (id(problems), longest.use), self._shared.setdefault(get_ident(), {})
        fitted: Any
        for problem, fitted in solve(
            longest, kept(store, key, lambda: [*map(shared, problems)], 1)
        ):
            for at, length in enumerate(lengths):
                yield at, problem, fitted.predict(problem.test, length), {}

    def _from_moments(self, models: Sequence[Model], problems: Sequence[Problem]) -> Outputs:
        """Every subset of features and every penalty is a block of one Gram matrix."""
        for problem in problems:
            if id(problem) not in self._moments:
                self._moments[id(problem)] = Moments(problem.inputs, problem.target)
            for at, model in enumerate(models):
                columns = problem.positions(model.use)
                fitted = model.component.build().fit_moments(self._moments[id(problem)], columns)
                yield at, problem, fitted.predict(problem.test.take(columns, axis=1)), {}


def _alone(models: Sequence[Model], problems: Sequence[Problem]) -> Outputs:
    (model,) = models
    # Copies, since a model may write to its inputs and the next candidate needs them whole.
    own = (problem.using(model.use) for problem in problems)
    copies = (
        replace(p, inputs=p.inputs.copy(), target=p.target.copy(), test=p.test.copy()) for p in own
    )
    for problem, fitted in solve(model, copies):
        yield 0, problem, fitted.predict(problem.test), getattr(fitted, "stopped", {})


def _stacked(models: Sequence[Model], problems: Sequence[Problem]) -> Outputs:
    from outsample.models.networks.trainer import fit_candidates

    problems = [problem.using(models[0].use) for problem in problems]
    networks = fit_candidates(list(map(network_for, models)), list(map(training_for, problems)))
    for at, own in enumerate(networks):
        for problem, fitted in zip(problems, own, strict=True):
            yield at, problem, fitted.predict(problem.test), fitted.stopped


def _inputs_key(model: Model) -> tuple[Any, ...]:
    return (
        model.learn,
        model.add_lags,
        model.pooled,
        model.lookback,
        model.stop_early,
        model.prepare,
    )


def _family_key(model: Model) -> Any:
    """Candidates with one key are fitted together."""
    if _is_ridge(model):
        return "ridge"
    if is_torch_module(model.factory) and not model.row_order:
        return "network", model.use
    if stages := _stages(model):
        return model.use, repr(
            [item for item in model.component.settings.items() if item[0] != stages]
        )
    return id(model)


def _is_ridge(model: Model) -> bool:
    return model.factory is Linear and bool(model.component.settings.get("alpha"))


def _stages(model: Model) -> str:
    """The setting that counts the model's stages, if it has one and all of them are run."""
    name = getattr(model.factory, "stages", "")
    return name if name in model.component.settings and not model.stop_early else ""
