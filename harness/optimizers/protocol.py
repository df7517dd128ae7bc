"""What an optimizer is given and must return. The harness owns the loop and the budget."""

from typing import Protocol

from outsample.models.protocols import Floats


class Optimizer(Protocol):
    """Built as `cls(space, budget, seed, **settings)`; then `ask` and `tell` alternate.

    `budget` counts evaluations. All randomness must derive from `seed`.
    """

    def ask(self) -> Floats:
        """Batch × `space.dimensions` points of the unit cube. Batches may differ in size."""

    def tell(self, losses: Floats, /) -> None:
        """One loss per point last asked for. Lower is better, and a failure is +inf.

        A last batch that the budget cuts short is not told.
        """
