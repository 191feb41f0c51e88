"""The estimators that choose their penalty by cross-validation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from .._core.types import Array, Data, Floats
from .._models.regression.coefficients import compressed
from .._models.regression.estimation import Settings
from .._models.regression.sample import Sample
from .._models.validation.leave_one_out import linear_ridge_path, ridge_residuals
from ._base import Classifier, Linear, Regressor
from ._fitting import as_alphas, fit_rows
from ._linear import Ridge, RidgeClassifier


def _is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


class Search(Linear):
    alphas: Data
    scoring: Any
    cv: Any
    store_cv_results: bool
    alpha_per_target = False

    def get_metadata_routing(self) -> Any:
        """Return the router that passes the metadata of `fit` to the scorer and the splitter."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        for name, child, method in (
            ("scorer", self._scorer(), "score"),
            ("splitter", self.cv, "split"),
        ):
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(method_mapping=mapping, **{name: child})
        return router

    def _scorer(self) -> Any:
        if self.scoring is not None or not _is_routing():
            return check_scoring(self, self.scoring)
        # The user cannot reach the default scorer to ask for the weights, so it takes them.
        scorer = get_scorer("accuracy" if is_classifier(self) else "r2")
        return scorer.set_score_request(sample_weight=True)

    def _search(self, sample: Sample, y: Array, metadata: dict[str, Any]) -> Self:
        """Choose the penalty and fit with it. Scorers compare predictions with y."""
        if metadata and not _is_routing():
            raise ValueError(
                f"fit takes {sorted(metadata)} only under "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        if sample.weights is not None:
            metadata = metadata | {"sample_weight": sample.weights}
        alphas = as_alphas("alphas", self.alphas)
        self.__dict__.pop("cv_results_", None)
        find_scores = self._by_rows if self.cv is None else self._by_folds
        scores = find_scores(sample, y, alphas, metadata)
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=0)
        chosen = alphas[best], scores[best, np.arange(len(best))]
        self.alpha_, self.best_score_ = (v if len(v) > 1 else v.item() for v in chosen)
        return self._store(sample, fit_rows(sample, self.fit_intercept, self.alpha_, False))

    def _by_folds(
        self, sample: Sample, y: Array, alphas: Floats, metadata: dict[str, Any]
    ) -> Floats:
        """The mean scores over the folds, as one column."""
        for name in "store_cv_results", "alpha_per_target":
            if getattr(self, name):
                raise ValueError(f"{name} needs leave-one-out, and so cv=None")
        model = (RidgeClassifier if is_classifier(self) else Ridge)(
            fit_intercept=self.fit_intercept
        )
        if _is_routing():
            model.set_fit_request(sample_weight=True)
        grid = {"alpha": alphas}
        search = GridSearchCV(model, grid, scoring=self._scorer(), cv=self.cv, refit=False)
        return search.fit(sample.X.matrix, y, **metadata).cv_results_["mean_test_score"][:, None]

    def _by_rows(
        self, sample: Sample, y: Array, alphas: Floats, metadata: dict[str, Any]
    ) -> Floats:
        """The leave-one-out scores: a row for each penalty, and a column for each choice."""
        if sample.m < 2:
            raise ValueError("leaving one out needs more than 1 sample")
        if _is_routing():
            metadata = process_routing(self, "fit", **metadata).scorer.score
        if self._needs_only_sums():
            squares = linear_ridge_path(sample, self.fit_intercept, alphas)[1] ** 2
            if self.scoring is None:  # scikit-learn then divides by the rows, not by their weight.
                squares *= sample.size().weight / sample.m
            return -(squares if self.alpha_per_target else squares.mean(axis=1, keepdims=True))

        small = compressed(sample)
        design = small.design(None, self.fit_intercept)
        path = design, small, alphas, partial(Settings.of, design, small.X.precision())
        scores = np.empty((len(alphas), sample.k if self.alpha_per_target else 1))
        results = np.empty((len(alphas) * self.store_cv_results, sample.m, sample.k))
        score = self._row_scorer(sample, y, metadata)
        for i, residuals in ridge_residuals(*path):
            values, scores[i] = score(residuals)
            if self.store_cv_results:
                results[i] = values
        if self.store_cv_results:
            self.cv_results_ = np.moveaxis(results[..., 0] if sample.y.vector else results, 0, -1)
        return scores

    def _needs_only_sums(self) -> bool:
        """Whether the sums of the weighted squared residuals give all that is asked for."""
        is_mean_square = self.scoring == "neg_mean_squared_error" and not is_classifier(self)
        is_plain = self.scoring is None or (is_mean_square and not _is_routing())
        return is_plain and not self.store_cv_results

    def _row_scorer(
        self, sample: Sample, y: Array, metadata: dict[str, Any]
    ) -> Callable[[Floats], tuple[Floats, Data]]:
        """A function from held-out residuals to the entries of `cv_results_` and the scores."""
        by_target = self.alpha_per_target and sample.k > 1
        scorer, model = self._scorer(), self._stand_in()

        def by_squares(residuals: Floats) -> tuple[Floats, Data]:
            squares = residuals**2 * (1 if sample.weights is None else sample.weights[:, None])
            return squares, -squares.mean(axis=0 if by_target else None)

        def by_scorer(residuals: Floats) -> tuple[Floats, Data]:
            predicted = sample.y.matrix - residuals
            if by_target:
                columns = zip(predicted.T, y.T, strict=True)
                return predicted, [scorer(model, *column, **metadata) for column in columns]
            given = predicted[:, 0] if y.ndim == sample.k == 1 else predicted
            return predicted, scorer(model, given, y, **metadata)

        return by_squares if self.scoring is None else by_scorer

    def _stand_in(self) -> Linear:
        if not isinstance(self, Classifier):
            return HeldOutRegressor()
        model = HeldOutClassifier()
        model.classes_, model._multilabel = self.classes_, self._multilabel
        return model


