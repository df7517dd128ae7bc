"""Find where a table starts, telling titles, headers and units apart by the data below them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import pairwise
from statistics import median_high

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.read.cells import MISSING, Grid
from outsample.data_contracts.read.numbers import CURRENCY

HEAD = 200  # rows from which the layout is worked out

Row = Sequence[str | None]
Kind = Enum("Kind", ["BLANK", "WORD", "NUMBER", "PERIOD"])
VALUES = (Kind.NUMBER, Kind.PERIOD)

_YEAR = r"(1[89]|2[01])\d\d"
_PERIOD = re.compile(
    rf"{_YEAR}([-/ ]?[^\W\d]{{1,9}}\d*|[-/]\d.*)?"  # 2020, 2020Q1, 2020 Jan, 2020-01-31 10:00
    r"|\d\d?([-/.])\d\d?\3\d\d(\d\d)?([ T,].*)?"  # 31/01/2020
    rf"|(\d\d?\W+)?([^\W\d]{{1,10}}|[QHW]\d+)\W+(\d\d?\W+)?{_YEAR}"  # 31 Jan 2020, Q1 2020
    r"|[A-Z][a-z]{2}-\d\d"  # Jan-20
)
_NUMBER = re.compile(
    rf"[-+−–(<>.,\s]*({CURRENCY})?[-−(\s]*\d[\W\d]*+([^\W\d]{{1,4}}+([\W\d]++|$)){{0,3}}"
)
_DASHES = (None, "-", "--", "---", "–", "—")  # in a row of units, for a column without one
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%$€£°/].*|(in|per) .*|[kMGT]?(g|t|m|W|Wh|J|l)|units?|usd|eur|tonnes|count",
    re.IGNORECASE,
)


def kind(cell: str | None) -> Kind:
    """Classify the text of one field of a file as blank, a year or date, a number or a word."""
    if cell is None or cell in MISSING:
        return Kind.BLANK
    if _PERIOD.fullmatch(cell):
        return Kind.PERIOD
    return Kind.NUMBER if _NUMBER.fullmatch(cell) else Kind.WORD


def filled(row: Row) -> list[int]:
    """List the positions of a row's non-empty cells."""
    return [position for position, cell in enumerate(row) if cell is not None]


