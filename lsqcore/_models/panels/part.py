"""The estimates for some responses, with absorbed effects or instruments."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..._core import pairs
from ..._core.record import cached_property
from ..._core.types import Floats, Indices, Pairs
from ..regression.meat import Meat
from ..regression.part import Part
from .effects import Effects


@dataclass(eq=False)
class PanelPart(Part):
    """Its geometry is that of the columns less their effects, and projected on any instruments."""

    total: Floats = None  # type: ignore[assignment]  # the sum of squares that r2 refers to
    within: Floats | None = None  # the same, once the effects are removed
    effects: Effects | None = None
    swallowed: Indices = field(default_factory=lambda: np.arange(0))  # columns the effects explain
    excluded: int = 0  # In a first stage, so many of the last columns are the instruments.

    def combine(self, C: Pairs | None) -> Floats:
        values = super().combine(C)
        values[self.swallowed if C is None else C[:, self.swallowed, 0].any(axis=1)] = np.nan
        return values

    @cached_property
    def explained(self) -> Floats:
        return np.where(self.total > 0, self.total - self.rss, np.nan)

    def r2_within(self) -> Floats:
        assert self.within is not None
        fitted = (self.rotated[..., 0] ** 2).sum(axis=0)
        gain = self.within - self.rss if self.is_instrumented else fitted
        return np.where(self.within > 0, gain / self.within, np.nan)

    @property
    def tested(self) -> int:
        """The number of restrictions in the F test."""
        return self.excluded or self.geometry.rank - self.design.intercept

    def f_statistic(self) -> Floats:
        """Wald's, for all the slopes, or in a first stage for the instruments."""
        if not self.tested:
            return np.full(len(self.responses), np.nan)
        rows = self.whiten_contrasts(None)[0][-self.excluded :] if self.excluded else self.slopes()
        rank = self.geometry.rank
        plain = Meat(pairs.identity(rank), np.ones(rank), pairs.zeros(0, rank), 0.0)
        meats = self.meats or [plain] * len(self.responses)
        values = np.array([meat.wald(rows, self.rotated[:, c]) for c, meat in enumerate(meats)])
        if self.known:
            return pairs.scale(values / self.tested, 2 * self.shift)
        return values / (self.tested * (1 if self.meats else self.variance))
