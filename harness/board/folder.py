"""Read and add a board's entries. Each is a file written once, so additions never conflict."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from outsample.board.entry import (
    ClaimEntry,
    Entry,
    ResultEntry,
    Retraction,
    fingerprint,
    from_stored,
)
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import describe_error, listed, suggest
from outsample.runs.output_folder import write_once

ENTRIES = "entries"
SHORTEST_NAME = 4


class Edited(InputError):
    """Raised for an entry whose content no longer hashes to its file's name."""


@dataclass(frozen=True)
class Board:
    """The entries in a leaderboard's folder."""

    folder: Path
    entries: dict[str, Entry]
    """By name, in the order that they were added."""
    faults: list[str]
    """An error message for each entry file that cannot be read, or that was edited or renamed."""

    @property
    def results(self) -> dict[str, ResultEntry]:
        return {
            name: entry for name, entry in self.entries.items() if isinstance(entry, ResultEntry)
        }

    @property
    def claims(self) -> dict[str, ClaimEntry]:
        return {
            name: entry for name, entry in self.entries.items() if isinstance(entry, ClaimEntry)
        }

    @property
    def retractions(self) -> dict[str, Retraction]:
        """The retractions, by the name of the entry that each withdraws."""
        return {
            entry.entry: entry for entry in self.entries.values() if isinstance(entry, Retraction)
        }

    def require_dataset(self, dataset: str) -> None:
        """Raise `InputError` if the board has no results on the dataset."""
        known = sorted({entry.basis.dataset for entry in self.results.values()})
        if dataset not in known:
            raise InputError(f'The board has no dataset "{dataset}". {suggest(dataset, known)}')


def read_board(folder: Path) -> Board:
    """Read a board's entries. A file that is unreadable or edited is listed in `faults`."""
    if not folder.is_dir():
        raise InputError(
            f"There is no leaderboard in {folder}. Start one with `outsample leaderboard add DIR`, "
            "or name another with --board."
        )
    entries, faults = {}, []
    for path in sorted((folder / ENTRIES).glob("*.json")):
        try:
            entries[path.stem] = read_entry(path)
        except InputError as error:
            faults.append(str(error))
    return Board(folder, dict(sorted(entries.items(), key=lambda item: item[1].added)), faults)


def read_entry(path: Path) -> Entry:
    """Read an entry's file, and raise `Edited` if its content does not hash to its name."""
    try:
        stored = json.loads(path.read_bytes())
        entry = from_stored(stored)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {str(error).removesuffix('.')}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path}: {describe_error(error)}.") from None
    if (name := fingerprint(stored)) != path.stem:
        raise Edited(
            f"{path} was edited or renamed: its content gives the name {name}. "
            "Restore the file, and retract the entry if it is wrong."
        )
    return entry


def find_entry(folder: Path, name: str) -> Path:
    """Find an entry's file, from its path or from the start of its name."""
    if (path := Path(name).expanduser()).is_file():
        return path
    matches = [file for file in (folder / ENTRIES).glob("*.json") if file.stem.startswith(name)]
    if len(name) < SHORTEST_NAME or not matches:
        raise InputError(
            f'{folder} has no entry "{name}". Give a file, or at least {SHORTEST_NAME} characters '
            "of a name from `outsample leaderboard show`."
        )
    if len(matches) > 1:
        raise InputError(f'"{name}" may mean {listed(sorted(file.stem for file in matches))}.')
    return matches[0]


def add_entries(folder: Path, entries: Iterable[Entry]) -> list[tuple[str, Entry, bool]]:
    """Write the entries that the board lacks. Return (name, entry, whether it was new) for all."""
    (folder / ENTRIES).mkdir(parents=True, exist_ok=True)
    known = {_content_key(entry): name for name, entry in read_board(folder).entries.items()}
    added = []
    for entry in entries:
        new = (key := _content_key(entry)) not in known
        if new:
            stored = json.loads(json.dumps(asdict(entry), allow_nan=False))
            known[key] = fingerprint(stored)
            write_once(folder / ENTRIES / f"{known[key]}.json", _json_text(stored) + "\n")
        added.append((known[key], entry, new))
    return added


def _content_key(entry: Entry) -> str:
    """Hash an entry's content to detect duplicates, ignoring author, note, dates and run time."""
    if not isinstance(entry, ResultEntry):
        return fingerprint(asdict(replace(entry, format=0, added="", author="", note="")))
    schemes = [] if entry.baseline else filter(None, [entry.honest, entry.random])
    outcomes = [(scheme.status, scheme.scores) for scheme in schemes]
    return fingerprint([entry.basis.version, entry.variant, outcomes, bool(entry.since)])


def _json_text(value: Any, depth: int = 0) -> str:
    """Return `value` as JSON text, with each key of the outer two dict levels on its own line.

    Anything nested deeper stays on one line. `depth` is the level of `value`, for the recursion.
    """
    if depth > 1 or not (isinstance(value, dict) and value):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    lines = [
        f"{' ' * (depth + 1)}{_json_text(key)}: {_json_text(item, depth + 1)}"
        for key, item in value.items()
    ]
    return "{\n" + ",\n".join(lines) + f"\n{' ' * depth}}}"
