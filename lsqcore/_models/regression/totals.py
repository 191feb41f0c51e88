"""All that a regression needs from data that is seen once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._basis.basis import Basis, Context
from ..._basis.design import Design
from ..._core.capacity import require_room
from ..._core.types import Floats, Indices
from ..._data.table import Table
from ..._rows.summary import Summary
from ..._solve.solved import solve_scaled
from .constant import with_constant
from .estimation import Settings, best_attempt, estimate
from .part import Part
from .sample import Sample, Size


@dataclass(slots=True, eq=False)
class Totals:
    """The summary of a constant, every column of a basis, and the responses.

    Models with or without an intercept are both parts of it.
    """

    basis: Basis | None
    design: Design
    summary: Summary
    size: Size
    responses: list[str]
    vector: bool
    named_responses: bool
    precision: Floats  # of the inputs
    # The results of `design_for`. A stream may ask for one after every row, so sums pass them on.
    models: dict[bool, Design] = field(default_factory=dict)

    @staticmethod
    def of(basis: Basis | None, sample: Sample, like: Totals | None = None) -> Totals:
        """The totals of a sample, with its columns matched to those of `like`."""
        if like is None:
            design = Design(basis, Context(sample.X, True, False, streaming=True))
            require_room(design.n, design.n + sample.k)
        else:
            design = like.design
            if basis is None and len(sample.X.names) != len(design.inputs):
                raise ValueError(
                    f"{sample.X.name} must have {len(design.inputs)} columns, as before, "
                    f"not {len(sample.X.names)}"
                )
            sample.X = design.read(sample.X)
            sample.y = sample.y.aligned(like.responses, like.named_responses, range(like.summary.k))
        with sample.explaining(design):
            summary = sample.rows(design).summarize()
        y = sample.y
        responses = (y.names, y.vector, y.named) if like is None else like._responses
        return Totals(basis, design, summary, sample.size(), *responses, sample.X.precision())

    @property
    def _responses(self) -> tuple[list[str], bool, bool]:
        return self.responses, self.vector, self.named_responses

    def __add__(self, other: Totals) -> Totals:
        if self.design is not other.design:
            for what, mine, theirs in [
                ("columns", self.design.names, other.design.names),
                ("responses", self.responses, other.responses),
            ]:
                if mine != theirs:
                    raise ValueError(f"the {what} differ: {mine} and {theirs}")
            if self.size.n and other.size.n:  # Rows that are not there have no type to go by.
                self.design.require_clocks(other.design.clocks, self.design.inputs.__getitem__)
        precision = self.precision
        if precision is not other.precision and len(precision) == len(other.precision):
            precision = np.maximum(precision, other.precision)
        summary, size = self.summary + other.summary, self.size + other.size
        first = self if self.size.n else other
        design, models = first.design, first.models
        return Totals(self.basis, design, summary, size, *self._responses, precision, models)

    def holding(self, summary: Summary, size: Size) -> Totals:
        """Totals of the same columns, for other rows."""
        shared = *self._responses, self.precision, self.models
        return Totals(self.basis, self.design, summary, size, *shared)

    def select(self, responses: Indices) -> Totals:
        """The totals for some of the responses."""
        if len(responses) == self.summary.k:
            return self
        summary = self.summary.take(np.arange(self.summary.n), self.summary.n + responses)
        return replace(self, summary=summary, responses=[self.responses[c] for c in responses])

    def design_for(self, intercept: bool) -> Design:
        if intercept not in self.models:
            table = Table.empty(self.design.inputs, self.design.named)
            design = Design(self.basis, Context(table, intercept, intercept, streaming=True))
            design.clocks = self.design.clocks
            self.models[intercept] = design if intercept else design.plain()
        return self.models[intercept]

    def summary_for(self, design: Design) -> Summary:
        summary = self.design.convert(self.summary, design)
        assert summary is not None
        return summary

    def estimate(self, intercept: bool, limits: dict[str, Any]) -> list[Part]:
        design = self.design_for(intercept)
        settings = Settings.of(design, self.precision, **limits)
        parts = best_attempt(
            lambda design: estimate(design, self.summary_for(design), self.size, settings),
            design,
            self.size,
            settings,
        )
        if not settings.seeks_constant(design):
            return parts
        ones_as_response = self.summary.take(np.arange(self.summary.n), np.array([0]))
        summary = replace(self, summary=ones_as_response).summary_for(parts[0].design)
        solved = solve_scaled(summary, settings.options)
        return [with_constant(parts[0], solved, settings.options.tolerance)]