@dataclass(frozen=True)
class Body:
    """Describes a typical data row of a file, so that headers and notes can be told from data.

    `kinds` says whether each column holds words, numbers, periods (years or dates) or nothing.
    `span` is the number of columns up to the row's last filled cell.
    """

    kinds: Sequence[Kind]
    span: int

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Body":
        """Infer the typical data row from a sample of rows, by a vote in each column."""
        kind_of = {cell: kind(cell) for cell in {cell for row in rows for cell in row}}
        rows = [row for row in rows if any(row)]
        rows = [row for row in rows if any(kind_of[cell] in VALUES for cell in row)] or rows
        kinds = []
        for column in zip(*rows, strict=True):
            cells = [kind_of[cell] for cell in column]
            words, numbers, periods = map(cells.count, (Kind.WORD, *VALUES))
            if words > numbers + periods:
                kinds.append(Kind.WORD)
            elif numbers + periods:
                kinds.append(Kind.NUMBER if numbers * 4 > periods else Kind.PERIOD)
            else:
                kinds.append(Kind.BLANK)
        return cls(kinds, median_high([filled(row)[-1] + 1 for row in rows] or [0]))

    @cached_property
    def used(self) -> list[int]:
        """List the positions of the columns that the data fills."""
        return [i for i in range(self.span) if self.kinds[i] is not Kind.BLANK] or [0]

    def count(self, row: Row) -> tuple[int, int, int]:
        """Count the kinds of cell in `row`, to help decide whether it is a header or data.

        Only the columns that usually hold numbers or dates are examined. Returns three counts:
        cells of text, years or dates in a column of numbers (both suggest a header), and all other
        numbers and dates (which suggest data).
        """
        pairs = Counter(
            (kind(cell), column)
            for cell, column in zip(row, self.kinds, strict=False)
            if column in VALUES
        )
        words = sum(pairs[Kind.WORD, column] for column in VALUES)
        periods = pairs[Kind.PERIOD, Kind.NUMBER]
        blanks = sum(pairs[Kind.BLANK, column] for column in VALUES)
        return words, periods, pairs.total() - words - periods - blanks

    def is_data(self, row: Row) -> bool:
        """Tell whether `row` looks like data, rather than a header or a note.

        In the columns that usually hold numbers or dates, it must have at least one of those and no
        text. A row that mostly has years or dates in the columns of numbers does not count.
        """
        words, periods, values = self.count(row)
        return not words and values > 0 and values >= periods

    def is_labels(self, row: Row) -> bool:
        """Tell whether `row` looks like column headings.

        Only the columns that usually hold numbers or dates are examined. The row must have text
        there and no data values, or else mostly years or dates in the columns of numbers.
        """
        words, periods, values = self.count(row)
        return (words > 0 and not values) or periods > max(2, 4 * values)

    def is_wide(self, row: Row) -> bool:
        """Tell whether a row is wide enough to belong to the table, and not be a title or a note.

        It must reach the data's last column, or fill more than half of the columns and at least
        three.
        """
        cells = filled(row)
        return bool(cells) and (cells[-1] + 1 >= self.span or len(cells) > max(2, self.span / 2))

    def is_complete(self, row: Row) -> bool:
        """Tell whether the row has a distinct, non-empty name for every column that holds data."""
        return len({row[position] for position in self.used} - {None}) == len(self.used)


@dataclass(frozen=True)
class Header:
    """The location of a table's header, and the column labels read from it.

    `rows` are the header's rows, and `start` is the first row that may be data. Both count the
    file's rows from 0. `labels` has one entry per column.
    """

    rows: range
    start: int
    labels: Row


def is_table(grid: Grid) -> bool:
    """Tell whether a worksheet's cells hold a table of numbers or dates, and not just notes."""
    rows = grid.rows(0, HEAD)
    body = Body.of(rows)
    data = [row for row in rows if body.is_wide(row) and any(body.count(row)[1:])]
    return len(data) >= 2 and len(data) * 3 > sum(map(any, rows))


def find_header(grid: Grid, given: int | None) -> tuple[Header, Body]:
    """Locate the header, and describe the data rows below it.

    `given` is the user's row number from 1, 0 for a table without a header, or None to detect it.
    """
    if given and not (given <= grid.height and any(grid.rows(given - 1, given)[0])):
        raise InputError(
            f"dataset.read.header is {given}, but row {given} of {grid.name} is empty."
        )
    offset = given - 1 if given else _first_filled_row(grid)
    rows = grid.rows(offset, offset + HEAD)
    body = Body.of(rows)
    top = 0 if given is not None else _find_top(rows, body)
    if given == 0 or (given is None and _is_headless(rows[top], body)):
        return Header(range(offset, offset), offset, [None] * len(grid.columns)), body

    end = top + 1
    while end < min(len(rows) - 1, top + 4) and _extends_header(rows[end - 1], rows[end], body):
        end += 1
    complete = [i for i in range(top, end) if body.is_complete(rows[i])]
    if given:
        complete = [top]
    elif len(body.used) <= 2:  # here a line such as "Source,Survey" is as complete as a header
        complete = [i for i in complete if not _is_units(rows[i], body)][-1:] or complete
    if not complete and top and any(rows[top - 1][body.used[0] + 1 :]):
        top -= 1  # the names of groups of columns, too sparse to pass for a header
    first, last = (complete[0], complete[0] + 1) if complete else (top, end)
    labels = _join_labels(rows[first:last])
    return Header(range(offset + first, offset + last), offset + end, labels), body


