"""A least-recently-used cache in a plain dict."""

from collections.abc import Callable
from typing import Any, TypeVar

Built = TypeVar("Built")


def cached(store: dict[Any, Built], key: Any, make: Callable[[], Built], most: int) -> Built:
    """Return `store[key]`, first computing it with `make()` if it is absent.

    `most` is the size of the cache: beyond it, the least recently used entry is dropped.
    """
    value = store[key] = store.pop(key) if key in store else make()
    if len(store) > most:
        del store[next(iter(store))]
    return value
