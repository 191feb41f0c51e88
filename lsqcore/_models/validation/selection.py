"""`cross_validate` and `select`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np

from ... import _plots
from ..._basis.basis import Basis, as_points
from ..._basis.design import Design
from ..._core.text import Report, Tabulated
from ..._core.types import Array, Data, Floats
from ..._data.distributed import in_memory
from ..._data.output import Backend, make_frame, response_frame
from ..._data.penalties import require_ridge, wants_gcv
from ..._data.table import Table
from ..regression.estimation import Settings
from ..regression.fit import Fit
from ..regression.regress import finish, fit_sample, note_dropped
from ..regression.sample import Sample
from .folds import Folds, Holdout
from .labels import basis_labels, varying_argument
from .leave_one_out import leave_one_out, ridge_path

# Rows and parameters beyond these are left out of a printed table.
SHOWN_ROWS, SHOWN_PARAMETERS = 30, 10


class CrossValidation(Tabulated):
    """The errors of a model on rows that it was not fitted to. It prints as a table.

    RMS errors are weighted like the fit. Several responses add a last axis.

    Attributes
    ----------
    train_rms, test_rms : (folds,) ndarray
    params : (folds, parameters) ndarray
    rms : float
        The test error of all folds pooled.
    names : tuple of str
    folds : ndarray
        The label of each fold; for "loo", its row.
    """

    train_rms: Floats
    test_rms: Floats
    params: Floats
    rms: Any
    names: tuple[str, ...]
    folds: Array
    _responses: list[str] | None = None  # if they have an axis

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a data frame with the columns fold, train_rms and test_rms."""
        columns = {"train_rms": self.train_rms, "test_rms": self.test_rms}
        return response_frame({"fold": self.folds}, columns, self._responses, backend)

    def _report(self) -> Report:
        single = self.params.ndim == 2
        names = self.names[:SHOWN_PARAMETERS] if single else ()
        table = zip(
            self.folds[:SHOWN_ROWS], self.params, self.train_rms, self.test_rms, strict=False
        )
        rows = [[str(fold), *p[: len(names)], _overall(a), _overall(b)] for fold, p, a, b in table]
        notes = [f"pooled test RMS {_overall(self.rms):.6g} over {len(self.folds)} folds"]
        if len(names) < len(self.names) or len(rows) < len(self.folds):
            notes.append("Not all is shown; see params, train_rms and test_rms.")
        return Report.of("Cross-validation", ["fold", *names, "train RMS", "test RMS"], rows, notes)

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the training and test error of each fold, and return the axes."""
        train, test = (
            np.array([_overall(v) for v in rms]) for rms in (self.train_rms, self.test_rms)
        )
        are_numbers = self.folds.dtype.kind in "iu"
        x = self.folds.tolist() if are_numbers else list(map(str, self.folds))
        return _plots.errors(ax, "fold", x, train, test, None)


class Selection(Tabulated):
    """The errors of candidate models, and the best one. It prints as a table.

    Attributes
    ----------
    candidates : tuple
        The bases, the ridge values, or all pairs (basis, ridge) if both were lists.
    train_rms, rms : (candidates,) ndarray
        The training error and the test error, each pooled over folds and responses. For "loo" the
        training error is that of the whole fit.
    best
        The first candidate of least test error.
    fit : Fit
        That candidate, fitted to all of X and y.
    """

    candidates: tuple[Any, ...]
    train_rms: Floats
    rms: Floats
    fit: Fit

    @property
    def best(self) -> Any:
        return self.candidates[self.rms.argmin()]

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a data frame with the columns candidate, train_rms, test_rms and best.

        A candidate is a number if it is a ridge value, and otherwise text.
        """
        are_ridges = all(isinstance(c, float) for c in self.candidates)
        columns = {
            "candidate": self.candidates if are_ridges else list(map(str, self.candidates)),
            "train_rms": self.train_rms,
            "test_rms": self.rms,
            "best": np.arange(len(self.rms)) == self.rms.argmin(),
        }
        return make_frame(columns, backend)

    def _grid(self) -> tuple[list[Any], list[Any]]:
        """The bases and the ridge values that were crossed. Either is empty if it was no list."""
        first = self.candidates[0]
        if isinstance(first, float):
            return [], list(self.candidates)
        if not isinstance(first, tuple):
            return list(self.candidates), []
        ridges = [ridge for _, ridge in self.candidates]
        cycles = (k for k in range(1, len(ridges) + 1) if ridges == ridges[:k] * (len(ridges) // k))
        count = next(cycles)
        return [basis for basis, _ in self.candidates[::count]], ridges[:count]

    def _report(self) -> Report:
        bases, ridges = self._grid()
        lists: dict[str, list[Any]] = {"basis": basis_labels(bases), "ridge": ridges}
        lists = {name: labels for name, labels in lists.items() if labels}
        marks = np.where(np.arange(len(self.rms)) == self.rms.argmin(), "best", "")
        table = zip(product(*lists.values()), self.train_rms, self.rms, marks, strict=True)
        rows = [[*labels, *rest] for labels, *rest in table]
        return Report.of("Model selection", [*lists, "train RMS", "test RMS", ""], rows, [])

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the errors of the candidates, and return the axes.

        They are drawn against the ridge value, or against the one number in which the bases differ,
        or else beside their names. Pairs give a line of test errors for each basis.
        """
        (bases, ridges), best = self._grid(), int(self.rms.argmin())
        if bases and ridges:
            return _plots.paths(ax, ridges, basis_labels(bases), self.rms.reshape(len(bases), -1))
        name, x = "ridge", ridges
        if bases:
            name, x = varying_argument(bases) or ("basis", basis_labels(bases))
        return _plots.errors(ax, name, x, self.train_rms, self.rms, best)


def _overall(rms: Any) -> float:
    return float(np.hypot.reduce(np.ravel(rms)) / np.sqrt(np.size(rms)))


def _prepare(X: Data, y: Data, weights: Data, bases: Sequence[Any], missing: str) -> Sample:
    """Under missing="drop", a row must be complete for every candidate and every response."""
    sample = Sample(X, y, weights)
    for basis in bases:
        for _, group in sample.complete(basis, missing)[1]:
            sample = (
                sample.without(~group.present)
                if missing == "drop" and group.present is not None
                else sample
            )
    return sample


def _holdout(
    test: Any, sample: Sample, designs: list[Design], bases: Sequence[Any], missing: str
) -> Sample:
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ValueError("test must be (X, y) or (X, y, weights)")
    X, y, weights = in_memory(X=test[0], y=test[1], weights=test[2] if len(test) > 2 else None)
    table = Table("test X", X)
    for design in designs:
        aligned = design.read(table)
    return _prepare(aligned, Table("test y", y).matched(sample.y.names), weights, bases, missing)


def _settings(design: Design, precision: Floats, penalty: Data, ridge: Any) -> Settings:
    """The settings of one candidate, whose ridge may be zero even beside a penalty."""
    return Settings.of(design, precision, ridge, penalty=penalty if ridge else None)


def cross_validate(
    X: Data,
    y: Data,
    folds: Data = 5,
    *,
    basis: Basis | None = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    rng: Any = None,
    intercept: bool = True,
    weights: Data = None,
    bounds: Data = None,
    eq: Data = None,
    ineq: Data = None,
    missing: Literal["raise", "drop"] = "raise",
) -> CrossValidation:
    """Fit without each fold in turn and test on it, all from one pass over the data.

    A basis takes its levels, domain and scaling from all of X. Every test row is predicted: where
    the training rows leave coefficients open, as for a level that they lack, by those of least
    norm.

    Parameters
    ----------
    X, y, basis, ridge, penalty, intercept, weights, bounds, eq, ineq
        As in `regress`. With "gcv", each fold chooses its ridge from its own training rows.
    folds : int, (m,) array_like, "loo" or Forward, default 5
        A count of consecutive blocks, the longer first; a label for each row; each row by itself;
        or folds that are predicted from the past.
    rng : int or numpy.random.Generator, optional
        If given, the rows are shuffled before they are cut into a count of blocks.
    missing : {"raise", "drop"}, default "raise"
        "drop" leaves out rows that lack an input or any response.

    Returns
    -------
    CrossValidation

    Examples
    --------
    >>> lsq.cross_validate([0, 1, 2, 3], [1, 3, 4, 8], 2).test_rms.round(2)
    array([4.12, 1.  ])
    """
    X, y, weights, folds = in_memory(X=X, y=y, weights=weights, folds=folds)
    sample = _prepare(X, y, weights, [basis], missing)
    design = sample.design(basis, intercept)
    settings = Settings.of(design, sample.X.precision(), ridge, bounds, eq, ineq, penalty=penalty)
    if isinstance(folds, str) and folds == "loo":
        scores = leave_one_out(design, sample, settings)
        labels = np.arange(sample.m) if sample.present is None else np.flatnonzero(sample.present)
    else:
        split = Folds(sample, folds, rng)
        (scores,), labels = split.score([(design, settings)]), split.labels
    train, test, params, rms = (
        a[..., 0] if sample.y.vector else a
        for a in (scores.train, scores.test, scores.params, scores.pooled())
    )
    responses = None if sample.y.vector else sample.y.names
    return CrossValidation(
        train, test, params, rms if rms.ndim else float(rms), tuple(design.names), labels, responses
    )


def select(
    X: Data,
    y: Data,
    *,
    basis: Basis | Sequence[Basis | None] | None = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    folds: Data = 5,
    test: tuple[Data, ...] | None = None,
    rng: Any = None,
    intercept: bool = True,
    weights: Data = None,
    missing: Literal["raise", "drop"] = "raise",
) -> Selection:
    """Choose among bases or ridge values by their test error.

    Ridge values share one pass over the data, and so do bases whose columns are among those of a
    larger candidate, such as polynomials of lower degree.

    Parameters
    ----------
    X, y, penalty, folds, rng, intercept, weights, missing
        As in `cross_validate`.
    basis : Basis or list of Basis, optional
    ridge : float, "gcv" or list of float, default 0
        At least one of the two must be a list of candidates.
    test : (X, y) or (X, y, weights), optional
        A holdout set, which replaces the folds.

    Returns
    -------
    Selection

    Examples
    --------
    >>> x = np.linspace(-1, 1, 40)
    >>> y = x**3 + 0.05 * np.cos(50 * x)
    >>> lsq.select(x, y, basis=[lsq.Polynomial(d) for d in range(8)], folds="loo").best
    Polynomial(degree=3)
    """
    many_bases, many_ridges = not isinstance(basis, Basis | None), np.ndim(ridge) > 0
    bases: list[Any] = list(basis) if many_bases else [basis]  # type: ignore[arg-type]
    gcv = wants_gcv(ridge)
    ridges = np.array([ridge]) if gcv else as_points("ridge", ridge)
    require_ridge(penalty is None or gcv or bool(ridges.any()))
    if not (many_bases or many_ridges) or not (bases and len(ridges)):
        raise ValueError("give the candidates as a list in basis= or ridge=")
    X, y, weights, folds = in_memory(X=X, y=y, weights=weights, folds=folds)
    sample = _prepare(X, y, weights, bases, missing)
    designs = [sample.design(candidate, intercept) for candidate in bases]
    split: Folds | None = None
    if test is not None:
        split = Holdout(sample, _holdout(test, sample, designs, bases, missing))
    elif not (isinstance(folds, str) and folds == "loo"):
        split = Folds(sample, folds, rng)

    settings = [partial(_settings, design, sample.X.precision(), penalty) for design in designs]
    models = list(zip(designs, settings, strict=True))
    if split is None:
        errors = np.stack([ridge_path(d, sample, ridges, own) for d, own in models], axis=1)
    else:
        scores = split.score([(d, own(value)) for d, own in models for value in ridges])
        errors = np.array([[s.pooled(s.train) for s in scores], [s.pooled() for s in scores]])
    train, rms = np.hypot.reduce(errors, axis=-1).reshape(2, -1) / np.sqrt(sample.k)

    i, j = divmod(int(rms.argmin()), len(ridges))
    parts = fit_sample(designs[i], sample, settings[i](ridges[j]), True)
    fit = finish(
        note_dropped(parts, sample.m), sample.y.names, sample.y.vector, "classical", missing
    )
    values = ridges.tolist()
    candidates = (
        product(bases, values) if many_bases and many_ridges else bases if many_bases else values
    )
    return Selection(tuple(candidates), train, rms, fit)
