"""Read delimited text into a grid of cells, detecting its encoding and dialect."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.cells import TEXT, Grid, from_text
from outsample.data_contracts.read.sheet import MAX_ROWS, ReadOptions, check_size

_HEAD = 2**20  # characters from which the dialect is worked out
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1e]")
_MARKUP = re.compile(r'\s*(<[?!]|<html|<table|\{\s*"|\[\s*[\[{]|%PDF)', re.IGNORECASE)
_SPACED = re.compile(r" -?\d+(\.\d+)? *$")  # a line that ends in a number of its own

Dialect = dict[str, Any]  # keyword arguments of csv.reader


def read_delimited(path: Path, options: ReadOptions) -> Grid:
    name = path.name
    _check_line_count(path)
    text, encoding = _decode(path, options.encoding)
    head = text[:_HEAD]
    if len(_CONTROL.findall(head[:4096])) > len(head[:4096]) / 20 or _MARKUP.match(head):
        raise _not_a_table(name)
    lines = [line for line in re.split(r"[\r\n]+", head, maxsplit=400)[:400] if line.strip()]
    if not lines:
        return Grid(name, [])
    declared = _SEP_LINE.match(head)
    dialect = _detect_dialect(lines, options.delimiter or (declared[1] if declared else None))
    delimiter = dialect["delimiter"]
    data = text.encode()
    del text

    try:
        regular, odd = _parse_rows(name, data, dialect, lines)
    except (pa.ArrowInvalid, csv.Error) as error:
        _check_quotes(name, data, dialect)
        raise InputError(f"{name} cannot be read as delimited text: {error}.") from None
    height = len(odd) + (len(regular[0]) if regular else 0)
    fields = np.full(height, len(regular), dtype=np.int32)
    fields[list(odd)] = [len(row) for row in odd.values()]
    check_size(name, height, int(fields.max(initial=0)))
    newline = b"\n" if "\n" in head else b"\r"
    if dialect["quotechar"].encode() in data and data.count(newline, 0, -1) >= height:
        _check_quotes(name, data, dialect)
    del data

    notes = (f"Encoding: {encoding}.", f"Delimiter: {_DELIMITERS.get(delimiter, delimiter)}.")
    columns = [from_text(column) for column in _merge(regular, odd, height)]
    return Grid(name, columns, notes, delimiter, fields)


def _not_a_table(name: str) -> InputError:
    return InputError(
        f"{name} is not delimited text, a workbook or Parquet. Unpack it, or save it as one of "
        "those. If it is text in a rare encoding, name that with dataset.read.encoding."
    )


def _check_line_count(path: Path) -> None:
    """Raise InputError if the file has more than `MAX_ROWS` lines, without loading it whole."""
    if path.stat().st_size > MAX_ROWS:
        lines = 0
        with path.open("rb") as file:
            while block := file.read(2**22):
                lines += block.count(b"\n")
                check_size(path.name, rows=lines)


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return the file's text and the name of its encoding, which is detected unless given."""
    if encoding:
        try:
            return path.read_bytes().decode(encoding).removeprefix("\ufeff"), encoding
        except (LookupError, UnicodeError) as error:
            raise InputError(
                f"{path.name} cannot be read with dataset.read.encoding={encoding}: {error}."
            ) from None
    from charset_normalizer import from_path

    # Left to choose among all code pages, it mistakes Western European files for cp1250.
    # Its sense of what looks garbled is for prose, so it is off, and valid UTF-8 ranks first.
    matches = from_path(path, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise _not_a_table(path.name)
    return str(match).removeprefix("\ufeff"), match.encoding.replace("_", "-")


def _detect_dialect(lines: list[str], delimiter: str | None) -> Dialect:
    """Detect the quoting from the first lines, and the delimiter too unless it is given."""
    from clevercsv import Detector

    by_name = {"\\t": "\t"} | {word: character for character, word in _DELIMITERS.items()}
    delimiter = by_name.get(delimiter or "", delimiter)
    if delimiter and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(
            f'dataset.read.delimiter is "{delimiter}". '
            f"Give one ASCII character, or one of {', '.join(_DELIMITERS.values())}."
        )
    # A long preamble must not outvote the table, and detection is slow on long samples.
    lines = [line for line in lines if not line.startswith("#")] or lines
    sampled = lines[:10] + lines[10:200][-20:]
    sample = "\n".join(line[:2000] for line in sampled).replace("\0", "")
    candidates = [c for c in ",;\t|" if sum(c in line for line in sampled) * 3 > len(sampled)]
    if delimiter:
        candidates = [delimiter]
    elif not candidates:
        spaced = sum(bool(_SPACED.search(line)) for line in sampled) * 2 > len(sampled)
        candidates = [" "] if spaced else [",", ";", "\t", "|"]
    guess = Detector().detect(sample, delimiters=candidates)
    delimiter = guess.delimiter if guess and guess.delimiter in candidates else candidates[0]
    paired = all(line.count("'") % 2 == 0 for line in lines)  # or else they are apostrophes
    quote = "'" if guess and guess.quotechar == "'" and paired else '"'
    return {
        "delimiter": delimiter,
        "quotechar": quote,
        "escapechar": "\\" if guess and guess.escapechar == "\\" else None,
        "skipinitialspace": delimiter == " " or any(f"{delimiter} {quote}" in x for x in lines),
    }


def _split_line(line: str, dialect: Dialect) -> list[str]:
    return next(csv.reader([line], **dialect), [])


def _parse_rows(
    name: str, data: bytes, dialect: Dialect, lines: list[str]
) -> tuple[list[pa.ChunkedArray], dict[int, list[str]]]:
    """Parse delimited text, keeping apart the rows that have an unusual number of fields.

    Returns the columns of the rows with the most common number of fields, and a dict of the other
    rows by position. If the dialect skips spaces after a delimiter, every row is in the dict.
    `data` is the whole file in UTF-8, and `lines` its first lines, from which the most common
    number is taken. `name` names the file in errors.
    """
    if dialect["skipinitialspace"]:  # which pyarrow cannot do
        return [], dict(enumerate(csv.reader(_text_stream(data), **dialect)))
    width = Counter(len(_split_line(line, dialect)) for line in lines).most_common(1)[0][0]
    check_size(name, columns=width)
    odd: dict[int, str] = {}

    def record_odd_row(row: Any) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        # Only a single thread knows the rows' numbers.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=dialect["delimiter"],
            quote_char=dialect["quotechar"],
            escape_char=dialect["escapechar"] or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=record_odd_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    return table.columns, {position: _split_line(line, dialect) for position, line in odd.items()}


def _text_stream(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _check_quotes(name: str, data: bytes, dialect: Dialect) -> None:
    """Raise InputError for a stray quote, which would merge the rows after it into one cell.

    Line breaks inside a properly quoted cell are allowed.
    """
    reader = csv.reader(_text_stream(data), strict=True, **dialect)
    delimiter = dialect["delimiter"]
    start = 1
    with suppress(csv.Error):
        for row in reader:
            # Two ditto marks pair up, and enclose exactly one row's worth of delimiters.
            if reader.line_num > start and any(
                cell.startswith((delimiter, "\r", "\n")) and cell.count(delimiter) == len(row) - 1
                for cell in row
            ):
                break
            start = reader.line_num + 1
        else:
            return
    raise InputError(
        f"{name} has a quote ({dialect['quotechar']}) on line {start} that does not enclose a "
        "cell, so the rows after it cannot be told apart. Remove it or close it."
    )


def _merge(regular: list[pa.ChunkedArray], odd: dict[int, list[str]], height: int) -> list[Any]:
    """Combine the rows that have an unusual number of fields with the rest, and return the columns.

    `regular` holds the columns of the usual rows, and `odd` the other rows by position. Short rows
    are padded with nulls.
    """
    if not odd:
        return regular
    is_odd = np.zeros(height, dtype=bool)
    is_odd[list(odd)] = True
    usual = height - len(odd)
    order = np.where(is_odd, usual + is_odd.cumsum(), (~is_odd).cumsum()) - 1
    columns = []
    for column, cells in zip_longest(regular, zip_longest(*odd.values())):
        chunks = [pa.nulls(usual, TEXT)] if column is None else column.chunks
        extra = pa.array(cells or [None] * len(odd), TEXT)
        columns.append(pa.chunked_array([*chunks, extra]).take(order))
    return columns
