"""A least-recently-used cache in a plain dict."""

from collections.abc import Callable
from typing import Any, TypeVar

Built = TypeVar("Built")


def cached(store: dict[Any, Built], key: Any, make: Callable[[], Built], most: int) -> Built:
    """Give the stored value, or make and store it. Only the `most` values used last are kept."""
    value = store[key] = store.pop(key) if key in store else make()
    if len(store) > most:
        del store[next(iter(store))]
    return value
