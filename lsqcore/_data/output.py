"""Results as data frames, which narwhals makes in the library that the user names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias

import numpy as np

from .._core.types import Array
from . import checks
from .dates import Dates, as_dates
from .frames import is_instance
from .labels import is_absent

Backend: TypeAlias = Literal["pandas", "polars", "pyarrow"]
BACKENDS = ("pandas", "polars", "pyarrow")


def make_frame(
    columns: Mapping[str, Any], backend: Backend, index: Mapping[str, Any] | None = None
) -> Any:
    """A frame of copies of the columns, each an array, a list or `Dates`.

    `index` holds the columns of labels or dates that name the rows. They become the index of a
    pandas frame, and the first columns of any other.
    """
    checks.require_choice("backend", backend, BACKENDS)
    if find_spec(backend) is None:
        raise ModuleNotFoundError(
            f"to_frame needs {backend}; install it, or choose another backend", name=backend
        )
    import narwhals as nw

    index = index or {}
    for name in index:
        if name in columns:
            raise ValueError(f"the frame would have two columns named {name!r}; rename that input")
    given = {**index, **columns}
    frame = nw.from_dict({k: _storable(v, backend) for k, v in given.items()}, backend=backend)
    for name, values in given.items():
        if isinstance(values, Dates) and values.zone is not None:
            instants = frame[name].dt.replace_time_zone("UTC")
            frame = frame.with_columns(instants.dt.convert_time_zone(str(values.zone)))
    native: Any = frame.to_native()
    return native.set_index(list(index)) if index and backend == "pandas" else native


def response_frame(
    labels: Mapping[str, Any],
    columns: Mapping[str, Any],
    responses: Sequence[str] | None,
    backend: Backend,
) -> Any:
    """A frame of labels and numbers. If `responses` are named, the numbers have them as last axis.

    The frame then holds the rows of one response after another, with its name in the first column.
    """
    k = 1 if responses is None else len(responses)
    arrays = np.broadcast_arrays(*columns.values())
    numbers = {n: a.reshape(-1, k).T.ravel() for n, a in zip(columns, arrays, strict=True)}
    if responses is None:
        return make_frame({**labels, **numbers}, backend)
    names = np.repeat(np.array(responses, object), arrays[0].size // k)
    repeated = {name: np.tile(np.asarray(values), k) for name, values in labels.items()}
    return make_frame({"response": names, **repeated, **numbers}, backend)


def _storable(values: Any, backend: Backend) -> Array | list[Any]:
    """A column in a form whose type the backend can tell."""
    if isinstance(values, list | tuple):
        return list(values)
    array = np.array(values.values if isinstance(values, Dates) else values)
    if array.dtype.kind == "O" and backend != "pandas":
        first = next((value for value in array if not is_absent(value)), None)
        if is_instance(first, "pandas", "Interval", "Period"):
            return [None if is_absent(value) else str(value) for value in array]
    if array.dtype.kind not in "mM":
        return array.tolist() if array.dtype.kind in "OU" else array
    dates = as_dates("a column", array)
    assert dates is not None
    unit = np.datetime_data(dates.values.dtype)[0]
    if unit in ("ms", "us", "ns") or (unit == "s" and backend != "polars"):
        return dates.values
    whole_days = unit == "D" and array.dtype.kind == "M" and backend != "pandas"
    return dates.values if whole_days else array.astype(f"{array.dtype.kind}8[us]")
