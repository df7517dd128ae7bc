"""Build an audit's ladders: repair a paper's protocol one leak at a time, and score each step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from outsample.audit.claim import ReplayModel
from outsample.audit.controls import FutureMatched, RandomMatched
from outsample.audit.replay import LEAKS, Reading, Replay, named
from outsample.audit.setup import Setup
from outsample.components import Component
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import counted, listed
from outsample.fit.predict import feature_sources
from outsample.schemes import honest_kinds
from outsample.scoring.compare import losses_by_scheme
from outsample.specs import Cell, Validation

SEEDS = 5
STAND_INS = {name: ReplayModel(name) for name in ("ridge", "xgboost")}
"""The models that are scored in place of the paper's, when none of those can be rerun."""
CLAIMED_KINDS = {"new_periods": "temporal", "new_groups": "grouped"}
SCHEMES = {"temporal": "rolling", "grouped": "grouped"}
REPAIRS = {
    "no_test_set": "Scored on rows not trained on",
    "selection": "Selected without the test rows",
    "preprocessing": "Prepared inside each fold",
    "future_targets": "Only targets known at the origin",
}


@dataclass(frozen=True)
class Step:
    """One step from a paper's protocol towards an honest one, with each model's error at it."""

    label: str
    repairs: str
    """The name of the check whose leak this step removes, such as `preprocessing`.

    It is `training_size` for a step that only controls for the size of the training set, and empty
    for the first step.
    """
    n_train: float
    rmse: Mapping[str, float]
    """Each model's RMSE, on the samples that all the steps tested."""


@dataclass(frozen=True)
class Ladder:
    """The models' errors at each step from a paper's protocol to an honest one, leak by leak."""

    title: str
    horizon: int
    n: int
    """The number of samples that every step tested."""
    scaled: bool
    baselines: Sequence[str]
    steps: Sequence[Step]
    notes: Sequence[str]


@dataclass(frozen=True)
class _Rung:
    """A ladder step that has yet to run: its scheme, and the columns hidden from its models."""

    label: str
    repairs: str
    validation: Validation
    without: tuple[str, ...] = ()


def build_ladders(
    setup: Setup, replays: Sequence[Replay], restating: Sequence[str]
) -> Iterator[Ladder]:
    """Yield the scores as a protocol's leaks are repaired one by one.

    There is one `Ladder` per horizon and set of leaks. If no published table was replayed, ridge
    and XGBoost are scored in place of the paper's models. `restating` names the columns from which
    the target can be computed, which one of the steps drops.
    """
    stated = tuple(leak for leak in LEAKS if getattr(setup.claim.protocol.leaks, leak))
    starts: dict[tuple[int, Reading], tuple[str, Sequence[Cell], list[str]]] = {}
    for replay in replays:
        reading, notes = replay.closest, []
        if not replay.matching():
            reading = stated
            notes.append(
                "It starts from the protocol as described, which does not give the printed figures."
            )
        starts.setdefault((replay.horizon, reading), (replay.name, replay.cells, notes))
    if not replays:
        printed = next(
            (t.horizon for t in setup.claim.tables.values() if t.horizon is not None), None
        )
        cells = setup.cells(STAND_INS, setup.horizon(printed), setup.claimed_scheme())
        notes = [
            f"{listed(list(STAND_INS))} stand in for the source's models, so the steps price the "
            "protocol and do not reproduce its figures."
        ]
        if not setup.claim.protocol.validation:
            notes.append("No scheme is stated, so it starts from a random split.")
        starts[cells[0].question.horizon, stated] = "Stand-in models", cells, notes
    for (_, reading), (title, start_cells, notes) in starts.items():
        if ladder := _ladder(setup, title, start_cells, reading, restating, notes):
            yield ladder


def _ladder(
    setup: Setup,
    title: str,
    cells: Sequence[Cell],
    reading: Reading,
    restating: Sequence[str],
    notes: list[str],
) -> Ladder | None:
    """Build one ladder: score `cells` with the leaks in `reading` on, and after each repair.

    The steps turn the leaks off one by one, drop the columns that give the target away, and end on
    an honest scheme. `restating` names the columns from which the target can be computed. `title`
    and `notes` are shown with the ladder. Return None if there is nothing to repair.
    """
    cells = [replace(cell, dataset=setup.replayed) for cell in cells]
    start, horizon = cells[0].validation, cells[0].question.horizon
    label = f"{start.name}, {named(reading)}" if reading else start.name
    rungs = [_Rung(label, "", replace(start, leaks=reading))]
    rungs += _leak_rungs(start, reading)
    rungs += _column_rungs(setup, horizon, start, restating)
    if honest := _honest_scheme(setup, horizon, start):
        last, option = rungs[-1], setup.option("validation", honest)
        honest_cell = setup.cells({"mean": ReplayModel("mean")}, horizon, option)[0]
        scheme, table = honest_cell.validation, setup.table(horizon)
        if scheme.kind == "temporal":
            label, repairs = "Tested on later periods", "temporal"
            cells = [replace(cell, question=honest_cell.question) for cell in cells]
        else:
            label, repairs = f"Tested on unseen {listed(table.dataset.group)}", "group_overlap"
        if start.kind == "random":
            matched = _size_matched(RandomMatched, scheme)
            rungs.append(_Rung("Random, size-matched", "training_size", matched, last.without))
        rungs.append(_Rung(label, repairs, scheme, last.without))
        if setup.claim.generalises_to == "new_rows" and table.cross_section:
            notes.append("The claim is about new rows. The last step applies to more than that.")
    if len(rungs) == 1:
        return None
    rungs = [replace(r, validation=replace(r.validation, name=str(i))) for i, r in enumerate(rungs)]
    to_run, featureless = list[Cell](), dict[str, str]()
    for rung in rungs:
        for cell in cells:
            reduced = _without(setup, replace(cell, validation=rung.validation), rung.without)
            if rung.without and reduced.model.use == ():
                featureless.setdefault(cell.model.name, rung.label)
            else:
                to_run.append(reduced)
    for model, label in featureless.items():
        notes.append(f'{model} has no features left from the step "{label}" on.')
    return _score_rungs(setup, title, rungs, to_run, notes)


