"""Find config options, compose them and parse overrides, all through Hydra."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from outsample import conf
from outsample.data_contracts.errors import InputError
from outsample.data_contracts.lru import cached
from outsample.data_contracts.wording import suggest

BUILT_IN = Path(conf.__file__).parent
MAX_CELLS = 100_000
_COMPOSED: dict[Any, dict[str, Any]] = {}


@dataclass(frozen=True)
class Override:
    """One parsed argument: `key=value`, `+key=value` (add), `~key` (delete), or a sweep."""

    key: str
    values: tuple[Any, ...]
    """The value after the `=` as a tuple of one, or all the values if the override is a sweep."""
    sweep: bool = False
    add: bool = False
    delete: bool = False


@dataclass(frozen=True)
class Catalog:
    """Look up options in the config folders: `--config-dir`, `./conf`, then the built-in one.

    It has a Hydra loader of its own, so it works inside a user's Hydra application too.
    """

    folders: tuple[Path, ...]

    @classmethod
    def here(cls, config_dirs: Sequence[str] = ()) -> "Catalog":
        """Build the catalog for the working folder, with `config_dirs` searched first."""
        for folder in config_dirs:
            if not Path(folder).is_dir():
                raise InputError(f'--config-dir "{folder}" is not a folder.')
        folders = [
            Path(folder).resolve() for folder in (*config_dirs, "conf") if Path(folder).is_dir()
        ]
        return cls(tuple(dict.fromkeys([*folders, BUILT_IN])))

    def names(self, group: str) -> list[str]:
        """List the options of a group, such as "model", from all the folders."""
        return sorted(
            {path.stem for folder in self.folders for path in folder.glob(f"{group}/*.yaml")}
        )

    def file(self, group: str, name: str) -> Path:
        """Return the path of an option's YAML file, from the first folder that has it."""
        for folder in self.folders:
            if (path := folder / group / f"{name}.yaml").is_file():
                return path
            if (path := path.with_suffix(".yml")).is_file():
                raise InputError(f"Rename {path} to end in .yaml: Hydra reads no other ending.")
        raise InputError(f'There is no {group} "{name}". {suggest(name, self.names(group))}')

    def root(self, experiment: str | None) -> dict[str, Any]:
        """Return the top-level config, merged with the named experiment's file if one is given."""
        if experiment is None:
            return self._compose("outsample", [])
        self.file("experiment", experiment)
        return self._compose("outsample", [f"+experiment@_global_='{experiment}'"])

    def options(self, wanted: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
        """Load the YAML of each (group, name) pair, such as `("model", "ridge")`, as a dict.

        All are loaded in one call to Hydra, because each call takes 20 ms.
        """
        files = [self.file(group, name) for group, name in wanted]
        overrides = [f"+{group}@option{i}='{name}'" for i, (group, name) in enumerate(wanted)]
        composed = self._compose(None, overrides) if wanted else {}
        options = [composed.get(f"option{i}") or {} for i in range(len(wanted))]
        for file, option in zip(files, options, strict=True):
            if not isinstance(option, dict):
                raise InputError(f"{file} must hold keys and values, not a list.")
        return options

    def parse(self, argument: str) -> Override:
        """Parse one command-line override in Hydra's grammar, and expand any sweep."""
        if "=" not in argument and not argument.startswith("~"):
            raise InputError(
                f'"{argument}" is not an override. Write key=value, as in model=ridge.'
            )
        hint = " Put quotes around a value with spaces or signs, as in \"key='a b'\"."
        with _as_input_error(f'Cannot read "{argument}"', hint):
            (parsed,) = OverridesParser.create(self._loader).parse_overrides([argument])
            values = (parsed.value(),)
            if parsed.is_sweep_override():
                swept = islice(parsed.sweep_iterator(), MAX_CELLS + 1)
                values = tuple(map(HydraOverride._convert_value, swept))  # type: ignore[assignment]
        if not values:
            raise InputError(
                f'"{argument}" sweeps over nothing. `outsample list` shows the options.'
            )
        add = parsed.is_add() or parsed.is_force_add()
        return Override(
            parsed.key_or_group, values, parsed.is_sweep_override(), add, parsed.is_delete()
        )

    @cached_property
    def _loader(self) -> ConfigLoaderImpl:
        Plugins.instance()  # Registers the file and package sources.
        path = ConfigSearchPathImpl()
        path.append("hydra", "pkg://hydra.conf")
        for folder in self.folders:
            path.append("outsample", f"file://{folder}")
        path.append("schema", "structured://")
        return ConfigLoaderImpl(path)

    @cached_property
    def _user_files(self) -> tuple[tuple[Path, bytes], ...]:
        """The path and bytes of each of the user's YAML files, so that a cache can detect edits."""
        user_folders = [folder for folder in self.folders if folder != BUILT_IN]
        paths = [path for folder in user_folders for path in folder.rglob("*.yaml")]
        return tuple((path, path.read_bytes()) for path in paths)

    def _compose(self, name: str | None, overrides: list[str]) -> dict[str, Any]:
        """Have Hydra build the config file `name` with `overrides`, and return it as a plain dict.

        The dict is cached until the user's YAML files change, so callers must not modify it.
        """
        key = self.folders, self._user_files, name, *overrides
        return cached(_COMPOSED, key, lambda: self._compose_uncached(name, overrides), most=64)

    def _compose_uncached(self, name: str | None, overrides: list[str]) -> dict[str, Any]:
        with _as_input_error("Cannot read the config"), warnings.catch_warnings(action="ignore"):
            config = self._loader.load_configuration(name, overrides, RunMode.RUN)
        if self._user_files and _hydra_settings(config) != self._default_hydra_settings:
            raise InputError(
                "The config changes Hydra's own settings, which outsample does not use. Remove "
                "its `hydra:` block. Name the results' folder with `out`, sweep with lists or "
                "`overrides`, and run in parallel with `workers` or `executor`."
            )
        tree: Any = OmegaConf.to_container(config)
        return {str(key): value for key, value in tree.items() if key != "hydra"}

    @cached_property
    def _default_hydra_settings(self) -> dict[str, Any]:
        return _hydra_settings(self._loader.load_configuration(None, [], RunMode.RUN))


def _hydra_settings(config: Any) -> dict[str, Any]:
    """Return Hydra's own settings from a config, so that they can be compared with the defaults.

    The entries that differ on every call, such as the overrides and the config's name, are removed.
    """
    settings: Any = OmegaConf.to_container(config.hydra)
    del settings["overrides"], settings["runtime"]
    del settings["job"]["override_dirname"], settings["job"]["config_name"]
    return settings


def resolve(tree: dict[str, Any]) -> dict[str, Any]:
    """Fill in interpolations such as `${seed}` and `${oc.env:NAME}`."""
    with _as_input_error("Cannot resolve the config", " Write \\${ for a literal ${."):
        return OmegaConf.to_container(OmegaConf.create(tree), resolve=True)  # type: ignore[return-value]


@contextmanager
def _as_input_error(context: str, hint: str = "") -> Iterator[None]:
    """Turn an error from reading a config inside the block into a one-line `InputError`.

    Its message starts with `context` and ends with `hint`.
    """
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError) as error:
        message = str(error).split("See https://")[0].split("Config search path")[0]
        raise InputError(f"{context}: {' '.join(message.split())}.{hint}") from error
