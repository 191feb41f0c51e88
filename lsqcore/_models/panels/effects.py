"""The absorbed effects that a fit keeps, and their sums for new rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._core import limits, pairs
from ..._core.types import Array, Floats, Indices, Pairs
from ..._data.groupings import Grouping
from ..._data.labels import label_at
from ..._rows.rows import Rows
from ..regression.part import Part
from .redundancy import Redundancy


@dataclass(frozen=True)
class Effects:
    """The effects of some responses, in the scaled units of their part.

    Attributes
    ----------
    labels, places : for each factor, its sorted labels and their rows in the tables, or −1
    values : (responses, levels, 2), zero at the reference levels
    null : a random null vector of the dummies, which sums to zero over a determined combination
    along_null : (null vectors of the regressors, levels); the effects that those combinations equal
    """

    labels: dict[str, Array]
    places: dict[str, Indices]
    values: Pairs
    null: Floats
    along_null: Floats

    @staticmethod
    def of(part: Part, columns: Rows, exponents: Indices, redundancy: Redundancy) -> Effects:
        """From the effects of the `columns`, for the solutions of a part."""
        layout, n = redundancy.layout, part.design.n
        values = columns.residuals(exponents, part.X, 2)
        references = layout.group_count + redundancy.references
        for own in values:
            own[:] = pairs.add(own, -redundancy.null_vector(own[references]))
        random = np.random.default_rng(0).uniform(1, 2, len(references))
        null, along_null = part.geometry.null, np.empty((0, layout.levels))
        if null.size:
            inputs = columns.take(np.arange(n), np.arange(0))
            along_null = inputs.residuals(exponents[:n], -null)[..., 0]
        return Effects(
            {factor.name: factor.numbered[0] for factor in layout.factors},
            {f.name: places for f, places in zip(layout.factors, layout.places, strict=True)},
            values,
            redundancy.null_vector(pairs.of(random))[:, 0].copy(),
            along_null,
        )

    def locate(self, groupings: Sequence[Grouping], lenient: bool) -> Indices:
        """The rows of the tables for new labels, factors × rows; −1 for a level with no effect."""
        located = []
        for grouping in groupings:
            positions = grouping.positions(self.labels[grouping.name])
            if not lenient:
                grouping.codes(None)
            for row in np.flatnonzero((positions < 0) & ~grouping.missing)[:1]:
                level = label_at(grouping.column[row : row + 1], 0)
                raise ValueError(
                    f"{grouping.name} has the unseen level {level!r} in row {row}, so its effect "
                    "is not known"
                )
            located.append(np.append(self.places[grouping.name], -1)[positions])
        return np.array(located)

    def add_to(self, values: Pairs, levels: Indices, along_null: Floats, sign: int) -> Floats:
        """Values plus or minus the rows' effects, or NaN where the data does not determine that.

        `along_null` holds the products of the rows with the null vectors of the regressors.
        """
        for own in levels:
            values = pairs.add(values, sign * self.values.take(own, axis=1))
        lost = (levels < 0).any(axis=0) | _is_not_zero(self.null[levels], 1.0)
        for products, effects in zip(along_null, self.along_null, strict=True):
            lost |= _is_not_zero(np.vstack([effects[levels], -products]), abs(effects).max())
        return np.where(lost, np.nan, values[..., 0])


def _is_not_zero(terms: Floats, scale: float) -> Array:
    """Which columns have sums that are more than rounding."""
    return abs(terms.sum(axis=0)) > limits.LEAST_NULL_SHARE * (scale + abs(terms).sum(axis=0))
