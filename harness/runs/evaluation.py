"""Run a study, save its results and return them. Both the command line and the API use this."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.config import Study, expand
from outsample.data_contracts.wording import counted
from outsample.execution.dispatch import check_settings
from outsample.execution.inputs import input_paths
from outsample.execution.workspace import Workspace
from outsample.report.results import results_page, results_text
from outsample.report.stages import stages_text
from outsample.runs import manifest as manifests
from outsample.runs.files import PREDICTIONS, REPORT, STAGES, expected_files
from outsample.runs.forecast import forecast_study
from outsample.runs.output_folder import OutputFolder
from outsample.runs.run import Watcher, plan, run_tasks
from outsample.runs.store import PredictionsWriter, read_predictions, write_run
from outsample.scoring.tables import prediction_batches, stack, task_result
from outsample.scoring.task_result import TaskResult
from outsample.specs import Cell, RunSettings


def _table(name: str, about: str) -> Any:
    """Make a cached property that concatenates the result table `name` over all tasks.

    `about` becomes the property's docstring.
    """

    def stacked(self: "Evaluation") -> pd.DataFrame:
        return stack([task.tables[name] for task in self.tasks])

    stacked.__doc__ = about
    return cached_property(stacked)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The results of `outsample.evaluate`, as data frames.

    Printed, it shows each question, its table of models and its verdict. The tables have the
    columns of the files that `outsample run` writes. The tables about searches, such as `trials`,
    are empty if no optimizer ran.
    """

    tasks: Sequence[TaskResult]
    study: Study
    workspace: Workspace
    manifest: dict[str, Any]
    """The config, checksums and versions that manifest.json holds."""
    folder: Path | None
    """Where the results were written, if anywhere."""
    reused: int
    """How many fits came from the cache."""

    summary = _table("summary", "A row per model and scheme: its score, rank, skill and tests.")
    scores = _table("scores", "A row per cell, and so per seed, with every score.")
    contrast = _table("contrast", "How much each random scheme flatters each model.")
    tests = _table("tests", "Tests of equal accuracy between pairs of models.")
    series = _table("series", "The scores of each series of a panel.")
    folds = _table("folds", "A row per fold: its sizes, its periods and its counts of leaks.")
    trials = _table("trials", "Every candidate that a search tried, with its inner loss.")
    choices = _table("choices", "What each search chose, and its loss in and after the search.")
    stability = _table("stability", "How often searches agree on each feature or setting.")
    optimizers = _table("optimizers", "The optimizers compared, over all their searches.")
    convergence = _table("convergence", "The best inner loss so far, by evaluation.")

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row per cell and test sample, with `actual` and `predicted`."""
        frames = [task.predictions() for task in self.tasks]
        if len({str(frame["time"].dtype) for frame in frames}) > 1:
            frames = [frame.astype({"origin": "str", "time": "str"}) for frame in frames]
        return stack(frames)

    @property
    def failed(self) -> bool:
        """Whether any cell failed. `scores` has the reasons."""
        return bool((self.scores["status"] == "failed").any())

    @property
    def reuse_note(self) -> str:
        """A sentence on how many fits came from the cache. Empty if none did."""
        fits = counted(int(self.scores["fits"].sum()), "fit")
        return f"Reused {self.reused:,} of {fits} from the cache." if self.reused else ""

    def forecast(
        self,
        model: str | None = None,
        steps: int | None = None,
        level: float = 0.9,
        quantiles: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """Fit a model on everything known, and forecast the next periods.

        For separate rows, it estimates the rows whose target is empty.

        Parameters
        ----------
        model
            The name of a model. By default, the winner under the honest scheme.
        steps
            How many periods to forecast. By default, the longest horizon that was tested.
        level
            The coverage of the prediction intervals.
        quantiles
            Levels such as `[0.1, 0.5, 0.9]`. By default, those of the run.

        Returns
        -------
        A row per series and period, with `time`, `step`, `model`, `predicted`, `low`, `high` and
        any quantiles, such as `q0.1`. Any remarks are in its `attrs["notes"]`.
        """
        questions = self.manifest["questions"]
        levels = None if quantiles is None else np.atleast_1d(quantiles).tolist()
        forecast = forecast_study(
            self.study, questions, self.workspace, model, steps, level, levels
        )
        forecast.table.attrs["notes"] = forecast.notes
        return forecast.table

    def __repr__(self) -> str:
        return f"{results_text(self.tasks)}\n{self.reuse_note}".rstrip()


def run_study(
    study: Study,
    settings: RunSettings,
    workspace: Workspace,
    save: bool = True,
    watcher: Watcher | None = None,
    keep_predictions: bool = True,
) -> Evaluation:
    """Run all of a study's cells, one task at a time, and return the results.

    With `save`, the results are written to the output folder, and each task's predictions as soon
    as it ends. Without `keep_predictions` those are then freed, and read from the folder if they
    are needed again. `watcher` is told of the progress.
    """
    watcher = watcher or Watcher()
    cells = plan(study, workspace)
    check_settings(settings)
    manifest, files = manifests.describe_study(study, cells, workspace)
    tables = [workspace.facts(cell) for cell in {cell.table_key: cell for cell in cells}.values()]
    tasks, reused, page_error = [], 0, None
    with ExitStack() as stack:
        if output := _output_folder(settings, manifest, cells) if save else None:
            has_panel = any(table.panel for table in tables)
            stack.enter_context(output.reserved(expected_files(manifest, has_panel)))
            staging = stack.enter_context(output.writing())
            mixed_times = len({table.time_type for table in tables}) > 1
            writer = stack.enter_context(closing(PredictionsWriter(staging, mixed_times)))
        with closing(run_tasks(cells, workspace, settings, watcher)) as finished:
            for task, results in finished:
                result = task_result(task, results)
                watcher.answered(result)
                reused += sum(cell.reused for cell in results)
                if output:
                    writer.write(prediction_batches(task, results))
                tasks.append(result if keep_predictions else _read_from(staging, result))
                del task, results, result
        manifest |= {"questions": list(map(manifests.describe_task, tasks))}
        folder = output.path if output else None
        evaluation = Evaluation(tasks, study, workspace, manifest, folder, reused)
        if output:
            writer.close()
            try:
                files |= _pages(evaluation)
            except Exception as error:  # No fault in a page may cost the results.
                page_error = error
            write_run(staging, tasks, files, manifest)
    if page_error:
        raise page_error
    if output and not keep_predictions:
        return replace(evaluation, tasks=[_read_from(output.path, task) for task in tasks])
    return evaluation


def _read_from(folder: Path, result: TaskResult) -> TaskResult:
    return replace(
        result, predictions=partial(read_predictions, folder / PREDICTIONS, result.outline)
    )


def _output_folder(
    settings: RunSettings, manifest: dict[str, Any], cells: Iterable[Cell]
) -> OutputFolder:
    one_per_model = {id(cell.model): cell for cell in cells}.values()
    inputs = [path for cell in one_per_model for path in input_paths(cell)]
    return OutputFolder(
        settings.out,
        "run",
        manifest["study"],
        [*manifests.input_files(manifest), *inputs],
        settings.overwrite,
    )


def _pages(evaluation: Evaluation) -> dict[str, bytes]:
    """Render a run's report pages, and return their bytes by file name.

    They are report.html and, if the experiment has stages, stages.md.
    """
    study = evaluation.study
    pages = {REPORT: results_page(evaluation.tasks, [evaluation.manifest]).encode()}
    if study.stages:
        stages = {}
        for name, grid in study.grids():
            cells = expand(grid, evaluation.workspace.table)
            entrants = dict.fromkeys(tuple(cell.labels.values())[:4] for cell in cells)
            stages[name] = {"about": study.stages[name]["about"], "cells": list(entrants)}
        pages[STAGES] = stages_text(stages, evaluation.summary, evaluation.optimizers).encode()
    return pages
