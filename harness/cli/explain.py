"""`outsample explain` shows which inputs a model's out-of-sample predictions depend on."""

import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from outsample.cli.arguments import dataset_keys
from outsample.config import Request, compose, expand
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import describe_error, listed, printable, suggest
from outsample.execution.workspace import Workspace
from outsample.explain.explain import explain, why_unexplainable
from outsample.explain.explanation import TABLES, Explanation
from outsample.explain.moves import parse_moves
from outsample.explain.report import explanation_page, print_explanation
from outsample.report.document import Sentence
from outsample.report.terminal import make_console, say
from outsample.runs import store
from outsample.runs.files import PREDICTIONS
from outsample.runs.manifest import input_files, read_manifest
from outsample.runs.output_folder import OutputFolder
from outsample.runs.reload import own_study
from outsample.runs.run import best_cell, plan, run_tasks
from outsample.scoring.tables import task_result
from outsample.specs import Cell, RunSettings

PAGE = "explanation.html"
FILES = (PAGE, *(f"explanation_{name}.csv" for name in TABLES))


def main(arguments: Namespace) -> int:
    moves = parse_moves(arguments.move)
    folder = _run_folder(arguments)
    workspace = Workspace()
    if arguments.rows is not None and arguments.rows < 1:
        raise InputError(f"--rows is {arguments.rows}. Explain at least one sample.")
    if folder:
        settings = RunSettings()
        manifest = read_manifest(folder)
        cells = expand(own_study(manifest, arguments.allow, arguments.allow_all), workspace.table)
        cells, notes = _candidates(cells, arguments, workspace)
        questions = {(q["dataset"], q["horizon"]): q for q in reversed(manifest["questions"])}
        cell = best_cell(
            cells, questions.get((cells[0].dataset.name, cells[0].question.horizon), {})
        )
        within = Path() if arguments.out else _subfolder(cell)
        inputs = input_files(manifest)
        out = arguments.out or folder
        output = OutputFolder(out, f"explain {within}", manifest["study"], inputs)
        output.check([(within / name).as_posix() for name in FILES])
    else:
        request = Request(arguments.overrides, True, arguments.config_dir, dataset_keys(arguments))
        study, settings = compose(request)
        cells, notes = _candidates(plan(study, workspace), arguments, workspace)
        out, within = arguments.out or settings.out, Path()
        output = OutputFolder(out, f"explain {within}", inputs=[cells[0].dataset.path])
        if out is not None:
            output.check(FILES)
        cell = best_cell(cells, _rank_cells(cells, workspace, settings))
    if len({other.entrant for other in cells}) > 1:
        notes.append("It ranks best of the models that can be explained. --model picks another.")
    try:
        explanation = explain(cell, workspace, moves, arguments.rows, settings.workers)
    except InputError:
        raise
    except NotApplicable as error:
        raise InputError(f"{cell.model.name} does not apply here: {error}.") from None
    except Exception as error:
        print(f"The model failed. {printable(describe_error(error))}", file=sys.stderr)
        return 1
    if folder:
        notes.append(_against_run(explanation, folder))

    with output.writing() as staging:
        (staging / within).mkdir(parents=True, exist_ok=True)
        for name, table in explanation.tables().items():
            if len(table):
                store.write_csv(table, staging / within / f"explanation_{name}.csv")
        (staging / within / PAGE).write_text(explanation_page(explanation, notes), encoding="utf-8")
    console = make_console()
    print_explanation(console, explanation, notes)
    say(console, f"Wrote {output.path / within / PAGE}, with its tables beside it")
    return 0


def _run_folder(arguments: Namespace) -> Path | None:
    """Return the folder of the finished run that the user gave on the command line.

    Returns None if the user gave settings for a new study instead, such as `model=ridge`.
    """
    words, keys = arguments.overrides, dataset_keys(arguments)
    if not words and not keys:
        raise InputError(
            "Give the folder of a finished run, or a study as for `outsample run`, such as "
            "`outsample explain dataset=us_macro model=ridge`."
        )
    folders = [word for word in words if "=" not in word or Path(word).is_dir()]
    if folders and (len(words) > 1 or keys):
        raise InputError(
            f"The run in {folders[0]} has its own data and settings. Give the folder alone, and "
            "choose within it by --model, --dataset and --horizon."
        )
    return Path(folders[0]).expanduser() if folders else None


