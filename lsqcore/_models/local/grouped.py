"""`grouped`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._core import limits, native, pairs
from ..._core.threads import run, slices
from ..._core.types import Array, Data, Indices, Pairs
from ..._data.checks import as_count
from ..._data.distributed import in_memory
from ..._rows.rows import Chunk, Rows
from ..regression.sample import Sample
from .batches import Revisit, join_ranges, take_chunk
from .fits import GroupedFit, fit_all, warn_of_rank
from .keys import sort_groups, split_keys, unlabelled_rows


def grouped(
    X: Data,
    y: Data,
    groups: Data,
    *,
    min_periods: int = 1,
    intercept: bool = True,
    weights: Data = None,
    ridge: Data = 0.0,
    penalty: Data = None,
    missing: Literal["raise", "drop"] = "raise",
) -> GroupedFit:
    """Regress y on X separately in each group. The rows may come in any order.

    Parameters
    ----------
    X, y, intercept, weights, ridge, penalty, missing
        As in `regress`.
    groups : (m,) or (m, keys) array_like, data frame, dict or list of columns, or names
        A label for each row. With several keys, each combination that occurs is a group.
        A name is that of an index level of X, or of a column, which is then no regressor.
    min_periods : int, default 1
        A group with fewer observations is NaN.

    Returns
    -------
    GroupedFit

    Examples
    --------
    >>> fits = lsq.grouped([1, 1, 2, 2], [3, 4, 5, 5], ["a", "b", "a", "b"])
    >>> fits.groups, fits.params
    (array(['a', 'b'], dtype=object), array([[1., 2.],
           [3., 1.]]))
    """
    X, y, groups, weights = in_memory(X=X, y=y, groups=groups, weights=weights)
    X, table = split_keys("groups", groups, X)
    whole, labelled = Sample(X, y, weights), None
    if missing == "drop" and (unlabelled := unlabelled_rows(table)).any():
        whole, labelled = whole.without(unlabelled), ~unlabelled
    keys, order, starts = sort_groups(table, labelled)
    design, least = whole.design(None, intercept), as_count("min_periods", min_periods, 1)
    subsets = Groups(order, starts)
    fields = fit_all(whole, design, ridge, penalty, missing, subsets, least)
    fits = GroupedFit._of(fields | {"groups": keys.labels, "_keys": keys})
    warn_of_rank(fits, least, "the groups", fits.groups)
    return fits


class Groups(NamedTuple):
    """Group g has the rows order[starts[g]:starts[g + 1]]."""

    order: Indices
    starts: Indices

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def members(self, sample: Sample, g: int) -> Sample:
        return sample[self.order[self.starts[g] : self.starts[g + 1]]]

    def counts(self, present: Array | None) -> Indices:
        if present is None:
            return self.starts[1:] - self.starts[:-1]
        return np.add.reduceat(present[self.order], self.starts[:-1], dtype=np.intp)

    def covers_rows(self, least: int) -> bool:
        return False

    def feed(self, read: Callable[[Any], Rows], new_batch: Callable[[], Any]) -> None:
        order, starts, whole = self.order, self.starts, read(None)
        n, k = whole.n, whole.k
        height = 1 + limits.BUILT_CHUNK_BYTES // (16 * (n + k))
        if 0 < len(order) <= whole.m <= height:
            new_batch().fit_segments(take_chunk(whole.chunk(slice(0, whole.m)), order), starts, 0)
            return

        def chunk(rows: Indices) -> Chunk:
            return read(rows).chunk(slice(0, len(rows)))

        def item(rows: Indices) -> Pairs:
            items = pairs.zeros(1, n + 1, n + k)
            native.kernels.summarize_segments(chunk(rows), n, np.array([0, len(rows)]), items)
            return items[0, :]

        def task(part: slice) -> None:
            own = starts[part.start : part.stop + 1]
            rows = order[own[0] : own[-1]]
            if len(rows) <= 2 * height:
                new_batch().fit_segments(chunk(rows), own - own[0], part.start)
            else:  # One group, which is not copied whole.
                total = pairs.zeros(n + 1, n + k)
                pieces = [rows[piece] for piece in slices(len(rows), height)]
                run(item, pieces, partial(native.kernels.accumulate, total))
                new_batch().fit_item(total, part.start)

        edges: Any = [0, self.size] if self.size else []
        if len(order) > height:
            cuts = np.append(np.arange(0, len(order), height), len(order))
            long = np.flatnonzero(np.diff(starts) > height)
            edges = np.union1d(np.searchsorted(starts, cuts), long)
        run(task, list(map(slice, edges[:-1], edges[1:])))

    def revisit(self, chosen: Indices) -> Revisit:
        """Each group is a run of its own."""
        places, starts = join_ranges(self.starts[chosen], self.starts[chosen + 1])
        each, again = np.arange(len(chosen)), Groups(np.arange(len(places)), starts)
        return Revisit(self.order[places], starts, chosen, each, again)
