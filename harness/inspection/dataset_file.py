"""Write a dataset as a commented YAML file, with a column contract drawn from its profile."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import yaml

from outsample.config.validate import defaults
from outsample.data_contracts.columns import key_columns
from outsample.data_contracts.dataset import Column, Dataset
from outsample.data_contracts.wording import printable
from outsample.inspection.profile import ColumnProfile, Profile
from outsample.inspection.report import column_range

# Each key that is always shown, with an example for when it is not set, and its meaning.
KEYS: dict[str, tuple[Any, str]] = {
    "about": ("", "one line, for `outsample list`"),
    "target": ([], "the column to predict"),
    "time": ([], "without it, each row is estimated from its own columns"),
    "group": ([], "the column that names each series or subject"),
    "features": ([], "the columns to learn from; unless set, all the others"),
    "drop": ([], "columns to leave out"),
    "known": ([], "columns that are known in advance, such as holidays"),
    "static": ([], "columns that are constant within each series"),
    "delay": ({}, "by column, the periods until a value is published"),
    "filter": ({}, "by column, the rows to keep: a value, a list, or min, max and not"),
    "gaps": (False, "refuse a missing period"),
    "horizon": (1, "how many periods ahead; 0 estimates each row from its own columns"),
    "learn": ("level", "level, change or growth; unless set, change"),
}
MARGIN = 10


def dataset_yaml(profile: Profile, guesses: Mapping[str, Sequence[str]]) -> str:
    """Return the text of a commented YAML config for the profiled dataset.

    `guesses` has the columns guessed for keys such as `time`. A guess that the dataset does not use
    is written as a commented-out line.
    """
    values, default_values = asdict(profile.dataset), defaults(Dataset)
    values["read"] = _changed(values["read"], default_values["read"])
    if values["source"]:
        values["source"].pop("_folders_", None)
    changed = _changed(values, default_values | {"read": {}})
    lines = ["# Written by `outsample inspect`. To set a key, remove the # before it."]
    first = ["about", "credit", "path", "source", "read"]
    for key in dict.fromkeys([*first, *KEYS, *changed]):
        example, meaning = KEYS.get(key, (None, ""))
        prefix = "A GUESS: " if key in guesses else ""
        comment = f"  # {prefix}{meaning}" if meaning else ""
        if key in changed and key not in ("name", "columns"):
            lines.append(f"{key}: {_flow(changed[key])}{comment}")
        elif key in KEYS:
            lines.append(f"# {key}: {_flow(guesses.get(key, example))}{comment}")
    if codes := sorted({code for column in profile.columns.values() for code in column.codes}):
        read = values["read"] | {"missing": [*profile.dataset.read.missing, *codes]}
        lines += [
            "",
            f"# {_flow(codes)} may stand for missing. Settle it with one of these:",
            f"# read: {_flow(read)}",
            f"# accept: {_flow([*profile.dataset.accept, *codes])}",
        ]
    if rules := list(_rules(profile)):
        lines += [
            "",
            "# The contract, checked on every run: type (number, integer or text), min, max,",
            "# choices and nullable. Ranges start wide, to catch a slip of unit. Narrow them.",
            "columns:",
            *rules,
        ]
    return "\n".join(lines) + "\n"


def _changed(values: Mapping[str, Any], unset: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` that differ from their defaults, which `unset` holds.

    A key that has no default is left out.
    """
    return {
        key: value
        for key, value in values.items()
        if key in unset and (list(value) if isinstance(value, tuple) else value) != unset[key]
    }


def _rules(profile: Profile) -> Iterator[str]:
    """Yield a YAML line for each column that has a contract rule, declared or proposed."""
    dataset = profile.dataset
    for name, column in profile.columns.items():
        inputs = profile.columns if dataset.features is None else dataset.features
        used = name in inputs or name in (*dataset.target, *dataset.known, *dataset.static)
        if name in dataset.columns:
            rule = dataset.columns[name]
        elif used and name not in (*key_columns(dataset), *dataset.drop, *profile.sheet.problems):
            rule = _rule(column, dataset)
        else:
            continue
        if keys := _changed(asdict(rule), defaults(Column)):
            seen = " ".join(printable(column_range(column)).split())
            yield f"  {_quoted(name)}: {_flow(keys)}  # seen: {seen}"


def _rule(column: ColumnProfile, dataset: Dataset) -> Column:
    """Propose a contract rule for a column: its type and, for numbers, a range of allowed values.

    The rule is loose on purpose, so that future data still passes. The range is symmetric about
    zero and much wider than the values seen, and missing values are allowed.
    """
    if column.kind == "text":
        # A column that is declared text is read as it stands, missing-value codes included.
        return Column() if dataset.read.missing or column.name in dataset.target else Column("text")
    if column.kind != "number":
        return Column()
    size = max(abs(float(column.low)), abs(float(column.high)))
    if column.low == column.high or size > 1e300:
        return Column("number")
    limit = 10.0 ** math.ceil(math.log10(MARGIN * max(size, 1)))
    return Column("number", -limit, limit)


def _flow(value: Any) -> str:
    """Format a value as one line of YAML, which Hydra reads back as the same value."""
    if isinstance(value, Mapping):
        pairs = (f"{_quoted(key)}: {_flow(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str):  # OmegaConf would fill in ${…}, though not in a key.
        return _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", value))
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
    return yaml.safe_dump([int(value) if whole else value]).removeprefix("- ").strip()


def _quoted(text: Any) -> str:
    """Format a key or string as YAML, in quotes unless it is a word that reads back as itself."""
    if not isinstance(text, str):
        return _flow(text)
    if re.fullmatch(r"[A-Za-z_][\w.]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()
