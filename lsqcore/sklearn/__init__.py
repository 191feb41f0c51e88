"""Estimators for scikit-learn, with the parameters and attributes of its own."""

from .._core.extras import require

require("sklearn", "sklearn")

from ._linear import LinearRegression, Ridge, RidgeClassifier
from ._search import RidgeClassifierCV, RidgeCV

__all__ = ["LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV"]