def _leak_rungs(start: Validation, reading: Reading) -> Iterator[_Rung]:
    """Yield the ladder steps that turn off the leaks in `reading`, one at a time.

    `start` is the paper's validation scheme. The leak `future_targets` also enlarges the training
    set, so an extra step first keeps that leak but removes the gain in size. It applies only to
    temporal schemes, and is skipped for others.
    """
    for position, leak in enumerate(reading):
        if leak == "future_targets":
            if start.kind != "temporal":
                continue
            yield _Rung(
                "Future targets, size-matched", "training_size", _size_matched(FutureMatched, start)
            )
        yield _Rung(REPAIRS[leak], leak, replace(start, leaks=reading[position + 1 :]))


def _column_rungs(
    setup: Setup, horizon: int, scheme: Validation, restating: Sequence[str]
) -> Iterator[_Rung]:
    """Yield the ladder steps that drop the columns which give the target away.

    The columns in `restating`, from which the target can be computed, go first, and then those that
    the claim says are measured with the target. A column is dropped only if models see its value
    for the target's own period: in a cross-section, or if it is declared as `known` in advance.
    """
    table, without = setup.table(horizon), tuple[str, ...]()
    for columns, why in (
        (restating, "restate the target"),
        (setup.claim.data.measured_with_target, "are measured with it"),
    ):
        usable = (c for c in columns if table.cross_section or c in table.dataset.known)
        if new := [c for c in usable if c in table.features and c not in without]:
            without = (*without, *new)
            label = f"Without columns that {why}: {listed(new)}"
            yield _Rung(label, "target_restated", scheme, without)


def _honest_scheme(setup: Setup, horizon: int, start: Validation) -> str | None:
    """Name the honest scheme, `rolling` or `grouped`, that should replace the paper's `start`.

    Return None if `start` needs no replacing, or if the table allows neither.
    """
    kinds = [kind for kind in honest_kinds(setup.table(horizon)) if kind != "random"]
    claimed = CLAIMED_KINDS.get(setup.claim.generalises_to or "")
    if claimed in kinds:
        return None if start.kind == claimed else SCHEMES[claimed]
    return SCHEMES[kinds[0]] if kinds and start.kind == "random" else None


def _size_matched(kind: type, honest: Validation) -> Validation:
    """Build a leaky scheme that trains on as many samples as the `honest` scheme does.

    Comparing the two separates the effect of a leak from that of a larger training set. `kind` is
    the new scheme's class, `RandomMatched` or `FutureMatched`.
    """
    target = f"{kind.__module__}.{kind.__name__}"
    inner = {"_target_": honest.component.target, **honest.component.settings}
    return Validation("matched", Component(target, {"honest": inner}, honest.component.folders))


def _without(setup: Setup, cell: Cell, columns: Sequence[str]) -> Cell:
    """Hide columns from a cell's model. The table keeps them, so that the rows split as before."""
    sources = feature_sources(setup.workspace.task(cell), cell.model) if columns else []
    remaining = tuple(source for source in sources if source not in columns)
    return replace(cell, model=replace(cell.model, use=remaining)) if sources else cell


def _score_rungs(
    setup: Setup, title: str, rungs: Sequence[_Rung], cells: Sequence[Cell], notes: list[str]
) -> Ladder:
    """Run the cells of every ladder step, and return each model's RMSE at each as a `Ladder`.

    `rungs` are the steps, and `cells` holds the cells of them all. All the steps are scored on the
    samples that every one of them tested.
    """
    task, results = setup.run(cells, SEEDS)
    failures = {r.cell.model.name: r.reason for r in reversed(results) if r.status != "ok"}
    if not (schemes := losses_by_scheme(task, results)):
        raise InputError(f"The ladder cannot run: {results[0].reason}.")
    shared = np.logical_and.reduce([scheme.tested for scheme in schemes.values()])
    steps = []
    for rung in rungs:
        errors, size = dict.fromkeys((cell.model.name for cell in cells), np.nan), np.nan
        if (scheme := schemes.get(rung.validation.name)) and shared.any():
            rmse = np.sqrt(scheme.losses["squared"][:, shared].mean(axis=1)).tolist()
            errors |= {model: error for (model, _), error in zip(scheme.seeds, rmse, strict=True)}
            size = fmean(r.training_size for seeds in scheme.seeds.values() for r in seeds)
        steps.append(Step(rung.label, rung.repairs, size, errors))
    count = int(shared.sum())
    notes = [*notes, f"Every step is scored on the same {counted(count, 'sample')}."]
    if any(rung.repairs == "training_size" for rung in rungs):
        notes.append(
            "A size-matched step trains on as many samples as the next. Its cost is that of "
            "training size, and the next step's is that of what was seen."
        )
    notes += [f"{model} lacks a step: {reason}." for model, reason in failures.items()]
    baselines = list(dict.fromkeys(c.model.name for c in cells if c.model.input == "baseline"))
    return Ladder(title, task.question.horizon, count, task.table.panel, baselines, steps, notes)
