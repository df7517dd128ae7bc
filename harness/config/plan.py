"""Expand a study into its cells. The data decides the default horizon, schemes and baselines."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, get_args

import numpy as np

from outsample.components import Component
from outsample.config.catalog import MAX_CELLS, resolve
from outsample.config.defaults import DECILES, default_metric
from outsample.config.options import Option, merged
from outsample.config.study import GROUPS, SPECS, Study
from outsample.config.validate import accepts, checked_settings, defaults, typed
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import Kind
from outsample.data_contracts.past import Past, describe_past
from outsample.data_contracts.question import Question, aligned_for, tested_origins
from outsample.data_contracts.table import Table
from outsample.data_contracts.wording import listed
from outsample.fit.baselines import baseline_names
from outsample.metrics import Aim, Metric
from outsample.optimizers.space import Space
from outsample.schemes import honest_kinds
from outsample.specs import Cell, Model, Optimizer, Validation

Tables = Callable[[Dataset, int | None], Table]


def expand(study: Study, table_for: Tables) -> list[Cell]:
    """List a study's cells, grouped by task. `table_for` loads the table of a dataset and horizon.

    A cell that occurs in several of an experiment's stages (its sweeps) is listed once.
    """
    cells: dict[tuple[Any, ...], Cell] = {}
    for _, grid in study.grids():
        for cell in _grid_cells(grid, table_for):
            first = cells.setdefault(tuple(cell.labels.values()), cell)
            if first is not cell and repr(first) != repr(cell):
                raise InputError(
                    f"Two stages differ in the settings of {listed([*cell.labels.values()][:4])}. "
                    "Put them under the experiment's own settings, or in a file with a new name."
                )
    task_keys = dict.fromkeys(cell.task_key for cell in cells.values())
    order = {key: position for position, key in enumerate(task_keys)}
    return sorted(cells.values(), key=lambda cell: order[cell.task_key])


def _grid_cells(study: Study, table_for: Tables) -> Iterator[Cell]:
    """Yield the cells of a study that is a single sweep, for each of its datasets and horizons."""
    axes = [*(study.options[group] for group in GROUPS), study.horizons, study.seeds]
    if (count := math.prod(map(len, axes))) > MAX_CELLS:
        raise InputError(f"The sweep has {count:,} cells, and the limit is {MAX_CELLS:,}.")
    specs = _Specs()
    # Mistakes show before any data is read.
    for group in ("model", "validation", "optimizer", "metric"):
        for option in study.options.get(group, ()):
            if not _interpolates(option):
                specs.get(group, option, {})
    for option, requested in product(study.options["dataset"], study.horizons):
        dataset = specs.get("dataset", option, {"horizon": requested})
        if dataset.steps and dataset.horizon is not None:
            raise InputError(
                f"The dataset {dataset.name} has both steps and horizon. Keep one, or give "
                f"horizon={dataset.horizon} for the run."
            )
        horizon = (dataset.steps or dataset.horizon) if requested is None else requested
        table = table_for(dataset, horizon)
        horizon = int(not table.cross_section) if horizon is None else horizon
        first_step = 1 if requested is None and dataset.steps else study.first_step(horizon)
        yield from _cells(study, specs, table, horizon, first_step)


def spec_of(option: Option, horizon: int | None = None) -> Any:
    """Convert a config option to its validated dataclass, such as a `Model`. No data is read."""
    return _Specs().get(option.group, option, {"horizon": horizon, "seed": 0})


def models_of(study: Study) -> list[Model]:
    return [spec_of(option, 1) for option in study.options["model"]]


def _cells(
    study: Study, specs: "_Specs", table: Table, horizon: int, first_step: int | None
) -> Iterator[Cell]:
    """Yield the cells of one table and horizon, with the metric and baselines that suit it.

    `first_step` is the first step of a path that is scored up to `horizon`, or None to score only
    the horizon.
    """
    dataset, requested = table.dataset, study.options["model"]
    context = {"dataset": {"name": dataset.name, "season": table.season}, "horizon": horizon}
    schemes = [specs.get("validation", option, context) for option in study.options["validation"]]
    if study.automatic_validation:
        schemes = [s for s in schemes if s.kind == "random" or s.kind in honest_kinds(table)]
    optimizers = [specs.get("optimizer", option, context) for option in study.options["optimizer"]]
    past_of = cache(partial(_past, table))
    available = study.with_options("model", [])
    for validation, question in _questions(schemes, dataset, horizon, first_step):
        past = past_of(question)
        (chosen,) = study.options.get("metric") or [default_metric(table, past)]
        metric = specs.get("metric", chosen, context)
        quantiles = tuple(study.quantiles) or (DECILES if metric.metric.needs_quantiles else ())
        suitable = filter(None, map(available.model_option, baseline_names(table, past)))
        baselines = {option.name: option for option in suitable}
        named = {option.name for option in requested}
        models = [*(baselines[name] for name in baselines if name not in named), *requested]
        for option, seed in product(models, study.seeds):
            model = specs.get("model", option, context | {"seed": seed}, metric.metric.aim)
            if model.input != "baseline" and available.model_option(model.name):
                raise InputError(
                    f'"{model.name}" is the name of a baseline. Give your model another.'
                )
            for optimizer in [Optimizer()] if model.input == "baseline" else optimizers:
                if optimizer.component and model.space and seed == study.seeds[0]:
                    _check_space(model)
                yield Cell(
                    *(dataset, question, model, validation, optimizer, seed, metric),
                    *(study.interval, quantiles, model.name in baselines),
                )


def _past(table: Table, question: Question) -> Past:
    """Describe what is known of the target at a question's first origin."""
    if table.cross_section:
        return Past()
    table = aligned_for(table, question)
    return describe_past(table, tested_origins(table, question)[0])


