"""From arguments and YAML files to typed cells. Nothing outside this package imports Hydra."""

from outsample.config.catalog import Catalog, Override
from outsample.config.compose import Request, Study, compose
from outsample.config.grid import expand

__all__ = ["Catalog", "Override", "Request", "Study", "compose", "expand"]
