"""Covariances that allow for unequal or correlated errors.

Each is L·meat·Lᵀ, where the meat sums products of the scores wᵢ·rᵢ·aᵢL. The variance of a quiet
part of the data is what remains of sums that a noisy part dominates, so the scores and the meat are
in double-double. The sums for adjacent blocks of rows merge by addition, so threads and Dask use
the same code. Arrays of scores have the shape (responses, rank, rows, 2).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._core import limits, native, pairs
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Floats, Pairs
from ..._data.checks import as_count, require_choice
from ..._data.labels import factorize
from ..._data.matching import require_time_order
from ..._data.table import Table
from ..._rows.products import multiply_chunk
from ..._rows.rows import Rows
from .clusters import Way, describe_clusters
from .meat import Meat
from .part import Part
from .sample import Sample

P = TypeVar("P", bound=Part)
# For some rows: their whitened columns, which may be overwritten, their residuals, and the leverage
# of absorbed effects.
Reader = Callable[[slice], tuple[Pairs, Floats, Pairs]]


class HAC:
    """Newey–West errors, for rows in time order whose errors are correlated.

    The weights are Bartlett's, and there is no small-sample correction.

    Parameters
    ----------
    lags : int
        Fewer than the rows.
    """

    def __init__(self, lags: int) -> None:
        self.lags = as_count("lags", lags, 0)

    def __repr__(self) -> str:
        return f"HAC({self.lags})"


class Cluster:
    """Errors that allow any correlation within a cluster, and none between clusters.

    For G clusters the correction is G/(G − 1)·(n − 1)/df_resid, and tests have G − 1 degrees of
    freedom. One parameter needs two clusters, and several need at least three.

    With several ways of clustering, tests take G from the way with the fewest clusters. Each way
    has its own G in the correction, as in statsmodels; with absorbed effects all have the least,
    and effects nested in clusters do not count against df_resid, as in fixest.

    Parameters
    ----------
    ids : (m,) array_like, data frame, name, or list of those
        A label for each row, in a column for each way. A name is that of a column of the data, of
        an absorbed factor or of a level of a pandas index.
    """

    def __init__(self, ids: Data) -> None:
        self.ids = ids

    def __repr__(self) -> str:
        return "Cluster(...)"


CovType = str | HAC | Cluster


def is_robust(cov_type: CovType) -> bool:
    if not isinstance(cov_type, HAC | Cluster):
        require_choice("cov_type", cov_type, ("classical", "known", "hc0", "hc1", "hc2", "hc3"))
    return cov_type not in ("classical", "known")


def cluster_ids(cov_type: CovType) -> Data:
    if isinstance(cov_type, Cluster) and cov_type.ids is None:
        raise TypeError("Cluster needs a label for each row, not None")
    return cov_type.ids if isinstance(cov_type, Cluster) else None


def require_order(cov_type: CovType, *tables: Table) -> None:
    """Refuse HAC errors for rows whose index shows that they are not in time order."""
    for table in tables if isinstance(cov_type, HAC) and cov_type.lags else ():
        require_time_order(table.row_index, "HAC", only_neighbours=True)


def score_products(U: Pairs) -> Pairs:
    """The matrix of products of the scores, for each response."""
    k, rank = U.shape[:2]
    result = pairs.zeros(k, rank, rank)
    for c in range(k if U.size else 0):
        if U[c].size * rank < limits.FEW_PRODUCTS:
            result[c] = pairs.matmul(U[c], U[c].swapaxes(0, 1))
            continue
        summary = Rows([U[c].swapaxes(0, 1)], rank).summarize()
        whole = summary.take(np.arange(rank), np.arange(0)).matrix()
        result[c] = pairs.ldexp(whole, summary.exponents[:, None] + summary.exponents)
    return result


def _planar(columns: Pairs) -> Floats:
    """Columns of pairs as the kernels take them: 2 × columns × rows. Scores are stored so."""
    *others, m, _ = columns.shape
    return np.ascontiguousarray(columns.reshape(math.prod(others), m, 2).transpose(2, 0, 1))


def _as_scores(planar: Floats, k: int, rank: int) -> Pairs:
    return planar.reshape(2, k, rank, planar.shape[2]).transpose(1, 2, 3, 0)


def _moving_sums(U: Pairs, length: int) -> Pairs:
    return _as_scores(native.kernels.moving_sums(_planar(U), length), *U.shape[:2])


def _join(*scores: Pairs) -> Pairs:
    return np.concatenate(scores, axis=2)


def sum_by_code(U: Pairs, codes: Array, count: int) -> Pairs:
    """The sums of the scores of the rows that have each code in range(count)."""
    sums = pairs.zeros(count, U.shape[0] * U.shape[1])
    native.kernels.add_scores(_planar(U), codes.astype(np.intc), sums)
    return _finish_sums(sums, *U.shape[:2])


def _finish_sums(sums: Pairs, k: int, rank: int) -> Pairs:
    """The sums that `add_scores` has formed, as scores with a row for each cluster."""
    native.kernels.normalize_sums(sums.reshape(-1, 2))
    return sums.reshape(len(sums), k, rank, 2).transpose(1, 2, 0, 3)


@dataclass(slots=True)
class Moving:
    """Products of the sums of lags + 1 adjacent scores, and the scores at both ends."""

    lags: int
    inner: Pairs
    head: Pairs
    tail: Pairs

    @staticmethod
    def of(U: Pairs, lags: int) -> Moving:
        sums = _moving_sums(U, lags + 1) if lags else U
        last = max(0, U.shape[2] - lags)
        return Moving(lags, score_products(sums), U[:, :, :lags].copy(), U[:, :, last:].copy())

    def __add__(self, other: Moving) -> Moving:
        if not self.lags:
            return Moving(0, pairs.add(self.inner, other.inner), self.head, self.tail)
        lags, seam = self.lags, Moving.of(_join(self.tail, other.head), self.lags)
        head, tail = _join(self.head, other.head), _join(self.tail, other.tail)
        inner = pairs.add(pairs.add(self.inner, seam.inner), other.inner)
        return Moving(lags, inner, head[:, :, :lags], tail[:, :, max(0, tail.shape[2] - lags) :])

    def products(self) -> Pairs:
        """Those of all the windows that hold any score: lags + 1 times Bartlett's sum."""
        if not self.lags:
            return self.inner
        # No window reaches across these zeros, so the two ends can share them.
        ends = _join(self.tail, pairs.zeros(*self.head.shape[:2], self.lags), self.head)
        return pairs.add(self.inner, score_products(_moving_sums(ends, self.lags + 1)))


