"""The inputs and the named parameters of a nonlinear model, as its function is to see them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._core.types import Array, Data
from ..._data.arrays import has_long_integers
from ..._data.frames import as_frame, is_instance
from ..._data.table import Table


class Named(np.ndarray):
    """Parameters that can be indexed by name as well as by position."""

    names: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.names:
                raise KeyError(f"{key!r} is not one of the parameters {list(self.names)}")
            key = self.names.index(key)
        return self.view(np.ndarray)[key]


def as_named(value: Data) -> Data:
    """A pandas Series with text labels becomes a mapping. Anything else stays as it is."""
    if type(value) in (list, np.ndarray) or not is_instance(value, "pandas", "Series"):
        return value
    if not any(isinstance(label, str) for label in value.index):
        return value
    if not value.index.is_unique:
        raise ValueError(f"the names of parameters must differ, but they are {list(value.index)}")
    return dict(value.items())


def split_names(theta0: Data) -> tuple[tuple[str, ...] | None, Data]:
    """The names in a mapping of starts, and its values."""
    if not isinstance(theta0 := as_named(theta0), Mapping):
        return None, theta0
    if not all(isinstance(name, str) for name in theta0):
        raise TypeError("the keys of theta0 must be text")
    return tuple(theta0), list(theta0.values())


def as_inputs(u: Data, widens: bool) -> Data:
    """A list becomes an array. If `widens`, integers become floats, which do not wrap around."""
    u = np.asarray(u) if isinstance(u, list) else u
    if not widens:
        return u
    if isinstance(u, np.ndarray):
        return u.astype(float) if u.dtype.kind in "iu" and not has_long_integers(u) else u
    if type(u) is tuple:
        return tuple(_widened(entry) for entry in u)
    if type(u) is dict:
        return {key: _widened(entry) for key, entry in u.items()}
    if (frame := as_frame("u", u)) is None:
        return u
    import narwhals as nw

    if len(frame.shape) == 1:
        return frame.cast(nw.Float64).to_native() if frame.dtype.is_integer() else u
    whole = [frame[name] for name, kind in frame.schema.items() if kind.is_integer()]
    return frame.with_columns(*(c.cast(nw.Float64) for c in whole)).to_native() if whole else u


def _widened(entry: Data) -> Data:
    return entry if isinstance(entry, list) else as_inputs(entry, True)


def missing_inputs(u: Data, m: int) -> Array:
    """The rows that lack an input, among the parts of u that have one for each of m rows."""
    absent = np.zeros(m, bool)
    if isinstance(u, tuple | dict):
        for entry in u.values() if isinstance(u, dict) else u:
            absent |= missing_inputs(entry, m)
        return absent
    shape: Any = np.shape(u) if isinstance(u, list) else getattr(u, "shape", ())
    if len(shape) == 2 and shape[0] != m:
        u, shape = np.transpose(u), shape[::-1]
    if len(shape) in (1, 2) and shape[0] == m:
        table = Table("u", u)
        absent |= table.missing(range(len(table.names)))
    return absent
