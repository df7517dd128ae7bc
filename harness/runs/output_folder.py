"""Write a command's files into a folder, under one rule for what may be replaced or deleted.

outsample touches only files that it wrote and that nobody has changed since. It knows them by their
checksums, which each folder keeps in `.outsample/files.json`. A leaderboard is shared through git
and has no such record: its pages say that they are generated, and its entries are never replaced.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING
from uuid import uuid4

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import listed
from outsample.runs.files import MANIFEST, REPORT, written_files

if TYPE_CHECKING:
    from filelock import BaseFileLock

RECORD = ".outsample/files.json"
LOCK = ".outsample/lock"
STAGING = "writing-"
LOCK_SECONDS = 3
"""The seconds to wait for another command to release the folder, as it may be about to finish."""
AUDIT_FILES = ("audit.json", "audit.md", REPORT)
RESULTS_WRITERS = ("run", "audit")
"""The commands that need `overwrite=true` to replace the results of a different study or audit."""


@dataclass(frozen=True)
class Written:
    """The record of one output file in `.outsample/files.json`.

    It has the file's checksum, the command that wrote it, and the study or audit that it is about.
    """

    sha256: str
    writer: str
    subject: str


@dataclass(frozen=True, eq=False)
class OutputFolder:
    """Writes one command's files into an output folder, without overwriting the user's own files.

    The new files replace all those that the same command (`writer`) wrote there before.
    """

    out: str | Path | None
    """The folder that the user named, or None for a new folder under `outputs`."""
    writer: str
    """The name of the command that writes, such as "run".

    A command that can keep several sets of files in one folder adds the set's name, as in "inspect
    sales", so that one set does not replace another.
    """
    subject: str = ""
    """What the files are about: the hash that identifies a study, or an audit's title."""
    inputs: Collection[str | Path | None] = ()
    """The files that the command reads. They are never replaced, even if outsample wrote them."""
    overwrite: bool = False

    @cached_property
    def path(self) -> Path:
        """The path of the output folder. If `out` is None, the first access creates one."""
        return _new_folder() if self.out is None else Path(self.out).expanduser()

    def check(self, names: Collection[str]) -> None:
        """Raise `InputError` if the files in `names` cannot safely be written to the folder.

        That is so if another command holds the folder's lock, or if writing would destroy an input,
        a file that the user made or edited, or results that may not be overwritten.
        """
        with self._locked() if (self.path / LOCK).exists() else nullcontext():
            self._check(names, self._read_record())

    @contextmanager
    def reserved(self, names: Collection[str]) -> Iterator[None]:
        """Check that the files in `names` may be written, and lock the folder during the block."""
        if not (self.path / LOCK).exists():  # A refusal leaves no lock file behind.
            self.check(names)
        with self._locked():
            self.check(names)
            yield

    @contextmanager
    def writing(self, despite: tuple[type[Exception], ...] = ()) -> Iterator[Path]:
        """Yield an empty temporary folder to write the command's files into.

        They are moved to the output folder if the block succeeds. If it raises an error of a type
        in `despite`, the files written so far are moved all the same, and the error is then raised.
        """
        state = (self.path / RECORD).parent
        with self._locked(), TemporaryDirectory(prefix=STAGING, dir=state) as temporary:
            for abandoned in set(state.glob(f"{STAGING}*")) - {state / Path(temporary).name}:
                shutil.rmtree(abandoned, ignore_errors=True)  # Of a command that was killed.
            try:
                yield Path(temporary)
            except despite:
                self._commit(Path(temporary))
                raise
            self._commit(Path(temporary))

    def _commit(self, staging: Path) -> None:
        """Move the files from the temporary folder `staging` into the output folder.

        If that would overwrite a file that must be kept, such as one that the user edited, save
        them in a new subfolder and raise `InputError`.
        """
        files = (path for path in staging.rglob("*") if path.is_file())
        # The manifest comes last, since it marks a run as finished.
        paths = sorted(files, key=lambda path: path.name == MANIFEST)
        staged = {path.relative_to(staging).as_posix(): path for path in paths}
        try:
            record = self._read_record()
            self._check(staged, record)
        except InputError as error:
            rescue = Path(mkdtemp(prefix="new-results-", dir=self.path))
            _move(staged, rescue)
            raise InputError(f"{error} The new files are in {rescue}.") from None
        self._replace(staged, record)

    def _check(self, names: Collection[str], record: Mapping[str, Written]) -> None:
        """Raise `InputError` if writing the files in `names` would destroy something.

        That is an input of the command, a file that outsample did not write or that was edited
        since, or the results of a different study or audit (unless they may be overwritten).

        `record` describes the files that outsample wrote in the folder before, by name.
        """
        remedy = "another out=" if self.writer in RESULTS_WRITERS else "another --out"
        present = [name for name in names if os.path.lexists(self.path / name)]
        if inputs := [name for name in present if self._is_input(name)]:
            raise InputError(
                f"{self.path / inputs[0]} is an input, and the results have a file of that name. "
                f"Choose {remedy}."
            )
        folders = {parent for name in names for parent in Path(name).parents[:-1]}
        foreign = [name for name in present if name not in record]
        foreign += [str(name) for name in folders if _blocks_folder(self.path / name)]
        changed = [name for name in present if name in record and not self._is_ours(name, record)]
        for blocking, why in (
            (foreign, "which outsample has no record of writing"),
            (changed, "changed since outsample wrote it"),
        ):
            if blocking:
                raise InputError(
                    f"{self.path} already holds {listed(blocking)}, {why}. Nothing of yours is "
                    f"ever replaced, so move it away, or choose {remedy}."
                )
        lost = (*present, *self._outdated(names, record))
        if others := [name for name in lost if not self._may_replace(record[name])]:
            if self.writer in RESULTS_WRITERS:
                remedy += ", or replace the results with overwrite=true"
            raise InputError(
                f"{self.path} already holds {others[0]}, from other data, code or settings. "
                f"Choose {remedy}."
            )

    def _may_replace(self, written: Written) -> bool:
        if written.subject == self.subject:
            return True
        return self.overwrite if self.writer in RESULTS_WRITERS else written.writer == self.writer

    def _outdated(self, names: Collection[str], record: Mapping[str, Written]) -> list[str]:
        """List the old output files to delete when the files in `names` are written.

        They are the other files that this command wrote here before. When a run replaces a
        different run, they include that run's forecasts, explanations and figures. Edited files and
        inputs stay.
        """
        earlier = {written.subject for written in record.values() if written.writer == self.writer}
        replaced = earlier - {self.subject} if self.writer == "run" else set()
        return [
            name
            for name, written in record.items()
            if written.writer == self.writer or written.subject in replaced
            if name not in names and self._is_ours(name, record) and not self._is_input(name)
        ]

    def _replace(self, staged: Mapping[str, Path], record: dict[str, Written]) -> None:
        """Replace the old output files with new ones, and update the folder's record of files.

        `staged` maps each new file's name to its temporary path, and `record` describes the files
        written before. It deletes the old files, writes the record and then moves the new files in.
        In that order, an interruption never leaves a file that disagrees with the record.
        """
        new = {
            name: Written(_checksum(path), self.writer, self.subject)
            for name, path in staged.items()
        }
        for name in (*reversed(new), *self._outdated(new, record)):
            (self.path / name).unlink(missing_ok=True)
        files = {name: asdict(written) for name, written in (record | new).items()}
        write_whole(self.path / RECORD, json.dumps({"format": 1, "files": files}, indent=1))
        _move(staged, self.path)

    def _is_ours(self, name: str, record: Mapping[str, Written]) -> bool:
        """Tell whether a recorded file is still exactly as outsample wrote it."""
        path = self.path / name
        return path.is_file() and not path.is_symlink() and _checksum(path) == record[name].sha256

    def _is_input(self, name: str) -> bool:
        path = self.path / name
        inputs = (Path(given).expanduser() for given in self.inputs if given)
        return path.exists() and any(given.exists() and path.samefile(given) for given in inputs)

    def _read_record(self) -> dict[str, Written]:
        """Read `.outsample/files.json`, the record of which files outsample wrote in this folder.

        Files that no longer exist, and paths that lead outside the folder, are left out.
        """
        if not os.path.lexists(path := self.path / RECORD):
            record = _vouched_files(self.path)
        else:
            try:
                files = json.loads(path.read_bytes())["files"]
                record = {name: Written(**written) for name, written in files.items()}
            except (ValueError, KeyError, TypeError, AttributeError):
                raise InputError(
                    f"{path} is not a record of outsample's files. Move it away, or choose "
                    "another folder."
                ) from None
        return {
            name: written
            for name, written in record.items()
            if not Path(name).anchor and ".." not in Path(name).parts
            if (self.path / name).exists()
        }

    @cached_property
    def _lock(self) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self.path / LOCK, timeout=LOCK_SECONDS)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Hold the folder's lock. Raise `InputError` if it is busy or cannot be written to."""
        lock_file = self.path / LOCK
        try:
            lock_file.parent.mkdir(parents=True, exist_ok=True)
            # Locking empties the file.
            is_foreign = lock_file.is_symlink() or (lock_file.exists() and lock_file.stat().st_size)
            if is_foreign and not self._lock.is_locked:
                raise InputError(f"{lock_file} is in the way. If no command is running, move it.")
            acquired = self._lock.acquire()
        except TimeoutError:
            raise InputError(
                f"Another outsample command is writing to {self.path}. Wait for it to end, or "
                "choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write the results to {self.path}: {error.strerror}."
            ) from None
        with acquired:
            yield


