"""The result of a regression with absorbed effects or instruments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._core import pairs
from ..._core.record import cached_property
from ..._core.types import Data, Floats, Indices, Pairs
from ..._data.distributed import in_memory
from ..._data.groupings import Grouping, as_groupings, index_levels
from ..._data.table import Table, as_row, as_table, is_frame_row
from ..regression.fit import Fit
from ..regression.part import Part
from ..regression.sample import Sample


class PanelFit(Fit):
    """A `Fit` with absorbed effects, instruments or both.

    With effects, `params` and `coef` are the slopes, while `rank`, `df_resid`, `r2` and `aic` count
    the effects as dummies would. `fvalue` tests the slopes.

    Attributes
    ----------
    effects : dict
        For each absorbed factor, a dict from its levels to their effects. The factor with the most
        levels carries the constant. The others are zero at their first level, and at the first of
        every further set of levels that the data does not connect with it.
    r2_within
        The share that the slopes explain of what the effects leave.
    first_stage : PanelFit
        The endogenous columns regressed on the exogenous ones and the instruments, with the same
        type of errors. Its `fvalue` tests the instruments alone.
    """

    _first_stage: Any = None

    @property
    def _factors(self) -> tuple[str, ...]:
        return self._parts[0].absorbed

    def _require_effects(self, name: str) -> None:
        if not self._factors:
            raise AttributeError(f"{name} needs a fit with absorbed effects")

    @property
    def first_stage(self) -> PanelFit:
        if self._first_stage is None:
            raise AttributeError("first_stage needs a fit with instruments")
        return self._first_stage

    @property
    def r2_within(self) -> Any:
        self._require_effects("r2_within")
        return self._statistic(lambda part: part.r2_within())  # type: ignore[attr-defined]

    @cached_property
    def effects(self) -> dict[str, dict[Any, Any]]:
        self._require_effects("effects")
        return {name: self._effects_of(name) for name in self._factors}

    def _effects_of(self, name: str) -> dict[Any, Any]:
        def by_label(part: Any) -> Floats:
            places = part.effects.places[name]
            values = pairs.scale(part.effects.values[:, places, 0].T, part.shift)
            return np.where(places[:, None] < 0, np.nan, values + 0.0)

        values = self._statistic(by_label)
        used = ~np.isnan(values.reshape(len(values), -1)).all(axis=1)
        labels = self._parts[0].effects.labels[name][used]  # type: ignore[attr-defined]
        keys = list(labels) if labels.dtype.kind in "mM" else labels.tolist()
        return dict(zip(keys, values[used].tolist() if self._vector else values[used], strict=True))

    def _groupings(self, X: Data, absorb: Data) -> list[Grouping]:
        """The labels of new rows: those given, or else the columns or index levels of X."""
        table, names = as_table("X", X), self._factors
        if absorb is None and is_frame_row(X):
            table = as_table("X", as_row(X))
        if absorb is None:
            if not set(names) <= {*index_levels(table), *(table.names if table.named else ())}:
                raise ValueError(
                    f"the effects need the labels {list(names)} of the rows; pass absorb=, or a "
                    "frame that has those columns"
                )
            absorb = list(names)
        found = as_groupings("absorb", absorb, table)
        if {grouping.name for grouping in found} == set(names):
            return found
        if len(found) != len(names):
            raise ValueError(f"absorb must have the {len(names)} columns {list(names)}, as before")
        return [Grouping(name, own.label, own.column) for name, own in zip(names, found)]  # noqa: B905

    def _with_effects(
        self, table: Table, labels: list[Grouping], sign: int, start: Callable[[Part], Pairs]
    ) -> Floats:
        def evaluate(part: Any) -> Floats:
            levels: Indices = part.effects.locate(labels, self._lenient)
            along_null = part.multiply(table, part.geometry.null).T
            return pairs.scale(
                part.effects.add_to(start(part), levels, along_null, sign).T, part.shift
            )

        return self._checked(table, self._collect(evaluate))

    def predict(self, X: Data, *, absorb: Data = None) -> Floats:
        """Return the fitted values, with the effects of the labels `absorb`.

        By default the labels are the columns or index levels of X that have the factors' names. An
        unseen level raises an error. A value is NaN for a level that was dropped as a singleton,
        and for levels that the data does not connect.
        """
        if absorb is None and not self._factors:
            return super().predict(X)
        self._require_effects("absorb=")
        X, absorb = in_memory(X=X, absorb=absorb)
        table, labels = self._read(X), self._groupings(X, absorb)
        return self._with_effects(table, labels, 1, lambda p: _fitted(p, table))

    def residuals(self, X: Data, y: Data, *, absorb: Data = None) -> Floats:
        """Return y less the values of `predict`, unweighted, and accurate however small."""
        if absorb is None and not self._factors:
            return super().residuals(X, y)
        self._require_effects("absorb=")
        X, y, absorb = in_memory(X=X, y=y, absorb=absorb)
        sample, labels = Sample(self._read(X), y), self._groupings(X, absorb)
        table, responses = sample.X, sample.y.matched(self._responses)
        if not self._lenient:
            responses.require_finite(range(len(self._responses)), None)

        def without_effects(part: Part) -> Pairs:
            panels = responses.select(part.responses.tolist()).panels()
            return part.design.rows(table, panels).residuals(part.exponents, part.X, 2)

        return self._with_effects(table, labels, -1, without_effects)

    def _by_rows(self, table: Table, function: Callable[[Part, Floats], Floats]) -> Floats:
        if self._factors:
            raise ValueError(
                "leverage and intervals need the covariance of the effects, and are not supported "
                "with absorb; fit the factors as dummies instead"
            )
        return super()._by_rows(table, function)

    def leverage(self, X: Data, *, weights: Data = None) -> Floats:
        """Leverage is not supported with absorbed effects or instruments."""
        raise ValueError("leverage is not supported with absorb or instruments")

    def _notes(self) -> list[str]:
        if not self._factors:
            return super()._notes()
        return ["fvalue leaves out the effects.", *super()._notes()]

    def _curve_input(self, X: Data) -> tuple[Table, int] | None:
        return None if self._factors else super()._curve_input(X)


def _fitted(part: Part, table: Table) -> Pairs:
    return part.multiply_precisely(table, part.X)
