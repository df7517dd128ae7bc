"""Read a claim from YAML: the figures that a paper prints, and the protocol that it states.

A claim is only data. It cannot name a class or a function, so reading one runs no code.
"""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import NonNegativeInt

from outsample.audit.checks.printed import LABELS, Assumption, PrintedTable, Sizes, Target
from outsample.config.catalog import Catalog
from outsample.config.validate import typed
from outsample.data_contracts.dataset import Names, as_list
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import listed, suggest

FORMAT = 1
TEMPLATE = Path(__file__).parent / "templates" / "claim.yaml"
_EMPTY = ("", "~", "null")


@dataclass(frozen=True)
class Data:
    """The data that the audited paper used, and the roles of its columns."""

    dataset: str | None = None
    """The name of a dataset that is configured in conf/dataset."""
    file: str | None = None
    """The data file as published. If `dataset` is also given, it is used only to count rows."""
    sheet: str | None = None
    target: Names = ()
    time: Names = ()
    group: Names = ()
    features: Names = ()
    drop: Names = ()
    known: Names = ()
    measured_with_target: Names = ()
    """Input columns that the paper says come from the same measurement as the target."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Any other keys of a dataset, such as `lags`, `learn` and `start`."""


@dataclass(frozen=True)
class ReplayModel:
    """The model, settings and hyperparameter search that rerun one row of a paper's results."""

    model: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    optimizer: str = "none"
    search: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class StatedLeaks:
    """Whether the paper says that it has each leak. A field is None if the paper does not say."""

    future_targets: bool | None = None
    preprocessing: bool | None = None
    selection: bool | None = None
    no_test_set: bool | None = None


@dataclass(frozen=True)
class Protocol:
    """How the paper validated its models. `models` is keyed by the row labels of its results."""

    validation: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings of the validation scheme."""
    leaks: StatedLeaks = field(default_factory=StatedLeaks)
    models: dict[str, ReplayModel] = field(default_factory=dict)
    sequence_models: Names = ()
    """The models that read rows as a sequence in time."""


@dataclass(frozen=True)
class Claim:
    """The figures that a paper prints, with the data and the protocol that it describes.

    templates/claim.yaml shows how to write one.
    """

    format: NonNegativeInt = FORMAT
    about: str = ""
    source: str = ""
    generalises_to: Literal["new_rows", "new_groups", "new_periods"] | None = None
    samples: Sizes = field(default_factory=Sizes)
    target: Target = field(default_factory=Target)
    data: Data = field(default_factory=Data)
    protocol: Protocol = field(default_factory=Protocol)
    tables: dict[str, PrintedTable] = field(default_factory=dict)
    lift: tuple[Assumption, ...] = ()
    """The audit's default assumptions, such as `one_test_set`, that are off for every table."""


def find_claim(name: str, catalog: Catalog) -> Path:
    """Find a claim's YAML file, given its path or its name in conf/claim."""
    path = Path(name).expanduser()
    names = catalog.names("claim")
    if path.is_file():
        return path
    if name in names:
        return catalog.file("claim", name)
    near = suggest(name, [*names, *map(str, path.parent.glob("*.y*ml"))])
    raise InputError(
        f'There is no claim "{name}". {near} `outsample audit --template FILE` starts a new one.'
    )


def read_claim(path: Path) -> Claim:
    try:
        return parse_claim(path.read_bytes())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_claim(text: str | bytes) -> Claim:
    """Parse and validate a claim's YAML.

    Every scalar is read as text, so that a figure keeps its trailing zeros.
    """
    try:
        node = yaml.compose(text, yaml.BaseLoader)
        values = _from_node(node, set()) if node else {}
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"This is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise InputError("A claim holds keys and values. For a table of data, use --data.")
    if typed(NonNegativeInt, values.get("format", FORMAT), "format") > FORMAT:
        raise InputError(f"Format {values['format']} is from a later release. Upgrade outsample.")
    for holder in (values, *_mapping(values, "tables").values()):
        if isinstance(holder, dict) and "lift" in holder:
            holder["lift"] = as_list(holder["lift"])
    models = _mapping(_mapping(values, "protocol"), "models")
    models |= {label: {"model": name} for label, name in models.items() if isinstance(name, str)}
    _check_scores(_mapping(values, "tables"))
    claim: Claim = typed(Claim, values, "")
    _check_names(claim)
    tables = {name: replace(t, lift=(*claim.lift, *t.lift)) for name, t in claim.tables.items()}
    return replace(claim, tables=tables)


def write_template(path: Path) -> None:
    try:
        with path.open("xb") as file:
            file.write(TEMPLATE.read_bytes())
    except FileExistsError:
        raise InputError(f"{path} already exists. Give the template another name.") from None


