"""`outsample explain`."""

import re
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outsample.cli.arguments import dataset_keys
from outsample.config import Request, compose, expand
from outsample.data_contracts.errors import InputError, NotApplicable
from outsample.data_contracts.wording import describe_error, listed, printable, suggest
from outsample.execution.executor import executor_for
from outsample.execution.workspace import Workspace
from outsample.explain.explain import explain, why_unexplainable
from outsample.explain.explanation import TABLES, Explanation
from outsample.explain.moves import parse_moves
from outsample.explain.report import explanation_page, print_explanation
from outsample.fit.threads import lent
from outsample.report.terminal import make_console, say
from outsample.runs import store
from outsample.runs.output_folder import OutputFolder
from outsample.runs.reload import own_study
from outsample.runs.run import plan, run_cells
from outsample.specs import Cell, RunSettings

KINDS = ("temporal", "grouped", "random")
"""The most honest first."""
PAGE = "explanation.html"
FILES = (PAGE, *(f"explanation_{name}.csv" for name in TABLES))


def main(arguments: Namespace) -> int:
    moves, folder, workspace = parse_moves(arguments.move), _run_folder(arguments), Workspace()
    if arguments.rows is not None and arguments.rows < 1:
        raise InputError(f"--rows is {arguments.rows}. Explain at least one sample.")
    if folder:
        manifest, settings = store.read_manifest(folder), RunSettings()
        cells = expand(own_study(manifest, arguments.allow, arguments.allow_all), workspace.table)
        cells, notes = _candidates(cells, arguments, workspace)
        cell = _best(cells, manifest["questions"])
        within = Path() if arguments.out else _subfolder(cell)
        inputs = store.input_files(manifest)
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
        cell = _best(cells, _ranked(cells, workspace, settings))
    if len({own.entrant for own in cells}) > 1:
        notes.append("It ranks best of the models that can be explained. --model picks another.")
    try:
        with lent(settings.workers):
            made = explain(cell, workspace, moves, arguments.rows)
    except InputError:
        raise
    except NotApplicable as error:
        raise InputError(f"{cell.model.name} does not apply here: {error}.") from None
    except Exception as error:
        print(f"The model failed. {printable(describe_error(error))}", file=sys.stderr)
        return 1
    if folder:
        notes.append(_against_run(made, folder))

    with output.writing() as staging:
        (staging / within).mkdir(parents=True, exist_ok=True)
        for name, table in made.tables().items():
            if len(table):
                store.write_csv(table, staging / within / f"explanation_{name}.csv")
        (staging / within / PAGE).write_text(explanation_page(made, notes), encoding="utf-8")
    console = make_console()
    print_explanation(console, made, notes)
    say(console, f"Wrote {output.path / within / PAGE}, with its tables beside it")
    return 0


def _run_folder(arguments: Namespace) -> Path | None:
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
) -> tuple[list[Cell], list[str]]:
    """The cells of one dataset and horizon that the flags allow and that can be explained."""
    for key in ("dataset", "horizon", "model", "optimizer", "seed"):
        found = list(dict.fromkeys(cell.labels[key] for cell in cells))
        if (asked := getattr(arguments, key)) is not None and asked not in found:
            raise InputError(f'The run has no {key} "{asked}". {suggest(asked, found)}')
        if key == "dataset" and asked is None and len(found) > 1:
            raise InputError(
                f"The run has several datasets: {listed(found)}. Choose one with --dataset."
            )
        cells = [cell for cell in cells if asked in (None, cell.labels[key])]
    shortest, *others = sorted({cell.question.horizon for cell in cells})
    notes = [f"The run also has horizon {listed(others)}: see --horizon."] * bool(others)
    cells = [cell for cell in cells if cell.question.horizon == shortest]
    why = {cell.model.name: why_unexplainable(workspace.task(cell), cell.model) for cell in cells}
    if all(why.values()):
        reasons = " ".join(f"{name} {reason}." for name, reason in reversed(why.items()))
        raise InputError(f"{reasons} Choose a model on features, such as ridge or xgboost.")
    return [cell for cell in cells if not why[cell.model.name]], notes


def _ranked(
    cells: Sequence[Cell], workspace: Workspace, settings: RunSettings
) -> list[dict[str, Any]]:
    """As a manifest's `questions`. The cells are run only if there is something to choose."""
    honest = [cell for cell in cells if cell.validation.kind != "random"] or cells
    if len({(cell.entrant, cell.validation.name) for cell in honest}) == 1:
        return []
    run = run_cells(honest, workspace, executor_for(settings))
    return [answer.outline() for answer in run.answers]


def _best(cells: Sequence[Cell], questions: Sequence[Mapping[str, Any]]) -> Cell:
    """The best-ranked model under the leading honest scheme, with its first seed."""
    asked = cells[0].dataset.name, cells[0].question.horizon
    question = next((own for own in questions if (own["dataset"], own["horizon"]) == asked), {})
    places = {tuple(entrant): at for at, entrant in enumerate(question.get("ranking", ()))}
    return min(
        cells,
        key=lambda cell: (
            places.get(cell.entrant, len(places)),
            cell.validation.name != question.get("leading"),
            cell.validation.leaky,
            KINDS.index(cell.validation.kind),
        ),
    )


def _against_run(made: Explanation, folder: Path) -> str:
    """Whether the models fitted now give the predictions that the run stored."""
    path, keys = folder / "predictions.parquet", ["fold", "row", "step"]
    cell = [(key, "==", value) for key, value in made.cell.labels.items()]
    try:
        stored = pd.read_parquet(path, columns=[*keys, "predicted"], filters=cell)
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {describe_error(error)}") from None
    both = made.samples.merge(stored, on=keys, suffixes=("", "_run"))
    same = both[np.isclose(both["predicted"], both["predicted_run"], rtol=1e-9, atol=0)]
    # Series that come from the columns of one file share their rows.
    if differing := len(made.samples) - len(same.drop_duplicates([*made.samples.columns])):
        return (
            f"FAILED to repeat {differing:,} of {len(made.samples):,} predictions of the run. "
            "Its data, code or packages have changed, or the model is not seeded. This explains "
            "the model as it is fitted now."
        )
    return "The explained predictions equal the run's."


def _subfolder(cell: Cell) -> Path:
    """Where a cell's explanation goes within its run's folder."""
    name = "_".join(f"{value}" for value in cell.labels.values() if value != "none")
    return Path("explanations") / re.sub(r"[^\w.=-]+", "_", name)
