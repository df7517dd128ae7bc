"""Get the built-in datasets' files from the user's data folder, the cache, or a download.

Files are pinned: each is taken from a fixed Git commit, and either it or the table built from it is
verified by checksum.
"""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources.folders import cache_folder, find_local, where_to_put
from outsample.data_contracts.sources.pins import Source
from outsample.data_contracts.wording import listed

GITHUB = "https://raw.githubusercontent.com"
RETRIES = 2
Files = dict[Source, Path]


@dataclass(frozen=True)
class Recipe:
    """Describes how to build one built-in dataset's table from its source files.

    `name` is the file name of the finished CSV, `assemble` builds the table from the downloaded
    `sources`, and `checksum` is the `table_checksum` that the result must have.
    """

    name: str
    columns: tuple[str, ...]
    sources: tuple[Source, ...]
    assemble: Callable[[Files], pd.DataFrame]
    checksum: str


def table_checksum(table: pd.DataFrame) -> str:
    """Hash a table's values with SHA-256, whatever line ends and trailing zeros its file has."""
    return sha256(_canonical(table)).hexdigest()


def read_tidy(path: Path | BytesIO, columns: Sequence[str]) -> pd.DataFrame:
    """Read the given columns of a CSV file, in the given order, or raise InputError."""
    try:
        return pd.read_csv(path, usecols=columns)[list(columns)]
    except (ValueError, OSError) as error:
        raise InputError(
            f"{path} must be a UTF-8 CSV file with the columns {listed(columns, 9)}: {error}"
        ) from None


def warn_changed(path: Path) -> None:
    """Warn on stderr that the file at `path` differs from the expected data, but is used anyway."""
    print(f"{path} differs from the pinned data. It is used as it is.", file=sys.stderr)


def assembled(recipe: Recipe) -> pd.DataFrame:
    """Load the table that `recipe` describes from the cache, or else build it from its sources.

    A newly built table is verified against the recipe's checksum, and then cached.
    """
    cached = cache_folder() / "data" / recipe.name
    if cached.is_file() and _file_checksum(cached) == recipe.checksum:
        return read_tidy(cached, recipe.columns)
    files = fetch(recipe.sources, instead=recipe.name)
    try:
        text = _canonical(recipe.assemble(files)[list(recipe.columns)])
    except Exception as error:  # a file of unknown bytes can fail in any reader, in any way
        raise _refuse(recipe, files, f"cannot be assembled ({error})") from error
    if sha256(text).hexdigest() != recipe.checksum:
        raise _refuse(recipe, files, "does not have its pinned checksum once assembled")
    with suppress(OSError):  # with a read-only cache, the table is just assembled each time
        cached.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cached.parent) as folder:
            draft = Path(folder, recipe.name)
            draft.write_bytes(text)
            draft.replace(cached)
    return read_tidy(BytesIO(text), recipe.columns)


def fetch(sources: Sequence[Source], instead: str | None = None) -> Files:
    """Return a local path for each source, downloading those that are not on this machine.

    `instead` is the name of a finished CSV file that the user could supply in place of all the
    sources. It is only mentioned in the error if a download fails.
    """
    files = {source: path for source in sources if (path := _at_hand(source))}
    to_download = [source for source in sources if source not in files]
    for credit in dict.fromkeys(source.credit for source in to_download):
        names = [source.name for source in to_download if source.credit == credit]
        print(f"Downloading {listed(names)}\n  {credit}", file=sys.stderr)
    for position, source in enumerate(to_download):
        try:
            files[source] = _download(source)
        except OSError as error:
            problem = f"could not be downloaded to {cache_folder()} ({type(error).__name__})"
            raise _missing(to_download[position:], problem, instead) from error
        except ValueError as error:
            problem = "was refused, because the download does not have its pinned checksum"
            raise _missing(to_download[position:], problem, instead) from error
    return files


def is_pinned(source: Source, path: Path) -> bool:
    """Tell whether the file has the source's expected SHA-256. False if the source records none."""
    return _file_checksum(path) == source.sha256


def address(source: Source) -> str:
    """Return the source's download URL: on GitHub, or under OUTSAMPLE_MIRROR if that is set."""
    base = (os.environ.get("OUTSAMPLE_MIRROR") or GITHUB).rstrip("/")
    return f"{base}/{source.repository}/{source.commit}/{quote(source.path)}"


def _cached(source: Source) -> Path:
    """Return the source's path in the cache, whether or not the file exists."""
    return cache_folder() / "data" / "sources" / source.name


def _at_hand(source: Source) -> Path | None:
    """Find the source in the data folder, or else in the cache if its checksum matches there."""
    cached = _cached(source)
    usable = cached.is_file() and is_pinned(source, cached)
    return find_local(source.name) or (cached if usable else None)


def _download(source: Source) -> Path:
    import pooch

    path = _cached(source)
    path.unlink(missing_ok=True)  # a file that is here failed its check, or has none
    checksums, addresses = {path.name: source.sha256}, {path.name: address(source)}
    store = pooch.Pooch(path.parent, "", checksums, addresses, retry_if_failed=RETRIES)
    return Path(store.fetch(path.name, downloader=pooch.HTTPDownloader(timeout=30)))


def _missing(sources: Sequence[Source], problem: str, instead: str | None) -> InputError:
    """Build the error for a failed download, which says how to supply the files by hand.

    `sources` are the files still needed, and `problem` is the phrase that says what happened to the
    first. `instead` names a finished CSV file that could replace them all, if there is one.
    """
    lines = [f"{sources[0].name} {problem}.", f"Put these files in {where_to_put()}:"]
    lines += [f'  "{source.name}", from {address(source)}' for source in sources]
    if instead:
        lines.append(f'The assembled table, "{instead}", will do in their place.')
    return InputError("\n".join(lines))


def _refuse(recipe: Recipe, files: Files, problem: str) -> InputError:
    """Build the error for a table that could not be built, or that has the wrong checksum.

    The message names the source files whose own checksums are wrong or unknown. `problem` is the
    phrase that follows the table's name, and says what went wrong.
    """
    suspects = [str(path) for source, path in files.items() if not is_pinned(source, path)]
    return InputError(
        f"{recipe.name} {problem}. These sources are not known to be the pinned ones: "
        f'{listed(suspects) or "none"}. Replace them, or put "{recipe.name}" in {where_to_put()}.'
    )


def _canonical(table: pd.DataFrame) -> bytes:
    """Serialize a table as CSV in one fixed format, so that its checksum is the same everywhere.

    Floats have at most 12 significant digits, and lines end in a line feed.
    """
    return table.to_csv(index=False, float_format="%.12g", lineterminator="\n").encode()


def _file_checksum(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()
