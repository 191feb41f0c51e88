"""The result of a regression."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import numpy as np

from ... import _plots
from ..._basis.sparse import Indicators
from ..._core import limits, pairs
from ..._core.text import Report
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.distributed import in_memory
from ..._data.matching import require_same_index
from ..._data.output import Backend, response_frame
from ..._data.table import Table
from . import display, influence
from .function import to_function
from .hypotheses import FTest, joint_test
from .influence import Influence
from .part import Part
from .sample import Sample
from .statistics import Statistics
from .terms import ModelTerm, design_terms
from .variance import Anova, by_term


class RankWarning(UserWarning):
    """Some coefficients cannot be estimated, because their columns are linearly dependent."""


class Fit(Statistics):
    """A fitted linear model. It keeps no rows of the data.

    With several responses, every number has a last axis with an entry for each.
    ``fit[name]`` is the estimate of one coefficient.

    Attributes
    ----------
    names : tuple of str
    params : ndarray
        The intercept, if there is one, then the coefficients; the order of `names`.
    intercept, coef
        The two parts of `params`. Without an intercept, the first is 0.
    stderr, cov : ndarray
        NaN where the data gives no estimate. Under ridge they leave out the bias, and
        under inequalities they treat the active ones as equalities.
    tvalues, pvalues : ndarray
        Two-sided tests of zero. Under ridge or an active inequality they raise an error, and
        where the standard error is zero they are NaN.
    rss, rms, sigma
        The weighted sum of squared residuals, the root of their weighted mean, and √(rss/df_resid).
    r2, r2_adj, fvalue, f_pvalue
        About the mean if the model can fit a constant freely, by an intercept or as a full set of
        dummies does, and otherwise about zero. NaN for a constant response.
    aic, bic
        For Gaussian errors, counting the coefficients but not σ.
    n, edf, df_resid, rank
        `edf` is the trace of the hat matrix, and `df_resid` is n less that.
    ridge : float or ndarray
        As it was given, or as GCV chose it: for several curvature penalties, one for each.
    cov_type : str
    scale, converged
        Of a robust loss, under which `rss` and what follows from it describe pseudo-observations.
    """

    _lenient: bool = False  # whether missing inputs give missing predictions

    @property
    def scale(self) -> Any:
        """The scale of the residuals under a robust loss, and otherwise None."""
        return None if self._parts[0].scale is None else self._collect(lambda p: p.scale)

    @property
    def converged(self) -> bool:
        """False if the reweighting for a robust loss did not come to an end."""
        return all(part.converged for part in self._parts)

    def _read(self, X: Data) -> Table:
        return self._design.read(X)

    def _checked(self, table: Table, values: Array) -> Any:
        # A bad input spoils every response, so one is enough to look at.
        first = values[:, self._parts[0].responses[0]] if values.ndim == 2 else values
        if np.count_nonzero(np.isfinite(first)) < len(first):
            complete = ~table.missing(self._design.needed) if self._lenient else None
            self._design.explain(table, complete)
        return values

    def predict(self, X: Data) -> Floats:
        """Return the fitted values for new inputs. Named columns are matched by name.

        A value is NaN if the data does not determine it, as in an empty cell of two categories.
        """
        table = self._read(X)
        return self._checked(table, self._collect(lambda p: p.predict_determined(table)))

    def _predict_least_norm(self, X: Data) -> Floats:
        """`predict` with the coefficients as they are, whether or not others fit as well."""
        table = self._read(X)
        return self._checked(table, self._collect(lambda p: p.predict(table)))

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return y less the fitted values, unweighted, and accurate however small they are."""
        X, y = in_memory(X=X, y=y)
        sample = Sample(self._read(X), y)
        return self._residuals(sample.X, sample.y.matched(self._responses))

    def _residuals(self, table: Table, responses: Table) -> Floats:
        def residuals(part: Part) -> Floats:
            r = part.residuals(table, responses.select(part.responses.tolist()).panels())
            if part.geometry.is_deficient:
                r[:, part.undetermined(table)] = np.nan
            return pairs.scale(r.T, part.shift)

        values = self._checked(table, self._collect(residuals))
        if not self._lenient and not np.isfinite(values).all():
            responses.require_finite(range(len(self._responses)), None)
        return values

    def _by_rows(self, table: Table, function: Callable[[Part, Floats], Floats]) -> Floats:
        def evaluate(part: Part) -> Floats:
            result = np.empty((table.m, len(part.responses)))

            def task(rows: slice) -> None:
                result[rows] = function(part, part.whiten(table[rows]))

            height = limits.BUILT_CHUNK_BYTES // (8 + 8 * part.design.n)
            run(task, slices(table.m, max(height, limits.BLOCK_ROWS)))
            return result

        return self._checked(table, self._collect(evaluate))

    def leverage(self, X: Data, *, weights: Data = None) -> Floats:
        """Return w·aᵀ(AᵀWA + ridge·LᵀL)⁻¹a for each row, with `weights` w of 1 by default.

        For the fitted rows and their weights, this is the diagonal of the hat matrix.
        """
        X, weights = in_memory(X=X, weights=weights)
        table = self._read(X)
        squares = self._by_rows(table, lambda _, Q: (Q[..., 0] ** 2).sum(axis=1, keepdims=True))
        return self._row_weights(weights, table.m) * squares

    def _row_weights(self, weights: Data, m: int) -> Any:
        if weights is None:
            return 1.0
        given = as_real("weights", weights)
        w = np.asarray(checks.as_weights(given if given.ndim else np.full(m, given), (m,)), float)
        checks.require_finite({}, np.where(np.isnan(w) & self._lenient, 0, w))
        return w if self._vector else w[:, None]

    def interval(
        self,
        X: Data,
        *,
        level: float = 0.95,
        kind: Literal["prediction", "mean"] = "prediction",
        weights: Data = None,
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits for new observations, or for their means.

        `weights` are the precisions of the new observations, 1 by default. The limits are NaN where
        the data does not determine the mean.
        """
        checks.require_choice("kind", kind, ("prediction", "mean"))
        self._require_noise()
        X, weights = in_memory(X=X, weights=weights)
        table = self._read(X)
        stderr = self._by_rows(table, Part.errors)
        if kind == "prediction":
            sigma = 1.0 if self._parts[0].known else self.sigma
            with np.errstate(divide="ignore"):
                stderr = np.hypot(stderr, sigma / self._row_weights(weights, table.m) ** 0.5)
        return self._test(self.predict(X), stderr).conf_int(level=level)

    def test(self, R: Data, r: Data = None) -> FTest:
        """Test linear restrictions jointly, by Wald's F with the fit's type of covariance.

        Restrictions that follow from the others are not counted.

        Parameters
        ----------
        R : str, list of str, array_like or mapping
            Equations such as ``"a = b, 2*c + d = 1"``, in which names are written as they are in
            `names`, or between backticks. Or the matrix of R·params = r, as for `contrast`.
        r : float or array_like, default 0
        """
        return joint_test(self, R, r)

    def anova(self, *, type: Literal[1, 2, 3] = 2) -> Anova:
        """Test each term, such as all the levels of a category, with the fit's type of covariance.

        Type 2 tests a term after all others but the interactions that contain it, so neither the
        order of the terms nor their coding matters. Type 1 tests it after those before it, and
        type 3 after all others.
        """
        return by_term(self, self._terms(), type)

    def _terms(self) -> list[ModelTerm]:
        return design_terms(self._design)

    def _inputs(self) -> list[str]:
        """The names of the columns of the user's data that the model reads."""
        return [self._design.inputs[j] for j in self._design.needed]

    def influence(self, X: Data, y: Data, *, weights: Data = None) -> Influence:
        """Return the leverage, studentized residual and Cook's distance of each fitted row.

        The rows and the weights must be those of the fit.
        """
        influence.require_supported(self)
        X, y, weights = in_memory(X=X, y=y, weights=weights)
        sample = Sample(self._read(X), y, weights)
        sample.y = sample.y.matched(self._responses)
        if (present := sample.present) is None:
            residuals = self._residuals(sample.X, sample.y).reshape(-1, sample.k)
        else:
            counted, residuals = (
                sample[np.flatnonzero(present)],
                np.full((sample.m, sample.k), np.nan),
            )
            residuals[present] = self._residuals(counted.X, counted.y).reshape(-1, sample.k)
        return influence.measure(self, sample, residuals, require_same_index(X=X, y=y))

    def to_frame(self, backend: Backend = "pandas", *, level: float = 0.95) -> Any:
        """Return a data frame with the columns name, estimate, stderr, t, p, low and high.

        `backend` is "pandas", "polars" or "pyarrow". Several responses follow one another, named
        in a first column. A number that the fit would refuse is NaN.
        """
        columns = display.coefficient_columns(self, display.Offers(), level)
        return response_frame({"name": self.names}, columns, self._response_axis, backend)

    def to_function(self) -> Any:
        """Return a fit of one input as a function, for its derivatives, integrals and roots.

        A line or a polynomial gives a `numpy.polynomial.Chebyshev`. With `Spline` or
        `PiecewiseLinear` among the terms it is a `scipy.interpolate.BSpline`, which continues
        beyond the data as `predict` does. Dates count days since 1970-01-01.

        Raises
        ------
        ValueError
            If the fit has no such form, or the data does not determine it on the whole domain.

        Examples
        --------
        >>> fit = lsq.regress([0, 1, 2, 3], [5, 2, 1, 2], basis=lsq.Polynomial(2))
        >>> fit.to_function().deriv().roots().round(12)
        array([2.])
        """
        if len(self._responses) > 1:
            raise ValueError("to_function gives one response; fit it by itself")
        self._require_plain_inputs()
        return to_function(self._parts[0])

    def _require_plain_inputs(self) -> None:
        """Refuse a fit whose design does not read the user's inputs as they are."""

    def summary(self) -> Report:
        """Return the coefficients and statistics as text, which a notebook shows as a table."""
        return display.summary(self)

    def _fitted_and_residuals(self, X: Data, y: Data) -> tuple[Floats, Floats]:
        X, y = in_memory(X=X, y=y)
        return self.predict(X), self.residuals(X, y)

    def _curve_input(self, X: Data) -> tuple[Table, int] | None:
        """The table and the column of the one input, if the fit is a curve over it."""
        design = self._design
        if len(design.needed) != 1 or any(isinstance(t, Indicators) for t in design.terms):
            return None
        return self._read(X), design.needed[0]

    def _repr_html_(self) -> str:
        return self.summary().html

    def plot(
        self,
        X: Data,
        y: Data,
        *,
        kind: Literal["fit", "parity", "residuals", "qq"] = "fit",
        ax: Any = None,
    ) -> Any:
        """Draw the fit against its input, observed against fitted values, or the residuals.

        A model of several inputs has no curve to draw, so "fit" gives "parity". Returns the axes.
        """
        checks.require_choice("kind", kind, ("fit", "parity", "residuals", "qq"))
        if len(self._responses) > 1:
            raise ValueError("plot draws one response; fit it by itself")
        fitted, r = (values.ravel() for values in self._fitted_and_residuals(X, y))
        shown = np.isfinite(r)
        if kind == "fit" and (found := self._curve_input(X)):
            with suppress(ValueError):  # A term may take only whole numbers, and so no grid.
                return self._plot_curve(*found, shown, (fitted + r)[shown], ax)
        return display.diagnostic(kind, self._responses[0], fitted[shown], r[shown], ax)

    def _plot_curve(self, table: Table, j: int, shown: Array, y: Floats, ax: Any) -> Any:
        x, grid, X = display.curve_grid(table, j, shown)
        curve = self.predict(X).ravel()
        try:
            band = [limit.ravel() for limit in self.interval(X, kind="mean")]
        except ValueError:  # The interval would mislead.
            band = None
        ax = _plots.axes(ax, display.input_label(table, j), self._responses[0])
        return _plots.curve(ax, x, y, grid, curve, band)