def _check_space(model: Model) -> None:
    """Raise `InputError` if a model's search space has a setting that the model does not accept.

    It checks one candidate, with every setting at the middle of its range. Nothing is fitted.
    """
    space = Space.of_settings(model.space)
    candidate = space.candidate(space.codes(np.full((1, space.dimensions), 0.5))[0])
    checked_settings(model.tuned(candidate).component, "model.space")


def question_for(
    scheme: Validation, dataset: Dataset, horizon: int, first_step: int | None = None
) -> Question:
    """Build the `Question` (the horizon and the test periods) that a scheme is run on.

    The test periods are the scheme's `start` or `last` if it sets one, and otherwise the dataset's.
    With `first_step`, every step from there to the horizon is scored.
    """
    if scheme.start is not None and scheme.last is not None:
        raise InputError("Give validation.start or validation.last, not both.")
    source = dataset if scheme.start is None and scheme.last is None else scheme
    first_step = None if first_step == horizon else first_step
    align = scheme.align or dataset.align
    return Question(horizon, first_step, source.start, source.last, scheme.step, align)


def _questions(
    schemes: Sequence[Validation], dataset: Dataset, horizon: int, first_step: int | None
) -> Iterator[tuple[Validation, Question]]:
    """Yield each scheme with the `Question` (the horizon and the test periods) that it is run on.

    A random or grouped scheme that sets no test periods uses those of the temporal scheme, so that
    their errors can be compared. If the temporal schemes differ in their test periods, it is
    yielded once for each, under a name such as "random beside rolling".

    `first_step` is the first step of a path that is scored up to `horizon`, or None to score only
    the horizon.
    """
    question = partial(question_for, dataset=dataset, horizon=horizon, first_step=first_step)
    temporal = {question(scheme): scheme for scheme in schemes if scheme.kind == "temporal"}
    for scheme in schemes:
        sets_periods = (scheme.start, scheme.last, scheme.step, scheme.align) != (
            None,
            None,
            1,
            None,
        )
        if scheme.kind == "temporal" or sets_periods or not temporal:
            yield scheme, question(scheme)
        elif len(temporal) == 1:
            yield scheme, next(iter(temporal))
        else:
            for leader_question, leader in temporal.items():
                yield replace(scheme, name=f"{scheme.name} beside {leader.name}"), leader_question


