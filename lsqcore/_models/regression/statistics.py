"""The estimates of a regression, with their errors and tests."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import pairs
from ..._core.record import Record, cached_property, frozen
from ..._core.types import Data, Floats
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.matching import by_name
from .part import Part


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


class Statistics(Record):
    """What the parts of a fit say together, without any further data. `Fit` documents it."""

    _parts: list[Part]
    _responses: list[str]
    _vector: bool
    cov_type: str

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
    def edf(self) -> Any:
        return self._count(lambda p: float(p.geometry.freedom))

    @property
    def ridge(self) -> Any:
        if all(part.ridge is self._parts[0].ridge for part in self._parts):
            return frozen(self._parts[0].ridge)
        return self._statistic(lambda p: np.expand_dims(p.ridge, -1))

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

    def _notes(self) -> list[str]:
        notes = self._design.notes()
        if not all(part.centred for part in self._parts):
            notes.append("r2 is uncentred: it compares the fit with zero, not with the mean.")
        return notes
