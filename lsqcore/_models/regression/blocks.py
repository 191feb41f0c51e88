"""Regression on Dask collections: one pass over the blocks, and another for robust errors."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..._basis.basis import Basis
from ..._core.types import Data, Indices
from ..._data.distributed import column_keys, reduce_blocks, select_columns
from ..._data.groupings import is_column
from ..._data.table import Table
from .estimation import Settings, fittable
from .part import Part
from .robust import Cluster, CovType, Scores, cluster_ids, is_robust, sum_scores, with_scores
from .sample import Sample
from .totals import Totals


def fit_blocks(
    named: dict[str, Data],
    basis: Basis | None,
    intercept: bool,
    limits: dict[str, Any],
    cov_type: CovType,
    missing: str,
) -> tuple[list[Part], list[str], bool, int]:
    """The parts, the names of the responses, whether y is a vector, and the number of rows."""
    ids = cluster_ids(cov_type)
    if isinstance(ids, list | tuple) and ids and all(map(is_column, ids)):
        _require_one_way(ids)
        ids = ids[0]
    named, read = _prepare(named | {"ids": ids}, basis)
    found = reduce_blocks(partial(_totals, read, basis, missing), named)

    first, parts = found.groups[0][1], []
    design = first.design_for(intercept)
    settings = Settings.of(design, first.precision, **limits)
    for columns, totals in fittable(found.groups, lambda totals: totals.size, design, settings):
        own = totals.estimate(intercept, limits)
        parts += [replace(part, responses=columns[part.responses]) for part in own]
    if is_robust(cov_type):
        bare = Cluster(None) if isinstance(cov_type, Cluster) else cov_type
        sums = reduce_blocks(partial(_scores, read, basis, missing, parts, bare), named).scores
        parts = [with_scores(p, cov_type, scores) for p, scores in zip(parts, sums, strict=True)]
    return parts, found.responses, found.vector, found.m


def _require_one_way(ways: Sized) -> None:
    if len(ways) > 1:
        raise ValueError("clustering in several ways is not supported with Dask")


def summarize_blocks(named: dict[str, Data], basis: Basis | None, like: Totals | None) -> Totals:
    """The totals of all the rows, with their columns matched to those of `like`."""
    named, read = _prepare(named | {"ids": None}, basis)
    return reduce_blocks(partial(_totals_like, read, basis, like), named)


def _totals_like(read: Any, basis: Basis | None, like: Totals | None, *block: Data) -> Totals:
    return Totals.of(basis, read(*block), like)


def _prepare(named: dict[str, Data], basis: Basis | None) -> tuple[dict[str, Data], Any]:
    """The arguments without the inputs that the basis does not use, and how to read a block."""
    keys = column_keys(named["X"])
    if keys is None or basis is None:
        return named, partial(_read, None)
    names = list(map(str, keys))
    used = [keys[j] for j in basis.inputs(Table.empty(names, True))]
    return named | {"X": select_columns(named["X"], used)}, partial(_read, names)


def _read(names: list[str] | None, X: Data, y: Data, weights: Data, ids: Data) -> Sample:
    """The sample of one block. The inputs that were not read keep their places among `names`."""
    table = Table("X", X)
    table = table if names is None else table.aligned(names, True, [])
    return Sample(table, y, weights, clusters=ids)


@dataclass(frozen=True)
class ResponseGroups:
    """The totals of each group of responses that have had the same rows so far."""

    responses: list[str]
    vector: bool
    groups: list[tuple[Indices, Totals]]
    m: int

    def __add__(self, other: ResponseGroups) -> ResponseGroups:
        owner, groups = np.empty(len(self.responses), np.intp), []
        for label, (columns, _) in enumerate(other.groups):
            owner[columns] = label
        for columns, totals in self.groups:
            for label in np.unique(owner[columns]):
                shared = columns[owner[columns] == label]
                others, more = other.groups[label]
                mine = totals.select(np.searchsorted(columns, shared))
                groups.append((shared, mine + more.select(np.searchsorted(others, shared))))
        return replace(self, groups=groups, m=self.m + other.m)


def _totals(read: Any, basis: Basis | None, missing: str, *block: Data) -> ResponseGroups:
    whole = read(*block)
    groups = [(own, Totals.of(basis, sample)) for own, sample in whole.complete(basis, missing)[1]]
    return ResponseGroups(whole.y.names, whole.y.vector, groups, whole.m)


@dataclass(frozen=True)
class PartScores:
    scores: list[Scores]

    def __add__(self, other: PartScores) -> PartScores:
        return PartScores([a + b for a, b in zip(self.scores, other.scores, strict=True)])


def _scores(
    read: Any, basis: Basis | None, missing: str, parts: list[Part], cov_type: CovType, *block: Data
) -> PartScores:
    whole, scores = read(*block), []
    for part in parts:
        sample = whole.responses(part.responses.tolist()).complete(basis, missing)[0]
        _require_one_way(sample.clusters or ())
        scores.append(sum_scores(part, cov_type, sample, sample.clusters and sample.clusters[0]))
    return PartScores(scores)