def pair_of(name: str) -> list[str]:
    """Split the name of a significance test, `A vs B`, into the labels of the two models."""
    return re.split(r" vs\.? ", name)


def parse_settings(values: Any) -> Any:
    """Convert the text in nested settings back into numbers, booleans and None."""
    if isinstance(values, dict):
        return {key: parse_settings(value) for key, value in values.items()}
    if isinstance(values, list):
        return [parse_settings(value) for value in values]
    try:
        value = json.loads(values)
    except (TypeError, ValueError, RecursionError):
        return values
    return values if isinstance(value, dict | list | str) else value


def _from_node(node: yaml.Node, seen: set[int], in_settings: bool = False) -> Any:
    """Convert a YAML node into dicts, lists and text, leaving out keys with empty values.

    It refuses aliases, repeated keys, keys such as `_target_` that name code, and numbers such as
    `1,234` that YAML has split at the comma. `seen` holds the IDs of the nodes visited.
    `in_settings` says that the node is under a `settings` key, where a null is kept.
    """
    where = f"line {node.start_mark.line + 1}"
    if id(node) in seen:
        raise InputError(f"The value on {where} is reused through an alias. Write it out.")
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_from_node(item, seen, in_settings) for item in node.value]
    values: dict[str, Any] = {}
    for key_node, value in node.value:
        key = _from_node(key_node, seen)
        where = f"line {key_node.start_mark.line + 1}"
        if not isinstance(key, str) or key in values:
            raise InputError(f'The key "{key}" on {where} must be text, and appear only once.')
        if re.fullmatch(r"_\w+_", key):
            raise InputError(
                f"A claim cannot name code, as {key} does on {where}. Describe your model in "
                "conf/model, and give its name."
            )
        values[key] = _from_node(value, seen, in_settings or key == "settings")
    for key in values:
        if values[key] == "" and re.fullmatch(r"\d[\d.]*", key):
            raise InputError(
                f'A comma cuts a number short before "{key}", near {where}. Write decimals with '
                "a point, and leave out the commas between thousands."
            )
    empty = ("",) if in_settings else _EMPTY
    return {key: value for key, value in values.items() if value not in empty}


def _mapping(values: dict[str, Any], key: str) -> dict[str, Any]:
    """Return `values[key]` if it is a dict, or else {}. Later validation reports a wrong type."""
    return values[key] if isinstance(values.get(key), dict) else {}


def _check_scores(tables: dict[str, Any]) -> None:
    """Raise an InputError if a claim's tables name a score that the audit does not know.

    An unsupported score such as MAPE is refused here. A name that only has a known score's letters
    in another order or case, such as RSME, is let through, so that later validation can report it
    as a typo.
    """
    known = [sorted(score) for score in LABELS]
    for name in tables:
        rows = _mapping(_mapping(tables, name), "rows")
        for key in (key for row in rows for key in _mapping(rows, row)):
            if sorted(key.lower()) not in known:
                scores = listed(list(LABELS), len(LABELS))
                raise InputError(
                    f'{name} has a score "{key}". The audit knows {scores}. Leave any other out.'
                )


def _check_names(claim: Claim) -> None:
    """Raise an InputError if a claim's row labels or settings are inconsistent.

    The row labels used by its models, SHAP values and significance tests must be in its tables of
    results, and each row to rerun must name a model. The data's source and the leaks have fields of
    their own, and may not be given under `settings`.
    """
    rows = [label for table in claim.tables.values() for label in table.rows]
    for label, entrant in claim.protocol.models.items():
        if not entrant.model:
            raise InputError(f"protocol.models.{label} needs a model, such as `model: ridge`.")
        if rows and label not in rows:
            raise InputError(f'protocol.models names no row "{label}". {suggest(label, rows)}')
    for name, table in claim.tables.items():
        for label in (label for label in table.shap if label not in table.rows):
            raise InputError(f'{name} has no row "{label}". {suggest(label, table.rows)}')
        for test in table.tests:
            if len(pair := pair_of(test)) != 2:
                raise InputError(f'{name}: name the test "{test}" by two rows, as in "A vs B".')
            for label in (label for label in pair if label not in table.rows):
                raise InputError(f'{name} has no row "{label}". {suggest(label, table.rows)}')
    for key in claim.data.settings.keys() & {"source", "path", "name"}:
        raise InputError(f"data.settings cannot set {key}. Give data.file or data.dataset.")
    if "leaks" in claim.protocol.settings:
        raise InputError("State leaks under protocol.leaks, as in `preprocessing: true`.")
