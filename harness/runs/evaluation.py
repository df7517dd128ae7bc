"""A study from request to results, and on to a forecast. The command line and the API share it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from outsample.config import Catalog, Override, Request, Study, compose, expand
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import listed, suggest
from outsample.execution.executor import executor_for
from outsample.execution.inputs import input_paths
from outsample.execution.workspace import Workspace
from outsample.fit.threads import lent
from outsample.report.html import run_page
from outsample.report.searches import search_sentences
from outsample.report.stages import stages_text
from outsample.report.verdict import footnotes, verdict
from outsample.runs import store
from outsample.runs.files import REPORT, STAGES, expected_files
from outsample.runs.forecast import Forecast, forecast
from outsample.runs.output_folder import OutputFolder
from outsample.runs.run import Watcher, plan, run_cells
from outsample.scoring.answers import Answer, Run
from outsample.specs import Cell, RunSettings, Workers

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Run):
    """A study's tables (`scores`, `summary`, `contrast`, `tests`, `predictions` and others), as
    data frames. Printed, it shows the question, the table and the verdict."""

    study: Study
    workspace: Workspace
    manifest: dict[str, Any]
    folder: Path | None
    workers: Workers

    def forecast(
        self, model: str | None = None, steps: int | None = None, level: float = 0.9
    ) -> "pd.DataFrame":
        """The next periods, from the honest winner or a named model fitted on everything known."""
        made = forecast_study(
            self.study,
            self.manifest["questions"],
            self.workspace,
            model,
            steps,
            level,
            self.workers,
        )
        made.table.attrs["notes"] = made.notes
        return made.table

    def __repr__(self) -> str:
        from outsample.report.terminal import as_text

        return f"{as_text(self.answers)}\n{self.reuse_note}".rstrip()


def run_study(
    study: Study,
    settings: RunSettings,
    workspace: Workspace,
    save: bool = True,
    watching: Callable[[int], Watcher] | None = None,
) -> Evaluation:
    """`watching` makes a watcher for a number of cells."""
    cells = plan(study, workspace)
    executor = executor_for(settings)
    manifest, copies = store.describe_study(study, cells, workspace)
    with ExitStack() as stack:
        output = None
        if save:
            output = _output_folder(settings, manifest, cells)
            panel = any(workspace.table(c.dataset, c.question.horizon).panel for c in cells)
            stack.enter_context(output.reserved(expected_files(manifest, panel)))
        with closing(watching(len(cells))) if watching else nullcontext() as watcher:
            run = run_cells(cells, workspace, executor, watcher)
        manifest |= {"questions": list(map(_described, run.answers))}
        folder = output.path if output else None
        evaluation = Evaluation(run.answers, study, workspace, manifest, folder, settings.workers)
        if output:
            _save(evaluation, copies, output)
    return evaluation


def _output_folder(
    settings: RunSettings, manifest: Mapping[str, Any], cells: Sequence[Cell]
) -> OutputFolder:
    models = {id(cell.model): cell for cell in cells}.values()
    inputs = [*store.input_files(manifest), *(p for cell in models for p in input_paths(cell))]
    return OutputFolder(settings.out, "run", manifest["study"], inputs, settings.overwrite)


def _save(evaluation: Evaluation, copies: Mapping[str, bytes], output: OutputFolder) -> None:
    files, manifest = dict(copies), evaluation.manifest
    try:
        tables = store.run_tables(evaluation, without=["predictions"])
        files[REPORT] = run_page(tables, manifest, evaluation.predictions_of).encode()
        if evaluation.study.stages:
            stages = _stages(evaluation.study, evaluation.workspace)
            files[STAGES] = stages_text(stages, evaluation.summary, evaluation.optimizers).encode()
    finally:  # No fault in a page may cost the results.
        with output.writing() as staging:
            store.write_run(staging, evaluation, files, manifest)


def forecast_study(
    study: Study,
    questions: Sequence[Mapping[str, Any]],
    workspace: Workspace,
    model: str | None,
    steps: int | None,
    level: float,
    workers: Workers = "auto",
) -> Forecast:
    """For the question with the longest horizon. `questions` are those of the run's manifest."""
    if not 0 < level < 1 or (steps is not None and steps < 1):
        raise InputError("Give a level between 0 and 1, such as 0.9, and at least one step.")
    if len(datasets := list({question["dataset"]: 0 for question in questions})) > 1:
        raise InputError(
            f"The run has several datasets: {listed(datasets)}. Choose one with --dataset."
        )
    question = max(questions, key=lambda question: question["horizon"])
    ranking = [tuple(entrant) for entrant in question["ranking"]]
    if model is None and not ranking:
        raise InputError(
            "The run has no honest scheme, so it has no honest winner. Name a model with --model."
        )
    cell = _choose(study, workspace, question, ranking, model)
    with lent(workers):
        made = forecast(workspace.task(cell), workspace.folds(cell).folds, cell, steps, level)
    name = " + ".join(part for part in cell.entrant if part != "none")
    how = "as named" if model else f"the winner under {question['leading'] or cell.validation.name}"
    return replace(
        made, notes=[f"Forecast by {name}, {how}, with {level:.0%} intervals.", *made.notes]
    )


def _stages(study: Study, workspace: Workspace) -> dict[str, dict[str, Any]]:
    described = {}
    for name, grid in study.grids():
        entrants = {tuple(cell.labels.values())[:4]: 0 for cell in expand(grid, workspace.table)}
        described[name] = {"about": study.stages[name]["about"], "cells": list(entrants)}
    return described


def _described(answer: Answer) -> dict[str, Any]:
    sentences = [*verdict(answer), *search_sentences(answer)]
    return answer.outline() | {"verdict": sentences, "footnotes": footnotes(answer)}


def _choose(
    study: Study,
    workspace: Workspace,
    question: Mapping[str, Any],
    ranking: Sequence[tuple[str, ...]],
    model: str | None,
) -> Cell:
    own = [option for key in ("model", "baseline") for option in study.options[key]]
    if model is not None:
        named = [option for option in own if option.name == model]
        if not named and model not in Catalog.here().names("model"):
            choices = dict.fromkeys(
                [*(option.name for option in own), *Catalog.here().names("model")]
            )
            raise InputError(f'There is no model "{model}". {suggest(model, choices)}')
        named = named or list(compose(Request([Override("model", (model,))]))[0].options["model"])
        study = study.with_options("model", [replace(named[0], stage="")])
    datasets = [option for option in study.options["dataset"] if option.name == question["dataset"]]
    study = study.with_options("dataset", datasets)
    cells = [
        cell
        for cell in expand(study, workspace.table)
        if cell.question.horizon == question["horizon"] and model in (None, cell.model.name)
    ]
    places = {entrant: place for place, entrant in enumerate(ranking)}
    return min(
        cells,
        key=lambda cell: (
            places.get(cell.entrant, len(places)),
            cell.validation.name != question["leading"],
        ),
    )
