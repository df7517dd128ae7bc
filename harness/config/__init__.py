"""Turn command-line arguments and YAML files into a study, and the study into its cells.

Nothing outside this package imports Hydra.
"""

from outsample.config.catalog import Catalog, Override
from outsample.config.compose import compose
from outsample.config.plan import expand
from outsample.config.study import Request, Study

__all__ = ["Catalog", "Override", "Request", "Study", "compose", "expand"]
