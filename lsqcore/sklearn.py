"""Estimators for scikit-learn, with the parameters and attributes of its own."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np

from ._core import limits, pairs
from ._core.extras import require
from ._data import checks

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import GridSearchCV
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ._core.types import Array, Data, Floats, Indices
from ._data.arrays import REAL, as_matrix, as_real, mask_of
from ._data.distributed import computed
from ._data.frames import loaded, whole_matrix
from ._data.labels import factorize
from ._models.regression.coefficients import (
    Coefficients,
    coefficients,
    compressed,
    needed_coefficients,
)
from ._models.regression.estimation import Settings, estimate
from ._models.regression.rounding import (
    centred_sizes,
    fit_needed_columns,
    is_balanced,
    may_cancel,
    short_columns,
)
from ._models.regression.sample import Sample
from ._models.regression.totals import Totals
from ._models.validation.leave_one_out import ridge_path
from ._rows.panels import ones
from ._rows.rows import Rows
from ._rows.summary import Summary

__all__ = ["LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier"]


class _Linear(BaseEstimator):
    fit_intercept: bool
    coef_: Floats
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate(self, X: Data, *y: Data, **options: Any) -> Any:
        # The kernels find NaN as they read, which spares a pass; clean arrays need no check at all.
        arrays = list(map(_unwrapped, "Xy", (X, *y)))
        axes = (1, 2) if options.get("multi_output") else (1,)
        clean = _is_clean(arrays[0], (2,))
        clean = clean and all(_is_clean(v, axes) and len(v) == len(X) for v in arrays[1:])
        options |= {"accept_sparse": "csr", "ensure_all_finite": False}
        checked = validate_data(self, X, *y, skip_check_array=clean, **options)
        return (arrays if y else arrays[0]) if clean else checked

    def _sample(self, X: Data, y: Array, weights: Data) -> Sample:
        if weights is not None:
            weights = as_real("sample_weight", weights).astype(np.float64, copy=False)
            weights = weights if weights.ndim else np.full(len(y), weights)
            if weights.ndim > 1 or not weights.any():
                raise ValueError("sample_weight must be a vector of weights that are not all zero")
        return Sample(as_matrix("X", X), as_real("y", y), weights)

    def _store(self, sample: Sample, intercept: Floats, coef: Floats) -> Self:
        flat = sample.y.vector if isinstance(self, LinearRegression) else sample.k == 1
        self.coef_ = np.array(coef[:, 0] if flat else coef.T)
        self.intercept_ = float(intercept[0]) if sample.y.vector else intercept.copy()
        return self

    def _decide(self, X: Data) -> Floats:
        check_is_fitted(self)
        X, n = self._validate(loaded(X), reset=False), self.n_features_in_
        X, coef = as_matrix("X", X), np.atleast_2d(self.coef_).T
        negated = np.zeros((n + 1, coef.shape[1], 2))
        negated[0, :, 0], negated[1:, :, 0] = -self.intercept_, -coef
        rows = Rows([ones(X.shape[0]), X], n + 1)
        values = rows.residuals(np.zeros(n + 1, np.intc), negated)[..., 0].T
        if not np.isfinite(values[:, 0]).all():
            checks.require_finite({"X": X})
        return values[:, 0] if self.coef_.ndim == 1 else values


class _Scored:
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return scikit-learn's score: R² for a regressor, and the accuracy for a classifier."""
        X, y, sample_weight = computed(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)  # type: ignore[misc]


class _Regressor(_Scored, MultiOutputMixin, RegressorMixin, _Linear):
    def _read(self, X: Data, y: Data, weights: Data, reset: bool = True) -> Sample:
        X, y, weights = computed(X=X, y=y, sample_weight=weights)
        X, y = self._validate(X, y, multi_output=True, y_numeric=True, reset=reset)
        return self._sample(X, y, weights)

    def predict(self, X: Data) -> Floats:
        """Return the fitted values."""
        return self._decide(X)


