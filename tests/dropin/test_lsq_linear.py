import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator

import lsqcore as lsq
from lsqcore import dropin
from lsqcore._core import limits

import oracle

CONTAINERS = [np.asarray, scipy.sparse.coo_array, scipy.sparse.csc_matrix, aslinearoperator]


@pytest.fixture
def no_dense_factor(monkeypatch):
    monkeypatch.setattr(limits, "DENSE_BOUNDS_COLUMNS", 0)
    monkeypatch.setattr(limits, "FEW_FACE_ROUNDS", limits.FACE_ROUNDS)


def random_problem(rng):
    """Tall or wide, with repeated and empty columns, mixed units, and ties at the bounds."""
    m, n = rng.integers(1, 40, 2)
    A = rng.integers(-4, 5, (m, n)) * (rng.random((m, n)) < 0.4) * 2.0 ** rng.integers(-3, 4, n)
    A = A[:, rng.integers(n, size=n)] if rng.random() < 0.3 else A
    lower, upper = rng.choice([-np.inf, -1, 0], n), rng.choice([np.inf, 0.5, 1], n)
    b = A @ np.clip(rng.integers(-2, 3, n), lower, upper) + rng.integers(2) * rng.normal(0, 3, m)
    return A, b, (lower, upper)


def check_optimal(result, A, b, bounds):
    x, (lower, upper) = result.x, bounds
    assert result.success
    assert ((lower <= x) & (x <= upper)).all()
    gradient = A.T @ (A @ x - b)
    gradient[np.where(gradient > 0, x == lower, x == upper)] = 0
    size = np.linalg.norm(A, axis=0) * np.linalg.norm(abs(A) @ abs(x) + abs(b))
    assert (abs(gradient) <= 1e-13 * size).all()


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_optimality_conditions_hold(rng, no_dense_factor, container):
    for _ in range(30):
        A, b, bounds = random_problem(rng)
        check_optimal(dropin.lsq_linear(container(A), b, bounds), A, b, bounds)


@pytest.mark.parametrize("container", CONTAINERS[:2])
@pytest.mark.parametrize("size", [1e-200, 1e100])
def test_units_decide_nothing(rng, no_dense_factor, container, size):
    A, b, units = rng.standard_normal((30, 9)), rng.standard_normal(30), np.logspace(-50, 50, 9)
    x = dropin.lsq_linear(container(size * A * units), size * b, (0, 0.2 / units), "trf").x
    assert_allclose(x * units, dropin.lsq_linear(A, b, (0, 0.2)).x, 1e-13)


@pytest.mark.parametrize("container", CONTAINERS)
def test_last_digits(rng, no_dense_factor, container):
    A = rng.standard_normal((12, 4))
    b = A @ [-1, 0.3, 0.4, 1] + rng.normal(0, 0.1, 12)
    result = dropin.lsq_linear(container(A), b, (-0.2, 0.9))
    assert 0 < np.count_nonzero(result.active_mask) < 4
    assert oracle.constrained(A, b, (-0.2, 0.9)).digits(result.x) >= 14


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, 0.2), scipy.optimize.Bounds([0] * 5, 9)])
@pytest.mark.parametrize("options", [{}, {"method": "bvls"}, {"lsq_solver": "lsmr"}])
def test_the_result_has_scipys_form(rng, bounds, options):
    A, b = rng.standard_normal((30, 5)), rng.standard_normal(30)
    ours = dropin.lsq_linear(A, b, bounds, **options)
    theirs = scipy.optimize.lsq_linear(A, b, bounds, tol=1e-14, **options)
    assert ours.keys() == theirs.keys()
    for name in "x", "fun", "cost", "optimality", "active_mask", "success":
        assert np.asarray(ours[name]).dtype == np.asarray(theirs[name]).dtype
        assert_allclose(ours[name], theirs[name], 0, 1e-6)
    assert list(map(np.shape, ours.unbounded_sol)) == list(map(np.shape, theirs.unbounded_sol))
    assert (ours.status == 3) == (theirs.status == 3) == (ours.nit == 0)


def test_complex_and_float32(rng):
    A, b = rng.standard_normal((9, 3)), rng.standard_normal(9)
    assert dropin.lsq_linear(A.astype("f"), b.astype("f")).x.dtype == np.float32
    C = A + 1j * A[::-1]
    for given in C, scipy.sparse.csr_array(C), aslinearoperator(C):
        result = dropin.lsq_linear(given, b)
        assert result.cost == pytest.approx(lsq.lstsq(C, b).rss / 2)
        assert result.optimality < 1e-14
    with pytest.raises(ValueError, match="complex"):
        dropin.lsq_linear(C, b, (0, 1))


def smoothing_problem(rng, n):
    A = scipy.sparse.vstack([scipy.sparse.eye_array(n), 30 * lsq.difference(n, 2)])
    return A, np.r_[np.sin(np.arange(n) / 40) + rng.normal(0, 0.3, n), np.zeros(n - 2)]


def test_more_columns_than_a_dense_factor_takes(rng):
    A, b = smoothing_problem(rng, 30_000)
    result = dropin.lsq_linear(A, b, (0, 0.8))
    assert result.status == 1
    assert result.optimality < 1e-11


def test_the_iteration_limit_and_the_dense_factor(rng, monkeypatch, capsys):
    A, b = smoothing_problem(rng, 420)
    stopped = dropin.lsq_linear(A, b, (0, 0.8), max_iter=1, verbose=1)
    assert (stopped.status, stopped.success, stopped.nit) == (0, False, 1)
    assert stopped.message in capsys.readouterr().out
    monkeypatch.setattr(limits, "FEW_FACE_ROUNDS", 1)
    check_optimal(dropin.lsq_linear(A, b, (0, 0.8)), A.toarray(), b, (0, 0.8))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 1)}, "strictly less"),
        ({"bounds": (np.nan, 1)}, "strictly less"),
        ({"bounds": ([0, 0, 0], 1)}, "shape"),
        ({"bounds": (0, 1, 2)}, "pair"),
        ({"b": [1, 2, 3]}, "shapes"),
        ({"b": [1, np.nan]}, r"b\[1\] is NaN"),
        ({"method": "lm"}, "method"),
        ({"method": "bvls", "lsq_solver": "lsmr"}, "does not go with"),
        ({"A": scipy.sparse.eye_array(2), "lsq_solver": "exact"}, "dense"),
        ({"max_iter": 0}, "max_iter"),
        ({"verbose": 3}, "verbose"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        dropin.lsq_linear(**{"A": np.eye(2), "b": [1, 2]} | options)
