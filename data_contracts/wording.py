"""Format the lists, counts and suggestions that all messages share."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any


def listed(items: Sequence[Any] | Any, most: int = 6) -> str:
    """Join the first `most` items of a sequence or array in words: `3, 5, 8 and 12 more`."""
    shown = [str(item) for item in items[:most]]
    if len(items) > most:
        shown.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, singular or plural: `1 row`, `1,200 rows`."""
    return f"{count:,} {noun}" + ("" if count == 1 or noun.endswith("s") else "s")


def suggest(typed: object, choices: Iterable[object], otherwise: str = "") -> str:
    """Write a sentence that offers the near matches of a mistyped name.

    If there are none, give `otherwise`, or by default a sentence with the choices.
    """
    names = {str(choice).casefold(): f'"{choice}"' for choice in choices}
    word = str(typed).casefold()
    matches = get_close_matches(word, names, cutoff=0.6) or [name for name in names if word in name]
    if matches:
        return f"Did you mean {' or '.join(names[name] for name in matches[:3])}?"
    if otherwise or not names:
        return otherwise
    return f"Choose from {listed(list(names.values()), most=20)}."


def printable(text: object) -> str:
    """Replace the control characters in a user's text with `?`, so that it is safe to print."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", str(text))


def describe_error(error: BaseException | None) -> str:
    """Format an exception's type and message as one line of at most 500 characters."""
    message = " ".join(str(error).split("Stack trace:")[0].split())
    return f"{type(error).__name__}: {message}"[:500]
