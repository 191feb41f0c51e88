"""The result of a regression."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..._basis.design import Design
from ..._core import limits, native, pairs
from ..._core.record import Record, frozen
from ..._core.text import Report
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.table import Table, by_name, require_same_index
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
        NaN for a coefficient that cannot be estimated. Under ridge they leave out the bias, and
        under inequalities they treat the active ones as equalities.
    tvalues, pvalues : ndarray
        Two-sided tests of zero. Under ridge or an active inequality they raise an error, and
        where the standard error is zero they are NaN.
    rss, rms, sigma
        The weighted sum of squared residuals, the root of their weighted mean, and √(rss/df_resid).
    r2, r2_adj, fvalue
        About the mean if there is an intercept, and about zero if not. NaN for a constant response.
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
    _encoder: Callable[[Data], Any] | None = None  # from what users pass to what the design reads

    _shown = ("names", "params", "n", "rms", "r2")

    @property
    def _design(self) -> Design:
        return self._parts[0].design

    def _collect(self, function: Callable[[Part], Any]) -> Any:
        """Join the parts' values, which have a last axis of responses or are single numbers."""
        values = [np.asarray(function(part)) for part in self._parts]
        if len(values) > 1 or not values[0].ndim:
            joined = np.empty(
                (*values[0].shape[:-1], len(self._responses)), np.result_type(*values)
            )
            for part, value in zip(self._parts, values, strict=True):
                joined[..., part.responses] = value
            values = [joined]
        result = values[0][..., 0] if self._vector else values[0]
        return result if result.ndim else result.item()

    def _statistic(self, function: Callable[[Part], Any]) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return frozen(self._collect(function))

    def _count(self, function: Callable[[Part], Any]) -> Any:
        """One number if the responses agree on it."""
        values = {function(part) for part in self._parts}
        return values.pop() if len(values) == 1 else self._statistic(function)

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
        return self._statistic(lambda p: p.errors(*p.whiten_contrasts(None)))

    @cached_property
    def cov(self) -> Floats:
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
        return self._statistic(lambda p: pairs.scale(np.sqrt(p.variance), p.shift))

    @property
    def r2(self) -> Any:
        return self._statistic(lambda p: p.explained / (p.explained + p.rss))

    @property
    def r2_adj(self) -> Any:
        return self._statistic(
            lambda p: 1 - p.variance * (p.size.n - p.design.intercept) / (p.explained + p.rss)
        )

    @property
    def fvalue(self) -> Any:
        """The F statistic for all of `coef` being zero; with robust errors, Wald's."""
        if any(part.tss is not None for part in self._parts):
            raise ValueError("the F test needs a linear model without ridge or constraints")
        return self._statistic(_f_statistic)

    @property
    def aic(self) -> Any:
        return self._statistic(lambda p: deviance(p) + 2 * p.geometry.freedom)

    @property
    def bic(self) -> Any:
        return self._statistic(lambda p: deviance(p) + np.log(p.size.n) * p.geometry.freedom)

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
        C, rows = pairs.of(np.atleast_2d(given)), 0 if given.ndim == 1 else slice(None)
        value = self._collect(lambda p: p.combine(C)[rows])
        return self._test(value, self._collect(lambda p: p.errors(*p.whiten_contrasts(C))[rows]))

    def _read(self, X: Data) -> Table:
        return self._design.read(self._encoder(X) if self._encoder else X)

    def _checked(self, table: Table, values: Array) -> Any:
        first = values[:, 0] if values.ndim == 2 else values  # A bad input spoils every response.
        if np.count_nonzero(np.isfinite(first)) < len(first):
            complete = ~table.missing(self._design.needed) if self._lenient else None
            self._design.explain(table, complete)
        return values

    def predict(self, X: Data) -> Floats:
        """Return the fitted values for new inputs. Named columns are matched by name."""
        table = self._read(X)
        return self._checked(table, self._collect(lambda p: p.predict(table)))

    def residuals(self, X: Data, y: Data) -> Floats:
        """Return y less the fitted values, unweighted, and accurate however small they are."""
        require_same_index(X=X, y=y)
        sample = Sample(self._read(X), y)
        table, responses = sample.X, sample.y.matched(self._responses)

        def residuals(part: Part) -> Floats:
            r = part.residuals(table, responses.select(part.responses.tolist()).panels())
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
        """Return w·aᵀ(AᵀWA + ridge)⁻¹a for each row: for the fitted rows, the hat diagonal."""
        table = self._read(X)
        w = _row_weights(weights, table.m, self._vector)
        return w * self._by_rows(table, lambda _, Q: np.einsum("ij,ij->i", Q, Q)[:, None])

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
        table = self._read(X)
        stderr = self._by_rows(table, Part.errors)
        if kind == "prediction":
            sigma = 1.0 if self._parts[0].known else self.sigma
            with np.errstate(divide="ignore"):
                stderr = np.hypot(
                    stderr, sigma / _row_weights(weights, table.m, self._vector) ** 0.5
                )
        return self._test(self.predict(X), stderr).conf_int(level=level)

    def summary(self) -> Report:
        """Return the coefficients and statistics as text, which a notebook shows as a table."""
        return display.summary(self)

    def _notes(self) -> list[str]:
        return []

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


def deviance(part: Part) -> Floats:
    """−2 times the Gaussian log-likelihood."""
    n = part.size.n
    return (
        n * (np.log(2 * np.pi * part.rss / n) + np.log(4) * part.shift + 1) - part.size.log_weight
    )


def _f_statistic(part: Part) -> Floats:
    free = part.design.intercept
    count = part.rank - free
    if part.known:
        return pairs.scale(part.explained / count, 2 * part.shift)
    if part.meats is None or not count:
        return part.explained / (count * part.variance) + (0 if count else np.nan)
    values = []
    for z, meat in zip(part.rotated[free:].T, part.meats, strict=True):
        U, s, _ = native.drivers.svd(meat[free:, free:])
        values.append(
            ((z[:, None] * U).sum(axis=0) ** 2 / s).sum() if s[-1] > 1e-14 * s[0] else np.nan
        )
    return np.array(values) / count


def _row_weights(weights: Data, m: int, vector: bool) -> Any:
    if weights is None:
        return 1.0
    checks.require_finite({}, weights)
    w = checks.as_weights(np.full(m, weights) if np.ndim(weights) == 0 else weights, (m,))
    return np.asarray(w, np.float64).reshape((m,) if vector else (m, 1))