class HeldOut:
    """A scorer asks a model to predict from X. This one is given its fitted values as X."""

    def _decide(self, X: Floats) -> Floats:
        return X


class HeldOutRegressor(HeldOut, Regressor):
    pass


class HeldOutClassifier(HeldOut, Classifier):
    pass


class RidgeCV(Search, Regressor):
    """Ridge regression with the penalty chosen by cross-validation, as scikit-learn's.

    Parameters
    ----------
    alphas : array_like, default (0.1, 1, 10)
    fit_intercept : bool, default True
    scoring : str or callable, optional
        By default the mean squared error decides, or with `cv`, R².
    cv : int, splitter or iterable, optional
        The folds of a grid search. By default each row is left out in turn.
    gcv_mode
        Checked and ignored.
    store_cv_results : bool, default False
        Whether to keep each row's leave-one-out result in `cv_results_`, with a last axis for the
        penalties: its weighted squared error, or with `scoring` its prediction.
    alpha_per_target : bool, default False
        Whether leaving one out chooses a penalty for each target.

    Attributes
    ----------
    alpha_, best_score_, coef_, intercept_, cv_results_, n_features_in_, feature_names_in_
    """

    _parameter_constraints = linear_model.RidgeCV._parameter_constraints

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring, self.cv = alphas, fit_intercept, scoring, cv
        self.gcv_mode, self.store_cv_results = gcv_mode, store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose `alpha_`, and fit with it. `params` are routed to the scorer and the splitter."""
        sample = self._read(X, y, sample_weight)
        targets = sample.y.matrix
        return self._search(sample, targets[:, 0] if sample.y.vector else targets, params)


class RidgeClassifierCV(Search, Classifier):
    """`RidgeClassifier` with the penalty chosen by cross-validation, as scikit-learn's.

    Parameters
    ----------
    alphas, fit_intercept, cv, store_cv_results
        As in `RidgeCV`.
    scoring : str or callable, optional
        By default the mean squared error of the targets decides, or with `cv`, the accuracy.
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    alpha_, best_score_, classes_, coef_, intercept_, cv_results_, n_features_in_, feature_names_in_
    """

    _parameter_constraints = linear_model.RidgeClassifierCV._parameter_constraints

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        store_cv_results: bool = False,
    ) -> None:
        self.alphas, self.fit_intercept, self.scoring, self.cv = alphas, fit_intercept, scoring, cv
        self.class_weight, self.store_cv_results = class_weight, store_cv_results

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose `alpha_`, and fit with it. `params` are routed to the scorer and the splitter."""
        return self._search(*self._read(X, y, sample_weight), params)
