"""An audit's folder: claiming it, and writing into it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from outsample import store
from outsample.data_contracts.errors import InputError
from outsample.specs import RunSettings

FILES = ("audit.json", "audit.md", "report.html")


def claim_folder(settings: RunSettings, title: str) -> Path:
    """Make the folder, unless it holds files that no earlier audit of the same subject wrote."""
    if settings.out is not None and not settings.overwrite:
        folder = Path(settings.out).expanduser()
        taken = [name for name in FILES if (folder / name).exists()]
        if taken and _title_in(folder) != title:
            raise InputError(
                f"{folder} already holds {taken[0]}, from another run or audit. "
                "Choose another out=, or replace it with overwrite=true."
            )
    return store.claim_folder(replace(settings, overwrite=True), title)


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    """Everything is written aside first, so a failure leaves any earlier audit whole."""
    with TemporaryDirectory(prefix=".writing-", dir=folder) as aside:
        for name, text in files.items():
            Path(aside, name).write_text(text, encoding="utf-8")
        for name in files:
            Path(aside, name).replace(folder / name)


def _title_in(folder: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads((folder / FILES[0]).read_bytes())["title"]
    return None
