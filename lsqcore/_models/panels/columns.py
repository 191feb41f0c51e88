"""All the columns of a model on the rows that count, less any absorbed effects."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf

from ..._basis.design import Design
from ..._core import limits, pairs
from ..._core.record import cached_property
from ..._core.types import Floats, Indices, Pairs
from ..._data.groupings import Grouping
from ..._data.table import Table
from ..._rows.panels import ones
from ..._rows.rows import NotFinite, Rows
from ..._rows.summary import Summary
from ..._solve.options import Options, Tolerance
from ..regression.clusters import Way, cluster_ways
from ..regression.estimation import total_squares
from ..regression.robust import sum_by_code
from ..regression.sample import Sample
from .layout import Layout
from .redundancy import Redundancy
from .within import Within


class Columns:
    """The columns of a design, then the instruments, then the responses.

    Attributes
    ----------
    sample : without the singletons
    given, rows : the columns as they came, and as they are to be fitted, over ``2**shifts``
    summary : that of `rows`
    tolerances : the rank tolerance of each column, relative to its length in `rows`
    swallowed : the columns that the effects explain, which are zero in `rows`
    """

    def __init__(
        self,
        design: Design,
        sample: Sample,
        instruments: Table | None,
        factors: Sequence[Grouping],
        tolerance: Tolerance,
    ) -> None:
        self.names = tuple(factor.name for factor in factors)
        self.size, self.layout, self.tolerance = sample.size(), None, tolerance
        if factors:
            self.layout = Layout(factors, sample.weights)
            self.redundancy = Redundancy(self.layout)
            if self.layout.present is not None:
                sample = sample.without(~self.layout.present)
                self.size = sample.size()
        extra = [] if instruments is None else instruments.panels()
        self.sample, self.n = sample, design.n + (len(instruments.names) if instruments else 0)
        rows = design.rows(sample.X, [*extra, *sample.y.panels()], sample.weights)
        self.given = self.rows = rows.take(np.arange(self.n), self.n + np.arange(sample.k))
        self.shifts = np.zeros(self.n + sample.k, np.intc)
        self.tolerances = np.zeros(self.n) + tolerance.absolute
        self.swallowed: Indices = np.arange(0)
        with sample.explaining(design):
            try:
                if factors:
                    self._absorb(instruments is not None)
                self.summary = self.rows.summarize()
            except NotFinite:
                if instruments is not None:
                    instruments.require_finite(range(len(instruments.names)), sample.weights)
                raise

    def _absorb(self, has_instruments: bool) -> None:
        """Remove the effects. Rank is still judged against the lengths that the columns had."""
        self.within = within = Within(self.given, self.redundancy)
        self.shifts = within.shifts
        # A second stage is solved from the summary alone, which then needs all its digits.
        within.refine(limits.EFFECTS_FIRST_ERROR, summarizes=not has_instruments)
        self.rows = within.as_rows()
        if not _is_well_separated(self.rows.summarize(), within.sizes):
            within.refine(limits.EFFECTS_ERROR)
            self.rows = within.as_rows()
        with np.errstate(invalid="ignore"):
            left = np.nan_to_num(np.exp2(self.rows.summarize().sizes() - within.sizes))
        least = np.full(len(left), limits.EFFECTS_ERROR)
        least[: self.n] = np.maximum(self.tolerance.relative, self.tolerances)
        within.blank = np.flatnonzero(left <= least)
        if len(within.blank):
            self.rows = within.as_rows()
        self.swallowed = within.blank[within.blank < self.n]
        self.tolerances = np.divide(least, left, least.copy(), where=left > least)[: self.n]

    @property
    def absorbed_rank(self) -> int:
        return 0 if self.layout is None else self.redundancy.rank

    def select(self, inputs: Indices, responses: Indices) -> Rows:
        """Some columns of `rows`, with their part of its summary."""
        if inputs.tolist() == list(range(self.n)):
            return self.rows
        rows = self.rows.placed(inputs, responses)
        rows.known = self.summary.take(inputs, responses)
        return rows

    def options(self, design: Design, tolerances: Floats) -> Options:
        """Robust errors need the factor in double-double, and the summary is that precise."""
        tolerance = Tolerance(self.tolerance.relative, np.array(tolerances))
        return Options(tolerance, free=design.intercept, slowest=0)

    def squares(self, columns: Indices, exponents: Indices) -> Floats:
        """Those of some columns of `rows`, each divided by ``2**exponents``."""
        summary = self.summary
        return pairs.scale(
            summary.squares[columns, 0], 2 * (summary.exponents[columns] - exponents)
        )

    def total_squares(self, columns: Indices, exponents: Indices, centred: bool) -> Floats:
        """Those of some given columns, divided by ``2**exponents``, about their means or zero."""
        if self.layout is None:  # The constant is then the first column.
            rows = self.select(np.arange(int(centred)), columns)
        else:
            own = self.given.take(np.arange(0), columns)
            rows = Rows([ones(own.m), *own.panels], 1, own.weights)
            if own.source is not None:
                rows = rows.take(np.arange(1), 1 + own.source)
        padded = np.concatenate([rows.summarize().exponents[: rows.n], exponents], dtype=np.intc)
        return total_squares(rows.n, rows, padded, limits.REFINED_SQUARES)

    @cached_property
    def ways(self) -> list[Way]:
        layout, clusters = self.layout, self.sample.clusters or []
        if layout and layout.is_sorted and clusters == layout.factors[:1]:
            count = layout.group_count
            return [Way((clusters[0].name,), layout.codes[0], count, count)]
        return cluster_ways(clusters, self.sample.present)

    @cached_property
    def nested_rank(self) -> int:
        """The rank of the effects that are nested in clusters, but for a constant."""
        layout = self.layout
        if layout is None:
            return 0
        ways = [way for way in self.ways if len(way.names) == 1]
        nested = [
            f
            for f, factor in enumerate(layout.factors)
            if factor in (self.sample.clusters or ()) or any(layout.is_nested(f, w) for w in ways)
        ]
        if len(nested) == len(layout.factors):
            return self.absorbed_rank - 1
        if len(nested) < 2:
            return sum(int(layout.bounds[f + 1] - layout.bounds[f]) - 1 for f in nested)
        return Redundancy(Layout([layout.factors[f] for f in nested], layout.present)).rank - 1

    @cached_property
    def _level_weights(self) -> Pairs:
        layout = self.layout
        assert layout is not None
        if layout.weights is None:
            return pairs.of(layout.level_weights)
        weights, codes = pairs.of(layout.weights)[None, None], layout.codes[0].astype(np.intp) + 1
        return sum_by_code(weights, codes, layout.levels + 1)[0, 0, 1:]

    def leverage(self, rows: slice) -> Pairs:
        """The diagonal of the hat matrix of the dummies of one factor."""
        if (layout := self.layout) is None:
            return pairs.ZERO
        weights = pairs.ONE if layout.weights is None else pairs.of(layout.weights[rows])
        return pairs.divide(weights, self._level_weights[layout.codes[0, rows]])

    def notes(self) -> list[str]:
        if (layout := self.layout) is None:
            return []
        counts = dict(zip([f.name for f in layout.factors], np.diff(layout.bounds), strict=True))
        listed = ", ".join(f"{name} ({counts[name]:,} levels)" for name in self.names)
        notes = [f"Absorbed: {listed}, which take {self.absorbed_rank:,} degrees of freedom."]
        if layout.singletons:
            notes.append(f"Singleton rows dropped: {layout.singletons:,}.")
        return notes


def _is_well_separated(summary: Summary, sizes: Floats) -> bool:
    """Whether no combination of columns, nor any residual, is small beside the given lengths."""
    n, least = summary.n, limits.EFFECTS_SEPARATION**2
    if not np.isfinite(sizes).all():
        return False
    scales = np.exp2(summary.exponents - sizes)
    G = summary.G[..., 0] * scales[:n, None] * scales
    # Eliminating the columns from G less a margin leaves positive pivots only if that is so.
    squares = summary.squares[n:, 0] * scales[n:] ** 2
    if n:
        G[np.diag_indices(n)] -= least
        R, info = dpotrf(G[:, :n])
        if info:
            return False
        squares = squares - (solve_triangular(R, G[:, n:], "T") ** 2).sum(axis=0)
    return bool((squares > least).all())
