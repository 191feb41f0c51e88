"""Tree reductions over the row blocks of Dask collections, on the user's scheduler."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .._core import limits
from .._core.types import Data

T = TypeVar("T")


def is_dask(*values: Data) -> bool:
    return "dask" in sys.modules and any(hasattr(type(v), "__dask_graph__") for v in values)


def reduce_blocks(function: Callable[..., T], named: Mapping[str, Data]) -> T:
    """The sum, in row order, of `function` on each block of rows. Only its results travel."""
    from dask import delayed

    lead = next(value for value in named.values() if is_dask(value))
    count = lead.numblocks[0] if hasattr(lead, "numblocks") else lead.npartitions
    blocks = [_blocks(name, value, lead, count) for name, value in named.items()]
    function = delayed(function, traverse=False)
    level = [
        delayed(_apply)(function, i, *block) for i, block in enumerate(zip(*blocks, strict=True))
    ]
    while len(level) > 1:
        groups = [level[i : i + limits.FAN_IN] for i in range(0, len(level), limits.FAN_IN)]
        level = [delayed(_merge)(group) for group in groups]
    return deepcopy(level[0].compute())


# Arrays that come over the network may be unaligned. The kernels get copies of ours.
def _merge(parts: list[Any]) -> Any:
    return reduce(operator.add, deepcopy(parts))


def _apply(function: Callable[..., T], index: int, *block: Data) -> T:
    try:
        return deepcopy(function)(*block)
    except ValueError as error:
        raise ValueError(f"in block {index} of the Dask input: {error}") from None


def _blocks(name: str, value: Data, lead: Any, count: int) -> list[Any]:
    """The blocks of an argument, with whole rows, and cut where those of `lead` are."""
    from dask import delayed

    if value is None:
        return [None] * count
    sizes = lead.chunks[0] if hasattr(lead, "numblocks") else [np.nan]
    known = not np.isnan(sum(sizes))
    if not is_dask(value):
        value = value if hasattr(value, "shape") else np.asarray(value)
        if known and value.shape[0] != sum(sizes):
            raise ValueError(f"{name} must have {sum(sizes)} rows, not {value.shape[0]}")
        edges = np.cumsum([0, *sizes]).tolist() if known else [0, None]
        rows: Any = getattr(value, "iloc", value)
        blocks = [delayed(rows[a:b]) for a, b in pairwise(edges)]
    elif not hasattr(value, "numblocks"):
        blocks = value.to_delayed()
    else:
        if value.ndim not in (1, 2):
            raise ValueError(f"with Dask, {name} must have 1 or 2 dimensions, not {value.ndim}")
        chunks: dict[int, Any] = {1: -1} if value.ndim == 2 else {}
        if known and not np.isnan(value.shape[0]):
            if len(value) != sum(sizes):
                raise ValueError(f"{name} must have {sum(sizes)} rows, not {len(value)}")
            chunks[0] = sizes
        blocks = list(value.rechunk(chunks).to_delayed(optimize_graph=False).ravel())
    if len(blocks) != count:
        raise ValueError(
            f"{name} has {len(blocks)} blocks of rows where there are {count}; when their sizes "
            "are unknown, the Dask arguments must be partitioned alike"
        )
    return blocks