@dataclass(frozen=True)
class Clustered:
    """The sum of the scores in each cluster."""

    ids: Array
    sums: Pairs

    @staticmethod
    def of(U: Pairs, ids: Array) -> Clustered:
        levels, codes = factorize("ids", ids)
        return Clustered(levels, sum_by_code(U, codes, len(levels)))

    def __add__(self, other: Clustered) -> Clustered:
        if not (len(self.ids) and len(other.ids)):
            return self if len(self.ids) else other
        return Clustered.of(_join(self.sums, other.sums), np.append(self.ids, other.ids))


class ClusterProducts(NamedTuple):
    """The products of the sums of the scores, for one way of clustering."""

    names: tuple[str, ...]
    clusters: int
    products: Pairs


@dataclass(slots=True)
class Scores:
    """What a pass keeps of the scores of some rows."""

    sums: Any  # Moving, Clustered, or a list of ClusterProducts
    lengths: Floats  # of the columns of scores, before anything cancels; responses × rank
    unit_leverage: Pairs  # the whitened rows whose noise no residual shows; rows × rank

    def __add__(self, other: Scores) -> Scores:
        rows = np.concatenate([self.unit_leverage, other.unit_leverage])
        return Scores(self.sums + other.sums, np.hypot(self.lengths, other.lengths), rows)