def _candidates(
    cells: Sequence[Cell], arguments: Namespace, workspace: Workspace
) -> tuple[list[Cell], list[Sentence]]:
    """Return the cells that could be explained, and notes for the user about the choice.

    The cells match flags such as `--model`, share one dataset and one horizon (by default the
    shortest), and have a model that can be explained. Raises `InputError` if there are none.
    """
    for key in ("dataset", "horizon", "model", "optimizer", "seed"):
        choices = list(dict.fromkeys(cell.labels[key] for cell in cells))
        if (wanted := getattr(arguments, key)) is not None and wanted not in choices:
            raise InputError(f'The run has no {key} "{wanted}". {suggest(wanted, choices)}')
        if key == "dataset" and wanted is None and len(choices) > 1:
            raise InputError(
                f"The run has several datasets: {listed(choices)}. Choose one with --dataset."
            )
        cells = [cell for cell in cells if wanted in (None, cell.labels[key])]
    shortest, *others = sorted({cell.question.horizon for cell in cells})
    notes: list[Sentence] = []
    if others:
        notes.append(f"The run also has horizon {listed(others)}: see --horizon.")
    cells = [cell for cell in cells if cell.question.horizon == shortest]
    why_not = {
        cell.model.name: why_unexplainable(workspace.task(cell), cell.model) for cell in cells
    }
    if all(why_not.values()):
        reasons = " ".join(f"{name} {reason}." for name, reason in reversed(why_not.items()))
        raise InputError(f"{reasons} Choose a model on features, such as ridge or xgboost.")
    return [cell for cell in cells if not why_not[cell.model.name]], notes


def _rank_cells(
    cells: Sequence[Cell], workspace: Workspace, settings: RunSettings
) -> dict[str, Any]:
    """Run the cells to find the best model, and return a dict that describes the task's results.

    The dict has the fields of `Outline`, whose `ranking` lists the best model first. Cells with a
    random split are skipped if there is another scheme. If that leaves nothing to compare, nothing
    is run and the dict is empty.
    """
    honest = [cell for cell in cells if cell.validation.kind != "random"] or cells
    if len({(cell.entrant, cell.validation.name) for cell in honest}) == 1:
        return {}
    first, *_ = run_tasks(honest, workspace, settings)
    return asdict(task_result(*first).outline)


def _against_run(explanation: Explanation, folder: Path) -> Sentence:
    """Return a sentence on whether the explained predictions equal those stored in `folder`.

    An explanation fits the model again, so they can differ. The sentence is then a warning.
    """
    keys = ["fold", "row", "step"]
    stored = store.read_predictions(folder / PREDICTIONS, **explanation.cell.labels)
    both = explanation.samples.merge(stored[[*keys, "predicted"]], on=keys, suffixes=("", "_run"))
    same = both[np.isclose(both["predicted"], both["predicted_run"], rtol=1e-9, atol=0)]
    # Series that come from the columns of one file share their rows.
    count = len(explanation.samples)
    if differing := count - len(same.drop_duplicates([*explanation.samples.columns])):
        text = (
            f"FAILED to repeat {differing:,} of {count:,} predictions of the run. "
            "Its data, code or packages have changed, or the model is not seeded. This explains "
            "the model as it is fitted now."
        )
        return Note("not_repeated", text, "warning")
    return "The explained predictions equal the run's."


def _subfolder(cell: Cell) -> Path:
    """Choose where a cell's explanation goes within its run's folder."""
    name = "_".join(f"{value}" for value in cell.labels.values() if value != "none")
    return Path("explanations") / re.sub(r"[^\w.=-]+", "_", name)
