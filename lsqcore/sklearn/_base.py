"""What the estimators share: checking the parameters and the data, predicting and scoring."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .._core.types import Array, Data, Floats
from .._data import checks
from .._data.arrays import REAL, as_matrix, as_real, is_sparse, mask_of
from .._data.distributed import computed
from .._data.frames import loaded, whole_matrix
from .._data.labels import factorize
from .._models.regression.coefficients import Coefficients
from .._models.regression.sample import Sample
from .._rows.panels import ones
from .._rows.rows import Rows


class Linear(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]]  # those of scikit-learn's own class
    fit_intercept: bool
    coef_: Floats
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        """scikit-learn's checks, which would double a small fit if they included the defaults."""
        defaults = type(self).__init__.__kwdefaults__ or {}
        changed = {
            name: value
            for name in self._parameter_constraints
            if (value := getattr(self, name, None)) is not defaults.get(name)
        }
        if changed and not get_config()["skip_parameter_validation"]:
            rules = self._parameter_constraints
            validate_parameter_constraints(rules, changed, type(self).__name__)

    def _validate(self, X: Data, *y: Data, **options: Any) -> Any:
        # The kernels find NaN as they read, which spares a pass; clean arrays need no check at all.
        arrays = list(map(_unwrapped, "Xy", (X, *y)))
        clean = _is_clean(arrays[0], (2,))
        clean = clean and all(_is_clean(v, (1, 2)) and len(v) == len(X) for v in arrays[1:])
        if clean and type(X) is np.ndarray and options.get("reset", True):
            self.__dict__.pop("feature_names_in_", None)  # Asking for names doubles a small fit.
            self.n_features_in_ = X.shape[1]
            return arrays if y else arrays[0]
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

    def _is_flat(self, sample: Sample) -> bool:
        """Whether `coef_` is a vector."""
        return sample.k == 1

    def _store(self, sample: Sample, found: Coefficients) -> Self:
        intercepts, slopes = found[:2]
        self.coef_ = np.array(slopes[:, 0] if self._is_flat(sample) else slopes.T)
        self.intercept_ = intercepts[0] if sample.y.vector else intercepts.copy()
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


class Scored:
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """Return scikit-learn's score: R² for a regressor, and the accuracy for a classifier."""
        X, y, sample_weight = computed(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)  # type: ignore[misc]


class Regressor(Scored, MultiOutputMixin, RegressorMixin, Linear):
    def _read(self, X: Data, y: Data, weights: Data, reset: bool = True) -> Sample:
        self._check_parameters()
        X, y, weights = computed(X=X, y=y, sample_weight=weights)
        X, y = self._validate(X, y, multi_output=True, y_numeric=True, reset=reset)
        return self._sample(X, y, weights)

    def predict(self, X: Data) -> Floats:
        """Return the fitted values."""
        return self._decide(X)


class Classifier(Scored, ClassifierMixin, Linear):
    class_weight: Any
    classes_: Array
    _multilabel = _sparse_labels = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _read(self, X: Data, y: Data, weights: Data) -> tuple[Sample, Array]:
        """The sample with targets of ±1 and the weights of the classes in it, and the labels."""
        self._check_parameters()
        X, y, weights = computed(X=X, y=y, sample_weight=weights)
        X, y = self._validate(X, y, multi_output=True)
        self._sparse_labels = is_sparse(y)
        y = y.toarray() if self._sparse_labels else y
        if y.dtype.kind == "f":
            checks.require_finite({"y": y})
        self._multilabel = y.ndim == 2 and y.shape[1] > 1
        if self._multilabel:
            self.classes_, members = np.arange(y.shape[1]), _indicated(y)
        else:
            y = y if y.ndim == 1 else column_or_1d(y, warn=True)
            self.classes_, members = _one_against_rest(y)
        sample = self._sample(X, 2 * members.view(np.int8) - 1, weights)
        if self.class_weight is not None:
            shares = compute_sample_weight(self.class_weight, y)
            sample.weights = shares if sample.weights is None else shares * sample.weights
        return sample, y

    def decision_function(self, X: Data) -> Floats:
        """Return the fitted targets: one for the second of two classes, or one for each class."""
        return self._decide(X)

    def predict(self, X: Data) -> Any:
        """Return the class with the greatest decision value, or the indicators of the labels."""
        values = self.decision_function(X)
        if values.ndim == 1:
            return self.classes_[(values > 0).astype(int)]
        if not self._multilabel:
            return self.classes_[values.argmax(axis=1)]
        indicators = (values > 0).astype(int)
        return csr_array(indicators) if self._sparse_labels else indicators


def _indicated(y: Array) -> Array:
    """Which rows have which labels, for a matrix of 0 and 1, or of −1 and 1."""
    members = y == 1
    if not (is_multilabel(y) and (members | (y == 0) | (y == -1)).all()):
        raise ValueError(
            "y must hold one label a row, or a matrix of 0 and 1 with a column for each label; "
            "multioutput targets of other values are not supported"
        )
    return members


def _one_against_rest(y: Array) -> tuple[Array, Array]:
    """The classes, and which rows belong to each. The first of just two gets no column."""
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    classes, codes = factorize("y", y)
    if len(classes) < 2:
        raise ValueError("y must have at least two classes, but has one class")
    return classes, (codes == np.arange(len(classes) == 2, len(classes))[:, None]).T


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
