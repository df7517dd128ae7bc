"""How a peer's script is called and timed. Peers import this, so the standard library only."""

import json
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

ROUNDS, SECONDS = 15, 1.0
"""The fastest way is repeated until it has had that many rounds, or that much time."""


def serve(work: Callable[..., Any]) -> None:
    """In the folder that the command line names, turn job.json into result.json."""
    os.chdir(sys.argv[1])
    warnings.simplefilter("ignore")
    result = work(**json.loads(Path("job.json").read_text()))
    Path("result.json").write_text(json.dumps(result))


def clocked(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def fastest(ways: dict[str, Callable[..., Any]]) -> dict[str, Any]:
    """The name, result and median seconds of the fastest way to do one thing.

    Each is first called with `warm_up=True`, to load its code and start its pool on little work.
    One that is then far behind on that little work gets no full run.
    """
    probes = {}
    for name, way in ways.items():
        way(warm_up=True)
        probes[name] = clocked(partial(way, warm_up=True))[1]
    hopeless = 3 * min(probes.values()) + 0.1
    tried = {name: clocked(way) for name, way in ways.items() if probes[name] < hopeless}
    best = min(tried, key=lambda name: tried[name][1])
    result, *times = tried[best]
    while len(times) < ROUNDS and sum(times) < SECONDS:
        times.append(clocked(ways[best])[1])
    return {"way": best, "result": result, "seconds": statistics.median(times)}
