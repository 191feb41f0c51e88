"""Least squares that is right to the last digit, at the speed of the normal equations or better."""

from typing import TYPE_CHECKING

# The kernels would import this from deeper in the stack, where it took 40 ms longer: CPython kept
# mapping and unmapping a chunk of its frames.
import scipy.linalg  # noqa: F401

from ._config import __version__, show_config
from ._core.threads import threads
from ._data.constraints import InfeasibleError
from ._solve.difference import difference
from ._solve.lstsq import Factorization, factor, lstsq, nnls
from ._solve.pinv import pinv
from ._solve.solution import Active, Multipliers, Solution
from ._solve.statuses import ConvergenceError

if TYPE_CHECKING:
    from ._models.public import *  # noqa: F403
else:

    def __getattr__(name):
        """Load the models when one is first used, so that the solver alone imports quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'lsqcore' has no attribute {name!r}")
        from ._models import public

        globals()[name] = getattr(public, name)
        return globals()[name]

    def __dir__():
        return __all__


__all__ = [
    "HAC",
    "Active",
    "Anova",
    "Autoregression",
    "Basis",
    "Classifier",
    "Cluster",
    "Confusion",
    "Contrast",
    "ConvergenceError",
    "CrossValidation",
    "FTest",
    "Factorization",
    "Fit",
    "FitTable",
    "Fits",
    "Forecast",
    "FormulaFit",
    "Forward",
    "Fourier",
    "Functions",
    "Gram",
    "GroupedFit",
    "InfeasibleError",
    "Influence",
    "Linear",
    "Multipliers",
    "NonlinearFit",
    "NonlinearFits",
    "OneHot",
    "PanelFit",
    "PiecewiseLinear",
    "Polynomial",
    "RandomReLU",
    "RankWarning",
    "RollingFit",
    "Selection",
    "SmoothingSpline",
    "Solution",
    "Spline",
    "Trend",
    "__version__",
    "anova",
    "autoregress",
    "classify",
    "cross_validate",
    "difference",
    "factor",
    "formula",
    "grouped",
    "lstsq",
    "nnls",
    "nonlinear",
    "nonlinear_stack",
    "pinv",
    "regress",
    "rolling",
    "select",
    "show_config",
    "smooth",
    "table",
    "threads",
    "trend",
]
