"""Parse numbers as people write them, with separators, signs, currencies and units.

Masking the digits of each cell gives its shape, such as `9,999.99`. Even millions of cells have few
distinct shapes, so each shape is parsed once in Python, and the cells are then converted together.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outsample.data_contracts.read.cells import TEXT, Cells, mask, without

CURRENCY = r"(?:US|[ACR])?\$|[€£¥￥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_MINUS = "-−–"
_GROUPING = " \xa0\u202f\u2009'’"
_WRITTEN = re.compile(
    rf"(?P<before>[{_MINUS}+(\s]*(?P<currency>{CURRENCY})?[{_MINUS}+(\s]*)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,{_GROUPING}]*[0-9.])?(?:[eE][-+]?[0-9]+)?)"
    rf"(?P<after>[{_MINUS})\s]*(?P<unit>[%‰°$€£¥₹₩₽₺₪]?[^\W\d_]{{0,8}}(?:/[^\W\d_]{{1,3}})?)[)\s]*)"
)
_VALID = {
    decimal: re.compile(
        rf"(\d*|9\d{{0,2}}([{other}{_GROUPING}])(\d{{3}}(\2\d{{3}})*|(\d\d\2)+\d{{3}}))"
        rf"([{decimal}]\d*)?([eE][-+]?\d+)?"
    )
    for decimal, other in (".,", ",.")
}
_NONZERO = str.maketrans("12345678", "9" * 8)


@dataclass(frozen=True)
class Form:
    """Describes how a number is written: its possible decimal marks, its sign and its unit.

    `decimals` lists the characters that could be its decimal mark: `.` for 1.5, both `.` and `,`
    for 1,234, and none if the text is not a number. `separated` is true if the text has a point or
    a comma.
    """

    decimals: str = ""
    separated: bool = False
    negative: bool = False
    unit: str = ""


@dataclass(frozen=True)
class Numbers:
    """Holds a column parsed as float64, with NaN where a cell is empty or is not a number.

    `stray` marks the cells that are not numbers. `decimal` is the decimal mark, if the column's own
    values show which it is. If the mark is unknown, `ambiguous` marks the cells, such as 1,234,
    whose value depends on it.
    """

    values: np.ndarray
    stray: np.ndarray
    ambiguous: np.ndarray
    decimal: str | None = None
    unit: str = ""


@lru_cache(maxsize=4096)
def _parse_shape(shape: str) -> Form:
    """Work out the sign, unit and possible decimal marks of a number from its `shape`.

    A shape is a cell's text with its digits masked, as in `$9,999.99`.
    """
    match = _WRITTEN.fullmatch(shape)
    if not match:
        return Form()
    signs = "".join(c for c in match["before"] + match["after"] if c in f"{_MINUS}+()")
    if signs not in ("", "+", "()", *_MINUS):
        return Form()
    digits = match["digits"]
    decimals = "".join(mark for mark, valid in _VALID.items() if valid.fullmatch(digits))
    unit = (match["currency"] or "") + match["unit"]
    return Form(decimals, "." in digits or "," in digits, signs not in ("", "+"), unit)


def _form_of(cell: str) -> Form:
    return _parse_shape(cell.translate(_NONZERO))


def are_numbers(sample: list[str]) -> bool:
    """Tell whether a sample of a column's cells is mostly numbers, allowing a few words."""
    cells = Counter(sample)
    forms = {cell: form for cell in cells if (form := _form_of(cell)).decimals}
    if not forms:
        return False
    # "12 kg" is a number if its unit is the column's, and "2020 Jan" is not.
    units = Counter(form.unit for form in forms.values())
    usual = {unit for unit, count in units.items() if count * 2 > len(forms) > 1}
    usual |= {u for u in units if not u.isalpha() or u.lower() in ("k", "m", "b", "bn")}
    numbers = [cell for cell, form in forms.items() if form.unit in usual]
    words = len(cells) - len(numbers)
    return sum(cells[cell] for cell in numbers) * 2 >= len(sample) or len(numbers) >= 4 * words


