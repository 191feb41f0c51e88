import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore import dropin
from lsqcore._solve.inverse import refined_inverse
from lsqcore._solve.options import DEFAULT_TOLERANCE

import oracle
from problems import spectrum


def distance(P, Q):
    return np.linalg.norm(P - Q) / np.linalg.norm(Q)


def exact_pinv(A):
    return oracle.solve(oracle.cross(A, A), oracle.rational(A).T)[0].astype(float)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 4), (300, 12), (2, 3, 6, 4), (2, 90, 5)])
@pytest.mark.parametrize("kind", ["d", "f", "D", "F", "i"])
@pytest.mark.parametrize("deficient", [False, True])
def test_it_is_numpys(rng, shape, kind, deficient):
    A = 9 * rng.standard_normal(shape)
    A = (A + 9j * rng.standard_normal(shape) if kind in "DF" else A).astype(kind)
    if deficient:
        A[..., -1] = A[..., 0]
        A[..., -1, :] = A[..., 0, :]
    P, expected = dropin.pinv(A), np.linalg.pinv(A, 1e-13)
    assert (P.shape, P.dtype) == (expected.shape, expected.dtype)
    assert P.flags.c_contiguous
    assert P.flags.writeable
    assert distance(P, expected) < 1000 * np.finfo(P.dtype).eps


@pytest.mark.parametrize("mean", [0, 3, 10, 30, 1e4, 1e9])
@pytest.mark.parametrize("deficient", [False, True])
def test_last_digits_on_both_sides_of_the_float_product(rng, mean, deficient):
    A = np.round(64 * (mean + rng.standard_normal((400, 6))))
    if deficient:
        A[:, 5] = A[:, 0] - A[:, 1]
    exact = exact_pinv(A)
    assert distance(dropin.pinv(A), exact) < 1e-14
    assert distance(dropin.pinv(A.T).T, exact) < 1e-14
    assert distance(lsq.pinv(A), exact) < 1e-14


@pytest.mark.parametrize("options", [{}, {"rcond": 1e-3}, {"rtol": 1e-7}, {"rtol": None}])
@pytest.mark.parametrize("size", [1e-200, 1, 4e307])
def test_the_cutoff_is_on_unscaled_singular_values(rng, options, size):
    A = rng.standard_normal((30, 5)) * [1, 1e-2, 1e-5, 1e-9, 1e-17]
    assert distance(size * dropin.pinv(size * A, **options), np.linalg.pinv(A, **options)) < 1e-6


def test_a_cutoff_without_a_gap():
    H = scipy.linalg.hilbert(16)
    assert round(np.trace(dropin.pinv(H) @ H)) == round(np.trace(np.linalg.pinv(H) @ H)) == 12
    assert distance(dropin.pinv(H[:9, :9]), exact_pinv(H[:9, :9])) < 1e-14
    assert dropin.pinv(np.diag([1, 1e-320])).tolist() == [[1, 0], [0, 0]]


def test_cutoffs_broadcast(rng):
    A, cutoffs = rng.standard_normal((3, 6, 4)), np.array([0, 0.4, 0.9])
    for matrices in A, A.mT:
        assert_allclose(dropin.pinv(matrices, cutoffs), np.linalg.pinv(matrices, cutoffs), 0, 1e-14)


def test_hermitian_reads_the_lower_triangle(rng):
    A = rng.standard_normal((5, 5)) + 1j * rng.standard_normal((5, 5))
    for M in A, A.real:
        assert distance(dropin.pinv(M, hermitian=True), np.linalg.pinv(M, hermitian=True)) < 1e-13


def test_zeros():
    assert dropin.pinv(np.zeros((2, 3))).tolist() == [[0, 0]] * 3
    assert dropin.pinv(np.zeros((0, 2, 3), "f")).shape == (0, 3, 2)


@pytest.mark.parametrize(
    ("a", "options", "message"),
    [
        ([1, 2], {}, "at least 2 dimensions"),
        ([[1, 2, np.nan]], {}, r"a\[0, 2\].* is NaN"),
        ([[[1], [np.inf]]], {}, r"a\[0, 1, 0\] is inf"),
        ([[1e-320]], {}, "overflows"),
        ([[1, 2]], {"hermitian": True}, "must be square"),
    ],
)
def test_errors(a, options, message):
    with pytest.raises(np.linalg.LinAlgError, match=message):
        dropin.pinv(a, **options)


