"""A small memory of what was built last."""

from collections.abc import Callable
from typing import Any, TypeVar

Built = TypeVar("Built")


def kept(store: dict[Any, Built], key: Any, make: Callable[[], Built], most: int) -> Built:
    """The stored value, or a new one. Only the `most` last used stay, so memory does not grow."""
    value = store[key] = store.pop(key) if key in store else make()
    if len(store) > most:
        del store[next(iter(store))]
    return value
