"""The `outsample` command. A command's module is imported only when it runs."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from outsample.cli.arguments import parse
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import printable

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """0 when done, 1 if a cell failed or a check found something, 2 for bad input or usage."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        with _uncollected() if argv is None else nullcontext():
            command = import_module(f"outsample.cli.{arguments.command}")
        return command.main(arguments)
    except InputError as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        return BAD_INPUT


@contextmanager
def _uncollected() -> Iterator[None]:
    """Libraries live as long as the process. Searching them for garbage, as they load and again
    at the exit, would only slow a short command."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)
