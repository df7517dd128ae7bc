"""Filling a board from its `plan.yaml`: every model on every dataset, and the published claims."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import yaml

from outsample.audit.claim import find_claim, read_claim
from outsample.board import build
from outsample.board.entry import ClaimEntry, ResultEntry
from outsample.config import Catalog, Request, compose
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
    models: Names
    overrides: Names


@dataclass(frozen=True)
class LeftOut:
    models: Names
    why: str


@dataclass(frozen=True)
class DatasetPlan:
    caution: str = ""
    """What a reader of its rankings must know."""
    overrides: Names = ()
    """For every model."""
    choices: tuple[Choice, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    """Not run, unless `choices` names them too. The board says why wherever one is missing."""


@dataclass(frozen=True)
class Plan:
    datasets: dict[str, DatasetPlan] = field(default_factory=dict)
    models: Names | None = None
    """By default, all."""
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
    """List the runs of a plan. If `datasets` or `models` are given, list only those."""
    known = Catalog.here().names("model")
    named = [
        m for planned in plan.datasets.values() for part in planned.choices for m in part.models
    ]
    named += [
        m for planned in plan.datasets.values() for part in planned.left_out for m in part.models
    ]
    for kind, names, choices in (
        ("dataset", datasets, list(plan.datasets)),
        ("model", [*models, *named, *(plan.models or ())], known),
    ):
        for name in set(names) - set(choices):
            raise InputError(f'The plan can have no {kind} "{name}". {suggest(name, choices)}')
    runs = []
    for dataset in datasets or plan.datasets:
        planned = plan.datasets[dataset]
        apart = {model for part in planned.left_out for model in part.models}
        apart = apart.difference(*(part.models for part in planned.choices)).union(BASELINES)
        runs.append(PlannedRun(dataset, None, planned.overrides))
        for model in (name for name in models or plan.models or known if name not in apart):
            more = [
                word for part in planned.choices if model in part.models for word in part.overrides
            ]
            runs.append(PlannedRun(dataset, model, [*planned.overrides, *more]))
    return runs


def run_step(step: PlannedRun, overrides: Sequence[str], workspace: Workspace) -> list[ResultEntry]:
    """Run one step, and build its entries. A missing library is an error, not a failed entry."""
    asked = [f"dataset={step.dataset}", f"model={step.model or ','.join(BASELINES)}"]
    study, settings = compose(Request([*asked, *step.overrides, *overrides], multirun=True))
    for model in models_of(study):
        if (library := model.tags.requires) and not find_spec(library):
            raise InputError(f'{library} is not installed: pip install ".[{model.tags.extra}]"')
    evaluation = run_study(study, settings, workspace, save=False)
    entries = build.result_entries(build.stored_manifest(evaluation), evaluation.tasks)
    return [e for e in entries if step.model in (None, e.family)]


def claims(plan: Plan, datasets: Sequence[str]) -> list[str]:
    """Name the plan's claims. If `datasets` are given, name only the claims about those."""
    about = {n: read_claim(find_claim(n, Catalog.here())).data.dataset for n in plan.claims}
    return [name for name in about if not datasets or about[name] in datasets]


def audited(name: str, overrides: Sequence[str]) -> list[ClaimEntry]:
    """Audit a claim, and build its entry."""
    from outsample.audit.run import run_audit
    from outsample.audit.setup import make_setup

    path = find_claim(name, Catalog.here())
    claim = read_claim(path)
    setup = make_setup(claim, path.parent, Request(overrides), Workspace())
    audit = run_audit(setup, claim.source or name, claimed=True)

    def best() -> Iterator[str]:
        for title, table in claim.tables.items():
            if errors := {row: scores.rmse for row, scores in table.rows.items() if scores.rmse}:
                row = min(errors, key=lambda row: errors[row].value)
                yield f"{title}: {row}, RMSE {errors[row].text}"

    entry = build.claim_entry(json.loads(audit.to_json()))
    dataset = setup.dataset.name if setup.dataset else ""
    return [replace(entry, dataset=dataset, printed=list(best()))]
