"""Least squares that is right to the last digit, at the speed of the normal equations or better."""

from ._config import __version__, show_config
from ._core.threads import threads
from ._solvers.constraints import InfeasibleError
from ._solvers.lstsq import Factorization, factor, lstsq, nnls
from ._solvers.pinv import pinv
from ._solvers.solution import Active, Multipliers, Solution

__all__ = [
    "Active",
    "Factorization",
    "InfeasibleError",
    "Multipliers",
    "Solution",
    "__version__",
    "factor",
    "lstsq",
    "nnls",
    "pinv",
    "show_config",
    "threads",
]