def read_numbers(cells: Cells, decimal: str | None = None) -> Numbers:
    """Parse a column of text as numbers. The decimal mark is inferred unless `decimal` gives it."""
    text = cells.text
    no_cells = np.zeros(len(text), dtype=bool)
    written = text if cells.native is None else without(text, cells.native)
    head = {_form_of(cell) for cell in written[:50].to_pylist() if cell}
    point = any(form.decimals == "." for form in head)
    if written.null_count == len(text) or (decimal != "," and not any(f.unit for f in head)):
        with suppress(pa.ArrowInvalid):
            text[:50].cast(pa.float64())  # a failing cast is slow, so fail on a few
            values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
            if point or decimal or not pc.any(pc.match_substring(written, ".")).as_py():
                return Numbers(values, no_cells, no_cells, "." if point else None)

    forms, form_ids, shapes = _distinct_forms(text)
    present = mask(text.is_valid())
    native = no_cells if cells.native is None else cells.native
    counts = np.bincount(form_ids[present & ~native], minlength=len(forms))
    votes = {m: counts[[form.decimals == m for form in forms]].sum() for m in ".,"}
    proved = max(votes, key=votes.__getitem__) if any(votes.values()) else None
    ambiguous = np.array([f.separated and len(f.decimals) == 2 for f in forms])[form_ids] & ~native
    if not proved and ambiguous.any():
        proved = _decimal_beside_thousands(text.filter(ambiguous), shapes)
    mark = decimal or proved or "."

    fits = np.array([[mark in form.decimals, "." in form.decimals] for form in forms])
    valid = present & fits[form_ids, native.astype(np.intp)]
    units: Counter[str] = Counter()
    for form, count in zip(forms, np.bincount(form_ids[valid], minlength=len(forms)), strict=True):
        units[form.unit] += count
    if currencies := [unit for unit in units if re.fullmatch(CURRENCY, unit)]:
        units[max(currencies, key=units.__getitem__)] += units.pop("", 0)  # the sign is optional
    unit = units.most_common(1)[0][0]
    allowed = (unit, "") if unit in currencies else (unit,)

    if mark == "," and native.any():
        text = pc.if_else(native, pc.replace_substring(text, ".", ","), text)
    characters = "".join(shape for shape, form in zip(shapes, forms, strict=True) if form.decimals)
    values = _convert(without(text, ~valid), mark, set(characters))
    values = np.where(np.array([form.negative for form in forms])[form_ids], -values, values)
    valid &= np.array([form.unit in allowed for form in forms])[form_ids] | (values == 0)
    values = np.where(valid, values / 100 if unit == "%" else values, np.nan)
    return Numbers(
        values, present & ~valid, no_cells if decimal or proved else ambiguous, proved, unit
    )


def _distinct_forms(text: pa.Array) -> tuple[list[Form], np.ndarray, list[str]]:
    """Group a column's values by shape (the digits masked, as in `9,999.99`), and parse each shape.

    Returns the parsed `Form` of each distinct shape, each value's index into that list, and the
    shapes themselves.
    """
    text = text.fill_null("")
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text)]
    raw = np.frombuffer(data, np.uint8)
    digit = (raw >= ord("0")) & (raw <= ord("9"))
    # A leading zero is kept, since 0,123 cannot be thousands.
    leading = ~np.roll(digit, 1)
    leading[starts[starts < len(raw)]] = True
    masked = np.where(digit & ~(leading & (raw == ord("0"))), np.uint8(ord("9")), raw)
    shapes = pa.Array.from_buffers(
        TEXT, len(text), [None, offsets, pa.py_buffer(masked)], offset=text.offset
    ).dictionary_encode()
    distinct = shapes.dictionary.to_pylist()
    return [_parse_shape(shape) for shape in distinct], shapes.indices.to_numpy(), distinct


def _decimal_beside_thousands(ambiguous: pa.Array, shapes: list[str]) -> str | None:
    """Infer the decimal mark of a column whose `ambiguous` cells, like 1,230, read two ways.

    If their separator evidently groups thousands, return the other of `.` and `,`. Otherwise return
    None. There are two kinds of evidence. One is a comma in a column of dollars or pounds. The
    other is a cell that ends in 0, such as 1,230, in a column that also has a three-digit integer,
    such as 987: a program that drops the zeros of 987,000 would also have written 1,23.

    `shapes` holds the column's distinct cells with their digits replaced by 9.
    """
    for grouping, decimal in (",.", ".,"):
        if pc.all(pc.match_substring(ambiguous, grouping)).as_py():
            padded = pc.any(pc.ends_with(ambiguous, "0")).as_py() and "999" in shapes
            if padded or (grouping == "," and any(shape[:1] in ("$", "£") for shape in shapes)):
                return decimal
    return None


def _convert(text: pa.Array, decimal: str, characters: set[str]) -> np.ndarray:
    """Parse cells that are known to be valid numbers into floats, ignoring their signs and units.

    `decimal` is the decimal mark. `characters` must hold every character other than a digit that
    occurs in the cells.
    """
    if around := "".join(characters - set("0123456789.,")):
        text = pc.utf8_trim(text, around)
    for separator in characters & set(f"{_GROUPING}.,") - {decimal}:
        text = pc.replace_substring(text, separator, "")
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
