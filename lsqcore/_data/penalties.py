"""Checking the arguments `ridge` and `penalty`, which belong together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.types import Data, Floats
from . import checks
from .arrays import as_matrix
from .distributed import computed
from .matching import by_name


def read_penalty(
    ridge: Data, penalty: Data, n: int, names: Sequence[str] | None = None
) -> tuple[float | Floats | None, Any, bool]:
    """The ridge, the matrix L, and whether GCV is to choose the ridge, for n coefficients.

    The ridge is None if it is zero or still to be chosen, and L is None for the identity.
    """
    if penalty is None and type(ridge) is float and not ridge:
        return None, None, False
    gcv = wants_gcv(ridge)
    value = None if gcv else checks.as_ridge(by_name("ridge", ridge, names) if names else ridge, n)
    if penalty is None:
        return value, None, gcv
    if not gcv and np.ndim(ridge):
        raise ValueError("with a penalty, ridge must be one number; scale the rows of the penalty")
    require_ridge(gcv or value is not None)
    return value, as_penalty(penalty, n, names), gcv


def wants_gcv(ridge: Data) -> bool:
    if isinstance(ridge, str) and ridge != "gcv":
        raise ValueError(f"ridge must be a number or 'gcv', not {ridge!r}")
    return isinstance(ridge, str)


def require_ridge(is_given: bool) -> None:
    if not is_given:
        raise ValueError("a penalty needs a ridge: give ridge= a positive number, or 'gcv'")


def as_penalty(penalty: Data, n: int, names: Sequence[str] | None) -> Any:
    """A real and finite p × n array, or a CSR array if it was given as a sparse matrix."""
    if isinstance(penalty, str):
        raise ValueError(
            f"penalty must be a matrix, not {penalty!r}; only a model with a basis, as in "
            "regress, also takes 'curvature'"
        )
    if type(penalty) is not np.ndarray:
        (penalty,) = computed(penalty=penalty)
        penalty = by_name("penalty", penalty, names, complete=False) if names else penalty
    L = as_matrix("penalty", penalty)
    if L.dtype.kind == "c":
        raise TypeError("penalty must be real, not complex")
    if L.ndim != 2 or L.shape[1] != n:
        raise ValueError(
            f"penalty must have a column for each coefficient, shape (p, {n}), not {L.shape}"
        )
    if not np.isfinite(L if isinstance(L, np.ndarray) else L.data).all():
        checks.require_finite({"penalty": penalty})
    return L
