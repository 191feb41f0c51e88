"""Least squares that is right to the last digit, at the speed of the normal equations or better."""

from ._basis.basis import Basis
from ._basis.dense import Fourier, Functions, Linear, PiecewiseLinear, RandomReLU
from ._basis.polynomial import Polynomial
from ._basis.sparse import OneHot, Spline
from ._config import __version__, show_config
from ._core.threads import threads
from ._models.classification import Classifier, Confusion, classify
from ._models.fit import Contrast, Fit, RankWarning
from ._models.folds import Forward
from ._models.formula import formula
from ._models.gram import Gram
from ._models.local import Fits, GroupedFit, RollingFit, grouped, rolling
from ._models.nonlinear import NonlinearFit, nonlinear
from ._models.regression import regress
from ._models.robust import HAC, Cluster
from ._models.series import Autoregression, Trend, autoregress, trend
from ._models.validation import CrossValidation, Selection, cross_validate, select
from ._solvers.constraints import InfeasibleError
from ._solvers.lstsq import Factorization, factor, lstsq, nnls
from ._solvers.pinv import pinv
from ._solvers.solution import Active, Multipliers, Solution

__all__ = [
    "HAC",
    "Active",
    "Autoregression",
    "Basis",
    "Classifier",
    "Cluster",
    "Confusion",
    "Contrast",
    "CrossValidation",
    "Factorization",
    "Fit",
    "Fits",
    "Forward",
    "Fourier",
    "Functions",
    "Gram",
    "GroupedFit",
    "InfeasibleError",
    "Linear",
    "Multipliers",
    "NonlinearFit",
    "OneHot",
    "PiecewiseLinear",
    "Polynomial",
    "RandomReLU",
    "RankWarning",
    "RollingFit",
    "Selection",
    "Solution",
    "Spline",
    "Trend",
    "__version__",
    "autoregress",
    "classify",
    "cross_validate",
    "factor",
    "formula",
    "grouped",
    "lstsq",
    "nnls",
    "nonlinear",
    "pinv",
    "regress",
    "rolling",
    "select",
    "show_config",
    "threads",
    "trend",
]
