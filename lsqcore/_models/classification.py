"""Least-squares classifiers."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import numpy as np

from .. import _plots
from .._basis.basis import Basis, Built
from .._core import limits, native
from .._core.record import Record
from .._core.text import Report, Tabulated
from .._core.types import Array, Data, Floats, Indices
from .._data.distributed import in_memory
from .._data.labels import Codes, encode, factorize, sorted_levels
from .._data.output import Backend, make_frame, response_frame
from .._data.table import Table, as_column
from .._rows.panels import ones
from .._rows.rows import NotFinite
from .regression.coefficients import wide_part
from .regression.estimation import Settings, best_attempt, estimate
from .regression.fit import Fit
from .regression.sample import Sample


class Confusion(Tabulated):
    """Counts of outcomes against predictions. It prints with labels and totals.

    Attributes
    ----------
    classes : ndarray
        Sorted; they include any outcome that the classifier never saw.
    counts : ndarray of int
        A row for each outcome and a column for each prediction.
    error_rate : float
    """

    classes: Array
    counts: Indices

    @property
    def error_rate(self) -> float:
        return float((self.counts.sum() - np.trace(self.counts)) / max(self.counts.sum(), 1))

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a data frame with the columns outcome, prediction and count."""
        k = len(self.classes)
        pairs = {"outcome": np.repeat(self.classes, k), "prediction": np.tile(self.classes, k)}
        return make_frame({**pairs, "count": self.counts.ravel()}, backend)

    def _report(self) -> Report:
        labels = [*map(str, self.classes), "total"]
        table = np.column_stack([self.counts, self.counts.sum(axis=1)])
        rows = [[name, *row] for name, row in zip(labels, [*table, table.sum(axis=0)], strict=True)]
        title = "Outcomes (rows) against predictions (columns)"
        return Report.of(title, ["", *labels], rows, [f"error rate {self.error_rate:.2%}"])

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the table, and return the axes."""
        return _plots.counts(
            _plots.axes(ax, "prediction", "outcome"), self.counts, list(self.classes)
        )


class Classifier(Record):
    """A least-squares classifier.

    Attributes
    ----------
    classes : ndarray
        The sorted labels.
    names : tuple of str
    params : ndarray
        The intercept and coefficients, with a column for each class if there are more than two.
    """

    classes: Array
    _fit: Fit

    _shown = ("classes", "params")

    @property
    def names(self) -> tuple[str, ...]:
        return self._fit.names

    @property
    def params(self) -> Floats:
        return self._fit.params

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a data frame with the columns name and estimate, by class if there are several."""
        classes = None if self.params.ndim == 1 else self.classes.tolist()
        return response_frame({"name": self.names}, {"estimate": self.params}, classes, backend)

    def decision_function(self, X: Data) -> Floats:
        """Return the fitted ±1 targets: for the second of two classes, or for each class."""
        return self._fit._predict_least_norm(X)

    def _codes(self, X: Data) -> Indices:
        values = self.decision_function(X)
        return (values >= 0).astype(np.intp) if values.ndim == 1 else values.argmax(axis=1)

    def predict(self, X: Data) -> Array:
        """Return the class with the greatest decision value; of two, the second if it is zero."""
        return self.classes[self._codes(X)]

    def confusion(self, X: Data, labels: Data) -> Confusion:
        """Count the predictions for X against the true labels."""
        X, labels = in_memory(X=X, labels=labels)
        predicted = self._codes(X)
        seen, codes = factorize("labels", _labels(labels, len(predicted)))
        classes = self.classes
        if (encode(seen, classes) < 0).any():
            classes = sorted_levels(
                "labels", np.append(classes.astype(object), seen.astype(object))
            )
        cells = (
            encode(seen, classes)[codes] * len(classes) + encode(self.classes, classes)[predicted]
        )
        return Confusion(
            classes, np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1)
        )

    def plot(self, X: Data, labels: Data, *, label: Any = None, ax: Any = None) -> Any:
        """Draw histograms of the decision values by class, and return the axes.

        With more than two classes, they are those of `label` against the rest; by default, each
        row's value for its own class against the best of its others.
        """
        X, labels = in_memory(X=X, labels=labels)
        values = self.decision_function(X)
        codes = encode(_labels(labels, len(values))[:], self.classes)
        if values.ndim == 1:
            groups, names = [values[codes == c] for c in (0, 1)], list(self.classes)
        elif label is None:
            own = codes[:, None] == np.arange(len(self.classes))
            groups, names = (
                [np.where(own, -np.inf, values).max(axis=1), values[own]],
                ["best other", "own"],
            )
        elif label in self.classes.tolist():
            c = self.classes.tolist().index(label)
            groups, names = [values[codes != c, c], values[codes == c, c]], ["the rest", label]
        else:
            raise ValueError(f"label must be one of {self.classes.tolist()}, not {label!r}")
        return _plots.histograms(_plots.axes(ax, "decision value", "count"), groups, names)


