"""Guess whether a column holds times or row numbers, and find labels that are spelled two ways."""

import re
import unicodedata

import numpy as np
import pandas as pd

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.time.parse import parse_times

TIME_WORDS = r"date|datetime|time|timestamp|period|year|yr|quarter|month|week|day|ds"
STAMP_WORDS = r"date|datetime|time|timestamp|ts|epoch|unix|created|updated"
SAMPLE = 2_000
MOST_LABELS = 100_000
"""The most distinct labels that a column may have and still be checked for misspellings.

A column with more holds generated keys, which nobody typed.
"""


def holds_dates(values: pd.Series) -> bool:
    """Tell whether a column holds datetimes, or text that reads as dates."""
    if values.dtype.kind != "O":
        return values.dtype.kind == "M"
    return time_rank(values.iloc[:: len(values) // SAMPLE + 1]) == 3


def is_row_number(values: pd.Series) -> bool:
    """Tell whether a column is row numbers: unique integers, unnamed or named like `id`."""
    unnamed = re.fullmatch(r"column 1|unnamed: ?0|index|id|row|#|no\.?", str(values.name), re.I)
    return bool(unnamed) and values.dtype.kind in "iu" and values.is_unique


def spelling_variants(labels: pd.Index) -> list[str]:
    """Find the first two labels that differ only in case, width, spacing or a final full stop.

    The list is empty if there are none.
    """
    if labels.dtype.kind != "O" or len(labels) > MOST_LABELS:
        return []
    seen: dict[str, str] = {}
    for label in map(str, labels.tolist()):
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
        if seen.setdefault(plain, label) != label:
            return [seen[plain], label]
    return []


def time_rank(values: pd.Series) -> int:
    """Score how much a column looks like a time column, from 0 (not at all) to 3.

    Dates score 3, years 2, and other consecutively numbered periods 1.
    """
    name, distinct = str(values.name), values.dropna().drop_duplicates()
    if len(distinct) < 2 or values.dtype.kind == "b":
        return 0
    if values.dtype.kind == "M":
        return 3
    named = is_named(name, TIME_WORDS)
    if values.dtype.kind in "iuf":
        consecutive = bool((np.diff(np.sort(distinct)) == 1).all()) and len(distinct) > 4
        if distinct.between(1700, 2200).all() and (named or consecutive):
            return 2
        if is_named(name, STAMP_WORDS) and _are_unix_times(distinct):
            return 3
        if not re.fullmatch(f"{TIME_WORDS}|t", name, re.I):
            if not is_named(name, "date|datetime|timestamp"):
                return 0
            consecutive = False
    else:
        consecutive = False
        if not _head_matches(distinct, r"\d"):
            return 0
    try:
        times = parse_times(distinct.head(500).to_frame(), [name], "")
    except InputError:  # Such as dates that could be day or month first.
        return 3 if named and _head_matches(distinct, r"\d[-/.]\d+[-/.]") else 0
    return 3 if times.dtype.kind == "M" else int(consecutive)


def _head_matches(values: pd.Series, pattern: str) -> bool:
    """Tell whether each of the first 20 values contains the regular expression."""
    return bool(values.head(20).astype(str).str.contains(pattern).all())


def _are_unix_times(numbers: pd.Series) -> bool:
    """Tell whether all are Unix times from 1989 to 2039, in seconds or down to nanoseconds."""
    return any(numbers.between(6e8 * unit, 2.2e9 * unit).all() for unit in (1, 1e3, 1e6, 1e9))


def is_named(name: str, words: str) -> bool:
    """Tell whether a column name contains one of `words` as a whole word.

    `words` is a regular expression such as `date|time`. Case is ignored, and snake_case and
    camelCase are split into words.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).casefold()
    return bool(re.search(rf"\b({words})\b", spaced))
