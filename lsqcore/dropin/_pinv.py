"""NumPy's `pinv`."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._core import limits
from .._core.types import Array, Data
from .._data.arrays import as_array, as_real
from .._data.checks import require_finite
from .._data.distributed import computed
from .._solve import pinv as solver
from ._blas import product, squared_norm, svd
from ._cutoff import FINEST

_NUMPY_CUTOFF = 1e-15
_NOT_GIVEN: Any = object()
# Without a gap the cutoff falls among the singular values, and only their SVD can apply it.
_WITH_A_GAP = FINEST._replace(needs_gap=True)


def pinv(a: Data, rcond: Data = None, hermitian: bool = False, *, rtol: Data = _NOT_GIVEN) -> Array:
    """Return the pseudoinverse of a matrix or a stack, as `numpy.linalg.pinv` does.

    The cutoff is NumPy's: singular values up to `rcond` times the largest count as zero, and
    columns are not scaled. Columns that are dependent but for rounding always count as dependent,
    whereas in NumPy that rounding may pass the cutoff.

    Examples
    --------
    >>> from lsqcore.dropin import pinv
    >>> pinv([[1, 2], [1, 2]])
    array([[0.1, 0.1],
           [0.2, 0.2]])
    """
    if type(a) is not np.ndarray:
        (a,) = computed(a=a)
    A = as_array("a", a)
    if A.ndim < 2:
        raise LinAlgError(f"a must have at least 2 dimensions, but has shape {A.shape}")
    cutoff = _read_cutoff(A, rcond, rtol)
    if A.size:
        kind = A.dtype if A.dtype.char in "fF" else None
        A = A.astype(complex if A.dtype.kind == "c" else float, copy=False)
        P = _invert(_from_lower_triangle(A) if hermitian else A, cutoff, a)
        P = np.ascontiguousarray(P, kind)
    else:
        P = np.empty(A.mT.shape, A.dtype)
    is_subclass = type(a) is not np.ndarray and isinstance(a, np.ndarray)
    return a.__array_wrap__(P) if is_subclass else P


def _read_cutoff(A: Array, rcond: Data, rtol: Data) -> Any:
    """A number, or an array with one for each member of the stack."""
    if rtol is _NOT_GIVEN:
        given = _NUMPY_CUTOFF if rcond is None else rcond
    elif rcond is not None:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    elif rtol is None:
        given = max(A.shape[-2:]) * float(np.finfo(np.result_type(A.dtype, 1.0)).eps)
    else:
        given = rtol
    if type(given) is float:
        return given
    return np.broadcast_to(as_real("rcond", given), A.shape[:-2])


def _from_lower_triangle(A: Array) -> Array:
    n = A.shape[-1]
    if A.shape[-2] != n:
        raise LinAlgError(f"a Hermitian matrix must be square, but a has shape {A.shape}")
    H = np.where(np.tri(n, dtype=bool), A, A.mT.conj())
    if H.dtype.kind == "c":
        H.imag[..., range(n), range(n)] = 0
    return H


def _invert(A: Array, cutoff: Any, given: Data) -> Array:
    """The solver's pseudoinverse, but for the members whose cutoff gives another rank."""
    if A.shape[-2] < A.shape[-1]:
        return _invert(A.mT, cutoff, given).mT
    try:
        P = solver.tall_pinv(A, _WITH_A_GAP) if A.ndim == 2 else solver.pinv(A, rank_tol=0)
    except LinAlgError:
        return _truncated(A, cutoff)[0]
    except ValueError:
        try:
            require_finite({"a": given})
        except ValueError as error:
            raise LinAlgError(*error.args) from None
        return _truncated(A, cutoff)[0]  # It overflows, unless the cutoff prevents that.

    # The product of the Frobenius norms is at least the condition number of what the solver kept.
    if A.ndim == 2 and (squared_norm(A) * squared_norm(P)) ** 0.5 * cutoff < 1:
        return P
    with np.errstate(all="ignore"):
        bounds = np.sqrt(np.vecdot(A, A).real.sum(axis=-1) * np.vecdot(P, P).real.sum(axis=-1))
        doubtful = ~(bounds * np.maximum(cutoff, limits.CLEAR_OF_CUTOFF) < 1)
    if doubtful.any():
        members, ours = A[doubtful], P[doubtful]
        cut, ranks = _truncated(members, np.broadcast_to(cutoff, A.shape[:-2])[doubtful])
        # The trace of the projector A⁺A is the solver's rank.
        agree = abs(np.einsum("kij,kji->k", ours, members) - ranks) < 0.5
        P[doubtful] = np.where(agree[:, None, None], ours, cut)
    return P


def _truncated(A: Array, cutoff: Any) -> tuple[Array, Array]:
    """The pseudoinverses of truncated SVDs, and their ranks."""
    largest = abs(A).max(axis=(-2, -1), keepdims=True)
    unit = np.ldexp(0.5, np.frexp(largest)[1])  # The singular values of A itself may overflow.
    U, s, Vh = svd(A / unit)
    kept = s > np.expand_dims(cutoff, -1) * s[..., :1]
    with np.errstate(all="ignore"):
        V = Vh.mT.conj() / np.where(kept, s, np.inf)[..., None, :] / unit
        P = product(V, U.mT.conj())
    if not np.isfinite(P).all():
        raise LinAlgError("the pseudoinverse overflows float64; rescale a")
    return P, kept.sum(axis=-1)
