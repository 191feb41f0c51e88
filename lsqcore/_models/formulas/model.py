"""A whole formula with its weights and clusters, and the rows of a frame that count for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.extras import require
from ..._core.types import Array, Data
from ..._data import checks
from ..._data.groupings import Grouping, find_grouping, index_levels, unlabelled
from ..._data.table import Table, as_labels, as_row, is_frame_row
from .inputs import Input, fingerprint
from .sides import Side, Values


def as_data(data: Data) -> Table:
    table = Table("data", as_row(data) if is_frame_row(data) else data)
    if not table.named:
        raise TypeError("data must be a data frame, or a mapping from names to columns")
    return table


def column_of(name: str, value: Data, table: Table) -> Any:
    """Weights, given as a column of the data or by its name."""
    if isinstance(value, str):
        return table.aligned([value], True, [0]).column(0)
    return as_labels(name, value, table.m)


class Model:
    """The two sides of a formula, and the arguments that have an entry for each row."""

    def __init__(self, left: Side, right: Side, lenient: bool, weights: Data) -> None:
        """If it is `lenient`, incomplete rows are left out rather than refused."""
        self.left, self.right, self.lenient = left, right, lenient
        self.weights = weights
        self.labels: list[str] = []  # the names of the clusters and the absorbed factors
        self.fitted: bytes | None = None  # the data to which weights that are no column belong

    def learn(
        self, table: Table, labels: list[Grouping], reduced: Side | None
    ) -> tuple[dict[str, Any], Table, Array | None, dict[str, Any]]:
        """The inputs, the responses and the weights for the fit, and a first stage's inputs."""
        responses, terms = (side.evaluate(table, learn=True) for side in (self.left, self.right))
        weights = self._row_weights(table, self.weights, labels)
        present = self._present(table, weights, responses, terms)
        exogenous = {} if reduced is None else reduced.evaluate(table, learn=True)
        if reduced is not None and not self.lenient:
            reduced.require_complete(table, exogenous, present)
        for values in exogenous.values():
            present &= ~values.missing
        if self.left.intercept or not self.left.terms:
            raise ValueError("the left of '~' must be one or more responses")
        self.left.learn_levels(responses, present)
        for code in self.left.levels:
            raise TypeError(
                f"the response {code} holds text or categories, not numbers; convert it, or use "
                "lsq.classify"
            )
        if not present.any():
            raise ValueError("too few rows: none is complete and has a weight")
        self.right.learn_levels(terms, present)
        X, y = self.right.encode(terms, present), self._responses(responses, present)
        Z = {}
        if reduced is not None:
            reduced.learn_levels(exogenous, present)
            Z = reduced.encode(exogenous, present)

        self.labels = [grouping.name for grouping in labels]
        if not isinstance(self.weights, str | None):
            self.weights, self.fitted = np.array(weights), self._fingerprint(table)
        if weights is None and not present.all():
            weights = present
        return X, y, weights, Z

    def inputs(self, table: Table, as_fitted: bool = False) -> Table:
        """The columns for later data.

        Rows that the fit would have left out have no say if `as_fitted`, and may have new levels.
        """
        terms = self.right.evaluate(table)
        weights = self.weights_of(table) if as_fitted else None
        responses = self.left.evaluate(table) if as_fitted and self.has_responses(table) else {}
        present = self._present(table, weights, responses if self.lenient else {}, terms)
        columns = self.right.encode(terms, present)
        return Table("X", columns or np.empty((table.m, 0)))

    def has_responses(self, table: Table) -> bool:
        return set(self.left.inputs) <= set(table.names)

    def responses(self, table: Table) -> Table:
        values, weights = self.left.evaluate(table), self.weights_of(table)
        present = np.ones(table.m, bool) if weights is None else weights != 0
        if not self.lenient:
            self.left.require_complete(table, values, present)
        return self._responses(values, present)

    def weights_of(self, table: Table, as_fitted: bool = True) -> Array | None:
        """The weights of later rows, if they are known. Those that a fit would drop are NaN."""
        weights = self.weights
        if isinstance(weights, str):
            weights = weights if weights in table.names else None
        elif weights is not None and self._fingerprint(table) != self.fitted:
            weights = None
        names = set(self.labels if as_fitted else ()) & {*table.names, *index_levels(table)}
        return self._row_weights(table, weights, [find_grouping("ids", n, table) for n in names])

    def _row_weights(self, table: Table, weights: Data, labels: list[Grouping]) -> Array | None:
        if weights is not None:
            column = Table("weights", {"": column_of("weights", weights, table)})
            if column.is_text(0):
                raise TypeError("weights holds text or categories, not numbers")
            weights = checks.as_weights(column.numbers(0), (table.m,))
        if not (self.lenient and (absent := unlabelled(labels, table.m)).any()):
            return weights
        return np.where(absent, np.nan, 1 if weights is None else weights)

    def _present(
        self,
        table: Table,
        weights: Array | None,
        responses: dict[str, Values],
        terms: dict[str, Values],
    ) -> Array:
        """The rows that count for any response."""
        present = np.ones(table.m, bool) if weights is None else weights != 0
        if not self.lenient:
            self.right.require_complete(table, terms, present)
            if responses:
                self.left.require_complete(table, responses, present)
            return present
        for values in terms.values():
            present &= ~values.missing
        if responses and all(values.is_column for values in responses.values()):
            present &= ~np.all([values.missing for values in responses.values()], axis=0)
        return present if weights is None else present & ~np.isnan(weights)

    def _responses(self, values: dict[str, Values], present: Array) -> Table:
        table = Table("y", self.left.encode(values, present))
        table.vector = len(table.names) == 1
        return table

    def _fingerprint(self, table: Table) -> bytes:
        names = self.right.inputs
        own = table.aligned(names, True, range(len(names)))
        columns = {name: Input.of(own, name).read(own) for name in names}
        return fingerprint(require("pandas", "formula").DataFrame(columns, range(table.m)))
