"""The public names of the bases and the models."""

from .._basis.basis import Basis
from .._basis.dense import Fourier, Functions, Linear, PiecewiseLinear, RandomReLU
from .._basis.polynomial import Polynomial
from .._basis.sparse import OneHot, Spline
from .classification import Classifier, Confusion, classify
from .formulas.fit import FormulaFit
from .formulas.formula import formula
from .local.fits import Fits, GroupedFit, RollingFit
from .local.grouped import grouped
from .local.rolling import rolling
from .nonlinear.fit import NonlinearFit, nonlinear
from .nonlinear.stack import NonlinearFits, nonlinear_stack
from .panels.fit import PanelFit
from .regression.comparison import FitTable, table
from .regression.fit import Fit, RankWarning
from .regression.hypotheses import FTest
from .regression.influence import Influence
from .regression.nested import anova
from .regression.regress import regress
from .regression.robust import HAC, Cluster
from .regression.statistics import Contrast
from .regression.variance import Anova
from .series.autoregression import Autoregression, autoregress
from .series.forecast import Forecast
from .series.trend import Trend, trend
from .smoothing.smooth import SmoothingSpline, smooth
from .streams.gram import Gram
from .validation.folds import Forward
from .validation.selection import CrossValidation, Selection, cross_validate, select

__all__ = [
    "HAC",
    "Anova",
    "Autoregression",
    "Basis",
    "Classifier",
    "Cluster",
    "Confusion",
    "Contrast",
    "CrossValidation",
    "FTest",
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
    "Influence",
    "Linear",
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
    "Spline",
    "Trend",
    "anova",
    "autoregress",
    "classify",
    "cross_validate",
    "formula",
    "grouped",
    "nonlinear",
    "nonlinear_stack",
    "regress",
    "rolling",
    "select",
    "smooth",
    "table",
    "trend",
]