class _Incremental(_Regressor):
    positive: bool
    _totals: Totals | None

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model, forgetting any earlier data."""
        sample, alpha = self._read(X, y, sample_weight), _as_alpha(getattr(self, "alpha", 0.0))
        narrow = self.n_features_in_ <= limits.INCREMENTAL_COLUMNS
        self._totals = Totals.of(None, sample) if narrow else None
        found = _fit(sample, self.fit_intercept, alpha, self.positive, self._totals)
        self.rank_ = found.rank - bool(self.fit_intercept)
        return self._store(sample, found.intercepts, found.slopes)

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
        design, alpha = (
            totals.design_for(self.fit_intercept),
            _as_alpha(getattr(self, "alpha", 0.0)),
        )
        settings = Settings.of(
            design, totals.precision, alpha, (0, None) if self.positive else None
        )
        params = np.zeros((self.n_features_in_ + 1, sample.k))
        problem = design, totals.summary_for(design), totals.size, settings
        for part in estimate(*problem):
            params[-design.n :, part.responses], rank = part.params, part.rank
        if settings.ordinary:
            suspects = _short(totals.summary, self.fit_intercept, totals.precision)
            if len(suspects) or may_cancel(part.geometry.solved.cond):
                params[-design.n :], rank = fit_needed_columns(
                    *problem, suspects + design.intercept
                )
        self._totals, self.rank_ = totals, rank - design.intercept
        return self._store(sample, params[0], params[1:])


class LinearRegression(_Incremental):
    """Ordinary least squares, as `sklearn.linear_model.LinearRegression`, with `partial_fit`.

    A column as small as rounding gets a coefficient of 0, unless it explains more than chance.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Whether the coefficients must be nonnegative.
    copy_X, tol, n_jobs
        Accepted and ignored: X is never written, and nothing iterates to a tolerance.

    Attributes
    ----------
    coef_, intercept_, rank_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from lsqcore.sklearn import LinearRegression
    >>> LinearRegression().fit([[0], [1]], [1, 3]).partial_fit([[2], [3]], [4, 8]).coef_
    array([2.2])
    """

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


class Ridge(_Incremental):
    """Ridge regression, as `sklearn.linear_model.Ridge`, with `partial_fit`.

    Parameters
    ----------
    alpha : float, default 1
    fit_intercept, positive
        As in `LinearRegression`.
    copy_X, tol, solver, random_state
        Accepted and ignored.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha, self.fit_intercept, self.positive = alpha, fit_intercept, positive
        self.copy_X, self.tol, self.solver, self.random_state = copy_X, tol, solver, random_state


class RidgeCV(_Regressor):
    """Ridge regression with the penalty chosen by cross-validation, as scikit-learn's.

    Parameters
    ----------
    alphas : array_like, default (0.1, 1, 10)
    fit_intercept : bool, default True
    scoring, cv : optional
        By default, the leave-one-out mean squared error decides. With `cv`, this is a grid search.

    Attributes
    ----------
    alpha_, best_score_, coef_, intercept_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring, self.cv = alphas, fit_intercept, scoring, cv

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Choose `alpha_`, and fit with it."""
        sample = self._read(X, y, sample_weight)
        alphas = np.array([_as_alpha(alpha) for alpha in np.ravel(self.alphas)])
        if self.cv is not None:
            search = GridSearchCV(
                Ridge(fit_intercept=self.fit_intercept),
                {"alpha": alphas},
                scoring=self.scoring,
                cv=self.cv,
                refit=False,
            )
            search.fit(
                sample.X.matrix,
                sample.y.matrix[:, 0] if sample.y.vector else sample.y.matrix,
                **({} if sample.weights is None else {"sample_weight": sample.weights}),
            )
            best, score = search.best_index_, search.best_score_
        elif self.scoring not in (None, "neg_mean_squared_error"):
            raise ValueError("leave-one-out scores the mean squared error; for another, give cv")
        elif sample.m < 2:
            raise ValueError("leaving one out needs more than 1 sample")
        else:
            small = compressed(sample)
            design, precision = small.design(None, self.fit_intercept), small.X.precision()
            rms = ridge_path(design, small, alphas, partial(Settings.of, design, precision))[1]
            scores = -np.mean(rms**2, axis=1)
            if self.scoring is None:  # scikit-learn then divides by the rows, not by their weight.
                scores *= sample.size().weight / sample.m
            best, score = scores.argmax(), scores.max()
        self.alpha_, self.best_score_ = float(alphas[best]), float(score)
        return self._store(sample, *_fit(sample, self.fit_intercept, self.alpha_, False)[:2])