@pytest.mark.parametrize("cond", [1, 1e3, 3e5, 1e9])
@pytest.mark.parametrize("kind", [float, complex])
def test_last_digits_of_square_inverses(rng, cond, kind):
    """The solver, whose residuals are in double-double, judges each column."""
    n = 70
    M = rng.standard_normal((n, n)) + (1j * rng.standard_normal((n, n)) if kind is complex else 0)
    U, _, Vh = np.linalg.svd(M)
    units = 10 ** rng.uniform(-2, 2, n)
    A = U * np.geomspace(1, 1 / cond, n) @ Vh * units
    P, exact = (X * units[:, None] for X in (lsq.pinv(A), lsq.lstsq(A, np.eye(n)).x))
    assert (np.linalg.norm(P - exact, axis=0) < 1e-14 * np.linalg.norm(exact, axis=0)).all()
    assert (refined_inverse(A, DEFAULT_TOLERANCE) is not None) == (cond < 1e7)
    B = rng.standard_normal((n, 2))
    for b in B, B[:, 0]:
        ours, solvers = (x.T * units for x in (dropin.scipy_lstsq(A, b, 0)[0], lsq.lstsq(A, b).x))
        assert distance(ours, solvers) < 1e-14


def test_a_square_inverse_obeys_the_tolerance(rng):
    Q = np.linalg.qr(rng.standard_normal((70, 70)))[0]
    A = Q * np.append(np.ones(69), 1e-5) @ Q.T
    assert round(np.trace(lsq.pinv(A, rank_tol=1e-3) @ A)) == 69
    A[3, 4] = np.nan
    with pytest.raises(ValueError, match=r"A\[3, 4\]"):
        lsq.pinv(A)


@pytest.mark.parametrize("shape", [(60, 50), (2, 2, 50, 60)])
@pytest.mark.parametrize("turn", [0, 1j])
def test_a_cutoff_on_larger_matrices(rng, shape, turn):
    A = rng.standard_normal(shape) + turn * rng.standard_normal(shape)
    P, b = np.linalg.pinv(A, 0.3), rng.standard_normal(shape[-2])
    assert distance(dropin.pinv(A, 0.3), P) < 1e-11
    assert distance(dropin.scipy_lstsq(A, b, 0.3)[0], P @ b) < 1e-11


@pytest.mark.parametrize("cond", [1e2, 1e5, 1e8, 1e11])
@pytest.mark.parametrize("kind", ["real", "complex", "dependent", "wide"])
def test_last_digits_with_many_columns(rng, cond, kind):
    """These take split products. The solver, which refines each column, is the judge."""
    A = spectrum(rng, 150, 100, cond)
    if kind == "complex":
        A = A * np.exp(1j * rng.uniform(0, 6, (150, 1)))
    elif kind == "dependent":
        A[:, 7] = 4 * A[:, 50]
    if kind == "wide":
        A = A.T / np.linalg.norm(A, axis=1)
    else:
        A *= 2.0 ** rng.integers(-3, 4, 100)
    units = np.linalg.norm(A, axis=0)[:, None]
    assert distance(lsq.pinv(A) * units, lsq.lstsq(A, np.eye(len(A))).x * units) < 3e-16


@pytest.mark.parametrize("shape", [(120, 60), (60, 120)])
@pytest.mark.parametrize("turn", [1, 1j])
def test_a_blur_is_cut_off_where_numpy_cuts_it(shape, turn):
    A = turn * np.exp(-50 * np.subtract.outer(*(np.linspace(0, 1, size) for size in shape)) ** 2)
    P = np.linalg.pinv(A, 1e-9)
    assert distance(dropin.pinv(A, 1e-9), P) < 1e-5
    _, _, rank, s = dropin.lstsq(A, A.sum(axis=1))
    assert_allclose(s[:rank], np.linalg.svdvals(A)[:rank], 0, 1e-14 * s[0])
