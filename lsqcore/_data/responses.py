"""Responses that have a column of weights each."""

from typing import Any

import numpy as np

from .._core.types import Array, Data
from . import checks
from .arrays import as_array, as_real, is_mapping
from .distributed import computed
from .frames import is_instance
from .matching import require_same_index
from .table import table_if_named


def is_by_response(A: Data, weights: Data) -> bool:
    """Whether the weights have an axis for several responses behind that of the rows."""
    if is_mapping(weights):
        return len(weights) > 1
    shape = () if weights is None else np.shape(weights)
    # A mapping of columns has no shape, but is a matrix.
    return len(shape) > 1 and shape[-1] != 1 and len(shape) == max(2, len(np.shape(A)))


def as_weighted_columns(
    A: Data, shape: tuple[int, ...], b: Data, weights: Data
) -> tuple[Array, Array]:
    """The responses and their weights, checked against the index and the shape of A.

    Columns are paired by name if the names agree.
    """
    b, weights = computed(b=b, weights=weights)
    if all(is_instance(value, "xarray", "DataArray") for value in (b, weights)):
        weights = weights.transpose(*b.dims) if set(weights.dims) == set(b.dims) else weights
    require_same_index(A=A, b=b, weights=weights)
    names: list[Any] = []
    given = []
    for name, value in ("b", b), ("weights", weights):
        table = table_if_named(name, value)
        names.append(table.names if table and table.named else [])
        given.append(table.as_matrix() if table else value)
    b, weights = given
    if names[0] != names[1] and set(names[0]) & set(names[1]):
        if sorted(names[0]) != sorted(names[1]):
            raise ValueError(
                f"b has the columns {names[0]}, and weights has some of them, {names[1]}; "
                "give both the same names, or pass arrays to pair them by position"
            )
        weights = weights[:, [names[1].index(name) for name in names[0]]]
    B, W = as_array("b", b), as_real("weights", weights)
    if not (W.shape == B.shape and B.shape[:-1] == shape[:-1]):
        raise ValueError(
            f"A has shape {shape} and b has shape {B.shape}, so weights must have one "
            f"entry for each row of A or for each entry of b, not shape {W.shape}"
        )
    checks.require_finite({"b": b}, weights)
    return B, W