class RidgeClassifier(_Scored, ClassifierMixin, _Linear):
    """A classifier that fits targets of ±1, as `sklearn.linear_model.RidgeClassifier`.

    Parameters
    ----------
    alpha : float, default 1
    fit_intercept, positive
        As in `LinearRegression`.
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    classes_, coef_, intercept_, n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        class_weight: Any = None,
        positive: bool = False,
    ) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept
        self.class_weight, self.positive = class_weight, positive

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit each class against the rest."""
        X, y, sample_weight = computed(X=X, y=y, sample_weight=sample_weight)
        X, y = self._validate(X, y)
        if y.dtype.kind == "f":
            checks.require_finite({"y": y})
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        self.classes_, codes = factorize("y", y)
        if len(self.classes_) < 2:
            raise ValueError("y must have at least two classes, but has one class")
        positive = np.arange(len(self.classes_) == 2, len(self.classes_))
        targets = 2 * (codes == positive[:, None]).view(np.int8) - 1
        sample = self._sample(X, targets.T, sample_weight)
        if self.class_weight is not None:
            shares = compute_sample_weight(self.class_weight, y)
            sample.weights = shares if sample.weights is None else shares * sample.weights
        found = _fit(sample, self.fit_intercept, _as_alpha(self.alpha), self.positive)
        return self._store(sample, *found[:2])

    def decision_function(self, X: Data) -> Floats:
        """Return the fitted targets: one for the second of two classes, or one for each class."""
        return self._decide(X)

    def predict(self, X: Data) -> Array:
        """Return the class with the greatest decision value."""
        values = self.decision_function(X)
        return self.classes_[
            (values > 0).astype(int) if values.ndim == 1 else values.argmax(axis=1)
        ]


def _fit(
    sample: Sample, intercept: bool, alpha: float, positive: bool, totals: Totals | None = None
) -> Coefficients:
    """`coefficients`, without the rounding that scikit-learn discards and y does not need."""
    found = coefficients(sample, intercept, alpha, positive, totals)
    if alpha or positive:
        return found
    if totals is None:
        suspects = _suspects(sample, intercept)
    else:
        suspects = _short(totals.summary, intercept, totals.precision)
    if len(suspects) or may_cancel(found.cond):
        return needed_coefficients(sample, intercept, suspects)
    return found


def _suspects(sample: Sample, centre: bool) -> Indices:
    def among(rows: Sample) -> Indices:
        summary = Rows([ones(rows.m), rows.X.matrix], 1, rows.weights).summarize()
        return _short(summary, centre, sample.X.precision())

    # Rounding shows in any rows, so most data is cleared without a pass over it.
    step = sample.m // limits.ROUNDING_SAMPLE
    if step > 1 and sample.present is None and not len(among(sample[::step])):
        return np.arange(0)
    return among(sample)


def _short(summary: Summary, centre: bool, precision: Floats) -> Indices:
    """The suspects among the inputs of a summary that starts with a constant."""
    if is_balanced(summary, len(precision), centre, limits.SKLEARN_CUTOFF):
        return np.arange(0)
    sizes = centred_sizes(summary, centre)
    weight = float(pairs.scale(summary.G[0, :1, 0], 2 * summary.exponents[:1])[0])
    return short_columns(sizes, weight, limits.SKLEARN_CUTOFF, bool(precision.any()))


def _unwrapped(name: str, value: Data) -> Data:
    """The array inside a frame of one type. scikit-learn would ignore a mask, so it is checked."""
    if type(value) is np.ndarray:
        return value
    if mask_of(value) is not None:
        checks.require_finite({name: value})
    whole = whole_matrix(value)
    return value if whole is None else whole


def _is_clean(array: Data, axes: tuple[int, ...]) -> bool:
    plain = type(array) is np.ndarray and array.dtype in REAL
    return plain and array.ndim in axes and array.size > 0


def _as_alpha(alpha: Data) -> float:
    if type(alpha) is float and 0 <= alpha < np.inf:
        return alpha
    if np.size(alpha) != 1 or not 0 <= np.ravel(alpha)[0] < np.inf:
        raise ValueError(f"alpha must be one finite number that is not negative, not {alpha!r}")
    return float(np.ravel(alpha)[0])
