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
    """Run a command, and return its exit code.

    That is 0 when done, 1 if a cell failed or a check found something, and 2 for bad input or
    usage.
    """
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        with _without_garbage_collection() if argv is None else nullcontext():
            command = import_module(f"outsample.cli.{arguments.command}")
        return command.main(arguments)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (InputError, OSError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        return BAD_INPUT


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Speed up imports by pausing garbage collection, then exempting existing objects from it.

    Imported libraries live as long as the process, so scanning them for garbage is wasted work.
    Doing so during the imports and again at exit makes a short command a third slower.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)