def sum_scores(part: Part, cov_type: CovType, sample: Sample, ids: Any) -> Scores:
    """One pass over a sample that holds the part's responses.

    `ids` are the ways of clustering; or for one block of many, whose sums must merge, its labels.
    """
    source, root = sample.rows(part.design), part.geometry.root

    def read(rows: slice) -> tuple[Pairs, Floats, Pairs]:
        if source.sparse:
            X, y = sample.X[rows], sample.y[rows].panels()
            return part.multiply_precisely(X, root), part.residuals(X, y), pairs.ZERO
        chunk = source.chunk(rows)._replace(weights=None)
        r = np.empty((sample.k, chunk.rows, 1))
        native.kernels.residuals(chunk, part.exponents, np.ascontiguousarray(part.X), r)
        Q = multiply_chunk(chunk, part.exponents, root, part.geometry.norms, 2)
        return Q, r[..., 0], pairs.ZERO

    return sum_whitened_scores(part, cov_type, sample, ids, read)


def sum_whitened_scores(
    part: Part, cov_type: CovType, sample: Sample, ids: Any, read: Reader
) -> Scores:
    lags = cov_type.lags if isinstance(cov_type, HAC) else 0
    if lags >= part.size.n:
        raise ValueError(
            f"{cov_type} needs more rows than lags, but there are {part.size.n}; residuals sum to "
            "zero over the whole series, so the errors would be far too small"
        )

    def weighted(rows: slice) -> tuple[Any, Pairs, Floats, Pairs]:
        """The rows that are present, their scores, and the rest of `Scores`."""
        Q, r, absorbed = read(rows)
        present: Any = slice(None)
        w, lone = None, pairs.zeros(0, len(Q))
        if sample.weights is not None:
            if not (weights := sample.weights[rows]).all():
                present = np.flatnonzero(weights)
            w = pairs.of(weights[present])
            Q, r = Q[:, present], r[:, present] * w[:, 0]
        if cov_type in ("hc2", "hc3"):
            room = one_less_leverage(Q, w, absorbed[present] if absorbed.ndim == 2 else absorbed)
            (full,) = (room <= max(limits.LEAST_VARIANCE_SHARE, part.geometry.noise)).nonzero()
            room[full], lone = np.inf, Q[:, full].swapaxes(0, 1)
            r = r / (np.sqrt(room) if cov_type == "hc2" else room)
        U, lengths = native.kernels.form_scores(_planar(Q), np.ascontiguousarray(r))
        return present, _as_scores(U, *lengths.shape), lengths, lone

    height = limits.BUILT_CHUNK_BYTES // (16 * (1 + part.design.n) * sample.k)
    pieces = slices(sample.m, max(height, limits.BLOCK_ROWS, lags)) or [slice(0, 0)]
    if isinstance(ids, list) and ids:
        return _sum_by_way(part, ids, weighted, pieces)

    def task(rows: slice) -> Scores:
        present, U, lengths, lone = weighted(rows)
        sums = Clustered.of(U, ids.column[rows][present]) if ids else Moving.of(U, lags)
        return Scores(sums, lengths, lone)

    if len(pieces) == 1:
        return task(pieces[0])
    # Merging neighbours of like size keeps the cost of many clusters near linear.
    stack: list[tuple[int, Scores]] = []

    def collect(scores: Scores, level: int = 0) -> None:
        while stack and stack[-1][0] == level:
            scores, level = stack.pop()[1] + scores, level + 1
        stack.append((level, scores))

    run(task, pieces, collect)
    return reduce(add, [scores for _, scores in stack])


def _sum_by_way(part: Part, ways: list[Way], weighted: Any, pieces: list[slice]) -> Scores:
    """Add each row's scores to its cluster in every way. A cluster takes one row of memory."""
    k, rank = len(part.responses), part.geometry.rank
    # If each cluster is one row, as intersections often are, the scores are their own sums.
    sums = [
        None if way.clusters == part.size.n else pairs.zeros(way.size, k * rank) for way in ways
    ]
    lengths, by_rows = np.zeros((k, rank)), pairs.zeros(k, rank, rank)
    has_single_rows = any(totals is None for totals in sums)

    def task(rows: slice) -> tuple[Any, ...]:
        present, U, own, _ = weighted(rows)
        codes = [np.ascontiguousarray(way.codes[rows][present]) for way in ways]
        return _planar(U), codes, own, score_products(U) if has_single_rows else None

    def collect(found: tuple[Any, ...]) -> None:
        U, codes, own, products = found
        np.hypot(lengths, own, out=lengths)
        if products is not None:
            by_rows[:] = pairs.add(by_rows, products)
        for totals, clusters in zip(sums, codes, strict=True):
            if totals is not None and rank:
                native.kernels.add_scores(U, clusters, totals)

    run(task, pieces, collect)
    terms = []
    for way, totals in zip(ways, sums, strict=True):
        products = by_rows if totals is None else score_products(_finish_sums(totals, k, rank))
        terms.append(ClusterProducts(way.names, way.clusters, products))
    return Scores(terms, lengths, pairs.zeros(0, rank))


