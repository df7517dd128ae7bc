"""Find which rows of a file are data, and record why each other row is left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow.compute as pc

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.cells import Cells, Grid, mask, unique_names
from outsample.data_contracts.read.header import (
    HEAD,
    VALUES,
    Body,
    Header,
    Kind,
    Row,
    filled,
    find_header,
    kind,
)
from outsample.data_contracts.read.numbers import read_numbers
from outsample.data_contracts.read.sheet import BLANK, ReadOptions, SetAside, in_rows
from outsample.data_contracts.wording import counted

_TOTALS = "(sub|grand )?-?total(s|e)?|sum|summe|gesamt|insgesamt|average|mean|合计|总计|合計|итого"
_TOTAL = re.compile(rf"(.* )?({_TOTALS})(\W.*)?", re.IGNORECASE)
_NOTE = re.compile(
    r"[*†©]|# |```|\(?\d\) |\[\w\] |\x1a|((data )?sources?|(foot)?notes?|legend|quelle)\s*(:|$)"
    r"|(data from|last updated|generated|exported|downloaded|copyright)\b|注[:：]|数据来源",  # noqa: RUF001
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Table:
    """Holds the data found in a file: columns of text by name, and their row numbers, from 1."""

    columns: dict[str, Cells]
    rows: np.ndarray
    set_aside: tuple[SetAside, ...]
    notes: tuple[str, ...]


def find_table(grid: Grid, options: ReadOptions) -> Table:
    """Extract the named data columns, without titles, units, totals, footnotes and blank rows."""
    if all(cells.text.null_count == grid.height for cells in grid.columns):
        raise InputError(f"{grid.name} is empty.")
    header, body = find_header(grid, options.header)
    keep = np.ones(grid.height, dtype=bool)
    keep[header.rows] = False
    set_aside = []
    for reason, where in _non_data(grid, header, body):
        covered = np.zeros_like(keep)
        covered[where] = True
        if len(positions := np.flatnonzero(covered & keep)):
            keep[positions] = False
            set_aside.append(SetAside(tuple((positions + 1).tolist()), reason))
    positions = np.flatnonzero(keep)
    if not len(positions):
        raise InputError(f"{grid.name} has a header but no rows of data.")

    first, last = int(positions[0]), int(positions[-1])
    selection = slice(first, last + 1) if last - first + 1 == len(positions) else keep
    columns = [cells.select(selection) for cells in grid.columns]
    headers = [position + 1 for position in header.rows]
    notes = [f"Header: {in_rows(headers)}." if headers else "No header: the columns are numbered."]
    if _TOTAL.fullmatch(label := next(filter(None, grid.rows(last, last + 1)[0]))):
        notes.append(f'Row {last + 1} ("{label}") is kept: it is not the total of the rows above.')
    labels = header.labels
    if grid.fields is not None and header.rows:
        width = int(grid.fields[header.rows].max())
        fields = grid.fields[selection]
        if _has_row_names(columns, fields, width):
            labels, width = [None, *labels[:-1]], width + 1
        _check_long_rows(grid.name, columns, positions, fields, width, filled(labels)[-1] + 1)
        if len(short := positions[fields <= filled(labels)[-1]]):
            notes.append(f"Fewer fields than the header, the rest missing: {in_rows(short + 1)}.")
    named = {
        name: cells
        for name, label, cells in zip(unique_names(labels), labels, columns, strict=True)
        if label or cells.text.null_count < len(positions)
    }
    return Table(named, positions + 1, tuple(set_aside), tuple(notes))


def _non_data(grid: Grid, header: Header, body: Body) -> Iterator[tuple[str, slice | np.ndarray]]:
    """Yield (reason, rows) for each kind of row that is not data, such as titles or totals.

    `rows` is a slice or a mask. A row may appear under several reasons, and the caller uses the
    first.
    """
    blank = np.ones(grid.height, dtype=bool)
    for cells in grid.columns:
        blank &= mask(cells.text.is_null())
    yield BLANK, blank
    yield "title or notes above the table", slice(header.rows.start)
    yield "units under the header", slice(header.rows.stop, header.start)

    repeated = np.zeros_like(blank)
    for row in filter(any, grid.rows(header.rows.start, header.start)):
        same = np.ones_like(blank)
        for position in filled(row):
            if same.any():
                same &= mask(pc.equal(grid.columns[position].text, row[position]))
        repeated |= same
    yield "repeated header", repeated

    last = grid.height - int(blank[::-1].argmin())
    first = max(header.start, last - HEAD)
    tail = grid.rows(first, last)
    end = first + _notes_start(tail, body)
    yield "notes below the table", slice(end, None)

    totals = np.zeros_like(blank)
    if body.kinds[body.used[0]] in VALUES:
        # Among dates or numbers the word can only mean a total, wherever it stands.
        keys = grid.columns[body.used[0]].text
        totals = mask(pc.match_substring_regex(keys, rf"(?i)(^|\s)({_TOTALS})($|[\s:])")).copy()
    data = ~(blank | repeated | totals)
    data[: header.start] = data[end:] = False
    last_rows = [end - 1 - i for i in np.flatnonzero(data[first:end][::-1])[:3].tolist()]
    # A total may be followed by a mean, so each of the last rows is held against those above all.
    suspects = list(takewhile(lambda i: _may_be_total(tail[i - first], body), last_rows))
    data[suspects] = False
    for position in suspects:
        totals[position] = _is_total(grid, tail[position - first], position, data, body)
    yield "total", totals


def _notes_start(tail: Sequence[Row], body: Body) -> int:
    """Return the index in `tail`, the file's last rows, at which a legend or footnotes begin.

    It is `len(tail)` if there are none. A doubtful row counts as data.
    """
    start = len(tail)
    for i in reversed(range(len(tail))):
        row = tail[i]
        if not (cells := filled(row)):
            continue
        text = row[cells[0]] or ""
        worded = kind(text) is Kind.WORD
        values = sum(body.count(row)[1:])
        marked = worded and _NOTE.match(text) and (len(cells) <= 2 or not values)
        misplaced = worded and cells[0] <= body.used[0] and body.kinds[cells[0]] is not Kind.WORD
        if values and not (marked and (misplaced or len(cells) < len(body.used))):
            if misplaced and len(cells) == 2 and len(body.used) > 2:
                continue  # such as "Rows,120": a note only if one above it opens the notes
            break
        if len(body.used) == 1 and not marked and len(text.split()) < 3:
            break
        set_off = i > 0 and not any(tail[i - 1]) and len(cells) <= 2
        if misplaced:
            opens_notes = set_off or len(cells) == 1 or text.endswith(":")
        else:  # among names or spelled-out dates, only its length gives a note away
            above = (other[cells[0]] or "" for other in tail[:i] if sum(body.count(other)[1:]))
            longer = len(text) > 1.5 * max(map(len, above), default=len(text))
            prose = len(cells) == 1 and len(text.split()) > 4
            opens_notes = worded and longer and (set_off or prose)
        if marked or opens_notes:
            start = i
    return start


def _may_be_total(row: Row, body: Body) -> bool:
    """Tell whether the row is labelled as a total, or has values but an empty first column."""
    first = row[filled(row)[0]] or ""
    return bool(_TOTAL.fullmatch(first)) or (row[body.used[0]] is None and kind(first) in VALUES)


def _is_total(grid: Grid, row: Row, position: int, data: np.ndarray, body: Body) -> bool:
    """Tell whether `row` is the total or mean of the rows that the mask `data` marks.

    The label alone does not decide, since "Total" can be a company or a category. The row's numbers
    must match the sum or mean of the others, or its other text and date columns must be empty.
    `position` is the index of `row` in `grid`, the whole file, from 0.
    """
    first = filled(row)[0]
    labelled = kind(row[first]) is Kind.WORD
    if data.sum() < 2:
        return False
    if labelled:
        if mask(pc.equal(grid.columns[first].text, row[first]))[data].any():
            return False
        keys = [i for i in body.used if body.kinds[i] is not Kind.NUMBER and i != first]
        if keys and not any(row[i] for i in keys):
            return True
    data = data.copy()
    data[position] = True
    row_index = int(data[:position].sum())
    matches = []
    for i in filled(row):
        if body.kinds[i] in VALUES and kind(row[i]) in VALUES:
            values = read_numbers(grid.columns[i].select(data)).values
            rest = np.delete(values, row_index)
            total, count = np.nansum(rest), max(1, np.isfinite(rest).sum())
            expected = [total, total / count] if labelled else [total]
            matches.append(total != 0 and np.isclose(values[row_index], expected, rtol=2e-3).any())
    return any(matches) if labelled else bool(matches) and all(matches)


def _has_row_names(columns: list[Cells], fields: np.ndarray, width: int) -> bool:
    """Tell whether the first column is row numbers with no heading, as R's write.table writes.

    Every data row then has one more field than the header. `fields` is each row's number of fields,
    and `width` is the header's.
    """
    numbered = columns[0].text[:HEAD].to_pylist()
    return (
        width > 1
        and numbered == [str(i + 1) for i in range(len(numbered))]
        and bool((fields == width + 1).all())
        and columns[width].text.null_count < len(fields)
    )


def _check_long_rows(
    name: str,
    columns: list[Cells],
    positions: np.ndarray,
    fields: np.ndarray,
    width: int,
    named: int,
) -> None:
    """Raise InputError if a row is longer than the header and has a value past the last heading.

    The usual cause is an unquoted delimiter inside a value. `fields` is each row's number of
    fields, and `positions` its index in the file. The header has `width` fields, or `named` without
    its trailing empty ones. `name` names the file in the error.
    """
    spilled = np.zeros(len(positions), dtype=bool)
    for cells in columns[named:]:
        spilled |= mask(cells.text.is_valid()) & (fields > width)
    if spilled.any():
        raise InputError(
            f"{name} has {counted(width, 'field')} in its header, but more in "
            f"{in_rows(positions[spilled] + 1)}. Put quotes around values that contain the "
            "delimiter, or set dataset.read.delimiter or dataset.read.header."
        )
