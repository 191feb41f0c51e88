"""Joint tests of linear restrictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.digits import fixed, probability
from ..._core.record import frozen
from ..._core.text import Report, Tabulated, cell
from ..._core.types import Data
from ..._data.output import Backend, response_frame
from . import wald
from .restrictions import read_restrictions
from .statistics import Statistics, f_tail


class FTest(Tabulated):
    """A joint test. With several responses, every number has an entry for each.

    Attributes
    ----------
    statistic : float
        F, which is Wald's χ² divided by the number of restrictions. NaN for an exact fit.
    pvalue : float
    df : tuple
        The number of independent restrictions, and the degrees of freedom of the fit's t tests.
        Those are infinite if the noise is known, which gives the χ² test.
    """

    statistic: Any
    df: tuple[Any, Any]
    _title: str
    _responses: list[str] | None
    _notes: tuple[str, ...] = ()

    @property
    def pvalue(self) -> Any:
        return frozen(f_tail(self.statistic, *self.df))

    def _columns(self) -> dict[str, Any]:
        return {"F": self.statistic, "df": self.df[0], "df_denom": self.df[1], "p": self.pvalue}

    def to_frame(self, backend: Backend = "pandas") -> Any:
        """Return a data frame with the columns F, df, df_denom and p."""
        return response_frame({}, self._columns(), self._responses, backend)

    def _report(self) -> Report:
        columns = self._columns()
        values = np.broadcast_arrays(*map(np.atleast_1d, columns.values()))
        rows = [
            [name, fixed(F), cell(df), cell(denominator), probability(p)]
            for name, F, df, denominator, p in zip(self._responses or [""], *values, strict=True)
        ]
        return Report.of(self._title, ["", *columns], rows, self._notes)


def joint_test(fit: Statistics, R: Data, r: Data) -> FTest:
    system = read_restrictions(R, r, fit.names)
    fit._require_tests()
    statistic = fit._statistic(lambda p: wald.of_restrictions(p, system).statistic)
    require_covariance(fit, statistic)
    subject = R if isinstance(R, str) else "R·params = r"
    title = f"Test of {subject}, with {fit.cov_type} errors"
    return FTest(statistic, (len(system), fit._freedom), title, fit._labels)


def require_covariance(fit: Statistics, statistic: Any) -> None:
    """Refuse a robust test that no response can answer, unless that is for an exact fit."""
    if np.isnan(statistic).all() and any(p.meats and p.rss.any() for p in fit._parts):
        raise ValueError(
            f"the restrictions cannot be tested: with {fit.cov_type} errors their covariance is "
            "not positive definite, as with fewer clusters than restrictions, or a row that the "
            "model fits exactly"
        )
