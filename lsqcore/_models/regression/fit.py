"""The result of a regression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ..._basis.design import Design
from ..._basis.sparse import Indicators
from ..._core import limits, pairs
from ..._core.record import Record, cached_property, frozen
from ..._core.text import Report
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.distributed import in_memory
from ..._data.matching import by_name
from ..._data.table import Table
from . import display
from .part import Part
from .sample import Sample


class RankWarning(UserWarning):
    """Some coefficients cannot be estimated, because their columns are linearly dependent."""


class Contrast(Record):
    """Linear combinations of the parameters, with a test that each is zero.

    Attributes
    ----------
    value, stderr, tvalue, pvalue : float or ndarray
    """

    value: Any
    stderr: Any
    _freedom: Any
    _objection: str | None  # to tests and intervals

    @property
    def tvalue(self) -> Any:
        if self._objection:
            raise ValueError(self._objection)
        # In an exact fit, or for a pinned value, there is no noise to test against.
        return frozen(self.value / np.where(np.equal(self.stderr, 0), np.nan, self.stderr))

    @property
    def pvalue(self) -> Any:
        from scipy.special import stdtr

        return frozen(2 * stdtr(self._freedom, -abs(self.tvalue)))

    def conf_int(self, *, level: float = 0.95) -> tuple[Any, Any]:
        """Return the lower and the upper confidence limits."""
        from scipy.special import stdtrit

        if self._objection:
            raise ValueError(self._objection)
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
        half = -stdtrit(self._freedom, (1 - level) / 2) * self.stderr
        return self.value - half, self.value + half


class Fit(Record):
    """A fitted linear model. It keeps no rows of the data.

    With several responses, every number has a last axis with an entry for each.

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
    r2, r2_adj, fvalue
        About the mean if the model can fit a constant freely, by an intercept or as a full set of
        dummies does, and otherwise about zero. NaN for a constant response.
    aic, bic
        For Gaussian errors, counting the coefficients but not σ.
    n, df_resid, rank
        Under ridge, `df_resid` is n less the trace of the hat matrix.
    cov_type : str
    """

    _parts: list[Part]
    _responses: list[str]
    _vector: bool
    cov_type: str
    _lenient: bool = False  # whether missing inputs give missing predictions

    _shown = ("names", "params", "n", "rms", "r2")

    @property
    def _design(self) -> Design:
        return self._parts[0].design

    def _collect(self, function: Callable[[Part], Any], absent: float = np.nan) -> Any:
        """Join the parts' values, which have a last axis of responses or are single numbers.

        A response with too few rows has no part, and gets the `absent` value.
        """
        values, k = [np.asarray(function(part)) for part in self._parts], len(self._responses)
        joined = values[0]
        if len(self._parts[0].responses) < k or not joined.ndim:
            joined = np.full((*joined.shape[:-1], k), absent, np.result_type(absent, *values))
            for part, value in zip(self._parts, values, strict=True):
                joined[..., part.responses] = value
        result = joined[..., 0] if self._vector else joined
        return result if result.ndim else result.item()

    def _statistic(self, function: Callable[[Part], Any]) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return frozen(self._collect(function))

    def _count(self, function: Callable[[Part], Any]) -> Any:
        """One number if the responses agree on it."""
        counts = np.ravel(self._collect(function, 0))
        return counts[0].item() if (counts == counts[0]).all() else frozen(counts)

    def _require_precisions(self) -> None:
        if self._parts[0].size.decayed:
            raise ValueError(
                "errors and tests do not hold after decay, whose weights forget old rows rather "
                "than measure their noise"
            )

    def _require_noise(self, even_if_known: bool = False) -> None:
        """Refuse what rests on an estimate of the noise, if no response has one."""
        self._require_precisions()
        first = self._parts[0]
        if (even_if_known or not first.known) and all(p.df_resid <= 0 for p in self._parts):
            raise ValueError(
                f"too few rows to estimate the noise: {first.size.n} rows leave no degrees of "
                f"freedom after {first.geometry.rank} parameters"
            )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._design.names)

    @cached_property
    def params(self) -> Floats:
        return frozen(self._collect(lambda p: p.params))

    @property
    def intercept(self) -> Any:
        return self._statistic(lambda p: p.params[: p.design.intercept].sum(axis=0))

    @property
    def coef(self) -> Floats:
        return self.params[self._design.intercept :]

    @cached_property
    def stderr(self) -> Floats:
        self._require_noise()
        return self._statistic(lambda p: p.errors(*p.whiten_contrasts(None)))

    @cached_property
    def cov(self) -> Floats:
        self._require_noise()
        return self._statistic(Part.covariance)

    @property
    def tvalues(self) -> Floats:
        return self._test(self.params, self.stderr).tvalue

    @property
    def pvalues(self) -> Floats:
        return self._test(self.params, self.stderr).pvalue

    @property
    def n(self) -> Any:
        return self._count(lambda p: p.size.n)

    @property
    def df_resid(self) -> Any:
        return self._count(lambda p: p.df_resid)

    @property
    def rank(self) -> Any:
        return self._count(lambda p: p.rank)

    @property
    def rss(self) -> Any:
        return self._statistic(lambda p: pairs.scale(p.rss, 2 * p.shift))

    @property
    def rms(self) -> Any:
        return self._statistic(lambda p: pairs.scale(p.rss**0.5 / p.size.weight**0.5, p.shift))

    @property
    def sigma(self) -> Any:
        self._require_noise(even_if_known=True)
        return self._statistic(lambda p: pairs.scale(np.sqrt(p.variance), p.shift))

    @property
    def r2(self) -> Any:
        return self._statistic(lambda p: p.explained / (p.explained + p.rss))

    @property
    def r2_adj(self) -> Any:
        self._require_noise(even_if_known=True)
        return self._statistic(
            lambda p: 1 - p.variance * (p.size.n - p.centred) / (p.explained + p.rss)
        )

    @property
    def fvalue(self) -> Any:
        """The F statistic against the baseline of `r2`; with robust errors, Wald's."""
        if any(part.tss is not None for part in self._parts):
            raise ValueError("the F test needs a linear model without ridge or constraints")
        self._require_noise()
        return self._statistic(Part.f_statistic)

    @property
    def aic(self) -> Any:
        self._require_precisions()
        return self._statistic(lambda p: p.deviance() + 2 * p.geometry.freedom)

    @property
    def bic(self) -> Any:
        self._require_precisions()
        return self._statistic(lambda p: p.deviance() + np.log(p.size.n) * p.geometry.freedom)

    def _test(self, value: Any, stderr: Any) -> Contrast:
        objection = None
        if any(part.geometry.penalty is not None for part in self._parts):
            objection = "tests and intervals do not hold under ridge, which biases the estimates"
        elif any(part.on_inequality for part in self._parts):
            objection = (
                "tests and intervals do not hold with an active bound or inequality, "
                "since the estimates are then not normally distributed"
            )
        freedom = self._count(lambda p: np.inf if p.known else p.quantile_freedom or p.df_resid)
        return Contrast(value, stderr, freedom, objection)

    def conf_int(self, *, level: float = 0.95) -> Floats:
        """Return the confidence limits of `params`, with shape (parameters, 2)."""
        return np.stack(self._test(self.params, self.stderr).conf_int(level=level), axis=1)

    def contrast(self, c: Data) -> Contrast:
        """Estimate and test c·params.

        `c` has an entry for each parameter, or a row of them for each contrast, or is a mapping
        from names to multipliers.
        """
        c = by_name("c", c, self.names, complete=False)
        given, n = as_real("c", c), len(self.names)
        if given.ndim not in (1, 2) or given.shape[-1] != n:
            raise ValueError(f"c must have shape ({n},) or (contrasts, {n}), not {given.shape}")
        checks.require_finite({"c": c})
        self._require_noise()
        C, rows = pairs.of(np.atleast_2d(given)), 0 if given.ndim == 1 else slice(None)
        value = self._collect(lambda p: p.combine(C)[rows])
        return self._test(value, self._collect(lambda p: p.errors(*p.whiten_contrasts(C))[rows]))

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
        return self._checked(
            table, self._collect(lambda p: _determined(p, table, p.predict(table)))
        )

    def _predict_least_norm(self, X: Data) -> Floats:
        """`predict` with the coefficients as they are, whether or not others fit as well."""
        table = self._read(X)
        return self._checked(table, self._collect(lambda p: p.predict(table)))

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return y less the fitted values, unweighted, and accurate however small they are."""
        X, y = in_memory(X=X, y=y)
        sample = Sample(self._read(X), y)
        table, responses = sample.X, sample.y.matched(self._responses)

        def residuals(part: Part) -> Floats:
            r = part.residuals(table, responses.select(part.responses.tolist()).panels())
            return _determined(part, table, pairs.scale(r.T, part.shift))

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
        """Return w·aᵀ(AᵀWA + ridge)⁻¹a for each row, where the `weights` w are 1 by default.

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

    def summary(self) -> Report:
        """Return the coefficients and statistics as text, which a notebook shows as a table."""
        return display.summary(self)

    def _notes(self) -> list[str]:
        notes = self._design.notes()
        if not all(part.centred for part in self._parts):
            notes.append("r2 is uncentred: it compares the fit with zero, not with the mean.")
        return notes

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
        return display.plot(self, X, y, kind, ax)


def _determined(part: Part, table: Table, values: Floats) -> Floats:
    values[part.undetermined(table)] = np.nan
    return values
