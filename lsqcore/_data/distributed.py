"""Tree reductions over the row blocks of Dask collections, on the user's scheduler.

Dask optimizes each collection by itself, so two columns of one data frame may be read in other
partitions, or shuffled into another order. All data frames and series therefore enter one
expression, which is optimized as a whole and reads only the columns that it needs.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .._core import limits
from .._core.types import Data
from .arrays import is_mapping, is_sparse
from .frames import is_instance
from .matching import require_same_index

T = TypeVar("T")
# An argument's name, and the key of one of its columns if it is a mapping.
Path = tuple[str, Any]

# The names of the tasks that leave rows in an order that differs from run to run.
UNSTABLE_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


def is_dask(*values: Data) -> bool:
    """Whether any value is a Dask collection, or a mapping that holds one."""
    return "dask" in sys.modules and any(map(_is_lazy, values))


def _is_lazy(value: Data) -> bool:
    if value is None or type(value) in (np.ndarray, list):
        return False
    if is_mapping(value):
        return any(map(_is_lazy, value.values()))
    return hasattr(type(value), "__dask_graph__") and sys.modules["dask"].is_dask_collection(value)


def _is_frame(value: Data) -> bool:
    return is_instance(value, "dask.dataframe", "DataFrame", "Series")


def column_keys(value: Data) -> list[Any] | None:
    """The keys of the columns of a Dask data frame or of a mapping, or None for anything else."""
    if is_mapping(value):
        return list(value)
    return list(value.columns) if is_instance(value, "dask.dataframe", "DataFrame") else None


def select_columns(value: Data, keys: Sequence[Any]) -> Data:
    """Some of those columns, so that no others are read."""
    return {key: value[key] for key in keys} if is_mapping(value) else value[list(keys)]


def in_memory(**named: Data) -> list[Data]:
    """The arguments of a call that needs all rows at once, checked to have the same rows."""
    if is_dask(*named.values()):
        named = dict(zip(named, computed(**named), strict=True))
    require_same_index(**named)
    return list(named.values())


def computed(**named: Data) -> list[Data]:
    """The arguments, with Dask collections computed together so that their rows stay paired."""
    if not is_dask(*named.values()):
        return list(named.values())
    leaves = _leaves(named)
    shuffled = _require_stable_order(leaves)
    frames = {path: leaf for path, leaf in leaves.items() if _is_frame(leaf)}
    others = {path: leaf for path, leaf in leaves.items() if path not in frames}
    lazy = _partitions(frames, not shuffled) if frames else []
    values = sys.modules["dask"].compute(*others.values(), *lazy, traverse=False)
    leaves |= zip(others, values, strict=False)
    for path, pieces in zip(frames, zip(*values[len(others) :], strict=True), strict=True):
        leaves[path] = sys.modules["pandas"].concat(pieces)
    return _assemble(list(named), leaves)


def reduce_blocks(function: Callable[..., T], named: Mapping[str, Data]) -> T:
    """The sum, in row order, of `function` on each block of rows. Only its results travel."""
    from dask import delayed

    require_same_index(**named)
    leaves = _leaves({name: _unwrapped(value) for name, value in named.items()})
    shuffled = _require_stable_order(leaves)
    frames = {path: leaf for path, leaf in leaves.items() if _is_frame(leaf)}
    others = {path: leaf for path, leaf in leaves.items() if path not in frames}
    if frames:
        partitions, sizes = _partitions(frames, not shuffled), None
    else:
        lead = next(leaf for leaf in others.values() if _is_lazy(leaf))
        partitions = [()] * lead.numblocks[0]
        sizes = None if np.isnan(lead.shape[0]) else lead.chunks[0]
    blocks = [_blocks(name, leaf, sizes, len(partitions)) for (name, _), leaf in others.items()]
    task = delayed((function, list(named), [*frames, *others], list(leaves)), traverse=False)
    level = [
        delayed(_apply)(task, i, *block)
        for i, block in enumerate(zip(partitions, *blocks, strict=True))
    ]
    while len(level) > 1:
        groups = [level[i : i + limits.FAN_IN] for i in range(0, len(level), limits.FAN_IN)]
        level = [delayed(_merge)(group) for group in groups]
    return deepcopy(level[0].compute())


def _leaves(named: Mapping[str, Data]) -> dict[Path, Data]:
    """The arguments that are given, with mappings split into their columns."""
    leaves: dict[Path, Data] = {}
    for name, value in named.items():
        if is_mapping(value) and len(value):
            leaves |= {(name, key): value[key] for key in value}
        elif value is not None:
            leaves[name, None] = value
    return leaves


def _unwrapped(value: Data) -> Data:
    """The Dask array inside an xarray object, or a mapping of them if its columns have names."""
    if is_mapping(value):
        return {key: _unwrapped(value[key]) for key in value}
    if not (_is_lazy(value) and is_instance(value, "xarray", "DataArray")):
        return value
    if value.ndim == 2 and value.dims[1] in value.indexes:
        return dict(zip(value.indexes[value.dims[1]], value.data.T, strict=True))
    return value.data


def _assemble(names: list[str], leaves: dict[Path, Data]) -> list[Data]:
    """The reverse of `_leaves`."""
    arguments: dict[str, Data] = {}
    for (name, key), leaf in leaves.items():
        if key is None:
            arguments[name] = leaf
        else:
            arguments.setdefault(name, {})[key] = leaf
    return [arguments.get(name) for name in names]


def _require_stable_order(leaves: dict[Path, Data]) -> bool:
    """Refuse collections that come from different shuffles.

    Returns whether an array has a shuffle. Optimizing the frames would give them another.
    """
    lazy = {path: leaf for path, leaf in leaves.items() if _is_lazy(leaf)}
    shuffles = set(map(_shuffles, lazy.values())) if len(lazy) > 1 else set()
    if len(shuffles) > 1:
        names = " and ".join(dict.fromkeys(name for name, _ in lazy))
        raise ValueError(
            f"{names} come from separate runs of a Dask shuffle or join, so their rows would not "
            "match; pass plain columns of one data frame"
        )
    return any(shuffles) and not all(map(_is_frame, lazy.values()))


def require_repeatable(name: str, value: Data) -> None:
    """Refuse rows that must match those of an earlier call, but come in a new order each time."""
    if any(_is_lazy(leaf) and _shuffles(leaf) for leaf in _leaves({name: value}).values()):
        raise ValueError(
            f"{name} comes from a Dask shuffle or join, whose rows are in another order each time; "
            "compute or persist the whole frame first"
        )


def _shuffles(collection: Any) -> frozenset[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}
    return frozenset(name for name in names if name.startswith(UNSTABLE_TASKS))


def _partitions(frames: dict[Path, Any], optimize: bool) -> list[Any]:
    """For each partition, a delayed tuple with that of every data frame and series."""
    import dask.dataframe as dd

    counts = {name: frame.npartitions for (name, _), frame in frames.items()}
    for name, count in counts.items():
        _require_count(name, count, next(iter(counts.values())))
    keys = [column_keys(frame) for frame in frames.values()]
    # The optimizer takes the columns that a step gives for those that it needs.
    needed = dict.fromkeys(key for own in keys for key in own or ())
    meta = sys.modules["pandas"].DataFrame(columns=list(needed))
    joint = dd.map_partitions(
        _in_order,
        *frames.values(),
        keys=keys,
        meta=meta,
        enforce_metadata=False,
        align_dataframes=False,
    )
    # Around a step that it cannot see through, it may still give each argument its own copy of a
    # read or a shuffle. It is then better to read every column than to lose the pairing.
    if optimize and len(frames) > 1:
        before, after = joint.expr.lower_completely(), joint.optimize(fuse=False).expr
        optimize = _count_origins(after) <= _count_origins(before)
    return list(joint.to_delayed(optimize_graph=optimize))


def _count_origins(expression: Any) -> int:
    """The steps of an expression that decide which rows a partition has, and in what order."""
    return sum(
        not step.dependencies() or type(step).__name__.lower() in UNSTABLE_TASKS
        for step in expression.walk()
    )


def _in_order(*partitions: Any, keys: list[list[Any] | None]) -> tuple[Any, ...]:
    """The partitions with their columns in the declared order, which Dask does not enforce."""
    return tuple(
        part if own is None or list(part.columns) == own else part[own]
        for part, own in zip(partitions, keys, strict=True)
    )


def _blocks(name: str, value: Data, sizes: Sequence[int] | None, count: int) -> list[Any]:
    """The blocks of an array, with whole rows, and of the given `sizes` if those are known."""
    from dask import delayed

    value = value if hasattr(value, "shape") else np.asarray(value)
    if len(value.shape) not in (1, 2):
        raise ValueError(f"with Dask, {name} must have 1 or 2 dimensions, not {len(value.shape)}")
    sizes = None if np.isnan(value.shape[0]) else sizes
    if sizes is not None and value.shape[0] != sum(sizes):
        raise ValueError(f"{name} must have {sum(sizes)} rows, not {value.shape[0]}")
    if _is_lazy(value):
        chunks: dict[int, Any] = {1: -1} if value.ndim == 2 else {}
        chunks |= {} if sizes is None else {0: sizes}
        blocks = list(value.rechunk(chunks).to_delayed(optimize_graph=False).ravel())
    else:
        edges = [0, None] if sizes is None else np.cumsum([0, *sizes]).tolist()
        rows: Any = value.tocsr() if is_sparse(value) else getattr(value, "iloc", value)
        blocks = [delayed(rows[a:b], traverse=False) for a, b in pairwise(edges)]
    _require_count(name, len(blocks), count)
    return blocks


def _require_count(name: str, count: int, expected: int) -> None:
    if count != expected:
        raise ValueError(
            f"{name} has {count} blocks of rows where there are {expected}; when their sizes "
            "are unknown, the Dask arguments must be partitioned alike"
        )


# Arrays that come over the network may be unaligned. The kernels get copies of ours.
def _merge(parts: list[Any]) -> Any:
    return reduce(operator.add, deepcopy(parts))


def _apply(task: tuple[Any, ...], index: int, partitions: Sequence[Data], *blocks: Data) -> Any:
    function, names, paths, order = task
    found = dict(zip(paths, [*partitions, *blocks], strict=True))
    try:
        return deepcopy(function)(*_assemble(names, {path: found[path] for path in order}))
    except ValueError as error:
        raise ValueError(f"in block {index} of the Dask input: {error}") from None
