"""The analysis of variance of one fit, term by term."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import pairs
from ..._core.digits import aligned, fixed, probability, significant
from ..._core.record import frozen
from ..._core.text import Report, Tabulated, cell
from ..._core.types import Array, Floats
from ..._data.output import Backend, response_frame
from . import wald
from .part import Part
from .statistics import Statistics, f_tail
from .terms import ModelTerm

KINDS = {
    1: "the terms before it",
    2: "all the terms that do not contain it",
    3: "all the other terms",
}


class Anova(Tabulated):
    """An F test for each term of a fit. Several responses add a last axis.

    Attributes
    ----------
    names : tuple of str
        Of the terms, without the intercept.
    df : ndarray of int
        What each term adds to the rank. Where that is zero there is no test.
    sum_sq : ndarray
        What each term takes from rss. NaN with instruments, which do not minimize rss.
    statistic, pvalue : ndarray
        As in `FTest`, with the fit's type of covariance. NaN where that is singular.
    df_denom : float
    """

    names: tuple[str, ...]
    df: Array
    sum_sq: Floats
    statistic: Floats
    df_denom: Any
    _residual: tuple[Any, Any]  # df_resid and rss
    _responses: list[str] | None
    _titles: list[str]
    _note: str

    @property
    def pvalue(self) -> Floats:
        return frozen(f_tail(self.statistic, self.df, self.df_denom))

    def _columns(self) -> dict[str, Any]:
        return {"df": self.df, "sum_sq": self.sum_sq, "F": self.statistic, "p": self.pvalue}

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a data frame with the columns term, df, sum_sq, F and p."""
        return response_frame({"term": self.names}, self._columns(), self._responses, backend)

    def _report(self) -> Report:
        reports, columns, k = [], self._columns(), len(self._titles)
        for c, title in enumerate(self._titles):
            df, squares, F, p = (v.reshape(len(v), k)[:, c] for v in columns.values())
            df_resid, rss = (np.broadcast_to(value, k)[c] for value in self._residual)
            cells = [
                [*self.names, "residual"],
                [*map(cell, df), cell(df_resid)],
                aligned([significant(value, 5) for value in (*squares, rss)]),
                [*map(fixed, F), ""],
                [*map(probability, p), ""],
            ]
            rows = list(zip(*cells, strict=True))
            reports.append(Report.of(title, ["", *columns], rows, [self._note]))
        return Report.stack(reports)


def by_term(fit: Statistics, terms: list[ModelTerm], kind: int) -> Anova:
    if isinstance(kind, bool) or kind not in KINDS:
        raise ValueError(f"type must be 1, 2 or 3, not {kind!r}")
    fit._require_ordinary("anova")
    fit._require_tests()

    def tests(part: Part) -> list[wald.Wald]:
        if kind == 1:
            return wald.of_sequence(part, [term.columns for term in terms[::-1]])[::-1]
        products = [term for term in terms if term.is_product and kind == 2]
        removed = [[j for p in products if p.contains(term) for j in p.columns] for term in terms]
        return [wald.of_columns(part, t.columns, r) for t, r in zip(terms, removed, strict=True)]

    def analyse(part: Part) -> Floats:
        table = np.empty((3, len(terms), len(part.responses)))
        for i, test in enumerate(tests(part)):
            table[0, i], table[1, i], table[2, i] = test
        table[2] = np.nan if part.is_instrumented else pairs.scale(table[2], 2 * part.shift)
        return table

    df, statistic, squares = fit._collect(analyse)
    return Anova(
        tuple(term.name for term in terms),
        np.nan_to_num(df).astype(np.intp),
        squares,
        statistic,
        fit._freedom,
        (fit.df_resid, fit.rss),
        fit._labels,
        [f"Analysis of variance of {y}, with {fit.cov_type} errors" for y in fit._responses],
        f"Type {kind}: each term is tested after {KINDS[kind]}.",
    )
