"""Fill a board from its `plan.yaml`: run each model on each dataset, and audit the claims."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import yaml

from outsample.audit.claim import find_claim, read_claim
from outsample.board import build
from outsample.board.entry import ClaimEntry, ResultEntry
from outsample.config import Catalog, Request, compose, expand
from outsample.config.plan import models_of
from outsample.config.validate import typed
from outsample.data_contracts.dataset import Names
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import describe_error, suggest
from outsample.execution.workspace import Workspace
from outsample.runs.evaluation import run_study
from outsample.specs import BASELINES

PLAN = "plan.yaml"


@dataclass(frozen=True)
class Choice:
    """Config overrides in a leaderboard's `plan.yaml` that apply only to the listed models."""

    models: Names
    overrides: Names


@dataclass(frozen=True)
class LeftOut:
    """Models that are not run on a dataset, with the reason."""

    models: Names
    why: str


@dataclass(frozen=True)
class DatasetPlan:
    """How the models are run on one dataset."""

    caution: str = ""
    """A warning to print with this dataset's rankings on the leaderboard."""
    overrides: Names = ()
    """The overrides that apply to every model."""
    choices: tuple[Choice, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    """Models not to run, unless `choices` names them too. The board says why one is missing."""


@dataclass(frozen=True)
class Plan:
    """A leaderboard's `plan.yaml`: the models to run on each dataset, and the claims to audit."""

    datasets: dict[str, DatasetPlan] = field(default_factory=dict)
    models: Names | None = None
    """The models to run. None means all."""
    claims: Names = ()


@dataclass(frozen=True)
class PlannedRun:
    """One run: a model on a dataset, or the baselines if `model` is None."""

    dataset: str
    model: str | None
    overrides: Sequence[str]


def read_plan(folder: Path) -> Plan | None:
    if not (path := folder / PLAN).is_file():
        return None
    try:
        return typed(Plan, yaml.safe_load(path.read_bytes()) or {}, "")
    except (yaml.YAMLError, InputError) as error:
        reason = error if isinstance(error, InputError) else describe_error(error)
        raise InputError(f"Cannot read {path}: {reason}") from None


def steps(plan: Plan, datasets: Sequence[str], models: Sequence[str]) -> list[PlannedRun]:
    """List the runs that a board's `plan.yaml` asks for: each dataset's baselines and models.

    If `datasets` or `models` are given, keep only those. The baselines are always listed.
    """
    known = Catalog.here().names("model")
    named: list[str] = []
    for dataset_plan in plan.datasets.values():
        named += [model for choice in dataset_plan.choices for model in choice.models]
        named += [model for part in dataset_plan.left_out for model in part.models]
    for kind, names, allowed in (
        ("dataset", datasets, list(plan.datasets)),
        ("model", [*models, *named, *(plan.models or ())], known),
    ):
        for name in set(names) - set(allowed):
            raise InputError(f'The plan can have no {kind} "{name}". {suggest(name, allowed)}')
    runs = []
    for dataset in datasets or plan.datasets:
        dataset_plan = plan.datasets[dataset]
        skipped = {model for part in dataset_plan.left_out for model in part.models}
        skipped -= {model for choice in dataset_plan.choices for model in choice.models}
        skipped.update(BASELINES)
        runs.append(PlannedRun(dataset, None, dataset_plan.overrides))
        for model in (name for name in models or plan.models or known if name not in skipped):
            overrides = list(dataset_plan.overrides)
            for choice in dataset_plan.choices:
                if model in choice.models:
                    overrides += choice.overrides
            runs.append(PlannedRun(dataset, model, overrides))
    return runs


def run_step(step: PlannedRun, overrides: Sequence[str], workspace: Workspace) -> list[ResultEntry]:
    """Run one model, or the baselines that suit the data, on one dataset, and return the entries.

    If the model's library is not installed, raise an InputError instead of recording a failure.
    """
    selection = [f"dataset={step.dataset}", f"model={step.model or BASELINES[0]}"]
    study, settings = compose(Request([*selection, *step.overrides, *overrides], multirun=True))
    if step.model is None:  # A study needs a model, and the other baselines then run beside it.
        cells = expand(study.with_options("model", []), workspace.table)
        suitable = [study.model_option(cell.model.name) for cell in cells[:1]]
        study = study.with_options("model", list(filter(None, suitable)) or study.options["model"])
    for model in models_of(study):
        if (library := model.tags.requires) and not find_spec(library):
            raise InputError(f'{library} is not installed: pip install ".[{model.tags.extra}]"')
    evaluation = run_study(study, settings, workspace, save=False)
    entries = build.result_entries(build.stored_manifest(evaluation), evaluation.tasks)
    return [e for e in entries if (e.family == step.model if step.model else e.baseline)]


def claims(plan: Plan, datasets: Sequence[str]) -> list[str]:
    """List the names of the published claims that a board's `plan.yaml` asks to audit.

    With `datasets`, keep only the claims about these datasets.
    """
    about = {n: read_claim(find_claim(n, Catalog.here())).data.dataset for n in plan.claims}
    return [name for name in about if not datasets or about[name] in datasets]


def audited(name: str, overrides: Sequence[str]) -> list[ClaimEntry]:
    """Audit the claim called `name`, and return a list of its one leaderboard entry.

    `overrides` are config settings for the audit, such as `workers=2`.
    """
    from outsample.audit.run import run_audit
    from outsample.audit.setup import make_setup

    path = find_claim(name, Catalog.here())
    claim = read_claim(path)
    setup = make_setup(claim, path.parent, Request(overrides), Workspace())
    audit = run_audit(setup, claim.source or name, claimed=True)

    def best_figures() -> Iterator[str]:
        for title, table in claim.tables.items():
            if errors := {row: scores.rmse for row, scores in table.rows.items() if scores.rmse}:
                row = min(errors, key=lambda row: errors[row].value)
                yield f"{title}: {row}, RMSE {errors[row].text}"

    entry = build.claim_entry(json.loads(audit.to_json()))
    dataset = setup.dataset.name if setup.dataset else ""
    return [replace(entry, dataset=dataset, printed=list(best_figures()))]
