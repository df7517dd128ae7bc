"""The typed description of a cell. Configs stop at `outsample.config`; these go inward."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SkipValidation,
)

from outsample.components import SEED_SETTINGS, Component, parameters
from outsample.data_contracts.dataset import Dataset, Lags, Learn, Names, as_list
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.folds import Kind, Leak
from outsample.data_contracts.table import Table
from outsample.data_contracts.task import Question
from outsample.models.baselines import Baseline
from outsample.models.protocols import Tags

Input = Literal["baseline", "rows", "windows", "series", "ensemble"]
Level = Annotated[float, Field(gt=0, lt=1)]
Workers = PositiveInt | Literal["auto"]
Dependencies = Annotated[tuple[str | None, ...], BeforeValidator(as_list)] | None
"""The files, folders and values that a user's code reads. None if it has not declared them."""
BASELINES = ("naive", "seasonal_naive", "drift", "mean")
TUNABLE = ("use", "learn", "lookback", "pooled", "stop_early")
"""The keys of `Model` that a search may set."""
CELL_COLUMNS = ["dataset", "model", "validation", "optimizer", "horizon", "seed"]


@dataclass(frozen=True)
class Preparation:
    """What is done to a model's inputs. All of it is fitted inside the fold."""

    impute: Literal["mean", "median", "knn", "none"] = "mean"
    scale: Literal["zscore", "minmax", "none"] = "zscore"
    encode: Literal["onehot", "ordinal"] = "onehot"
    scale_target: bool | Literal["auto"] = "auto"
    """Whether `scale` also applies to the target. `auto` does so for networks alone, since it
    would change what another model's penalty or loss means."""
    neighbors: PositiveInt = 5
    max_levels: PositiveInt = 100
    """One-hot encoding keeps this many of a column's most frequent values."""


@dataclass(frozen=True)
class Model:
    name: str
    component: SkipValidation[Component]
    about: str = ""
    learn: Learn | None = None
    add_lags: Lags = ()
    """Lags that this model gets besides the dataset's."""
    use: Names | None = None
    """The only features that this model gets."""
    pooled: bool = True
    """On a panel, one fit for all series, or else one each."""
    scale_series: bool = True
    """Whether a pooled model learns each series on its own scale."""
    lookback: Literal["auto"] | PositiveInt = "auto"
    stop_early: bool = False
    row_order: bool = False
    """Whether a series model may read a cross-section's rows as if they were periods."""
    prepare: Preparation = field(default_factory=Preparation)
    space: dict[str, Any] = field(default_factory=dict)
    depends_on: Dependencies = None
    members: SkipValidation[tuple["Model", ...]] = ()

    @cached_property
    def factory(self) -> Any:
        return self.component.locate()

    @cached_property
    def tags(self) -> Tags:
        return Tags.of(self.factory)

    @property
    def is_built_in(self) -> bool:
        """Whether it runs only the code of outsample and its core libraries."""
        return self.component.library == "outsample" and not self.tags.requires

    @property
    def takes_features(self) -> bool:
        return self.input != "baseline" and self.tags.covariates

    @property
    def needs_history(self) -> bool:
        return self.input == "series" or self.tags.needs_history

    @property
    def draws(self) -> bool:
        """Whether its results may depend on the seed. Those of unknown code always may."""
        is_known = self.is_built_in or self.component.library == "sklearn"
        if not is_known or self.input == "windows" or any(m.draws for m in self.members):
            return True
        settings, accepted = self.component.all_settings(), parameters(self.factory)
        if hasattr(self.factory, "ignores_seed") and self.factory.ignores_seed(settings):
            return False
        return any(settings.get(name) is None for name in SEED_SETTINGS if name in accepted)

    def reads_rows_as_time(self, table: Table) -> bool:
        sequential = self.needs_history and self.input != "baseline"
        return table.cross_section and self.row_order and sequential

    def marks(self, table: Table) -> list[str]:
        """What a reader of its results must know."""
        own = {
            "row_order_as_time": self.reads_rows_as_time(table),
            "pretrained": self.tags.pretrained,
        }
        inherited = {mark for member in self.members for mark in member.marks(table)}
        return [mark for mark, applies in own.items() if applies or mark in inherited]

    def tuned(self, settings: Mapping[str, Any]) -> "Model":
        """With a candidate's values, which may be the harness's keys or the model's own."""
        ours = {name: value for name, value in settings.items() if name in TUNABLE}
        own = {name: value for name, value in settings.items() if name not in TUNABLE}
        tuned = replace(self, component=self.component.changed(own), **ours)
        vars(tuned).update(factory=self.factory, input=self.input, tags=self.tags)  # Found once.
        return tuned

    @cached_property
    def input(self) -> Input:
        factory = self.factory
        if not isinstance(factory, type):  # A function such as make_pipeline.
            factory = type(self.component.build())
        if issubclass(factory, Baseline):
            return "baseline"
        if is_torch_module(factory) or hasattr(factory, "fit_stack"):
            return "windows"
        methods: dict[str, Input] = {"combine": "ensemble", "forecast": "series", "predict": "rows"}
        for method, kind in methods.items():
            if hasattr(factory, method):
                return kind
        raise InputError(
            f"Model {self.name}: {self.component.target} needs fit and predict, or fit and "
            "forecast, or to be a torch.nn.Module."
        )


