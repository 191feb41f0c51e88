"""The estimators whose penalty is given."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn import linear_model

from .._core import limits
from .._core.types import Data, Indices
from .._models.regression.coefficients import Coefficients
from .._models.regression.sample import Sample
from .._models.regression.totals import Totals
from ._base import Classifier, Regressor
from ._fitting import fit_rows, fit_totals


class Incremental(Regressor):
    alpha: Data
    positive: bool
    _totals: Totals | None

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model, forgetting any earlier data."""
        sample, alpha = self._read(X, y, sample_weight), getattr(self, "alpha", 0.0)
        narrow = self.n_features_in_ <= limits.INCREMENTAL_COLUMNS
        totals = Totals.of(None, sample) if narrow else None
        found = fit_rows(sample, self.fit_intercept, alpha, self.positive, totals)
        return self._keep(sample, found, totals)

    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows, and fit all the rows so far.

        This can follow `fit` if there are at most 64 features.
        """
        first = not hasattr(self, "coef_")
        sample = self._read(X, y, sample_weight, reset=first)
        before = None if first else self._totals
        if before is None and not first:
            raise ValueError(
                f"with more than {limits.INCREMENTAL_COLUMNS} features, fit keeps no summary for "
                "partial_fit to continue; use partial_fit from the start"
            )
        totals = Totals.of(None, sample, before)
        totals = totals if before is None else before + totals
        found = fit_totals(totals, self.fit_intercept, getattr(self, "alpha", 0.0), self.positive)
        return self._keep(sample, found, totals)

    def _keep(self, sample: Sample, found: Coefficients, totals: Totals | None) -> Self:
        self._totals, self.rank_ = totals, found.rank - bool(self.fit_intercept)
        return self._store(sample, found)


class LinearRegression(Incremental):
    """Ordinary least squares, as `sklearn.linear_model.LinearRegression`, with `partial_fit`.

    A column as small as rounding gets a coefficient of 0, unless it explains more than chance.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Whether the coefficients must be nonnegative.
    copy_X, tol, n_jobs
        Checked and ignored: X is never written, and nothing iterates to a tolerance.

    Attributes
    ----------
    coef_, intercept_, rank_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from lsqcore.sklearn import LinearRegression
    >>> LinearRegression().fit([[0], [1]], [1, 3]).partial_fit([[2], [3]], [4, 8]).coef_
    array([2.2])
    """

    _parameter_constraints = linear_model.LinearRegression._parameter_constraints

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept, self.positive = fit_intercept, positive
        self.copy_X, self.tol, self.n_jobs = copy_X, tol, n_jobs

    def _is_flat(self, sample: Sample) -> bool:
        return sample.y.vector


class Direct:
    """What scikit-learn's ridge estimators report about their solver."""

    solver_: str
    n_iter_: Indices

    def _store(self, sample: Sample, found: Coefficients) -> Self:
        self.solver_, self.n_iter_ = "cholesky", np.ones(sample.k, np.intp)
        return super()._store(sample, found)  # type: ignore[misc]


class Ridge(Direct, Incremental):
    """Ridge regression, as `sklearn.linear_model.Ridge`, with `partial_fit`.

    Parameters
    ----------
    alpha : float or array_like, default 1
        The penalty, or one for each target.
    fit_intercept, positive
        As in `LinearRegression`.
    copy_X, max_iter, tol, solver, random_state
        Checked and ignored: X is never written, and one direct solver serves every case.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
    solver_, n_iter_
        Always "cholesky", and 1 for each target.
    """

    _parameter_constraints = linear_model.Ridge._parameter_constraints

    def __init__(
        self,
        alpha: Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.positive = alpha, fit_intercept, positive
        self.copy_X, self.max_iter, self.tol = copy_X, max_iter, tol
        self.solver, self.random_state = solver, random_state


class RidgeClassifier(Direct, Classifier):
    """A classifier that fits targets of ±1, as `sklearn.linear_model.RidgeClassifier`.

    y holds one label a row, or for several a matrix of 0 and 1 with a column for each label.

    Parameters
    ----------
    alpha, fit_intercept, positive, copy_X, max_iter, tol, solver, random_state
        As in `Ridge`.
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    classes_, coef_, intercept_, solver_, n_iter_, n_features_in_, feature_names_in_
    """

    _parameter_constraints = linear_model.RidgeClassifier._parameter_constraints

    def __init__(
        self,
        alpha: Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.positive = alpha, fit_intercept, positive
        self.copy_X, self.max_iter, self.tol = copy_X, max_iter, tol
        self.class_weight, self.solver, self.random_state = class_weight, solver, random_state

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit each class against the rest."""
        sample, _ = self._read(X, y, sample_weight)
        return self._store(sample, fit_rows(sample, self.fit_intercept, self.alpha, self.positive))
