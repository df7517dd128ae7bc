"""Write an optimizer as a generator that yields points and is sent their losses."""

import inspect
from collections.abc import Callable, Generator
from functools import wraps
from typing import Any, ParamSpec

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest
from outsample.models.protocols import Floats
from outsample.optimizers.loop import check_budget
from outsample.optimizers.protocol import Optimizer

Steps = Generator[Floats, Floats, None]
Arguments = ParamSpec("Arguments")


class Stepper:
    """Wrap an endless generator as an `Optimizer`, with `ask` and `tell`."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._points = next(steps)

    def ask(self) -> Floats:
        return self._points

    def tell(self, losses: Floats, /) -> None:
        self._points = self._steps.send(losses)


def optimizer(algorithm: Callable[Arguments, Steps]) -> Callable[Arguments, Optimizer]:
    """Decorate a generator function of `(space, budget, seed, **settings)` as an optimizer.

    Calling the result checks the budget and the settings' names, and builds an `Optimizer`.
    """
    signature = inspect.signature(algorithm)

    @wraps(algorithm)
    def build(*args: Arguments.args, **settings: Arguments.kwargs) -> Optimizer:
        for name in settings:
            if name not in signature.parameters:
                hint = suggest(name, list(signature.parameters)[3:]) or "It takes none."
                raise InputError(f'Optimizer {algorithm.__name__} has no setting "{name}". {hint}')
        check_budget(signature.bind(*args, **settings).arguments["budget"])
        return Stepper(algorithm(*args, **settings))

    return build


def check(low: float, high: float, *, whole: bool = False, **settings: Any) -> None:
    """Raise `InputError` unless every setting is a number from `low` to `high`, inclusive.

    If `whole` is true, each must also be an integer.
    """
    for name, value in settings.items():
        is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
        if not (is_number and low <= value <= high):
            noun = "whole number" if whole else "number"
            raise InputError(
                f"optimizer.{name} is {value!r}. Give a {noun} from {low:,} to {high:,}."
            )