@dataclass(frozen=True)
class Validation:
    name: str
    component: SkipValidation[Component]
    about: str = ""
    start: str | None = None
    last: PositiveInt | None = None
    step: PositiveInt = 1
    seed: NonNegativeInt | None = None
    """Fixes the split, so that only the models and searches vary with the run's seeds."""
    leaks: Annotated[tuple[Leak, ...], BeforeValidator(as_list)] = ()
    depends_on: Dependencies = None

    @cached_property
    def scheme(self) -> Any:
        return self.component.build()

    @property
    def kind(self) -> Kind:
        return self.scheme.kind

    @cached_property
    def is_built_in(self) -> bool:
        return self.component.library == "outsample"

    def split_seed(self, seed: int) -> int:
        """The built-in temporal schemes draw nothing at random."""
        if self.kind == "temporal" and self.is_built_in:
            return 0
        return seed if self.seed is None else self.seed

    @property
    def gap(self) -> int:
        return getattr(self.scheme, "gap", 0)

    @property
    def leaky(self) -> bool:
        """Only a temporal scheme has future targets to keep out."""
        return any(leak != "future_targets" or self.kind == "temporal" for leak in self.leaks)


@dataclass(frozen=True)
class Selection:
    """Where choosing features differs from the rest of the search."""

    model: str | None = None
    """A quick model that scores the subsets in place of a slow one."""
    optimizer: str | None = None
    budget: PositiveInt | None = None
    """Evaluations of its own, instead of a share of the search's."""


@dataclass(frozen=True)
class Search:
    """What an optimizer searches, and how often."""

    budget: PositiveInt = 60
    """Evaluations per search."""
    over: Literal["settings", "features", "both"] = "settings"
    every: PositiveInt | Literal["once"] = 1
    """Origins per search, in a temporal scheme."""
    folds: PositiveInt = 3
    """Inner folds."""
    loss: Literal["rmse", "mae"] = "rmse"
    optimum: Literal["auto"] | bool = "auto"
    """Whether to also score the whole space. `auto` does if it is at most twice the budget."""
    select: Selection = field(default_factory=Selection)


@dataclass(frozen=True)
class Optimizer:
    name: str = "none"
    component: SkipValidation[Component | None] = None
    """None for no search."""
    about: str = ""
    search: Search = field(default_factory=Search)
    depends_on: Dependencies = None
    proxy: SkipValidation[Model | None] = None
    selector: Any = None
    """The `Model` and the `Optimizer` that `search.select` names."""


@dataclass(frozen=True)
class RunSettings:
    """How a study is run. None of this changes a prediction."""

    out: str | None = None
    overwrite: bool = False
    workers: Workers = "auto"
    timeout: PositiveFloat | None = None
    """Seconds per cell."""
    cache: bool = True
    executor: Literal["local", "dask"] = "local"
    scheduler: str | None = None


@dataclass(frozen=True)
class Cell:
    """One point of the grid."""

    dataset: Dataset
    question: Question
    model: Model
    validation: Validation
    optimizer: Optimizer
    seed: int
    interval: float | None = None

    @property
    def labels(self) -> dict[str, Any]:
        names = [part.name for part in (self.dataset, self.model, self.validation, self.optimizer)]
        return dict(zip(CELL_COLUMNS, [*names, self.question.horizon, self.seed], strict=True))

    @property
    def entrant(self) -> tuple[str, str]:
        """What is ranked: a model, and the optimizer that tuned it."""
        return self.model.name, self.optimizer.name

    @cached_property
    def table_key(self) -> tuple[str, bool]:
        return repr(self.dataset), self.question.horizon == 0

    @property
    def task_key(self) -> tuple[str, Question]:
        return self.table_key[0], self.question


def is_torch_module(factory: object) -> bool:
    torch = sys.modules.get("torch")  # Already imported, if this is one of its modules.
    return torch is not None and isinstance(factory, type) and issubclass(factory, torch.nn.Module)


def baselines(cross_section: bool, season: int) -> tuple[str, ...]:
    """The models that always run, and that skill is measured against."""
    if cross_section:
        return ("mean",)
    return ("naive", "seasonal_naive", "drift") if season > 1 else ("naive", "drift")