def _first_filled_row(grid: Grid) -> int:
    starts = (cells.text.is_valid().index(True).as_py() for cells in grid.columns)
    return min(start for start in starts if start >= 0)


def _find_top(rows: Sequence[Row], body: Body) -> int:
    """Find the first row of the header, or of the data if there is no header."""
    top: int | None = None
    data_rows = 0
    for i, row in enumerate(rows):
        if not any(row):
            continue
        is_labels = body.is_labels(row)
        above_data = is_labels and i + 1 < len(rows) and body.is_data(rows[i + 1])
        if not (body.is_wide(row) or (above_data and top is None)) or _is_remark(row, above_data):
            continue
        if top is None:
            top = i
        elif is_labels and row != rows[top]:
            # What came before was a preamble, if it is set off or never looked like a header.
            set_off = not any(rows[i - 1]) and not _is_units(row, body)
            many_labels = sum(body.count(row)[:2]) > 1
            no_header_yet = not data_rows and not all(map(body.is_labels, rows[top:i]))
            if (many_labels and (set_off or no_header_yet)) or (set_off and len(body.used) <= 2):
                top = i
        data_rows += body.is_data(row)
        if data_rows == 3:
            break
    return top or 0


def _is_remark(row: Row, above_data: bool) -> bool:
    """Tell whether `row` is an Excel `sep=` line or a comment that starts with `# `.

    The caller sets `above_data` if the row looks like a header and has data directly below it. A
    leading `# ` then does not make it a comment.
    """
    first = row[0] or ""
    return first.startswith("sep=") or (first.startswith("# ") and not above_data)


def _is_headless(row: Row, body: Body) -> bool:
    """Tell whether the table has no header, because its top row, `row`, looks like data.

    A row of column numbers (0, 1, 2) or of evenly spaced years counts as a header.
    """
    cells = [cell for cell in row if cell]
    numbered = len(cells) > 1 and cells == [str(i) for i in range(len(cells))]  # pandas' default
    years = [int(cell) for cell in cells if re.fullmatch(_YEAR, cell)]
    year_headings = len(years) > 2 and {b - a for a, b in pairwise(years)} in ({1}, {-1}, {5}, {10})
    return body.is_data(row) and not numbered and not year_headings


def _is_units(row: Row, body: Body) -> bool:
    """Tell whether the row gives units, such as `(kg)` or `%`, for the columns of values."""
    cells = [
        cell
        for cell, column in zip(row, body.kinds, strict=True)
        if cell not in _DASHES and column in VALUES
    ]
    return bool(cells) and all(_UNIT.fullmatch(cell or "") for cell in cells[1:] or cells)


def _extends_header(above: Row, row: Row, body: Body) -> bool:
    """Tell whether `row` is one more row of the header, such as units, below the row `above`.

    A first data row that has one stray word among its numbers does not count.
    """
    if any(row) and all(cell in _DASHES for cell in row):
        return True
    if not body.is_labels(row):
        return False
    words, periods, _ = body.count(row)
    unnamed = any(above[i] is None for i in body.used[1:])
    keyless = row[body.used[0]] in _DASHES
    keyed = body.kinds[body.used[0]] is Kind.WORD and not keyless
    return unnamed or keyless or _is_units(row, body) or (words + periods > 1 and not keyed)


def _join_labels(rows: Sequence[Row]) -> Row:
    """Join the rows of a multi-row header into one label per column.

    A label in an upper row also applies to the empty cells to its right, as a merged cell would.
    """
    labels = []
    groups: list[str | None] = [None] * (len(rows) - 1)
    for *upper, lowest in zip(*rows, strict=True):
        for level, cell in enumerate(upper):
            if cell or not lowest or any(upper[:level]):
                groups[level] = cell
        labels.append(" ".join(dict.fromkeys(filter(None, [*groups, lowest]))) or None)
    return labels
