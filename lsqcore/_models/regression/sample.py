"""The data of a model: inputs, responses and weights that belong together."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._basis.basis import Basis, Context
from ..._basis.design import Design, linear_design
from ..._core import limits
from ..._core.threads import gather, slices
from ..._core.types import Array, Data, Indices
from ..._data import checks
from ..._data.arrays import as_real
from ..._data.distributed import in_memory
from ..._data.groupings import as_groupings, unlabelled
from ..._data.table import Table, as_table
from ..._rows.rows import NotFinite, Rows
from .clusters import Way, cluster_ways

_quiet_sum = np.errstate(over="ignore")(np.add.reduce)


@dataclass(slots=True)
class Size:
    """The number of rows that count, and the sums of their weights and of those logarithms."""

    n: int
    weight: float
    log_weight: float = 0.0
    decayed: bool = False  # whether the weights forget old rows, and so are no precisions

    def __add__(self, other: Size) -> Size:
        weight, log_weight = self.weight + other.weight, self.log_weight + other.log_weight
        return Size(self.n + other.n, weight, log_weight, self.decayed or other.decayed)


class Sample:
    """Checked inputs X, responses y, weights and clusters. A row of weight zero is absent."""

    _rows: tuple[Design, Rows] | None = None
    transpose: Rows | None = None  # that of the matrix of X, if it has been summed already

    def __init__(
        self,
        X: Data,
        y: Data,
        weights: Data = None,
        weight_matrix: Data = None,
        names: Sequence[str] = "Xy",
        clusters: Data = None,
    ) -> None:
        is_plain = type(y) is np.ndarray and type(X) in (np.ndarray, Table)
        if not (is_plain and weights is weight_matrix is clusters is None):
            named = {names[0]: X, names[1]: y, "weights": weights, "weight_matrix": weight_matrix}
            X, y, weights, weight_matrix, clusters = in_memory(**named, ids=clusters)
        self.X, self.y = as_table(names[0], X), as_table(names[1], y)
        if self.y.m != self.m:
            if isinstance(X, str):
                raise TypeError(
                    f"{names[0]} must hold the inputs, not text; only lsq.formula takes a formula, "
                    "and the other calls describe a model by a basis"
                )
            raise ValueError(f"{names[0]} has {self.m} rows, but {names[1]} has {self.y.m}")
        if not self.k:
            raise ValueError(f"{names[1]} has no columns")
        self.y.require_no_times()
        self.clusters = None if clusters is None else as_groupings("ids", clusters, self.X)
        self.weights = checks.as_weights(weights, (self.m,))
        self.W = checks.as_weight_matrix(weight_matrix, weights, (self.m,))
        if self.W is not None:
            as_real("weight_matrix", self.W)

    @property
    def m(self) -> int:
        return self.X.m

    @property
    def k(self) -> int:
        return len(self.y.names)

    @property
    def present(self) -> Array | None:
        if self.weights is None or np.count_nonzero(self.weights) == self.m:
            return None
        return self.weights.astype(bool, copy=False)

    def design(self, basis: Basis | None, intercept: bool) -> Design:
        X = self.X
        if basis is None and len(X.names) < limits.CACHED_INPUTS and X.has_only_numbers:
            return linear_design(tuple(X.names), X.named, bool(intercept))
        return Design(basis, Context(X, intercept, intercept, self.present))

    def rows(self, design: Design) -> Rows:
        """The same object as last time for the same columns, so that its summary is used again."""
        if not (self._rows and (self._rows[0] is design or self._rows[0].keys == design.keys)):
            self._rows = design, design.rows(self.X, self.y.panels(), self.weights, self.W)
        return self._rows[1]

    def replace(self, **changes: Any) -> Sample:
        other = object.__new__(Sample)
        other.__dict__ = {**self.__dict__, **changes, "_rows": None, "transpose": None}
        return other

    def responses(self, columns: list[int]) -> Sample:
        return self if columns == list(range(self.k)) else self.replace(y=self.y.select(columns))

    def size(self) -> Size:
        if self.weights is None:
            return Size(self.m, self.m)
        weights = self.weights
        if weights.dtype == bool:
            return Size(count := int(np.count_nonzero(weights)), float(count))

        def measure(part: slice) -> Size:
            w = weights[part]
            if not (least := np.minimum.reduce(w)) >= 0:
                checks.require_finite({}, weights)
            w = (w if least else w[w > 0]).astype(np.float64, copy=False)
            return Size(len(w), float(_quiet_sum(w)), float(np.add.reduce(np.log(w))))

        if 0 < self.m <= limits.MOST_CHUNK_ROWS:
            return measure(slice(None))
        return sum(gather(measure, slices(self.m, limits.MOST_CHUNK_ROWS)), Size(0, 0.0))

    def __getitem__(self, rows: slice | Indices) -> Sample:
        weights = None if self.weights is None else self.weights[rows]
        clusters = self.clusters and [grouping[rows] for grouping in self.clusters]
        return self.replace(X=self.X[rows], y=self.y[rows], weights=weights, clusters=clusters)

    def cluster_codes(self) -> list[Way]:
        return cluster_ways(self.clusters, self.present) if self.clusters else []

    def without(self, absent: Array) -> Sample:
        """The sample with some rows given weight zero."""
        weights = self._weights_of(~absent)
        return self if weights is self.weights else self.replace(weights=weights)

    def _weights_of(self, present: Array) -> Array | None:
        if np.count_nonzero(present) == self.m:
            return self.weights
        if self.W is not None:
            raise ValueError("dropping rows is not supported with a weight_matrix")
        return present if self.weights is None else np.where(present, self.weights, 0)

    def complete(
        self, basis: Basis | None, missing: str
    ) -> tuple[Sample, list[tuple[Indices, Sample]]]:
        """Apply `missing`: the rows that any response uses, and responses grouped by their rows."""
        checks.require_choice("missing", missing, ("raise", "drop"))
        if missing == "raise":
            return self, [(np.arange(self.k), self)]
        inputs = range(len(self.X.names)) if basis is None else basis.inputs(self.X)
        absent = self.X.missing(inputs)
        if self.weights is not None:
            absent |= np.isnan(self.weights)
        if self.clusters is not None:
            absent |= unlabelled(self.clusters, self.m)
        complete, used = ~absent, np.zeros(self.m, bool)
        parts = slices(self.k, 1 + limits.BUILT_CHUNK_BYTES // (self.m + 1))
        patterns = group_patterns(self.y.known_entries(part) & complete for part in parts)
        groups = []
        for pattern, columns in patterns.items():
            present = np.frombuffer(pattern, bool)
            y = self.y if len(patterns) == 1 else self.y.select(columns)
            groups.append((np.array(columns), self.replace(y=y, weights=self._weights_of(present))))
            used |= present
        return self.without(~used) if groups[1:] else groups[0][1], groups

    def explaining(self, design: Design) -> Explaining:
        return Explaining(self, design)


def group_patterns(blocks: Iterable[Array]) -> dict[bytes, list[int]]:
    """The bytes of each distinct row of some blocks of masks, with the rows in which it occurs."""
    patterns: dict[bytes, list[int]] = {}
    first = 0
    for block in blocks:
        (count, m), entries = block.shape, block.tobytes()
        for c in range(count):
            patterns.setdefault(entries[c * m : c * m + m], []).append(first + c)
        first += count
    return patterns


class Explaining(NamedTuple):
    """A context that turns a kernel's complaint about the data into an error naming the entry."""

    sample: Sample
    design: Design

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is NotFinite:
            sample = self.sample
            checks.require_finite({}, sample.weights)
            self.design.explain(sample.X, sample.weights)
            sample.y.require_finite(range(sample.k), sample.weights)
