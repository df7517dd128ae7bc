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
    """The result of a search: its distinct candidates, in the order they were first proposed."""

    codes: Codes
    """The candidates encoded as numbers, a row each. `Space.candidate` decodes a row."""
    losses: Floats
    """Each candidate's loss, or +inf if it failed."""
    first: NDArray[np.int64]
    """The evaluation at which each candidate was first proposed, counting from 1."""
    counts: NDArray[np.int64]
    """How often each candidate was proposed. The sum is the budget."""

    @property
    def best(self) -> int:
        """The index of the candidate with the lowest loss, or of the earliest if several tie.

        If every candidate failed, its loss is inf.
        """
        return int(self.losses.argmin())

    def convergence(self) -> Floats:
        """Return the lowest loss so far, after each evaluation of the budget."""
        curve = np.full(self.counts.sum(), np.inf)
        curve[self.first - 1] = self.losses
        return np.minimum.accumulate(curve)


def minimise(
    optimizer: Optimizer, space: Space, loss: Callable[[Codes], Floats], budget: int
) -> Trace:
    """Run an optimizer's ask-and-tell loop for exactly `budget` evaluations.

    Args:
        optimizer: Proposes batches of points in the unit cube, and is told their losses.
        space: Turns those points into candidates.
        loss: Gets the candidates of a batch that have not been tried yet, encoded as numbers with
            a row each. Returns a loss for each. NaN and both infinities are failures, and score
            +inf. It is not called for a batch that has no new candidate.
        budget: The number of evaluations. A repeated candidate counts, but is not evaluated again.

    Returns:
        Every distinct candidate and its loss. The best is `trace.codes[trace.best]`.
    """
    check_budget(budget)
    # On batches of 30, a dict of bytes is as fast as a NumPy table of integer keys, and it suits
    # every space.
    rows: dict[bytes, int] = {}
    proposed_rows: list[int] = []
    new_codes: list[Codes] = []
    losses = np.empty(budget)
    while (remaining := budget - len(proposed_rows)) > 0:
        points = _ask(optimizer, space)
        codes = space.codes(points[:remaining])
        seen = len(rows)
        batch = [rows.setdefault(key, len(rows)) for key in keys(codes)]
        proposed_rows += batch
        if len(rows) > seen:
            if len(rows) - seen < len(batch):
                places = {row: place for place, row in enumerate(batch) if row >= seen}
                codes = codes.take(list(places.values()), axis=0)
            new_codes.append(codes)
            losses[seen : len(rows)] = _evaluate(loss, codes)
        if len(points) <= remaining:
            optimizer.tell(losses.take(batch))
    # Rows are numbered as they first appear, so each is a new maximum then.
    order = np.array(proposed_rows, dtype=np.int64)
    first = np.flatnonzero(np.diff(np.maximum.accumulate(order), prepend=-1)) + 1
    return Trace(np.concatenate(new_codes), losses[: len(rows)].copy(), first, np.bincount(order))


def check_budget(budget: int) -> None:
    """Raise `InputError` unless the budget is a whole number from 1 up."""
    if isinstance(budget, bool) or not isinstance(budget, int | np.integer) or budget < 1:
        raise InputError(f"The budget is {budget!r}. Give a whole number of evaluations from 1 up.")


def keys(codes: Codes) -> list[bytes]:
    """Return a hashable key for each candidate, so that repeats can be recognised.

    `codes` holds the candidates encoded as numbers, a row each. Equal rows get equal keys.
    """
    return np.frombuffer(codes.tobytes(), f"V{codes.itemsize * codes.shape[1]}").tolist()


def _ask(optimizer: Optimizer, space: Space) -> Floats:
    """Ask the optimizer for a batch, and check that it is made of points in the unit cube."""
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
    """Call `loss`, check that it returns a number per candidate, and turn failures into +inf."""
    # The trace keeps this same array, so the loss must not change it.
    codes.setflags(write=False)
    values = np.asarray(loss(codes), dtype=np.float64)
    if values.shape != (len(codes),):
        raise ValueError(
            f"The loss returned shape {values.shape} for {len(codes)} candidates. "
            "Return one number for each."
        )
    return np.where(np.isfinite(values), values, np.inf)
