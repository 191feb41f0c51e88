"""Matching rows by their index, and entries by their names, where position would be a trap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core.types import Data
from .arrays import is_mapping, is_sparse
from .dates import Dates, as_dates
from .frames import as_frame, from_series, is_instance


def row_index(value: Data) -> Any:
    """The pandas index that labels the rows of a container, or None if it has none."""
    if value is None or type(value) in (np.ndarray, list):
        return None
    if is_instance(value, "pandas", "DataFrame", "Series"):
        return value.index
    if is_instance(value, "xarray", "DataArray"):
        return value.indexes.get(value.dims[0]) if value.ndim else None
    if is_mapping(value):
        return require_same_index(**{repr(key): value[key] for key in value})
    return getattr(value, "__dict__", {}).get("row_index")  # Polars is slow to deny an attribute.


def require_same_index(**named: Data) -> Any:
    """Rows are matched by position, so their indexes must agree. Returns that index, or None."""
    first_name, first = "", None
    for name, value in named.items():
        index = None if value is None or type(value) is np.ndarray else row_index(value)
        if index is None or index is first:
            continue
        if first is None:
            first_name, first = name, index
        elif len(index) == len(first) and not index.equals(first):
            raise ValueError(
                f"the indexes of {first_name} and {name} disagree; align them, "
                "or pass arrays to match rows by position"
            )
    return first


def time_index(index: Any) -> Any:
    """The level of a MultiIndex that holds times, if just one does; otherwise the index itself."""
    level = _time_level(index)
    return index if level is None else index.get_level_values(level)


def _time_level(index: Any) -> int | None:
    levels = getattr(index, "levels", ())
    found = [j for j, level in enumerate(levels) if index_dates(level) is not None]
    return found[0] if len(found) == 1 else None


def index_dates(index: Any) -> Dates | None:
    """The times in a pandas index or in its one level of times, or None if there are none."""
    index = time_index(index)
    if index is None or index.dtype.kind in "biuf" or index.nlevels > 1:
        return None
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
    return as_dates("the index", from_series(as_frame("the index", index)))


def is_default_index(index: Any) -> bool:
    """Whether there is no pandas index, or only one that numbers the rows."""
    if index is None or not is_instance(index, "pandas", "RangeIndex"):
        return index is None
    return index.name is None and (index.start, index.step) == (0, 1)


def index_columns(index: Any) -> dict[str, Any]:
    """The levels of a pandas index by name, each an array or `Dates`."""
    columns: dict[str, Any] = {}
    for j, name in enumerate(index.names):
        level = index.get_level_values(j)
        dates = index_dates(level)
        if name is None or str(name) in columns:
            name = ("index" if dates is None else "time") + (str(j) if index.nlevels > 1 else "")
        columns[str(name)] = (
            from_series(as_frame("the index", level))[:] if dates is None else dates
        )
    return columns


def require_time_order(index: Any, task: str, only_neighbours: bool = False) -> None:
    """Refuse rows whose index shows that they are not oldest first.

    If it matters only which rows are neighbours, the newest may come first, and each entity of a
    MultiIndex may have an order of its own.
    """
    if (dates := index_dates(index)) is None:
        return
    times, level = dates.values, _time_level(index)
    if not (times[1:] < times[:-1]).any():
        return
    before, after = np.arange(len(times) - 1), np.arange(1, len(times))
    if only_neighbours and level is not None and index.nlevels > 1:
        entities = np.delete(np.array(index.codes), level, axis=0)
        order = np.lexsort(entities)
        same = (entities[:, order[1:]] == entities[:, order[:-1]]).all(axis=0)
        before, after = order[:-1][same], order[1:][same]
    if only_neighbours and (times[after] <= times[before]).all():
        return
    for t in np.flatnonzero(times[after] < times[before])[:1]:
        remedy = "sort the rows" if level is None else "sort the rows by time"
        if level is not None and task == "rolling":
            remedy += ", name the groups of a panel with by="
        raise ValueError(
            f"{task} needs the rows in time order, oldest row first, but the index goes from "
            f"{index[before[t]]} back to {index[after[t]]}; {remedy}, or pass arrays to take them "
            "as they are"
        )


def by_name(name: str, value: Data, names: Sequence[str], complete: bool = True) -> Data:
    """Entries that are labelled with text, as a list or a frame in the order of `names`.

    The labels are the keys of a mapping, the index of a pandas series, or the columns of a data
    frame. Unless they have to be `complete`, those left out are zero.
    """
    if value is None or isinstance(value, np.ndarray | float | int) or is_sparse(value):
        return value
    is_frame = is_instance(value, "pandas", "DataFrame")
    if not (is_frame or isinstance(value, Mapping) or is_instance(value, "pandas", "Series")):
        return value
    entries = dict(value.items())
    if not any(isinstance(key, str) for key in entries):
        return value
    for key in entries:
        if names.count(key) != 1:
            raise ValueError(f"{name} names {key!r}, which is not exactly one of {list(names)}")
    if complete and len(entries) < len(names):
        raise ValueError(f"{name} must name every one of {list(names)}")
    if is_frame:
        return value.reindex(columns=list(names), fill_value=0)
    return [entries.get(key, 0) for key in names]


def options_by_name(
    names: Sequence[str], ridge: Data, bounds: Data, eq: Data, ineq: Data
) -> tuple[Data, Data, Data, Data]:
    """`by_name` for the ridge and the constraints of some coefficients."""

    def system(name: str, pair: Data) -> Data:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            return pair
        return by_name(name, pair[0], names, complete=False), pair[1]

    if not isinstance(ridge, float):
        ridge = by_name("ridge", ridge, names)
    if isinstance(bounds, tuple | list):
        bounds = [by_name("bounds", end, names) for end in bounds]
    return ridge, bounds, system("eq", eq), system("ineq", ineq)
