"""`outsample verify` runs an entry or a run again, and compares the results."""

import math
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from outsample.board.entry import ResultEntry
from outsample.board.folder import Edited, find_entry, read_entry
from outsample.board.replay import Replayer
from outsample.board.verify import verify_entry, verify_run
from outsample.cli.progress import ProgressWatcher
from outsample.config import Request, compose
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import counted
from outsample.execution.workspace import Workspace
from outsample.report.terminal import make_console, say
from outsample.specs import RunSettings

RUN_KEYS = ("workers", "timeout", "cache", "executor", "scheduler")


def main(arguments: Namespace) -> int:
    console, tolerance = make_console(), arguments.tolerance
    if not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance cannot be {tolerance}. Give a share, such as 1e-4.")
    replayer = replayer_for(arguments, replace(run_settings(arguments.overrides), cache=False))
    if (path := Path(arguments.what).expanduser()).is_dir():
        result = verify_run(path, replayer, tolerance)
    else:
        try:
            entry = read_entry(path := find_entry(Path(arguments.board), arguments.what))
        except Edited as error:
            say(console, f"FAILED: {error}", "bold red")
            return 1
        if not isinstance(entry, ResultEntry):
            raise InputError(
                f"{path} is unedited, but a {entry.kind} has no results to run again. "
                "`outsample audit` repeats a claim's audit."
            )
        say(console, f"{entry.label}: {entry.question}", "bold")
        result = verify_entry(entry, replayer, tolerance)

    within = f"within a relative tolerance of {tolerance:g}"
    if result.mismatches:
        say(console, f"FAILED: the stored results do not match a fresh run {within}.", "bold red")
    else:
        compared = f"{counted(result.numbers, 'number')}, largest difference {result.largest:.1g}"
        say(console, f"The stored results match a fresh run {within}: {compared}.", "bold")
    for mismatch in result.mismatches:
        say(console, f"  {mismatch}")
    if result.skipped:
        say(console, "Not compared, because their definitions have changed since:")
    for figures in result.skipped:
        say(console, f"  {figures}")
    if result.changes:
        say(console, "What differs from then to now:")
    elif result.mismatches:
        say(
            console,
            "The data, config, code and package versions are the same, as far as recorded. That "
            "leaves the processor, a model that is not seeded, or results that were altered.",
        )
    for change in result.changes:
        say(console, f"  {change}")
    return int(bool(result.mismatches))


def run_settings(overrides: Sequence[str]) -> RunSettings:
    """Parse overrides such as `workers=2` into the settings for how a run is executed.

    Raises `InputError` for a key that is not in `RUN_KEYS`, such as one that would change results.
    """
    for override in overrides:
        if override.partition("=")[0] not in RUN_KEYS:
            raise InputError(f'"{override}" is not taken here. The keys are {", ".join(RUN_KEYS)}.')
    return compose(Request(overrides))[1]


def replayer_for(arguments: Namespace, settings: RunSettings) -> Replayer:
    allowed = arguments.allow, arguments.allow_all
    return Replayer(settings, Workspace(), *allowed, arguments.data, ProgressWatcher())
