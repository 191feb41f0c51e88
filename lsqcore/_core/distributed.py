"""Tree reductions over the row blocks of Dask collections, on the user's scheduler."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from . import limits
from .types import Data

T = TypeVar("T")


def is_dask(*values: Data) -> bool:
    return any(hasattr(type(value), "__dask_graph__") for value in values)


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
        level = [delayed(reduce)(operator.add, group) for group in groups]
    return level[0].compute()


def _apply(function: Callable[..., T], index: int, *block: Data) -> T:
    try:
        return function(*block)
    except ValueError as error:
        raise ValueError(f"in block {index} of the Dask input: {error}") from None


def _blocks(name: str, value: Data, lead: Any, count: int) -> list[Any]:
    """The blocks of an argument, with whole rows, and cut where those of `lead` are."""
    import dask.array as da

    if value is None:
        return [None] * count
    if hasattr(value, "npartitions") and not hasattr(value, "numblocks"):
        blocks = value.to_delayed()
    else:
        array = value if is_dask(value) else da.from_array(np.asarray(value), -1)
        if array.ndim not in (1, 2):
            raise ValueError(f"with Dask, {name} must have 1 or 2 dimensions, not {array.ndim}")
        chunks: dict[int, Any] = {1: -1} if array.ndim == 2 else {}
        if hasattr(lead, "numblocks") and not np.isnan([lead.shape[0], array.shape[0]]).any():
            if len(array) != len(lead):
                raise ValueError(f"{name} must have {len(lead)} rows, not {len(array)}")
            chunks[0] = lead.chunks[0]
        blocks = list(array.rechunk(chunks).to_delayed(optimize_graph=False).ravel())
    if len(blocks) != count:
        raise ValueError(
            f"{name} has {len(blocks)} blocks of rows where there are {count}; when their sizes "
            "are unknown, the Dask arguments must be partitioned alike"
        )
    return blocks
