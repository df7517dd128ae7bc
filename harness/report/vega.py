"""Use vl-convert to export charts as files, and to bundle the script that draws them in a page.

It runs in a process of its own, because under a limit on address space (`ulimit -v`) its
JavaScript engine aborts whichever process it is in.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from outsample.data_contracts.errors import InputError
from outsample.data_contracts.sources.folders import cache_folder


def export(specs: Mapping[Path, Mapping[str, Any]], theme: Mapping[str, Any]) -> None:
    """Write each specification as PNG, SVG or PDF, by its path's ending."""
    if specs:
        _in_child({"theme": theme, "files": {str(path): spec for path, spec in specs.items()}})


@cache
def script() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as one script, or "" if it cannot be built here.

    Building it takes seconds, so it is stored in `__pycache__`, or else in the user's cache.
    """
    name = f"vega-{version('vl-convert-python')}.js"
    cache_paths = [Path(__file__).parent / "__pycache__" / name, cache_folder() / name]
    for path in cache_paths:
        with suppress(OSError):
            return path.read_text(encoding="utf-8")
    try:
        bundle = _in_child(None)
    except InputError:
        return ""
    for path in cache_paths:
        temporary = path.with_suffix(f".{uuid4().hex}.part")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                temporary.write_bytes(bundle)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
            break
    return bundle.decode()


def _in_child(request: object) -> bytes:
    """Run the chart renderer in a new process, and return its standard output.

    `request` has a `theme` and the `files` to write, as Vega-Lite specifications by path. If it is
    None, the output is the JavaScript bundle that draws charts in a page.
    """
    # -P: a user's own json.py in the working folder must not be imported.
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps(request).encode(),
        capture_output=True,
    )
    if child.returncode < 0:
        raise InputError(
            f"The chart renderer stopped with signal {-child.returncode}. "
            "It cannot start under a limit on address space: see `ulimit -v`."
        )
    if child.returncode:
        raise InputError(f"Cannot draw the charts: {child.stderr.decode(errors='replace').strip()}")
    return child.stdout


def _serve(request: Any) -> None:
    """Write the requested chart files, or print the JavaScript bundle if the request is None."""
    import vl_convert

    if request is None:
        sys.stdout.buffer.write(vl_convert.javascript_bundle().encode())  # type: ignore[call-arg]
        return
    options = {"config": request["theme"], "allowed_base_urls": []}
    for name, spec in request["files"].items():
        if name.endswith(".svg"):
            content = vl_convert.vegalite_to_svg(spec, **options).encode()
        elif name.endswith(".pdf"):
            content = vl_convert.vegalite_to_pdf(spec, **options)
        else:
            content = vl_convert.vegalite_to_png(spec, scale=2, **options)
        Path(name).write_bytes(content)


if __name__ == "__main__":
    try:
        _serve(json.load(sys.stdin.buffer))
    except (OSError, ValueError) as error:
        sys.exit(str(error))
