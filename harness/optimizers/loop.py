"""The one loop that runs every optimizer, so that all spend exactly the same budget."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outsample.data_contracts.errors import InputError
from outsample.models.protocols import Floats
from outsample.optimizers.protocol import Optimizer
from outsample.optimizers.space import Codes, Space


@dataclass(frozen=True)
class Trace:
    """The distinct candidates of one search, in the order in which they were first asked for."""

    codes: Codes
    losses: Floats
    """+inf for a failure."""
    first: NDArray[np.int64]
    """The evaluation at which each was first asked for, counting from 1."""
    counts: NDArray[np.int64]
    """How often each was asked for. The sum is the budget."""

    @property
    def best(self) -> int:
        """The row with the lowest loss, the earliest if they tie. Its loss is inf if all failed."""
        return int(self.losses.argmin())

    def convergence(self) -> Floats:
        """The lowest loss so far, after each evaluation of the budget."""
        curve = np.full(self.counts.sum(), np.inf)
        curve[self.first - 1] = self.losses
        return np.minimum.accumulate(curve)


def minimise(
    optimizer: Optimizer, space: Space, loss: Callable[[Codes], Floats], budget: int
) -> Trace:
    """Spend exactly `budget` evaluations. A repeated candidate counts, but is not evaluated again.

    `loss` gets the distinct new candidates of a batch, if there are any, and returns a number for
    each. NaN and both infinities are failures, and score +inf.
    """
    check_budget(budget)
    # On batches of 30, a dict of bytes is as fast as a NumPy table of integer keys, and it suits
    # every space.
    rows: dict[bytes, int] = {}
    asked: list[int] = []
    found: list[Codes] = []
    losses = np.empty(budget)
    while (left := budget - len(asked)) > 0:
        points = _ask(optimizer, space)
        codes = space.codes(points[:left])
        known = len(rows)
        batch = [rows.setdefault(key, len(rows)) for key in keys(codes)]
        asked += batch
        if len(rows) > known:
            if len(rows) - known < len(batch):
                places = {row: place for place, row in enumerate(batch) if row >= known}
                codes = codes.take(list(places.values()), axis=0)
            found.append(codes)
            losses[known : len(rows)] = _evaluate(loss, codes)
        if len(points) <= left:
            optimizer.tell(losses.take(batch))
    # Rows are numbered as they first appear, so each is a new maximum then.
    order = np.array(asked, dtype=np.int64)
    first = np.flatnonzero(np.diff(np.maximum.accumulate(order), prepend=-1)) + 1
    return Trace(np.concatenate(found), losses[: len(rows)].copy(), first, np.bincount(order))


def check_budget(budget: int) -> None:
    if isinstance(budget, bool) or not isinstance(budget, int | np.integer) or budget < 1:
        raise InputError(f"The budget is {budget!r}. Give a whole number of evaluations from 1 up.")


def keys(codes: Codes) -> list[bytes]:
    """A hashable key for each row."""
    return np.frombuffer(codes.tobytes(), f"V{codes.itemsize * codes.shape[1]}").tolist()


def _ask(optimizer: Optimizer, space: Space) -> Floats:
    answer = optimizer.ask()
    try:
        points = np.asarray(answer, dtype=np.float64)
    except (TypeError, ValueError):
        fault = f"a {type(answer).__name__} that is not an array of numbers"
    else:
        if points.ndim != 2 or points.shape[1] != space.dimensions or not len(points):
            fault = "None" if answer is None else f"an array of shape {points.shape}"
        # Several times faster than min and max on a small array. Both find a NaN.
        elif points.item(points.argmin()) >= 0 and points.item(points.argmax()) <= 1:
            return points
        else:
            fault = f"the coordinate {points[~((points >= 0) & (points <= 1))][0]}"
    raise InputError(
        f"{type(optimizer).__name__}.ask() returned {fault}. Return an array of shape "
        f"(batch, {space.dimensions}) with at least one row, and every number from 0 to 1."
    )


def _evaluate(loss: Callable[[Codes], Floats], codes: Codes) -> Floats:
    # The trace keeps these very rows.
    codes.setflags(write=False)
    values = np.asarray(loss(codes), dtype=np.float64)
    if values.shape != (len(codes),):
        raise ValueError(
            f"The loss returned shape {values.shape} for {len(codes)} candidates. "
            "Return one number for each."
        )
    return np.where(np.isfinite(values), values, np.inf)
