"""The part of `regress` that handles `absorb`, `endog` and `instruments`."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from ..._basis.basis import Basis, Context
from ..._basis.design import Design, linear_design
from ..._core.capacity import require_room
from ..._core.types import Data, Indices
from ..._data import checks
from ..._data.distributed import in_memory, is_dask
from ..._data.groupings import as_groupings, names_in, unlabelled
from ..._data.table import Table, as_table
from ..._solve.options import Tolerance, tolerance_for
from ..regression.robust import CovType, cluster_ids, is_robust, require_order
from ..regression.sample import Sample
from .columns import Columns
from .part import PanelPart
from .stages import fit_ordinary, fit_second_stage


class PanelModel:
    """The checked arguments of a regression with absorbed effects or instruments."""

    def __init__(
        self,
        named: dict[str, Data],
        basis: Basis | None,
        intercept: bool,
        endog: Data,
        cov_type: CovType,
        missing: str,
    ) -> None:
        """`named` holds X, y, weights, absorb and instruments."""
        named = named | {"ids": cluster_ids(cov_type)}
        if is_dask(*named.values()):
            what = "instruments are" if named["absorb"] is None else "absorb is"
            raise ValueError(f"{what} not supported with Dask; compute the data first")
        X, y, weights, absorb, instruments, ids = in_memory(**named)
        if (endog is None) != (instruments is None):
            raise ValueError("endog and instruments must be given together")
        is_robust(cov_type)
        X, self.cov_type, self.missing = as_table("X", X), cov_type, missing
        self.factors = [] if absorb is None else as_groupings("absorb", absorb, X)
        if len(self.factors) > 1 and cov_type in ("hc2", "hc3"):
            raise ValueError(
                f"{cov_type} errors need each row's leverage, which is not supported with several "
                "absorbed factors; use 'hc1' or Cluster"
            )
        if ids is not None:
            ids = as_groupings("ids", ids, X, self.factors)
        if X.named and (names := names_in(absorb, X)):
            X = X.select([j for j, name in enumerate(X.names) if name not in names])
        self.whole = whole = Sample(X, y, weights, clusters=ids)
        require_order(cov_type, whole.X, whole.y)
        self.instruments = None if instruments is None else _read_instruments(instruments, X.m)

        if missing == "drop":
            absent = unlabelled(self.factors, X.m)
            if self.instruments is not None:
                absent |= self.instruments.missing(range(len(self.instruments.names)))
            whole = whole.without(absent)
        used, self.groups = whole.complete(basis, missing)
        checks.require_finite({}, used.weights)
        context = Context(X, intercept and not self.factors, intercept or bool(self.factors))
        self.design = Design(basis, context._replace(present=used.present)).plain()
        self.endog = np.arange(0) if endog is None else self._find_endog(endog)

    def _find_endog(self, endog: Data) -> Indices:
        """The positions in the design of columns that are given by name or by number."""
        design = self.design
        found: list[Any] = []
        names = design.names[design.intercept :]
        for own in [endog] if isinstance(endog, str | Integral) else endog:
            if isinstance(own, bool) or not isinstance(own, str | Integral):
                raise TypeError("endog must hold the names or the numbers of columns of X")
            if own not in (names if isinstance(own, str) else range(len(names))):
                raise ValueError(f"endog names {own!r}, which is not one of the columns {names}")
            found.append(design.intercept + (names.index(own) if isinstance(own, str) else own))
        assert self.instruments is not None
        given, chosen = self.instruments.names, np.array(sorted(set(found)), np.intp)
        if not found:
            raise ValueError("endog names no column")
        if len(given) < len(chosen):
            raise ValueError(
                f"there are fewer instruments ({len(given)}) than endogenous columns "
                f"({len(chosen)}); each needs at least one of its own"
            )
        for name in sorted(set(given) & set(design.names)):
            raise ValueError(
                f"{name!r} is both an instrument and a column of X; list only the instruments that "
                "the model leaves out, since exogenous columns serve as their own"
            )
        return chosen

    def fit(self, rank_tol: float | None) -> tuple[list[PanelPart], list[PanelPart]]:
        """The parts of the fit, and those of the first stage."""
        design, instruments, tolerance = self.design, self.instruments, self._tolerance(rank_tol)
        parts, first = [], []
        if instruments is not None and len(self.groups) > 1:
            raise ValueError(
                "with instruments, the responses must be missing in the same rows, since they "
                "share a first stage; fit them one by one"
            )
        for own, sample in [g for g in self.groups if g[1].size().n > 1] or self.groups[:1]:
            columns = Columns(design, sample, instruments, self.factors, tolerance)
            needed = max(1, columns.n - len(self.endog))
            if columns.size.n < needed:
                raise ValueError(f"too few rows: {columns.size.n} for {needed} parameters")
            responses = columns.n + np.arange(sample.k)
            if instruments is None:
                part = fit_ordinary(columns, design, np.arange(design.n), responses, self.cov_type)
            else:
                part, first_stage = self._fit_stages(columns, responses)
                first.append(first_stage)
            part.responses = own
            parts.append(part)
        return parts, first

    def _tolerance(self, rank_tol: float | None) -> Tolerance:
        precision = self.design.precision(self.whole.X.precision())
        if self.instruments is not None:
            precision = np.append(precision, self.instruments.precision())
        require_room(len(precision), len(precision))
        tolerance = tolerance_for(None, rank_tol)
        return tolerance if rank_tol is not None else Tolerance(tolerance.relative, precision)

    def _fit_stages(self, columns: Columns, responses: Indices) -> tuple[PanelPart, PanelPart]:
        assert self.instruments is not None
        design, given = self.design, self.instruments.names
        endog, everything = self.endog.tolist(), [*design.names, *given]
        exogenous = np.array([j for j in range(columns.n) if j not in endog])
        names = tuple(everything[j] for j in exogenous[design.intercept :].tolist())
        reduced = linear_design(names, self.whole.X.named, bool(design.intercept))
        first = fit_ordinary(columns, reduced, exogenous, self.endog, self.cov_type)
        for j in first.lost_coefficients()[-len(given) :].nonzero()[0][-1:]:
            raise ValueError(
                f"the instrument {given[j]!r} adds nothing: the other instruments, the exogenous "
                "columns or the absorbed effects explain it"
            )
        first.excluded = len(given)
        first.notes += (f"The F test is of the instruments: {', '.join(given)}.",)

        second = fit_second_stage(columns, design, exogenous, responses, self.cov_type)
        lost = second.lost_coefficients()
        for j in (j for j in endog if lost[j] and j not in second.swallowed):
            raise ValueError(
                f"the instruments do not identify {design.names[j]!r}: they explain nothing of it "
                "that the other columns do not"
            )
        first.known = self.cov_type == "known"
        with np.errstate(divide="ignore", invalid="ignore"):
            strengths = first.f_statistic()
        listed = ", ".join(
            f"{design.names[j]} (first-stage F {F:.4g})"
            for j, F in zip(self.endog, strengths, strict=True)
        )
        second.notes += (f"Instrumented: {listed}, by {', '.join(given)}.",)
        return second, first


def _read_instruments(value: Data, m: int) -> Table:
    table = Table("instruments", value)
    if table.m != m:
        raise ValueError(f"X has {m} rows, but instruments has {table.m}")
    if not (table.named or getattr(value, "name", None)):
        table.names = ["z" + name[1:] for name in table.names]
    return table
