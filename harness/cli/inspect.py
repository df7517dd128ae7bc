"""`outsample inspect` shows how a file is understood, and writes its dataset YAML and profile."""

import re
import shlex
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import yaml
from rich.console import Console

from outsample.cli.arguments import COLUMN_FLAGS, dataset_keys
from outsample.config import Request, Study, compose
from outsample.config.catalog import BUILT_IN, Catalog
from outsample.config.plan import spec_of
from outsample.data_contracts.arrays import Ints
from outsample.data_contracts.dataset import Dataset
from outsample.data_contracts.errors import BrokenContract, InputError
from outsample.data_contracts.notes import Note
from outsample.data_contracts.wording import listed
from outsample.execution.workspace import Workspace
from outsample.inspection.charts import profile_charts
from outsample.inspection.dataset_file import dataset_yaml
from outsample.inspection.profile import guess_roles, make_profile, named_columns
from outsample.inspection.report import column_listing, profile_sentences
from outsample.report.charts import Chart
from outsample.report.document import Listing, Section, Sentence
from outsample.report.page import render_page
from outsample.report.terminal import make_console, plain, print_listing, say
from outsample.runs.output_folder import OutputFolder, write_once
from outsample.runs.run import plan

MOST_COLUMNS = 60
MOST_ROWS_PLANNED = 1_000_000
"""The most rows for which `inspect` builds a run's samples and folds to check them.

For a larger table, that would take longer than the rest of the command.
"""
Guesses = Mapping[str, Sequence[str]]


def main(arguments: Namespace) -> int:
    _sort_positionals(arguments)
    workspace, console = Workspace(), make_console()
    study, dataset = _described(arguments)
    guesses = guess_roles(dataset, workspace.sheet(dataset))
    # Whoever names the target has said what to run, and is only told of the other guesses.
    applied = {} if dataset.target else guesses
    if applied:
        vars(arguments).update({key: list(names) for key, names in applied.items()})
        study, dataset = _described(arguments)
        workspace = Workspace()
    rows, findings, violations = _try_run(study, dataset, workspace)
    profile = make_profile(dataset, workspace.sheet(dataset), rows)
    problems = [
        f"{profile.sheet.name}: {problem}"
        for problem in profile.sheet.problems.values()
        if problem not in violations
    ]
    guess_notes = _guessed(guesses, bool(applied))
    sentences = [*profile_sentences(profile), *problems, *guess_notes, *findings]
    columns = column_listing(profile, applied)
    say(console, sentences[0], "bold")
    print_listing(console, columns, MOST_COLUMNS)
    for note in profile.sheet.notes:
        say(console, note, "dim")
    for sentence in sentences[1:]:
        say(console, sentence)
    if named_columns(dataset) - set(profile.columns):
        raise InputError("Nothing was written. Correct the column names above.")

    out = Path(arguments.out).expanduser()
    text = dataset_yaml(profile, guesses)
    name, dataset_file = _dataset_file(console, arguments, study, text, out)
    page = f"{name}_profile.html"
    output = OutputFolder(out, f"inspect {name}", inputs=[dataset.path])
    output.check([page])
    if dataset_file:
        if not dataset_file.exists():
            dataset_file.parent.mkdir(parents=True, exist_ok=True)
            write_once(dataset_file, text)
        say(console, f"The dataset and its contract are in {dataset_file}")
    blocks: list[Chart | Listing] = [columns, *profile_charts(profile)]
    section = Section(f"What {profile.sheet.name} holds", sentences, blocks, profile.sheet.notes)
    html = render_page(f"{name}: profile", [section], "Profile")
    with output.writing() as staging:
        (staging / page).write_text(html, encoding="utf-8")
    say(console, f"The profile is in {out / page}")
    saved_as = name if dataset_file else None
    for label, words in _commands(arguments, saved_as, out, guesses, bool(applied)):
        fixed = f"Once the refusal is dealt with, {label[0].lower()}{label[1:]}"
        say(console, f"\n{fixed if rows is None and dataset.target else label}")
        # Never wrapped, so that it can be pasted.
        console.print(plain(shlex.join(["outsample", "run", *words]), "bold"), soft_wrap=True)
    return 0


def _sort_positionals(arguments: Namespace) -> None:
    """Split the positional arguments into the data file and the config overrides.

    They are stored in place, as `arguments.data` and `arguments.overrides`.
    """
    words = [word for word in (arguments.file, *arguments.overrides) if word is not None]
    files = [w for w in words if Path(w).is_file() or not ("=" in w or re.match(r"~\w+\.", w))]
    arguments.overrides = [word for word in words if word not in files]
    files += [] if arguments.data is None else [arguments.data]
    if len(files) > 1:
        raise InputError(f"Inspect one file at a time, not {listed(files)}.")
    if not files and not any(word.startswith(("dataset=", "experiment=")) for word in words):
        raise InputError("Name a file or a dataset, as in `outsample inspect sales.csv`.")
    if arguments.name is not None and not re.fullmatch(r"[^\W_][\w-]*", arguments.name):
        raise InputError(f'--name is "{arguments.name}". Use letters, digits, _ and -.')
    arguments.data = files[0] if files else None


def _described(arguments: Namespace) -> tuple[Study, Dataset]:
    """Compose the study that the arguments describe, and return it with its one dataset."""
    request = Request(arguments.overrides, False, arguments.config_dir, dataset_keys(arguments))
    study, _ = compose(request)
    option, *others = study.options["dataset"]
    if others:
        raise InputError("The experiment has several datasets. Choose one with dataset=NAME.")
    return study, spec_of(option, study.horizons[0])