class _Specs:
    """Converts config options to validated dataclasses, such as `Model`, and caches the results.

    An option with interpolations such as `${horizon}` is converted again for each set of values
    that they can refer to. Any other is converted once.
    """

    def __init__(self) -> None:
        self.cache: dict[tuple[int, str, Aim], tuple[Option, Any]] = {}

    def get(self, group: str, option: Option, context: dict[str, Any], aim: Aim = "mean") -> Any:
        """Return the validated dataclass for an option of the config `group`, such as "model".

        `context` has the values that interpolations such as `${horizon}` can refer to. `aim` is the
        point prediction that the metric rewards, and replaces a model's setting `aim: auto`.
        """
        dynamic = _interpolates(option)
        key = id(option), repr(context) if dynamic else "", aim
        if key not in self.cache:
            values = resolve(context | {group: option.values})[group] if dynamic else option.values
            members = tuple(
                self.get(member.group, member, context, aim) for member in option.members
            )
            values = merged(values, option.literal)
            if group == "model" and values.get("aim") == "auto":
                values["aim"] = aim
            # The option is kept too, so that no other one can get its id.
            self.cache[key] = option, _spec(group, option, values, members)
        return self.cache[key][1]


def _interpolates(option: Option) -> bool:
    return "${" in repr(option.values) or any(map(_interpolates, option.members))


def _spec(group: str, option: Option, values: dict[str, Any], members: tuple[Any, ...]) -> Any:
    """Build and validate the dataclass for a config option, such as a `Dataset` or a `Model`.

    `values` are its settings with interpolations filled in. `members` are the dataclasses already
    built for the options that it refers to, such as an ensemble's models.
    """
    if group == "dataset":
        values = _without_name(option, values)
        if values["path"] is not None:
            values["path"] = str(Path(str(values["path"])).expanduser().absolute())
        elif isinstance(values["source"], dict):
            values["source"] = values["source"] | {"_folders_": option.folders}
        return typed(Dataset, values | {"name": option.name}, group)
    if "_target_" not in values:
        raise InputError(f"The {group} {option.name} needs a _target_: the class that it builds.")
    kind, target = SPECS[group], values.pop("_target_")
    harness_keys = [*defaults(kind), "members"] if group == "model" else defaults(kind)
    spec_values = {key: values.pop(key) for key in harness_keys if key in values}
    spec = typed(kind, spec_values | {"name": option.name, "component": None}, group)
    if target is None and group == "optimizer":
        return spec
    component = Component(str(target), values, option.folders, option.instance)
    if "name" in values and not accepts(component.locate(), "name"):
        component = replace(component, settings=_without_name(option, values))
    set_by_harness = {
        "optimizer": ("space", "budget", "seed"),
        "model": ("module", "n_features", "lookback", "columns"),
    }
    component = checked_settings(component, group, set_by_harness.get(group, ()), list(spec_values))
    spec = replace(spec, component=component)
    if group == "optimizer":
        if (spec.search.over, spec.search.budget, spec.search.select.budget) == ("both", 1, None):
            raise InputError(
                "search.over=both shares the budget, so search.budget must be 2 or more."
            )
        by_type = {type(member): member for member in members}
        proxy, selector = by_type.get(Model), by_type.get(Optimizer)
        spec = replace(spec, suffix=option.suffix, proxy=proxy, selector=selector)
    if group == "metric" and not isinstance(spec.metric, Metric):
        raise InputError(f"The metric {spec.name} must be a subclass of outsample.Metric.")
    if group == "model":
        spec = replace(spec, members=members)
        if (spec.input == "ensemble") != bool(members):
            raise InputError(
                f"Model {spec.name}: an ensemble needs members, and no other model has any."
            )
    if group == "validation":
        spec = replace(spec, option=option.name)
        if getattr(spec.scheme, "kind", None) not in get_args(Kind):
            raise InputError(f'Scheme {spec.name} needs a kind: "temporal", "grouped" or "random".')
    return spec


def _without_name(option: Option, values: dict[str, Any]) -> dict[str, Any]:
    """Return an option's `values` without the `name` key.

    An option is named after its YAML file, so a `name` that differs raises `InputError`.
    """
    label = Path(option.file).stem or option.name
    if values.get("name", label) != label:
        raise InputError(
            f'The {option.group} {label} has no setting "name". It is named after its file, so '
            f'remove the key, or rename the file to "{values["name"]}.yaml".'
        )
    return {key: value for key, value in values.items() if key != "name"}
