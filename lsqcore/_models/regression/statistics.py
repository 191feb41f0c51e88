"""The estimates of a regression, with their errors and tests."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._basis.design import Design
from ..._core import pairs
from ..._core.record import Record, cached_property, frozen
from ..._core.types import Array, Data, Floats
from ..._data.output import Backend, response_frame
from .part import Part
from .restrictions import position_of, read_combinations


def f_tail(statistic: Any, df: Any, df_denom: Any) -> Any:
    """The chance of a larger F. With infinite `df_denom`, that is the tail of χ²/df."""
    from scipy.special import chdtrc, fdtrc

    if isinstance(df, int) and isinstance(df_denom, int) and df > 0:
        tail = fdtrc(df, df_denom, statistic)
    else:
        df = np.where(np.greater(df, 0), df, np.nan)
        tail = np.where(
            np.isinf(df_denom), chdtrc(df, df * statistic), fdtrc(df, df_denom, statistic)
        )
    return tail if tail.ndim else tail.item()


def _for_each_response(part: Part, value: Array) -> Array:
    """A value whose last axis has an entry for each response of the part, even if they share it."""
    value, k = value if value.ndim else value[None], len(part.responses)
    return value if value.shape[-1] == k else value.repeat(k, axis=-1)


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
    _responses: list[str] | None = None  # if they have an axis

    @property
    def tvalue(self) -> Any:
        if self._objection:
            raise ValueError(self._objection)
        # In an exact fit, or for a pinned value, there is no noise to test against.
        return frozen(self.value / np.where(self.stderr, self.stderr, np.nan))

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

    def _columns(self, level: float = 0.95) -> dict[str, Any]:
        """The numbers by name, with NaN for those that would mislead."""
        t = p = low = high = np.full(np.shape(self.value), np.nan)
        if not self._objection:
            t, p, (low, high) = self.tvalue, self.pvalue, self.conf_int(level=level)
        values = self.value, self.stderr, t, p, low, high
        return dict(zip(("estimate", "stderr", "t", "p", "low", "high"), values, strict=True))

    def to_frame(self, backend: Backend = "pandas", *, level: float = 0.95) -> Any:
        """Return a data frame with the columns estimate, stderr, t, p, low and high."""
        return response_frame({}, self._columns(level), self._responses, backend)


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
        parts, k = self._parts, len(self._responses)
        joined = np.asarray(function(parts[0]))
        if len(parts[0].responses) < k or not joined.ndim:
            values = [joined, *(np.asarray(function(part)) for part in parts[1:])]
            places = np.concatenate([part.responses for part in parts])
            known = np.concatenate(list(map(_for_each_response, parts, values)), axis=-1)
            joined = np.full((*known.shape[:-1], k), absent, np.result_type(absent, known))
            joined[..., places] = known
        result = joined[..., 0] if self._vector else joined
        return result if result.ndim else result.item()

    @np.errstate(divide="ignore", invalid="ignore")
    def _statistic(self, function: Callable[[Part], Any]) -> Any:
        return frozen(self._collect(function))

    def _count(self, function: Callable[[Part], Any]) -> Any:
        """One number if the responses agree on it."""
        if len(self._parts[0].responses) == len(self._responses):
            count = function(self._parts[0])
            return count.item() if isinstance(count, np.generic | np.ndarray) else count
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
        if first.df_resid > 0 or (first.known and not even_if_known):
            return
        if all(part.df_resid <= 0 for part in self._parts):
            raise ValueError(
                f"too few rows to estimate the noise: {first.size.n} rows leave no degrees of "
                f"freedom after {first.geometry.rank} parameters"
            )

    def _require_tests(self) -> None:
        self._require_noise()
        if self._objection:
            raise ValueError(self._objection)

    def _require_ordinary(self, task: str) -> None:
        if any(part.tss is not None for part in self._parts):
            raise ValueError(f"{task} needs a linear model without ridge or constraints")

    @property
    def _response_axis(self) -> list[str] | None:
        """The names of the responses, if results have an axis for them."""
        return None if self._vector else self._responses

    @property
    def _errors(self) -> str:
        """The type of covariance, for a reader."""
        clusters = self._parts[0].clusters
        return f"Cluster({', '.join(clusters)})" if clusters else self.cov_type

    @property
    def _freedom(self) -> Any:
        """The degrees of freedom of t, and of the denominator of F."""
        return self._count(lambda p: np.inf if p.known else p.quantile_freedom or p.df_resid)

    def __getitem__(self, name: str) -> Any:
        """Return the estimate of the coefficient with this name."""
        if not isinstance(name, str):
            raise TypeError(f"a fit takes a name, not {name!r}; for a position, use fit.params")
        try:
            value = self.params[position_of(name, self.names)]
        except ValueError as error:
            raise KeyError(str(error)) from None
        return value if value.ndim else value.item()

    def __contains__(self, name: object) -> bool:
        return name in self.names

    __iter__ = None  # Python would otherwise try the positions one by one.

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
        return self._statistic(Part.stderr)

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
        return self._statistic(Part.sigma)

    @property
    def r2(self) -> Any:
        return self._statistic(Part.r2)

    @property
    def r2_adj(self) -> Any:
        self._require_noise(even_if_known=True)
        return self._statistic(
            lambda p: 1 - p.variance * (p.size.n - p.centred) / (p.explained + p.rss)
        )

    @property
    def fvalue(self) -> Any:
        """The F statistic against the baseline of `r2`; with robust errors, Wald's."""
        self._require_ordinary("the F test")
        self._require_noise()
        return self._statistic(lambda p: p.f_statistic())

    @property
    def f_pvalue(self) -> Any:
        return frozen(f_tail(self.fvalue, self._count(lambda p: p.tested), self._freedom))

    @property
    def aic(self) -> Any:
        self._require_precisions()
        return self._statistic(lambda p: p.deviance() + 2 * p.geometry.freedom)

    @property
    def bic(self) -> Any:
        self._require_precisions()
        return self._statistic(lambda p: p.deviance() + np.log(p.size.n) * p.geometry.freedom)

    @property
    def _objection(self) -> str | None:
        """Why tests and intervals would mislead, if they would."""
        if any(part.geometry.penalty is not None for part in self._parts):
            return "tests and intervals do not hold under ridge, which biases the estimates"
        if any(part.on_inequality for part in self._parts):
            return (
                "tests and intervals do not hold with an active bound or inequality, "
                "since the estimates are then not normally distributed"
            )
        return None

    def _test(self, value: Any, stderr: Any) -> Contrast:
        return Contrast(value, stderr, self._freedom, self._objection, self._response_axis)

    def conf_int(self, *, level: float = 0.95) -> Floats:
        """Return the confidence limits of `params`, with shape (parameters, 2)."""
        return np.stack(self._test(self.params, self.stderr).conf_int(level=level), axis=1)

    def contrast(self, c: Data) -> Contrast:
        """Estimate and test c·params.

        `c` has an entry for each parameter, or a row of them for each contrast, or is a mapping
        from names to multipliers.
        """
        given = read_combinations("c", c, self.names)
        self._require_noise()
        C, rows = pairs.of(np.atleast_2d(given)), 0 if given.ndim == 1 else slice(None)
        value = self._collect(lambda p: p.combine(C)[rows])
        return self._test(value, self._collect(lambda p: p.errors(*p.whiten_contrasts(C))[rows]))

    def _notes(self) -> list[str]:
        notes = self._design.notes()
        if not all(part.centred for part in self._parts):
            notes.append("r2 is uncentred: it compares the fit with zero, not with the mean.")
        return notes