def _try_run(
    study: Study, dataset: Dataset, workspace: Workspace
) -> tuple[Ints | None, list[Sentence], Sequence[str]]:
    """Check whether `outsample run` would accept the dataset, without fitting anything.

    Returns (rows, messages, violations). If it is accepted, these are the positions of the rows
    that a run would use, notes for the user, and no violations. If it is refused, they are None,
    one message with the reason, and any contract violations that caused the refusal.
    """
    baselines = replace(study, options={**study.options, "model": []}, seeds=[0])
    try:
        horizon = study.horizons[0]
        table = workspace.table(dataset, dataset.horizon if horizon is None else horizon)
        if len(table.row) > MOST_ROWS_PLANNED:
            return table.row, [*table.notes, "The table keeps its contract."], ()
        task = workspace.task(plan(baselines, workspace)[0])
    except InputError as error:
        refusal = Note("refused", f"REFUSED by `outsample run` as it stands: {error}", "warning")
        return None, [refusal], error.violations if isinstance(error, BrokenContract) else ()
    return table.row, [*table.notes, *task.notes, f"A run asks: {task.describe()}"], ()


def _guessed(guesses: Guesses, applied: bool) -> Iterator[str]:
    """Yield sentences that tell the user which columns were guessed as target, time or group.

    `applied` says whether the dataset uses the guesses, or they are only suggested.
    """
    if guesses:
        flags = shlex.join(_flags(guesses))
        yield f"Guessed, so check it: {flags}" if applied else f"A guess, not applied: {flags}"
    if "time" in guesses and not applied:
        yield "If the rows follow each other in time, only --time gives an honest score."


def _flags(keys: Mapping[str, Sequence[str] | None]) -> list[str]:
    """Convert settings to command-line flags: `{"target": ["y"]}` gives `["--target", "y"]`."""
    flags = {key: flag for flag, key, _ in COLUMN_FLAGS} | {"data": "--data", "sheet": "--sheet"}
    flags["config_dir"] = "--config-dir"
    return [
        word
        for key, values in keys.items()
        for value in values or ()
        for word in ([f"{flags[key]}={value}"] if value.startswith("-") else [flags[key], value])
    ]


def _dataset_file(
    console: Console, arguments: Namespace, study: Study, text: str, out: Path
) -> tuple[str, Path | None]:
    """Choose the dataset's name and the path for its YAML file, whose content is `text`.

    The path is either unused or holds the same settings already. It is None if the user's own
    dataset file was inspected unchanged, so that there is nothing to write.
    """
    (option,) = study.options["dataset"]
    edited = option.literal or any("dataset." in word for word in arguments.overrides)
    if option.folders and not edited and arguments.name is None:  # The user's own file.
        return option.name, None
    stem = arguments.name or re.sub(r"[^\w-]+", "_", option.name).strip("_-") or "data"
    if (BUILT_IN / "dataset" / f"{stem}.yaml").exists():
        if arguments.name:
            say(console, f"dataset={stem} now means your file, not the built-in dataset.", "bold")
        else:
            say(console, f"{stem} is the name of a built-in dataset, so this one is my_{stem}.")
            stem = f"my_{stem}"
    folder, content = out / "conf" / "dataset", text.encode()
    for attempt in count(1):
        path = folder / (f"{stem}.yaml" if attempt == 1 else f"{stem}_{attempt}.yaml")
        if not path.exists() or _settings(path.read_bytes()) == _settings(content):
            break
        if arguments.name:
            raise InputError(f"{path} exists and differs. Remove it, or give another --name.")
        say(console, f"{path} exists and differs, so it is left as it is.")
    return path.stem, path


def _settings(content: bytes) -> object:
    """Parse a dataset's YAML, so that two files can be compared without their comments.

    Invalid YAML is returned as the bytes that were given.
    """
    try:
        return yaml.safe_load(content)
    except yaml.YAMLError:
        return content


def _commands(
    arguments: Namespace, name: str | None, out: Path, guesses: Guesses, applied: bool
) -> Iterator[tuple[str, list[str]]]:
    """Yield the `outsample run` commands to suggest, each as a label and its arguments.

    `name` is that of the dataset's YAML file under the folder `out`, or None if there was nothing
    to write. `applied` says whether `arguments` already includes the guessed column roles.
    """
    keys = {key: [value] for key in ("data", "sheet") if (value := getattr(arguments, key))}
    keys |= {key: getattr(arguments, key) for _, key, _ in COLUMN_FLAGS}
    config_flags = _flags({"config_dir": arguments.config_dir})
    direct = [*_flags(keys), *arguments.overrides, *config_flags]
    if name:
        # Hydra reads 1e3 as a number, and only ASCII without quotes.
        bare = name.isascii() and list(map(str, Catalog.here().parse(f"x={name}").values)) == [name]
        words = [f"dataset={name}" if bare else f"dataset='{name}'"]
        words += [word for word in arguments.overrides if not re.match(r"[+~]*dataset[.=]", word)]
        words += [] if out.resolve() == Path.cwd() else _flags({"config_dir": [str(out / "conf")]})
        yield "To run the dataset file:", words + config_flags
    if guesses and not applied:
        yield "To run with the guess:", direct + _flags(guesses)
    if keys["target"] or arguments.data is None:
        yield "Try:", direct
    else:
        yield "Name the column to predict, and try:", [*direct, "--target", "COLUMN"]
