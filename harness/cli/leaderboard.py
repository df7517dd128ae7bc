"""`outsample leaderboard` adds, shows, compares, retracts and reruns a board's entries."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

from outsample.board import build, fill, rerun
from outsample.board.diff import boards_diff, entries_diff
from outsample.board.entry import ClaimEntry, Entry, ResultEntry, Retraction
from outsample.board.folder import Board, add_entries, find_entry, read_board, read_entry
from outsample.board.pages import check_pages, stale_pages, write_pages
from outsample.board.report import SHORT, board_sections
from outsample.cli.verify import replayer_for, run_settings
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import listed
from outsample.execution.workspace import Workspace
from outsample.report.terminal import make_console, print_sections, say

Work = dict[str, Callable[[], Iterable[Entry]]]
"""Functions that each compute leaderboard entries, keyed by the label in progress messages."""
REBUILD = "Run `outsample leaderboard build` to bring the pages up to date."


def main(arguments: Namespace) -> int:
    action, flags, wanted, count = ACTIONS[arguments.action]
    usage = f"outsample leaderboard {arguments.action}"
    for flag in {flag for _, accepted, _, _ in ACTIONS.values() for flag in accepted} - set(flags):
        if getattr(arguments, flag):
            raise InputError(f"{usage} does not take --{flag.replace('_', '-')}.")
    if len(arguments.words) not in count:
        raise InputError(f"{usage} takes {wanted}.")
    return action(arguments, Path(arguments.board).expanduser())


def _add(arguments: Namespace, folder: Path) -> int:
    entries = [e for word in arguments.words for e in build.entries_in(Path(word).expanduser())]
    if _add_and_report(folder, _signed(entries, arguments)):
        _say(REBUILD)
    return 0


def _show(arguments: Namespace, folder: Path) -> int:
    board = read_board(folder)
    for dataset in [*arguments.words, *arguments.dataset] or [None]:
        if dataset is not None:
            board.require_dataset(dataset)
        print_sections(make_console(), board_sections(board, dataset))
    return _report_faults(board)


def _build(arguments: Namespace, folder: Path) -> int:
    if _report_faults(board := read_board(folder)):
        return 1
    if not arguments.check:
        _say(f"Wrote {listed(write_pages(board))}")
        return 0
    stale = stale_pages(board)
    _say(f"Stale: {listed(stale)}. {REBUILD}" if stale else "The pages are up to date.")
    return int(bool(stale))


def _diff(arguments: Namespace, folder: Path) -> int:
    paths = [Path(word).expanduser() for word in arguments.words]
    if all(path.is_dir() for path in paths):
        old, new = map(read_board, [*paths, folder][:2])
        print_sections(make_console(), boards_diff(old, new))
        return _report_faults(old) | _report_faults(new)
    board = read_board(folder) if folder.is_dir() else Board(folder, {}, [])
    versions = {entry.basis.version for entry in board.results.values()}
    if len(paths) == 2 and set(arguments.words) <= versions:
        print_sections(make_console(), boards_diff(board, board, arguments.words))
        return _report_faults(board)
    files = [find_entry(folder, word) for word in arguments.words]
    results = [entry for entry in map(read_entry, files) if isinstance(entry, ResultEntry)]
    if len(results) != 2:
        raise InputError(f"outsample leaderboard diff takes {ACTIONS['diff'][2]}.")
    print_sections(make_console(), [entries_diff(*results)])
    return 0


def _retract(arguments: Namespace, folder: Path) -> int:
    if not arguments.note.strip():
        raise InputError('Give the reason, which the board will show, with --note "…".')
    board = read_board(folder)
    names = [find_entry(folder, word).stem for word in arguments.words]
    for name in names:
        if not isinstance(board.entries.get(name), ResultEntry | ClaimEntry):
            raise InputError(f"{name} is not a sound result or claim of {folder}.")
    if _add_and_report(folder, _signed([Retraction(entry=name) for name in names], arguments)):
        _say(REBUILD)
    return 0


def _rerun(arguments: Namespace, folder: Path) -> int:
    if _report_faults(board := read_board(folder)):
        return 1
    replayer = replace(replayer_for(arguments, run_settings(arguments.words)), watcher=None)
    variants = rerun.variants(board, arguments.dataset)
    if arguments.data and len({variant.newest.basis.dataset for variant in variants}) > 1:
        raise InputError("--data replaces the file of one dataset. Name it with --dataset.")
    replayer.require_trusted(variant.newest.manifest for variant in variants)
    work: Work = {}
    for variant in variants:
        label = f"{variant.newest.label} on {variant.newest.basis.dataset} ({variant.name[:SHORT]})"
        work[label] = partial(rerun.carried, variant, replayer)
    return _work_through(work, folder)


def _fill(arguments: Namespace, folder: Path) -> int:
    if (plan := fill.read_plan(folder)) is None:
        raise InputError(f"{folder} has no {fill.PLAN} to say what to run. Use another --board.")
    run_settings(overrides := arguments.words)
    workspace, work = Workspace(), Work()
    for step in fill.steps(plan, arguments.dataset, arguments.model):
        label = f"{step.model or 'baselines'} on {step.dataset}"
        work[label] = partial(fill.run_step, step, overrides, workspace)
    for claim in () if arguments.model else fill.claims(plan, arguments.dataset):
        work[f"the audit of {claim}"] = partial(fill.audited, claim, overrides)
    return _work_through(work, folder, lambda entries: _signed(entries, arguments))


def _work_through(
    work: Work,
    folder: Path,
    sign: Callable[[Iterable[Entry]], list[Entry]] = list,
) -> int:
    """Call each function in `work`, add its entries to the leaderboard, and rebuild the pages.

    `sign` is applied to the entries first, to set their author and note. A function that raises
    `InputError` is skipped, and the rest still run. Returns the exit code: 1 if anything was
    skipped or failed.
    """
    check_pages(folder)
    progress = make_console(stderr=True)
    skipped, new, failed = [], 0, False
    for number, (label, run) in enumerate(work.items(), start=1):
        started = time.monotonic()
        try:
            with redirect_stdout(sys.stderr):
                entries = sign(run())
        except InputError as error:
            skipped.append(label)
            say(progress, f"Skipped {label}: {error}", "red")
            continue
        say(progress, f"{number} of {len(work)}: {label}, {time.monotonic() - started:.1f} s")
        failed |= any(isinstance(e, ResultEntry) and e.honest.status == "failed" for e in entries)
        new += _add_and_report(folder, entries, quiet=True)
    _say(f"New entries: {new:,}.")
    if skipped:
        _say(f"Could not run {listed(skipped)}.")
    if _report_faults(board := read_board(folder)):
        return 1
    _say(f"Wrote {listed(write_pages(board))}")
    return int(failed or bool(skipped))


def _signed(entries: Iterable[Entry], arguments: Namespace) -> list[Entry]:
    """Return the entries with `--author` and `--note` recorded on each, except on baselines."""
    return [
        entry
        if isinstance(entry, ResultEntry) and entry.baseline
        else replace(entry, author=arguments.author, note=arguments.note)
        for entry in entries
    ]


def _add_and_report(folder: Path, entries: Sequence[Entry], quiet: bool = False) -> int:
    """Add entries to the board, print a line for each, and return how many were new.

    With `quiet`, only the new ones are printed.
    """
    added = add_entries(folder, entries)
    for name, entry, new in added:
        if new or not quiet:
            _say(f"{'Added' if new else 'Already there:'} {name}  {_described(entry)}")
    return sum(new for _, _, new in added)


def _described(entry: Entry) -> str:
    if isinstance(entry, Retraction):
        return f"the retraction of {entry.entry}"
    if isinstance(entry, ClaimEntry):
        return f"{entry.verdict.replace('_', ' ')}: {entry.title}"
    state = "LEAKY, and never ranked" if entry.leaky else entry.honest.status.replace("_", " ")
    where = f"{entry.basis.dataset}, {entry.honest.name}, version {entry.basis.version}"
    is_ranked = entry.honest.status == "ok" and not entry.leaky
    return f"{entry.label} on {where}" if is_ranked else f"{entry.label} on {where} ({state})"


def _report_faults(board: Board) -> int:
    """Print an error for each invalid file on the leaderboard. Return 1 if there is any, else 0."""
    for fault in board.faults:
        say(make_console(stderr=True), f"FAILED: {fault}", "bold red")
    return int(bool(board.faults))


def _say(text: str) -> None:
    say(make_console(), text)


SOME, ANY = range(1, sys.maxsize), range(sys.maxsize)
ACTIONS: dict[str, tuple[Callable[[Namespace, Path], int], tuple[str, ...], str, range]] = {
    "add": (_add, ("author", "note"), "the folders of runs or audits", SOME),
    "show": (_show, ("dataset",), "names of datasets", ANY),
    "build": (_build, ("check",), "no names; choose the folder with --board", range(1)),
    "diff": (
        _diff,
        (),
        "two results, two versions, or the folders of one or two boards",
        range(1, 3),
    ),
    "retract": (_retract, ("author", "note"), "the names of entries", SOME),
    "rerun": (_rerun, ("dataset", "data", "allow", "allow_all"), "keys such as workers=2", ANY),
    "fill": (_fill, ("dataset", "model", "author", "note"), "keys such as workers=2", ANY),
}
"""The subcommands of `outsample leaderboard`, by name.

Each has its function, the flags that it accepts, a description of its positional arguments for
error messages, and how many of those it accepts.
"""
