"""Locate the user's data folder, and the cache for downloads and results."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Return OUTSAMPLE_CACHE, or else the system's cache folder for this user. It may not exist."""
    folder = os.environ.get("OUTSAMPLE_CACHE")
    return Path(folder).expanduser() if folder else user_cache_path("outsample")


def data_folder() -> Path | None:
    """Return the folder in OUTSAMPLE_DATA, or None if that is not set."""
    folder = os.environ.get("OUTSAMPLE_DATA")
    return Path(folder).expanduser() if folder else None


def find_local(name: str) -> Path | None:
    """Find the file of this name in the data folder, or in its raw/ or sources/ subfolder."""
    folder = data_folder()
    places = [folder / subfolder / name for subfolder in ("", "raw", "sources")] if folder else []
    return next((path for path in places if path.is_file()), None)


def where_to_put() -> str:
    """Describe the data folder in words that can follow "put the file in"."""
    folder = data_folder()
    return f"{folder} (OUTSAMPLE_DATA)" if folder else "a folder, and set OUTSAMPLE_DATA to it"
