"""Data as users hold it gives the same result as a clean array, or an error naming the cause."""

import time
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse

import lsqcore as lsq
from lsqcore._core import capacity

import oracle

LAYOUTS = {
    "list": lambda a: a.tolist(),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "big-endian": lambda a: a.astype(a.dtype.newbyteorder(">")),
    "unaligned": lambda a: np.frombuffer(b" " + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "object": lambda a: a.astype(object),
    "unmasked": lambda a: np.ma.array(a, mask=False),
}


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefdg")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_dtypes_and_layouts(kernels, rng, dtype, layout):
    signed = np.dtype(dtype).kind in "if"
    A, b, w = (rng.integers(-3 * signed, 4, shape).astype(dtype) for shape in [(300, 11), 300, 300])
    clean = lsq.lstsq(A.astype(float), b.astype(float), weights=abs(w).astype(float))
    A, b, w = map(LAYOUTS[layout], (A, b, abs(w)))
    assert (lsq.lstsq(A, b, weights=w).x == clean.x).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.longdouble])
@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 300)])
def test_entries_longer_than_float64_are_read_whole(kernels, route, rng, dtype, weights):
    A = (2**63 - 1 - rng.integers(0, 10**9, (300, 2))).astype(dtype)
    b = rng.integers(0, 2**63, 300).astype(dtype)
    oracle.check(lsq.lstsq(A, b, weights=weights), oracle.lstsq(A, b, weights))


def test_every_float16():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    assert (lsq.lstsq([[1]], values[None]).x[0] == values).all()


def test_column_vectors_and_fractions():
    sol = lsq.lstsq([[Fraction(1, 2)], [1]], [[1], [2]], weights=[[1], [3]], ridge=0)
    assert sol.x.tolist() == [[2]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shape", [(1, 1), (9, 3), (3, 9), (3000, 70), (400, 330), (9, 5, 2)])
@pytest.mark.parametrize("method", ["auto", "cholesky", "qr", "svd"])
def test_bad_entries_are_named(capfd, rng, bad, shape, method):
    arguments = {"A": rng.standard_normal(shape), "b": np.ones(shape[:-1])}
    arguments |= {"weights": np.ones(shape[:-1]), "ridge": np.zeros(shape[-1])}
    for name, clean in arguments.items():
        for position in {0, clean.size // 2, clean.size - 1}:
            spoiled = clean.copy()
            spoiled.flat[position] = bad
            index = ", ".join(map(str, np.unravel_index(position, clean.shape)))
            for refine in (True, False):
                with pytest.raises(ValueError, match=rf"^{name}\[{index}\].* is (NaN|{bad})"):
                    lsq.lstsq(**(arguments | {name: spoiled}), method=method, refine=refine)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex128])
def test_a_nan_in_any_position(kernels, dtype):
    for index in np.ndindex(19, 10):
        A = np.eye(19, 10, dtype=dtype)
        A[index] = np.nan
        with pytest.raises(ValueError, match=f"row {index[0]}, column {index[1]}"):
            lsq.lstsq(A, np.ones(19))


@pytest.mark.parametrize("m", [5, 100])
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_bad_entries_elsewhere(m, convert):
    A = np.eye(m, 40)
    with pytest.raises(ValueError, match=r"weights\[4\] is -1"):
        lsq.lstsq(convert(A), np.zeros(m), weights=np.where(np.arange(m) == 4, -1, 1))
    with pytest.raises(ValueError, match=r"weight_matrix\[0, 0\].* is NaN"):
        lsq.lstsq(convert(A), np.ones(m), weight_matrix=np.full((m, m), np.nan))
    A[3, 1] = np.inf
    for call in (lsq.pinv, lsq.factor, lambda a: lsq.lstsq(a, np.ones(m), weight_matrix=np.eye(m))):
        with pytest.raises(ValueError, match=r"A\[3, 1\]"):
            call(convert(A))
    assert lsq.lstsq(convert(A), np.ones(m), weights=np.arange(m) != 3).x[1] == 1


def test_masked_entries():
    A = np.ma.masked_equal([[1, 0], [1, 1], [1, -9], [1, 3]], -9)
    with pytest.raises(ValueError, match=r"A\[2, 1\] \(row 2, column 1\) is masked"):
        lsq.lstsq(A, [1, 2, 0, 4])
    assert lsq.lstsq(A, [1, 2, 0, 4], weights=[1, 1, 0, 1]).x.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"A": np.ones(3)}, ValueError, "A must have at least 2 dimensions"),
        ({"A": [[1, 2], [3], [4, 5]]}, ValueError, "A is not a rectangular array"),
        ({"A": [["1", "2"]] * 3}, TypeError, "A must hold numbers, not strings"),
        ({"A": np.array([[1, "2"]] * 3, object)}, TypeError, r"A\[0, 1\] is '2'"),
        ({"A": np.ones((4, 3, 2))}, ValueError, r"b must have shape \(4, 3\)"),
        ({"b": [1, None, 3]}, TypeError, r"b\[1\] is None"),
        ({"b": np.ones(4)}, ValueError, r"b must have shape \(3,\) or \(3, k\), not \(4,\)"),
        ({"b": 1.0}, ValueError, "b must have shape"),
        ({"weights": np.ones(2)}, ValueError, "weights must have one entry a row"),
        ({"weights": np.array([1, -1e-300, 1])}, ValueError, "weights must not be negative"),
        ({"weights": [1j, 1, 1]}, TypeError, "weights must be real"),
        ({"weights": np.ones(3), "weight_matrix": np.eye(3)}, ValueError, "not both"),
        ({"weight_matrix": np.eye(2)}, ValueError, "weight_matrix must have shape"),
        ({"weight_matrix": np.diag([1, -1, 1])}, ValueError, "not positive definite"),
        ({"weight_matrix": 2 - np.eye(3)}, ValueError, "not positive definite"),
        ({"weight_matrix": np.ones((3, 3))}, ValueError, "not positive definite"),
        ({"weight_matrix": np.tri(3)}, ValueError, "not symmetric"),
        ({"ridge": -1.0}, ValueError, "ridge must not be negative"),
        ({"ridge": np.nan}, ValueError, "ridge is NaN"),
        ({"ridge": [1, 2, 3]}, ValueError, r"ridge must be a number or have shape \(2,\)"),
        ({"method": "lu"}, ValueError, "method must be one of"),
        ({"rank_tol": -1}, ValueError, "rank_tol"),
        ({"rank_tol": "1"}, TypeError, "rank_tol"),
    ],
)
def test_errors_name_the_cause(changes, error, message):
    with pytest.raises(error, match=message):
        lsq.lstsq(**({"A": np.eye(3, 2), "b": np.ones(3)} | changes))


@pytest.mark.parametrize("shape", [(10**6, 10**5), (10**5, 10**6), (50_000, 50_000), (9000, 9000)])
def test_huge_problems_are_refused_at_once(monkeypatch, shape):
    monkeypatch.setattr(capacity, "physical_memory", lambda: 2**30)
    start = time.perf_counter()
    dense, sparse = np.broadcast_to(1.0, shape), scipy.sparse.coo_array(shape)
    solve = lambda A: lsq.lstsq(A, np.ones(shape[0]))  # noqa: E731
    for call, A in (solve, dense), (lsq.factor, dense), (lsq.pinv, dense), (lsq.pinv, sparse):
        with pytest.raises((ValueError, MemoryError), match="too large"):
            call(A)
    assert solve(sparse).rank == 0  # It needs no dense factor.
    assert time.perf_counter() - start < 5
