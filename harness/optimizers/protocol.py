"""What an optimizer is given and must return. The harness owns the loop and the budget."""

from typing import Protocol

from outsample.models.protocols import Floats


class Optimizer(Protocol):
    """Propose points and learn from their losses: the loop calls `ask` and `tell` in turn.

    An optimizer is built as `cls(space, budget, seed, **settings)`. `budget` counts evaluations.
    All randomness must derive from `seed`.
    """

    def ask(self) -> Floats:
        """Return points of the unit cube, as batch × `space.dimensions`. Batch sizes may vary."""

    def tell(self, losses: Floats, /) -> None:
        """Take one loss per point of the last batch. Lower is better, and a failure is +inf.

        This is not called for a last batch that the budget cuts short.
        """
