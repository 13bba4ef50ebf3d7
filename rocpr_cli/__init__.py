"""Exact ROC and precision-recall evaluation of labels and scores.

Call `evaluate`, which returns a `Report`. `help(evaluate)` lists its commonest keywords.

>>> from rocpr_cli import evaluate
>>> evaluate([1, 0, 1, 0], [0.9, 0.6, 0.5, 0.1])["auc"]
0.75
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rocpr_cli.support.errors import InputError, RocprError, UsageError
from rocpr_cli.support.version import VERSION

if TYPE_CHECKING:
    from rocpr_cli.api import Report, Result, evaluate
    from rocpr_cli.scoring import scorer

__version__ = VERSION
__all__ = ["InputError", "Report", "Result", "RocprError", "UsageError", "evaluate", "scorer"]


def __getattr__(name: str) -> object:
    # Imported on first use, so that --help and --version need not wait for numpy.
    if name in __all__:
        module = "rocpr_cli.scoring" if name == "scorer" else "rocpr_cli.api"
        return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
