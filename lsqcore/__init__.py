"""Least squares that is right to the last digit, at the speed of the normal equations or better."""

from ._config import __version__, show_config
from ._core.threads import threads
from ._solvers.lstsq import Factorization, factor, lstsq
from ._solvers.pinv import pinv
from ._solvers.solution import Solution

__all__ = [
    "Factorization",
    "Solution",
    "__version__",
    "factor",
    "lstsq",
    "pinv",
    "show_config",
    "threads",
]