def require_generated(paths: Iterable[Path], mark: str) -> None:
    """Raise `InputError` if any of the paths exists and does not contain the text `mark`.

    Generated leaderboard pages contain that text, so this keeps a user's file from being replaced.
    """
    for path in paths:
        if os.path.lexists(path) and not (path.is_file() and mark.encode() in path.read_bytes()):
            raise InputError(
                f"{path} is not a leaderboard's page. Move it, or use another --board."
            )


def write_once(path: Path, text: str) -> None:
    """Write `text` to a new file, and never overwrite an existing one.

    If the file exists, do nothing if it has the same text, and otherwise raise `InputError`.
    """
    if not os.path.lexists(path):
        write_whole(path, text)
    elif path.read_bytes() != _encoded(text):
        raise InputError(f"{path} already exists, and differs. Move it away first.")


def write_whole(path: Path, text: str) -> None:
    """Write a file atomically, so that no reader ever sees it half written."""
    aside = path.with_name(f".{uuid4().hex}.part")
    try:
        with aside.open("wb") as file:
            file.write(_encoded(text))
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def _new_folder() -> Path:
    """Create a folder under `outputs`, named by the date and time."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in count(1):
        folder = Path("outputs", stamp if attempt == 1 else f"{stamp}_{attempt}")
        if not os.path.lexists(folder):
            with suppress(FileExistsError):  # Another run took the name just now.
                folder.mkdir(parents=True)
                break
    return folder


def _vouched_files(folder: Path) -> dict[str, Written]:
    """Work out which files outsample 0.1.0 wrote in a folder, since that release kept no record.

    They are inferred from the folder's `manifest.json` or `audit.json`, and returned by name.
    """
    record: dict[str, Written] = {}
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        for name in [] if "files" in manifest else written_files(folder, manifest):
            checksum = manifest["code"].get(name) or _checksum(folder / name)
            record[name] = Written(checksum, "run", manifest["study"])
    with suppress(OSError, ValueError, KeyError, TypeError):
        audit = json.loads((folder / AUDIT_FILES[0]).read_bytes())
        for name in AUDIT_FILES if audit["outsample"] == "0.1.0" else ():
            if (folder / name).is_file():
                record[name] = Written(_checksum(folder / name), "audit", audit["title"])
    return record


def _move(staged: Mapping[str, Path], folder: Path) -> None:
    for name, path in staged.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, folder / name)


def _blocks_folder(path: Path) -> bool:
    """Tell whether something other than a folder is at a path where a folder is needed."""
    return os.path.lexists(path) and not path.is_dir()


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
