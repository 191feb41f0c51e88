"""The public names of the bases and the models."""

from .._basis.basis import Basis
from .._basis.dense import Fourier, Functions, Linear, PiecewiseLinear, RandomReLU
from .._basis.polynomial import Polynomial
from .._basis.sparse import OneHot, Spline
from .autoregression import Autoregression, autoregress
from .classification import Classifier, Confusion, classify
from .fit import Contrast, Fit, RankWarning
from .folds import Forward
from .formula import formula
from .gram import Gram
from .grouped import grouped
from .local import Fits, GroupedFit, RollingFit
from .nonlinear import NonlinearFit, nonlinear
from .regression import regress
from .robust import HAC, Cluster
from .rolling import rolling
from .trend import Trend, trend
from .validation import CrossValidation, Selection, cross_validate, select

__all__ = [
    "HAC",
    "Autoregression",
    "Basis",
    "Classifier",
    "Cluster",
    "Confusion",
    "Contrast",
    "CrossValidation",
    "Fit",
    "Fits",
    "Forward",
    "Fourier",
    "Functions",
    "Gram",
    "GroupedFit",
    "Linear",
    "NonlinearFit",
    "OneHot",
    "PiecewiseLinear",
    "Polynomial",
    "RandomReLU",
    "RankWarning",
    "RollingFit",
    "Selection",
    "Spline",
    "Trend",
    "autoregress",
    "classify",
    "cross_validate",
    "formula",
    "grouped",
    "nonlinear",
    "regress",
    "rolling",
    "select",
    "trend",
]
