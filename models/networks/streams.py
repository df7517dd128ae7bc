"""Derive independent random streams from one fit's seed."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

WEIGHTS, ORDER, DROPOUT = range(3)


def stream(seed: int, purpose: int) -> np.random.Generator:
    """Return the seed's generator for one purpose: `WEIGHTS`, `ORDER` or `DROPOUT`."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose,)))


@contextmanager
def seeded(seed: int, purpose: int = WEIGHTS) -> Iterator[None]:
    """Seed torch's global random generator, and restore its state on exit.

    `purpose` (`WEIGHTS`, `ORDER` or `DROPOUT`) picks one of the seed's independent random streams.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(stream(seed, purpose).integers(2**63)))
        yield