def leverages(Q: Pairs, w: Pairs | None) -> Pairs:
    """wᵢ‖qᵢ‖² for the columns qᵢ of Q."""
    weights = None if w is None else _planar(np.broadcast_to(w, Q.shape[1:]))
    return native.kernels.leverages(_planar(Q), weights)[:, 0].T


def one_less_leverage(Q: Pairs, w: Pairs | None, absorbed: Pairs = pairs.ZERO) -> Floats:
    """1 − absorbed − wᵢ‖qᵢ‖², to the last digit however much that cancels."""
    h = leverages(Q, w)
    return one_less(h if absorbed is pairs.ZERO else pairs.add(h, absorbed))


def one_less(h: Pairs) -> Floats:
    return (1 - h[:, 0]) - h[:, 1]


def _cluster_meat(
    part: Part, terms: list[ClusterProducts], is_absorbed: bool
) -> tuple[Pairs, float, dict[str, int]]:
    """The sum over the ways with their corrections G/(G − 1), as a matrix and a factor.

    It comes with the number of clusters in each grouping.
    """
    counts = {term.names[0]: term.clusters for term in terms if len(term.names) == 1}
    fewest, least = min(counts.values()), 2 if part.geometry.rank < 2 else 3
    if fewest < least:
        raise ValueError(
            f"Cluster needs at least {least} clusters for this model, but there are {fewest}; "
            "errors come from how the clusters differ, which so few cannot show"
        )
    if len(terms) == 1:  # Nothing cancels, so the correction may be rounded.
        return terms[0].products, fewest / (fewest - 1), counts
    total = pairs.ZERO
    for term in terms:
        count, sign = fewest if is_absorbed else term.clusters, 1 if len(term.names) % 2 else -1
        factor = pairs.divide(pairs.of(float(sign * count)), pairs.of(count - 1.0))
        total = pairs.multiply_add(term.products, factor, total)
    return total, 1.0, counts


def with_scores(part: P, cov_type: CovType, scores: Scores, nested: int | None = None) -> P:
    """The part with the meats that its scores give.

    With absorbed effects, `nested` is the rank of those within clusters, which the correction for
    clusters does not count.
    """
    part, n, spare, freedom = part.copy(), part.size.n, max(part.df_resid, 1), None
    if isinstance(scores.sums, Moving):
        products = scores.sums.products()
        factor = (n / spare if cov_type == "hc1" else 1) / (scores.sums.lags + 1)
    else:
        terms = scores.sums
        if isinstance(terms, Clustered):
            terms = [ClusterProducts(("ids",), len(terms.ids), score_products(terms.sums))]
        products, factor, counts = _cluster_meat(part, terms, nested is not None)
        freedom, factor = min(counts.values()) - 1, factor * (n - 1) / (spare + (nested or 0))
        part.notes, part.clusters = (*part.notes, describe_clusters(counts)), tuple(counts)
    meats = []
    for c, rss in enumerate(part.rss.tolist()):
        scale = factor if rss else 0.0  # In an exact fit the residuals are rounding.
        matrix, lengths = (
            pairs.multiply(products[c], pairs.of(scale)),
            scores.lengths[c] * scale**0.5,
        )
        meats.append(Meat(matrix, lengths, scores.unit_leverage, part.geometry.noise))
    if freedom and part.df_resid > 0 and any(meat.has_vanished() for meat in meats):
        raise ValueError(
            "Cluster cannot estimate any error: the model fits each cluster by itself, so the "
            "residuals cancel within every one; use smaller clusters, or a smaller model"
        )
    part.meats, part.quantile_freedom = meats, freedom
    return part