def _labels(labels: Data, m: int) -> Any:
    column = as_column("labels", labels)
    if len(column) != m:
        raise ValueError(f"X has {m} rows, but labels has {len(column)}")
    return column


def _targets(codes: Indices, positive: Indices) -> Array:
    """±1 for each row and positive class, and NaN for a missing label."""
    targets = (codes == positive[:, None]).astype(np.float32)
    targets *= 2
    targets -= np.where(codes < 0, np.float32(np.nan), np.float32(1))
    return targets.T


def classify(
    X: Data,
    labels: Data,
    *,
    basis: Basis | None = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    weights: Data = None,
    progress: bool = False,
) -> Classifier:
    """Fit targets of ±1, each class against the rest, from one factorization.

    With two classes there is one fit, in which the second is +1. Dependent features do no harm.

    Parameters
    ----------
    X, basis, ridge, penalty, weights
        As in `regress`.
    labels : (m,) array_like
        Of any type that can be sorted.
    progress : bool, default False
        Whether to show a bar for each pass over the rows.

    Returns
    -------
    Classifier

    Examples
    --------
    >>> lsq.classify([1, 2, 6, 7], ["low", "low", "high", "high"]).predict([0, 5]).tolist()
    ['low', 'high']
    """
    X, labels, weights = in_memory(X=X, labels=labels, weights=weights)
    table = Table("X", X)
    column = _labels(labels, table.m)
    sample = Sample(table, ones(table.m), weights)
    classes = sorted_levels("labels", column, sample.present)
    if len(classes) < 2:
        factorize("labels", column, sample.present)
        raise ValueError(f"labels must have at least two classes, but has {classes.tolist()}")
    design, size = sample.design(basis, True), sample.size()
    positive = np.arange(len(classes) == 2, len(classes))
    names, vector = list(map(str, classes[positive])), len(classes) == 2
    is_wide = design.n > native.kernels.dual_crossover(size.n) + limits.WIDE_EXTRA
    if is_wide and penalty is None and not isinstance(ridge, str):
        factorize("labels", column, sample.present)  # It names a missing label.
        Y = _targets(Codes(column, classes)[:], positive)
        if part := wide_part(design, sample.replace(y=Table("y", Y.astype(np.float64))), ridge):
            return Classifier(classes, Fit([part], names, vector, ""))
    settings = Settings.of(design, table.precision(), ridge, penalty=penalty).bare()
    if progress:
        from tqdm.auto import tqdm

    with tqdm(total=table.m, unit="row") if progress else nullcontext() as bar:

        def targets(codes: Indices) -> Array:
            if bar is not None:
                if bar.n >= table.m:
                    bar.reset()
                bar.update(len(codes))
            return _targets(codes, positive)

        def attempt(design: Any) -> Any:
            panel = Built((table.m, len(positive)), targets, [Codes(column, classes)])
            try:
                return estimate(design, design.rows(table, [panel], sample.weights), size, settings)
            except NotFinite:
                factorize("labels", column, sample.present)  # It names a missing label.
                raise

        with sample.explaining(design):
            parts = best_attempt(attempt, design, size, settings, wide=True)
    return Classifier(classes, Fit(parts, names, vector, ""))
