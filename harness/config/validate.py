"""Validate config values against dataclasses and constructors, and suggest fixes for typos."""

import dataclasses
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from inspect import Parameter
from typing import Any, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError

from outsample.components import SEED_SETTINGS, Component, parameters
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.wording import suggest
from outsample.specs import is_torch_module

BUILT = ("name", "component", "members", "proxy", "selector", "option", "suffix")
"""The fields of `Model`, `Optimizer` and the like that the harness sets, and a config does not."""
_RULES = ConfigDict(extra="forbid", coerce_numbers_to_str=True, arbitrary_types_allowed=True)


def typed(kind: Any, values: Any, where: str) -> Any:
    """Validate `values` as the dataclass or annotation `kind`, and return the converted result.

    `where` is their config key, for the message of the `InputError`.
    """
    try:
        return _adapter(kind).validate_python((values,))[0]
    except ValidationError as invalid:
        raise InputError("\n".join(_sentences(kind, values, where, invalid))) from None


@cache
def defaults(kind: Any) -> dict[str, Any]:
    """Return a dataclass's default values as plain dicts and lists, as if read from YAML.

    The result is cached, so callers must not modify it.
    """
    values: dict[str, Any] = {}
    for field in dataclasses.fields(kind):
        factory = field.default_factory
        value = field.default if factory is dataclasses.MISSING else factory()
        if dataclasses.is_dataclass(value):
            values[field.name] = defaults(cast(Any, type(value)))
        elif value is not dataclasses.MISSING and field.name not in BUILT:
            values[field.name] = list(value) if isinstance(value, tuple) else value
    return values


def checked_settings(
    component: Component, where: str, given: Sequence[str] = (), ours: Sequence[str] = ()
) -> Component:
    """Check a component's settings against its constructor, and raise `InputError` for a bad one.

    The settings' names are always checked. For outsample's own classes, the values are also checked
    and converted to the annotated types in the returned component. For scikit-learn's, strings are
    checked against the allowed choices.

    `where` is the config key to name in errors. `given` lists constructor parameters that outsample
    supplies, which the user may not set. `ours` lists outsample's own keys in the same config, to
    suggest when a name is mistyped.
    """
    factories = [component.locate()]
    if is_torch_module(factories[0]):
        from outsample.models.networks.trainer import Network

        factories.append(Network)
    accepted = {name: p for factory in factories for name, p in parameters(factory).items()}
    variadic = (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
    names = [name for name, parameter in accepted.items() if parameter.kind not in variadic]
    others = getattr(factories[0], "other_settings", None)
    names = [name for name in names + (others() if others else []) if name not in given]
    settings = dict(component.settings)
    for name, value in settings.items():
        if name not in names and name != "_args_" and not _takes_any_keyword(factories[0]):
            raise InputError(f'{where} has no setting "{name}". {suggest(name, [*names, *ours])}')
        if value is None and name in SEED_SETTINGS:
            continue
        for factory in factories:
            if factory.__module__.startswith("outsample.") and name in _hints(factory):
                settings[name] = typed(_hints(factory)[name], value, f"{where}.{name}")
        rules = getattr(factories[0], "_parameter_constraints", {}).get(name)
        if isinstance(value, str) and isinstance(rules, list) and str not in rules:
            words = sorted(str(word) for rule in rules for word in getattr(rule, "options", ()))
            if value not in words:
                raise InputError(f'{where}.{name} cannot be "{value}". {suggest(value, words)}')
    return dataclasses.replace(component, settings=settings)


def accepts(factory: Any, name: str) -> bool:
    """Return whether a constructor has this parameter, or takes any keyword."""
    return name in parameters(factory) or _takes_any_keyword(factory)


def _takes_any_keyword(factory: Any) -> bool:
    """Return whether a constructor has `**kwargs` that no `other_settings` method restricts."""
    kinds = {parameter.kind for parameter in parameters(factory).values()}
    return Parameter.VAR_KEYWORD in kinds and not hasattr(factory, "other_settings")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # In a tuple, because pydantic takes no config for a bare dataclass.
    return TypeAdapter(tuple[kind], config=_RULES)


@cache
def _hints(factory: Any) -> Mapping[str, Any]:
    """Return the annotations of a function, a dataclass or a class's constructor."""
    plain_class = isinstance(factory, type) and not dataclasses.is_dataclass(factory)
    return typing.get_type_hints(factory.__init__ if plain_class else factory, include_extras=True)


def _sentences(kind: Any, values: Any, where: str, invalid: ValidationError) -> Iterator[str]:
    """Yield one error message for each invalid config key in a Pydantic `ValidationError`.

    `invalid` came from validating `values` as the type `kind`, and `where` is their config key.
    Pydantic reports a key once for each type of a union, and those reports are merged.
    """
    by_key: dict[tuple[str, ...], list[Any]] = {}
    for error in invalid.errors():
        path, node = list[str](), values
        for part in error["loc"][1:]:
            if isinstance(node, dict) and part in node:
                path, node = [*path, str(part)], node[part]
        by_key.setdefault(tuple(path), []).append(error)
    for keys, errors in by_key.items():
        key, value = ".".join(filter(None, [where, *keys])), errors[-1]["input"]
        if errors[0]["type"] == "unexpected_keyword_argument":
            yield f'There is no key "{key}". {suggest(keys[-1], _fields(kind, keys[:-1]))}'
            continue
        expected = " ".join(error.get("ctx", {}).get("expected", "") for error in errors)
        words = re.findall(r"'([^']*)'", expected)
        wanted = dict.fromkeys(
            re.sub(r"^Input should be |^Value error, |, unable.*|, got.*", "", e["msg"])
            for e in errors
        )
        remedy = suggest(value, words, otherwise=f"It must be {' or '.join(wanted)}.")
        yield f"{key} cannot be {value!r}. {remedy}"


def _fields(kind: Any, path: tuple[str, ...]) -> list[str]:
    """List the field names of the dataclass reached from `kind` through the keys in `path`."""
    for part in path:
        mapping = typing.get_args(kind)
        kind = mapping[-1] if mapping else _hints(kind)[part]
    return [field.name for field in dataclasses.fields(kind)]
